"""A resolver's report."""

import csv
import dataclasses
import shutil

import pytest

import corefqa_jax
from corefqa_jax.reporting import page, results
from corefqa_jax.scoring import conll_results, results_folder
from data_prep.common.locations import Path
from data_prep.coref.annotated import Annotated, Corpus
from data_prep.errors import InputError
from tests.colours import hard_to_read
from tests.helpers import example

TEXT = "🎻 Ada met <Bo>. Her aunt saw him."
ADA, BO, HER, AUNT, HIM = (2, 5), (10, 14), (16, 19), (16, 24), (29, 32)
# Both have one id, as when two annotations of a text are in one corpus.
STORIES = Corpus("", (Annotated("one", TEXT, ((ADA, HER), (BO, HIM), (AUNT,))), Annotated("one", "It rained. " * 60)))
PREDICTED = [[[AUNT, HIM], [ADA, HER], [BO]], []]
ABOUT = {"model": "mine", "weights": "", "unfinished": None, "settings": {"reader": "resolver"}}


@pytest.fixture
def resolver(tmp_path):
    own = {"passages_trained_on": 1, "mentions": "litbank"}
    conll_results.write(tmp_path / "resolver/stories", STORIES, PREDICTED, ABOUT | own)
    return tmp_path / "resolver"


