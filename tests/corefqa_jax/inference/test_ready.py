"""The shipped model, on model-written stories."""

import json
import os
import subprocess
import sys
import textwrap
import unicodedata
import zlib

import pytest
import spacy

import corefqa_jax
import data_prep
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.inference import loading
from corefqa_jax.inference.model import Model
from corefqa_jax.inference.results import Answer, Candidate
from corefqa_jax.storage import exports, hub, models
from data_prep import InputError
from data_prep.common.tally import Tally
from data_prep.errors import Transient
from data_prep.example import Example, QASet
from tests import helpers

pytestmark = pytest.mark.usefixtures("optimised")

STORY = "Ada Reed met Tom Lang at the mill. They sang all night, and it rained. He gave her the key, and she lost it."
LARGE = "ready-large"
PASSAGE = helpers.SAMPLES / "passage.txt"


@pytest.fixture(scope="module")
def loaded():
    return corefqa_jax.load()


@pytest.fixture
def ready(loaded, monkeypatch):
    """Commands get the same model, since loading it takes longer than they do."""
    monkeypatch.setattr(loading, "load", lambda name, reader=None: {"ready": loaded}[name])
    return loaded


def test_the_models_are_finished_calibrated_and_pinned():
    reader, large, resolver = (exports.about(exports.SHIPPED[name]) for name in ("ready", LARGE, "ready-resolver"))
    assert "questions" in reader["calibration"].keys() & large["calibration"] and "anaphors" in resolver["calibration"]
    assert reader["base"] == resolver["base"] and large["base"]["name"] == "FacebookAI/roberta-large"
    assert all(len(each["base"]["revision"]) == 40 for each in (reader, large))
    assert all(each["origin"]["unfinished"] is None for each in (reader, large, resolver))


def test_the_weights_leave_a_megabyte_of_the_wheels_thirty_for_the_code():
    files = [path for folder in exports.SHIPPED.values() for path in folder.iterdir()]
    assert sum(len(zlib.compress(path.read_bytes())) for path in files) < 29 * 10**6


def test_resolving_with_the_large_model_fetches_no_large_encoder(cli, ready):
    assert "He [Bram] never" in cli("resolve", PASSAGE, "--model", LARGE).out
    nlp = spacy.blank("en")
    nlp.add_pipe("corefqa", config={"model": LARGE})
    doc = nlp(STORY)
    assert ["Tom Lang", "He"] in [[span.text for span in cluster] for cluster in doc.spans.values()]


def test_asking_opens_no_resolver_whose_base_model_may_be_absent(monkeypatch):
    opened, shipped = [], models.shipped
    monkeypatch.setattr(models, "shipped", lambda name: opened.append(name) or shipped(name))
    monkeypatch.setattr(Model, "readings", lambda _, questions, *rest: ["read"] * len(questions))
    model = corefqa_jax.load()
    assert model.read(QASet("", (Example("1", "Who sang?", STORY),)), Tally(), None) == ["read"]
    assert opened == ["ready"]
    assert model.resolver() is model.resolver() and opened == ["ready", "ready-resolver"]


@pytest.mark.parametrize(("typed", "meant"), [("ready_large", LARGE), ("readylarge", LARGE), ("Ready", "ready")])
def test_a_mistyped_name_is_not_sent_to_the_hub(cli, monkeypatch, typed, meant):
    monkeypatch.setattr(hub, "fetch", pytest.fail)
    assert f"Did you mean the model `{meant}`?" in cli("ask", typed, "--passage", PASSAGE, "Who?", status=2).err


@pytest.mark.parametrize("name", ["roberta-large", "bert-large", "me/ready-large"])
def test_a_hub_name_like_a_shipped_one_is_looked_for(monkeypatch, name):
    monkeypatch.setattr(models, "_from_hugging_face", lambda name: f"the hub's {name}")
    assert models._found(name) == f"the hub's {name}"


def test_a_base_model_that_cannot_be_fetched_is_named_with_the_model_that_needs_it(monkeypatch):
    def fetch(name, *_):
        raise Transient(f"{name} could not be fetched.")

    monkeypatch.setattr(hub, "fetch", fetch)
    with pytest.raises(Transient, match=r"^ready-large needs its base model\. FacebookAI/roberta-large could not"):
        corefqa_jax.load(LARGE)


