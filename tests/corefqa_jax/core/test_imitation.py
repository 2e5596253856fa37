import dataclasses

import jax
import numpy as np
import pytest
import torch

from corefqa_jax.core import imitation
from corefqa_jax.core.batching import rows, windows
from corefqa_jax.training import feed
from tests import helpers

SPEC, TOKENIZER = helpers.model_parts("span", length=64, max_question=8, overlap=16, joined=True)
PASSAGES = ["Ada ran.", "Bob sat down.", "It rained all day, and all night too. " * 3 + "Ada slept."]
CUTS = helpers.windows_of(TOKENIZER, *(helpers.example(text, text[:2], id=text) for text in PASSAGES))


def outputs_for(cut, random):
    shapes = {"start": (), "end": (), "states": (5,)}
    return [
        {name: random.normal(1, 3, (len(window), *shape)).astype("f4") for name, shape in shapes.items()}
        for window in cut
    ]


def test_each_token_is_taught_from_the_teachers_window_that_has_most_around_it():
    teachers = CUTS[2]
    (student,) = windows.cut(teachers[0].question, dataclasses.replace(SPEC.windowing, upper_length=256))
    # A token's start logit is its id, and its end logit the window's number. The second is surest of an answer.
    outputs = [
        {"start": w.ids().astype("f4"), "end": np.full(len(w), n, "f4"), "states": w.ids()[:, None].astype("f4")}
        for n, w in enumerate(teachers)
    ]
    outputs[1]["end"][0] = -9
    found = imitation.targets([student], teachers, outputs)[student]
    assert found["teacher_start"].tolist() == found["teacher_states"][:, 0].tolist() == student.ids().tolist()
    assert found["teacher_end"][:3].tolist() == [-9, 1, 1]
    owners = found["teacher_end"][student.passage_slice]
    assert set(owners) == {0, 1, 2} and owners.tolist() == windows.most_central(teachers).tolist()


def test_losses_and_gradients_are_those_of_plain_pytorch():
    random = np.random.default_rng(0)
    assert list(map(len, CUTS)) == [1, 1, 3]
    lessons = {w: own for cut in CUTS for w, own in imitation.targets(cut, cut, outputs_for(cut, random)).items()}
    students = {w: own for cut in CUTS for w, own in zip(cut, outputs_for(cut, random), strict=True)}
    packed = [CUTS[0] + CUTS[1], *([window] for window in CUTS[2])]
    batch = feed.batch_of(SPEC, packed, (1, 5), taught=lessons.get)
    batch = jax.tree.map(lambda x: x[0], batch)

    def total(outputs):
        sums = {name: each.sum() for name, each in imitation.losses(outputs, batch.targets, batch.rows).items()}
        return sum(sums.values()), sums

    gradients, found = jax.jit(jax.grad(total, has_aux=True))(rows.targets(packed, (5, 64), students.get))

    tensors = {w: {k: torch.tensor(v, requires_grad=True) for k, v in own.items()} for w, own in students.items()}
    answer = state = 0
    for cut in CUTS:
        taught = {w: {k: torch.tensor(v).float() for k, v in lessons[w].items()} for w in cut}
        owners = windows.most_central(cut)

        def log_softmax(of, name, cut=cut, owners=owners):
            pieces = [of[cut[n]][name][cut[n].positions_of((at, at))[0]] for at, n in enumerate(owners)]
            return (torch.stack([min(of[w][name][0] for w in cut), *pieces]) / 2).log_softmax(0)

        for side in ("start", "end"):
            pair = log_softmax(tensors, side), log_softmax(taught, f"teacher_{side}")
            answer += 4 * torch.nn.functional.kl_div(*pair, log_target=True, reduction="sum") / 2
        states = [(tensors[w]["states"], taught[w]["teacher_states"]) for w in cut]
        state += sum((s - t).square().sum() for s, t in states) / sum(
            len(t) * t.var(0, correction=0).sum() for _, t in states
        )
    expected = {
        "teacher_answer_loss": imitation._ANSWER_WEIGHT * answer,
        "teacher_state_loss": imitation._STATE_WEIGHT * state,
    }
    sum(expected.values()).backward()
    assert {k: float(v) for k, v in found.items()} == pytest.approx(
        {k: v.item() for k, v in expected.items()}, rel=1e-4
    )
    assert all(np.isfinite(each).all() for each in gradients.values())
    for window, own in rows.unpack(packed, gradients):
        for name, gradient in own.items():
            np.testing.assert_allclose(gradient, tensors[window][name].grad, rtol=1e-3, atol=1e-5)
