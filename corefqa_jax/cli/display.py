"""Results as text for a terminal."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from data_prep.common.wording import counted

_KINDS = {"single_span": "one span", "multi_span": "several spans", "unanswerable": "unanswerable"}
_WINDOWS = {"first": "in the first window", "later": "past the first window"}
_OWN_FIGURES = {"partial_f1": "partial", "masculine": "masculine", "feminine": "feminine", "bias": "bias"}
_QUESTIONS = {
    "several_answers": "questions with several answers",
    "unanswerable": "unanswerable questions",
    "unextractable": "questions whose answer is not in the passage, which training leaves out",
    "unlabelled": "questions whose answers are not given, which can be neither scored nor trained on",
}
_ABSTENTION_REASONS = {
    "flag": dict.fromkeys((False, True), "as you asked"),
    "known set": {False: "since this known set has no unanswerable questions"},
    "layout": {False: "since this layout has no unanswerable questions", True: "since this layout provides for it"},
    "model": {False: "since the model is not known to have learnt it", True: "since the model has learnt it"},
}
_MODES = {"parts": "parts of one answer", "alternatives": "alternatives"}


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def counts(by_reason: Mapping[str, int]) -> list[str]:
    return [f"  {reason.replace('_', ' ')}: {count:,}" for reason, count in by_reason.items()]


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a terminal shows them and does not obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    return printable(f'"{text}"')


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2)


def estimate(value: float | None, low: float | None, high: float | None, sign: str = "", digits: int = 1) -> str:
    if value is None:
        return "n/a"
    return f"{value:{sign}.2f}" + ("" if low is None else f" [{low:{sign}.{digits}f}, {high:{sign}.{digits}f}]")


def estimate_of(figures: Mapping[str, Any], key: str, sign: str = "") -> str:
    """For the one figure whose interval is `low` to `high`."""
    return estimate(figures[key], figures["low"], figures["high"], sign)


def answer_mode(mode: str) -> str:
    return f"Several answers are {_MODES[mode]}."


def qa_set(summary: Mapping[str, Any]) -> list[str]:
    others = {label: summary[key] for key, label in _QUESTIONS.items() if summary[key]}
    questions, passages = counted(summary["questions"], "question"), counted(summary["passages"], "passage")
    return [f"  {questions} on {passages}. {answer_mode(summary['answer_mode'])}", *counts(others)]


def written(summary: Mapping[str, Any]) -> str:
    return "\n".join([f"Wrote {summary['path']}", *qa_set(summary)])


def sides(by: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    from corefqa_jax.scoring import breakdown

    return {breakdown.label(probe, side): part for probe in by for side, part in by[probe].items()}


def scores(summary: Mapping[str, Any]) -> str:
    from corefqa_jax.scoring import bootstrap

    if "f1" not in summary:
        unscored = f"{counted(summary['questions'], 'question')} answered. The set has no answers to score them by."
        return "\n".join([unscored, *abstention(summary)])
    groups = {
        "all": summary,
        **{label: summary["by_kind"][kind] for kind, label in _KINDS.items()},
        **{label: summary["by_window"][key] for key, label in _WINDOWS.items() if "by_window" in summary},
        **sides(summary.get("by", {})),
        **{printable(name): part for name, part in summary.get("slices", {}).items()},
    }
    rows = [
        [
            label,
            f"{s['questions']:,}",
            estimate(s["em"], s["em_low"], s["em_high"]),
            estimate_of(s, "f1"),
        ]
        for label, s in groups.items()
    ]
    lines = [table([["", "questions", "EM [95%]", "F1 [95%]"], *rows])]
    lines += summary.get("by_probes", ())
    lines.append(f"Metric: {summary['metric']}. {answer_mode(summary['answer_mode'])}")
    for name, bounds in _OWN_FIGURES.items():
        if name in summary:
            digits = 2 if name == "bias" else 1
            figure = estimate(summary[name], summary[f"{bounds}_low"], summary[f"{bounds}_high"], digits=digits)
            lines.append(f"  {name.replace('_f1', ' F1')}: {figure}")
    if "extracted" in summary:
        lines += ["Answers that each rule of --extract changed:", *(counts(summary["extracted"]) or ["  none"])]
    if summary.get("failed_requests"):
        lines.append(f"{counted(summary['failed_requests'], 'request')} failed.")
    if "path" in summary:
        lines.append(f"Wrote {summary['path']}")
    # Results that an earlier release stored do not count their clusters.
    lines += [bootstrap.NO_INTERVAL] if summary["low"] is None else bootstrap.caveats(summary.get("clusters", 0))
    if summary["repeated_ids"]:
        repeated = counted(summary["repeated_ids"], "row shares", "rows share")
        lines.append(f"{repeated} an id with a later one, which alone is counted.")
    if summary["unextractable"]:
        lines.append(
            "{unextractable:,} of the {questions:,} questions have an answer that is not in the passage. "
            "They are scored all the same.".format(**summary)
        )
    if summary["missing"]:
        missing = "question has no prediction, and scores", "questions have no prediction, and score"
        lines.append(f"{counted(summary['missing'], *missing)} 0.")
    if "tags" in summary.get("heads", ()):
        lines.append("Heads chosen: " + ", ".join(f"{head} {n:,}" for head, n in summary["heads"].items()) + ".")
    if contrast := summary.get("consistency"):
        share = estimate_of(contrast, "percent")
        lines.append(f"Consistency: {share} percent of {contrast['sets']:,} contrast sets are answered throughout.")
        if change := contrast.get("f1_change"):
            points = estimate_of(change, "difference", "+")
            lines.append(f"F1 minus that of each question's original: {points}.")
    if "ceiling" in summary:
        lines.append(f"If this reader marked exactly the gold spans, it would score {summary['ceiling']:.2f} F1.")
    if (confidence := summary.get("confidence")) and confidence["auroc"] is not None:
        name = "Confidence" if confidence["calibrated"] else "Confidence (not calibrated)"
        lines.append("{}: calibration error {calibration_error:.3f}, AUROC {auroc:.3f}.".format(name, **confidence))
    return "\n".join([*lines, *abstention(summary), *leaks(summary)])


def abstention(summary: Mapping[str, Any]) -> list[str]:
    """Whether "no answer" was allowed, and why. Other systems' results, and earlier releases', do not say."""
    if not (decided_by := summary.get("abstention_decided_by")):
        return []
    reason = _ABSTENTION_REASONS[decided_by][summary["may_abstain"]]
    if summary["may_abstain"]:
        times = counted(summary["declined"], "time")
        return [f'"No answer" was allowed, {reason}, and given {times}. --always forbids it.']
    return [f'"No answer" was not allowed, {reason}. --may-abstain allows it.']


def leaks(summary: Mapping[str, Any]) -> list[str]:
    lines = []
    if summary.get("chose_the_checkpoint"):
        lines.append("This set chose the checkpoint, so its score is optimistic.")
    if summary.get("passages_trained_on"):
        lines.append(f"{summary['passages_trained_on']:,} of the set's passages are in the training data.")
    return lines


def unfinished(state: Mapping[str, int] | None) -> str:
    return "UNFINISHED RUN, at step {step} of stage {stage} of {stages}.\n".format(**state) if state else ""
