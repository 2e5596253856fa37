"""A resolver's scores as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from corefqa_jax.cli import display
from data_prep.common.wording import counted


def scores(summary: Mapping[str, Any]) -> str:
    from corefqa_jax.scoring import bootstrap, conll

    rows = [
        [name, *(f"{summary[metric][figure]:.2f}" for figure in ("precision", "recall", "f1"))]
        for metric, name in conll.METRICS.items()
    ]
    mean = ["CoNLL [95%]", "", "", display.estimate_of(summary, "conll_f1")]
    count = summary["documents"]
    singletons = "are scored" if summary["singletons"] else "are left out on both sides, since the corpus marks none"
    lines = [
        display.table([["", "precision", "recall", "F1"], *rows, mean]),
        f"{counted(count, 'document')}. Singletons {singletons}.",
        *(["One document gives no interval."] if summary["low"] is None else bootstrap.caveats(count)),
        *display.leaks(summary),
    ]
    if "mentions" in summary:
        lines.append(f"The resolver marked mentions in the style of the corpus {summary['mentions']}.")
    if "path" in summary:
        lines.append(f"Wrote {summary['path']}")
    return "\n".join(lines)
