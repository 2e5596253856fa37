"""The same few model-written questions in every layout."""

import csv
import io
import json

import pyarrow
import pyarrow.parquet

FERRY = '"Cast off," said Marta; Osric and Pell obeyed.\nThey had painted 12 boats in 2012, and Pell’s was blue.'
CHOIR = '  🎻 Ida met Bo. She gave Bo a 3" pin | he kept it.'

# Each is an id, a question, a passage, and answers with their offsets.
QUESTIONS = [
    ("1", "Who obeyed, at once?", FERRY, [("Osric", 24), ("Pell", 34)]),
    ("2", 'Who said "Cast off"?', FERRY, [("Marta", 17)]),
    ("3", "How many boats?", FERRY, [("12", 64)]),
    ("4", "Who kept the pin?", CHOIR, [("Bo", 12)]),
]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue().encode()


def parquet(rows):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream)
    return stream.getvalue()


def _by_passage(make):
    return {p: [make(key, q, answers) for key, q, its, answers in QUESTIONS if its == p] for p in (FERRY, CHOIR)}


def _columns(answers):
    return {"text": [text for text, _ in answers], "answer_start": [start for _, start in answers]}


def _squad(key, question, answers):
    return {"id": key, "question": question, "answers": [{"text": t, "answer_start": at} for t, at in answers]}


def _haystack(key, question, answers):
    marked = [{"answer_id": 7, "text": f" {t}", "answer_start": at - 1, "answer_category": None} for t, at in answers]
    return {"id": int(key), "question": question, "answers": marked, "is_impossible": False}


def _drop(key, question, answers):
    texts = [text for text, _ in answers]
    answer = {"number": texts[0], "spans": []} if texts[0].isdigit() else {"number": "", "spans": texts}
    return {"query_id": key, "question": question, "answer": answer | {"date": {"day": "", "month": "", "year": ""}}}


def _mrqa(key, question, answers):
    detected = [{"text": t.lower(), "char_spans": [[at, at + len(t) - 1]]} for t, at in answers]
    return {"qid": key, "question": question, "answers": [t.lower() for t, _ in answers], "detected_answers": detected}


def _mrqa_row(key, question, passage, answers):
    spans = [{"start": [at], "end": [at + len(t) - 1]} for t, at in answers]
    detected = {"text": [t for t, _ in answers], "char_spans": spans}
    return _mrqa(key, question, answers) | {"context": passage, "detected_answers": detected}


def _multirc(key, question, answers):
    options = [{"text": t, "isAnswer": True} for t, _ in answers] + [{"text": "pin", "isAnswer": False}]
    return {"idx": key, "question": question, "answers": options}


def spans(answers):
    return [{"start": at, "end": at + len(t), "text": t, "labels": ["Answer"]} for t, at in answers]


def annotation(answers, **more):
    return {"result": [{"type": "labels", "value": span} for span in spans(answers)], "was_cancelled": False, **more}


def task(key, question, passage, *annotations):
    return {"id": int(key), "data": {"question": question, "text": passage}, "annotations": list(annotations)}


ARTICLES = [{"title": "", "paragraphs": [{"context": p, "qas": qas}]} for p, qas in _by_passage(_squad).items()]
ROWS = [{"id": key, "question": q, "context": p, "answers": _columns(a)} for key, q, p, a in QUESTIONS]
HEADER = ["id", "question", "context", "answers"]


def _cells(spell):
    return [HEADER, *([key, q, p, spell(answers)] for key, q, p, answers in QUESTIONS)]


def _as_numpy_prints(answers):
    return "{{'text': array({text}, dtype=object), 'answer_start': array({answer_start}, dtype=int32)}}".format(
        **_columns(answers)
    )


_VALUES = {
    "squad": {"version": "1.1", "data": ARTICLES},
    "squad-paragraphs": [article["paragraphs"][0] for article in ARTICLES],
    "squad-haystack": {
        "data": [
            {"paragraphs": [{"context": p, "qas": qas, "document_id": len(p)}]}
            for p, qas in _by_passage(_haystack).items()
        ]
    },
    "rows": ROWS,
    "rows-under-data": {"data": ROWS},
    "rows-by-column": {name: [row[name] for row in ROWS] for name in HEADER},
    "rows-by-index": {name: dict(enumerate(row[name] for row in ROWS)) for name in HEADER},
    "rows-by-id": {row["id"]: {name: row[name] for name in HEADER[1:]} for row in ROWS},
    "rows-split": {"columns": HEADER, "index": [0, 1, 2, 3], "data": [list(row.values()) for row in ROWS]},
    "label_studio-min": [
        {"id": int(key), "question": q, "text": p, "answer": spans(a), "annotator": 1, "annotation_id": key}
        for key, q, p, a in QUESTIONS
    ],
    "drop": {f"story_{len(p)}": {"passage": p, "qa_pairs": qas} for p, qas in _by_passage(_drop).items()},
    "label_studio": [task(key, q, p, annotation(answers)) for key, q, p, answers in QUESTIONS],
    "multirc": {
        "data": [{"id": "d", "paragraph": {"text": p, "questions": q}} for p, q in _by_passage(_multirc).items()]
    },
}

