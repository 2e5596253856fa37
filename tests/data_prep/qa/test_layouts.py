import gzip
import json

import pytest

import corefqa_jax
import data_prep
from data_prep import Answer, InputError
from data_prep.datasets import inspection
from data_prep.qa import squad
from tests import layouts
from tests.layouts import FILES, QUESTIONS, annotation, task


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return data_prep.read(tmp_path / "file", **options)

    return read


def stated_mode(name):
    """A column or a row for each answer does not say whether they are parts."""
    return "parts" if name in ("table-long.csv", "table-wide.csv") else None


def contents(qa_set):
    return [(e.id.removeprefix("d=="), e.question, e.passage, [(a.text, a.start) for a in e.answers]) for e in qa_set]


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_questions_whatever_the_file_is_called(read, name):
    data = FILES[name]
    saved = [data, gzip.compress(data)]
    if "parquet" not in name:
        saved.append(b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n") + b"\r\n\r\n")
    for each in saved:
        found = read(each, answers=stated_mode(name))
        assert contents(found) == QUESTIONS
        assert found.answer_mode == ("alternatives" if "mrqa" in name else "parts")


@pytest.mark.parametrize("name", FILES)
def test_inspect_takes_no_layout_for_a_corpus(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    (found,) = inspection.inspect([tmp_path / name], answers=stated_mode(name))["files"]
    assert (found["questions"], found["passages"], found["answer_words"]) == (4, 2, {"median": 1, "longest": 1})


def test_inspect_names_the_layout_and_counts_repeats(tmp_path):
    (tmp_path / "a").write_bytes(layouts.lines([*layouts.ROWS, layouts.ROWS[0] | {"id": "5", "answers": ["Zed"]}]))
    (found,) = inspection.inspect([tmp_path / "a"])["files"]
    assert (found["layouts"], found["repeated_questions"], found["unextractable"]) == (["rows, in JSON Lines"], 1, 1)


def test_keys_may_be_in_any_case(read):
    data = FILES["squad.json"]
    for key in (b"data", b"paragraphs", b"context", b"qas", b"id", b"question", b"answers", b"text", b"answer_start"):
        data = data.replace(b'"%s":' % key, b'"%s ":' % key.replace(b"_", b" ").title())
    assert (contents(found := read(data)), found.notes) == (QUESTIONS, {})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, None),
        ({"answers": None}, None),
        ({"answers": {"text": [], "answer_start": []}}, ()),
        ({"answers": [{"text": "", "answer_start": -1}]}, ()),
        ({"answer": ""}, ()),
        ({"answer": "Bo", "is_impossible": "TRUE"}, ()),
        ({"answer": "Bo", "is_impossible": "false"}, (Answer("Bo", 0),)),
        ({"answer": 1990.0}, (Answer("1990", 10),)),
        ({"answer": 99}, (Answer("99", None),)),
        ({"answer": [{"start": 3, "end": 6}]}, (Answer("ran", 3),)),
    ],
)
def test_the_shapes_of_an_answer(read, given, expected):
    row = {"question": "Who?", "context": "Bo ran in 1990."}
    assert read([row | given, row | {"id": 2, "answer": "Bo"}])[0].answers == expected


@pytest.mark.parametrize("empty", [{"answer": ""}, {"answers": {"text": [], "answer_start": []}}, {"answers": []}])
def test_a_file_with_no_answer_at_all_hides_them_unless_it_says_otherwise(read, empty):
    row = {"question": "Who?", "context": "Bo ran.", **empty}
    assert read([row | {"is_impossible": False}])[0].answers is None
    impossible = read([row | {"is_impossible": True}])
    assert impossible[0].answers == read(squad.to_json(impossible))[0].answers == ()


