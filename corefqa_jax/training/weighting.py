"""How much each training question counts in the loss: its set's weight times its own."""

import logging
from collections.abc import Mapping

from corefqa_jax.configs import base
from corefqa_jax.scoring import breakdown
from corefqa_jax.storage import stored_config
from corefqa_jax.storage.stored_config import Settings
from corefqa_jax.training.material import Dataset
from data_prep.common import locations
from data_prep.errors import InputError
from data_prep.example import QASet
from data_prep.parsing import by_id

Weights = dict[str, list[float]]
"""One for each question, by the name of its set. A set whose weights are all 1 is left out."""

_LARGEST = 1e6

_log = logging.getLogger(__name__)


def _number(text: object, place: str) -> float:
    try:
        if 0 <= (weight := float(str(text))) <= _LARGEST:
            return weight
    except ValueError:
        pass
    raise InputError(
        f"{place}: a weight must be a number of at least 0 and at most a million, such as 0.5, and not {text!r:.40}."
    )


def _of_sets(settings: Settings) -> dict[str, float]:
    trained_on = [name for stage in settings["stages"] for name in stage["datasets"]]
    found = {}
    for item in stored_config.names(settings["data"]["weights"]):
        name, _, weight = (part.strip() for part in item.rpartition("="))
        if name not in trained_on or name in found:
            raise InputError(
                f"data.weights holds {item!r}. Write NAME=WEIGHT, once for each set, where NAME is one of "
                f"{', '.join(dict.fromkeys(trained_on))}."
            )
        found[name] = _number(weight, "data.weights")
    return found


def _from_audit(folder: str, shortcut_weight: float, sets: Mapping[str, Dataset]) -> Weights:
    audit, found = breakdown.read(folder), {}
    for name, qa_set in sets.items():
        if not isinstance(qa_set, QASet):  # Only questions are audited.
            continue
        flags = [audit.flags.get(breakdown.key(e.id, e.question, e.passage, e.answer_texts)) for e in qa_set]
        if any(flags):
            found[name] = [shortcut_weight if each and any(each.values()) else 1.0 for each in flags]
            if None in flags:
                _log.warning(
                    "%d questions of %s are not in the audit, and have a weight of 1.", flags.count(None), name
                )
    return found


def _from_table(path: str, sets: Mapping[str, Dataset]) -> Weights:
    given: dict[str, float] = {}
    for key, row in by_id.read(path, "weight"):
        if row.key("weight") is None:
            raise row.wrong("weight", "a number")
        if given.setdefault(key, weight := _number(row.get("weight"), row.place)) != weight:
            raise InputError(f"{row.place}: the id {key!a} already has another weight. Keep one.")
    if unknown := given.keys() - {example.id for qa_set in sets.values() for example in qa_set}:
        _log.warning("%s: %d ids (such as %a) are in no training set.", path, len(unknown), min(unknown))
    listed = {name: qa_set for name, qa_set in sets.items() if any(example.id in given for example in qa_set)}
    for name, qa_set in listed.items():
        if unlisted := sum(example.id not in given for example in qa_set):
            _log.info("%d questions of %s are not in %s, and have a weight of 1.", unlisted, name, path)
    return {name: [given.get(example.id, 1.0) for example in qa_set] for name, qa_set in listed.items()}


def of(settings: Settings, at_hand: Mapping[str, Dataset]) -> Weights:
    names = dict.fromkeys(name for stage in settings["stages"] for name in stage["datasets"])
    sets, source = {name: at_hand[name] for name in names if name in at_hand}, settings["data"]["question_weights"]
    own: Weights = {}
    is_audit = bool(source) and (
        locations.absolute(source).is_dir() or source.endswith((breakdown.MARKER, breakdown.FLAGS))
    )
    if not is_audit and settings["data"]["shortcut_weight"] != base.get_config().data.shortcut_weight:
        raise InputError("data.shortcut_weight is for an audit's solved questions. Name one in data.question_weights.")
    if source and len(sets) == len(names):
        own = _from_audit(source, settings["data"]["shortcut_weight"], sets) if is_audit else _from_table(source, sets)
        if not own:
            raise InputError(
                f"data.question_weights: {source} has no question of {', '.join(sets)}, which are trained on."
            )
    by_set = _of_sets(settings)
    found = {name: [by_set.get(name, 1.0) * each for each in own.get(name, [1.0] * len(sets[name]))] for name in sets}
    for number, stage in enumerate(settings["stages"], 1):
        if not any(any(found.get(name, [1.0])) for name in stage["datasets"]):
            raise InputError(f"Every question of stage {number} has a weight of 0, so it would learn nothing.")
    return {name: weights for name, weights in found.items() if set(weights) != {1.0}}
