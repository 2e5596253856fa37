import dataclasses

import jax
import numpy as np
import pytest

from corefqa_jax.core.batching import rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.encoders import bridge
from tests import helpers

WIDTH = 256
WORDS = np.random.default_rng(0).standard_normal((300, WIDTH), np.float32)


@pytest.fixture(scope="module")
def windows():
    _, tokenizer = helpers.model_parts()
    cases = [("abcdefghijklmnop", "xydez"), ("qrstuvwxyz", "abc"), ("abcdef", "a")]
    first, second, third = (
        each for (each,) in helpers.windows_of(tokenizer, *(helpers.example(p, question=q) for p, q in cases))
    )
    return first, second, Window(dataclasses.replace(third.question, ids=np.zeros(0, np.int32)), 0, third.end)


def features(*packed):
    """Each token's state is its word's embedding."""
    inputs = rows.inputs(packed, (3, 64), lambda window: WORDS[window.ids()])
    found = jax.device_get(jax.jit(bridge.features)(WORDS, inputs))
    assert not any(each[inputs.segments == 0].any() for each in found)
    return {window: bridge.Features(**own) for window, own in rows.unpack(packed, found._asdict())}


def test_a_windows_features_do_not_depend_on_its_row(windows):
    alone = features(*([window] for window in windows))
    for packed in features(windows), features(windows[::-1]):
        for window in windows:
            np.testing.assert_allclose(np.concatenate(packed[window], -1), np.concatenate(alone[window], -1), atol=1e-4)


def test_the_words_that_both_sides_have_stand_out_and_take_the_questions_states(windows):
    window = windows[0]
    marks, aligned = (each[window.passage_slice] for each in features([window])[window])
    twins = [3, 4]  # "de"
    assert not marks[:, : bridge.MARKS // 2].any()
    likeness = marks[:, bridge.MARKS // 2]
    assert likeness[twins] == pytest.approx(3, abs=1e-3) and np.delete(likeness, twins).max() < 1
    own = WORDS[window.ids()[window.passage_slice]]
    assert all(np.corrcoef(aligned[at], own[at])[0, 1] > 0.9 for at in twins)
    assert np.abs(np.delete(aligned, twins, 0)).max() < 0.1 * np.abs(aligned[twins]).max()


def test_a_window_with_no_question_is_left_as_it_is(windows):
    assert not any(each.any() for each in features(windows)[windows[2]])
