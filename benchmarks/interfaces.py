"""Times the commands and the Python functions on a small and a large input, and prints a table of seconds.

    python -m benchmarks.interfaces QUESTIONS CORPUS [WORD...]

The large inputs are QUESTIONS, a QA file, and CORPUS, a coreference corpus. Words pick the works whose names hold them.
A command is timed as a whole process, and a function as a call in a process that has its libraries. Work with a model
has run once before, and so has compiled. Run it on Linux, on an idle machine.
"""

import argparse
import dataclasses
import logging
import os
import pathlib
import shutil
import statistics
import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import corefqa_jax
import data_prep
from benchmarks.speed import processes, work
from corefqa_jax.configs import base
from data_prep.common import writing

_SAMPLES = pathlib.Path(data_prep.__file__).with_name("samples")
_SENTENCE, _QUESTION = "Anna met her brother Tom because he had lost his keys.", "Who lost the keys?"
_SCRIPT = """
import json, sys, torch, transformers
name, revision, question, passage = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision, local_files_only=True)
model = transformers.AutoModelForQuestionAnswering.from_pretrained(name, revision=revision, local_files_only=True)
inputs = tokenizer(question, passage, return_tensors="pt")
with torch.inference_mode():
    logits = model(**inputs)
print(json.dumps(tokenizer.decode(inputs.input_ids[0, logits.start_logits.argmax() : logits.end_logits.argmax() + 1])))
"""


@dataclasses.dataclass(frozen=True)
class Size:
    """All `questions` go to work without a model, and so many of them are `answered`."""

    questions: pathlib.Path
    corpus: pathlib.Path
    text: str
    answered: int
    updates: int


@dataclasses.dataclass(frozen=True)
class Work:
    name: str
    arguments: Sequence[Any]
    call: Callable[[], object] | None = None
    compiles: bool = False


def _with_a_model(size: Size, scratch: pathlib.Path, out: pathlib.Path) -> Iterator[Work]:
    model, text = corefqa_jax.load(), scratch / "text.txt"
    writing.write_text(text, size.text)
    few = work.write_rows(scratch / "few.json", work.by_passage(str(size.questions), size.answered))
    pairs = [(each.question, each.passage) for each in data_prep.read(few)]
    yield Work("ask", ["--passage", text, _QUESTION], lambda: model.answer(_QUESTION, size.text), True)
    yield Work("resolve", [text], lambda: model.resolve(size.text), True)
    yield Work("evaluate", ["ready", few, "--out", out / "e"], lambda: corefqa_jax.evaluate(model, few), True)
    yield Work("predict", ["ready", few, "--out", out / "p.json"], lambda: model.answer_many(pairs), True)
    overrides = [f"data.train={size.questions}", "data.eval=", f"max_steps={size.updates}", "batch_size=2"]
    config = corefqa_jax.load_config("baseline:tase,small", overrides)
    flags = "--config=baseline:tase,small", *(f"--config.{each}" for each in overrides)
    yield Work("train", [*flags, "--workdir", out / "run"], lambda: corefqa_jax.train(config, out / "run"), True)


def _without_one(size: Size, scratch: pathlib.Path, out: pathlib.Path) -> Iterator[Work]:
    gold, a, b, scored = size.questions, scratch / "a.json", scratch / "b.json", scratch / "scored"
    examples, records = data_prep.read(gold), ("--name", "made", "--data-dir", out)
    writing.write_json(a, {each.id: each.answer_texts[:1] for each in examples})
    writing.write_json(b, {each.id: each.passage.split()[:1] for each in examples})
    processes.corefqa("score", gold, a, "--out", scored)
    yield Work("prepare", [gold, *records], lambda: data_prep.prepare(gold, "made", data_dir=out))
    yield Work("convert", [size.corpus, *records], lambda: data_prep.convert(size.corpus, "made", data_dir=out))
    yield Work("inspect", [gold], lambda: data_prep.read(gold))
    yield Work("split", [gold, "--parts", "a=0.5,b=0.5", "--out", out / "parts"])
    yield Work("score", [gold, a], lambda: corefqa_jax.score(gold, a))
    yield Work("compare", [gold, a, b], lambda: corefqa_jax.compare(gold, a, b))
    yield Work("report", [scored, "--out", out / "report.html"])
    yield Work("prompts", [gold, "--out", out / "prompts.jsonl"])
    yield Work("perturb", [gold, "--swap-names", "--out", out / "swapped.json"])
    yield Work("audit", [gold, "--out", out / "audit"], lambda: corefqa_jax.audit(gold, out / "audit"))
    yield Work("challenge rank", [gold, "--top", "2", "--out", out / "passages.json"])


def _seconds(run: Callable[[], object], out: pathlib.Path, times: int) -> float:
    """Of the last time."""
    return timeit.repeat(run, lambda: shutil.rmtree(out, ignore_errors=True), repeat=times, number=1)[-1]


def _cells(each: Work, out: pathlib.Path) -> tuple[str, str]:
    times = 1 + each.compiles
    command = _seconds(lambda: processes.corefqa(*each.name.split(), *each.arguments), out, times)
    return f"{command:.1f}", f"{_seconds(each.call, out, times):.2f}" if each.call else ""


def beside_a_script(scratch: pathlib.Path, rounds: int = 5) -> str:
    """`ask` and `resolve` on one sentence, in turn with a minimal transformers script on the same encoder."""
    writing.write_text(text := scratch / "sentence.txt", _SENTENCE)
    contenders: dict[str, Callable[[], processes.Finished]] = {
        "script": lambda: processes.python(
            ["-c", _SCRIPT, base.ENCODERS["medium"], base.READY_REVISION, _QUESTION, _SENTENCE]
        ),
        "ask": lambda: processes.corefqa("ask", "--passage", text, _QUESTION),
        "resolve": lambda: processes.corefqa("resolve", text),
    }
    timed = [{name: run().seconds for name, run in reversed(contenders.items())} for _ in range(1 + rounds)][1:]
    script, *ours = (statistics.median(each[name] for each in timed) for name in contenders)
    return "The script takes {:.2f} s, `ask` {:.2f} of that, and `resolve` {:.2f}.".format(
        script, *(seconds / script for seconds in ours)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", type=pathlib.Path)
    parser.add_argument("corpus", type=pathlib.Path)
    parser.add_argument("words", nargs="*", default=[""])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    words = " ".join(dict.fromkeys(each.passage for each in data_prep.read(args.questions))).split()
    sizes = (
        Size(_SAMPLES / "questions-test.json", _SAMPLES / "stories.conll", _SENTENCE, answered=1, updates=1),
        Size(args.questions, args.corpus, " ".join(words[:3000]), answered=20, updates=10),
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ["COREFQA_CACHE"] = folder
        scratch, out = pathlib.Path(folder), pathlib.Path(folder, "out")
        if any(word in "script" for word in args.words):
            print(beside_a_script(scratch), flush=True)
        print("| | command, small | Python, small | command, large | Python, large |\n|---|---|---|---|---|")
        for works in (_with_a_model, _without_one):
            for both in zip(*(works(size, scratch / str(size.updates), out) for size in sizes), strict=True):
                if any(word in both[0].name for word in args.words):
                    cells = [cell for each in both for cell in _cells(each, out)]
                    print(f"| `{both[0].name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
