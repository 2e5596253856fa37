"""An answer goes to the question that was shown, and `check` keeps each person's last word."""

import json

import pytest

import data_prep
from data_prep.challenge import guideline
from tests import conftest
from tests.colours import brightness, hard_to_read
from tests.data_prep.challenge.browsing import PASSAGE, answer, compose, listed, save, select, write
from tests.helpers import example, qa, write_qa

ASKED = qa("1", "London", question="Where?"), qa("2", "dawn", question="When?"), qa("3", "doll", question="What?")


@pytest.fixture(scope="module")
def open_page(request, tmp_path_factory):
    """One browser serves the module. Each test has its own annotator, and so its own storage."""
    yield from conftest.open_page.__wrapped__(request, tmp_path_factory.mktemp("browser"))


@pytest.fixture
def source(tmp_path):
    return write_qa(tmp_path / "source.json", (PASSAGE, *ASKED))


@pytest.fixture
def page_of(cli, open_page, tmp_path):
    def make(source, *flags):
        cli("challenge", "page", source, "--annotator", tmp_path.name, *flags, "--out", tmp_path / "page.html")
        tab = open_page(tmp_path / "page.html")
        tab.on("dialog", lambda dialog: dialog.accept())
        return tab

    return make


@pytest.fixture
def checked(cli, tmp_path):
    """The result of `check`, which must account for all that it read, and each question that it wrote."""

    def check(*files):
        found = cli("challenge", "check", *files, "--out", tmp_path / "set.json", "--json").json
        assert found["read"] == found["questions"] + found["agreement"]["questions"] + sum(found["left_out"].values())
        return found, sorted(" ".join([e.question, *e.answer_texts]) for e in data_prep.read(tmp_path / "set.json"))

    return check


def in_another_browser(tab):
    tab.evaluate("localStorage.clear()")
    tab.reload()


def test_clear_and_withdraw_stay_on_their_question(page_of, source):
    (tab := page_of(source, "--blind")).click("#skip")
    select(tab, "Ada")
    tab.click("#add-answer")
    tab.click("#cancel")
    answer(tab, "London")
    assert listed(tab) == ["Where?", "When? London", "What?"]
    for button, text in (("Clear", "doll"), ("Withdraw", "dawn")):
        tab.get_by_label("Answer: When?").click()
        tab.get_by_text(button, exact=True).click()
        answer(tab, text)
        assert listed(tab) == ["Where?", f"When? {text}", "What?"]


def test_any_difference_in_wording_makes_another_blind_question(page_of, tmp_path):
    wordings = ["Who said: eat, Bo?", "Who said: eat Bo?", "Who has 🎻?", "Who has 🔬?"]
    asked = (qa(str(number), "Ada", question=text) for number, text in enumerate(wordings))
    tab = page_of(write_qa(tmp_path / "a.json", (PASSAGE, *asked)), "--blind")
    for text in (answers := ["London", "dawn", "doll", "engine"]):
        answer(tab, text)
    assert listed(tab) == list(map(" ".join, zip(wordings, answers, strict=True)))


def test_blind_answers_that_an_earlier_page_stored_are_found(page_of, source):
    (tab := page_of(source, "--blind")).evaluate(
        """() => {
          const [{ key, questions }] = data.passages, at = { answers: [[18, 21]] };
          const changes = { "“ where ”": { question: { ...questions[0], ...at }, state: "changed" } };
          put(key, { changes, draft: { ...questions[2], ...at, name: "“ what ”" } });
        }"""
    )
    tab.reload()
    tab.click("#keep")
    assert listed(tab) == ["Where? Ada", "When?", "What? Ada"]


def test_a_writers_later_save_wins_in_any_order(page_of, checked, source, tmp_path):
    write(tab := page_of(source), "Who rote?")
    older = save(tab, tmp_path / "older.json")
    tab.get_by_label("Delete: When?").click()
    tab.get_by_label("Edit: Who rote?").click()
    tab.fill("#question", "Who wrote?")
    tab.click("#keep")
    between = save(tab, tmp_path / "between.json")
    in_another_browser(tab)
    write(tab := page_of(between), "Who else?")
    newer = save(tab, tmp_path / "newer.json")
    standing = ["What? doll", "Where? London", "Who else? Ada Byron", "Who wrote? Ada Byron"]
    for files in ((older, newer), (newer, older)):
        found, questions = checked(*files)
        assert (questions, found["left_out"]) == (standing, {"superseded": 3, "deleted": 1})

    # Earlier pages did not record deletions, so the question may as well have been written in another browser.
    newer.write_text(json.dumps({k: v for k, v in json.loads(newer.read_text()).items() if k != "removed"}))
    found, questions = checked(older, newer)
    assert (questions, found["problems"]["only_in_an_older_save"]) == (sorted([*standing, "When? dawn"]), 1)


def test_a_later_blind_save_corrects_and_withdraws_but_its_blanks_do_not(page_of, checked, source, tmp_path):
    tab = page_of(source, "--blind")
    answer(tab, "London")
    saves = [save(tab, tmp_path / "first.json")]
    in_another_browser(tab)
    tab.click("#skip")
    answer(tab, "Ada")
    answer(tab, "engine")
    saves.append(save(tab, tmp_path / "second.json"))
    tab.get_by_label("Withdraw: What?").click()
    tab.get_by_label("Answer: When?").click()
    tab.get_by_label("Remove Ada").click()
    answer(tab, "dawn")
    saves.append(save(tab, tmp_path / "third.json"))
    for files in (saves, saves[::-1]):
        found, _ = checked(source, *files)
        assert [found["agreement"]["questions"], found["agreement"]["em"], found["without_second_answer"]] == [
            2,
            100,
            1,
        ]


