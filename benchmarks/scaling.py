"""What input past each limit costs to refuse, and what ten times the input costs below the limits.

    python -m benchmarks.scaling [WORD...]

Words, such as `refused` or `report`, pick the works whose names hold them.
Each figure is of one whole process. Run it on Linux, on an idle machine.
On 200,000 questions, `prepare` takes 26 seconds and `score` 34, in 0.5 GB.
"""

import argparse
import functools
import gzip
import json
import pathlib
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow
import pyarrow.parquet

import data_prep
from benchmarks.speed import processes
from corefqa_jax.configs import base
from corefqa_jax.training.metrics_log import MetricsLog
from data_prep.common import limits, writing
from data_prep.common.locations import Path, PathLike

_SAMPLE = pathlib.Path(data_prep.__file__).with_name("samples") / "questions-train.json"
_ROW = {"id": "q", "question": "Who ran?", "context": "Bo ran.", "answers": ["Bo"]}

Command = list[Any]


def _json(**changes: Any) -> bytes:
    return json.dumps(_ROW | changes).encode()


def _parquet() -> bytes:
    """A few kilobytes, since Parquet stores a repeated value once."""
    rows = limits.FILE_BYTES // 10**6 + 1
    context = pyarrow.DictionaryArray.from_arrays([0] * rows, ["x" * 10**6])
    stream = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(
        pyarrow.table({"question": ["Who?"] * rows, "context": context}), stream, store_schema=False
    )
    return stream.getvalue().to_pybytes()


