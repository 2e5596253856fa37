"""Inputs that could be read in a wrong way, with the right values. All are model-written."""

import json

import pytest

import corefqa_jax
import data_prep
from data_prep import InputError
from data_prep.datasets import abstention, splitting
from tests import helpers, layouts

PASSAGE = "Ada met Bo at the mill. The miller gave her the key."


@pytest.fixture
def file(tmp_path):
    def write(content, name="file"):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        return tmp_path / name

    return write


def squad(*qas, version=None, **paragraph):
    return {"version": version, "data": [{"paragraphs": [{"context": PASSAGE, "qas": list(qas), **paragraph}]}]}


@pytest.mark.parametrize("command", ["score", "compare", "prompts", "predict", "evaluate", "audit"])
def test_different_questions_with_one_id_are_refused(cli, file, tmp_path, command):
    gold = file(f"id,passage,question,answer\n7,{PASSAGE},Who got the key?,Ada\n7,{PASSAGE},Who gave it?,Bo\n")
    said, out = file({"7": "Bo"}, "said.json"), f"--out={tmp_path / 'out'}"
    arguments = {"score": [gold, said], "compare": [gold, said, said], "prompts": [gold, out], "audit": [gold, out]}
    assert "have one id (7)" in cli(command, *arguments.get(command, ["no-model", gold, out]), status=2).err


def test_a_question_without_an_id_counts_once_for_each_of_its_answers():
    rows = [{"question": "Who?", "context": PASSAGE, "answers": [answer]} for answer in ("Ada", "Bo")]
    assert corefqa_jax.score(rows, ["Ada", "Ada"])["f1"] == 50


@pytest.mark.parametrize(
    "table",
    [
        f"passage,question,answer1,answer2\n{PASSAGE},Who gave it?,Bo,The miller\n",
        f"passage,question,answer\n{PASSAGE},Who gave it?,Bo\n{PASSAGE},Who gave it?,The miller\n",
    ],
)
def test_a_column_or_a_row_for_each_answer_may_be_annotators(file, table):
    with pytest.raises(InputError, match="--answers parts or --answers alternatives"):
        corefqa_jax.score(file(table), ["Bo"])
    assert [corefqa_jax.score(file(table), ["Bo"], answers=mode)["f1"] for mode in ("parts", "alternatives")] == [
        50,
        100,
    ]


@pytest.mark.parametrize(
    ("content", "metric"),
    [
        (squad(helpers.qa("q", "Bo"), version="1.1"), "squad"),
        (squad(helpers.qa("q", "Bo"), version="v2.0"), "squad"),
        ([{"id": "5733be284776f41900661182", "question": "Who?", "context": PASSAGE, "answers": ["Bo"]}], "squad"),
        (squad(helpers.qa("q", "Bo"), version="1.0"), "quoref"),
        (squad(helpers.qa("q", "Bo"), version="1.1", context_id="c"), "quoref"),
        (squad(helpers.qa("q", "Ada", "Bo"), version="1.1"), "quoref"),
    ],
)
def test_squad_gets_its_own_metric_though_each_question_has_one_answer(file, content, metric):
    assert corefqa_jax.score(file(content), ["Bo"])["metric"] == metric


@pytest.mark.parametrize(
    ("content", "allowed"),
    [
        (lambda answers: squad(helpers.qa("a", "Bo"), helpers.qa("b", *answers), version="1.1"), False),
        (lambda answers: squad(helpers.qa("a", "Bo"), helpers.qa("b", *answers), context_id="c"), False),
        (lambda answers: squad(helpers.qa("a", "Bo"), helpers.qa("b", *answers), version="v2.0"), True),
        (lambda answers: squad(helpers.qa("a", "Bo"), helpers.qa("b", *answers)), None),
        (lambda answers: f"passage,question,answer\n{PASSAGE},Who?,Bo\n{PASSAGE},Why?,{''.join(answers)}\n", None),
    ],
)
def test_the_layout_says_whether_a_system_may_abstain_and_the_gold_does_not(cli, file, tmp_path, content, allowed):
    prompts = []
    for answers in (["Ada"], []):
        found = data_prep.read(path := file(content(answers)))
        assert abstention.of_set(found).allowed is abstention.of_set(data_prep.read(found[:1])).allowed is allowed
        prompts.append(cli("prompts", path, "--out", tmp_path / "prompts.jsonl", "--json").json["template"])
    assert prompts[0] == prompts[1] and ("unanswerable" in prompts[0]) is (allowed is not False)


