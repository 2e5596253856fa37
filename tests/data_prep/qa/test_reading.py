import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import data_prep
from data_prep import Answer, InputError
from data_prep.common.tally import Tally
from data_prep.qa import offsets, squad
from tests.helpers import SAMPLES, qa, write_qa


@pytest.mark.parametrize(
    ("passage", "given", "expected", "notes"),
    [
        ("  Ada ran.", ("Ada", 2), Answer("Ada", 2), []),
        ("Bo saw Bo.", ("Bo", 7), Answer("Bo", 7), []),
        ("🎻🎻 Ida ran", ("Ida", 5), Answer("Ida", 3), ["wrong_offsets_repaired"]),
        ("Bo\r\nsaw\r\nBo", ("Bo", 7), Answer("Bo", 9), ["wrong_offsets_repaired"]),
        ("Bo saw Bo.", ("Bo", 900), Answer("Bo", 7), ["wrong_offsets_repaired"]),
        ("Bo saw Bo.", ("Bo", -1), Answer("Bo", 0), ["missing_offsets_found"]),
        ("Bo saw Bo", ("Bo", -2), Answer("Bo", 0), ["missing_offsets_found"]),
        ("North? No.", "No", Answer("No", 7), ["missing_offsets_found"]),
        ("Bo saw Bo.", ("Bo", "7"), Answer("Bo", 7), []),
        ("Bo saw Bo.", ("Bo", 7.0), Answer("Bo", 7), []),
        ("Bo saw Bo.", (" Bo", 6), Answer("Bo", 7), ["answers_trimmed_of_spaces"]),
        ("Bo ran.", ("Ada", 0), Answer("Ada", None), ["answers_not_in_passage"]),
        ("In 2012, 12 left.", ("12", 4), Answer("12", 9), ["wrong_offsets_repaired"]),
        ("In 2012, 1.5 left.", "1", Answer("1", None), ["answers_not_in_passage"]),
        ("The 12th.", "12", Answer("12", 4), ["missing_offsets_found"]),
    ],
)
def test_offsets_are_checked_and_repairs_counted(tmp_path, passage, given, expected, notes):
    found = data_prep.read(write_qa(tmp_path / "a.json", (passage, qa("1", given))))
    assert (found[0].passage, found[0].answers, list(found.notes)) == (passage, (expected,), notes)


def test_a_repair_names_the_file_the_id_and_both_strings(tmp_path, caplog):
    data_prep.read(write_qa(tmp_path / "a.json", ("🎻🎻 Ida ran", qa("q7", ("Ida", 5)))))
    assert all(part in caplog.text for part in ("a.json", "q7", "'Ida'", "'a r'"))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab 🎻\n", max_size=20), st.text("ab 🎻", max_size=3), st.none() | st.integers(-5, 30))
def test_a_located_answer_is_at_its_offset(passage, text, start):
    found = offsets.locate(Answer(text, start), passage, "", Tally())
    if found.start is None:
        assert not text.strip() or text.strip() not in passage
    else:
        assert passage[found.start : found.start + len(found.text)] == text.strip()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab ", max_size=20), st.text("ab", min_size=1, max_size=2), st.integers(0, 25))
def test_a_repair_takes_the_best_of_all_occurrences(passage, text, given):
    def rank(at):
        return (
            at != given,
            offsets.splits_word(passage, at) or offsets.splits_word(passage, at + len(text)),
            abs(at - given),
        )

    best = min((at for at in range(len(passage)) if passage.startswith(text, at)), key=rank, default=None)
    assert offsets.locate(Answer(text, given), passage, "", Tally()).start == best


@pytest.mark.parametrize(("nested", "mode"), [(0, "parts"), (3, "parts"), (5, None), (7, "alternatives")])
def test_the_answer_mode_follows_the_data_or_is_asked_for(tmp_path, nested, mode):
    questions = [qa(str(i), "Ada", "Ada Lee" if i < nested else "Bo") for i in range(10)]
    path = write_qa(tmp_path / "a.json", ("Ada Lee met Bo.", *questions))
    if mode:
        assert data_prep.read(path).answer_mode == mode
    else:
        with pytest.raises(InputError, match="--answers parts"):
            data_prep.read(path)
    assert data_prep.read(path, answers="alternatives").answer_mode == "alternatives"


