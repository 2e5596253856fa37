"""What `score --extract` makes of a system that is always right, and writes as chat models do.

    python -m benchmarks.extraction quoref_dev

The ways of writing are model-written imitations, and no real model's output.
"""

import argparse
import json
from collections.abc import Callable, Sequence

import data_prep
from corefqa_jax.scoring import pooling, scores, systems
from data_prep.example import QASet


def _listed(spans: Sequence[str]) -> str:
    return " and ".join(spans) if len(spans) < 3 else f"{', '.join(spans[:-1])}, and {spans[-1]}"


def _lines(form: str, spans: Sequence[str]) -> str:
    return "\n".join(form.format(span=span, number=number) for number, span in enumerate(spans, 1))


def _each(form: str, spans: Sequence[str]) -> str:
    return _listed([form.format(span) for span in spans])


def _restated(question: str) -> str:
    return f"The one who {question.strip().rstrip('?').split(' ', 1)[-1]}"


WAYS: dict[str, Callable[[list[str], str], str]] = {
    "semicolons": lambda spans, _: "; ".join(spans),
    "commas": lambda spans, _: f" {', '.join(spans)}.\n",
    "a sentence": lambda spans, _: f"The answer is {_listed(spans)}.",
    "a label": lambda spans, _: f"**Answer:** {', '.join(spans)}",
    "bold": lambda spans, _: f"Based on the passage, it is {_each('**{}**', spans)}.",
    "quotation marks": lambda spans, _: f"According to the text, the answer is {_each('“{}”', spans)}.",
    "bullets": lambda spans, _: f"Here is what I found:\n\n{_lines('- {span}', spans)}\n\nI hope that helps!",
    "numbers with remarks": lambda spans, _: _lines("{number}. **{span}** - mentioned in the passage", spans),
    "JSON in a fence": lambda spans, _: f"```json\n{json.dumps({'answer': spans}, indent=2)}\n```",
    "a Python list": lambda spans, _: f"Sure! {spans!r}",
    "a reasoning block first": lambda spans, question: (
        f"<think>\n{question} The answer is not Al.\n</think>\n\n{_listed(spans)}"
    ),
    "reasoning in prose": lambda spans, question: (
        f"Let me think. We are asked: {question}\n\nFinal answer: {_listed(spans)}"
    ),
    "tags": lambda spans, _: f"I read the passage twice. <answer>{'; '.join(spans)}</answer>",
    "an explanation after": lambda spans, _: (
        f"{_listed(spans)}\n\nExplanation: the passage says so in its second line."
    ),
    "a reason after": lambda spans, _: f"It is {_listed(spans)}, because the pronoun refers back to that name.",
    "the question restated": lambda spans, question: f"{_restated(question)} is {_listed(spans)}.",
    "the answer first": lambda spans, _: f"{_listed(spans)} is the correct answer.",
}


def measure(gold: QASet) -> dict[str, float]:
    """The F1 of each way, extracted."""
    found = {}
    for name, way in WAYS.items():
        written = {example.id: way(example.answer_texts, example.question) for example in gold}
        rows = systems.read(gold, written, "quoref", allow_missing=False, extract=True).rows
        found[name] = round(float(pooling.f1_values(scores.by_id(rows)).mean()), 2)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set")
    print(json.dumps(measure(data_prep.read(parser.parse_args().set)), indent=1))
