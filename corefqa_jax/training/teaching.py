"""A finished run as the teacher of one with shared layers: checking it, starting from it, and asking it."""

import dataclasses
import logging
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from corefqa_jax.core import imitation, network
from corefqa_jax.core.batching import windows
from corefqa_jax.core.batching.rows import PerToken, TargetsOf
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.core.network import Params
from corefqa_jax.core.recipe import ModelSpec
from corefqa_jax.inference import loading
from corefqa_jax.runtime import hosts, sharding
from corefqa_jax.runtime.compilation import CompilerOptions
from corefqa_jax.storage import pretrained, released, stored_config
from corefqa_jax.storage.run_folder import RunFolder, TeacherRecord
from corefqa_jax.storage.stored_config import Settings
from data_prep.common import hashing
from data_prep.errors import InputError

_log = logging.getLogger(__name__)


def finished_run(path: str) -> RunFolder:
    run = RunFolder(path)
    if not run.exists:
        raise InputError(f"config.teacher is {path!r}, which is not a run folder. Name the teacher's --workdir.")
    if not run.stages()[-1].finished:
        raise InputError(f"The teacher {run.path} is unfinished. Run its own `corefqa train` command again first.")
    return run


def record_of(run: RunFolder) -> TeacherRecord:
    manifest, settings = run.manifest(), run.read_config()
    # A run's own identity may leave out the windows that it answers in, which decide what it teaches.
    answer_length = released.spec_from_json(manifest["model"]).answer_windowing.length
    experiment = {key: value for key, value in stored_config.experiment(settings).items() if key != "seed"}
    data = [[each["checksum"], each.get("weights_checksum", "")] for each in manifest["datasets"].values()]
    return {
        "identity": hashing.digest([manifest["identity"], answer_length])[:32],
        "experiment": hashing.digest([experiment, data, manifest["encoder_checksum"]])[:32],
        "trained_on": list(dict.fromkeys(name for stage in settings["stages"] for name in stage["datasets"])),
    }


def check(run: RunFolder, settings: Settings, student: ModelSpec, tokenizer: str) -> None:
    """Refuses a run whose weights the student could not start from, or that could not read its questions."""
    own, seed = released.spec_from_json(run.manifest()["model"]), run.read_config()["seed"]
    longest, students_longest = own.windowing.question_limit, student.windowing.question_limit
    faults = {
        "it has another encoder": (own.architecture, run.read_tokenizer()) != (student.architecture, tokenizer),
        f"its seed, from which `tiny` is drawn, is {seed}": (
            settings["encoder"] == pretrained.TINY and seed != settings["seed"]
        ),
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
            "Train a teacher with this run's command, without `shared` and --config.teacher."
        )
    if own.frozen_layers < student.frozen_layers:
        _log.warning(
            "The teacher trained layers that this run freezes, and those start from the encoder's checkpoint, not from "
            "the teacher. One trained with --config.frozen_layers=%d would hand on all that it learnt.",
            student.frozen_layers,
        )


class Teacher:
    def __init__(self, path: str, identity: str, mesh: Mesh, options: CompilerOptions = ()) -> None:
        def found() -> RunFolder:
            if record_of(run := finished_run(path))["identity"] != identity:
                raise InputError(f"{path} holds another run than the teacher that this one began with. Put that back.")
            return run

        run = hosts.everywhere(found)
        try:
            model = loading.load_on(run.path, mesh)
        except InputError as error:
            raise InputError(f"The teacher does not open, and what follows is about its own run. {error}") from error
        self._model = dataclasses.replace(model, options=options, gives_states=True)

    def weights_for(self, student: ModelSpec) -> Params:
        """Its own values of all that the student learns, the bridge aside. Updates consume them, so they are copies."""
        shapes = {name: w for name, w in network.learning_shapes(student).items() if name not in network.BRIDGE_WEIGHTS}

        def copied(params: Params) -> Params:
            # Of a stack of layers, the student may learn only the upper ones.
            return {name: jnp.copy(params[name][-shape.shape[0] :]) for name, shape in shapes.items()}

        return jax.jit(copied, out_shardings=sharding.of_weights(shapes, self._model.mesh))(self._model.params)

    def read(self, students: Sequence[Window]) -> TargetsOf:
        """Answers these windows' questions, in windows of its own, and keeps the targets of these alone."""
        asked: dict[Question, list[Window]] = {}
        for window in students:
            asked.setdefault(window.question, []).append(window)

        def lesson(cut: Sequence[Window], outputs: list[PerToken]) -> dict[Window, PerToken]:
            return imitation.targets(asked[cut[0].question], cut, outputs)

        windowing = dataclasses.replace(self._model.spec.answer_windowing, truncate=False)
        lessons = self._model.decoded([windows.cut(question, windowing) for question in asked], "", lesson)
        return {window: targets for each in lessons for window, targets in each.items()}.__getitem__