def test_a_resolver_has_its_scores_its_curves_and_its_documents(open_page, resolver, tmp_path):
    [run], _ = results.find([resolver])
    logged = [{"step": 2, "loss": 2.0, "watched": "dev", "held_out": {"conll_f1": 40.0, "documents": 3}}]
    trained = dataclasses.replace(run, seed=0, curves=[results.Curve("stories", logged, [{"step": 1, "conll_f1": 9}])])
    page.write([trained], [], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    assert tab.inner_text(".lead").startswith("resolver scores 69.3 CoNLL F1 on stories (95% interval ")
    assert tab.inner_text(".lead").endswith(", though it trained on some of these documents).")
    assert tab.inner_text("#systems dd") == "A resolver, trained on stories for 2 updates."
    assert tab.locator("nav a").all_inner_texts() == ["Clusters", "Training", "Documents"]
    assert "in the style of the corpus litbank" in tab.inner_text("#clusters")
    for scheme in ("dark", "light"):
        tab.emulate_media(color_scheme=scheme)
        assert hard_to_read(tab) == []
    assert tab.locator("#clusters td").all_inner_texts()[2:] == ["50.00", "80.00", "77.78", "2"]
    assert "trained on 1 of the documents of stories" in tab.inner_text("#clusters")
    assert tab.locator("#curves .measure").all_inner_texts() == ["Loss", "F1 on 3 documents of dev", "Dev F1"]
    gold, predicted = tab.locator(".passage").all()
    assert gold.text_content() == "🎻 [Ada]1 met [<Bo>]2. [[Her]1 aunt]3 saw [him]2."
    assert predicted.text_content() == "🎻 [Ada]1 met [<Bo>]2. [[Her]1 aunt]3 saw [him]3."
    assert gold.locator(".differs").all_text_contents() == predicted.locator(".differs").all_text_contents() == ["him"]
    tab.select_option("#document", index=1)
    stretches = tab.locator(".passage").all_text_contents()
    assert len(stretches) == 4 and "".join(stretches[::2]) == "It rained. " * 60
    tab.set_viewport_size({"width": 375, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_a_run_folder_with_results_on_a_corpus(open_page, tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "run")
    [of_questions] = (tmp_path / "run/eval").iterdir()
    stored = results_folder.read_scores(Path(of_questions))
    shutil.rmtree(of_questions)
    conll_results.write(tmp_path / "run/eval/stories", STORIES, PREDICTED, {key: stored[key] for key in ABOUT})
    report = page.report([tmp_path / "run"], tmp_path / "r.html")
    assert (report["table"], report["remarks"], len(report["resolvers"])) == ([], [], 4)
    assert open_page(tmp_path / "r.html").locator("#curves figure").count() == 1


def test_singletons_that_are_not_scored_are_not_shown(open_page, tmp_path):
    corpus = Corpus("", (Annotated("one", TEXT, ((ADA, HER),)),))
    for seed in "ab":
        conll_results.write(tmp_path / seed / "run/stories", corpus, [[[ADA, HER], [BO]]], ABOUT)
    report = page.report([tmp_path / "a", tmp_path / "b"], tmp_path / "r.html")
    assert report["headline"] == [
        "a/run scores highest on stories (100.0 CoNLL F1, level with b/run).",
        "There are too few documents in stories to tell a lead from noise.",
    ]
    tab = open_page(tmp_path / "r.html")
    assert tab.locator(".passage").all_text_contents() == ["🎻 [Ada]1 met <Bo>. [Her]1 aunt saw him."] * 2
    assert "marks no singletons" in tab.inner_text("#clusters") and not tab.locator("#training").count()


def test_a_resolver_shares_a_report_with_a_reader(open_page, resolver, tmp_path):
    corefqa_jax.score([example(TEXT, "Ada")], ["aunt"], out=tmp_path / "reader")
    for sources in ([resolver], [resolver, tmp_path / "reader"]):
        assert page.report(sources, tmp_path / "r.html")["remarks"] == []
    tab = open_page(tmp_path / "r.html")
    assert [tab.locator(f"#{name} .passage").count() for name in ("errors", "documents")] == [1, 2]
    with (tmp_path / "r.csv").open(newline="") as table:
        figures = {row["subset"]: float(row["f1"]) for row in csv.DictReader(table)}
    assert figures == pytest.approx({"": 0, "conll_f1": 69.26, "muc": 50, "b_cubed": 80, "ceaf_e": 77.78}, abs=0.01)


def perfect_on(folder, right, documents=20):
    """The other documents get no clusters, so each metric has a precision of 1 and a recall of `right / documents`."""
    corpus = Corpus("", tuple(Annotated(str(n), TEXT, ((ADA, HER),)) for n in range(documents)))
    predicted = [[[ADA, HER]] if n < right else [] for n in range(documents)]
    conll_results.write(folder / "stories", corpus, predicted, ABOUT)
    return folder


@pytest.mark.parametrize(
    ("right", "lead", "verdict"),
    [(5, "57.4", "excludes zero on stories [+"), (18, "2.7", "includes zero on stories [-")],
)
def test_the_best_resolver_is_compared_with_the_next(tmp_path, right, lead, verdict):
    folders = [perfect_on(tmp_path / name, count) for name, count in (("worst", 1), ("next", right), ("best", 19))]
    best, sureness = page.report(folders, tmp_path / "r.html")["headline"]
    assert best == f"best scores highest on stories (97.4 CoNLL F1, {lead} ahead of next)."
    assert sureness.startswith(f"The lead's 95% interval {verdict}")
    with pytest.raises(InputError, match="--baseline is for readers"):
        page.report(folders, tmp_path / "r.html", baseline="next")


def test_two_corpora_of_one_name_are_not_compared(tmp_path):
    found = page.report([perfect_on(tmp_path / "a", 2, 2), perfect_on(tmp_path / "b", 3, 3)], tmp_path / "r.html")
    assert [line.split(" (")[0] for line in found["headline"]] == [
        f"{x} scores 100.0 CoNLL F1 on stories" for x in "ab"
    ]
    assert len({line["set"] for line in found["resolvers"]}) == 2


def test_the_chosen_document_and_the_filters_outlive_a_link_and_a_reload(open_page, resolver, tmp_path):
    corefqa_jax.score([example(TEXT, "Ada")], ["aunt"], out=tmp_path / "reader")
    page.report([resolver, tmp_path / "reader"], tmp_path / "r.html")
    (tab := open_page(tmp_path / "r.html")).select_option("#document", index=1)
    tab.fill("[name=search]", "aunt")
    for leave in (tab.reload, lambda: tab.click("nav >> text=Documents"), tab.reload):
        leave()
        tab.wait_for_function("() => history.state")
        assert tab.locator("#stretches .passage").first.inner_text().startswith("It rained.")
        assert (
            tab.evaluate("document.querySelector('#document').selectedIndex"),
            tab.input_value("[name=search]"),
        ) == (1, "aunt")


def test_a_table_that_is_cut_off_shows_it_until_its_end(open_page, resolver, tmp_path):
    page.report([resolver], tmp_path / "r.html")
    (tab := open_page(tmp_path / "r.html")).set_viewport_size({"width": 375, "height": 900})
    box = (table := tab.locator("#clusters .scroll")).bounding_box()

    def is_shaded():
        edge, middle = ({"x": box["x"] + box["width"] - x, "y": box["y"] + 2, "width": 2, "height": 2} for x in (4, 60))
        return tab.screenshot(clip=edge) != tab.screenshot(clip=middle)

    assert is_shaded()
    table.evaluate("(table) => { table.scrollLeft = table.scrollWidth; }")
    assert not is_shaded()
