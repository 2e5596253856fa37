"""Prompts, responses, extraction, and a scored system as a row like any other."""

import json

import pytest
import yaml

import corefqa_jax
import data_prep
from benchmarks import extraction as benchmark
from corefqa_jax.reporting import page
from corefqa_jax.scoring import extraction
from data_prep import Example, InputError
from tests import helpers, layouts

TRAIN, TEST = (helpers.SAMPLES / f"questions-{name}.json" for name in ("train", "test"))
STORY = "Ilka hired Tam and Wren. Tam read Pride and Prejudice in Leeds, England, and Sgt. Ott, Jr. mended the roof."


@pytest.fixture
def gold(tmp_path):
    (tmp_path / "gold.json").write_bytes(layouts.FILES["squad.json"])
    return tmp_path / "gold.json"


@pytest.mark.parametrize("name", layouts.RESPONSES)
def test_each_runners_responses_are_read_and_scored_as_they_are_unless_extracted(cli, gold, tmp_path, name):
    (tmp_path / name).write_bytes(layouts.RESPONSES[name])
    plain = cli("score", gold, tmp_path / name, "--json")
    assert plain.json["em"] == 0 and plain.json["f1_if_extracted"] == 100 and "with --extract" in plain.err
    found = corefqa_jax.score(gold, tmp_path / name, extract=True)
    assert (found["f1"], found["extracted"]) == (100, {"lead_in": 4, "separators": 1})


def test_extraction_is_not_suggested_where_it_would_lower_the_score(tmp_path, caplog):
    said = "The answer is Bo"
    found = corefqa_jax.score(
        helpers.write_qa(tmp_path / "g.json", ("Ada met Bo.", helpers.qa("q", said))), {"q": said}
    )
    assert found["f1_if_extracted"] < found["f1"] == 100 and "--extract" not in caplog.text


def test_failed_requests_are_counted_and_score_nothing(gold, tmp_path):
    rows = [json.loads(line) for line in layouts.RESPONSES["chat.jsonl"].splitlines()]
    rows[0] |= {"response": None, "error": {"message": "expired"}}
    rows[1]["response"] = {"status_code": 429, "body": {"error": "slow down"}}
    rows[2]["response"]["body"]["choices"][0]["finish_reason"] = "length"
    (tmp_path / "said").write_bytes(layouts.lines(rows))
    with pytest.raises(InputError, match="Send the 2 failed requests again"):
        corefqa_jax.score(gold, tmp_path / "said")
    found = corefqa_jax.score(gold, tmp_path / "said", extract=True, allow_missing=True)
    assert (found["f1"], found["failed_requests"], found["notes"]["responses_cut_off_at_the_token_limit"]) == (50, 2, 1)


def test_gold_beside_a_prediction_is_never_scored(gold, tmp_path):
    rows = ({"id": key, "answer": {"value": spans}, "response": "nobody"} for key, spans in layouts.ANSWERS.items())
    (tmp_path / "said").write_bytes(layouts.lines(rows))
    assert corefqa_jax.score(gold, tmp_path / "said")["f1"] == 0
    (tmp_path / "gap").write_bytes(layouts.GAP)
    (tmp_path / "said").write_bytes(layouts.GAP.replace(b"URL", b"prediction"))
    found = corefqa_jax.score(tmp_path / "gap", tmp_path / "said")
    assert found["f1"] == 0 and found["by_kind"]["unanswerable"]["f1"] is None


