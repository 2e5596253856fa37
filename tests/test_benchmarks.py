import dataclasses

import pytest

import corefqa_jax
import data_prep
from benchmarks import answer_position, precision, reader_card, report_page
from benchmarks.speed import __main__ as speed
from benchmarks.speed import answering, peers, processes, work
from benchmarks.speed.training import Training, idle_share
from corefqa_jax.core import recipe
from data_prep.common import reading, writing
from tests import helpers

TEST = str(helpers.SAMPLES / "questions-test.json")


@pytest.fixture
def model(tmp_path, monkeypatch):
    """With every contender in this process, which saves importing the libraries again."""
    helpers.save_torch_model(tmp_path / "model", num_hidden_layers=2)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
    writing.write_json(tmp_path / "model/tokenizer_config.json", config)

    def peer(task, folder, layout, dtype, file):
        return processes.Finished(0, 1, 0, getattr(peers, task)(folder, layout, dtype, reading.read_json(file)), {})

    monkeypatch.setattr(processes, "peer", peer)
    return str(tmp_path / "model")


@pytest.fixture(autouse=True)
def in_process(cli, monkeypatch):
    monkeypatch.setattr(processes, "corefqa", lambda *a, **_: processes.Finished(0, 1, 0, cli(*a, "--json").json, {}))


def test_the_peers_make_our_updates_and_the_check_notices_when_they_do_not(model, tmp_path, monkeypatch):
    overrides = f"encoder={model}", f"data.train={TEST}", "learning_rate=0.01"
    Training("span,small", overrides, 1, "unpadded", tmp_path).check(tolerance=1e-4)
    packed = Training("span,small", overrides, 1, "packed", tmp_path)
    packed.check(tolerance=5e-3)
    monkeypatch.setattr("torch.optim.AdamW.step", lambda _: None)
    with pytest.raises(work.Disagreement, match="loss"):
        packed.check(tolerance=5e-3)
    monkeypatch.setattr("torch.Tensor.backward", lambda *_: None)
    with pytest.raises(work.Disagreement, match="gradient_norm"):
        packed.check(tolerance=0.5)


def test_training_rates_count_the_tokens_of_the_timed_updates(model, tmp_path):
    overrides = f"encoder={model}", f"data.train={TEST}", "batch_size=2", "max_steps=3"
    training = Training("span,small", overrides, 1, "unpadded", tmp_path)
    timed = [len(w["ids"]) for rows in reading.read_json(training._planned[3])["updates"][1:] for r in rows for w in r]
    figures = training._figures(lambda rows: 512 * sum(map(len, rows)), seconds=4)
    assert figures["tokens_per_second"] == sum(timed) / 4
    assert figures["padding"] == pytest.approx(1 - sum(timed) / (512 * len(timed)))


@pytest.mark.slow
def test_the_peers_give_our_answers_and_the_check_notices_when_they_do_not(model, tmp_path, monkeypatch):
    source = helpers.write_qa(
        tmp_path / "qa.json", *((f"Ada met Bo{', and Cy' * n}.", helpers.qa(str(n), "Bo")) for n in range(0, 40, 5))
    )
    contenders = answering.Answering(model, "float32", str(source), tmp_path).evaluation(8)
    found = speed.medians(contenders, 1, 1e9)
    assert 0 == found["tuned"]["padding"] < found["ours"]["padding"] < found["stock"]["padding"]
    assert found["tuned"]["ours_is_faster_by"] == 1  # Every process here takes one second.
    monkeypatch.setattr(peers, "MAX_ANSWER", 1)
    with pytest.raises(work.Disagreement):
        contenders["tuned"]()


def test_idle_time_is_what_no_stream_covers():
    assert idle_share([(6, 10), (0, 4), (1, 2), (3, 5)]) == pytest.approx(0.1)


def test_an_answer_is_moved_with_its_neighbours_behind_the_same_other_text():
    alone, early, late = answer_position.placements(data_prep.read(TEST), 5)
    assert len(alone) == len(early) == len(late) == 5
    for own, first, last in zip(alone, early, late, strict=True):
        assert first.passage.startswith(own.passage) and last.passage.endswith(own.passage)
        assert sorted(first.passage.split()) == sorted(last.passage.split())
        for example in (own, first, last):
            assert example.passage[example.answers[0].start :].startswith(example.answers[0].text)
        assert first.answers[0].start < 300 and last.answers[0].start > 2700


def test_the_readers_card_scores_the_answers_that_a_user_gets(tiny_run):
    model, questions = corefqa_jax.load(tiny_run), data_prep.read(TEST)
    given = model.answer_many([(each.question, each.passage) for each in questions], always=True)
    scored = [each["always"] for each in reader_card._answers(model, questions)]
    assert [each["spans"] for each in scored] == [[span.text for span in answer] for answer in given]
    assert [each["confidence"] for each in scored] == pytest.approx([answer.confidence for answer in given])


@pytest.mark.slow
def test_rounding_moves_a_gradient_a_little_and_no_dropout_moves_it_not_at_all(tiny_run):
    model, questions = corefqa_jax.load(tiny_run), data_prep.read(TEST)
    without = dataclasses.replace(model, spec=dataclasses.replace(model.spec, dropout=recipe.NO_DROPOUT))
    rounding, dropout = precision.measure(without, questions, 2)
    assert 0 < rounding["median"] <= rounding["most"] < 0.1 and 0 < rounding["of_the_sum"] < 0.1
    assert dropout == {"moved_by": "dropout", "updates": 2, "median": 0, "most": 0, "of_the_sum": 0}


@pytest.mark.slow
def test_the_report_that_is_timed_has_every_setup_for_both_readers(tiny_run, tmp_path):
    found = report_page.measure(tiny_run, tmp_path)
    assert (found["systems"], found["questions"]) == (16, len(data_prep.read(TEST)))