@pytest.mark.slow  # It downloads 1.4 GB.
def test_the_large_model_answers_in_under_three_gigabytes():
    asking = subprocess.Popen(
        [sys.executable, "-m", "corefqa_jax", "ask", LARGE, "--passage", PASSAGE, "Who never stayed for tea?"],
        stdout=subprocess.PIPE,
    )
    with asking.stdout:
        printed = asking.stdout.read()
    _, asking.returncode, usage = os.wait4(asking.pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    assert printed.startswith(b'"Bram"') and peak_bytes < 3 * 10**9


@pytest.mark.slow  # It downloads 1.4 GB.
def test_the_large_model_is_evaluated_and_trained_on_by_name(cli, tmp_path):
    rows = [{"question": "Who gave the key?", "context": STORY, "answers": ["Tom Lang"]}]
    (tmp_path / "q.jsonl").write_text(json.dumps(rows[0]))
    assert "He [Tom Lang] gave" in str(corefqa_jax.load(LARGE).resolve(STORY))
    cli("prepare", tmp_path / "q.jsonl", "--name", "mine", data := f"--data-dir={tmp_path}/data")
    before = cli("evaluate", LARGE, "mine", data, f"--out={tmp_path}/scores", "--json").json["sets"]["mine"]
    flags = f"--config.init={LARGE}", "--config.data.train=mine", "--config.data.eval=mine", f"--workdir={tmp_path}/run"
    after = cli("train", "--config=baseline", *flags, data, "--json").json["sets"]["mine"]
    assert before["f1"] == after["f1"] == 100 and models.find(tmp_path / "run").spec.architecture.layers == 24


def test_each_adapter_is_read_only_when_it_is_needed(monkeypatch):
    class Needed(Exception):
        pass

    def weights(stored, _):
        raise Needed(stored.spec.reader)

    monkeypatch.setattr(models.StoredModel, "weights", weights)
    model = corefqa_jax.load()
    with pytest.raises(Needed, match="tase"):
        model.answer("Who sang?", STORY)
    with pytest.raises(Needed, match="resolver"):
        model.resolve(STORY)


def test_marked_anaphors_go_to_the_resolver_and_questions_to_the_reader(ready, tmp_path):
    marked = "<ref> He </ref> gave her the key, and she lost it."
    rows = [{"question": each, "context": STORY, "answers": ["Tom Lang"]} for each in (marked, "Who gave the key?")]
    found = corefqa_jax.evaluate(ready, rows)["sets"]["examples"]
    assert (found["f1"], found["heads"]) == (100, {"antecedent": 1, "span": 1}) and found["confidence"]["calibrated"]


def test_a_question_that_the_passage_does_not_answer_is_declined(cli, ready):
    question = "Who won the war?"
    assert cli("ask", "--passage", PASSAGE, question).out.startswith("The passage holds no answer.")
    declined = cli("ask", "--passage", PASSAGE, question, "--json").json
    forced = cli("ask", "--passage", PASSAGE, question, "--always", "--json").json
    assert declined["answers"] == [] and forced["answers"] and forced["confidence"] < 0.5 < declined["confidence"]
    assert ready.answer(question, STORY) == [] != ready.answer(question, STORY, always=True)
    assert all(ready.answer_many([(question, STORY)], always=True))
    assert all(each.answers for each in ready.candidates(question, STORY, always=True))


def test_resolve_prints_antecedents_and_writes_clusters_that_convert_reads(cli, ready, tmp_path):
    (story := tmp_path / "story.txt").write_text(STORY)
    assert cli("resolve", story, "--out", tmp_path / "c.jsonl").out.splitlines()[0] == (
        "Ada Reed met Tom Lang at the mill. They [Ada Reed + Tom Lang] sang all night, and it rained. "
        "He [Tom Lang] gave her [Ada Reed] the key, and she [Ada Reed] lost it [the key]."
    )
    data_prep.convert(tmp_path / "c.jsonl", out=tmp_path / "q.json")
    found = [(e.passage[slice(*e.anaphor)], *e.answer_texts) for e in data_prep.read(tmp_path / "q.json")]
    assert found == [("He", "Tom Lang"), ("her", "Ada Reed"), ("she", "Ada Reed"), ("it", "the key")]


def test_a_wrapped_file_from_windows_gives_the_same_links(cli, ready, tmp_path):
    wrapped = textwrap.fill(STORY.replace("her", "_her_"), 14, subsequent_indent="  ")
    (tmp_path / "a.txt").write_text(STORY)
    (tmp_path / "b.txt").write_text(wrapped, "utf-8-sig", newline="\r\n")
    plain, saved = (
        each["links"] for each in cli("resolve", tmp_path / "a.txt", tmp_path / "b.txt", "--json").json["documents"]
    )
    for ours, theirs in zip(plain, saved, strict=True):
        for a, b in zip(*([link["anaphor"], *link["antecedents"]] for link in (ours, theirs)), strict=True):
            assert (a["text"].split(), a.get("score")) == (b["text"].split(), b.get("score"))
            assert wrapped[b["start"] : b["end"]] == b["text"]


@pytest.mark.parametrize("gap", " _")
def test_a_group_has_two_members_though_one_is_doubtful(ready, gap):
    names = [f"Tom{gap}Ashby", f"Freya{gap}Lindqvist"]
    [link] = ready.resolve(f"{names[0]} met {names[1]}. They had lunch.")
    assert [span.text for span in link.antecedents] == names


def test_a_wrapped_passage_gives_the_same_answer(ready):
    wrapped = textwrap.fill(STORY, 14, subsequent_indent="  ")
    plain, saved = ready.answer_many(("Who gave the key?", text) for text in (STORY, wrapped))
    assert saved.confidence == pytest.approx(plain.confidence, rel=1e-3) and plain[0].text == "Tom Lang"
    assert wrapped[saved[0].start : saved[0].end].split() == ["Tom", "Lang"]


def test_empty_text_and_text_without_pronouns_get_a_message_and_load_no_model(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "load", pytest.fail)
    (tmp_path / "a.txt").write_text(" \n")
    assert "a.txt is empty" in cli("resolve", tmp_path / "a.txt").out
    (tmp_path / "a.txt").write_text("Anna traf Peter am Bahnhof. Sie fuhren dann nach Hause. " * 4)
    done = cli("resolve", tmp_path / "a.txt")
    assert "has no third-person pronouns" in done.out and "does not look like English" in done.err


def test_ask_answers_and_lists_other_answers(cli, ready):
    question = "Who never stayed for tea?"
    assert cli("ask", "--passage", PASSAGE, question).out.startswith('"Bram"  (confidence 0.')
    found = cli("ask", "ready", "--passage", PASSAGE, question, "--top=3", "--json").json
    scores = [each["score"] for each in found["candidates"]]
    assert found["candidates"][0]["answers"] == found["answers"] and found["calibrated"]
    assert found["confidence"] == scores[0] > scores[1] >= scores[2]
    assert not any("Bram" in span["text"] for each in found["candidates"][1:] for span in each["answers"])
    assert [each.score for each in ready.candidates(question, PASSAGE.read_text(), 3)] == scores
    assert ready.resolve("") == []
    with pytest.raises(InputError, match="top must be"):
        ready.candidates("Who?", STORY, 0)


def test_ask_shows_parts_as_one_answer_in_their_sentence(cli, ready, monkeypatch):
    parts = Answer([Span("Callum", 56, 62, 0.9), Span("Rory", 67, 71, 0.8)], 0.7, PASSAGE.read_text(), True)
    monkeypatch.setattr(type(ready), "candidates_of", lambda *_: [[Candidate(parts, 0.7)]])
    assert cli("ask", "--passage", PASSAGE, "Who scraped the railings?").out.splitlines() == [
        '"Callum" + "Rory"  (one answer in 2 parts; confidence 0.70; characters 56-62, 67-71)',
        "    Her nephews [[Callum]] and [[Rory]] visited in August, and they scraped the railings.",
    ]


def test_a_reader_is_asked_each_pronouns_sentence(cli, tiny_run, tmp_path):
    (tmp_path / "story.txt").write_text(text := "All was so. " * 120 + STORY)
    done = cli("resolve", tmp_path / "story.txt", "--model", tiny_run, "--json")
    [document] = done.json["documents"]
    spans = [span for link in document["links"] for span in link["antecedents"]]
    assert len(document["links"]) == 6 and "is no resolver" in done.err
    assert spans and all(text[span["start"] : span["end"]] == span["text"] for span in spans)


def test_text_as_people_have_it_gives_the_clean_texts_links(ready, shared):
    def plain(text):
        return " ".join(unicodedata.normalize("NFC", text).replace(">", "").lower().split())

    names = "clean caps lower mdquote nfd".split()
    found = ready.resolve_many((shared / f"data/field2/text/{name}.txt").read_text() for name in names)
    clean, *others = ([(plain(link.anaphor.text), plain(link.label)) for link in each] for each in found)
    assert ("he", "josé núñez") in clean and others == [clean] * 4
