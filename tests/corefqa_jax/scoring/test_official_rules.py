"""What official scorers and language models' runners do in their corners. The inputs are model-written."""

import json

import pytest

import corefqa_jax
from corefqa_jax.scoring import results_folder
from data_prep.common.locations import Path
from tests import helpers, layouts

PASSAGE = "Ada met Bo at the mill. He gave her the key."
GOLD = [{"id": "q", "question": "Who gave the key?", "context": PASSAGE, "answers": ["Bo"]}]


@pytest.mark.parametrize("missing_gold", ["TRUE\tBo\t8\tFALSE", "FALSE\tBo\t8\tFALSE"])
def test_gap_counts_a_missing_row_as_two_false_negatives(tmp_path, missing_gold):
    header = "ID\tText\tPronoun\tPronoun-offset\tA\tA-offset\tA-coref\tB\tB-offset\tB-coref"
    rows = [f"a\t{PASSAGE}\tHe\t24\tAda\t0\tFALSE\tBo\t8\tTRUE", f"b\t{PASSAGE}\ther\t32\tAda\t0\t{missing_gold}"]
    (tmp_path / "gap.tsv").write_text("\n".join([header, *rows]))
    # One true positive and two false negatives: precision 1, and recall 1/3.
    assert corefqa_jax.score(tmp_path / "gap.tsv", {"a": "Bo"}, allow_missing=True)["f1"] == pytest.approx(50)
    (tmp_path / "said.tsv").write_text("a\tFALSE\tTRUE\nb\t\t\n", "utf-16")
    assert corefqa_jax.score(tmp_path / "gap.tsv", tmp_path / "said.tsv", allow_missing=True)["missing"] == 1


@pytest.mark.parametrize("blank", ["", "  ", "the"])
def test_multispanqa_counts_a_blank_span_as_one_that_matches_nothing(blank):
    found = corefqa_jax.score(GOLD, {"q": ["Bo", blank]}, metric="multispanqa")
    assert found["f1"] == found["partial_f1"] == pytest.approx(200 / 3)


def message(text, **others):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **others}


def scored(tmp_path, body):
    rows = [
        {"custom_id": "q", "response": {"body": body}},
        {"custom_id": "r", "response": {"body": {"output": [message("Bo")]}}},
    ]
    (tmp_path / "batch.jsonl").write_bytes(layouts.lines(rows))
    return corefqa_jax.score([*GOLD, GOLD[0] | {"id": "r"}], tmp_path / "batch.jsonl", allow_missing=True)


@pytest.mark.parametrize(
    "body",
    [
        {"output": [message("I will read it.", phase="commentary"), message("Bo", phase="final_answer")]},
        {"output": [message("Bo", phase="final_answer"), message("I hope that helps.", phase="commentary")]},
        {"output": [message("I will look."), {"type": "web_search_call"}, message("Bo")]},
        {
            "content": [
                {"type": "text", "text": "I will look."},
                {"type": "server_tool_use"},
                {"type": "text", "text": "Bo"},
            ]
        },
    ],
)
def test_only_a_language_models_final_answer_is_read(tmp_path, body):
    assert scored(tmp_path, body)["f1"] == 100


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}, "refusals"),
        ({"choices": [{"message": {"content": None, "refusal": "No."}}]}, "refusals"),
        ({"content": [], "stop_reason": "refusal"}, "refusals"),
        (
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            "responses_stopped_by_the_content_filter",
        ),
        (
            {"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]},
            "responses_stopped_by_the_content_filter",
        ),
        (
            {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "responses_cut_off_at_the_token_limit",
        ),
    ],
)
def test_a_response_without_an_answer_is_counted_by_its_cause(tmp_path, body, note):
    found = scored(tmp_path, body)
    assert (found["f1"], found["failed_requests"], found["notes"]) == (50, 0, {note: 1})


@pytest.mark.parametrize(
    "response",
    [
        "Hm, well, " * 20_000 + "\nAnswer: Bo",
        "Answer:" + " " * 16_000 + "Bo",
        json.dumps({"reasoning": "Ada met him. " * 900, "answer": "Bo"}),
        "Ada met him. " * 900 + "<answer>Bo</answer>" + "Ada met him. " * 900,
    ],
    ids=len,
)
def test_the_answer_is_taken_from_a_response_that_loops(response):
    assert corefqa_jax.score(GOLD, {"q": response}, extract=True)["f1"] == 100


def test_a_stopped_response_is_not_an_abstention_and_a_whole_one_takes_its_place(tmp_path):
    def row(key, text, ending):
        choice = {"message": {"content": text}, "finish_reason": ending}
        return {"custom_id": key, "response": {"body": {"choices": [choice]}}}

    gold = [*GOLD, GOLD[0] | {"id": "r", "question": "Why?", "answers": []}]
    (tmp_path / "a").write_bytes(
        layouts.lines([row("q", "A", "length"), row("q", "Bo", "stop"), row("r", "", "length")])
    )
    assert corefqa_jax.score(gold, tmp_path / "a", allow_missing=True)["f1"] == 50


def test_results_hold_each_passage_once(tmp_path):
    gold = [GOLD[0] | {"id": str(number)} for number in range(3)]
    folder = tmp_path / "examples"
    corefqa_jax.score(gold, ["Bo"] * 3, out=tmp_path)
    assert sum(path.read_text().count(PASSAGE) for path in folder.iterdir()) == 1
    assert [row["passage"] for row in results_folder.read_rows(Path(folder))] == [PASSAGE] * 3


def test_score_and_compare_say_what_a_system_had_seen(cli, tiny_run, tmp_path):
    gold, said = helpers.SAMPLES / "questions-train.json", tmp_path / "said.json"
    seen = corefqa_jax.evaluate(tiny_run, gold, tmp_path / "results")["sets"]["questions-train"]["passages_trained_on"]
    cli("predict", tiny_run, gold, "--out", said)
    (tmp_path / "other.json").write_text(json.dumps(json.loads(said.read_text())))
    cli("score", gold, said, "--out", tmp_path / "scored")
    for system in (tmp_path / "results", said, tmp_path / "scored"):
        lines = [
            line
            for line in cli("compare", gold, tmp_path / "other.json", system).out.splitlines()
            if "training" in line
        ]
        assert seen and lines == [f"B: {seen} of the set's passages are in the training data."]
