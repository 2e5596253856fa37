"""The ready model's time and memory on a chapter and on ten, and `answer_many` beside `evaluate`.

python -m benchmarks.resolving [--corpus CORPUS] [--questions SET]
"""

import argparse
import pathlib
import tempfile
import time

import corefqa_jax
import data_prep
from benchmarks.speed import processes
from data_prep.coref import corpus

_CHAPTER = 5000


def chapters(source: str) -> None:
    words = " ".join(document.text for document in corpus.read([source]).documents).split()
    with tempfile.TemporaryDirectory() as folder:
        for count in (_CHAPTER, 10 * _CHAPTER):
            (path := pathlib.Path(folder) / "text.txt").write_text(" ".join(words[:count]), "utf-8")
            done = processes.corefqa("resolve", path)
            pronouns = len(done.output["documents"][0]["links"])
            cost = f"{done.seconds:.0f} s, {done.peak_bytes / 1e9:.2f} GB"
            print(f"{len(words[:count]):,} words, {pronouns:,} pronouns: {cost}", flush=True)


def rates(source: str) -> None:
    examples = data_prep.read(source)[:100]
    pairs = [(example.question, example.passage) for example in examples]
    ways = {
        "compiling": lambda model: model.answer_many(pairs),
        "evaluate": lambda model: corefqa_jax.evaluate(model, examples),
        "answer_many": lambda model: model.answer_many(pairs),
    }
    for name, run in ways.items():
        model = corefqa_jax.load()  # Anew, since a model remembers the passages that it has read.
        start = time.perf_counter()
        run(model)
        print(f"{name}: {len(pairs) / (time.perf_counter() - start):.2f} questions a second", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus")
    parser.add_argument("--questions")
    args = parser.parse_args()
    if args.corpus:
        chapters(args.corpus)
    if args.questions:
        rates(args.questions)
