"""A finished run as the teacher of one with shared layers: checking it, starting from it, and asking it."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from corefqa_jax.core import network
from corefqa_jax.core.batching import windows
from corefqa_jax.core.batching.rows import TargetsOf
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.imitation import Lesson
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.inference import loading
from corefqa_jax.runtime import hosts, sharding
from corefqa_jax.runtime.compilation import CompilerOptions
from corefqa_jax.storage import released
from corefqa_jax.storage.run_folder import RunFolder
from data_prep.errors import InputError


@dataclasses.dataclass(frozen=True)
class Inheritance:
    """What a student keeps of its teacher's record, so that a score on data that either has seen is flagged."""

    identity: str = ""
    passages: frozenset[str] = frozenset()
    dev_checksum: str = ""


def _finished_run(path: str) -> RunFolder:
    run = RunFolder(path)
    if not run.exists:
        raise InputError(f"config.teacher is {path!r}, which is not a run folder. Name a --workdir of `train`.")
    if not run.stages()[-1].finished:
        raise InputError(f"The teacher {run.path} is unfinished. Run its `corefqa train` command again first.")
    return run


def checked(path: str, student: ModelSpec, encoder_checksum: str) -> Inheritance:
    """Refuses a run whose weights the student could not start from, or that could not read its questions."""
    run = _finished_run(path)
    manifest = run.manifest()
    own = released.spec_from_json(manifest["model"])
    longest, students_longest = own.windowing.max_question, student.windowing.max_question
    faults = {
        "it started from another encoder": manifest["encoder_checksum"] != encoder_checksum,
        "it has shared layers itself": own.shared_layers > 0,
        f"its reader is {own.reader}, not {student.reader}": own.reader != student.reader,
        f"its adapter_rank is {own.adapter_rank}, not {student.adapter_rank}": own.adapter_rank != student.adapter_rank,
        f"it has {own.frozen_layers} frozen layers, and this run only {student.frozen_layers}": (
            own.frozen_layers > student.frozen_layers
        ),
        f"its windows.max_question is {longest}, below {students_longest}": longest < students_longest,
    }
    if found := [fault for fault, applies in faults.items() if applies]:
        raise InputError(
            f"{run.path} cannot teach this run: {'; '.join(found)}. "
            "Train the teacher with the same command, less `shared`."
        )
    return Inheritance(manifest["identity"], run.read_passages(), manifest["dev_checksum"])


class Teacher:
    def __init__(self, path: str, identity: str, mesh: Mesh, options: CompilerOptions = ()) -> None:
        model = loading.load_on(hosts.everywhere(lambda: _finished_run(path)).path, mesh)
        if model.origin.weights != identity:
            raise InputError(f"{path} holds another run than the teacher that this one began with. Put that back.")
        self._model = dataclasses.replace(model, options=options, gives_states=True)

    def weights_for(self, student: ModelSpec) -> Params:
        """Its own values of all that the student learns, the bridge aside. Updates consume them, so they are copies."""
        shapes = {name: w for name, w in network.learning_shapes(student).items() if name not in network.BRIDGE_WEIGHTS}

        def copied(params: Params) -> Params:
            # Of a stack of layers, the student may learn only the upper ones.
            return {name: jnp.copy(params[name][-shape.shape[0] :]) for name, shape in shapes.items()}

        return jax.jit(copied, out_shardings=sharding.of_weights(shapes, self._model.mesh))(self._model.params)

    def read(self, students: Sequence[Window]) -> TargetsOf:
        """Answers these windows' questions, in windows of its own, and gives the targets of each of these."""
        questions = list(dict.fromkeys(window.question for window in students))
        windowing = dataclasses.replace(self._model.spec.answer_windowing, truncate=False)
        found = self._model.decoded([windows.cut(question, windowing) for question in questions], "", Lesson)
        lessons = dict(zip(questions, found, strict=True))
        return lambda window: lessons[window.question].targets(window)
