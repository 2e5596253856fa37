"""The ready resolver's time and memory, beside its bare encoder, an earlier release and fastcoref.

    python -m benchmarks.resolving CORPUS [--parts encoder,whole,short,long] [--before CHECKOUT] [--fastcoref PYTHON]

CORPUS gives the words, and is repeated as often as need be. Run nothing else meanwhile.
"""

import argparse
import dataclasses
import itertools
import json
import pathlib
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np
import spacy

import corefqa_jax
from benchmarks.speed import processes
from corefqa_jax.core import adapting, network
from corefqa_jax.core.batching import rows
from corefqa_jax.core.batching.windows import Question, Window
from corefqa_jax.inference.model import Model
from corefqa_jax.runtime import devices, process
from corefqa_jax.storage import exports, models
from data_prep.datasets import corpora

_WORDS, _SHORT, _CHAPTER = 50_000, 50, 2_000


@dataclasses.dataclass(frozen=True)
class Work:
    words: list[str]
    folder: pathlib.Path

    def texts(self, total: int, each: int | None = None) -> list[str]:
        words, each = list(itertools.islice(itertools.cycle(self.words), total)), each or total
        return [" ".join(words[first : first + each]) for first in range(0, total, each)]

    def file(self, total: int, each: int | None = None) -> pathlib.Path:
        path, texts = self.folder / f"{total}.{'jsonl' if each else 'txt'}", self.texts(total, each)
        path.write_text("\n".join(json.dumps({"text": text}) for text in texts) if each else texts[0], "utf-8")
        return path


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _bare_encoder(model: Model, text: str) -> float:
    """The resolver's layers over the text's tokens: no adapters, heads, overlap or tokenising."""
    spec = devices.for_answers(dataclasses.replace(model.spec, adapter_rank=0), model.mesh)
    weights = adapting.carried_over(jax.device_get(dict(model.params)), model.spec, spec)
    weights = network.unstacked(network.rounded(jax.device_put(weights), spec.dtype))

    @jax.jit
    def encode(weights: network.Params, inputs: rows.Rows) -> jax.Array:
        encoder = network.module(spec, weights).encoder
        return encoder(encoder.embed(inputs), inputs, None, False).last

    passage, template = model.tokenizer.passages([text], False)[text], model.tokenizer.template.without_question()
    whole, room = Question(np.zeros(0, np.int32), passage, template), spec.windows.length - len(template)
    windows = (Window(whole, start, min(start + room, len(passage))) for start in range(0, len(passage), room))
    inputs = [rows.inputs([[window]], (1, spec.windows.length)) for window in windows]
    with jax.set_mesh(model.mesh):
        encode(weights, inputs[0]).block_until_ready()
        return _seconds(lambda: [encode(weights, each).block_until_ready().shape for each in inputs])


def encoder(work: Work, args: argparse.Namespace) -> Iterator[str]:
    model, (text,) = corefqa_jax.load(exports.READY_RESOLVER), work.texts(_WORDS)
    model.resolve_many(work.texts(2 * _CHAPTER, _CHAPTER) + work.texts(10 * _CHAPTER))
    ours, bare = _seconds(lambda: model.resolve(text)), _bare_encoder(model, text)
    yield f"{_WORDS:,} words in Python: {ours:.1f} s, {ours / bare:.2f} times the bare encoder's {bare:.1f} s"
    if not args.fastcoref:
        return
    (tokenizer := work.folder / "tokenizer.json").write_text(models.shipped(exports.READY).encoder.tokenizer, "utf-8")
    # Its memory grows with the square of a text's length, so both get chapters.
    for name, total in (("f-coref", 10 * _CHAPTER), ("lingmess", 2 * _CHAPTER)):
        (listed := work.folder / "texts.json").write_text(json.dumps(texts := work.texts(total, _CHAPTER)), "utf-8")
        command = [args.fastcoref, pathlib.Path(__file__).with_name("fastcoref_peer.py"), name, tokenizer, listed]
        theirs = json.loads(subprocess.run(command, capture_output=True, check=True, text=True).stdout)
        ours = _seconds(lambda texts=texts: model.resolve_many(texts))  # type: ignore[misc]
        yield f"{total:,} words in chapters: {ours:.1f} s, {theirs / ours:.2f} times as fast as {name}'s {theirs:.1f} s"


def whole(work: Work, args: argparse.Namespace) -> Iterator[str]:
    """Whole processes, each after one that has filled the cache of compiled programs."""
    checkouts: dict[str, dict[str, str]] = {"today": {}}
    if args.before:
        checkouts["before"] = {"PYTHONPATH": args.before, "PYTHONSAFEPATH": "1"}
    seconds = {}
    for name, environment in checkouts.items():
        for total in (_CHAPTER, _WORDS):
            done = processes.python(["-m", "corefqa_jax", "resolve", work.file(total), "--json"], environment)
        seconds[name] = done.seconds
        yield f"{_WORDS:,} words by the command, {name}: {done.seconds:.1f} s, {done.peak_bytes / 1e9:.2f} GB"
    if args.before:
        yield f"That is {seconds['before'] / seconds['today']:.2f} times as fast as before."
    if "long" in args.parts:
        done = processes.corefqa("resolve", work.file(10 * _WORDS))
        times = done.seconds / seconds["today"]
        yield f"{10 * _WORDS:,} words: {done.seconds:.1f} s, {times:.1f} times as long, {done.peak_bytes / 1e9:.2f} GB"


def short(work: Work, args: argparse.Namespace) -> Iterator[str]:
    model, nlp, total = corefqa_jax.load(), spacy.blank("en"), 2 * _WORDS
    nlp.add_pipe("corefqa")
    ways: dict[str, Callable[[int, int | None], object]] = {
        "the command": lambda total, each: processes.corefqa("resolve", work.file(total, each)),
        "Python": lambda total, each: model.resolve_many(work.texts(total, each)),
        "spaCy": lambda total, each: list(nlp.pipe(work.texts(total, each))),
    }
    for name, run in ways.items():
        run(_CHAPTER, _SHORT)
        many, one = (_seconds(lambda run=run, each=each: run(total, each)) for each in (_SHORT, None))  # type: ignore[misc]
        yield f"{total // _SHORT:,} texts by {name}: {many:.1f} s, {many / one:.2f} times one as long, {one:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--parts", type=lambda text: text.split(","), default="encoder,whole,short,long")
    parser.add_argument("--before", metavar="CHECKOUT", help="of an earlier release")
    parser.add_argument("--fastcoref", metavar="PYTHON", help="that of an environment which has it")
    args = parser.parse_args()
    process.set_up()
    words = " ".join(document.text for document in corpora.read(args.corpus)).split()
    with tempfile.TemporaryDirectory() as folder:
        for part in (encoder, whole, short):
            if part.__name__ in args.parts:
                for line in part(Work(words, pathlib.Path(folder)), args):
                    print(line, flush=True)


if __name__ == "__main__":
    main()
