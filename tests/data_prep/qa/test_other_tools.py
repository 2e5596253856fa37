"""Files as other data sets and tools shape them."""

import json

import pytest

import data_prep
from data_prep import Answer, InputError
from tests import helpers, layouts

PASSAGE = "Ada met Ada's mother. Bo left."


def read(tmp_path, data, **options):
    (tmp_path / "file").write_bytes(data)
    return data_prep.read(tmp_path / "file", **options)


def test_gap_asks_about_its_pronoun_and_keeps_its_names_through_records_and_files(cli, tmp_path):
    found = read(tmp_path, layouts.GAP)
    assert [example.answer_texts for example in found] == [["Ida Lund"], ["Bo Lund"], []]
    assert found[0].question == "Then <ref> she </ref> left, and Ada waved to him." and found[0].anaphor == (43, 46)
    assert found[0].candidates == (Answer("Ida Lund", 4), Answer("Ada", 57)) and not any(
        e.is_unanswerable for e in found
    )
    data_prep.prepare(tmp_path / "file", "set", data_dir=tmp_path)
    data_prep.qa.squad.write(found, tmp_path / "copy.json")
    for copy in data_prep.read("set", data_dir=tmp_path), data_prep.read(tmp_path / "copy.json"):
        assert (copy.examples, copy.metric) == (found.examples, "gap")
    assert "Its metric is gap" in cli("inspect", tmp_path / "file").out


def test_a_row_where_neither_name_is_right_is_not_learnt_as_having_no_answer(tmp_path):
    tally = data_prep.common.tally.Tally()
    assert len(helpers.model_parts()[1].training_windows(read(tmp_path, layouts.GAP), tally)) == 2
    assert tally.counts["left_out_no_candidate_is_right"] == 1


def test_multispanqas_labels_are_parts(tmp_path):
    found = read(tmp_path, layouts.MULTISPANQA)
    assert found[0].answers == (Answer("Ada Lee", 0), Answer("Bo", 8), Answer("Cy", 15))
    assert (found[0].question, found.answer_mode, found.metric) == ("who ran", "parts", "multispanqa")
    with pytest.raises(InputError, match="each of the 7 words"):
        read(tmp_path, layouts.MULTISPANQA.replace(b'"B", "I", ', b""))


def test_prodigys_verdict_is_no_answer(tmp_path):
    spans = [{"start": 0, "end": 3, "label": "ANSWER"}, {"start": 22, "end": 24, "label": "ANAPHOR"}]
    rows = [{"text": PASSAGE, "question": v, "spans": spans, "answer": v} for v in ("reject", "accept", "ignore")]
    found = read(tmp_path, layouts.lines(rows))
    assert [(example.question, example.answer_texts) for example in found] == [("accept", ["Ada"])]
    assert found.notes["rejected_rows_skipped"] == found.notes["ignored_rows_skipped"] == 1


@pytest.mark.parametrize("word", ["CANNOTANSWER", "ANSWERNOTFOUND"])
def test_a_word_for_no_answer_is_none_unless_most_annotators_gave_one(tmp_path, word):
    given = [word], [word, "Bo"], [word, "Bo", "Bo left"]
    qas = [helpers.qa(str(number), *answers) for number, answers in enumerate(given)]
    found = data_prep.read(helpers.write_qa(tmp_path / "a.json", (f"{PASSAGE} {word}", *qas)))
    assert [example.answer_texts for example in found] == [[], [], ["Bo", "Bo left"]]


@pytest.mark.parametrize(
    ("before", "counted"),
    [("-\r\n" * 9, 18), ("-\n" * 9, 27), ("🎻" * 9, 18), ("é" * 9, 18), ("林" * 4, 12)],
    ids=["CRLF as one", "LF as two", "UTF-16 units", "UTF-8 bytes", "three bytes each"],
)
def test_an_offset_that_is_exact_by_another_count_beats_a_nearer_occurrence(tmp_path, before, counted):
    passage = before + " Bo," * 7
    path = helpers.write_qa(tmp_path / "a.json", (passage, helpers.qa("q", ("Bo", counted + 13))))
    expected = len(before) + 13 if not passage.startswith("Bo", counted + 13) else counted + 13
    assert data_prep.read(path)[0].answers == (Answer("Bo", expected),)


@pytest.mark.parametrize("blank", ["NaN", "n/a", "NA", "<NA>", "null", "#N/A", ""])
def test_a_missing_offset_may_be_spelt_as_tools_do(tmp_path, blank):
    rows = [["question", "context", "answer", "answer_start"], ["Who?", PASSAGE, "Bo", blank]]
    assert read(tmp_path, layouts.table(rows))[0].answers == (Answer("Bo", 22),)
    as_json = {"question": "Who?", "context": PASSAGE, "answers": {"text": ["Bo"], "answer_start": [float("nan")]}}
    assert read(tmp_path, json.dumps(as_json).encode())[0].answers == (Answer("Bo", 22),)


@pytest.mark.parametrize(("start", "mode"), [(0, "parts"), (8, "alternatives")])
def test_answers_are_alternatives_only_where_they_overlap(tmp_path, start, mode):
    qa = helpers.qa("q", ("Ada", start), ("Ada's mother", 8))
    assert data_prep.read(helpers.write_qa(tmp_path / "a.json", (PASSAGE, qa))).answer_mode == mode


@pytest.mark.parametrize("write", [layouts.table, lambda t: layouts.lines([dict(zip(*t, strict=True))])])
def test_columns_names_a_tables_own_and_the_refusal_shows_it(cli, tmp_path, write):
    data = write([["id", "key", "query", "review", "answer", "human spans"], [9, "k", "Who?", PASSAGE, "no", "Bo"]])
    with pytest.raises(InputError, match=r"(?s)(?=.*human spans)(?=.*--columns \S*context=NAME)"):
        read(tmp_path, data)
    found = read(tmp_path, data, columns="id=key, passage=Review,answers=human spans")
    assert (found[0].id, found[0].passage, found[0].answer_texts) == ("k", PASSAGE, ["Bo"])
    inspect = "inspect", tmp_path / "file", "--columns"
    assert "names 'spans', and the columns are" in cli(*inspect, "context=review,answers=spans", status=2).err
    assert "name each of" in cli(*inspect, "story review", status=2).err
