"""Every setting and its default. A setup calls `get_config`, then sets its `stages`.

The variant is a list joined by commas: a reader (tase, span, linker), a size (large, base, medium, small, tiny),
`shared` to read each passage once, `fast` for bf16 and fused attention, and `published` for the faults and the data
that the paper's numbers depend on.
"""

from typing import Any

from ml_collections import ConfigDict, FieldReference
from ml_collections.config_dict import placeholder

from data_prep.errors import InputError

READERS = ("tase", "span", "linker")
ENCODERS = {
    "large": "FacebookAI/roberta-large",
    "base": "FacebookAI/roberta-base",
    "medium": "deepset/roberta-base-squad2",
    "small": "deepset/tinyroberta-squad2",
    "tiny": "tiny",
}
_SHARED_LAYERS = {"large": 12, "base": 6, "medium": 6, "small": 3, "tiny": 1}
_OPTIONS = ("shared", "fast", "published")
VARIANT_WORDS = (*READERS, *ENCODERS, *_OPTIONS)


def stage(*datasets: str | FieldReference, **own: Any) -> ConfigDict:
    """One training on a mix of sets. `own` may set its learning_rate, batch_size, epochs and max_steps.

    Pass `config.data.get_ref("train")`, not `config.data.train`, for a set that follows later overrides.
    """
    config = ConfigDict()
    config.datasets = datasets
    config.learning_rate = placeholder(float)
    config.batch_size = placeholder(int)
    config.epochs = placeholder(int)
    config.max_steps = placeholder(int)
    config.lock().update(own)
    return config


def _paper_tase() -> ConfigDict:
    config = ConfigDict()
    config.setup = ""  # A label for reports; by default the config file's name.
    config.variant = ""  # A record of the variant, whose defaults the other settings start from.
    config.reader = "tase"
    config.encoder = ENCODERS["large"]  # A Hugging Face name or folder, or "tiny" for random weights.
    config.encoder_revision = ""  # A branch, tag or commit on the hub. The commit that was used is in run.json.
    config.seed = 0

    config.data = ConfigDict()
    config.data.train = "quoref_train"
    config.data.dec = "conll_dec"
    config.data.bart = "conll_bart"
    config.data.squad = "squad_train"
    # The set whose best epoch is kept, in the last stage; "" keeps the last weights. Left at None, it is
    # that stage's known dev set, such as quoref_dev for quoref_train, and "" if it has none.
    config.data.dev = placeholder(str)
    # Evaluated after training. The originals are for the contrast set's consistency.
    config.data.eval = "quoref_dev,quoref_test,challenge,contrast,contrast_original,multirc"
    config.data.watch = ""  # A held-out set, of which a sample is scored as training goes. It chooses nothing.
    config.data.weights = ""  # What each set's questions count for in the loss, as in "mine=2,other=0.5". Else 1.
    # Times that: a table of id and weight, or else an audit of a training set, whose solved questions count less.
    config.data.question_weights = ""
    config.data.shortcut_weight = 0.3  # What they then count for.
    config.data.truncate = False  # Read each passage's first window alone.
    config.stages = [stage(config.data.get_ref("train"))]

    # These four hold for every stage that does not set its own.
    config.learning_rate = 5e-6
    config.batch_size = 12  # Over all devices, and on average.
    config.epochs = 2
    config.max_steps = 0  # If not 0, a stage and its schedule end here at the latest.
    config.batch_unit = "questions"  # Or "windows".

    config.optimizer = ConfigDict()
    config.optimizer.name = "bert_adam"  # Or "adamw".
    config.optimizer.schedule = "constant"  # Or "linear", which falls to 0.
    config.optimizer.warmup = 0.0  # A share of the steps.
    config.optimizer.weight_decay = 0.01  # AdamW spares biases and LayerNorm; BertAdam does not.
    config.optimizer.clip = 1.0  # BertAdam clips each tensor's norm, AdamW the global one; 0 for none.
    config.optimizer.new_layer_factor = 1.0  # Times the rate, for layers that the checkpoint lacks.

    config.dropout = ConfigDict({"hidden": 0.1, "attention": 0.1, "head": 0.1})  # Only TASE's heads have any.
    config.tag_prior = 0.0  # If not 0, the probability of I that TASE's tag head starts with.
    config.head_loss = "marginal"  # Or "separate", which gives each of TASE's heads, and its selector, its own loss.
    # For the encoder's matrix products; weights stay fp32. Or "bfloat16". Or "auto": that, on hardware that has it.
    config.dtype = "float32"
    # If not 0, the embeddings and this many lower layers do not learn. A file may set None, for half.
    config.frozen_layers = FieldReference(0)
    config.adapter_rank = 0  # If not 0, the rest of the encoder learns through low-rank adapters (LoRA) alone.
    # This many lower layers read the passage without the question, once for all its questions. They do not learn.
    config.shared_layers = 0
    config.bridge = False  # Whether to add an estimate of what those layers would have made of the two together.
    config.teacher = ""  # A finished run without shared layers, which this one starts from and learns to imitate.

    config.windows = ConfigDict()  # In word pieces.
    config.windows.length = 512
    config.windows.overlap = 128
    config.windows.step = 0  # If not 0, windows start this far apart, and `overlap` is unused.
    config.windows.max_question = 0  # A longer question loses its start. 0 allows about half of a window.
    # Whether the losses and decoding see the whole passage, and not one window. Left at None, they do unless
    # `step`, `decoding.central_start` or `batch_unit="windows"` is set.
    config.windows.joined = placeholder(bool)
    config.windows.most = 4  # The most windows of one question that a joined update reads.
    config.windows.upper_length = 0  # What the layers above shared ones read at once. 0 is twice `length`.

    config.decoding = ConfigDict()
    config.decoding.max_answer = 0  # The most pieces in the span head's answer; 0 for no limit.
    config.decoding.window_length = 0  # If not 0, the most pieces in a window that is answered, and not trained on.
    config.decoding.central_start = False  # Span reader: a span starts only in its most central window.
    config.decoding.whole_words = False  # Span reader: widen answers as the released code does.

    # The rest does not change what is learnt, and may differ when a run resumes.
    config.mesh = ConfigDict({"data": 0, "fsdp": 0, "model": 0})  # 0 suits the axis to the devices.
    config.rows_per_device = 0  # In one pass; larger updates accumulate. 0 suits it to the device.
    config.remat = False  # Recompute each layer in the backward pass, to save memory.
    # Or "fused": cuDNN's kernel on a GPU, and splash on a TPU. Or "pallas": the same, with Pallas's on a GPU.
    config.attention = "plain"
    config.deterministic = False  # On a GPU, give up some speed so that a run repeats bit for bit.
    config.shared_memory_gb = 8.0  # Of each host, for what the shared layers made of each text.
    config.log_every = 10
    config.watch_every = 100  # Steps. A stage's last step is scored too.
    config.watch_questions = 200
    config.checkpoint_every = 500  # Steps.
    config.checkpoint_minutes = 10.0  # Also save when this long has passed since the last; 0 for never.
    config.checkpoint_keep = 2  # The latest so many are kept while a stage runs, and the last one after it.
    config.checkpoint_keep_every = 0  # If not 0, multiples of this step are saved and kept for good.
    return config.lock()