def test_columns_names_the_predictions(gold, tmp_path):
    (tmp_path / "said").write_bytes(
        layouts.table([["key", "answer", "output"], *([k, "no", t] for k, t in layouts.SAID.items())])
    )
    assert corefqa_jax.score(gold, tmp_path / "said", columns="id=key,prediction=output", extract=True)["f1"] == 100


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("Tam and Wren", ["Tam", "Wren"]),
        ("It was Leeds, England.", ["Leeds, England"]),
        ("Wren, Sgt. Ott, Jr. and Ilka", ["Wren", "Sgt. Ott, Jr", "Ilka"]),
        ("Tam; Zed", ["Tam", "Zed"]),
        ("The answer is Zed.", ["Zed"]),
        ("Wren mended the roof.", ["Wren"]),
        ("The roof was mended by Wren (see the first line).", ["Wren"]),
        ("I believe that it must be Wren, who was hired by Ilka.", ["Wren"]),
        ('The passage says "Ilka hired Tam and Wren". So the answer is Wren.', ["Wren"]),
        ("The answer is Ilka.\n\nNo, wait.\nFinal answer: Wren", ["Wren"]),
        ("Maybe Ilka.</think>Wren<|im_end|>", ["Wren"]),
        ("<think>It could be Ilka, or", []),
        ("$\\boxed{\\text{Wren}}$", ["Wren"]),
        ('{"reasoning": "Ilka hired them", "answers": [{"text": "Tam"}, {"text": "Wren"}]}', ["Tam", "Wren"]),
        ("### Answer\n* Tam (a roofer)\n* Wren: his friend", ["Tam", "Wren"]),
        ("Tam\nWren", ["Tam", "Wren"]),
        ("The passage does not say.", []),
        ("unanswerable", []),
        ('{"answer": "unanswerable"}', []),
        ("There is no answer in the passage.", []),
        ("Although the passage does not state it, it's Wren.", ["Wren"]),
        ("<answer>Wren</answer>\n<reasoning>Ilka hired him.</reasoning>", ["Wren"]),
        ("Answer: Wren\r\nExplanation: The answer is found in the roof.", ["Wren"]),
        (" Wren\n\nQuestion: Who hired him?\nAnswer: Ilka", ["Wren"]),
        ("The person is **Wren**.\n\nEvidence:\n- Ilka hired Tam and Wren", ["Wren"]),
        ("1. Ilka hired two people.\n2. One of them read.\n\nSo it is Wren.", ["Wren"]),
        ("- **Wren**\n  - hired by Ilka", ["Wren"]),
        ('The passage says: "Ilka hired Tam and Wren." So it is Wren.', ["Wren"]),
        ("The answer is:\n\n1. Tam\n\n2. Wren", ["Tam", "Wren"]),
        ("Both Tam and Wren.", ["Tam", "Wren"]),
        ("Wren, Zed", ["Wren", "Zed"]),
    ],
)
def test_an_answer_is_taken_from_free_text(text, spans):
    assert extraction.extract([text], Example("q", "Who mended the roof?", STORY), splits=True)[0] == spans


def test_a_title_with_and_in_it_stays_whole():
    example = Example("q", "What did Tam read?", STORY)
    assert extraction.extract(["Pride and Prejudice."], example, splits=True)[0] == ["Pride and Prejudice"]


def test_alternatives_are_not_split_and_several_spans_are_left_as_they_are():
    example = Example("q", "Who?", STORY)
    assert extraction.extract(["It is Tam and Wren."], example, splits=False)[0] == ["Tam and Wren"]
    assert extraction.extract(["Tam and Wren", "Ilka."], example, splits=True) == (["Tam and Wren", "Ilka."], set())


def test_every_way_of_writing_gives_back_the_samples_answers():
    assert min(benchmark.measure(data_prep.read(TRAIN)).values()) >= 97


def test_on_quoref_dev_it_undoes_ten_ways_and_leaves_tases_answers(shared, monkeypatch):
    dev, tase = shared / "data/quoref/quoref-dev-v0.1.json", shared / "golden/tase_dev_predictions.json"
    monkeypatch.setattr(benchmark, "WAYS", dict(list(benchmark.WAYS.items())[1:11]))
    assert min(benchmark.measure(data_prep.read(dev)).values()) >= 98
    assert corefqa_jax.score(dev, tase, extract=True)["f1"] == pytest.approx(84.93, abs=0.3)