_TOO_LARGE: dict[str, Callable[[], bytes]] = {
    "file": lambda: b"\n" * (limits.FILE_BYTES + 1),
    "file, gzipped": lambda: gzip.compress(b"\n" * 10**8) * 100,
    "file, as Parquet": _parquet,
    "line": lambda: b"question,context\nWho?," + b"x" * limits.LINE_BYTES,
    "nesting": lambda: b"[" * 10**7,
    "brackets": lambda: b"[" + b"[]," * 10**8 + b"[]]",
    "passage": lambda: _json(context="x" * (limits.TEXT_CHARACTERS + 1)),
    "answers": lambda: _json(answers=["Bo"] * (limits.ANSWERS + 1)),
    "record": lambda: _json(context="x" * 10**6, answers=["x" * 10**6] * (limits.RECORD_BYTES // 10**6)),
}


def _cost(done: processes.Finished) -> dict[str, float]:
    return {"seconds": round(done.seconds, 2), "gigabytes": round(done.peak_bytes / 1e9, 3)}


def _refusals(scratch: pathlib.Path) -> Iterator[tuple[str, dict[str, float]]]:
    for name, contents in _TOO_LARGE.items():
        (scratch / "large").write_bytes(contents())
        done = processes.corefqa("prepare", scratch / "large", "--name", "refused", "--data-dir", scratch, status=2)
        if "limit" not in done.output:
            raise RuntimeError(f"The {name} was refused for another reason: {done.output}")
        yield name, _cost(done)


def _prose(characters: int) -> str:
    """The samples' words, shuffled, so that no two windows are alike."""
    words = " ".join({example.passage: None for example in data_prep.read(_SAMPLE)}).split()
    return " ".join(random.Random(0).choices(words, k=characters // 3))[:characters]


def _growing(scratch: pathlib.Path) -> dict[str, tuple[int, Callable[[int], Command]]]:
    """Each work's smaller size, and the command for a size."""
    gold, samples = scratch / "gold.jsonl", data_prep.read(_SAMPLE)
    prepare = ["prepare", gold, "--replace", "--name", "grown", "--data-dir", scratch]

    def many(size: int) -> Command:
        examples = (samples[index % len(samples)] for index in range(size))
        rows = [
            {"id": str(i), "question": e.question, "context": f"{e.passage} {i // 5}", "answers": e.answer_texts}
            for i, e in enumerate(examples)
        ]
        writing.write_json_lines(gold, rows)
        writing.write_json(scratch / "predictions.json", {str(row["id"]): row["answers"][:1] for row in rows})
        return prepare

    def long(size: int) -> Command:
        passage = _prose(size)
        writing.write_json_lines(gold, [_ROW | {"id": str(i), "context": f"{passage[9:]} Bo {i}"} for i in range(20)])
        return prepare

    def score(size: int) -> Command:
        many(size)
        return ["score", gold, scratch / "predictions.json"]

    def inspect(size: int) -> Command:
        many(size)
        return ["inspect", gold]

    def report(size: int) -> Command:
        processes.corefqa(*score(size), "--out", scratch / "system")
        return ["report", scratch / "system", "--out", scratch / "report.html"]

    def looping(words: str, size: int) -> Command:
        writing.write_json_lines(gold, [_ROW | {"context": "Ada and Bo ran."}])
        writing.write_json(scratch / "predictions.json", {"q": f"Well: {words * size}Bo"})
        return ["score", gold, scratch / "predictions.json"]

    def one_passage(size: int) -> Command:
        """Both the passage and its questions grow, and so the file does."""
        qas = [{"id": str(i), "question": f"Who ran {i}?", "answers": [{"text": "Bo"}]} for i in range(size // 5)]
        writing.write_json(gold, {"data": [{"paragraphs": [{"context": f"Bo {_prose(6 * size)}", "qas": qas}]}]})
        writing.write_json(scratch / "predictions.json", {qa["id"]: "Bo" for qa in qas})
        return ["score", gold, scratch / "predictions.json", "--out", scratch / "system"]

    def ask(model: PathLike, size: int) -> Command:
        writing.write_text(scratch / "passage.txt", _prose(size))
        return ["ask", model, "--passage", scratch / "passage.txt", "Who painted the hull?"]

    def ask_when_warm(model: PathLike, size: int) -> Command:
        processes.corefqa(*ask(model, 3000))
        return ask(model, size)

    def ask_tiny(size: int) -> Command:
        """A tiny model leaves the cutting and decoding as most of the work, where a real one would hide them."""
        tiny = "--config=baseline:tase,tiny", f"--config.data.train={_SAMPLE}", "--config.data.eval="
        processes.corefqa("train", *tiny, "--workdir", scratch / "run")
        return ask_when_warm(scratch / "run", size)

    return {
        "prepare, questions": (20_000, many),
        "prepare, characters a passage": (1_000_000, long),
        "score, questions": (20_000, score),
        "score, loops of a response": (20_000, functools.partial(looping, "The answer is Ada, and ")),
        "score, spaces of a response": (16_000, functools.partial(looping, " ")),
        "score --out, words of one passage": (10_000, one_passage),
        "inspect, questions": (20_000, inspect),
        "report, questions": (20_000, report),
        "ask `tiny`, characters": (300_000, ask_tiny),
        "ask `small`, characters": (50_000, lambda size: ask_when_warm(base.ENCODERS["small"], size)),
    }


def _bytes_written() -> int:
    counts = dict(line.split(": ") for line in pathlib.Path("/proc/self/io").read_text().splitlines())
    return int(counts["wchar"])


def _log(scratch: pathlib.Path, updates: int) -> dict[str, float]:
    """What a run's log costs, with the default flushes and held-out scores. The updates themselves are left out."""
    log, before, began = MetricsLog(Path(scratch / "metrics.jsonl")), _bytes_written(), time.monotonic()
    for step in range(1, updates + 1):
        log.extend([{"step": step, **dict.fromkeys(("loss", "gradient_norm", "learning_rate"), 1 / step)}])
        if step % 10 == 0:
            log.write()
        if step % 100 == 0:
            log.add_to_last({"held_out": {"f1": 50.0}})
            log.write()
    return {"seconds": round(time.monotonic() - began, 3), "bytes_written": _bytes_written() - before}


def _measured(command_for: Callable[[int], Command], size: int) -> dict[str, float]:
    command = command_for(size)
    cost = _cost(processes.corefqa(*command))
    if "--out" in command:
        out = command[command.index("--out") + 1]
        cost["bytes_written"] = sum(path.stat().st_size for path in [out, *out.rglob("*")] if path.is_file())
    return cost


def _show_growth(name: str, size: int, cost: Callable[[int], dict[str, float]]) -> None:
    small, large = cost(size), cost(10 * size)
    ratios = {key: round(large[key] / small[key], 1) for key in small}
    print(json.dumps({"work": name, size: small, 10 * size: large, "ratio": ratios}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    words = parser.parse_args().words
    with tempfile.TemporaryDirectory() as folder:
        scratch = pathlib.Path(folder)
        for name, cost in _refusals(scratch) if any(word in "refused" for word in words) else ():
            print(json.dumps({"refused": name, **cost}), flush=True)
        for name, (size, command) in _growing(scratch).items():
            if any(word in name for word in words):
                _show_growth(name, size, functools.partial(_measured, command))
        if any(word in "the training log, updates" for word in words):
            _show_growth("the training log, updates", 30_000, functools.partial(_log, scratch))


if __name__ == "__main__":
    main()
