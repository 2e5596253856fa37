"""TASE's heads and loss against plain NumPy, one window at a time, summing over every tagging there is."""

import itertools

import jax
import numpy as np
import pytest
from scipy.special import softmax

from corefqa_jax.core import network, step
from corefqa_jax.core.batching import rows
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.readers import tase
from tests.helpers import example, model_parts, windows_of

SPEC, TOKENIZER = model_parts(length=64, max_question=8, overlap=2)


@pytest.fixture(scope="module")
def params():
    return jax.jit(lambda: network.random_weights(SPEC, jax.random.key(0)))()


summed_loss = jax.jit(lambda params, batch: step.summed_losses(SPEC, params, batch)["loss"])
outputs_of = jax.jit(lambda params, inputs: network.apply(SPEC, params, inputs))


def targets_of(window):
    (targets,) = tase.targets(SPEC, [window])
    return targets


def batch(windows, row_count=1):
    return rows.batch([windows], (row_count, 64), {window: targets_of(window) for window in windows}, joined=False)


def is_correct(inside, case, mode):
    """Whether the set of I bytes is a correct tagging, by the definition alone."""
    occurrences = [(a.text, frozenset(range(a.start, a.start + len(a.text)))) for a in case.answers]
    if mode == "alternatives":
        return any(inside == covered for _, covered in occurrences)
    return any(
        {text for text, _ in chosen} == set(case.answer_texts) and inside == set().union(*(c for _, c in chosen))
        for size in range(len(occurrences) + 1)
        for chosen in itertools.combinations(occurrences, size)
    )


@pytest.mark.parametrize(
    ("case", "mode", "spans"),
    [
        (example("Al & Bo.", "Bo"), "parts", [(5, 6)]),
        (example("Al & Bo.", "Al", "Bo"), "parts", []),
        (example("Bo & Bo.", ("Bo", 0), ("Bo", 5)), "parts", []),
        (example("Bo Bo Li", ("Bo", 0), ("Bo", 3), "Bo Li"), "parts", []),
        (example("Al Bo ran", "Bo", "Al Bo", "Bo"), "alternatives", [(3, 4), (0, 4)]),
        (example("Al & Bo."), "parts", None),
    ],
    ids=["one span", "two spans", "a repeat", "nested", "alternatives", "no answer"],
)
def test_the_loss_is_a_sum_over_all_correct_taggings(params, case, mode, spans):
    [[window]] = windows_of(TOKENIZER, case, mode=mode)
    packed = batch([window])
    logits = {name: np.asarray(v[0], np.float64) for name, v in outputs_of(params, packed.rows).items()}
    allowed = np.isin(np.arange(64), np.r_[0, window.passage_slice])
    p = {name: softmax(np.where(allowed, v, -np.inf) if v.ndim == 1 else v, -1) for name, v in logits.items()}
    tags, shift = p["tags"][window.passage_slice], window.passage_slice.start
    taggings = sum(
        tags[np.arange(len(tags)), tagging].prod()
        for tagging in itertools.product((0, 1), repeat=len(tags))
        if is_correct(set(np.flatnonzero(tagging).tolist()), case, mode)
    )
    ends = [(0, 0)] if spans is None else [(s + shift, e + shift) for s, e in spans]
    expected = p["head"][0, 0] * sum(p["start"][s] * p["end"][e] for s, e in ends) + p["head"][0, 1] * taggings
    assert summed_loss(params, packed) == pytest.approx(-np.log(expected), rel=1e-5)


def test_the_heads_are_the_papers(params):
    from flax import nnx, traverse_util

    windows = [w for [w] in windows_of(TOKENIZER, example("Al & Bo."), example("Cy ran home", question="Why so?"))]
    inputs = rows.inputs([windows], (1, 64))
    hidden = np.random.default_rng(0).normal(size=(1, 64, SPEC.architecture.width)).astype(np.float32)
    graph, _ = nnx.split(tase.Heads(SPEC, nnx.Rngs(0)))
    found = nnx.merge(graph, traverse_util.unflatten_dict(params, sep=".")["heads"])(
        Hidden(hidden, hidden), inputs, None
    )

    def linear(name, x):
        return x @ np.asarray(params[f"heads.{name}.kernel"]) + np.asarray(params[f"heads.{name}.bias"])

    def classifier(name, x):
        return linear(f"{name}.out", np.maximum(linear(f"{name}.inner", x), 0))

    for window, ours in rows.unpack([windows], {**jax.device_get(found), "hidden": hidden}):
        passage, question = ours["hidden"][window.passage_slice], ours["hidden"][window.question_slice]
        summaries = [
            softmax(linear(f"{n}_summary", x)[:, 0]) @ x for n, x in (("passage", passage), ("question", question))
        ]
        np.testing.assert_allclose(ours["head"][0], classifier("selector", np.concatenate(summaries)), atol=1e-5)
        np.testing.assert_allclose(ours["tags"][window.passage_slice], classifier("tagger", passage), atol=1e-5)
        for side in ("start", "end"):
            np.testing.assert_allclose(ours[side], linear(f"span.{side}", ours["hidden"])[:, 0], atol=1e-5)


def test_a_window_trains_on_the_spans_inside_it():
    [windows] = windows_of(TOKENIZER, example("Al" + "." * 120 + "Bo", "Al", "Bo"))
    first, middle, last = map(targets_of, windows)
    assert [t["inside"][1:].sum() for t in (first, middle, last)] == [2, 0, 2]
    # The span head cannot give an answer of two parts, but it can say that a window holds neither.
    assert [t["several"][0] for t in (first, middle, last)] == [True, False, True] and not middle["start"].any()


def test_empty_questions_passages_and_rows_have_finite_gradients(params):
    windows = [w for [w] in windows_of(TOKENIZER, example("Bo ran.", "Bo", question=""), example(""))]
    loss, gradients = jax.jit(jax.value_and_grad(summed_loss))(params, batch(windows, 2))
    assert 0 < loss < 100
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
