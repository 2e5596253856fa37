"""A resolver's report, from a results folder that is written here as `reporting.clusters` describes it."""

import csv
import dataclasses
import json

import pytest

import corefqa_jax
from corefqa_jax.reporting import page, results
from corefqa_jax.scoring import results_folder
from data_prep.common import seals
from tests.helpers import example

TEXT = "🎻 Ada met <Bo>. Her aunt saw him."
ADA, BO, HER, AUNT, HIM = [2, 5], [10, 14], [16, 19], [16, 24], [29, 32]
SCORES = {"muc": 50.0, "b_cubed": 60.0, "ceaf_e": 70.0, "conll_f1": 60.0, "low": 55.0, "high": 65.0}


@pytest.fixture
def resolver(tmp_path):
    (folder := tmp_path / "resolver/stories").mkdir(parents=True)
    rows = [
        {"id": "one", "passage": TEXT, "gold": [[ADA, HER], [BO, HIM]], "clusters": [[AUNT, HIM], [ADA, HER], [BO]]},
        {"id": "two", "passage": "It rained. " * 60, "gold": [], "clusters": []},
    ]
    (folder / results_folder.ROWS).write_text("".join(json.dumps(row) + "\n" for row in rows))
    about = {"format_version": results_folder.FORMAT_VERSION, "gold_checksum": "", "unfinished": None}
    about |= {"model": "", "weights": "", "settings": {"reader": "resolver"}}
    about[seals.FILES] = seals.checksums(folder, [results_folder.ROWS])
    (folder / results_folder.SCORES).write_text(json.dumps(seals.sealed(about | SCORES)))
    return folder.parent


def test_a_resolver_has_its_scores_its_curves_and_its_documents(open_page, resolver, tmp_path):
    [run], _ = results.find([resolver])
    trained = dataclasses.replace(run, seed=0, curves=[results.Curve("stories", [{"step": 1, "loss": 2.0}], [])])
    page.write([trained], [], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    assert tab.inner_text(".lead") == "resolver scores 60.0 CoNLL F1 on stories (95% interval 55.0 to 65.0)."
    assert tab.locator("#clusters td").all_inner_texts()[1:] == ["60.00 [55.0, 65.0]", "50.00", "60.00", "70.00", "2"]
    assert tab.locator("#curves circle").count() == 1
    gold, predicted = tab.locator(".passage").all()
    assert gold.text_content() == "🎻 [Ada]1 met [<Bo>]2. [Her]1 aunt saw [him]2."
    assert predicted.text_content() == "🎻 [Ada]1 met [<Bo>]3. [[Her]1 aunt]2 saw [him]2."
    assert gold.locator(".differs").all_text_contents() == ["<Bo>"]
    tab.select_option("#document", "two")
    stretches = tab.locator(".passage").all_text_contents()
    assert len(stretches) == 4 and "".join(stretches[::2]) == "It rained. " * 60


def test_a_resolver_shares_a_report_with_a_reader(open_page, resolver, tmp_path):
    corefqa_jax.score([example(TEXT, "Ada")], ["aunt"], out=tmp_path / "reader")
    for sources in ([resolver], [resolver, tmp_path / "reader"]):
        assert page.report(sources, tmp_path / "r.html")["remarks"] == []
    tab = open_page(tmp_path / "r.html")
    assert [tab.locator(f"#{name} .passage").count() for name in ("errors", "documents")] == [1, 2]
    with (tmp_path / "r.csv").open(newline="") as table:
        figures = {row["subset"]: float(row["f1"]) for row in csv.DictReader(table)}
    assert figures == {"": 0, "conll_f1": 60, "muc": 50, "b_cubed": 60, "ceaf_e": 70}
