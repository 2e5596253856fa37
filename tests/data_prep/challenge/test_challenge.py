import dataclasses
import json
import random

import pytest

import data_prep
from data_prep.challenge import guideline
from data_prep.example import Answer, Example
from tests.data_prep.challenge.browsing import PASSAGE, compose, drag, save, select
from tests.helpers import example, python, qa, write_qa


def test_from_writing_questions_to_records(cli, open_page, tmp_path):
    source = write_qa(tmp_path / "passages.json", (PASSAGE,), ("Nothing is asked about this.",))
    cli("challenge", "page", source, "--annotator", "Zoë <b>", "--out", tmp_path / "write.html")
    tab = open_page(tmp_path / "write.html")
    tab.on("dialog", lambda dialog: dialog.accept())
    assert tab.text_content("#passage") == PASSAGE and tab.evaluate("window.ran") is None

    assert compose(tab, " They ", ["harles Babbag", "Ada Byron"], "Who talked until dawn? 🌅") == []
    tab.click("#keep")
    assert compose(tab, "The inventor", ["her"], "Who is her?") == list(guideline.RULES)
    assert tab.inner_text("#keep") == "Add question anyway"
    tab.click("#keep")
    tab.locator("#passage .pronoun", has_text="She").click()
    tab.click("#set-anaphor")
    tab.fill("#question", "Who rote")

    write_qa(source, (PASSAGE,), ("Nothing is asked about this.",), ("A passage that is added later.",))
    cli("challenge", "page", source, "--annotator", "Zoë <b>", "--out", tmp_path / "write.html")
    tab.reload()
    assert tab.locator("#written li").count() == 2 and tab.input_value("#question") == "Who rote"
    select(tab, "Ada Byron")
    tab.click("#add-answer")
    tab.click("#keep")
    earlier = save(tab, tmp_path / "earlier.json")
    tab.locator("#written li").nth(2).get_by_text("Edit").click()
    tab.fill("#question", "Who wrote a <i>letter</i>?")
    tab.locator("#written li").nth(1).get_by_text("Delete").click()
    tab.click("#keep")
    written = save(tab, tmp_path / "written.json")

    cli("challenge", "page", written, "--annotator=second", "--blind", "--out", tmp_path / "blind.html")
    tab = open_page(tmp_path / "blind.html")
    hidden = tab.evaluate("data.passages.flatMap((each) => each.questions)")
    assert [(each["answers"], each["anaphor"]) for each in hidden] == [([], None)] * 2
    for left in (1, 0):  # The second answer is given in a page made from the saved file.
        drag(tab, "Ada Byron")
        tab.click("#add-answer")
        tab.click("#keep")
        blind = save(tab, tmp_path / "blind.json")
        assert cli("challenge", "check", written, blind, "--json").json["problems"].get("not_answered_blind", 0) == left
        cli("challenge", "page", blind, "--annotator=second", "--blind", "--out", tmp_path / "blind.html")
        tab.reload()

    found = cli("challenge", "check", blind, written, "--out", tmp_path / "set.json", "--json").json
    assert found["problems"] == {"disagreement": 1} and found["without_anaphor"] == 0
    assert [found["agreement"][key] for key in ("questions", "em", "f1")] == [2, 50, 75]
    for path in (written, tmp_path / "set.json"):
        assert cli("prepare", path, "--name=mine", "--data-dir", tmp_path, "--json").json["notes"] == {}
        first, second = data_prep.read("mine", data_dir=tmp_path)
        ada, charles = (Answer(name, PASSAGE.index(name)) for name in ("Ada Byron", "Charles Babbage"))
        assert (first.passage, first.question, first.answers) == (PASSAGE, "Who talked until dawn? 🌅", (ada, charles))
        assert (second.question, second.answers) == ("Who wrote a <i>letter</i>?", (ada,))
        assert [e.anaphor[0] for e in (first, second)] == [PASSAGE.index("They"), PASSAGE.index("She")]
        assert first.id != second.id and first.id.startswith("zoë-b-")

    for files in ((written, earlier), (tmp_path / "set.json", written)):
        found = cli("challenge", "check", *files, "--json").json
        assert (found["problems"]["superseded"], found["questions"], found["agreement"]["questions"]) == (2, 2, 0)
    assert "saved work" in cli("challenge", "check", written, "--out", earlier, status=2).err


def test_the_editor_asks_before_it_drops_anything(cli, open_page, tmp_path):
    source = write_qa(tmp_path / "a.json", (PASSAGE, qa("1", "London"), qa("2", "dawn", question="When?")))
    cli("challenge", "page", source, "--annotator=a", "--out", tmp_path / "p.html")
    tab, asked = open_page(tmp_path / "p.html"), []
    tab.on("dialog", lambda dialog: asked.append(dialog.dismiss()))
    tab.get_by_text("Edit").first.click()
    tab.fill("#question", "Where did they meet?")
    for button in (tab.get_by_text("Edit").last, tab.locator("#cancel"), tab.locator("#save")):
        button.click()
    assert len(asked) == 3 and tab.input_value("#question") == "Where did they meet?"