def test_prompts_in_each_layout_with_shots_from_another_set(cli, tmp_path):
    asked, written = data_prep.read(TEST), {}
    for layout in ("chat", "openai-batch", "lm-eval"):
        out = tmp_path / f"{layout}.jsonl"
        found = cli(
            "prompts", TEST, "--out", out, "--layout", layout, "--shots=2", "--shots-from", TRAIN, "--json"
        ).json
        assert found["questions"] == len(written.setdefault(layout, helpers.read_lines(out))) == len(asked)
    chat, batch, harness = (lines[0] for lines in written.values())
    shot = next(example for example in data_prep.read(TRAIN) if example.id == found["shots"][0])
    assert [message["role"] for message in chat["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert chat["messages"][1]["content"] == "; ".join(shot.answer_texts)
    last = chat["messages"][-1]["content"]
    assert "copied exactly" in last and last.endswith(f"{asked[0].passage}\n\nQuestion: {asked[0].question}\n\nAnswer:")
    assert (batch["custom_id"], batch["body"]["messages"]) == (asked[0].id, chat["messages"])
    assert harness["prompt"].endswith(last) and shot.question in harness["prompt"]
    task = yaml.safe_load((tmp_path / "lm-eval.yaml").read_text())
    assert task["dataset_kwargs"]["data_files"]["test"] == str(out) and task["doc_to_text"] in harness


def test_a_template_keeps_other_braces_and_shots_never_come_from_the_sets_passages(cli, tmp_path):
    gold = helpers.write_qa(tmp_path / "a.json", ("Bo {question}.", helpers.qa("q", "Bo"), helpers.qa("q", "Bo")))
    command = "prompts", gold, "--out", tmp_path / "p.jsonl"
    assert cli(*command, "--template", '{passage} {question} {"a": 1}', "--json").json["repeated_ids"] == 1
    assert helpers.read_lines(tmp_path / "p.jsonl")[0]["messages"][0]["content"] == 'Bo {question}. Who? {"a": 1}'
    assert "must hold {passage} and {question}" in cli(*command, "--template", "{question}", status=2).err
    assert "Name a training set" in cli(*command, "--shots=1", "--shots-from", gold, status=2).err
    assert "go together" in cli(*command, "--shots=1", status=2).err


def test_a_scored_system_is_a_row_beside_a_run_and_compare_takes_both(cli, tiny_run, data_dir, tmp_path, open_page):
    asked = data_prep.read(TEST)
    said = {example.id: f"The answer is {' and '.join(example.answer_texts)}." for example in asked}
    said[asked[0].id] = "The answer is Nobody <b>Special</b>."
    found = corefqa_jax.score("test", said, extract=True, out=tmp_path / "my-llm", data_dir=data_dir)
    reader, other = page.report([tiny_run, tmp_path / "my-llm"], tmp_path / "report.html")["table"]
    assert (other["system"], other["f1"], other["baseline"]) == ("my-llm", found["f1"], "baseline")
    both = cli("compare", "test", tiny_run, tmp_path / "my-llm", "--data-dir", data_dir, "--json").json
    assert both["difference"] == pytest.approx(other["f1"] - reader["f1"]) == other["difference"]
    assert helpers.read_lines(tmp_path / "my-llm/test/rows.jsonl")[0]["response"] == [said[asked[0].id]]

    tab = open_page(tmp_path / "report.html")
    tab.select_option("[name=outcome]", "all")
    assert "“Nobody <b>Special</b>” (not in the passage)" in tab.inner_text("#questions article")
    assert "holds no results on" in cli("compare", TRAIN, tiny_run, tmp_path / "my-llm", status=2).err
    with pytest.raises(InputError, match="its own --out"):
        corefqa_jax.score(TEST, said, out=tiny_run / "eval")
    corefqa_jax.score("test", said, metric="characters", out=tmp_path / "my-llm", data_dir=data_dir)
    with pytest.raises(InputError, match="by the metric"):
        page.report([tiny_run, tmp_path / "my-llm"], tmp_path / "report.html")
