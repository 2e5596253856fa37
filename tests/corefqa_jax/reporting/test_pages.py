"""The report and the audit say what happened, and mark each answer where it stands. No model runs here."""

import dataclasses
import re

import pytest

import corefqa_jax
from corefqa_jax.auditing import probes
from corefqa_jax.auditing.probes import semantic_overlap
from corefqa_jax.auditing.probes.values import Inputs
from corefqa_jax.reporting import page, results
from tests.colours import brightness, hard_to_read
from tests.helpers import qa, write_qa

LONG_NAME = "a" * 70
TWICE = "Also, Ada sang. Al waited, and then Ada Lee left."
FILLER = "The rain went on all day. " * 60
MULTIRC = "<b>Sent 1: </b>Ada <i>ran</i>.<br><b>Sent 2: </b>Bo sat.<br>"
# By id: the passage, the gold answer, and the answers of the two systems.
CASES = {
    "twice": (TWICE, [("Ada", 36)], ["Ada"], ["Ada"]),
    "overlap": (TWICE, [("Ada Lee", 36)], ["ada"], ["Als", "al"]),
    "case": ("The harbour\nmaster hailed O’Hara.", ["the harbour master", "O'Hara", "Bo"], ["hailed"], ["hailed"]),
    "far": (f"Cy woke. {FILLER}Then Di came. {FILLER}", ["Di"], ["Cy"], ["Di"]),
    "multirc": (MULTIRC, ["Bo"], ["Bo"], ["Bo"]),
    "letters": ("Łukasz of Tromsø read Æsop in the Straße.", ["Łukasz"], ["Łukasz"], ["Łukasz"]),
    **{f"n{n}": (f"Ada met Bo {n}.", ["Bo"], ["Bo"], ["met Bo" if n < 20 else "Bo"]) for n in range(34)},
}


def scored(folder, name, cases):
    gold = write_qa(folder / f"{name}.json", *((passage, qa(id, *own)) for id, (passage, own, *_) in cases.items()))
    for side, system in ((2, "first"), (3, LONG_NAME)):
        corefqa_jax.score(gold, {id: case[side] for id, case in cases.items()}, answers="parts", out=folder / system)


