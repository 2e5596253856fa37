"""The annotation page loses no work, brings none back, and needs no mouse."""

import contextlib
import json
import os
import random
import signal
import threading
import time

import pytest

import data_prep
from data_prep.challenge import guideline
from tests.data_prep.challenge.browsing import PASSAGE, answer, compose, listed, save, write
from tests.helpers import example, qa, write_qa

ASKED = qa("1", "London", question="Where?"), qa("2", "dawn", question="When?")
OTHER = "Bo left. He ran.", qa("3", "Bo", question="Who ran?")


@pytest.fixture
def page_of(cli, open_page, tmp_path):
    def make(source, *flags):
        cli("challenge", "page", source, "--annotator=a", *flags, "--out", tmp_path / "page.html")
        tab = open_page(tmp_path / "page.html")
        tab.on("dialog", lambda dialog: dialog.accept())
        return tab

    return make


def test_a_deleted_question_stays_deleted_and_a_later_file_is_not_overruled(page_of, tmp_path):
    source = write_qa(tmp_path / "passages.json", (PASSAGE,))
    write(tab := page_of(source), "Who wrote?")
    first = save(tab, tmp_path / "first.json")
    (tab := page_of(first)).get_by_text("Delete").click()
    second = save(tab, tmp_path / "second.json")
    assert [listed(page_of(each)) for each in (second, first, source)] == [[]] * 3

    write(tab := page_of(second), "Who rote?")
    third = save(tab, tmp_path / "third.json")
    write(tab, "Who is not yet in a file?")
    third.write_text(third.read_text().replace("Who rote?", "Who wrote?"))
    assert listed(page_of(third)) == ["Who wrote? Ada Byron", "Who is not yet in a file? Ada Byron"]


def test_work_that_the_first_release_stored_is_found(page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, *ASKED)))
    tab.evaluate(
        """() => {
          const [{ first_release_key, questions }] = data.passages;
          const draft = { ...questions[1], text: "When, then?", place: 0 };
          localStorage.clear();
          put(first_release_key, { questions: questions.slice(1), draft, saved: false });
        }"""
    )
    tab.reload()
    assert (listed(tab), tab.input_value("#question"), tab.inner_text("#keep")) == (
        ["When? dawn"],
        "When, then?",
        "Keep changes",
    )


