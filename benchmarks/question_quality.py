"""Draws the 100 questions that were judged, from a converted file, and counts the verdicts.

    python -m benchmarks.question_quality rules QUESTIONS.json

question_verdicts.tsv holds the verdicts, which are model-labelled. A question is good if it is well formed English
and, in its passage, its gold answer answers it. Otherwise the verdict names the fault.
"""

import collections
import csv
import pathlib
import random
import sys

import data_prep

SEED = 2026


def main(kind: str, path: str) -> None:
    with pathlib.Path(__file__).with_name("question_verdicts.tsv").open(encoding="utf-8") as stream:
        verdicts = {
            row["id"]: row["verdict"] for row in csv.DictReader(stream, delimiter="\t") if row["questions"] == kind
        }
    drawn = random.Random(SEED).sample(sorted(data_prep.read(path), key=lambda example: example.id), 100)
    for number, example in enumerate(drawn):
        start, end = example.anaphor or (0, 0)
        before, after = example.passage[max(start - 110, 0) : start], example.passage[end : end + 110]
        print(
            number,
            verdicts.get(example.id, "-"),
            example.question,
            "=>",
            example.answer_texts[0],
            "||",
            f"{before}[[{example.passage[start:end]}]]{after}",
        )
    print(dict(collections.Counter(verdicts.get(example.id, "not judged") for example in drawn)))


if __name__ == "__main__":
    main(*sys.argv[1:])
