"""Every setting, declared once: its name, type, default, help, and whether it may change when a run resumes.

The ml-collections config, the frozen values that the core takes, and the stored JSON all come from these classes.
The defaults are the paper's TASE over RoBERTa-large.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

import pydantic

Count = Annotated[int, pydantic.Field(ge=0, lt=2**31)]
Positive = Annotated[int, pydantic.Field(ge=1, lt=2**31)]
Amount = Annotated[float, pydantic.Field(ge=0, lt=2**31)]
Share = Annotated[float, pydantic.Field(ge=0, lt=1)]
Precision = Literal["float32", "bfloat16", "auto"]

_T = TypeVar("_T")


def setting(default: _T, help: str, may_change: bool = False) -> _T:
    """One that `may_change` has no bearing on what is learnt."""
    return dataclasses.field(default=default, metadata={"help": help, "may_change": may_change})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Data:
    train: str = setting("quoref_train", "The main training sets, joined by commas.")
    dec: str = setting("conll_dec", "The set that the setups call CoNLL_dec.")
    bart: str = setting("conll_bart", "The set that the setups call CoNLL_bart.")
    squad: str = setting("squad_train", "The set that the setups call SQuAD.")
    dev: str | None = setting(
        None, 'The last stage keeps its best epoch on this set. "" keeps the last, and None takes its known dev set.'
    )
    eval: str = setting(
        "quoref_dev,quoref_test,challenge,contrast,contrast_original,multirc", "Evaluated after training.", True
    )
    watch: str = setting("", "A held-out set, of which a sample is scored as training goes. It chooses nothing.", True)
    weights: str = setting("", 'What each set counts for in the loss, as in "mine=2,other=0.5". Else 1.')
    question_weights: str = setting("", "A table of id and weight, or an audit whose solved questions count less.")
    shortcut_weight: Amount = setting(0.3, "What an audit's solved questions count for.")
    truncate: bool = setting(False, "Read each passage's first window alone.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Windows:
    length: Positive = setting(512, "The most tokens in a window.")
    overlap: Count = setting(128, "The tokens that neighbouring windows share.")
    step: Count = setting(0, "If not 0, windows start this far apart, and `overlap` is unused.")
    max_question: Count = setting(0, "A question of more tokens loses its start. 0 allows about half of a window.")
    joined: bool | None = setting(
        None, "Whether losses and decoding see the whole passage. None: unless another setting is for single windows."
    )
    most: Positive = setting(4, "The most joined windows of one passage that an update reads together.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    max_answer: Count = setting(0, "The most tokens in the span head's answer; 0 for no limit.")
    window_length: Count = setting(0, "If not 0, the most tokens in a window that is answered, and not trained on.")
    central_start: bool = setting(False, "Span reader: a span starts only in its most central window.")
    whole_words: bool = setting(False, "Span reader: widen answers as the paper's code does.")
    mentions: str = setting("", "Resolver: the training corpus whose idea of a mention it uses. By default, the first.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dropout:
    hidden: Share = setting(0.1, "In the encoder's layers.")
    attention: Share = setting(0.1, "Of the attention weights.")
    head: Share = setting(0.1, "In TASE's heads.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer:
    name: Literal["bert_adam", "adamw"] = setting("bert_adam", "BertAdam, which has no bias correction, or AdamW.")
    schedule: Literal["constant", "linear"] = setting("constant", '"constant", or "linear", which falls to 0.')
    warmup: Share = setting(0.0, "The share of the steps over which the rate rises.")
    weight_decay: Amount = setting(0.01, "AdamW spares biases and LayerNorm; BertAdam does not.")
    clip: Amount = setting(1.0, "BertAdam clips each tensor's norm, and AdamW the global one; 0 for none.")
    new_layer_factor: Amount = setting(1.0, "Times the rate, for adapters and layers that the encoder lacks.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mesh:
    data: Count = setting(0, "Copies of the weights. 0 suits an axis to the devices.", True)
    fsdp: Count = setting(0, "Shards of both the weights and the rows.", True)
    model: Count = setting(0, "Shards of each layer's heads and MLP.", True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pace:
    """These hold for every stage that does not set its own."""

    learning_rate: Amount = setting(5e-6, "The highest rate of the schedule.")
    batch_size: Positive = setting(12, "Of an update, over all devices and on average.")
    epochs: Positive = setting(2, "Passes over a stage's sets.")
    max_steps: Count = setting(0, "If not 0, a stage and its schedule end here at the latest.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage(Pace):
    datasets: tuple[str, ...] = ()
    dev: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learning(Pace):
    seed: Count = setting(0, "Of the new layers, the order of the data, and dropout.")
    batch_unit: Literal["questions", "windows"] = setting("questions", 'The batch counts "questions" or "windows".')
    optimizer: Optimizer = Optimizer()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    reader: str = setting("tase", '"tase", "span", "resolver", or a module of your own, as package.module.')
    dtype: Precision = setting(
        "float32", 'Of the encoder\'s products: "float32", "bfloat16", or "auto" for bf16 where the device has it.'
    )
    adapter_rank: Count = setting(0, "If not 0, the encoder learns through low-rank adapters (LoRA) alone.")
    head_loss: Literal["marginal", "separate"] = setting(
        "marginal", '"marginal" is the paper\'s. "separate" gives each of TASE\'s heads its own loss.'
    )
    tag_prior: Share = setting(0.0, "If not 0, the probability of I that TASE's tag head starts with.")
    head_width: Count = setting(0, "Of the hidden layers in TASE's heads. 0 is the paper's: as wide as the encoder.")
    dropout: Dropout = Dropout()
    windows: Windows = Windows()
    decoding: Decoding = Decoding()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Learning, Model):
    setup: str = setting("", "A label for reports; by default the config file's name.", True)
    variant: str = setting("", "A record of the variant, whose defaults the other settings start from.", True)
    overridden: tuple[str, ...] = setting((), "A record of the settings that the command line named.", True)
    encoder: str = setting("FacebookAI/roberta-large", 'A Hugging Face name or folder, or "tiny" for random weights.')
    encoder_revision: str = setting("", "A branch, tag or commit on the hub. run.json has the commit that was used.")
    init: str = setting("", "A run, an export, `ready` or `ready-large` to start from, in place of the encoder.")
    layers: Count = setting(0, "If not 0, only this many of the encoder's lower layers are kept.")
    frozen_layers: Count | None = setting(0, "If not 0, the embeddings and so many layers do not learn. None is half.")
    data: Data = Data()
    stages: tuple[Stage, ...] = setting((), "Each is one training from the weights of the one before.")

    mesh: Mesh = Mesh()
    rows_per_device: Count = setting(0, "In one pass; larger updates accumulate. 0 suits it to the device.", True)
    remat: bool | None = setting(None, "Recompute each layer in the backward pass. None: where memory is short.", True)
    attention: Literal["auto", "plain", "fused", "pallas"] = setting(
        "auto", '"plain"; "fused" (cuDNN, or splash on a TPU); "pallas"; or "auto": fused where it can train.', True
    )
    deterministic: bool = setting(False, "On a GPU, give up some speed so that a run repeats bit for bit.", True)
    log_every: Positive = setting(10, "Steps between writes of the log.", True)
    watch_every: Positive = setting(100, "Steps between scorings of data.watch. The last step is scored too.", True)
    watch_questions: Positive = setting(200, "The questions or documents in its sample.", True)
    checkpoint_every: Positive = setting(500, "Steps between checkpoints.", True)
    checkpoint_minutes: Amount = setting(10.0, "Also save when this long has passed since the last; 0 for never.", True)
    checkpoint_keep: Positive = setting(2, "So many are kept while a stage runs, and the last one after it.", True)
    checkpoint_keep_every: Count = setting(0, "If not 0, multiples of this step are saved and kept for good.", True)


def declared(section: type = Config, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    """Each setting under the name that overrides it."""
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.default):
            yield from declared(type(field.default), f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = functools.cache(pydantic.TypeAdapter)


def from_json(kind: type[_T], values: Mapping[str, Any]) -> _T:
    """It takes the keys that `kind` has, and raises pydantic's error for a wrong value."""
    return _adapter(kind).validate_python(values)


def to_json(value: Any) -> dict[str, Any]:
    return _adapter(type(value)).dump_python(value, mode="json")
