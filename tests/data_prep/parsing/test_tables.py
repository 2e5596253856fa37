import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import data_prep
from data_prep import InputError
from data_prep.common.tally import Tally
from data_prep.qa import loader
from tests import layouts

CLEAN = [("1", "Who ran?", "Bo, not Ada, ran.", ["Bo"]), ("2", "Who sat?", "Ada sat.", ["Ada"])]
BODY = '1,Who ran?,"Bo, not Ada, ran.",Bo\n2,Who sat?,Ada sat.,Ada\n'
HEADER = "id,question,passage,answer\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return data_prep.read(tmp_path / "a.csv")

    return read


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (" ID , Question:,PASSAGE\u00a0,Answer  Text\n" + BODY, None),
        ("My questions, draft 2,,\n,,,\n\n" + HEADER + BODY, "lines_above_the_header_skipped"),
        ("sep=,\n" + HEADER + BODY, "lines_above_the_header_skipped"),
        (HEADER + ",,,\n\n" + BODY + " , ,\n", None),
        ((HEADER + BODY).replace("\n", ",\n"), None),
        ((HEADER + BODY).replace("\n", "\r"), None),
        (HEADER + BODY.replace("\n2", f"\n{HEADER}2"), "repeated_headers_skipped"),
        ('id, question, passage, answer\n1, Who ran?, "Bo, not Ada, ran.", Bo\n2, Who sat?, Ada sat., Ada', None),
        (
            "|id|question|passage|answer|\n|:-|--|--|-:|\n|1|Who ran?|Bo, not Ada, ran.|Bo|\n|2|Who sat?|Ada sat.|Ada|",
            None,
        ),
        (HEADER.replace("\n", ",,title\n") + BODY.replace("\n", ",Bo,\n"), "cells_under_no_name_ignored"),
        ("," + HEADER + "".join(f"7,{line}\n" for line in BODY.splitlines()), None),
        (HEADER.replace("\n", ",Question #\n") + BODY.replace("\n", ",9\n"), "columns_ignored"),
    ],
)
def test_ordinary_variation_changes_nothing(read, text, note):
    found = read(text)
    assert [(e.id, e.question, e.passage, e.answer_texts) for e in found] == CLEAN
    assert set(found.notes) - {"missing_offsets_found"} == ({note} if note else set())


def test_unquoted_tsv_keeps_its_quotation_marks(read):
    passages = ['"Go, said Bo.', "Bo sat.", 'Bo said so."']
    found = read("question\tpassage\tanswer\n" + "".join(f"Who?\t{passage}\tBo\n" for passage in passages))
    assert [example.passage for example in found] == passages


def test_an_empty_answer_is_unanswerable_unless_all_are_empty(read):
    found = read(HEADER + BODY + "3,Who flew?,Ada sat.,\n")
    assert (found[2].answers, found.notes["blank_answers"]) == ((), 1)
    assert read(HEADER + "3,Who flew?,Ada sat.,\n")[0].answers is None


def test_an_answer_column_of_another_name_is_pointed_out(read, caplog):
    assert not read(HEADER.replace("answer", "solution") + BODY).labelled
    assert "'solution'" in caplog.text


@pytest.mark.parametrize("answer", ["[1]", "[1-3]"])
def test_an_answer_in_brackets_is_no_list(read, answer):
    assert read(HEADER + f"1,Which note?,See {answer} and 1.,{answer}")[0].answer_texts == [answer]


@pytest.mark.parametrize(
    "cells",
    [
        "['Ada' 'Bo'],[ 0 15]",
        "\"('Ada', 'Bo')\",\"[0,\xa015]\"",
        "\"[{'text': 'Ada', 'answer_start': 0}\n {'text': 'Bo', 'answer_start': 15}]\",",
    ],
)
def test_lists_as_python_and_numpy_print_them(read, cells):
    (found,) = read(f"question,context,answers,answer_start\nWho?,Ada met Bo and Bo.,{cells}")
    assert [(a.text, a.start) for a in found.answers] == [("Ada", 0), ("Bo", 15)]


@pytest.mark.parametrize("start", [12, 18])
def test_offsets_may_count_a_cells_line_breaks_either_way(read, start):
    text = 'question,context,answer,answer_start\nWho saw?,"' + "a\n" * 6 + f'Bo saw Bo.",Bo,{start}\n'
    assert read(text.replace("\n", "\r\n"))[0].answers[0].start == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY, "no header that is understood"),
        (HEADER + "1,Who ran?,Bo, not Ada, ran.,Bo\n", "line 2: this row has 6 cells"),
        (HEADER + BODY + '3,Who?,"Bo ran', "line 4: the quotation marks"),
        (HEADER + BODY + "3,Who?,,Bo\n", "line 4.*the passage is empty"),
        (HEADER + BODY + "Total: 2\n", "line 4.*the question is empty"),
        (HEADER + "1,Who?,Bo ran.,\"['Bo' x]\"\n", "line 2.*like a list"),
        ("question,passage,answer,Answer\n", "2 columns are called 'answer'"),
        ('question\tcontext\tanswer\nWho?\t"Go.\tBo\nWhy?\tSo.\nHow?\t3"\tpin', "takes in the rows up to line 4"),
        (HEADER, "no questions"),
    ],
)
def test_a_broken_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        read(text)


TEXT = st.text(" a,;|\t\n\"'\\[é🎻\u2028", max_size=12).map(lambda text: f"{text}z")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.tuples(TEXT, TEXT, st.lists(TEXT, min_size=1, max_size=2)), min_size=1, max_size=3),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_reads_back(questions, separator, quoting):
    rows = [HEADER.strip().split(","), *([number, *each] for number, each in enumerate(questions))]
    found = loader.parse(layouts.table(rows, delimiter=separator, quoting=quoting), "a", Tally()).examples
    assert [(e.question, e.passage, e.answer_texts) for e in found] == [(q.strip(), p, a) for q, p, a in questions]
