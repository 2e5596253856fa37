"""Removes, cuts short and alters each file of a run folder, an export and a cached stage, and sees what follows.

    python -m benchmarks.damage

A case passes if it gives the right result, or a message that names the file, and loses no healthy checkpoint. For a
file inside a checkpoint, the message names the checkpoint.
"""

import argparse
import collections
import contextlib
import dataclasses
import json
import logging
import logging.handlers
import pathlib
import random
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax

import corefqa_jax
import data_prep
from corefqa_jax.inference import export
from corefqa_jax.reporting import page
from corefqa_jax.training import stepper
from data_prep.common import progress, reading, writing

DAMAGES = ("removed", "cut short", "altered")
_CHECKPOINT = re.compile(r"(?:.*/)?(?:checkpoints|best|frozen)(?=/\d+/)/\d+")
_PASSAGE = "Ada met Bo at the mill. She sold him a boat."
_SETTINGS = (
    "data.train=few data.dev=few data.eval=few epochs=3 batch_size=2 checkpoint_every=1 frozen_layers=1 "
    "windows.length=64 windows.overlap=8 windows.max_question=24"
)


def damage(path: pathlib.Path, how: str, chance: random.Random) -> None:
    data = bytearray(path.read_bytes())
    if how == "removed":
        path.unlink()
    elif how == "cut short":
        path.write_bytes(data[: len(data) // 2])
    elif data:
        # Another digit leaves JSON whole, and so is the harder to notice.
        digits = [found.start() for found in re.finditer(rb"[1-8]", data)] if data.startswith(b"{") else []
        data[chance.choice(digits or range(len(data)))] ^= 1
        path.write_bytes(data)


@dataclasses.dataclass(frozen=True)
class Use:
    """Something done in a copy of `folder`, and the part of that whose files are damaged."""

    name: str
    folder: pathlib.Path
    part: str
    result: Callable[[pathlib.Path], Any]


class _Crash(BaseException):
    pass


def uses(scratch: pathlib.Path) -> list[Use]:
    rows = [{"question": f"Who {verb}?", "context": _PASSAGE, "answers": ["Ada"]} for verb in ("sold", "met")]
    writing.write_json_lines(scratch / "few.jsonl", rows)
    data_prep.prepare(scratch / "few.jsonl", "few", data_dir=scratch)

    def train(folder: pathlib.Path, cache: pathlib.Path | None = None) -> Any:
        config = corefqa_jax.load_config("baseline:tase,tiny", _SETTINGS.split())
        sets = corefqa_jax.train(config, folder / "run", data_dir=scratch, stage_cache=cache)["sets"]
        return sets, reading.read_text(folder / "run/eval/few/rows.jsonl")

    def answer(model: pathlib.Path) -> Any:
        loaded = corefqa_jax.load(model)
        weights = {name: weight.tobytes() for name, weight in jax.device_get(loaded.params).items()}
        return loaded.answer("Who sold?", _PASSAGE), weights, loaded.spec, loaded.origin.training_passages

    def everything(folder: pathlib.Path) -> Any:
        return answer(folder / "run"), page.report([folder / "run"], folder / "report.html")["table"], train(folder)

    def crash_at_the_last(self: stepper.Stepper, state: Any, batch: Any, number: int) -> Any:
        if number == 2:
            raise _Crash
        return update(self, state, batch, number)

    half, whole, update = scratch / "half", scratch / "whole", stepper.Stepper.__call__
    with mock.patch.object(stepper.Stepper, "__call__", crash_at_the_last), contextlib.suppress(_Crash):
        train(half)
    train(whole, half / "cache")
    export.export(whole / "run", whole / "export")
    return [
        Use("an unfinished run", half, "run", train),
        Use("a finished run", whole, "run", everything),
        Use("an export", whole, "export", lambda folder: answer(folder / "export")),
        Use("a cached stage", half, "cache", lambda folder: train(folder, folder / "cache")),
    ]


def _files(folder: pathlib.Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _checkpoints(folder: pathlib.Path) -> set[str]:
    return {found[0] for name in _files(folder) if (found := _CHECKPOINT.match(name))}


@contextlib.contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    handler = logging.handlers.BufferingHandler(1000)
    handler.setLevel(logging.WARNING)
    logging.getLogger("corefqa_jax").addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger("corefqa_jax").removeHandler(handler)


def _verdict(use: Use, copy: pathlib.Path, name: str, expected: Any) -> str:
    inside = _CHECKPOINT.match(name)
    healthy = _checkpoints(copy) - {inside[0] if inside else ""}
    named = "/".join(inside[0].split("/")[-2:]) if inside else pathlib.Path(name).name
    with _warnings() as warned:
        try:
            if use.result(copy) == expected:
                return "right"
            message = " ".join(record.getMessage() for record in warned)
        except data_prep.InputError as error:
            message = " ".join([*(record.getMessage() for record in warned), str(error)])
        except Exception as error:
            return f"a traceback: {error!r:.200}"
    if lost := healthy - _checkpoints(copy):
        return f"lost {min(lost)}"
    return "named" if named in message else f"not named: {message or 'another result, in silence':.300}"


def measure(scratch: pathlib.Path, wanted: Callable[[str, str, str], bool]) -> dict[str, Any]:
    """`wanted` picks among the cases, by the use, the file and the damage."""
    counts: collections.Counter[str] = collections.Counter()
    faults, chance, copy = {}, random.Random(0), scratch / "copy"

    def fresh(use: Use) -> pathlib.Path:
        shutil.rmtree(copy, ignore_errors=True)
        return shutil.copytree(use.folder, copy)

    for use in uses(scratch):
        expected = use.result(fresh(use))
        for name in (f"{use.part}/{each}" for each in _files(use.folder / use.part)):
            for how in (how for how in DAMAGES if wanted(use.name, name, how)):
                damage(fresh(use) / name, how, chance)
                verdict = _verdict(use, copy, name, expected)
                print(f"{use.name}: {name} {how}: {verdict}", file=sys.stderr)
                if verdict in ("right", "named"):
                    counts[verdict] += 1
                else:
                    faults[f"{use.name}: {name} {how}"] = verdict
    return {**counts, "faults": faults}


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    progress.hide()
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(pathlib.Path(scratch), lambda *_: True)
    print(json.dumps(result, indent=1))
    sys.exit(bool(result["faults"]))


if __name__ == "__main__":
    main()
