"""Reports of made-up results, written by the real evaluation code into copies of a real run."""

import csv
import dataclasses
import itertools
import json
import re
import shutil
import subprocess

import pytest

import corefqa_jax
import data_prep
from corefqa_jax.core.readers.decoding import Prediction, Span
from corefqa_jax.inference import evaluation
from corefqa_jax.inference.model import Reading
from corefqa_jax.inference.results import Answer, Candidate
from corefqa_jax.reporting import formats, page, results, tables
from corefqa_jax.scoring import results_folder
from corefqa_jax.storage import run_folder
from corefqa_jax.training import settings
from data_prep import InputError
from data_prep.common import checksums
from data_prep.datasets import catalog
from tests import helpers

PASSAGE = "🎻 <b>Sent 1: </b>Ada met Bo {}. It’s so.<br></script><script>window.ran = 1</script> <!-- &amp;"


@pytest.fixture(scope="module")
def make_run(tiny_run, tmp_path_factory):
    paragraphs = [
        (PASSAGE.format(i), helpers.qa(f"q{i}", "Bo", question=f"Who is <i>number</i> {i}?")) for i in range(40)
    ]
    gold = data_prep.read(helpers.write_qa(tmp_path_factory.mktemp("gold") / "my_set.json", *paragraphs))
    model = corefqa_jax.load(tiny_run)

    def make(path, setup, right, seed=0, **changes):
        """A run that answers Bo to the first `right` questions, and Ada to the others."""
        shutil.copytree(tiny_run, path, ignore=shutil.ignore_patterns("eval"))
        run = run_folder.RunFolder(path)
        config = run.read_config() | {"setup": setup, "seed": seed} | changes
        run.write(run.manifest(), {run.config: json.dumps(config)})
        names = ["Bo"] * right + ["Ada"] * (40 - right)
        answers = [Prediction((Span(n, PASSAGE.index(n), PASSAGE.index(n) + len(n), 1.0),), "span") for n in names]
        sure = [Candidate(Answer(), 1.0)]
        readings = [Reading(model.origin, "questions", False, each, sure, None, lambda: ["Bo"]) for each in answers]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(type(model), "read", lambda *_: readings)
            evaluation.evaluate_sets(model, {"my_set": gold}, path / "eval")
        return path

    return make