def test_checking_never_changes_what_answers_mean(cli, tmp_path):
    squad = write_qa(tmp_path / "a.json", (PASSAGE, qa("1", "Ada", "Ada Byron")))
    assert "alternatives" in cli("challenge", "check", squad, status=2).err
    hidden = write_qa(tmp_path / "a.json", (PASSAGE, {"id": "1", "question": "Who?"}))
    cli("challenge", "check", hidden, "--out", tmp_path / "b.json")
    assert data_prep.read(tmp_path / "b.json")[0].answers is None


def test_the_page_and_the_check_judge_alike(cli, open_page, tmp_path):
    cli("challenge", "page", write_qa(tmp_path / "p.json", (PASSAGE,)), "--annotator=a", "--out", tmp_path / "p.html")
    analysis, chance = guideline.analyse([PASSAGE])[PASSAGE], random.Random(0)

    def span():
        first = chance.randrange(len(analysis.words) - 2)
        return analysis.words[first][0], analysis.words[first + chance.choice([0, 0, 1, 2])][1]

    drafts = [
        {
            "anaphor": span(),
            "answers": [span()],
            "unplaced": [],
            "text": chance.choice([str, str.upper])(PASSAGE[chance.randrange(200) :]),
        }
        for _ in range(400)
    ]
    judged = open_page(tmp_path / "p.html").evaluate("(all) => all.map((q) => judge(data.passages[0], q))", drafts)
    seen = set()
    for draft, verdicts in zip(drafts, judged, strict=True):
        answers = tuple(Answer(PASSAGE[start:end], start) for start, end in draft["answers"])
        broken = guideline.broken(Example("1", draft["text"], PASSAGE, answers, anaphor=draft["anaphor"]), analysis)
        assert broken == [rule for rule, verdict in verdicts.items() if verdict], draft
        seen.add(tuple(broken))
    assert len(seen) == 8


@pytest.mark.parametrize(
    ("anaphor", "answer", "question", "expected"),
    [
        ("She", "Ada Byron", "Who wrote?", []),
        ("The inventor", "Charles Babbage", "Who showed it?", []),
        ("They", "The inventor", "Who talked?", []),
        ("She", "Ada's mother", "Who wrote?", ["same_sentence"]),
        ("Ada's mother", "The inventor", "Who read it?", ["antecedent_not_more_informative"]),
        ("She", "Ada", "Who is ADA'S friend?", ["answer_in_question"]),
        ("She", "Ada", "Who went to Canada?", []),
        ("She", "Ada's", "Who wrote as Ada?", ["same_sentence", "answer_in_question"]),
        ("They", "Charles Babbage", "Who is Charles Babbage’s equal?", ["answer_in_question"]),
        ("They", "Charles Babbage", "Who talked, as Babbage did?", ["answer_in_question"]),
        ("They", "The inventor", "The talker was who?", []),
    ],
)
def test_the_guideline(anaphor, answer, question, expected):
    at = PASSAGE.index(anaphor)
    written = dataclasses.replace(example(PASSAGE, answer, question=question), anaphor=(at, at + len(anaphor)))
    assert guideline.broken(written, guideline.analyse([PASSAGE])[PASSAGE]) == expected


def test_ranking_wants_both_names_and_pronouns(cli, tmp_path):
    story = "John Smith met Mary Jones. He thanked her, and she thanked him. John Smith left in 1990."
    names = "Sources: " + ", ".join(f"{a} {b}" for a in ("Peter", "Anna", "James") for b in ("Brown", "Clark", "Hill"))
    passages = (names, qa("1", "Peter")), ("It rained, and it was cold.",), (story, qa("2", "Mary"))
    found = cli("challenge", "rank", write_qa(tmp_path / "a.json", *passages), "--top=2", "--out", tmp_path / "b.json")
    best, second = (article["paragraphs"][0] for article in json.loads((tmp_path / "b.json").read_text())["data"])
    assert best == {"context": story, "qas": [], "entities": 2, "pronouns": 4} and second["context"] == names
    assert "2 of 3 passages" in found.out


def test_checking_the_papers_set(cli, shared, tmp_path):
    command = "challenge", "check", shared / "data/challenge/challenging.json", "--out", tmp_path / "set.json", "--json"
    found = cli(*command, "--reference", shared / "data/quoref/quoref-dev-v0.1.json").json
    assert found["problems"] | {"answer_cuts_a_word": None} == {
        "answer_cuts_a_word": None,
        "wrong_offset": 160,
        "id_in_reference": 62,
        "copy_of_reference": 35,
        "answer_not_in_passage": 18,
        "answer_spelt_otherwise": 9,
        "answer_in_question": 4,
        "repeated_id": 2,
        "repeated_question": 1,
    }
    merged = data_prep.read(tmp_path / "set.json")
    assert len({each.id for each in merged}) == 199 and merged.notes == {"answers_not_in_passage": 18}
    cli(*command, "--strict")
    assert data_prep.read(tmp_path / "set.json").notes == {}


def test_findings_are_shown_on_a_terminal_that_knows_only_ascii(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    written = write_qa(tmp_path / "a.json", ("Zoë left.", qa("1", ("Zoë", 3))))
    assert r"'Zo\xeb' is given at 3" in python("-m", "corefqa_jax", "challenge", "check", written)