def test_an_id_that_names_the_question_comes_before_a_bare_one(read):
    qa = {"id": "from SQuAD", "qid": "the scorer's", "question": "?", "answers": ["Bo"], "detected_answers": []}
    assert read({"context": "Bo", "qas": [qa]})[0].id == "the scorer's"
    assert read(b"Header,id,question_id,question,context\nx,0,1,Who?,Bo")[0].id == "1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"passage": "Another."}, "both 'context' and 'passage'"),
        ({"answer": "Bo", "answers": ["ran"]}, "both 'answers' and 'answer'"),
        ({"answers": {"text": ["Bo", "ran"], "answer_start": [3]}}, "2 answers, but 1 offset is given"),
        ({"answer": [{"start": 2, "end": 4}]}, "emoji"),
        ({"answer": [{"start": 2, "end": 40}]}, "no span"),
        ({"answer": True}, "must be text"),
        ({"is_impossible": "maybe"}, "true or false"),
    ],
)
def test_an_ambiguous_row_is_refused(read, given, message):
    with pytest.raises(InputError, match=rf"file, \[0\].*{message}"):
        read([{"question": "Who?", "context": "🎻 Bo ran.", **given}])


def test_a_key_given_twice_is_refused(read):
    with pytest.raises(InputError, match="'answer' is given twice"):
        read(b'{"question": "Who?", "context": "Bo met Ada.", "answer": "Bo", "answer": "Ada"}')


def test_joined_files_are_read_whole(read):
    assert len(read(FILES["squad.json"] * 2)) == 8


def test_a_bad_line_is_named(read):
    with pytest.raises(InputError, match="line 5, column 8"):
        read(FILES["rows.jsonl"] + b'{"id": }')


def test_drop_dates_numbers_and_validations(read):
    answers = [
        {"date": {"day": "", "month": "May", "year": "2014"}},
        {"number": "2"},
        {"number": "5"},
        {"number": "", "spans": [], "date": {}},
    ]
    qas = [{"question": "?", "query_id": i, "answer": a, "validated_answers": [a]} for i, a in enumerate(answers)]
    found = read({"p": {"passage": "In May 2014, 2.5 or 5 tons.", "qa_pairs": qas}})
    assert [e.answers for e in found] == [(Answer("May 2014", 3),), (Answer("2", None),), (Answer("5", 20),)]
    assert found.notes["questions_with_a_blank_answer_skipped"] == 1 and not any(e.other_answers for e in found)


def test_mrqa_takes_the_detected_place_and_keeps_aliases(read):
    qa = {"qid": "a", "question": "?", "answers": ["bo", "Robert"]}
    detected = [{"text": "Bo", "char_spans": [[7, 8]]}]
    (found,) = read({"context": "Bo saw Bo.", "qas": [qa | {"detected_answers": detected}]})
    assert found.answers == (Answer("Bo", 7), Answer("Robert", None))


def test_haystack_questions_asked_of_several_documents_stay_apart(read):
    qas = [{"id": 5, "question": "Who?", "answers": []}]
    found = read({"data": [{"paragraphs": [{"context": f"Text {n}", "document_id": n, "qas": qas}]} for n in (1, 2)]})
    assert [(e.id, e.document) for e in found] == [("5-1", "1"), ("5-2", "2")]


ADA, BO = ("Ada", 0), ("Bo", 8)


@pytest.mark.parametrize(
    ("annotations", "texts", "mode", "notes"),
    [
        ([annotation([BO, ADA])], ["Ada", "Bo"], "parts", []),
        ([annotation([ADA]), annotation([BO])], ["Ada", "Bo"], "alternatives", []),
        ([annotation([ADA, BO]), annotation([BO])], ["Ada", "Bo"], "parts", ["later_annotations_ignored"]),
        ([annotation([]), annotation([BO])], [], "parts", ["later_annotations_ignored"]),
        ([annotation([], was_cancelled=True), annotation([BO])], ["Bo"], "parts", ["cancelled_annotations_ignored"]),
        (
            [annotation([ADA]), annotation([BO], ground_truth=True)],
            ["Bo"],
            "parts",
            ["annotations_beside_the_ground_truth_ignored"],
        ),
    ],
)
def test_label_studio_annotations(read, annotations, texts, mode, notes):
    others = task(2, "Not yet?", "Ada met Bo."), task(3, "Whom?", "Ada met Bo.", annotation([BO]))
    found = read([task(1, "Who?", "Ada met Bo.", *annotations), *others])
    assert ([e.answer_texts for e in found], found.answer_mode) == ([texts, ["Bo"]], mode)
    assert set(found.notes) == {*notes, "tasks_without_an_annotation_skipped"}