@pytest.fixture(scope="module")
def report(make_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    make_run(folder / "b0", "baseline", 10)
    make_run(folder / "b1", "baseline", 12, seed=1)
    (make_run(folder / "b2", "baseline", 40, seed=2) / "stage-1/result.json").unlink()
    make_run(folder / "t", "transfer_bart", 36)
    make_run(folder / "odd", "=SUM(A1)|<u>50%_x", 13)
    return page.report([folder], folder / "report.html") | {"folder": folder}


def scored_rows(folder):
    [run], _ = results.find([folder])
    [scored] = run.sets.values()
    return scored.rows


def test_a_path_may_hold_what_a_glob_would_take_for_a_pattern(make_run, tmp_path):
    for seed, name in enumerate(["lr[1]", "lr*", "[!x]?"]):
        make_run(tmp_path / "grid [a]" / name, "baseline", 10, seed=seed)
    assert page.report([tmp_path / "grid [a]"], tmp_path / "[r].html")["table"][0]["seeds"] == 3


def test_a_large_page_lists_some_passages_and_says_so(make_run, tmp_path, monkeypatch, open_page):
    monkeypatch.setattr("data_prep.common.pages.DATA_BYTES", 3000)
    found = page.report([make_run(tmp_path / "run", "baseline", 0)], tmp_path / "report.html")
    (remark,) = found["remarks"]
    shown = int(re.search(r"lists (\d+) of the 40 questions", remark)[1])
    tab = open_page(tmp_path / "report.html")
    assert 5 < shown < 15 and found["table"][0]["questions"] == 40
    assert remark in tab.inner_text("#errors") and f"{shown} of {shown}" in tab.inner_text("#count")


def test_seeds_form_one_row_and_unfinished_runs_stay_out(report):
    baseline, transfer, odd = report["table"]
    assert [(c["seeds"], c["f1"]) for c in (baseline, transfer, odd)] == [(2, 27.5), (1, 90), (1, 32.5)]
    assert report["remarks"] == ["Left out: b2 is unfinished, at step 8 of stage 1 of 1."]
    assert transfer["difference"] == 62.5 and transfer["p_holm"] == 2 * transfer["p"] < 0.05 < odd["p_holm"]
    assert "other data than the paper's: train (64 questions)" in baseline["notes"][0] and baseline["paper_f1"] is None


def test_the_report_agrees_with_compare(report):
    folder = report["folder"]
    rows = scored_rows(folder / "t")
    gold = helpers.write_qa(
        folder / "gold.json", *((r["passage"], helpers.qa(r["id"], "Bo", question=r["question"])) for r in rows)
    )
    b0, b1, t = (folder / name / "eval/my_set/predictions.json" for name in ("b0", "b1", "t"))
    compared, cell = corefqa_jax.compare(gold, [b0, b1], t), report["table"][1]
    assert (compared["low"], compared["high"], compared["p"]) == (
        cell["difference_low"],
        cell["difference_high"],
        cell["p"],
    )


def test_names_stay_text_in_the_tables(report):
    folder = report["folder"]
    with (folder / "report.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [(r["system"], float(r["f1"])) for r in rows] == [
        ("baseline", 27.5),
        ("transfer_bart", 90),
        ("'=SUM(A1)|<u>50%_x", 32.5),
    ]
    latex, markdown = (folder / "report.tex").read_text(), (folder / "report.md").read_text()
    assert r"=SUM(A1)\textbar{}\textless{}u\textgreater{}50\%\_x" in latex and "_" not in latex.replace(r"\_", "")
    assert r"{llrr}" in latex and r"\label{tab:report-1}" in latex and r"{]}\textsuperscript{1" in latex
    assert r"| =SUM(A1)\|\<u\>50%\_x | 1 | 32.50 [" in markdown and r"+62.50\* [" in markdown


def test_other_settings_make_another_row_and_a_seed_counts_once(make_run, tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "paper_set", lambda _: "challenge")
    runs = [make_run(tmp_path / "a", "baseline", 10), make_run(tmp_path / "b", "baseline", 10, dtype="bfloat16")]
    cells = page.report(runs, tmp_path / "r.html")["table"]
    assert [(c["system"], c["paper_f1"]) for c in cells] == [
        ("baseline (dtype=float32)", 66.48),
        ("baseline (dtype=bfloat16)", 66.48),
    ]
    reversed_cells = page.report(runs[::-1], tmp_path / "r.html")["table"]
    assert (
        {c["baseline"] for c in cells} == {c["baseline"] for c in reversed_cells} == {None, "baseline (dtype=float32)"}
    )
    with pytest.raises(InputError, match="one experiment with one seed"):
        page.report([runs[0], make_run(tmp_path / "c", "baseline", 20)], tmp_path / "r.html")


def test_the_output_of_evaluate_is_a_row_and_a_users_tex_file_is_safe(cli, tiny_run, tmp_path):
    assert cli("report", tiny_run / "eval", "--out", tmp_path / "r.html", "--json").json["table"][0]["system"] == "eval"
    assert "Wrote" in cli("report", tiny_run, "--out", tmp_path / "r.html").out
    for suffix in ("tex", "md", "csv"):
        paper = tmp_path / f"paper.{suffix}"
        paper.write_text(text := f"My paper.\n{(tmp_path / f'r.{suffix}').read_text()}\nIts conclusion.")
        assert paper.name in cli("report", tiny_run, "--out", tmp_path / "paper.html", status=2).err
        assert paper.read_text() == text
        paper.unlink()
    assert "holds no results" in cli("report", tmp_path, "--out", tmp_path / "r.html", status=2).err


def test_every_format_gives_the_figures(open_page, report):
    assert [cell["em"] for cell in report["table"]] == [27.5, 90, 32.5]
    tab = open_page(report["folder"] / "report.html")
    assert tab.locator("#scores td b").all_inner_texts() == ["27.50", "90.00", "32.50"]
    assert re.findall(r"EM ([\d.]+)", tab.inner_text("#scores")) == ["27.5", "90.0", "32.5"]
    detectable = [f"can detect {cell['detectable']:.1f}" for cell in report["table"][1:]]
    assert tab.locator(".detectable").all_inner_texts() == detectable and len(set(detectable)) == 2
    assert "| each seed |  | 25.0, 30.0 (sd 3.5) |" in (report["folder"] / "report.md").read_text()
    assert "each seed &  & 25.0, 30.0 (sd 3.5)" in (report["folder"] / "report.tex").read_text()


def test_latex_spells_any_name_in_latin_letters_and_takes_none_for_a_number():
    rows = [["reader", "system", "seeds", "2024-06"], ["tase", "2024-05-13", "1", "-1.40"], ["tase", "Модель", "1", ""]]
    latex = formats.latex([tables.TextTable("Scores", rows, ["F1."], name_columns=2)], "r")
    assert latex.isascii() and "Model'" in latex and "Some names are transliterated." in latex
    assert r"seeds & 2024-06 \\" in latex and r"tase & 2024-05-13 & 1 & $-$1.40 \\" in latex and "{llrr}" in latex


def test_the_page_in_chromium(open_page, report):
    tab = open_page(report["folder"] / "report.html")
    assert "1 of 2" in tab.inner_text(".lead") and "=SUM(A1)|<u>50%_x" in tab.inner_text("#scores")
    assert tab.locator("#differences td.better b").all_inner_texts() == ["+62.50*"]
    assert tab.locator("#curves svg[role=img] polyline").count() == 4
    assert tab.inner_text("#count") == "26 of 40 questions." and tab.locator("article").count() == 15
    tab.click("#more")
    tab.click("nav a[href='#errors']")
    assert tab.locator("article").count() == 26 and tab.locator("#more").is_hidden()

    first = tab.locator("article").first
    assert first.locator("h3").inner_text() == "Who is <i>number</i> 10?"
    assert first.locator(".passage").all_text_contents() == [PASSAGE.format(10)] * 2
    marks = [(mark.inner_text(), mark.get_attribute("class")) for mark in first.locator("mark").all()]
    assert marks == [("Ada", "said"), ("Bo", "gold"), ("Bo", "gold said")]

    for field, value, count in (
        ("outcome", "a", 0),
        ("outcome", "wrong", 4),
        ("outcome", "all", 40),
        ("kind", "multi_span", 0),
        ("kind", "", 40),
    ):
        tab.select_option(f"[name={field}]", value)
        assert tab.inner_text("#count") == f"{count} of 40 questions."
    tab.fill("[name=search]", "BO 3")
    assert tab.inner_text("#count") == "11 of 40 questions."
    assert tab.evaluate("window.ran") is None
    assert "guess" not in tab.inner_text("#errors")


def test_a_baseline_with_other_settings_is_marked(make_run, tmp_path):
    make_run(tmp_path / "grid/a", "baseline", 10)
    make_run(tmp_path / "b", "joint_dec", 30, dtype="bfloat16")
    shutil.copytree(tmp_path / "b/eval", tmp_path / "baseline")
    cells = {cell["system"]: cell for cell in page.report([tmp_path], tmp_path / "r.html")["table"]}
    assert cells["joint_dec"]["difference"] == 50 and len(cells) == 3
    assert cells["joint_dec"]["notes"][-1] == f"this row and {cells['joint_dec']['baseline']} also differ in dtype"


@pytest.mark.parametrize(
    ("precisions", "notes"),
    [
        (["float32", "float32", "float32"], {}),
        (["float32", "float32", "bfloat16"], {"joint_dec": "this row trained in bfloat16, and baseline in float32"}),
        (
            ["bfloat16", "float32", "float32"],
            {"baseline": "this row trained in more than one precision: seed 0 in bfloat16, seed 1 in float32"},
        ),
        (
            ["float32", "float32", "float32 bfloat16"],
            {"joint_dec": "this row trained in more than one precision: seed 0 in bfloat16 and float32"},
        ),
        (["", "", "bfloat16"], {}),
    ],
    ids=["alike", "another than the baseline's", "seeds differ", "resumed on other hardware", "not recorded"],
)
def test_precisions_that_the_hardware_chose_are_marked(make_run, tmp_path, precisions, notes):
    for (setup, seed), own in zip([("baseline", 0), ("baseline", 1), ("joint_dec", 0)], precisions, strict=True):
        run = make_run(tmp_path / f"{setup}-{seed}", setup, 10, seed=seed)
        (run / "stage-1/plan.json").write_text(json.dumps({"dtypes": own.split()} if own else {}))
    cells = page.report([tmp_path], tmp_path / "r.html")["table"]
    assert {cell["system"]: note for cell in cells for note in cell["notes"] if "float" in note} == notes
    assert all(note in (tmp_path / f"r.{kind}").read_text() for note in notes.values() for kind in ("html", "md"))


def test_a_damaged_record_of_precision_costs_a_warning_alone(make_run, tmp_path, caplog):
    (make_run(tmp_path / "run", "baseline", 10) / "stage-1/plan.json").write_text('{"dtypes": ["flo')
    assert page.report([tmp_path], tmp_path / "r.html")["table"][0]["f1"] == 25
    assert "precision that a stage trained in is unknown" in caplog.text and "plan.json" in caplog.text


def test_lengths_of_training_are_compared_over_all_stages(report):
    [run], _ = results.find([report["folder"] / "t"])

    def trained(setup, *updates):
        curves = [results.Curve("train", [{"step": last, "loss": 1.0}], []) for last in updates]
        experiment = {f"stages[{stage}].max_steps": last for stage, last in enumerate(updates)}
        return dataclasses.replace(run, setup=setup, curves=curves, experiment=experiment, departures=[])

    systems = results.systems([trained("baseline", 475), trained("transfer_bart", 250, 475), trained("control", 725)])
    longer = ["this row had 725 updates in all, and baseline had 475"]
    assert [cell["notes"] for cell in tables.build(systems, []).flat] == [[], longer, longer]
    against_control = tables.build(systems, [], systems[2]).flat
    assert [cell["notes"] for cell in against_control[:2]] == [
        ["this row had 475 updates in all, and control had 725"],
        [],
    ]


@pytest.mark.parametrize(
    ("folders", "baseline", "is_warned"),
    [
        ("b0 b1 t", "baseline", True),
        ("b0 b1 t", "transfer_bart", True),
        ("b0 b1 t t1", "baseline", False),
        ("t", None, False),
    ],
)
def test_one_seed_on_either_side_is_noted_in_every_format(make_run, report, tmp_path, folders, baseline, is_warned):
    runs = [
        make_run(tmp_path / name, "transfer_bart", 30, seed=1) if name == "t1" else report["folder"] / name
        for name in folders.split()
    ]
    page.report(runs, tmp_path / "r.html", baseline=baseline)
    for suffix in ("html", "md", "tex"):
        assert ("variance between seeds" in (tmp_path / f"r.{suffix}").read_text()) == is_warned


def test_a_users_own_setup_is_not_set_against_the_papers_data(report):
    assert report["table"][2]["notes"] == ["trained on train (64 questions)"]


def test_late_answers_are_offered_only_where_some_run_marks_them(open_page, report, tmp_path):
    assert not open_page(report["folder"] / "report.html").locator("[value=later]").count()
    runs, _ = results.find([report["folder"] / name for name in ("b0", "t", "odd")])
    [unshown] = runs[-1].sets.values()
    for row in unshown.rows[:3]:
        row["past_first_window"] = True
    page.write(runs, [], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    tab.select_option("[name=outcome]", "all")
    tab.select_option("[name=kind]", "later")
    assert tab.inner_text("#count") == "3 of 40 questions."


@pytest.mark.parametrize(
    ("override", "note"),
    [
        ("seed=1", None),
        ("data.dev=", "stages[1].dev=''"),
        ("data.bart=conll_dec_published", "other stages"),
        ("data.truncate=False", "data.truncate=False"),
    ],
)
def test_departures_from_the_paper(override, note):
    resolved = settings.resolve(corefqa_jax.load_config("transfer_bart:published", [override]))
    found = results._departures(resolved, {name: {"paper_set": name} for name in catalog.SETS})
    assert [note in each for each in found] == [True] * bool(note)


def test_an_audit_divides_the_scores_and_stands_beside_the_papers(open_page, cli, report, tmp_path):
    rows = scored_rows(report["folder"] / "t")
    paragraphs = [(row["passage"], helpers.qa(row["id"], "Bo", question=row["question"])) for row in rows]
    gold = helpers.write_qa(tmp_path / "my_set.json", *paragraphs)
    audit = helpers.made_up_audit(gold, tmp_path / "audit", {"wh-word": range(10), "short-distance": ()})
    found = cli("report", report["folder"], "--by", audit, "--out", tmp_path / "r.html", "--json").json
    cells = {(cell["system"], cell["subset"]): cell for cell in found["by"]}
    assert (cells["baseline", "wh-word"]["f1"], cells["transfer_bart", "wh-word"]["difference"]) == (100, 0)
    assert cells["transfer_bart", "solved by no probe"]["difference"] == pytest.approx(100 * 25 / 30)
    assert ("baseline", "short-distance") not in cells and "| n/a |" in (tmp_path / "r.md").read_text()
    tab = open_page(tmp_path / "r.html")
    assert "+83.33" in tab.inner_text("#by") and "50.70" in tab.inner_text("#shortcuts")

    other = helpers.made_up_audit(helpers.SAMPLES / "questions-test.json", tmp_path / "other", {"wh-word": range(3)})
    assert "no run here was scored" in cli("report", report["folder"], "--by", other, "--out=x.html", status=2).err
    cli("report", audit, other, "--out", tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    assert [text[:5] for text in tab.locator("tr:has-text('wh-word') td").all_inner_texts()[:3]] == [
        "25.00",
        "25.00",
        "22.99",
    ]


def test_each_seed_is_shown_and_rows_are_named_by_what_differs(make_run, open_page, report, tmp_path):
    cell = report["table"][0]
    assert (cell["f1_by_seed"], cell["f1_sd"]) == ({"0": 25, "1": 30}, pytest.approx(12.5**0.5))
    assert open_page(report["folder"] / "report.html").inner_text(".seeds") == "25.0, 30.0, sd 3.5"
    many = {"dtype": "bfloat16", "head_loss": "marginal", "tag_prior": 0.5, "adapter_rank": 4}
    for seed in (0, 1):
        make_run(tmp_path / f"a/seed{seed}", "baseline", 10, seed)
        make_run(tmp_path / f"b/seed{seed}", "baseline", 20, seed, **many)
    cells = page.report([tmp_path], tmp_path / "r.html")["table"]
    assert [
        (cell["seeds"], bool(re.fullmatch(r"baseline \(\w+=\S+, and 3 more\)", cell["system"]))) for cell in cells
    ] == [(2, True)] * 2


def test_one_baseline_serves_every_row_and_is_named(cli, open_page, report, tmp_path):
    command = "report", report["folder"], "--out", tmp_path / "r.html", "--baseline"
    for name in (report["folder"] / "t", "transfer_bart"):
        found = cli(*command, name, "--slices", "--json").json
        assert [(c["baseline"], c["difference"]) for c in found["table"]] == [
            ("transfer_bart", -62.5),
            (None, None),
            ("transfer_bart", -57.5),
        ]
        assert {cell["baseline"] for cell in found["slices"]} == {"transfer_bart", None}
    tab = open_page(tmp_path / "r.html")
    assert tab.inner_text(".baseline") == "The baseline is transfer_bart."
    assert tab.inner_text("article .sides small").startswith("A: transfer_bart")
    assert r"$-$62.50" in (tmp_path / "r.tex").read_text()
    assert "matches 3 rows" in cli(*command, report["folder"], status=2).err


def test_each_table_says_what_it_divides_by_and_how_many_questions_it_has(open_page, report, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("id,spans,distance,C#\n" + "".join(f"q{i},x,{'near' if i < 3 else 'far'},y\n" for i in range(40)))
    page.report([report["folder"] / "t"], tmp_path / "r.html", slices=True, slices_from=labels)
    parts = dict(part.split("\n", 1) for part in re.split("(?m)^## ", (tmp_path / "r.md").read_text())[1:])
    counted = {title: re.search(r"(?m)^\| questions \|  \|  \| (.*) \|$", text)[1] for title, text in parts.items()}
    spans = "my_set, by the number of spans in the gold answer"
    assert counted["Scores"] == counted[spans] == counted["my_set, by your spans"] == "40"
    # This set marks no anaphors, so the only family called distance is the user's.
    assert counted["my_set, by distance"] == "37 | 3" and r"my_set, by C\#" in counted
    latex = (tmp_path / "r.tex").read_text()
    assert r"questions &  &  & 37 & 3 \\" in latex and r"\caption{my\_set, by distance. F1 with" in latex
    assert spans in open_page(tmp_path / "r.html").locator("#slices h3").all_inner_texts()


def test_the_filters_and_the_list_agree_after_back_and_forward(open_page, report):
    tab = open_page(report["folder"] / "report.html")
    tab.select_option("[name=outcome]", "wrong")
    tab.goto("about:blank")
    tab.go_back()
    assert (tab.input_value("[name=outcome]"), tab.inner_text("#count")) == ("wrong", "4 of 40 questions.")
    tab.click("nav a[href='#errors']")
    tab.reload()
    assert tab.input_value("[name=outcome]") == "wrong"
    tab.select_option("[name=outcome]", "all")
    for move, outcome, count in ((tab.go_back, "wrong", 4), (tab.go_forward, "all", 40)):
        move()
        tab.get_by_text(f"{count} of 40 questions.").wait_for()
        assert tab.input_value("[name=outcome]") == outcome


def test_search_marks_its_hits_takes_any_quotes_and_counts_what_is_hidden(open_page, report):
    tab = open_page(report["folder"] / "report.html")
    tab.fill("[name=search]", "bo  10. it's")
    assert tab.locator(".passage").first.locator(".hit").all_inner_texts() == ["Bo", " 10. It’s"]
    tab.fill("[name=search]", "ADÁ mët")
    assert tab.locator(".passage").first.locator(".hit").all_inner_texts() == ["Ada", " met"]
    tab.fill("[name=search]", "Bo 3.")
    assert tab.inner_text("#count") == "0 of 40 questions. The filters hide 1 more that match the search."


def test_the_page_by_keyboard_on_a_phone_and_in_forced_colours(open_page, report):
    tab = open_page(report["folder"] / "report.html")
    tab.press("#more", "Enter")
    assert tab.evaluate("[...document.querySelectorAll('article')].indexOf(document.activeElement)") == 15
    for run in ("0", "2"):  # As arrow keys would, by way of A's own run.
        tab.select_option("[name=b]", run)
    assert tab.input_value("[name=outcome]") == "differ"
    tab.locator("#curves svg[role=img]").first.press("ArrowRight")
    assert re.fullmatch(r"Loss at step 1: [\d.]+ \(seed 0\), [\d.]+ \(seed 1\)", tab.inner_text("output"))
    assert "train, 8 steps" in tab.inner_text("figcaption")
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.evaluate("document.querySelector('.scroll').scrollLeft = 1000")
    assert tab.locator("#scores tbody tr:not(.reader) th").first.bounding_box()["x"] >= 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    tab.emulate_media(forced_colors="active", color_scheme="dark")

    def colours(selector):
        read = "(node) => ['color', 'backgroundColor'].map((name) => getComputedStyle(node)[name])"
        return tab.locator(selector).first.evaluate(read)

    assert colours("body") == ["rgb(255, 255, 255)", "rgb(0, 0, 0)"]
    assert colours("mark.gold") == ["rgb(0, 0, 0)", "rgb(255, 255, 0)"]
    # Left to itself, the browser gives every mark black text, though this one has no background.
    assert colours("mark.said:not(.gold)") == ["rgb(255, 255, 255)", "rgba(0, 0, 0, 0)"]


def test_each_epochs_dev_score_is_drawn(make_run, open_page, tmp_path):
    run = make_run(tmp_path / "run", "baseline", 10)
    (run / "stage-1/dev.jsonl").write_text('{"step": 8, "em": 10.0, "f1": 12.5}\n')
    page.report([run], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    tab.press("svg[aria-label='Dev F1']", "ArrowRight")
    assert "Dev F1 at step 8: 12.5" in tab.inner_text("#curves")
    assert tab.locator("svg[aria-label='Dev F1'] circle").count() == 1


def test_stages_follow_each_other_and_pointing_reads_the_watched_scores(open_page, report, tmp_path):
    [run], _ = results.find([report["folder"] / "t"])

    def stage(steps, f1):
        last = {"step": steps, "loss": 1.0, "watched": "mine", "held_out": {"f1": f1, "questions": 200}}
        return results.Curve("train", [{"step": 1, "loss": 4.0}, last], [])

    curves = [stage(10, 41), stage(20, 52), stage(30, 63)]
    page.write([dataclasses.replace(run, curves=curves, seed=seed) for seed in (0, 1)], [], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    chart = tab.locator("svg[aria-label='F1 on 200 questions of mine']")
    assert chart.locator("text").all_text_contents() == ["45", "50", "55", "60", "step 60", "step 30", "step 10"]
    assert len({line.get_attribute("stroke") for line in chart.locator("polyline").all()}) == 2
    chart.hover()
    assert "mine at step 30: 52 (seed 0), 52 (seed 1)" in tab.inner_text("#curves")


def rows_of(report, *described):
    """Rows that have one run's scores, each with its own setup, reader, training sets and learning rate."""
    [run], _ = results.find([report["folder"] / "t"])
    runs = []
    for number, (setup, reader, sets, rate) in enumerate(described):
        experiment = {f"stages[{stage}].datasets": [name] for stage, name in enumerate(sets.split())} | {"rate": rate}
        own = {"setup": setup, "reader": reader, "experiment": experiment, "path": run.path / str(number)}
        runs.append(dataclasses.replace(run, departures=[], **own))
    return runs


def test_each_row_takes_the_baseline_of_its_own_reader_data_and_settings(report):
    baselines = [("baseline", *own) for own in itertools.product(["span", "tase"], ["few", "many"], [1, 2])]
    transfers = [("transfer_bart", reader, f"bart {sets}", rate) for _, reader, sets, rate in baselines]
    table = tables.build(results.systems(rows_of(report, *baselines, *transfers)), [])
    rows = {row.runs[0].path.name: baseline and baseline.runs[0].path.name for row, baseline in table.against.items()}
    assert [rows[str(8 + number)] for number in range(8)] == list("01234567")
    assert not any(cell["notes"] for cell in table.flat if cell["system"].startswith("transfer"))


def test_another_readers_baseline_and_its_other_data_are_named(open_page, report, tmp_path):
    runs = rows_of(report, ("baseline", "span", "few", 1), ("baseline", "tase", "many", 1))
    found = page.write(runs, [], tmp_path / "r.html", baseline=str(runs[0].path))
    assert found["table"][0]["notes"] == ["baseline (span reader) trained on few, and this row did not"]
    assert open_page(tmp_path / "r.html").inner_text(".baseline") == "The baseline is baseline, of the span reader."
    assert all("difference from baseline (span reader)" in (tmp_path / f"r.{s}").read_text() for s in ("html", "md"))


def test_rows_without_a_baseline_are_told_how_to_get_one(report, tmp_path):
    found = page.report([report["folder"] / name for name in ("t", "odd")], tmp_path / "r.html")
    assert "--baseline" in found["remarks"][0] and "--baseline" in (tmp_path / "r.html").read_text()


def test_a_slice_has_its_own_counts_and_its_sets_warnings(report):
    runs = rows_of(report, ("mine", "tase", "train", 1))
    [(key, scored)] = runs[0].sets.items()
    scored.summary["passages_trained_on"] = 4
    for row in scored.rows[2:6]:
        row["missing"] = True
    parts = {"early": range(3), "middle": range(3, 20), "late": range(20, 40)}
    shared = "my_set shares 4 passages with the training data"
    assert [cell["notes"] for cell in tables.divided(tables.build(results.systems(runs), []), key, parts).flat] == [
        [
            shared,
            "mine has no answer to 1 of these 3 questions, which score 0",
            "these questions are on fewer than 10 passages, too few to trust an interval",
        ],
        [shared, "mine has no answer to 3 of these 17 questions, which score 0"],
        [shared],
    ]


def test_results_of_earlier_weights_are_left_out_with_a_word(make_run, tmp_path):
    run = make_run(tmp_path / "run", "baseline", 10)
    shutil.copytree(run / "eval/my_set", run / "eval/earlier")
    summary = results_folder.read_scores(run / "eval/earlier") | {"weights": "others"}
    (run / "eval/earlier/scores.json").write_text(json.dumps(checksums.added(summary)))
    found = page.report([run], tmp_path / "r.html")
    assert [cell["set"] for cell in found["table"]] == ["my_set"]
    assert found["remarks"] == [
        "Left out: run's results on earlier, which are of earlier weights or decoding settings."
    ]


def test_a_single_run_is_not_set_beside_itself(open_page, report, tmp_path):
    page.report([report["folder"] / "t"], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    assert tab.locator("article").first.locator(".passage").count() == 1 and tab.is_hidden("[name=b]")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_by_itself_and_in_a_paper(make_run, tmp_path):
    make_run(tmp_path / "a", "baseline", 10)
    make_run(tmp_path / "b", 'Модель 模型 é þ 🎻 \\input{x} 50%_#"', 20)
    page.report([tmp_path], tmp_path / "r.html", slices=True)
    paper = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{r}\typeout{AFTER}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(paper)
    for name in ("r", "paper"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name], cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0 and (tmp_path / f"{name}.pdf").exists(), done.stdout
    assert b"AFTER" in done.stdout and "Model'" in (tmp_path / "r.tex").read_text()