def test_files_of_different_modes_are_not_mixed(tmp_path):
    parts = write_qa(tmp_path / "a.json", ("Ada Lee met Bo.", qa("1", "Ada", "Bo")))
    alternatives = write_qa(tmp_path / "b.json", ("Ada Lee met Bo.", qa("2", "Ada", "Ada Lee")))
    with pytest.raises(InputError, match=r"parts in .*a\.json, but alternatives in .*b\.json"):
        data_prep.prepare([parts, alternatives], "both", data_dir=tmp_path)


def test_repeated_ids_are_kept_and_named(tmp_path, caplog):
    questions = (qa("x", "Bo", question="First?"), qa("x", "Bo", question="Second?"), qa("y", "Bo", question="First?"))
    found = data_prep.read(write_qa(tmp_path / "a.json", ("Bo ran.", *questions)))
    assert [e.id for e in found] == ["x", "x", "y"]
    assert found.notes["repeated_ids"] == 1
    assert "'First?' and 'Second?'" in caplog.text


def test_missing_ids_come_from_content(tmp_path):
    one, two = {"question": "Who?"}, {"question": "What?"}
    forward = data_prep.read(write_qa(tmp_path / "a.json", ("Bo ran.", one, two)))
    backward = data_prep.read(write_qa(tmp_path / "b.json", ("Bo ran.", two, one)))
    assert forward[0].id == backward[1].id != forward[1].id


def test_hidden_answers_differ_from_no_answer(tmp_path):
    questions = {"id": 1, "question": "Who?"}, qa(2) | {"is_impossible": True}
    found = data_prep.read(write_qa(tmp_path / "a.json", ("Bo ran.", *questions)))
    assert [(e.id, e.answers) for e in found] == [("1", None), ("2", ())]


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    clean = SAMPLES / "questions-test.json"
    (tmp_path / "a.json").write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n"))
    assert data_prep.read(tmp_path / "a.json").examples == data_prep.read(clean).examples


def test_the_layout_written_reads_back(tmp_path):
    original = data_prep.read(SAMPLES / "questions-train.json")
    (tmp_path / "a.json").write_text(json.dumps(squad.to_json(original)))
    assert data_prep.read(tmp_path / "a.json").examples == original.examples
    assert not original.notes


def wrapped(question):
    return json.dumps({"data": [{"paragraphs": [{"context": "Bo ran.", "qas": [question]}]}]}).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'{"data": [\n}', "line 2, column 1"),
        ('{"data": []}'.encode("utf-16-le"), "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"a": 1}', "layout"),
        (b'{"data": []}', "no questions"),
        (b'{"data": [7]}', r"data\[0\]: expected an object"),
        (wrapped({"id": "q7"}), r'qas\[0\] \(id q7\): "question" is missing'),
        (wrapped({"question": ["Who?"]}), '"question" must be text'),
        (wrapped({"question": "Who?", "answers": [["Bo"]]}), '"answers" must be text'),
        (wrapped(qa("q7", ("Bo", 0.5))), "whole number"),
        (wrapped(qa("q7", "\ud83c")), "q7.*lone surrogate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_the_place(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        data_prep.read(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("file", "questions", "ids", "several", "mode", "wrong_offsets"),
    [
        ("quoref/quoref-dev-v0.1.json", 2418, 2418, 221, "parts", 50),
        ("quoref/quoref-train-part.json", 2186, 2186, 204, "parts", 0),
        ("quoref/quoref-test-questions-v0.1.json", 2537, 2537, 0, "parts", 0),
        ("challenge/challenging.json", 200, 198, 4, "parts", 169),
        ("contrast/quoref_test_perturbations_20191206_merged.json", 700, 698, 134, "parts", 0),
        ("contrast/quoref_original_subset_20191206_merged.json", 415, 415, 29, "parts", 7),
        ("multirc/dev.json", 389, 389, 68, "parts", 0),
    ],
)
def test_real_files(shared, file, questions, ids, several, mode, wrong_offsets):
    found = data_prep.read(shared / "data" / file).summary()
    assert (found["questions"], found["ids"], found["several_answers"]) == (questions, ids, several)
    assert found["answer_mode"] == mode
    wrong = ("wrong_offsets_repaired", "missing_offsets_found", "answers_not_in_passage")
    assert sum(found["notes"].get(reason, 0) for reason in wrong) == wrong_offsets


def test_squad_has_alternatives(shared):
    found = data_prep.read(shared / "data/squad/dev-v1.1.json")
    assert (len(found), found.answer_mode) == (10570, "alternatives")
