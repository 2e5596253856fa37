"""Times `corefqa convert` as a whole process on LitBank, and on ten renamed copies of it.

python -m benchmarks.conversion LITBANK/coref/conll
"""

import argparse
import json
import pathlib
import subprocess
import sys
import tempfile
import time


def convert(corpus: pathlib.Path, questions: str, scratch: pathlib.Path) -> dict[str, float]:
    command = [
        "convert",
        str(corpus),
        "--questions",
        questions,
        "--replace",
        "--name",
        "timed",
        "--data-dir",
        str(scratch),
        "--json",
    ]
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "corefqa_jax", *command], capture_output=True, check=True)
    return {"seconds": round(time.perf_counter() - start, 1), "questions": json.loads(done.stdout)["questions"]}


def measure(litbank: pathlib.Path, scratch: pathlib.Path) -> dict[str, dict[str, float]]:
    copies = scratch / "copies"
    copies.mkdir()
    for path in litbank.glob("*.conll"):
        for copy in range(10):
            text = path.read_text("utf-8").replace("#begin document (", f"#begin document ({copy}-")
            (copies / f"{copy}-{path.name}").write_text(text, "utf-8")
    return {
        "dec": convert(litbank, "dec", scratch),
        "dec, ten times as much": convert(copies, "dec", scratch),
        "rules": convert(litbank, "rules", scratch),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("litbank", type=pathlib.Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(args.litbank, pathlib.Path(folder)), indent=2))
