"""An audit's flags, and a set's rows divided by them: the paper's Table 7."""

import dataclasses
from collections.abc import Sequence
from typing import cast

from corefqa_jax.scoring import bootstrap, predictions
from corefqa_jax.scoring.audit_format import AuditSummary
from data_prep.common import locations, reading
from data_prep.common.locations import Path, PathLike
from data_prep.errors import InputError
from data_prep.example import QASet

FORMAT_VERSION = 1
MARKER, FLAGS = "audit.json", "flags.jsonl"
ANY = "any"

QuestionKey = tuple[str, str, tuple[str, ...]]
"""A question's id, fingerprint and gold strings. Different sets reuse ids, and a flag depends on the answer."""

Groups = dict[str, dict[str, list[int]]]
"""By probe, and for `any` of them, the indices of the rows that are `solved` and `unsolved`."""


def key(question_id: str, question: str, passage: str, gold: Sequence[str]) -> QuestionKey:
    return question_id, predictions.fingerprint(question, passage), tuple(gold)


@dataclasses.dataclass(frozen=True)
class Audit:
    path: Path
    summary: AuditSummary
    flags: dict[QuestionKey, dict[str, bool]]

    def groups(self, keys: Sequence[QuestionKey]) -> Groups | None:
        """None unless it audited every one of these questions."""
        if not all(each in self.flags for each in keys):
            return None
        flags = [self.flags[each] | {ANY: any(self.flags[each].values())} for each in keys]
        return {
            probe: {
                side: [index for index, each in enumerate(flags) if each[probe] == (side == "solved")]
                for side in ("solved", "unsolved")
            }
            for probe in (*self.summary["probes"], ANY)
        }

    def groups_of(self, gold: QASet) -> Groups:
        found = self.groups([key(e.id, e.question, e.passage, e.answer_texts) for e in gold.counted])
        if found is None:
            raise InputError(
                f"{self.path} is an audit of {self.summary['set']}, and lacks questions of {gold.name}, or had "
                "other answers for them. "
                f"Run: corefqa audit {gold.name} --out O"
            )
        return found


def read(source: PathLike) -> Audit:
    folder = locations.absolute(source)
    folder = folder.parent if folder.name in (MARKER, FLAGS) else folder
    if not locations.is_file(folder / MARKER):
        raise InputError(f"{source} is not an audit: it has no {MARKER}. Name an --out of `corefqa audit`.")
    # An earlier release's audit has no probes apart.
    summary = cast(AuditSummary, {"apart": {}} | reading.read_versioned(folder / MARKER, FORMAT_VERSION))
    try:
        rows = reading.read_json_lines(folder / FLAGS)
        flags = {
            (r["id"], r["fingerprint"], tuple(r["gold"])): {p: bool(r["flags"][p]) for p in summary["probes"]}
            for r in rows
        }
    except (LookupError, TypeError) as error:
        raise InputError(f"{folder / FLAGS} is not as the audit wrote it. Run the audit again.") from error
    return Audit(folder, summary, flags)


def label(probe: str, side: str) -> str:
    if probe == ANY:
        return "solved by some probe" if side == "solved" else "solved by no probe"
    return probe if side == "solved" else f"not {probe}"


def models(summary: AuditSummary) -> list[str]:
    """What each probe used, if it used a model."""
    lines = []
    for name, probe in summary["probes"].items():
        parts = [str(value) for field, value in probe.items() if field.endswith("_model")]
        if "encoder" in probe:
            parts.append(
                "{reader} from {encoder}, {steps:,} steps ({epochs:.2g} epochs) on {trained_on:,} questions".format(
                    **probe
                )
            )
        if parts:
            lines.append(f"{name}: {'; '.join(parts)}")
    return lines


def caveats(summary: AuditSummary) -> list[str]:
    """How the figures must be read."""
    counts = {
        "rows share an id with a later one, which alone is counted": summary["repeated_ids"],
        "questions have no answer; they are counted, and only a trained probe can solve them": summary["unanswerable"],
        "of its passages are in the probes' training data, which flatters them": summary["passages_trained_on"],
    }
    lines = [f"{count:,} {what}." for what, count in counts.items() if count]
    if "random-entity" in summary["probes"]:
        lines.append(
            "The figure for random-entity is the mean over every name that it could draw. "
            "Which questions count as solved depends on one draw."
        )
    if summary["unsolved"]["low"] is None:
        lines.append(bootstrap.NO_INTERVAL)
    for name, probe in summary["probes"].items():
        lines += [f"{name}, {reason.replace('_', ' ')}: {count:,}." for reason, count in probe["notes"].items()]
    return lines