@contextlib.contextmanager
def stalled(browser):
    """Lets Chromium's main process run for only a millisecond at a time, while its pages run freely."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    [main] = (each["id"] for each in processes if each["type"] == "browser")
    ended, chance = threading.Event(), random.Random(0)

    def stall():
        while not ended.is_set():
            os.kill(main, signal.SIGSTOP)
            time.sleep(0.03)
            os.kill(main, signal.SIGCONT)
            time.sleep(chance.uniform(0, 0.002))

    (thread := threading.Thread(target=stall)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@pytest.mark.slow
def test_kept_work_is_found_when_the_browser_is_busy(page_of, tmp_path, request):
    if request.config.getoption("firefox"):
        pytest.skip("the race between opening a file and its storage is Chromium's")
    write(tab := page_of(write_qa(tmp_path / "a.json", (PASSAGE,))), "Who wrote?")
    address, found = tab.url, []
    with stalled(tab.context.browser):
        for _ in range(60):
            tab.goto("about:blank")
            tab.goto(address)
            found += listed(tab)
    assert found == ["Who wrote? Ada Byron"] * 60


def test_blind_answers_outlive_a_change_to_another_question(page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, *ASKED)), "--blind")
    answer(tab, "London")
    answer(tab, "dawn")
    changed = write_qa(tmp_path / "a.json", (PASSAGE, qa("1", "Ada", question="Who?"), ASKED[1]))
    assert listed(page_of(changed, "--blind")) == ["Who?", "When? dawn"]


def test_a_blind_page_skips_withdraws_and_goes_on_to_the_next_passage(page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, *ASKED), OTHER), "--blind")
    tab.click("#skip")
    answer(tab, "dawn")
    assert tab.input_value("#question") == "Who ran?"
    answer(tab, "Bo")
    assert tab.input_value("#question") == "Where?"
    tab.get_by_text("Withdraw").click()
    assert [each.answer_texts for each in data_prep.read(save(tab, tmp_path / "b.json"))] == [[], [], ["Bo"]]


def test_work_is_called_safe_only_once_its_file_has_been_read_back(page_of, tmp_path):
    write(tab := page_of(write_qa(tmp_path / "a.json", (PASSAGE,))), "Who wrote?")
    saved = save(tab, tmp_path / "saved.json")
    assert "sent to your downloads" in tab.inner_text("#progress") and "saved" not in tab.inner_text("#progress")
    tab.set_input_files("#saved-file", tmp_path / "a.json")
    tab.get_by_text("a.json is not your work as it is now").wait_for()
    tab.set_input_files("#saved-file", saved)
    tab.get_by_text("all in the file that you checked").wait_for()
    write(tab, "Who else?")
    tab.evaluate("() => { URL.createObjectURL = () => { throw new Error('no room'); }; }")
    tab.click("#save")
    assert "failed (no room)" in tab.inner_text("#problem") and "not yet in a file" in tab.inner_text("#progress")


def test_warnings_say_what_is_wrong(page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE,), OTHER))
    assert compose(tab, "She", ["Ada Byron"], "Who is Byron's pen?") == ["answer_in_question"]
    assert tab.inner_text("#rules .broken").startswith("The question gives away the answer")
    tab.fill("#question", "who  ran")
    assert tab.inner_text("#rules .broken") == "A question on passage 2 already has this wording"


def test_edit_brings_its_form_into_view(page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, *(qa(str(n), "dawn", question=f"{n}?") for n in range(30)))))
    tab.get_by_text("Edit").last.click()
    assert 0 <= tab.locator("#question").bounding_box()["y"] < 800
    assert tab.evaluate("[document.activeElement.id, document.activeElement.value]") == ["question", "29?"]


def test_both_pages_work_by_keyboard_alone(page_of, tmp_path):
    def press(tab, *keys):
        for key in keys:
            tab.keyboard.press(key)

    def tab_to(tab, element):
        for _ in range(12):
            if tab.evaluate("document.activeElement.id") == element:
                return
            press(tab, "Tab")
        pytest.fail(f"Tab never reaches {element}.")

    tab_to(tab := page_of(write_qa(tmp_path / "a.json", ("🎻 Ada Byron sang. She left.",))), "passage")
    press(tab, "ArrowRight", "Shift+ArrowRight", "a", "ArrowDown", "r")
    tab_to(tab, "question")
    tab.keyboard.type("Who left?")
    press(tab, "Control+Enter")
    [written] = data_prep.read(saved := save(tab, tmp_path / "b.json"))
    assert (written.question, written.answer_texts, written.anaphor) == ("Who left?", ["Ada Byron"], (18, 21))
    tab_to(tab := page_of(saved, "--blind"), "passage")
    press(tab, "ArrowRight", "ArrowRight", "a", "Control+Enter")
    assert listed(tab) == ["Who left? Byron"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_blank_in_one_file_hides_no_answer_in_another(cli, tmp_path, order):
    def answers(name, *qas):
        path = write_qa(tmp_path / name, (PASSAGE, *qas))
        path.write_text(json.dumps({"annotator": "b", "blind": True} | json.loads(path.read_text())))
        return path

    blanks = [{"id": each["id"], "question": each["question"]} for each in (*ASKED, qa("4", "Ada"))]
    files = [answers("1.json", ASKED[0], *blanks[1:]), answers("2.json", blanks[0], ASKED[1], blanks[2])][::order]
    found = cli(
        "challenge", "check", write_qa(tmp_path / "a.json", (PASSAGE, *ASKED, qa("4", "Ada"))), *files, "--json"
    ).json
    assert (found["agreement"]["questions"], found["agreement"]["em"], found["problems"]["not_answered_blind"]) == (
        2,
        100,
        1,
    )


def test_saving_keeps_changes_that_are_older_than_another_browsers_file(page_of, tmp_path):
    source = write_qa(tmp_path / "a.json", (PASSAGE, *ASKED))
    write(tab := page_of(source), "Who wrote?")
    tab.get_by_text("Delete").first.click()
    source.write_text(
        json.dumps({"annotator": "a", "saved_at": tab.evaluate("Date.now() + 5")} | json.loads(source.read_text()))
    )
    save(tab := page_of(source), tmp_path / "b.json")
    assert listed(tab) == ["When? dawn", "Who wrote? Ada Byron"]


def test_a_merged_file_overrules_only_those_whose_work_went_into_it(cli, page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, *ASKED)))
    write(tab, "Who is Ada Byron?")
    own = save(tab, tmp_path / "own.json")
    (other := tmp_path / "other.json").write_text(own.read_text().replace('"annotator": "a"', '"annotator": "b"'))
    for saved, count in ((own, 2), (other, 3)):
        cli("challenge", "check", saved, "--strict", "--out", tmp_path / "merged.json")
        assert len(listed(page_of(tmp_path / "merged.json"))) == count


def test_questions_that_share_an_id_stay_two(page_of, tmp_path):
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, ASKED[0], ASKED[1] | {"id": "1"})))
    tab.get_by_text("Delete").first.click()
    assert listed(tab) == ["When? dawn"]


@pytest.mark.parametrize(
    ("question", "answer", "gives"),
    [("What did Gogh see?", "Vincent van Gogh", True), ("Who played?", "The Who", False)],
)
def test_particles_and_question_words_are_no_part_of_a_name(question, answer, gives):
    assert bool(guideline.broken(example(answer, answer, question=question), None)) == gives
