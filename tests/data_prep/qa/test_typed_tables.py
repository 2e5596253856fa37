"""The slips of someone who types questions into a spreadsheet."""

import csv
import random
import unicodedata

import pytest

import data_prep
from data_prep import InputError
from data_prep.qa import near_misses
from tests import helpers

PASSAGE = "Marta O’Neill sang “Low Tide” at Zoë’s with Grace and Wen in 1914–18. Will you, asked WILL of Clara Voss."


def table(tmp_path, *answers, header=("passage", "question", "answer")):
    with (tmp_path / "mine.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *((PASSAGE, f"Who {n}?", answer) for n, answer in enumerate(answers))])
    return tmp_path / "mine.csv"


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("Marta O'Neill", "Marta O’Neill"),
        ('"Low Tide"', "“Low Tide”"),
        ("clara\N{NO-BREAK SPACE} voss ", "Clara Voss"),
        ("1914-18", "1914–18"),
        ("Zoe\N{COMBINING DIAERESIS}", "Zoë"),
        ("grace; Marta O'Neill", "Grace; Marta O’Neill"),
    ],
)
def test_a_typed_answer_gives_what_a_copied_one_gives(tmp_path, typed, clean):
    found, expected = (data_prep.read(table(tmp_path, answer)) for answer in (typed, clean))
    assert list(found) == list(expected) and all(answer.start is not None for answer in found[0].answers)
    assert found.notes == expected.notes | {"answers_respelt_as_in_passage": 1}


def test_any_words_of_a_passage_are_found_however_they_are_typed():
    chance, plain = random.Random(0), str.maketrans("’“”–", '\'""-')
    for _ in range(200):
        start = chance.randrange(len(words := PASSAGE.split()))
        text = " ".join(words[start : start + chance.randint(1, 5)])
        typed = unicodedata.normalize(chance.choice(["NFC", "NFD"]), text.translate(plain).swapcase())
        assert text in near_misses.spellings(typed, PASSAGE)


def test_inspect_lists_every_answer_that_is_absent_with_its_cause(cli, tmp_path):
    causes = {
        "Geneva": "",
        "mart": "",
        "will": "the passage has 'Will' and 'WILL'",
        "Grace, Wen": "if these are several answers, give them as a list or, in a table, with semicolons between them",
        "Grace; Dunn; wen": "of its parts, the passage lacks 'Dunn'",
    }
    path = table(tmp_path, "Wen", *causes)
    [found] = cli("inspect", path, "--json").json["files"]
    assert {each["answer"]: each["cause"] for each in found["absent_answers"]} == causes
    assert '"Who 5?": "Grace; Dunn; wen" (of its parts' in cli("inspect", path).out


def test_a_json_sets_gold_answers_stay_as_its_official_scorer_has_them(cli, tmp_path):
    qa = {"id": "q", "question": "Who sang?", "answers": [{"text": "Marta O'Neill"}]}
    [found] = cli("inspect", helpers.write_qa(tmp_path / "set.json", (PASSAGE, qa)), "--json").json["files"]
    assert [(each["answer"], each["cause"]) for each in found["absent_answers"]] == [
        ("Marta O'Neill", "the passage has 'Marta O’Neill'")
    ]


def test_a_slip_in_columns_and_an_unknown_heading_of_answers_are_named(tmp_path, caplog):
    with pytest.raises(InputError, match="names 'Story txt', and the columns are 'Story text', 'Asked', 'answer'"):
        data_prep.read(
            table(tmp_path, "Wen", header=("Story text", "Asked", "answer")), columns="question=Asked,context=Story txt"
        )
    found = data_prep.read(table(tmp_path, "Wen", header=("passage", "question", "Correct answer")))
    assert found.notes["no_column_of_answers"] == 1 and "--columns answers=" in caplog.text


def test_a_line_above_the_header_may_use_one_of_its_names(tmp_path):
    path = table(tmp_path, "Wen", header=("Story", "Asked", "answer"))
    path.write_bytes(b"Story,The bakery\n" + path.read_bytes())
    assert data_prep.read(path, columns="question=Asked,context=Story")[0].answer_texts == ["Wen"]