# A name starts with the parser that reads it.
FILES = {
    **{f"{name}.json": json.dumps(value, indent=1).encode() for name, value in _VALUES.items()},
    "squad.jsonl": lines(ARTICLES),
    "rows.jsonl": lines(ROWS),
    "prodigy.jsonl": lines(
        {"id": key, "text": p, "question": q, "_task_hash": 7, "spans": spans(a), "answer": "accept"}
        for key, q, p, a in QUESTIONS
    ),
    "mrqa.jsonl": lines(
        [{"header": {"split": "dev"}}, *({"context": p, "qas": qas} for p, qas in _by_passage(_mrqa).items())]
    ),
    "mrqa-rows.jsonl": lines(_mrqa_row(*each) for each in QUESTIONS),
    "parquet.parquet": parquet(ROWS),
    "parquet-mrqa.parquet": parquet([_mrqa_row(*each) for each in QUESTIONS]),
    "table.csv": table(_cells(lambda answers: json.dumps([text for text, _ in answers]))),
    "table.tsv": table(_cells(lambda answers: " | ".join(text for text, _ in answers)), delimiter="\t"),
    "table-pandas.csv": table(_cells(_columns)),
    "table-numpy.csv": table(_cells(_as_numpy_prints)),
    "table-numpy-strings.csv": table(_cells(lambda answers: f"[{' '.join(repr(text) for text, _ in answers)}]")),
    "table-long.csv": table(
        [
            ["id", "question", "context", "text", "answer_start"],
            *([key, q, p, *answer] for key, q, p, answers in QUESTIONS for answer in answers),
        ]
    ),
    "table-wide.csv": table(
        [
            ["ID", "Question", "Passage", "Answer 1", "Answer 2"],
            *([key, q, p, *[text for text, _ in answers], ""][:5] for key, q, p, answers in QUESTIONS),
        ],
        delimiter=";",
    ),
}

ANSWERS = {key: [text for text, _ in answers] for key, _, _, answers in QUESTIONS}
PREDICTIONS = {
    "object.json": json.dumps(ANSWERS).encode(),
    "objects.jsonl": lines({key: spans} for key, spans in ANSWERS.items()),
    "rows.jsonl": lines({"id": int(key), "prediction": spans} for key, spans in ANSWERS.items()),
    "rows.json": json.dumps([{"id": k, "prediction_text": s, "score": 0.5} for k, s in ANSWERS.items()]).encode(),
    "rows.parquet": parquet([{"qid": key, "answers": spans} for key, spans in ANSWERS.items()]),
    "table.csv": table([["id", "answer"], *([key, s if len(s) > 1 else s[0]] for key, s in ANSWERS.items())]),
    "joined.csv": table([["id", "question_id", "pred"], *([0, key, "; ".join(s)] for key, s in ANSWERS.items())]),
    "tuples.csv": table([["id", "pred"], *([key, tuple(spans)] for key, spans in ANSWERS.items())]),
    "like-gold.jsonl": lines(ROWS),
    "beside-gold.csv": table([["Id", "Answer", "Predicted answer"], *([k, "no", s] for k, s in ANSWERS.items())]),
    "tase.jsonl": lines({"loss": 0.5, "query_id": k, "answer": {"value": s, "spans": []}} for k, s in ANSWERS.items()),
    "no-ids.tsv": table([["question", "prediction"], *([q, ANSWERS[k]] for k, q, _, _ in QUESTIONS)], delimiter="\t"),
}


# These two have questions of their own kind.
MILL = "Dr. Ida Lund met Bo Lund at the mill. Then she left, and Ada waved to him."
GAP = table(
    [
        "ID Text Pronoun Pronoun-offset A A-offset A-coref B B-offset B-coref URL".split(),
        ["g1", MILL, "she", 43, "Ida Lund", 4, "TRUE", "Ada", 57, "FALSE", "wiki/Mill"],
        ["g2", MILL, "him", 70, "Ida Lund", 4, "FALSE", "Bo Lund", 17, "TRUE", "wiki/Mill"],
        ["g3", MILL, "him", 70, "Ida Lund", 4, "FALSE", "Ada", 57, "FALSE", "wiki/Mill"],
    ],
    delimiter="\t",
)
MULTISPANQA = lines(
    {"id": key, "question": ["who", "ran"], "context": "Ada Lee Bo and Cy ran .".split(), "label": list(labels)}
    for key, labels in (("m1", "BIBOIOO"), ("m2", "OOOOBOO"))
)
OTHER_FILES = {"gap.tsv": GAP, "multispanqa.jsonl": MULTISPANQA}


def _chat(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}


def _reasoned(text):
    thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Marta?"}]}
    return {"output": [thought, {"type": "message", "content": [{"type": "output_text", "text": text}]}]}


def _batch(body):
    return lines(
        {"id": "r", "custom_id": k, "response": {"status_code": 200, "body": body(t)}, "error": None}
        for k, t in SAID.items()
    )


SAID = {key: f"The answer is {' and '.join(spans)}." for key, spans in ANSWERS.items()}
RESPONSES = {
    "rows.jsonl": lines({"id": key, "answers": ["gold"], "response": text} for key, text in SAID.items()),
    "rows.csv": table([["id", "response"], *SAID.items()]),
    "chat.jsonl": _batch(_chat),
    "completions.jsonl": _batch(lambda text: {"choices": [{"text": text}]}),
    "responses.jsonl": _batch(_reasoned),
    "messages.jsonl": lines(
        {"custom_id": key, "result": {"type": "succeeded", "message": {"content": [{"type": "text", "text": text}]}}}
        for key, text in SAID.items()
    ),
    "harness.jsonl": lines(
        {"doc_id": 0, "doc": {"id": key, "answer": "gold"}, "target": "gold", "filtered_resps": [text]}
        for key, text in SAID.items()
    ),
    "harness-no-ids.jsonl": lines(
        {"doc_id": 0, "doc": {"question": q, "context": p}, "filtered_resps": [SAID[key], [-1.5, False]]}
        for key, q, p, _ in QUESTIONS
    ),
}
