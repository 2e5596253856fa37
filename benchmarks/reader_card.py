"""A reader's scores as its card gives them: F1 where it must answer and where it may not, and its confidence.

Both come from one pass over each set, by the reader alone, even where the resolver would take a marked anaphor.
Line wrapping is taken out, and bf16 is used where the processor has it.
"""

import argparse
import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

import corefqa_jax
import data_prep
from corefqa_jax.cli import display
from corefqa_jax.core.batching.rows import PerToken
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.inference.model import Model
from corefqa_jax.scoring import calibration, scores
from data_prep.common import writing
from data_prep.common.tally import Tally
from data_prep.example import QASet

_WAYS = {"always": False, "may abstain": True}


def every_nth_passage(qa_set: QASet, step: int = 1, skipped: int = 0) -> QASet:
    kept = set(list(dict.fromkeys(example.passage for example in qa_set))[skipped::step])
    return dataclasses.replace(qa_set, examples=tuple(e for e in qa_set if e.passage in kept))


def _answers(model: Model, qa_set: QASet) -> list[dict[str, Any]]:
    def both_ways(windows: Sequence[Window], logits: list[PerToken]) -> dict[str, Any]:
        best = {way: model.reading_of(windows, logits, abstains, 1).candidates[0] for way, abstains in _WAYS.items()}
        return {way: {"spans": [s.text for s in each.answers], "confidence": each.score} for way, each in best.items()}

    questions = model.tokenizer.windows(qa_set, Tally(), unwrap=True)
    logits = dict(model.outputs([window for windows in questions for window in windows]))
    return [both_ways(windows, [logits[window] for window in windows]) for windows in questions]


def _row(qa_set: QASet, answers: Sequence[dict[str, Any]]) -> list[str]:
    metric = scores.choose_metric(qa_set)
    rows = scores.score_rows(qa_set, [each["spans"] for each in answers], metric)
    summary = scores.summarize(rows, qa_set, metric)
    figures = (summary, summary["by_kind"]["multi_span"], summary["by_kind"]["unanswerable"])
    confidence = calibration.measure([each["confidence"] for each in answers], [row["em"] == 1 for row in rows])
    return [
        f"{summary['questions']:,}",
        *(display.estimate(each["f1"], each["low"], each["high"]) for each in figures),
        f"{sum(not each['spans'] for each in answers):,}",
        f"{confidence['calibration_error']:.3f}",
        f"{confidence['auroc'] or float('nan'):.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sets", nargs="+", metavar="SET[:N[:K]]", help="every Nth passage of it, after the first K")
    parser.add_argument("--out", type=pathlib.Path, help="gets each set's answers")
    args = parser.parse_args()
    model = corefqa_jax.load(args.model)
    model = dataclasses.replace(model, spec=dataclasses.replace(model.spec, dtype="auto"))
    table = [["", "", "questions", "F1", "several spans", "unanswerable", "declined", "calibration error", "AUROC"]]
    for given in args.sets:
        source, *numbers = given.split(":")
        qa_set = every_nth_passage(data_prep.read(source), *map(int, numbers))
        name = "-".join([pathlib.Path(source).stem, *numbers])  # Two parts of a set must not share a file.
        answers = _answers(model, qa_set)
        table += [[name, way, *_row(qa_set, [each[way] for each in answers])] for way in _WAYS]
        if args.out:
            lines = ({"id": example.id, **each} for example, each in zip(qa_set, answers, strict=True))
            writing.write_json_lines(args.out / f"{name}.jsonl", lines)
    print(display.table(table))


if __name__ == "__main__":
    main()
