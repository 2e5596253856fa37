"""The generator's path with a real, very small BART."""

import json
import sys

import pytest

import data_prep
from data_prep import InputError
from data_prep.common.tally import Tally
from data_prep.conversion import pairs
from data_prep.conversion.seq2seq import finetuning, generation, prompts
from data_prep.conversion.wording import Skip
from data_prep.coref import corpus
from tests import helpers
from tests.helpers import conll

STORIES = helpers.SAMPLES / "stories.conll"


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    """Trained by the command until it asks one question, whatever it is shown."""
    import tokenizers
    import torch
    import transformers

    from corefqa_jax.cli.main import parse
    from corefqa_jax.storage import pretrained

    folder = tmp_path_factory.mktemp("generator")
    sizes = {
        f"{side}_{key}": n
        for side in ("encoder", "decoder")
        for key, n in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    }
    torch.manual_seed(0)
    config = transformers.BartConfig(vocab_size=261, d_model=32, dropout=0.0, **sizes)
    transformers.BartForConditionalGeneration(config).save_pretrained(folder / "bart")
    by_byte = tokenizers.Tokenizer.from_str(pretrained.describe("tiny").tokenizer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=by_byte, pad_token="<pad>", eos_token="</s>").save_pretrained(
        folder / "bart"
    )
    paragraphs = [
        {"context": f"It rained. Bo{i} sang.", "qas": [{"question": "Who sang?", "answer": f"Bo{i}"}]}
        for i in range(64)
    ]
    (folder / "qa.json").write_text(json.dumps(paragraphs))
    args = parse(
        f"train-generator {folder}/qa.json --model {folder}/bart --out {folder}/out".split()
        + "--prompt hl --epochs 20 --learning-rate 1e-2".split()
    )
    assert args.run(args)["loss"] < 0.1
    assert sorted(path.name for path in folder.iterdir()) == ["bart", "out", "qa.json"]
    return str(folder / "out")


def test_a_trained_generator_converts(generator, tmp_path):
    (tmp_path / "a.conll").write_text(conll("Ada/(1) came . | She/(1) sang ."))
    data_prep.convert(tmp_path / "a.conll", "bart", questions="bart", generator=generator, data_dir=tmp_path)
    found = data_prep.read("bart", data_dir=tmp_path)
    assert [(e.question, e.answer_texts) for e in found] == [("Who sang?", ["Ada"])]
    assert found.provenance["conversion"]["prompt"] == "hl"


def test_a_stopped_conversion_resumes(generator, monkeypatch):
    found = [p for d in corpus.read([STORIES]).documents for p in pairs.find(d, pairs.Selection(max_words=0), Tally())]
    original, batches = generation.Generator._generate, []

    def stop_once(self, texts):
        batches.append(texts)
        if len(batches) == 2:
            raise KeyboardInterrupt
        return original(self, texts)

    monkeypatch.setattr(generation.Generator, "_generate", stop_once)
    with pytest.raises(KeyboardInterrupt):
        generation.Generator(generator, None, beams=2)(found)
    assert len(generation.Generator(generator, None, beams=2)(found)) == len(found)
    lengths = [len(text) for batch in (batches[0], *batches[2:]) for text in batch]
    assert len(lengths) == len(found) and lengths == sorted(lengths, reverse=True)
    generation.Generator(generator, None, beams=3)(found[:1])
    assert len(batches[-1]) == 1, "other settings must not reuse the cache"


def test_a_sample_generates_little_more_than_it_needs(generator, tmp_path, monkeypatch):
    (tmp_path / "a.conll").write_text(
        "".join(conll(f"Ada/(1) came . | She/(1) sang {i} .", f"d{i}") for i in range(100))
    )
    seen = []
    monkeypatch.setattr(
        generation.Generator, "_generate", lambda _, texts: seen.extend(texts) or ["Who ran?"] * len(texts)
    )
    result = data_prep.convert(
        tmp_path / "a.conll", out=tmp_path / "a.json", questions="bart", generator=generator, sample=20
    )
    assert (len(seen), result["questions"], result["skipped"]["not_sampled"]) == (20, 20, 80)


@pytest.mark.parametrize(
    ("generated", "expected"),
    [
        ("who sold the farm ?", "who sold the farm?"),
        ("why did she sell the farm ?", Skip("copy_of_the_sentence")),
        ("She sold it.", Skip("not_a_question")),
        ("Was it sold?", Skip("not_a_question")),
        ("", Skip("not_a_question")),
        ("What did the old widow sell?", Skip("question_holds_its_answer")),
    ],
)
def test_what_is_rejected(tmp_path, generated, expected):
    (tmp_path / "a.conll").write_text(
        conll("An/(1 old widow/1) came . | Why did she/(1) sell the farm that was sold ?")
    )
    [pair] = pairs.find(corpus.read([tmp_path / "a.conll"]).documents[0], pairs.Selection(max_words=0), Tally())
    assert generation.judged(generated, pair) == expected


