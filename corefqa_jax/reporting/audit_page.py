"""Audits as a table beside the paper's figures, as a plot, and as a page of the flagged questions."""

from collections.abc import Iterator, Sequence
from typing import Any

from corefqa_jax.reporting import paper, tables
from corefqa_jax.scoring import breakdown
from data_prep.common import pages
from data_prep.example import Example

Summary = dict[str, Any]
Named = Sequence[tuple[str, Summary]]

REASONS = {
    "random-entity": "a person's name drawn at random is the answer",
    "wh-word": "a reader trained on question words alone answers it",
    "empty-question": "a reader trained without questions answers it",
    "semantic-overlap": "the sentence that is most like the question holds the answer",
    "short-distance": "a reader trained on single sentences answers it",
}


def rows(audits: Named) -> Iterator[list[str]]:
    """Tables 1, 3 and 8, with a column for each audit and then for each of the paper's sets."""

    def share(found: dict[str, Any] | None) -> str:
        return f"{found['percent']:.2f} {tables.interval(found['low'], found['high'])}".strip() if found else "n/a"

    blank = [""] * len(paper.SHORTCUTS)
    yield ["probe", *(name for name, _ in audits), *(f"paper: {name}" for name in paper.SHORTCUTS)]
    for index, probe in enumerate(paper.PROBES):
        papers = (f"{figures[index]:.2f}" for figures in paper.SHORTCUTS.values())
        yield [probe, *(share(summary["probes"].get(probe)) for _, summary in audits), *papers]
    yield ["none that ran", *(share(summary["unsolved"]) for _, summary in audits), *blank]
    yield ["questions", *(f"{summary['questions']:,}" for _, summary in audits), *blank]


def footnotes(audits: Named) -> list[str]:
    notes = ["The percentage of questions that each probe solves, with 95% intervals by a bootstrap over passages."]
    users: dict[str, list[str]] = {}
    for name, summary in audits:
        for line in breakdown.models(summary):
            users.setdefault(line, []).append(name)
    notes += [line + f" (for {', '.join(names)})" * (len(names) < len(audits)) + "." for line, names in users.items()]
    notes += [f"{name}: {caveat}" for name, summary in audits for caveat in breakdown.caveats(summary)]
    return [*notes, paper.SHORTCUT_METHOD]


def plot(audits: Named) -> str:
    """Figure 3, as SVG: a dot for each subsample, a band from the least to the most, and a bar for the whole set."""
    drawn = [(name, summary) for name, summary in audits if summary["subsamples"]]
    if not drawn:
        return ""
    probes = [probe for probe in paper.PROBES if any(probe in summary["probes"] for _, summary in drawn)]
    most = max(
        max(*summary["subsamples"]["percents"][probe], found["percent"])
        for _, summary in drawn
        for probe, found in summary["probes"].items()
    )
    top = min(10 * (int(most) // 10 + 1), 100)
    return pages.render(__package__, "subsamples.svg", audits=drawn, probes=probes, top=top)


def page(summary: Summary, questions: Sequence[tuple[Example, dict[str, Any]]]) -> str:
    passages = {text: index for index, text in enumerate(dict.fromkeys(example.passage for example, _ in questions))}
    data = {
        "reasons": {probe: REASONS[probe] for probe in summary["probes"]},
        "passages": list(passages),
        "questions": [
            {
                "id": example.id,
                "text": example.question,
                "passage": passages[example.passage],
                "gold": [[answer.text, answer.start] for answer in example.answers or ()],
                "flags": {
                    probe: [[span["start"], span["end"]] for span in row["chose"][probe]]
                    for probe, solved in row["flags"].items()
                    if solved
                },
            }
            for example, row in questions
        ],
    }
    named = [(summary["set"], summary)]
    return pages.render(__package__, "audit.html", summary=summary, data=data, **section(named))


def section(audits: Named) -> dict[str, Any]:
    """What the template `shortcuts.html` needs."""
    return {"shortcuts": list(rows(audits)), "shortcut_notes": footnotes(audits), "plot": plot(audits)}
