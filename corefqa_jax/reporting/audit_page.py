"""Audits as a table beside the paper's figures, as a plot, and as a page of the flagged questions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from corefqa_jax.reporting import paper, tables
from corefqa_jax.scoring import breakdown
from corefqa_jax.scoring.audit_format import AuditSummary, FlaggedQuestion, Share
from data_prep.common import occurrences, pages
from data_prep.example import Example

NamedAudits = Sequence[tuple[str, AuditSummary]]


class Section(TypedDict):
    """What the template `shortcuts.html` needs."""

    shortcuts: list[list[str]]
    shortcut_notes: list[str]
    plot: str


def _probes(audits: NamedAudits) -> list[str]:
    """The paper's, and then any other that one of the audits ran."""
    return list(dict.fromkeys([*paper.PROBES, *(probe for _, summary in audits for probe in summary["probes"])]))


def rows(audits: NamedAudits) -> Iterator[list[str]]:
    """Tables 1, 3 and 8, with a column for each audit and then for each of the paper's sets."""

    def share(found: Share | None) -> str:
        return f"{found['percent']:.2f} {tables.interval(found['low'], found['high'])}".strip() if found else "n/a"

    blank = [""] * len(paper.SHORTCUTS)
    yield ["probe", *(name for name, _ in audits), *(f"paper: {name}" for name in paper.SHORTCUTS)]
    for probe in _probes(audits):
        papers = blank
        if probe in paper.PROBES:
            papers = [f"{figures[paper.PROBES.index(probe)]:.2f}" for figures in paper.SHORTCUTS.values()]
        yield [probe, *(share(summary["probes"].get(probe)) for _, summary in audits), *papers]
    yield ["solved by no probe", *(share(summary["unsolved"]) for _, summary in audits), *blank]
    for probe in dict.fromkeys(probe for _, summary in audits for probe in summary["apart"]):
        yield [f"apart from those: {probe}", *(share(each["apart"].get(probe)) for _, each in audits), *blank]
    yield ["questions", *(f"{summary['questions']:,}" for _, summary in audits), *blank]


def footnotes(audits: NamedAudits) -> list[str]:
    notes = ["The percentage of questions that each probe solves, with 95% intervals by a bootstrap over passages."]
    users: dict[str, list[str]] = {}
    for name, summary in audits:
        for line in breakdown.models(summary):
            users.setdefault(line, []).append(name)
    for line, names in users.items():
        notes.append(f"{line} (for {', '.join(names)})." if len(names) < len(audits) else f"{line}.")
    notes += [f"{name}: {caveat}" for name, summary in audits for caveat in breakdown.caveats(summary)]
    return [*notes, paper.SHORTCUT_METHOD]


def sentence(name: str, summary: AuditSummary) -> str:
    """An audit's result."""
    probe, most = max(summary["probes"].items(), key=lambda each: each[1]["percent"])
    interval = "" if most["low"] is None else f" (95% interval {most['low']:.1f} to {most['high']:.1f})"
    unsolved, ran = summary["unsolved"], len(summary["probes"])
    return (
        f"Of the {summary['questions']:,} questions of {name}, {unsolved['questions']:,} ({unsolved['percent']:.1f}%) "
        f"are solved by none of the probes that ran, which were {ran} of {ran + len(summary['not_run'])}. "
        f"The probe that solves most is {probe}, with {most['percent']:.1f}%{interval}."
    )


def _whole_matches(passage: str, row: FlaggedQuestion, probe: str) -> list[occurrences.Range | None]:
    """As in the paper, a probe takes the "Al" of "Also" for a match. A page marks the word itself, or nothing."""
    chosen = next(((span["start"], span["end"]) for span in row["chose"][probe]), None)
    return [
        match if occurrences.is_whole(passage, match) else occurrences.find(passage[slice(*match)], passage, chosen)
        for match in row["matched"][probe]
    ]


def plot(audits: NamedAudits) -> str:
    """Figure 3, as SVG: a dot for each subsample, a band from the least to the most, and a bar for the whole set."""
    drawn = [(name, summary) for name, summary in audits if summary["subsamples"]]
    if not drawn:
        return ""
    probes = [probe for probe in _probes(drawn) if any(probe in summary["probes"] for _, summary in drawn)]
    most = max(
        max(*subsamples["percents"][probe], found["percent"])
        for _, summary in drawn
        if (subsamples := summary["subsamples"])
        for probe, found in summary["probes"].items()
    )
    top = min(10 * (int(most) // 10 + 1), 100)
    return pages.render(__package__, "subsamples.svg", audits=drawn, probes=probes, top=top)


def page(
    summary: AuditSummary, questions: Sequence[tuple[Example, FlaggedQuestion]], reasons: Mapping[str, str]
) -> str:
    """`reasons` says, for each probe, why it flags a question."""

    def stored(number: int, passage: int = len(questions)) -> dict[str, Any]:
        example, row = questions[number]
        return {
            "id": example.id,
            "text": example.question,
            "passage": passage,
            "gold": [[a.text, occurrences.of_answer(a.text, a.start, example.passage)] for a in example.answers or ()],
            "flags": {
                probe: [[span["start"], span["end"]] for span in row["chose"][probe]]
                for probe, solved in row["flags"].items()
                if solved
            },
            "matched": {probe: _whole_matches(example.passage, row, probe) for probe in row["matched"]},
        }

    texts = [example.passage for example, _ in questions]
    shown = pages.questions_that_fit(texts, stored, pages.DATA_BYTES)
    passages = {text: index for index, text in enumerate(dict.fromkeys(texts[number] for number in shown))}
    data = {
        "reasons": dict(reasons),
        "parts": summary["answer_mode"] == "parts",
        "passages": list(passages),
        "questions": [stored(number, passages[texts[number]]) for number in shown],
    }
    left_out = pages.left_out(summary["set"], len(shown), len(texts)) if len(shown) < len(texts) else ""
    named = [(summary["set"], summary)]
    values = {"summary": summary, "data": data, "left_out": left_out, "headline": sentence(*named[0])}
    return pages.render(__package__, "audit.html", **values, **section(named))


def section(audits: NamedAudits) -> Section:
    return {"shortcuts": list(rows(audits)), "shortcut_notes": footnotes(audits), "plot": plot(audits)}
