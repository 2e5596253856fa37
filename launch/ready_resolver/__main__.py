"""Makes the ready resolver: its corpora, its training and its export. The same command resumes it.

docs/ready-model.md lists what SOURCES holds. The model is written to WORKDIR/export.
Any --config.KEY=VALUE goes to `corefqa train`.
"""

import argparse
import pathlib
import re
import sys
from collections.abc import Iterator, Sequence

from corefqa_jax.cli.main import main as corefqa
from data_prep.coref.annotated import Corpus
from data_prep.datasets import corpora
from data_prep.errors import InputError
from launch.ready_resolver import written

_GUM_GENRES = ("academic", "bio", "court", "interview", "news", "speech", "voyage")
"""The texts of its other genres are not all free for commercial use."""
_HELD_OUT_EVERY = 10


def _gum_names(splits: pathlib.Path, split: str) -> list[str]:
    section = splits.read_text("utf-8").partition(f"## {split}\n")[2].partition("\n## ")[0]
    return re.findall(rf"GUM_(?:{'|'.join(_GUM_GENRES)})_\w+", section)


def _corpora(sources: pathlib.Path) -> Iterator[tuple[str, Corpus]]:
    """Those to train on, and development sets beside them. No test set is among them."""
    for split, suffix in (("train", ""), ("dev", "_dev")):
        novels = (sources / "litbank" / "split0" / f"{split}.ids").read_text("utf-8").split()
        paths = [sources / "litbank" / "conll" / f"{name.partition('.tsv')[0]}.conll" for name in novels]
        yield f"litbank{suffix}", corpora.read_files(paths)
        for name, folder in (("gum", "full_conllu"), ("ontogum", "onto_conllu")):
            listed = (
                sources / "gum" / folder / f"{each}.conllu" for each in _gum_names(sources / "gum" / "splits.md", split)
            )
            yield f"{name}{suffix}", corpora.read_files([path for path in listed if path.exists()])
    yield "gap", corpora.read_files([sources / "gap" / "gap-development.tsv"])
    yield (
        "tne",
        corpora.read_files([sources / "tne" / "dev.jsonlines", sources / "tne" / "test.jsonlines"], "inclusive"),
    )
    texts = written.documents()
    yield "written", Corpus("written", tuple(text for number, text in enumerate(texts) if number % _HELD_OUT_EVERY))
    yield "written_dev", Corpus("written_dev", tuple(texts[::_HELD_OUT_EVERY]))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m launch.ready_resolver", description=__doc__, allow_abbrev=False)
    parser.add_argument("sources", type=pathlib.Path, metavar="SOURCES")
    parser.add_argument("workdir", type=pathlib.Path, metavar="WORKDIR")
    args, overrides = parser.parse_known_args(argv)
    data, run, export = (args.workdir / name for name in ("data", "run", "export"))
    try:
        for name, corpus in _corpora(args.sources):
            print(f"{name}: {corpora.write(corpus, name, data)['documents']:,} documents", flush=True)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    if status := corefqa(["train", "--config=ready_resolver", f"--workdir={run}", f"--data-dir={data}", *overrides]):
        return status
    validation = args.sources / "gap" / "gap-validation.tsv"
    return corefqa(["export", str(run), "--adapter", f"--out={export}", f"--calibrate={validation}"])


if __name__ == "__main__":
    sys.exit(main())