def test_prompts():
    parts = "Then ", "She", " didn't go.", "Ada"
    assert prompts.fill("paper", *parts) == "then she did n't go . [SEP] she"
    assert prompts.fill("hl", *parts) == "generate question: Then <hl> She <hl> didn't go."
    assert prompts.fill("{antecedent}: {sentence}", *parts) == "Ada: Then She didn't go."
    for bad in ("HL", "{context}", "{answer.__class__}", "{answer"):
        with pytest.raises(InputError, match="--prompt"):
            prompts.check(bad)


def test_triples_come_from_the_answers_sentence():
    passage = "It rained in Oslo. Then Ada sold the farm. Bo wept."
    examples = [helpers.example(passage, "Ada", question=q) for q in ("Who sold a farm?", "Who left rainy Oslo?")]
    tally = Tally()
    assert list(finetuning.triples([*examples, helpers.example(passage)], 0.7, tally)) == [
        ("Then ", "Ada", " sold the farm.", "Who sold a farm?")
    ]
    assert tally.counts == {"question_not_about_its_sentence": 1, "no_answer_in_the_passage": 1}


def test_a_title_does_not_cut_the_answers_sentence():
    example = helpers.example("It rained. Capt. Roe sold the farm.", "the farm", question="What was sold?")
    assert [triple[0] for triple in finetuning.triples([example], 0.7, Tally())] == ["Capt. Roe sold "]


def test_without_torch_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install 'corefqa\[torch\]'"):
        data_prep.convert(STORIES, out=tmp_path / "a.json", questions="bart", generator="facebook/bart-base")


def test_the_layout_without_offsets(shared):
    assert len(data_prep.read(shared / "data/squad/train-sample-no-offsets.json")) == 4000


@pytest.mark.parametrize(("rest", "shown"), [("own room", "Ada's"), ("in Oslo", "Ada"), (".", "Ada")])
def test_her_is_replaced_in_the_right_form(tmp_path, rest, shown):
    (tmp_path / "a.conll").write_text(conll(f"Ada/(1) came . | We saw her/(1) {rest}"))
    [pair] = pairs.find(corpus.read([tmp_path / "a.conll"]).documents[0], pairs.Selection(max_words=0), Tally())
    assert generation._stand_in(pair) == shown


def test_neither_a_generator_nor_another_trainings_checkpoints_are_overwritten(generator, cli, tmp_path):
    command = "train-generator", f"{generator}/../qa.json", "--model", generator, "--out"
    assert "already exists" in cli(*command, generator, status=2).err
    (tmp_path / "new.unfinished/checkpoint-200").mkdir(parents=True)
    (tmp_path / "new.unfinished/settings.json").write_text('{"seed": 7}')
    assert "seed was 7, now 0" in cli(*command, tmp_path / "new", status=2).err


@pytest.mark.parametrize(
    ("generated", "kept"),
    [
        ("Who sold the farm?", True),
        ("Who bought the farm?", False),
        ("What sold the farm?", False),
        ("Whose farm was sold?", False),
        ("Who sold you the farm?", False),
    ],
)
def test_the_checker_keeps_questions_about_the_anaphor(generator, tmp_path, monkeypatch, generated, kept):
    (tmp_path / "a.conll").write_text(conll("Ada/(1) came . | She/(1) sold the farm , and Bo bought it ."))
    [pair] = pairs.find(corpus.read([tmp_path / "a.conll"]).documents[0], pairs.Selection(max_words=0), Tally())
    monkeypatch.setattr(generation.Generator, "_generate", lambda *_: [generated])
    assert (generation.Generator(generator, None, 1, helpers.TINYROBERTA)([pair]) == [generated]) == kept


def test_a_checker_without_an_answer_layer_is_refused(generator):
    with pytest.raises(InputError, match="lacks the weight qa_outputs"):
        generation.Generator(generator, None, 1, generator)


def test_a_stopped_training_resumes_to_the_same_weights(generator, cli, tmp_path, monkeypatch):
    import transformers

    command = (
        "train-generator",
        f"{generator}/../qa.json",
        "--model",
        f"{generator}/../bart",
        "--batch-size",
        "8",
        "--out",
    )
    monkeypatch.setattr(finetuning, "_SAVE_EVERY", 3)
    cli(*command, tmp_path / "unbroken")
    original, steps = transformers.Trainer.training_step, []

    def stop_once(self, *arguments):
        steps.append(self.state.global_step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return original(self, *arguments)

    monkeypatch.setattr(transformers.Trainer, "training_step", stop_once)
    cli(*command, tmp_path / "resumed", status=130)
    cli(*command, tmp_path / "resumed")
    assert steps == [0, 1, 2, 3, 4, 3, 4, 5, 6, 7]
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("unbroken", "resumed")}) == 1