def test_blind_answers_make_no_writing_page(cli, page_of, source, tmp_path):
    answers = save(page_of(source, "--blind"), tmp_path / "answers.json")
    refusal = cli("challenge", "page", answers, "--annotator=b", "--out", tmp_path / "b.html", status=2).err
    assert "add --blind" in refusal and not (tmp_path / "b.html").exists()


def test_a_name_is_given_away_whatever_small_words_it_has(page_of, source):
    cases = [
        ("Ludwig van Beethoven", "Beethoven", True),
        ("Andrea del Sarto", "Sarto", True),
        ("the composer Beethoven", "Beethoven", True),
        ("Ban Ki-moon", "Ban", True),
        ("Pliny the elder", "Pliny", True),
        ("Ada and her mother", "Ada", True),
        ("Apollo 11", "Apollo", True),
        ("Andrea del Sarto", "del Piero", False),
        ("Ada's mother", "Ada", False),
        ("the mayor of London", "London", False),
    ]
    asked = [(name, f"Who knew {word}?") for name, word, _ in cases]
    in_page = page_of(source).evaluate("(all) => all.map(([name, question]) => givesAway(question, name))", asked)
    in_check = [bool(guideline.broken(example(name, name, question=question), None)) for name, question in asked]
    assert in_page == in_check == [gives for *_, gives in cases]


def test_check_says_what_became_of_all_that_it_read(cli, page_of, tmp_path):
    answer(tab := page_of(write_qa(tmp_path / "a.json", (PASSAGE, *ASKED[:2])), "--blind"), "London")
    later = qa("4", "London", question="where?"), qa("5", "Paris", question="Whither?")
    files = write_qa(tmp_path / "a.json", (PASSAGE, *ASKED, *later)), save(tab, tmp_path / "b.json")
    *lines, account = cli("challenge", "check", *files, "--strict").out.splitlines()
    assert "Questions with no second answer, which may be the hardest: 3." in lines
    assert account == (
        "7 read: 3 questions; 1 second answer; 3 left out (repeated question: 1, not answered blind: 1, unfit: 1)."
    )


def test_an_answer_in_another_case_is_in_the_passage(page_of, checked, tmp_path):
    source = write_qa(tmp_path / "a.json", (PASSAGE, qa("1", ("the inventor", PASSAGE.index("The inventor")))))
    (tab := page_of(source)).get_by_text("Edit").click()
    assert tab.inner_text("#answers") == tab.inner_text("#passage .answer") == "The inventor"
    found, questions = checked(source, "--strict")
    assert (questions, found["problems"]) == (["Who? The inventor"], {"answer_spelt_otherwise": 1})


def test_saved_work_draws_no_warning_even_where_the_browser_keeps_nothing(page_of, source, tmp_path):
    def warnings():
        leaving = tab.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")
        return [leaving, "Save the file" in tab.inner_text("#trouble"), "not yet in" in tab.inner_text("#progress")]

    (tab := page_of(source)).evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    write(tab, "Who wrote?")
    assert warnings() == [True] * 3
    save(tab, tmp_path / "saved.json")
    assert warnings() == [False] * 3
    tab.get_by_label("Edit: Who wrote?").click()
    tab.click("#keep")
    assert warnings() == [False] * 3


def test_long_words_do_not_widen_the_page_on_a_phone(page_of, tmp_path):
    source = tmp_path / "a.json"
    source.write_text(
        json.dumps({"data": [{"title": "A_title" * 30, "paragraphs": [{"context": PASSAGE, "qas": []}]}]})
    )
    (tab := page_of(source, "--annotator", "name" * 20)).set_viewport_size({"width": 375, "height": 700})
    compose(tab, "She", ["</script><script>window.ran = 1</script>"], "Who?")
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_the_page_has_a_dark_theme(page_of, source):
    (tab := page_of(source)).emulate_media(color_scheme="dark")
    compose(tab, "She", ["London"], "Where did she go?")
    assert brightness(tab, "body") < 0.1 and hard_to_read(tab) == []


def test_a_phone_shows_all_of_a_long_question_with_its_passage(page_of, tmp_path):
    question = "Who is the person that " + "met the person that " * 8 + "ran?"
    source = write_qa(tmp_path / "a.json", (PASSAGE * 5, qa("1", "Ada", question=question)))
    tab = page_of(source, "--blind", "--annotator=Tom")
    with tab.context.browser.new_context(offline=True, has_touch=True, viewport={"width": 375, "height": 700}) as phone:
        (touched := phone.new_page()).goto(tab.url)
        box = touched.locator("#question")
        assert box.evaluate("(box) => box.scrollHeight - box.clientHeight") == 0
        assert box.bounding_box()["y"] + box.bounding_box()["height"] < 700
        clear, skip = (touched.locator(name).bounding_box() for name in ("#cancel", "#skip"))
        assert skip["y"] == clear["y"] or skip["y"] > clear["y"] + clear["height"] + 4


def test_edit_brings_the_answer_of_a_long_passage_into_view(page_of, tmp_path):
    passage = "It rained all day. " * 300 + "Then Bo came."
    tab = page_of(write_qa(tmp_path / "a.json", (passage, qa("1", ("Bo", passage.index("Bo"))))))
    tab.get_by_label("Edit: Who?").click()
    frame, mark = (tab.locator(name).bounding_box() for name in ("#passage", "#passage .answer"))
    assert frame["y"] < mark["y"] < frame["y"] + frame["height"]
