"""Lower layers that read the question and the passage apart."""

import dataclasses
import json
import types

import jax
import numpy as np
import pytest
import torch

import corefqa_jax
import data_prep
from benchmarks.train_step import large_spec
from corefqa_jax.core import network
from corefqa_jax.core.batching import rows
from corefqa_jax.core.encoders import bridge
from corefqa_jax.inference import shared_layers
from corefqa_jax.runtime import devices
from corefqa_jax.training import bridging
from data_prep import InputError
from tests import helpers
from tests.helpers import final_weights, logged, same_weights

# Of equal lengths, with equal starts and ends, and one text as both a question and a passage.
PASSAGES = [f"It rained. {name} shut the door, and sat down." for name in ("Ada", "Bob")] + ["Who shut the door?"]
QUESTIONS = ["Who shut the door?", "Who shut the gate?"]
PAIRS = [(question, passage) for passage in PASSAGES for question in QUESTIONS]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, data_dir):
    folder = tmp_path_factory.mktemp("shared")
    torch_model = helpers.save_torch_model(folder / "encoder", num_hidden_layers=3)

    def config(*more):
        own = f"encoder={folder}/encoder", "frozen_layers=2", "adapter_rank=2", "checkpoint_every=3"
        return helpers.tiny_config(*own, *more, reader="span,shared")

    corefqa_jax.train(config(), folder / "run", data_dir=data_dir)
    return types.SimpleNamespace(config=config, run=folder / "run", torch_model=torch_model)


def test_the_upper_layers_get_what_pytorch_makes_of_question_and_passage_apart(trained):
    model, theirs = corefqa_jax.load(trained.run), trained.torch_model.roberta
    ((window,),) = helpers.windows_of(model.tokenizer, helpers.example("".join(f"{n:04} " for n in range(60))))
    ids, first = window.ids().tolist(), window.passage_slice.start
    question, passage, closing = ids[:first], ids[first:-1], ids[-1:]
    opening = [ids[0], *ids[first - 2 : first]]
    assert len(passage) == 300

    @torch.no_grad()
    def lower(ids, positions):
        embedded = theirs.embeddings(torch.tensor([ids]), position_ids=torch.tensor([positions]) + 2)
        return theirs.encoder.layer[0](embedded)[0]

    # Windows of 192 hold 167 pieces behind position 24, so two start at 0 and 133, and meet half way.
    positions = [0, *range(22, 192)]
    a, b = (lower(opening + passage[start : start + 167] + closing, positions)[3:] for start in (0, 133))
    expected = torch.cat([lower(question, list(range(first))), a[:150], b[150 - 133 :]])[None]
    inputs = rows.inputs([[window]], (1, len(window)), model._shared.read([window]))
    np.testing.assert_allclose(inputs.states, expected, atol=1e-4)

    unadapted = {name: w * 0 if name.endswith(".up") else w for name, w in model.params.items()}
    encoder = {name: w for name, w in unadapted.items() if name.startswith(network.ENCODER)}
    with torch.no_grad():
        expected = theirs.encoder.layer[2](theirs.encoder.layer[1](expected))
    np.testing.assert_allclose(
        jax.jit(network.encode, static_argnums=0)(model.spec, encoder, inputs), expected, atol=1e-4
    )