def test_label_studios_exports_of_one_project_agree(read):
    nested = [task(1, "Who?", "Ada met Bo.", annotation([ADA]), annotation([BO])), task(2, "Not yet?", "Ada met Bo.")]
    header = ["id", "question", "text", "annotator", "annotation_id", "answer"]
    rows = [[1, "Who?", "Ada met Bo.", n, n, layouts.spans([span])] for n, span in enumerate((ADA, BO))]
    cells = [header, *rows, [2, "Not yet?", "Ada met Bo.", "", "", ""]]
    exports = nested, [dict(zip(header, row, strict=True)) for row in rows], layouts.table(cells)
    assert len({read(export).checksum for export in exports}) == 1


def test_label_studio_spans_with_other_labels_are_no_answers(read):
    marked = annotation([ADA, BO])
    first, second = marked["result"]
    second["to_name"] = "question"
    with pytest.raises(InputError, match="marked in both"):
        read([task(1, "Who?", "Ada met Bo.", marked)])
    second["value"]["labels"] = ["Anaphor"]
    found = read([task(1, "Who?", "Ada met Bo.", marked)])
    assert (found[0].answer_texts, found.notes) == (["Ada"], {"spans_not_labelled_answer_ignored": 1})
    first["value"]["labels"] = ["Antecedent"]
    with pytest.raises(InputError, match=r"labelled \['Anaphor', 'Antecedent'\]"):
        read([task(1, "Who?", "Ada met Bo.", marked)])


def test_label_studio_tasks_that_nobody_has_begun_are_unlabelled(read):
    assert read([task(1, "Who?", "Ada met Bo.")])[0].answers is None


QA_FILES = {
    "challenge/challenging.json": (200, 0),
    "contrast/quoref_original_subset_20191206_merged.json": (415, 0),
    "contrast/quoref_test_perturbations_20191206_merged.json": (700, 0),
    "layouts/drop_sample.json": (19, 0),
    "layouts/farm_answer-offset-wrong.json": (1, 0),
    "layouts/farm_answer-wrong.json": (1, 0),
    "layouts/farm_noanswer.json": (1, 1),
    "layouts/hf_flat_squad2_sample.json": (14, 6),
    "layouts/squad2_article_per_line.jsonl": (626, 333),
    "layouts/squad2_small.json": (626, 333),
    "multirc/dev.json": (389, 0),
    "multirc/multirc_dev_83-fixedIds.json": (395, 0),
    "quoref/quoref-dev-v0.1.json": (2418, 0),
    "quoref/quoref-train-part.json": (2186, 0),
    "squad/dev-v1.1.json": (10570, 0),
    "squad/train-sample-no-offsets.json": (4000, 0),
}


@pytest.mark.parametrize("name", QA_FILES)
def test_a_real_file_has_its_counts_and_its_own_answers_score_100(shared, name):
    found = data_prep.read(shared / "data" / name)
    assert (len(found), found.summary()["unanswerable"]) == QA_FILES[name]
    own = {e.id: e.answer_texts[: 1 if found.answer_mode == "alternatives" else None] for e in found}
    result = corefqa_jax.score(shared / "data" / name, own)
    assert (result["em"], result["f1"]) == (100, 100)


@pytest.mark.parametrize(
    ("name", "note"),
    [("farm_answer-offset-wrong.json", "wrong_offsets_repaired"), ("farm_answer-wrong.json", "answers_not_in_passage")],
)
def test_the_files_that_are_broken_on_purpose(shared, name, note):
    assert list(data_prep.read(shared / "data/layouts" / name).notes) == [note]


def test_quorefs_test_questions_are_read_with_their_answers_hidden(shared):
    found = data_prep.read(shared / "data/quoref/quoref-test-questions-v0.1.json")
    assert len(found) == found.summary()["unlabelled"] == 2537