def test_drops_validated_answers_count_in_every_form_of_the_set(file, tmp_path):
    def section(passage, key):
        validated = [{"spans": ["Ada", "Bo"]}, {"spans": ["Bo"]}]
        pair = {"question": "Who?", "query_id": key, "answer": {"spans": ["Bo"]}, "validated_answers": validated}
        return {"passage": passage, "qa_pairs": [pair]}

    path = file({"one": section(PASSAGE, "a"), "two": section("Bo sailed far away with Ada.", "b")})
    data_prep.prepare(path, "drop", data_dir=tmp_path)
    splitting.split(path, {"x": 0.5, "y": 0.5}, out=tmp_path)
    for source in (path, "drop", tmp_path / "x.json", list(data_prep.read(path))):
        for said, f1 in ((["Bo", "Ada"], 100), (["Bo"], 100), (["Ada"], 50)):
            assert corefqa_jax.score(source, {"a": said, "b": said}, data_dir=tmp_path)["f1"] == f1


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "times",
    [("2025-03-03T10:00:00+02:00", "2025-03-03T09:00:00Z"), ("2025-03-03T09:00:00Z", ""), ("9/3/2025", "10/3/2025")],
)
def test_label_studios_earliest_annotation_counts_in_any_order(file, order, times):
    marks = [
        [{"start": 0, "end": 3, "text": "Ada"}, {"start": 8, "end": 10, "text": "Bo"}],
        [{"start": 18, "end": 22, "text": "mill"}],
    ]
    made = list(enumerate(zip(times, marks, strict=True), 1))[::order]
    task = {"id": 1, "text": PASSAGE, "question": "Who met?"}
    flat = [task | {"answer": spans, "annotator": n, "annotation_id": n, "created_at": at} for n, (at, spans) in made]
    annotations = [{"id": n, "created_at": at, "result": [{"value": s} for s in spans]} for n, (at, spans) in made]
    for content in (flat, [{"id": 1, "data": task, "annotations": annotations}]):
        assert data_prep.read(file(content))[0].answer_texts == ["Ada", "Bo"]


@pytest.mark.parametrize("emoji_length", [1, 2])
def test_prodigys_tokens_settle_what_offsets_count(file, emoji_length):
    starts = [0, emoji_length + 1, emoji_length + 4]
    tokens = [
        {"text": text, "start": at, "end": at + size}
        for text, at, size in zip(["🎉", "Bo", "ran"], starts, [emoji_length, 2, 3], strict=True)
    ]
    row = {"text": "🎉 Bo ran", "question": "Who?", "tokens": tokens, "answer": "accept"}
    found = data_prep.read(
        file(
            layouts.lines(
                [row | {"spans": [{"start": starts[1], "end": starts[1] + 2, "token_start": 1, "token_end": 1}]}]
            )
        )
    )
    assert found[0].answers == (data_prep.Answer("Bo", 2),)


@pytest.mark.parametrize(("codec", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
@pytest.mark.parametrize(
    "passage",
    [
        "Zoë left.",
        "Zoë rief „Das macht Spaß“ und aß.",
        "Anna paid £5 – ½ of €10 – at 20°C ± 2™. " * 200,
        "Björn paid €5, said “enough” – and left the café at Inès’s word.",
    ],
)
def test_what_excel_and_notepad_save_is_read(cli, file, codec, name, passage):
    path = file(f'passage,question,answer\r\n"{passage}",Who left?,{passage.split()[0]}\r\n'.encode(codec))
    assert data_prep.read(path)[0].passage == passage and name in cli("inspect", path).err


def test_a_whole_word_shows_how_the_accents_were_read(cli, file):
    path = file("passage,question,answer\r\nZoë met André.,Who met him?,Zoë\r\n".encode("cp1252"))
    assert "Windows-1252, as in 'Zoë'" in cli("inspect", path).err


def test_a_table_in_another_script_is_not_read_as_windows_1252(file):
    table = "passage,question,answer\nАда встретила Бориса на мельнице и отдала ему ключ.,Кто отдал ключ?,Ада\n"
    with pytest.raises(InputError, match="not UTF-8"):
        data_prep.read(file(table.encode("cp1251")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("question,answer\nWho?,Bo\n", "header is found, but has no passage column.*--columns context=NAME "),
        ("Prompt,Excerpt\nWho?,Bo ran.\n", "'Prompt', 'Excerpt'.*question=NAME,context=NAME.*NAME is one of those"),
    ],
)
def test_a_header_that_will_not_do_is_shown(file, table, message):
    with pytest.raises(InputError, match=message):
        data_prep.read(file(table))


def test_inspect_gives_a_tables_lines_and_each_count_once(cli, file):
    done = cli("inspect", file(f"passage,question,answer\n\n{PASSAGE},Who?,Bo\n{PASSAGE},Why?,Zed\n"))
    assert 'line 4, "Why?": "Zed"' in done.out and (done.out + done.err).count("missing offsets found") == 1