def test_the_bridge_is_fitted_to_what_pytorch_makes_of_question_and_passage_together(trained, data_dir):
    model, theirs = corefqa_jax.load(trained.run), trained.torch_model.roberta
    cut = helpers.windows_of(model.tokenizer, *data_prep.read("train", data_dir=data_dir))
    windows = [each for own in cut for each in own]
    chosen = bridging.sample(model.spec, windows)
    assert len(chosen) == len(cut) and max(map(len, chosen)) <= 192

    @torch.no_grad()
    def together(window):
        first = window.passage_slice.start
        positions = torch.tensor([[*range(first), *range(24, 24 + len(window) - first)]]) + 2
        embedded = theirs.embeddings(torch.tensor(window.ids()[None]), position_ids=positions)
        return theirs.encoder.layer[0](embedded)[0].numpy()

    inputs = rows.inputs([[window] for window in chosen], (len(chosen), 192), model._shared.read(chosen))
    filled = inputs.segments > 0
    x = np.concatenate(jax.jit(bridge.features)(model.params[network.WORDS], inputs), -1)[filled]
    change = np.concatenate(list(map(together, chosen))) - inputs.states[filled]
    penalised = np.concatenate([x, 10**0.5 * np.eye(x.shape[1])]), np.pad(change, ((0, x.shape[1]), (0, 0)))
    expected = x @ np.linalg.lstsq(*penalised)[0]
    fitted = bridging.fitted(model.spec, model.params, windows, model.mesh)
    found = x @ np.concatenate([fitted[name] for name in network.BRIDGE_WEIGHTS])
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)
    assert np.linalg.norm(change - found) < 0.95 * np.linalg.norm(change)

    # A frozen layer lies above this run's bridge, so it stays as it was fitted, and still bears on the answers.
    np.testing.assert_allclose(model.params["bridge.marks"], fitted["bridge.marks"], atol=1e-4)
    without = dataclasses.replace(model, params=model.params | {name: 0 * w for name, w in fitted.items()})
    assert without.answer(*PAIRS[0])[0].score != model.answer(*PAIRS[0])[0].score


def assert_answers_do_not_depend_on_company(run):
    model = corefqa_jax.load(run)
    alone = [dataclasses.replace(model).answer(*pair) for pair in PAIRS]  # Each copy has kept nothing.
    for found in model.answer_many(PAIRS), model.answer_many(PAIRS[::-1])[::-1], [model.answer(*p) for p in PAIRS]:
        for (ours,), (expected,) in zip(found, alone, strict=True):
            assert (ours.start, ours.end) == (expected.start, expected.end)
            assert ours.score == pytest.approx(expected.score, rel=1e-4)


def test_an_answer_does_not_depend_on_the_other_questions(trained):
    assert_answers_do_not_depend_on_company(trained.run)


@pytest.mark.parametrize(
    "wrong",
    [
        {"_passage_key": lambda question: ("passage", len(question.passage))},
        {"_passage_key": lambda question: ("passage", question.passage.ids[:8].tobytes())},
        {"_passage_key": lambda question: ("question", question.passage.ids.tobytes())},
        {"_question_key": lambda question: ("question", question.example_id)},
        {"_question_key": lambda question: ("question", len(question.ids))},
    ],
)
def test_that_test_fails_under_a_wrong_key(trained, monkeypatch, wrong):
    for name, key in wrong.items():
        monkeypatch.setattr(shared_layers, name, key)
    with pytest.raises((AssertionError, ValueError)):
        assert_answers_do_not_depend_on_company(trained.run)


def test_each_text_is_read_once_and_memory_stays_within_its_limit(trained, monkeypatch):
    model, read, run = corefqa_jax.load(trained.run), [], shared_layers.SharedLayers._run
    monkeypatch.setattr(
        shared_layers.SharedLayers, "_run", lambda s, inputs, n: read.extend(inputs) or run(s, inputs, n)
    )
    expected = model.answer_many(PAIRS)
    model.answer(*PAIRS[0])
    assert len(read) == len(QUESTIONS) + len(PASSAGES)

    most = model._shared._kept_bytes // 2
    monkeypatch.setattr("corefqa_jax.inference.model._SHARED_BYTES", most)
    frugal = dataclasses.replace(model)
    assert [spans[0].text for spans in frugal.answer_many(PAIRS)] == [spans[0].text for spans in expected]
    assert 0 < sum(states.nbytes for states in frugal._shared._kept.values()) <= most


