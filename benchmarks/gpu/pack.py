"""Packs what `benchmarks.gpu` needs on a machine with no network, in under 60 MiB.

    python -m benchmarks.gpu.pack QUOREF OUT [--python 3.12]

That machine has its own JAX, Flax, Optax, Orbax, PyTorch, transformers, pytest-xdist, psutil, PyArrow and lazy-loader,
on x86-64 Linux. There, run `python -m benchmarks.gpu` in OUT, which needs no install.
"""

import argparse
import pathlib
import shutil
import subprocess
import sys

from benchmarks.speed import work
from corefqa_jax.configs import base
from corefqa_jax.storage import pretrained
from data_prep.common import writing

INPUTS = pathlib.Path("inputs")
QUESTIONS = 2000

_ROOT = pathlib.Path(__file__).parents[2]
_WITH_DEPENDENCIES = ("pydantic", "typing-extensions")
_ALONE = ("anyascii", "google-crc32c", "ml-collections", "platformdirs", "pooch", "tensorboardX", "zlib-ng")


def _install(out: pathlib.Path, python: str, *arguments: str) -> None:
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_28")]
    there = [f"--target={out}", f"--python-version={python}", *platforms, "--only-binary=:all:", "--no-compile"]
    pinned = f"--constraint={_ROOT / 'constraints.txt'}"
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", *there, pinned, *arguments]
    subprocess.run(command, check=True)


def write_inputs(folder: pathlib.Path, quoref: str) -> None:
    """A sample of questions, and `large`'s tokenizer and shape."""
    encoder = pretrained.describe(base.ENCODERS["large"])
    folder.mkdir()
    writing.write_json(folder / "config.json", encoder.config)
    writing.write_text(folder / "tokenizer.json", encoder.tokenizer)
    work.write_rows(folder / "questions.json", work.by_passage(quoref, QUESTIONS)).with_suffix(".rows").unlink()


def pack(quoref: str, out: pathlib.Path, python: str) -> None:
    with writing.whole_folder(out, "a pack", last=INPUTS.name) as draft:
        folder = pathlib.Path(draft)
        write_inputs(folder / INPUTS, quoref)
        _install(folder, python, *_WITH_DEPENDENCIES)
        _install(folder, python, "--no-deps", *_ALONE, str(_ROOT))
        for part in ("benchmarks/gpu", "benchmarks/speed", "tests/gpu"):
            shutil.copytree(_ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("benchmarks/__init__.py", "benchmarks/train_step.py", "pyproject.toml"):
            shutil.copy(_ROOT / name, folder / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("quoref", help="Quoref's training questions, as a file or a prepared set")
    parser.add_argument("out", type=pathlib.Path, help="a new folder")
    parser.add_argument("--python", default="3.12", help="the other machine's (default: %(default)s)")
    args = parser.parse_args()
    pack(args.quoref, args.out, args.python)
    size = sum(path.stat().st_size for path in args.out.rglob("*") if path.is_file())
    print(f"Wrote {args.out}: {size / 2**20:.0f} MiB.")
