"""Learning from a teacher that reads question and passage together, as in DeFormer (Cao et al. 2020).

The student is drawn to the teacher's probabilities of each start and end, and to its last layer's states.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from corefqa_jax.core.batching import apart, segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.readers import joined_span

TAUGHT = {"start": "teacher_start", "end": "teacher_end", "states": "teacher_states"}
"""The teacher's outputs that are imitated, and the name of each among a batch's targets."""
STATES_TYPE = jnp.float16
"""A host holds the teacher's states for many updates at once."""

_TEMPERATURE = 2.0
_ANSWER_WEIGHT, _STATE_WEIGHT = 1.0, 6.0
"""With these, each loss's gradient starts about as large as that of TASE's own, at `medium` on Quoref."""


def targets(students: Sequence[Window], cut: Sequence[Window], outputs: Sequence[PerToken]) -> dict[Window, PerToken]:
    """For the student's windows of one question, from the teacher's `outputs` in its own `cut` of the passage."""
    # Each window has its own view of the question. The one least inclined to "no answer" is the one that counts.
    surest, before_the_passage = (
        min(outputs, key=lambda own: own["start"][0] + own["end"][0]),
        cut[0].passage_slice.start,
    )
    parts = {
        target: (surest[name][:before_the_passage], apart.stitched(cut, [own[name] for own in outputs]))
        for name, target in TAUGHT.items()
    }
    return {w: {target: apart.window_states(w, *own) for target, own in parts.items()} for w in students}


def _divergence(
    teacher: jax.Array, student: jax.Array, read: jax.Array, rows: Rows, questions: segments.Questions
) -> jax.Array:
    """[R, S]: Kullback and Leibler's, between two softmaxes over a question's whole passage and "no answer"."""

    def log_probabilities(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
        none, normaliser = joined_span.softmax_terms(logits, read, rows, questions)
        return none - normaliser, jnp.where(read, logits - segments.spread(normaliser, rows.segments), 0.0)

    pairs = zip(log_probabilities(teacher), log_probabilities(student), strict=True)
    of_none, of_pieces = (jnp.exp(wanted) * (wanted - found) for wanted, found in pairs)
    return of_none + questions.total(of_pieces, read)


def _unexplained(teacher: jax.Array, student: jax.Array, rows: Rows, questions: segments.Questions) -> jax.Array:
    """[R, S]: the squared error over the variance among the teacher's tokens, so on one scale for any encoder."""
    filled = rows.segments > 0
    centred = teacher - segments.mean(teacher, filled[..., None], rows.segments)
    error, variance = (questions.total(jnp.square(each).sum(-1), filled) for each in (student - teacher, centred))
    return error / jnp.maximum(variance, 1e-6)


def losses(outputs: PerToken, targets: PerToken, rows: Rows) -> dict[str, jax.Array]:
    """Arrays [R, S] to add to the loss of a reader whose windows are joined."""
    questions = segments.Questions(rows.segments, targets["continues"][:, 0])
    start, end = (
        _divergence(
            targets[TAUGHT[side]] / _TEMPERATURE, outputs[side] / _TEMPERATURE, targets["read"], rows, questions
        )
        for side in ("start", "end")
    )
    teacher, student = (each.astype(jnp.float32) for each in (targets[TAUGHT["states"]], outputs["states"]))
    found = {
        # The square keeps the gradient's size the same at any temperature (Hinton et al. 2015).
        "teacher_answer_loss": _ANSWER_WEIGHT * _TEMPERATURE**2 * (start + end) / 2,
        "teacher_state_loss": _STATE_WEIGHT * _unexplained(teacher, student, rows, questions),
    }
    return {name: jnp.where(questions.counted, values, 0.0) for name, values in found.items()}