def _paper_span(config: ConfigDict) -> None:
    config.update(learning_rate=3e-5, batch_size=6, batch_unit="windows")
    config.data.dev = ""
    config.optimizer.update(name="adamw", schedule="linear", weight_decay=0.0)
    config.windows.step = 128
    config.decoding.update(max_answer=30, central_start=True)


def _short_run(config: ConfigDict) -> None:
    config.update(epochs=1, batch_size=8, checkpoint_every=50)
    config.data.dev = ""
    config.optimizer.update(name="adamw", schedule="linear", warmup=0.1, weight_decay=0.0)
    config.dropout.attention = 0.0
    config.decoding.max_answer = 30
    # Under the marginal loss, the span head would win every question before the tag head had learnt anything.
    config.head_loss = "separate"
    config.tag_prior = 0.01  # From an even start, the first updates would only learn that most pieces are O.


def _small(config: ConfigDict) -> None:
    _short_run(config)
    config.update(learning_rate=8e-5, dtype="auto", frozen_layers=None, adapter_rank=16)
    config.optimizer.new_layer_factor = 10.0
    # Both checkpoints learnt QA on windows of some 384 pieces, and `small`'s misses most answers that stand later.
    config.decoding.window_length = 384


def _tiny(config: ConfigDict) -> None:
    _short_run(config)
    config.learning_rate = 1e-3
    config.windows.max_question = 128  # A piece is one byte.


def _shared(config: ConfigDict, size: str) -> None:
    config.update(shared_layers=_SHARED_LAYERS[size], bridge=True, batch_unit="questions")
    if config.decoding.window_length:  # The shared layers add the positions, and they read a passage once.
        config.windows.update(length=config.decoding.window_length, upper_length=2 * config.windows.length)
        config.decoding.window_length = 0
    # The paper's span reader goes window by window, and the upper layers are to see the passage whole.
    config.windows.step = 0
    config.decoding.central_start = False


def _fast(config: ConfigDict) -> None:
    config.update(dtype="bfloat16", attention="fused", remat=False)
    config.dropout.attention = 0.0


def _published(config: ConfigDict) -> None:
    config.data.update(dec="conll_dec_published", bart="conll_bart_published", truncate=config.reader != "span")
    config.decoding.whole_words = config.reader == "span"
    config.windows.joined = False
    config.windows.max_question = config.windows.max_question or 64
    config.decoding.window_length = 0


def _choose(words: list[str], options: tuple[str, ...], variant: str) -> str:
    chosen = [word for word in words if word in options]
    if len(chosen) > 1:
        raise InputError(f"The variant {variant!r} names both {chosen[0]} and {chosen[1]}. Keep one.")
    return chosen[0] if chosen else options[0]


def get_config(variant: str = "") -> ConfigDict:
    words = variant.replace(",", " ").split()
    for word in words:
        if word not in VARIANT_WORDS:
            raise InputError(f"The variant {variant!r} holds {word!r}, which is not one of {', '.join(VARIANT_WORDS)}.")
    reader, size = _choose(words, READERS, variant), _choose(words, tuple(ENCODERS), variant)

    config = _paper_tase()
    config.variant = ",".join([reader, size, *(word for word in _OPTIONS if word in words)])
    config.update(reader=reader, encoder=ENCODERS[size], remat=size == "large")
    if size == "tiny":
        _tiny(config)
    elif size in ("small", "medium"):
        _small(config)
    elif reader == "span":
        _paper_span(config)
    if "shared" in words:
        _shared(config, size)
    if "fast" in words:
        _fast(config)
    if "published" in words:
        _published(config)
    return config
