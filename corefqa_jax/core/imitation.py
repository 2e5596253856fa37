"""Learning from a teacher that reads question and passage together, as in DeFormer (Cao et al. 2020).

The student is drawn to the teacher's probabilities of each start and end, and to its last layer's states.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from corefqa_jax.core.batching import apart, segments
from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window

TAUGHT = {"start": "teacher_start", "end": "teacher_end", "states": "teacher_states"}
"""The teacher's outputs that are imitated, and the name of each among a batch's targets."""

_TEMPERATURE = 2.0
_ANSWER_WEIGHT, _STATE_WEIGHT = 1.0, 6.0
"""With these, each loss's gradient starts about as large as that of TASE's own, at `medium` on Quoref."""


class Lesson:
    """What a teacher made of one question, in whatever windows it read."""

    def __init__(self, cut: Sequence[Window], outputs: Sequence[PerToken]) -> None:
        # Each window has its own view of the question. The one least inclined to "no answer" is the one that counts.
        surest = min(outputs, key=lambda each: each["start"][0] + each["end"][0])
        self._parts = {}
        for name, target in TAUGHT.items():
            parts = surest[name][: cut[0].passage_slice.start], apart.stitched(cut, [each[name] for each in outputs])
            # A host holds many updates' states at once.
            self._parts[target] = [part.astype(np.float16 if name == "states" else np.float32) for part in parts]

    def targets(self, window: Window) -> PerToken:
        """For one of the student's windows."""
        return {target: apart.window_states(window, *parts) for target, parts in self._parts.items()}


def _divergence(
    teacher: jax.Array, student: jax.Array, read: jax.Array, rows: Rows, questions: segments.Questions
) -> jax.Array:
    """[R, S]: Kullback and Leibler's, between two softmaxes over a question's whole passage and "no answer"."""

    def log_probabilities(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
        none = questions.least(logits, rows.positions == 0)
        normaliser = jnp.logaddexp(none, questions.logsumexp(logits, read))
        return none - normaliser, jnp.where(read, logits - segments.spread(normaliser, rows.segments), 0.0)

    pairs = zip(log_probabilities(teacher), log_probabilities(student), strict=True)
    of_none, of_pieces = (jnp.exp(wanted) * (wanted - found) for wanted, found in pairs)
    return of_none + questions.total(of_pieces, read)


def _unexplained(teacher: jax.Array, student: jax.Array, rows: Rows, questions: segments.Questions) -> jax.Array:
    """[R, S]: the squared error over the variance among the teacher's tokens, so on one scale for any encoder."""
    filled = rows.segments > 0
    sizes = jnp.maximum(segments.total(filled, rows.segments), 1)
    centred = teacher - segments.spread(segments.total(teacher, rows.segments) / sizes[..., None], rows.segments)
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
