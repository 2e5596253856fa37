"""A set as prompts for a language model, in the files that its runners read. No model is called here."""

import logging
import random
import re
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from data_prep.common import locations, passages, reading, stopping, writing
from data_prep.common.locations import Path, PathLike
from data_prep.datasets import abstention, ids, preparation
from data_prep.errors import InputError
from data_prep.example import ANAPHOR_CLOSE, ANAPHOR_OPEN, AnswerMode, Example, QASet
from data_prep.parsing import inputs

LAYOUTS = ("chat", "openai-batch", "lm-eval")

_FIELD = re.compile(r"\{(passage|question)\}")
_NO_ANSWER = "unanswerable"
_TASK_MARK = "# Written by corefqa prompts."
_MOST_ANSWER_TOKENS = 64


class Written(TypedDict):
    """`repeated_ids` counts the rows that are left out, since a later one has their id and alone is scored."""

    path: str
    questions: int
    repeated_ids: int
    shots: list[str]
    template: str
    task: NotRequired[str]
    task_file: NotRequired[str]


def default_template(qa_set: QASet, may_abstain: bool) -> str:
    """It tells nothing about any one question's answer."""
    lines = ["Answer the question with words copied exactly from the passage, and write nothing else."]
    if any(ANAPHOR_OPEN in example.question for example in qa_set):
        lines.append(f"Where the question marks words with {ANAPHOR_OPEN} and {ANAPHOR_CLOSE}, say what they refer to.")
    if qa_set.answer_mode == "parts":
        lines.append("If the answer has several parts, put a semicolon between them.")
    if may_abstain:
        lines.append(f"If the passage has no answer, write {_NO_ANSWER}.")
    return " ".join(lines) + "\n\nPassage: {passage}\n\nQuestion: {question}\n\nAnswer:"


def _template(given: str) -> str:
    """A shell passes on a typed \\n as two characters."""
    template = (
        given.replace("\\n", "\n")
        if _FIELD.search(given)
        else inputs.text_of(inputs.unpacked(given), given).rstrip("\n")
    )
    if set(_FIELD.findall(template)) != {"passage", "question"}:
        raise InputError("--template must hold {passage} and {question}, or name a text file that does.")
    return template


def _filled(template: str, example: Example) -> str:
    """In one pass, so that braces in the template or in a passage stay text."""
    return _FIELD.sub(lambda field: getattr(example, field[1]), template)


def _answer(example: Example, qa_set: QASet) -> str:
    return "; ".join(example.answer_texts[: None if qa_set.answer_mode == "parts" else 1]) or _NO_ANSWER


def _shots(qa_set: QASet, other: QASet, count: int, seed: int, may_abstain: bool) -> list[Example]:
    """None is on a passage of the set, since that could give its answers away."""
    asked = passages.among(other.passages, passages.fingerprints(qa_set.passages))
    usable = [
        example
        for example in other
        if (example.answers or (example.is_unanswerable and may_abstain))
        and other.is_extractable(example)
        and example.passage not in asked
    ]
    if len(usable) < count:
        raise InputError(
            f"{other.name} has {len(usable)} questions with answers on other passages than those of {qa_set.name}, "
            f"and --shots is {count}. Name a training set with --shots-from."
        )
    return random.Random(seed).sample(usable, count)


def _task(name: str, out: Path) -> str:
    """JSON is YAML. The harness scores nothing: its own metrics are not the set's."""
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(locations.absolute(out))}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "prompt",
        "doc_to_target": "target",
        "generation_kwargs": {
            "until": ["\nPassage:", "\nQuestion:"],
            "max_gen_toks": _MOST_ANSWER_TOKENS,
            "do_sample": False,
        },
        "metric_list": [{"metric": "bypass"}],
    }
    return f"{_TASK_MARK}\n{writing.as_json(task)}"


def _line(layout: str, model: str | None, example: Example, turns: Sequence[str], target: str) -> dict[str, Any]:
    """`turns` are each shot's prompt and answer, and then the prompt."""
    if layout == "lm-eval":
        shown = "".join(f"{prompt} {answer}\n\n" for prompt, answer in zip(turns[:-1:2], turns[1::2], strict=True))
        return {"id": example.id, "prompt": shown + turns[-1], "target": target}
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(turns)]
    if layout == "chat":
        return {"id": example.id, "messages": messages}
    body = {"model": model, "messages": messages}
    return {"custom_id": example.id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def write(
    source: PathLike,
    out: PathLike,
    *,
    template: str | None = None,
    shots: int = 0,
    shots_from: PathLike | None = None,
    layout: str = "chat",
    model: str | None = None,
    seed: int = 0,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    always: bool = False,
    may_abstain: bool = False,
) -> Written:
    """Returns what `corefqa prompts --json` prints."""
    if bool(shots) != bool(shots_from):
        raise InputError("--shots and --shots-from go together: how many examples, and the other set that has them.")
    if model and layout != "openai-batch":
        raise InputError("--model is for --layout openai-batch.")
    if layout == "openai-batch" and not model:
        model = "MODEL"
        logging.getLogger(__name__).warning("Each request names its model as MODEL. Pass --model for the real name.")
    given = [source, *filter(None, [shots_from]), *([template] if template and not _FIELD.search(template) else [])]
    writing.check_output(out, given)
    task_file = Path(out).with_suffix(".yaml")
    if layout == "lm-eval" and task_file == Path(out):
        raise InputError(f"{out} is where the task would go. Name a .jsonl file for the prompts.")
    if layout == "lm-eval" and task_file.exists() and not reading.read_text(task_file).startswith(_TASK_MARK):
        raise InputError(f"{task_file} would be replaced, and corefqa did not write it. Choose another --out.")
    qa_set = preparation.read(source, data_dir=data_dir, answers=answers)
    ids.check_distinct(qa_set)
    # Any language model can say that there is no answer.
    abstains = (abstention.of_flags(always, may_abstain) or abstention.of_set(qa_set)).allowed is not False
    text = _template(template) if template else default_template(qa_set, abstains)
    examples, shown = [], []
    if shots_from:
        other = preparation.read(shots_from, data_dir=data_dir)
        examples = _shots(qa_set, other, shots, seed, abstains)
        shown = [turn for example in examples for turn in (_filled(text, example), _answer(example, other))]
    lines = [
        _line(layout, model, each, [*shown, _filled(text, each)], "" if each.answers is None else _answer(each, qa_set))
        for each in qa_set.counted
    ]
    result: Written = {
        "path": str(out),
        "questions": len(lines),
        "repeated_ids": len(qa_set) - len(lines),
        "shots": [example.id for example in examples],
        "template": text,
    }
    with stopping.unbroken:
        writing.write_json_lines(out, lines)
        if layout == "lm-eval":
            result["task"], result["task_file"] = re.sub(r"\W", "_", f"corefqa_{inputs.stem(out)}"), str(task_file)
            writing.write_text(task_file, _task(result["task"], Path(out)))
    return result
