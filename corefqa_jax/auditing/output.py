"""An audit's folder: the flags, the unsolved questions, the page, the plot and the summary."""

import dataclasses
from collections.abc import Mapping, Sequence

from corefqa_jax.reporting import audit_page
from corefqa_jax.scoring import breakdown, scores
from corefqa_jax.scoring.audit_format import AuditSummary, FlaggedQuestion
from data_prep.common import locations, writing
from data_prep.common.locations import PathLike
from data_prep.errors import InputError
from data_prep.example import QASet, traits_of
from data_prep.qa import squad

_KIND = "an audit"


def check(out: PathLike, needed: Sequence[PathLike]) -> None:
    """Finds now, and not after hours of training, that `out` cannot be written, or holds a path that is `needed`."""
    writing.check_replaceable(out, _KIND)
    for each in needed:
        if locations.is_inside(each, out):
            raise InputError(f"{each} is inside {out}, which is replaced as a whole. Choose another --out.")
    with locations.explained("write", out):
        locations.absolute(out).parent.mkdir(parents=True, exist_ok=True)


def write(
    out: PathLike, qa_set: QASet, rows: Sequence[FlaggedQuestion], summary: AuditSummary, reasons: Mapping[str, str]
) -> None:
    """`reasons` says, for each probe, why it flags a question."""
    counted = list(zip(qa_set.counted, scores.by_id(rows), strict=True))
    unsolved = tuple(example for example, row in counted if not any(row["flags"].values()))
    provenance = {"unsolved_of": summary["set"], "probes": list(summary["probes"]), **traits_of(qa_set.provenance)}
    with writing.whole_folder(out, _KIND, last=breakdown.MARKER) as folder:
        writing.write_json_lines(folder / breakdown.FLAGS, rows)
        squad.write(dataclasses.replace(qa_set, examples=unsolved, provenance=provenance), folder / "unsolved.json")
        writing.write_text(folder / "audit.html", audit_page.page(summary, counted, reasons))
        if summary["subsamples"]:
            writing.write_text(folder / "subsamples.svg", audit_page.plot([(summary["set"], summary)]))
        writing.write_json(folder / breakdown.MARKER, summary)
