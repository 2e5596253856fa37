"""Times a report of 16 runs in headless Chromium, from navigation until the first answers are on the page.

    python -m benchmarks.report_page RUN

RUN is any run that was evaluated on Quoref dev. It stands for each of the paper's setups and readers, since the
page's size depends on the questions and not on who answered them. It has 2.1 MB, and opens in 0.4 seconds.
"""

import argparse
import dataclasses
import json
import pathlib
import shutil
import statistics
import tempfile
import time

from playwright.sync_api import sync_playwright

from corefqa_jax.reporting import page, paper, results


def measure(run: pathlib.Path, scratch: pathlib.Path) -> dict[str, float]:
    [found], _ = results.find([run])
    runs = [
        dataclasses.replace(found, path=found.path / f"{setup}-{reader}", setup=setup, reader=reader)
        for setup in paper.F1
        for reader in ("tase", "span")
    ]
    table = page.write(runs, [], scratch / "report.html")["table"]
    seconds = []
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for _ in range(5):
            tab = browser.new_page(offline=True)
            start = time.perf_counter()
            tab.goto((scratch / "report.html").as_uri())
            tab.select_option("[name=outcome]", "all")
            tab.wait_for_selector("article")
            seconds.append(time.perf_counter() - start)
            tab.close()
    return {
        "systems": len({(cell["system"], cell["reader"]) for cell in table}),
        "questions": max(cell["questions"] for cell in table),
        "megabytes": (scratch / "report.html").stat().st_size / 1e6,
        "median_seconds": statistics.median(seconds),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=pathlib.Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(args.run, pathlib.Path(folder)), indent=2))
