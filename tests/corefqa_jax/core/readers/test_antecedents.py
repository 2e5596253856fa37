import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from corefqa_jax.core import network
from corefqa_jax.core.batching import rows, stretches
from corefqa_jax.core.readers import antecedents, linker
from corefqa_jax.core.readers.decoding import Span
from data_prep.common.tally import Tally
from data_prep.example import QASet, marked_sentence
from tests.helpers import example, model_parts, windows_of

SPEC, TOKENIZER = model_parts("linker", joined=True)
STORY = "Al ran. The boy hid; he fell. It rained."


def marked(passage, anaphor, *answers):
    place = passage.index(f" {anaphor} ") + 1, passage.index(f" {anaphor} ") + 1 + len(anaphor)
    return dataclasses.replace(example(passage, *answers, question=marked_sentence(passage, *place)), anaphor=place)


def trained_windows(*examples):
    return [window for [window] in TOKENIZER.training_windows(QASet("set", examples, "alternatives"), Tally())]


def test_the_loss_is_that_of_one_softmax_over_all_spans_however_windows_are_packed():
    windows = trained_windows(
        marked(STORY, "he", "Al", "The boy"), marked(STORY, "It"), marked("Bo or he .", "he", "Bo")
    )
    assert [len(window.question.links) for window in windows] == [2, 1]
    params = network.random_weights(SPEC, jax.random.key(0))
    apply = jax.jit(lambda inputs: network.apply(SPEC, params, inputs))
    expected = []
    for window, worth in zip(windows, ([{"Al": 1.0, "The boy": 0.4}, {}], [{"Bo": 1.0}]), strict=True):
        [(_, own)] = rows.unpack([[window]], jax.device_get(apply(rows.inputs([[window]], (1, 64)))))
        text, first = window.question.passage.text, window.passage_slice.start
        each = []
        for column, right in enumerate(worth):
            start, end = own["link_start"][first:, column], own["link_end"][first:, column]
            scores = {
                (i, j): start[i] + end[j] + own["mention"][first + i, j - i]
                for i in range(len(text))
                for j in range(i, min(i + stretches.LONGEST, len(text)))
            }
            none = own["link_start"][0, column]
            gold = [scores[text.index(t), text.index(t) + len(t) - 1] + np.log(w) for t, w in right.items()]
            each.append(logsumexp([none, *scores.values()]) - logsumexp(gold or [none]))
        expected.append(sum(each) / len(each) ** 0.5)
    inputs, targets = rows.inputs([windows], (1, 64)), rows.targets([windows], (1, 64), antecedents.targets)
    assert jax.jit(antecedents.loss)(apply(inputs), targets, inputs)[0, :2].tolist() == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize(("anaphor", "answers", "decoded"), [("he", ["The boy", "Al"], ["Al"]), ("It", [], [])])
def test_the_labels_decode_to_the_name_or_to_nothing(anaphor, answers, decoded):
    [cut] = windows_of(TOKENIZER, marked(STORY, anaphor, *answers), mode="alternatives")
    assert linker.decode(SPEC, cut, linker.ideal_outputs(SPEC, cut), True).texts == decoded


def test_a_name_has_the_probability_of_all_its_places_and_a_description_of_one():
    spans = [Span("the boy", 0, 7, 0.3), Span("the boy", 9, 16, 0.3), Span("Al", 20, 22, 0.1), Span("Al", 30, 32, 0.05)]
    assert antecedents.ranked(spans)[:2] == [Span("Al", 20, 22, pytest.approx(0.15)), spans[0]]


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 20_000), st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_stretch_holds_its_anaphor_with_text_on_both_sides(size, share, training):
    anaphor = int(size * share)
    start, end = stretches.around(anaphor, size, SPEC.windowing, training)
    assert 0 <= start <= anaphor < end <= size and end - start == min(480, size)
    assert end - anaphor > 60 or end == size
    assert anaphor - start >= (60 if training else 250) or start == 0


def test_a_stretch_with_many_anaphors_is_read_as_often_as_it_must_be():
    text = "Al " + "he " * 100
    examples = [dataclasses.replace(marked(text, "he", "Al"), anaphor=(at, at + 2)) for at in range(3, 303, 3)]
    assert [len(window.question.links) for window in trained_windows(*examples)] == [64, 36]


def test_the_cap_on_answered_windows_changes_nothing_that_is_trained_on():
    _, capped = model_parts("linker", joined=True, decoding=dataclasses.replace(SPEC.decoding, window_length=320))
    qa_set = QASet("set", (marked("Al ran on. " * 60 + "So he fell.", "he", "Al"),), "alternatives")
    [[trained]], [[answered]] = capped.training_windows(qa_set, Tally()), capped.windows(qa_set, Tally())
    assert len(answered) <= 320 < len(trained) == len(trained_windows(*qa_set)[0])
