import re
import shlex

import pytest

import corefqa_jax
from corefqa_jax.cli import main
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert all((page.parent / picture).exists() for picture in re.findall(r'<img src="(.*?)"', text))
    for block in re.findall(r"(?s)```sh\n(.*?)```", text):
        for command in re.findall(r"(?m)^corefqa (.*)", block.replace("\\\n", "")):
            assert callable(main.parse(shlex.split(command, comments=True)).run)


EXPERIMENT = ROOT / "benchmarks/experiment"
EXPERIMENT_GOLD = {
    "quoref_dev": "quoref/quoref-dev-v0.1.json",
    "challenge": "challenge/challenging.json",
    "contrast": "contrast/quoref_test_perturbations_20191206_merged.json",
    "multirc": "multirc/dev.json",
}


@pytest.mark.parametrize("setup", sorted(folder.name for folder in EXPERIMENT.iterdir() if folder.name != "baseline"))
def test_the_experiments_table_is_what_its_predictions_give(shared, setup):
    found = [
        corefqa_jax.compare(
            shared / "data" / gold, *(EXPERIMENT / each / f"{name}.json" for each in ("baseline", setup))
        )
        for name, gold in EXPERIMENT_GOLD.items()
    ]
    rows = {
        "`baseline`": ["{f1:.1f} [{low:.1f}, {high:.1f}]".format(**each["a"]) for each in found],
        f"`{setup}`": ["{f1:.1f} [{low:.1f}, {high:.1f}]".format(**each["b"]) for each in found],
        f"`{setup}` less `baseline`": ["{difference:+.1f} [{low:.1f}, {high:.1f}]".format(**each) for each in found],
    }
    page = (ROOT / "docs/results.md").read_text().splitlines()
    for label, cells in rows.items():
        assert f"| {' | '.join([label, *cells])} |" in page
