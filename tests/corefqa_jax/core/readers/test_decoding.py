import dataclasses

import numpy as np
import pytest

import data_prep
from corefqa_jax.core import readers
from corefqa_jax.core.readers import span, tase
from corefqa_jax.core.recipe import Decoding
from corefqa_jax.scoring import scores
from data_prep.common.tally import Tally
from tests.helpers import TINYROBERTA, example, model_parts, windows_of

PLAIN = Decoding(max_answer=30)
SPEC, BYTES = model_parts(length=48, max_question=4, overlap=16)


def decode(reader, windows, logits, decoding, may_abstain):
    return reader.decode(dataclasses.replace(SPEC, decoding=decoding), windows, logits, may_abstain)


def peaks(window, values, rest=0.0):
    """A score for each token of the window; `values` is by byte of the passage."""
    scores = np.full(len(window), rest, np.float32)
    for at, value in values.items():
        if window.holds((at, at + 1)):
            scores[window.positions_of((at, at))[0]] = value
    return scores


def decode_span(passage, starts, ends, decoding=PLAIN):
    [windows] = windows_of(BYTES, example(passage))
    outputs = [{"start": peaks(w, starts), "end": peaks(w, ends)} for w in windows]
    for output, window in zip(outputs, windows, strict=True):
        output["start"][window.question_slice] = output["end"][window.question_slice] = 99
    return decode(span, windows, outputs, decoding, may_abstain=False).texts


def test_the_best_valid_span_wins():
    assert decode_span("Al met Bo", {7: 5}, {8: 5}) == ["Bo"]
    assert decode_span("Al met Bo", {7: 5, 0: 3}, {1: 6, 8: 1}) == ["Al"]
    assert decode_span("Al met Bo", {6: 9, 7: 1}, {8: 5}) == ["Bo"]
    assert decode_span("Al met Bo", {0: 5, 7: 1}, {8: 6}, dataclasses.replace(PLAIN, max_answer=4)) == ["Bo"]
    assert decode_span("x" * 30 + "Bo" + "x" * 30, {30: 5}, {31: 5}) == ["Bo"]
    assert decode_span("  ", {}, {}) == decode_span("", {}, {}) == []


def test_windows_are_compared_by_raw_score():
    [windows] = windows_of(BYTES, example("Al" + "." * 56 + "Bo"))
    junk = {"start": peaks(windows[0], {0: 1}, rest=-30), "end": peaks(windows[0], {1: 1}, rest=-30)}
    real = {"start": peaks(windows[1], {58: 5}, rest=4), "end": peaks(windows[1], {59: 5}, rest=4)}
    assert decode(span, windows, [junk, real], PLAIN, may_abstain=False).texts == ["Bo"]


def test_the_papers_span_reader_starts_in_the_most_central_window():
    [windows] = windows_of(BYTES, example("Al" + "." * 36 + "Bo" + "." * 20))
    edge = {"start": peaks(windows[0], {0: 1, 38: 9}), "end": peaks(windows[0], {1: 1, 39: 0.5})}
    outputs = [edge, {"start": peaks(windows[1], {}), "end": peaks(windows[1], {})}]
    assert decode(span, windows, outputs, PLAIN, False).texts == ["Bo"]
    assert decode(span, windows, outputs, dataclasses.replace(PLAIN, central_start=True), False).texts == ["Al"]


def test_the_papers_widening():
    widening = dataclasses.replace(PLAIN, whole_words=True)
    assert decode_span("a (Cowper's) b", {3: 5}, {8: 5}, widening) == ["(Cowper's)"]
    assert decode_span("a (cowper's) b", {3: 5}, {8: 5}, widening) == ["cowper"]


def tase_outputs(window, inside, span_head=0.1, span=None):
    probability = peaks(window, inside, rest=1e-4)
    probability[window.question_slice] = 0.999
    start, end = (peaks(window, {at: -0.1} if span else {}, rest=-20) for at in span or (0, 0))
    if not span or not window.holds((span[0], span[1] + 1)):
        start[0] = end[0] = -0.1
    head = np.log(np.tile([span_head, 1 - span_head], (len(window), 1)))
    return {"start": start, "end": end, "head": head, "tags": np.log(np.stack([1 - probability, probability], -1))}


@pytest.mark.parametrize(
    ("passage", "marks", "expected"),
    [
        ("Al,Bo ran", "II.I", ["Al", "Bo"]),
        ("Alice met Bo", "..I", ["Alice"]),
        ("Al Bo ran", "IIIIII", ["Al Bo"]),
        ("Al,Bo", "IIIII", ["Al,Bo"]),
        ("Bo saw BO", "II.....II", ["Bo"]),
        ("Ann, Mary Ann", "III..IIIIIIII", ["Mary Ann"]),
        ("Jo, Jon", "II..III", ["Jo", "Jon"]),
        ("Zoë ran", "...I", ["Zoë"]),
        ("去東京了", "....I.I", ["東京"]),
        ("Al" + "." * 36 + "Bo" + "." * 60 + "Cy", "II" + "." * 36 + "II" + "." * 60 + "II", ["Al", "Bo", "Cy"]),
        ("." * 26 + "a long name here" + "." * 30, "." * 26 + "I" * 16, ["a long name here"]),
    ],
)
def test_tags_become_spans(passage, marks, expected):
    [windows] = windows_of(BYTES, example(passage))
    inside = {at: 0.9 for at, mark in enumerate(marks) if mark == "I"}
    found = decode(tase, windows, [tase_outputs(w, inside) for w in windows], PLAIN, may_abstain=False)
    assert (found.texts, found.head) == (expected, "tags")
    assert all(passage[each.start : each.end] == each.text for each in found.spans)


def test_all_outside_gives_the_likeliest_word_unless_it_may_abstain():
    [windows] = windows_of(BYTES, example("Al met Bo"))
    outputs = [tase_outputs(windows[0], {2: 0.2, 8: 0.1})]
    assert decode(tase, windows, outputs, PLAIN, may_abstain=False).texts == ["Bo"]
    assert decode(tase, windows, outputs, PLAIN, may_abstain=True).texts == []


def test_the_likeliest_word_has_its_own_score_though_the_space_before_it_is_likelier():
    [windows] = windows_of(BYTES, example("Al met Bo"))
    [found] = decode(tase, windows, [tase_outputs(windows[0], {6: 0.4, 7: 0.1})], PLAIN, may_abstain=False).spans
    assert (found.text, found.score) == ("Bo", pytest.approx(0.1))


def test_the_window_least_likely_to_be_empty_picks_the_head():
    [windows] = windows_of(BYTES, example("Al" + "." * 56 + "Bo"))
    outputs = [tase_outputs(windows[0], {0: 0.3}), tase_outputs(windows[1], {}, span_head=0.9, span=(58, 59))]
    found = decode(tase, windows, outputs, PLAIN, may_abstain=False)
    assert (found.texts, found.head) == (["Bo"], "span")


def test_gold_spans_with_nothing_between_them_merge():
    [windows] = windows_of(BYTES, example("Al,Bo ran", "Al,", "Bo"))
    assert readers.ideal_answer(SPEC, windows, may_abstain=False) == ["Al,Bo"]


def test_decoding_the_gold_labels_of_quoref_dev(shared):
    gold = data_prep.read(shared / "data/quoref/quoref-dev-v0.1.json")
    cut = model_parts("tase", TINYROBERTA)[1].windows(gold, Tally())
    answers = [readers.ideal_answer(SPEC, windows, may_abstain=False) for windows in cut]
    assert scores.summarize(scores.score_rows(gold, answers, "quoref"), gold, "quoref")["f1"] >= 99.6