def losses(steps):
    return [{"step": step, "loss": float(step)} for step in range(1, steps + 1)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One that was trained and then only scored, and one from elsewhere."""
    folder = tmp_path_factory.mktemp("scored")
    scored(folder, "main", CASES)
    scored(folder, "other", {str(n): (f"Cy met Di {n}.", ["Di"], ["Cy" if n < 1 else "Di"], ["Di"]) for n in range(20)})
    (first, second), _ = results.find([folder / "first", folder / LONG_NAME])
    curves = [results.Curve("dec", losses(36), []), results.Curve("train", losses(300), [])]
    trained = {"setup": "transfer_dec", "reader": "span", "seed": 0, "experiment": {"encoder": "bert"}}
    return [dataclasses.replace(first, curves=curves, **trained), second]


@pytest.fixture(scope="module")
def report(runs, tmp_path_factory):
    page.write(runs, [], path := tmp_path_factory.mktemp("report") / "report.html", baseline=LONG_NAME)
    return path


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """The real probe, for which each passage is one sentence."""
    folder = tmp_path_factory.mktemp("audit")
    passages = {"inside": "also, Cy sang.", "both": "Also, Al sang.", "case": "Then AL sang.", "absent": "Cy sang."}
    gold = write_qa(folder / "mine.json", *((passage, qa(id, "Al")) for id, passage in passages.items()))

    class WholePassages:
        def closest(self, qa_set, tally):
            return [(0, len(example.passage)) for example in qa_set]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probes, "PROBES", [semantic_overlap])
        patch.setattr(Inputs, "sentence_model", lambda _: WholePassages())
        corefqa_jax.audit(gold, folder / "audit", probes="semantic-overlap", subsamples="3x2")
    return folder / "audit/audit.html"


@pytest.fixture
def tab(open_page, report):
    (opened := open_page(report)).select_option("[name=outcome]", "all")
    yield opened
    opened.close()


def card(tab, id):
    return tab.locator("article", has=tab.get_by_text(f"id {id}", exact=True))


def marks(passage):
    """Each mark's classes, its text, and its offset in what the passage shows."""
    return passage.evaluate(
        """(passage) => [...passage.querySelectorAll("mark")].map((mark) => {
          const before = new Range();
          before.setStart(passage, 0);
          before.setEndBefore(mark);
          return [mark.className, mark.textContent, before.toString().length];
        })"""
    )


def test_the_first_screen_states_the_result_and_what_each_name_stands_for(tab):
    best, sureness, corrected = tab.locator(".lead p").all_inner_texts()
    own, other = (float(text) for text in tab.locator("#scores td:nth-child(2) b").all_inner_texts())
    assert best == (
        f"transfer_dec scores highest on main ({own:.1f} F1, {own - other:.1f} ahead of {LONG_NAME}); "
        f"{LONG_NAME} scores highest on other (100.0 F1, 5.0 ahead of transfer_dec)."
    )
    low, high = re.findall(r"[\d.]+", (ranges := tab.locator("#differences .range").all_inner_texts())[1])
    assert sureness == (
        f"The lead's 95% interval excludes zero on main {ranges[0]}, "
        f"and includes zero on other [-{high}, +{low}], so there the lead may be noise."
    )
    assert corrected.endswith(f"is significant: transfer_dec is {own - other:.1f} ahead on main.")
    assert tab.locator("#systems dd").all_inner_texts() == [
        "Coreference as marked sentences, then the QA data. "
        "A span reader over bert, trained on dec for 36 updates, then on train for 300 updates.",
        "Answers that were made elsewhere, and scored here.",
    ]


def test_the_headline_claims_no_more_than_the_figures_show(runs, tmp_path):
    def headline(*systems, passages=20, **summary):
        def cut(run):
            key, own = list(run.sets.items())[1]
            return dataclasses.replace(run, sets={key: results.Scored(own.summary | summary, own.rows[-passages:])})

        return page.write(list(map(cut, systems)), [], tmp_path / "r.html")["headline"]

    assert headline(*runs, passages=5) == [
        f"transfer_dec scores highest on other (100.0 F1, level with {LONG_NAME}).",
        "There are too few passages in other to tell a lead from noise.",
    ]
    assert headline(runs[0], passages_trained_on=3) == [
        "transfer_dec scores 95.0 F1 on other "
        "(95% interval 85.0 to 100.0, though it trained on some of these passages)."
    ]


def test_an_answer_without_offsets_is_put_on_the_gold_and_called_a_guess(tab):
    assert marks(card(tab, "twice").locator(".passage").first) == [["gold said", "Ada", 36]]
    second, first = card(tab, "overlap").locator(".passage").all()
    assert marks(first) == [["gold said", "Ada", 36], ["gold", " Lee", 39]]
    assert marks(second) == [["said", "Al", 16], ["gold", "Ada Lee", 36]]
    assert "“Als” (not in the passage), “al”\n" in (text := card(tab, "overlap").inner_text())
    assert "its places are guesses" in text and tab.is_visible("#guessed")


def test_a_models_own_offsets_are_kept_even_where_they_miss_the_gold(open_page, runs, tmp_path):
    key, own = next(iter(runs[0].sets.items()))
    # Neither the first occurrence nor the gold one, so no guess would find it.
    row = own.rows[0] | {"passage": f"{TWICE} Ada ran.", "answers": [{"text": "Ada", "start": 50, "end": 53}]}
    evaluated = results.Scored(own.summary | {"settings": {"reader": "span"}}, [row])
    page.write([dataclasses.replace(runs[0], sets={key: evaluated})], [], tmp_path / "r.html")
    (tab := open_page(tmp_path / "r.html")).select_option("[name=outcome]", "all")
    assert marks(tab.locator(".passage")) == [["gold", "Ada", 36], ["said", "Ada", 50]]
    assert "guess" not in tab.inner_text("#errors")


def test_only_a_gold_answer_that_the_passage_lacks_is_said_to_be_absent(tab):
    assert "Gold: “the harbour master”, “O'Hara”, “Bo” (not in the passage)" in card(tab, "case").inner_text()
    gold = card(tab, "case").locator(".passage").first.locator(".gold").all_text_contents()
    assert gold == ["The harbour\nmaster", "O’Hara"]


def test_the_audit_marks_whole_words_and_says_what_else_it_counted(open_page, audit):
    tab = open_page(audit)
    assert [marks(card(tab, id).locator(".passage"))[1:2] for id in ("both", "case", "inside")] == [
        [["gold said", "Al", 6]],
        [["gold said", "AL", 5]],
        [],
    ]
    assert "not in the passage" not in card(tab, "case").inner_text()
    assert [id for id in ("both", "inside") if "start of a longer word" in card(tab, id).inner_text()] == ["inside"]
    assert "The probe that solves most is semantic-overlap, with 75.0%" in tab.inner_text(".lead")


def test_one_right_and_the_other_wrong_has_its_filters(tab):
    assert tab.locator("[name=a] :checked").inner_text().startswith(LONG_NAME)
    for outcome, count in (("one", 21), ("only_b", 20), ("only_a", 1)):
        tab.select_option("[name=outcome]", outcome)
        assert tab.inner_text("#count") == f"{count} of 40 questions."
    assert card(tab, "far").count() == 1


def test_marks_that_are_far_apart_are_both_in_sight_and_the_rest_unfolds(tab):
    passage = card(tab, "far").locator(".passage").last
    frame, boxes = passage.bounding_box(), [mark.bounding_box() for mark in passage.locator("mark").all()]
    assert [frame["y"] < box["y"] < frame["y"] + frame["height"] < frame["y"] + 300 for box in boxes] == [True] * 2
    for _ in range(2):
        passage.get_by_role("button").first.click()
    assert passage.text_content() == CASES["far"][0]


def test_multircs_numbering_is_set_and_other_tags_stay_text(tab):
    shown = card(tab, "multirc").locator(".passage").first
    assert shown.locator("mark").inner_text() == "Bo"
    assert shown.inner_text().split() == "Sent 1: Ada <i>ran</i>. Sent 2: Bo sat.".split()
    first, second = (each.bounding_box() for each in shown.locator(".number").all())
    assert first["x"] == second["x"] and first["y"] < second["y"]


def test_search_finds_any_latin_letter_by_plain_ones(tab):
    for typed, hit in (("of tromso", "of Tromsø"), ("lukasz", "Łukasz"), ("aesop", "Æsop"), ("STRASSE", "Straße")):
        tab.fill("[name=search]", typed)
        assert tab.inner_text("#count") == "1 of 40 questions." and tab.text_content(".passage .hit") == hit
    tab.fill("[name=search]", "Ałso, àda")
    assert tab.inner_text("#count") == "2 of 40 questions."


def test_show_more_outlives_a_reload(tab):
    tab.click("#more")
    tab.reload()
    assert (tab.locator("article").count(), tab.input_value("[name=outcome]")) == (30, "all")
    tab.select_option("[name=kind]", "single_span")
    assert tab.locator("article").count() == 15


def test_a_short_stage_shows_every_update_and_a_mean_names_its_steps(tab):
    chart, read = tab.locator("#curves svg[role=img]"), []
    for _ in range(37):
        chart.dispatch_event("keydown", {"key": "ArrowRight"})
        read.append(tab.text_content("output"))
    assert read == [
        *(f"Loss at step {n}: {n} (seed 0)" for n in range(1, 37)),
        "Loss over steps 37 to 46: 5.5 (seed 0)",
    ]


def test_a_tap_reads_a_curve(tab, report):
    with tab.context.browser.new_context(offline=True, has_touch=True) as phone:
        (touched := phone.new_page()).goto(report.as_uri())
        touched.tap("#curves svg[role=img]")
        assert re.fullmatch(r"Loss .* \d+: [\d.]+ \(seed 0\)", touched.inner_text("output"))


def test_long_names_do_not_widen_the_page_on_a_phone(tab):
    tab.set_viewport_size({"width": 375, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_both_pages_can_be_read_in_both_themes(open_page, tab, audit):
    for each in (tab, open_page(audit)):
        for scheme in ("light", "dark"):
            each.emulate_media(color_scheme=scheme)
            assert (brightness(each, "tbody th") < 0.1, hard_to_read(each)) == (scheme == "dark", [])


def test_one_baseline_of_a_reader_and_of_another_system_is_called_one(open_page, runs, tmp_path):
    baseline = dataclasses.replace(runs[0], setup="baseline", path=runs[0].path / "baseline")
    page.write([baseline, *runs], [], tmp_path / "r.html")
    tab = open_page(tmp_path / "r.html")
    assert "of 4 differences from baseline is significant" in tab.inner_text(".lead")
    assert tab.inner_text(".baseline") == "The baseline is baseline."


def test_a_system_without_curves_takes_no_line_style(open_page, runs, tmp_path):
    evaluated = dataclasses.replace(runs[1], reader="tase")
    page.write([evaluated, runs[0]], [], tmp_path / "r.html")
    line = open_page(tmp_path / "r.html").locator("#curves polyline").first
    assert line.get_attribute("stroke-dasharray") == "none"