def test_a_killed_run_resumes_bit_identical_whatever_it_keeps(trained, data_dir, tmp_path):
    helpers.crash_at(5, trained.config(), tmp_path, data_dir)
    assert corefqa_jax.train(trained.config("shared_memory_gb=0"), tmp_path, data_dir=data_dir)["resumed_from"] == 3
    assert logged(tmp_path) == logged(trained.run)
    assert same_weights(final_weights(tmp_path), final_weights(trained.run))


def test_an_export_answers_alike_and_says_that_it_is_no_transformers_model(cli, trained, tmp_path):
    assert "no transformers QA model" in cli("export", trained.run, "--out", tmp_path / "out").err
    assert json.loads((tmp_path / "out/config.json").read_text())["architectures"] == ["RobertaModel"]
    (exported,), (own,) = (corefqa_jax.load(folder).answer(*PAIRS[0]) for folder in (tmp_path / "out", trained.run))
    assert (exported.text, exported.score) == (own.text, pytest.approx(own.score, rel=1e-4))


def test_ask_takes_several_questions(cli, trained, tmp_path):
    (tmp_path / "story.txt").write_text(PASSAGES[0])
    ask, several = ("ask", trained.run, "--passage", tmp_path / "story.txt"), [f"--question={q}" for q in QUESTIONS]
    for question, found in zip(QUESTIONS, cli(*ask, *several, "--json").json["results"], strict=True):
        alone = cli(*ask, question, "--json").json
        assert (found["question"], found["answers"][0]["text"]) == (question, alone["answers"][0]["text"])
    assert all(question in cli(*ask, *several).out for question in QUESTIONS)
    assert "Give one QUESTION" in cli(*ask, status=2).err
    assert "Give one QUESTION" in cli(*ask, "Who?", *several, status=2).err


def test_answer_many_takes_no_pairs_and_names_a_bad_one(trained):
    model = corefqa_jax.load(trained.run)
    assert model.answer_many([]) == []
    for pairs in PAIRS[0], [PAIRS[0], ("Who?",)], [{"question": "Who?", "passage": "Ada."}], [("Who?", None)]:
        with pytest.raises(InputError, match=r"(Pair|Passage) \d"):
            model.answer_many(pairs)


@pytest.mark.parametrize(
    ("variant", "override", "message"),
    [
        ("tase,shared", "shared_layers=2", "none would see the question with the passage"),
        ("tase,shared", "windows.upper_length=100", "at least windows.length"),
        ("tase", "windows.upper_length=400", "Add `shared`"),
    ],
)
def test_settings_that_cannot_work_are_refused(variant, override, message, data_dir, tmp_path):
    with pytest.raises(InputError, match=message):
        corefqa_jax.train(helpers.tiny_config(override, reader=variant), tmp_path, data_dir=data_dir)


def test_a_passage_longer_than_the_upper_layers_read_is_answered_whole(trained, data_dir):
    model = corefqa_jax.load(trained.run)
    passage = " ".join(dict.fromkeys(example.passage for example in data_prep.read("test", data_dir=data_dir)))
    (cut,) = helpers.windows_of(model.tokenizer, helpers.example(passage))
    assert len(cut) == 2 and set(map(len, cut)) == {384}
    states = [model._shared.read(cut)(window)[window.passage_slice] for window in cut]
    np.testing.assert_array_equal(states[0][cut[1].start :], states[1][: cut[0].end - cut[1].start])
    (span,) = model.answer("Who?", passage)
    assert passage[span.start : span.end] == span.text


@pytest.mark.parametrize(
    ("attention", "length", "gigabytes", "expected"),
    [("plain", 512, 80, 16), ("plain", 4096, 80, 2), ("plain", 4096, 16, 1), ("cudnn", 4096, 16, 2)],
)
def test_rows_for_answers_suit_their_length_and_the_device(attention, length, gigabytes, expected):
    spec = large_spec("tase", "bfloat16", 24, 0.0, attention)
    assert devices.rows_that_fit(spec, length, gigabytes * 10**9) == expected
