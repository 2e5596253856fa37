"""Joined windows: how they are cut, which of them train, and how their logits become an answer."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import data_prep
from corefqa_jax.core import readers
from corefqa_jax.core.readers import occurrences, span, span_softmax, tase
from corefqa_jax.scoring import scores
from data_prep.common.tally import Tally
from data_prep.example import QASet
from tests.helpers import TINYROBERTA, example, model_parts, windows_of

SPEC, BYTES = model_parts(length=48, max_question=4, overlap=16, joined=True, most=2)
ROOM = 40


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 400))
def test_windows_are_full_evenly_spread_and_as_few_as_the_overlap_allows(size):
    [windows] = windows_of(BYTES, example("x" * size))
    steps = np.diff([window.start for window in windows])
    assert (windows[0].start, windows[-1].end) == (0, size)
    assert {window.end - window.start for window in windows} == {min(size, ROOM)}
    if len(windows) > 1:
        assert np.ptp(steps) <= 1 and steps.max() <= ROOM - 16 and ROOM + (len(steps) - 1) * (ROOM - 16) < size


def trained_on(*cases):
    tally = Tally()
    return BYTES.training_windows(QASet("set", cases), tally), tally.counts


@pytest.mark.parametrize("at", range(0, 300, 37))
def test_a_long_passage_trains_on_the_windows_with_its_answer_and_its_anaphor(at):
    case = dataclasses.replace(example("." * at + "B" + "." * (400 - at), "B"), anaphor=(390, 391))
    [windows], counts = trained_on(case)
    assert [window.holds((at, at + 1)) for window in windows] == [True, False] and windows[1].holds((390, 391))
    assert counts == {"passages_trained_on_some_windows": 1}


def test_what_a_joined_update_cannot_learn_is_counted():
    scattered = example("Al" + "." * 100 + "Bo" + "." * 100 + "Cy", "Al", "Bo", "Cy")
    [windows], counts = trained_on(scattered)
    assert counts["answers_partly_outside_those_windows"] == 1 and len(occurrences.parts(windows)) == 2
    wide, tally = model_parts(joined=True)[1], Tally()
    [windows] = wide.training_windows(QASet("set", (example("a " * 70 + "b", ("a", 138), "b"),)), tally)
    [marks] = span.targets(SPEC, windows)
    learnt = set(np.flatnonzero(marks["start"].any(1)) - windows[0].passage_slice.start)
    assert tally.counts == {"answers_learnt_at_64_of_their_places": 1} and len(learnt) == 64 and {138, 140} <= learnt


def test_an_answer_that_no_one_window_holds_is_learnt_and_given():
    text = "a very long answer, far longer than any one window"
    [windows], counts = trained_on(example(f"..... {text} .....", text))
    spec = dataclasses.replace(SPEC, reader="span", decoding=dataclasses.replace(SPEC.decoding, max_answer=0))
    assert not counts and readers.ideal_answer(spec, windows, False) == [text]


def test_only_whole_words_are_occurrences():
    [[window]] = windows_of(BYTES, example("Bo, Bob, aBo bo (Bo) 東京都"))
    passage = window.question.passage
    assert passage.occurrences("Bo", (0, len(passage))) == [(0, 2), (17, 19)]
    assert passage.occurrences("Bo", (1, 18)) == [] and passage.occurrences("京", (0, len(passage))) == [(24, 27)]


def logits_of(windows, spans, tags=None, several=-5.0, null=-20.0):
    """`spans` maps ranges of tokens to the logit of their start and end; `tags` maps tokens to their odds of I."""
    made = []
    for window in windows:
        start, end, odds = np.full((3, len(window)), -20.0)
        start[0] = end[0] = null
        start[window.question_slice] = end[window.question_slice] = odds[window.question_slice] = 50
        marks = [(start, a, v) for (a, _), v in spans.items()] + [(end, b - 1, v) for (_, b), v in spans.items()]
        for values, token, value in marks + [(odds, token, value) for token, value in (tags or {}).items()]:
            if window.holds((token, token + 1)):
                values[window.positions_of((token, token))[0]] = value
        head = np.tile([0, several], (len(window), 1))
        made.append({"start": start, "end": end, "tags": np.stack([0 * odds, odds], -1), "head": head})
    return made


PASSAGE = "Al" + "." * 40 + "Bo" + "." * 40 + "Bo"


@pytest.mark.parametrize("reader", [span, tase])
def test_occurrences_are_summed_by_string_unless_there_is_an_anaphor(reader):
    plain, marked = windows_of(BYTES, example(PASSAGE), dataclasses.replace(example(PASSAGE), anaphor=(50, 51)))
    spans = {(0, 2): 1.0, (42, 44): 0.8, (84, 86): 0.9}
    [found] = reader.decode(SPEC, plain, logits_of(plain, spans), False).spans
    assert (found.text, found.start) == ("Bo", 84)
    assert found.score == pytest.approx((np.exp(1.6) + np.exp(1.8)) / np.exp([1, 0.8, 0.9]).sum() ** 2, rel=1e-4)
    assert reader.decode(SPEC, marked, logits_of(marked, spans), False).texts == ["Al"]


@pytest.mark.parametrize("reader", [span, tase])
def test_there_is_no_answer_only_if_every_window_says_so(reader):
    [windows] = windows_of(BYTES, example(PASSAGE))
    logits = logits_of(windows, {(84, 86): 1.0}, null=9.0)
    assert reader.decode(SPEC, windows, logits, True).texts == []
    assert reader.decode(SPEC, windows, logits, False).texts == ["Bo"]
    logits[-1]["start"][0] = logits[-1]["end"][0] = -1
    assert reader.decode(SPEC, windows, logits, True).texts == ["Bo"]


def test_a_token_is_read_from_the_window_where_it_is_most_central():
    [windows] = windows_of(BYTES, example("Al" + "." * 36 + "Bo" + "." * 20))
    logits = logits_of(windows, {(0, 2): 1.0})
    logits[0] = logits_of(windows, {(0, 2): 1.0, (38, 40): 9.0})[0]
    assert span.decode(SPEC, windows, logits, False).texts == ["Al"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({0: 3, 85: 0.5}, ["Al", "Bo"]),
        ({0: 3, 85: -0.5}, ["Al"]),
        ({0: -3, 85: -3.9}, ["Al", "Bo"]),
        ({0: -4.1, 85: -3}, ["Bo"]),
    ],
)
def test_an_unsure_tag_head_gives_what_is_near_its_best(tags, expected):
    [windows] = windows_of(BYTES, example(PASSAGE))
    found = tase.decode(SPEC, windows, logits_of(windows, {}, tags, several=5), False)
    assert (found.texts, found.head) == (expected, "tags")


@pytest.mark.parametrize("reader", [span, tase])
@pytest.mark.parametrize("passage", ["", "   "])
def test_a_blank_passage_has_no_answer(reader, passage):
    [windows] = windows_of(BYTES, example(passage))
    assert reader.decode(SPEC, windows, logits_of(windows, {}), False).texts == []


@pytest.mark.parametrize("longest", [0, 1, 2, 7, 30])
def test_the_n_best_are_the_best_of_all_spans(longest):
    [windows] = windows_of(BYTES, example("ab cd" * 30))
    passage, (start, end) = windows[0].question.passage, np.random.default_rng(longest).normal(size=(2, 150))
    pairs = itertools.combinations_with_replacement(np.flatnonzero(passage.visible), 2)
    every = sorted(((start[i] + end[j], (i, j + 1)) for i, j in pairs if j - i < (longest or 150)), reverse=True)
    found = span_softmax.Distribution(first=0, start=start, end=end, no_answer=0, normaliser=0)
    assert span_softmax._best_spans(passage, found, longest, 50) == every[:50]


@pytest.mark.slow
def test_decoding_the_gold_labels_of_quoref_dev(shared):
    gold = data_prep.read(shared / "data/quoref/quoref-dev-v0.1.json")
    spec, tokenizer = model_parts("tase", TINYROBERTA, joined=True)
    answers = [readers.ideal_answer(spec, windows, False) for windows in tokenizer.windows(gold, Tally())]
    assert scores.summarize(scores.score_rows(gold, answers, "quoref"), gold, "quoref")["f1"] >= 99.6
