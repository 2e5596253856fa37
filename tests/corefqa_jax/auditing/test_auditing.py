import json
import random
import re
import shutil
import xml.etree.ElementTree

import pytest

import corefqa_jax
import data_prep
from corefqa_jax.auditing import probes
from corefqa_jax.auditing.probes import trained
from data_prep import InputError
from data_prep.common.tally import Tally
from data_prep.datasets import catalog
from data_prep.example import QASet
from data_prep.shortcuts import alterations, language
from tests import helpers
from tests.helpers import qa, read_lines, write_qa

STORY = "🎻 John Smith bought a <b>violin</b>. Mary Jones baked bread.<br>John Smith slept. She sold it at noon."
NOUNS = "cat dog bus sea oak pen jam fox hat map egg owl".split()


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who said what?", "what"),
        ("Whose dog ran?", "whose"),
        ("Who's there?", "who"),
        ("How old is he, and how many are there?", "how old"),
        ("How did it end?", "how"),
        ("Name the somewhat tall man.", "name"),
        ("", ""),
    ],
)
def test_the_question_word_is_the_released_codes(question, expected):
    assert alterations.wh_word_of(question) == expected


def test_sentences_end_at_markup_too():
    passage = "<b>Sent 1: </b>Ada ran.<br><b>Sent 2: </b>Bo sat.  He slept.<br>"
    assert [passage[a:b] for a, b in language.sentences(passage)] == [
        "<b>Sent 1: </b>Ada ran.",
        "<b>Sent 2: </b>Bo sat.",
        "He slept.",
    ]


def test_short_distance_keeps_the_spans_inside_and_counts_the_rest():
    passage = "Ann and Bo met. İn Joanna's hut, ANN sat."
    examples = helpers.example(passage, "Ann", "Bo", id="a"), helpers.example(passage, "Bo", id="b")
    tally = Tally()
    (kept,) = alterations.short_distance(QASet("set", examples), [(16, len(passage))] * 2, tally)
    assert (kept.id, kept.passage, kept.answers) == ("a", passage[16:], (data_prep.Answer("ANN", 17),))
    assert tally.counts == {"left_out_answer_not_in_the_closest_sentence": 1}


def test_an_audit_and_its_files(cli, open_page, tmp_path):
    questions = [
        qa("buys", "John Smith", question="Who bought a <i>violin</i>?"),
        qa("sells", "Mary Jones", question="Who sold it at noon?"),
        qa("food", "bread", question="What was sold at noon?"),
    ]
    gold = write_qa(tmp_path / "a.json", (STORY, *questions), ("rain " * 150, qa("rain", "rain")))
    done = cli("audit", gold, "--out", tmp_path / "o", "--subsamples=5x2")
    assert "--train" in done.out and "long passages read as one sentence: 1" in done.out
    summary = json.loads((tmp_path / "o/audit.json").read_text())
    assert summary["probes"]["random-entity"]["percent"] == pytest.approx(100 * (2 / 3 + 1 / 3) / 4)
    rows = read_lines(tmp_path / "o/flags.jsonl")
    assert [row["flags"]["semantic-overlap"] for row in rows[:3]] == [True, False, False]
    assert rows[1]["chose"]["semantic-overlap"][0]["text"] == "She sold it at noon."
    unsolved = [row["id"] for row in rows if not any(row["flags"].values())]
    assert "food" in unsolved and [e.id for e in data_prep.read(tmp_path / "o/unsolved.json")] == unsolved
    assert summary["unsolved"]["percent"] == 25 * len(unsolved)

    chances = {row["id"]: row["chances"]["random-entity"] for row in rows}
    drawn = [50 * sum(map(chances.get, ids)) for ids in summary["subsamples"]["ids"]]
    assert summary["subsamples"]["percents"]["random-entity"] == pytest.approx(drawn)
    assert len(xml.etree.ElementTree.parse(tmp_path / "o/subsamples.svg").findall("{*}circle")) == 1 + 2 * 5

    (tmp_path / "p.json").write_text(json.dumps({row["id"]: "rain" for row in rows}))
    assert "all-MiniLM-L6-v2" in cli("score", gold, tmp_path / "p.json", "--by", tmp_path / "o").out

    tab = open_page(tmp_path / "o/audit.html")
    tab.select_option("[name=probe]", "semantic-overlap")
    card = tab.locator("article").first
    assert card.locator("h3").inner_text() == "Who bought a <i>violin</i>?" and "most like" in card.inner_text()
    assert card.locator(".passage").text_content() == STORY and card.locator(".gold.said").inner_text() == "John Smith"
    tab.select_option("[name=probe]", "none")
    assert tab.inner_text("#count") == f"{len(unsolved)} of 4 questions."


def test_a_probe_that_is_listed_once_is_everywhere(cli, open_page, tmp_path, monkeypatch, capsys):
    sixth = helpers.made_up_probe("first-three", range(3), counting_model="abacus")
    monkeypatch.setattr(probes, "PROBES", (*probes.PROBES, sixth))
    monkeypatch.setattr(catalog, "paper_set", lambda _: "quoref_dev")  # The paper has figures, but not for this probe.
    gold = write_qa(tmp_path / "gold.json", *((f"Ada met Bo {i}.", qa(str(i), "Bo")) for i in range(10)))
    assert sixth in probes.choose(None, can_train=False)
    with pytest.raises(SystemExit):
        cli("audit", "--help")
    assert "first-three" in "".join(capsys.readouterr().out.split())

    out = cli("audit", gold, "--out", tmp_path / "o", "--probes=first-three", "--subsamples=3x5").out
    assert re.search(r"first-three +30\.00", out) and "first-three: abacus" in out
    assert json.loads((tmp_path / "o/audit.json").read_text())["probes"]["first-three"]["paper"] is None
    assert "first-three" in (tmp_path / "o/subsamples.svg").read_text()
    by = corefqa_jax.score(gold, {str(i): "Bo" for i in range(10)}, by=tmp_path / "o")["by"]
    assert by["first-three"]["solved"]["questions"] == 3
    cli("report", tmp_path / "o", "--out", tmp_path / "r.html")
    assert "| first-three | 30.00" in (tmp_path / "r.md").read_text()
    tab = open_page(tmp_path / "o/audit.html")
    assert "1 of 6" in tab.inner_text(".lead") and sixth.REASON in tab.locator("article").first.inner_text()


def test_listing_the_probes_loads_no_large_library():
    loaded = helpers.python("-c", "import sys, corefqa_jax.auditing.probes; print(*sys.modules)").split()
    assert not {"jax", "torch", "spacy", "transformers", "ml_collections"} & set(loaded)


def test_short_distance_refuses_a_set_that_leaves_it_nothing_to_train_on(tmp_path):
    gold = write_qa(tmp_path / "a.json", (STORY, qa("food", "bread", question="What was sold at noon?")))
    with pytest.raises(InputError, match="nothing to train on"):
        config = corefqa_jax.load_config("baseline:tiny")
        corefqa_jax.audit(gold, tmp_path / "o", train=gold, config=config, probes="short-distance")


def planted(probe, has_shortcut, chance):
    """A passage and its question. Without the shortcut, the answer is any one of six words that look alike."""
    nouns = chance.sample(NOUNS, 6)
    place, word = chance.randrange(6), chance.choice(["who", "when"])
    question = f"{word} saw the {nouns[place]}?" if probe == "short-distance" else f"{word}?"
    names = ["".join(chance.choices("bcdfgh", k=3)) for _ in nouns]
    if has_shortcut and probe == "wh-word":
        names[place], names[place - 1] = ("QXZ", "197") if word == "who" else ("197", "QXZ")
    elif has_shortcut:
        names[place] = "QXZ"
    # Uneven gaps, or the tiny model would learn positions, which the unaltered question then shifts.
    passage = "".join(f"{noun}{' ' * chance.randint(1, 3)}{name}. " for noun, name in zip(nouns, names, strict=True))
    answer = names[place if has_shortcut else chance.randrange(6)]
    return passage, qa(f"{chance.random()}", answer, question=question)


@pytest.mark.parametrize("probe", ["wh-word", "empty-question", "short-distance"])
@pytest.mark.slow
def test_a_trained_probe_finds_its_planted_shortcut_and_not_the_control(probe, tmp_path, monkeypatch):
    short = "windows.length=96", "windows.max_question=18", "windows.overlap=4"
    config = corefqa_jax.load_config("baseline:tase,tiny", [*short, "epochs=99", "max_steps=250", "learning_rate=5e-3"])
    chance, percents = random.Random(0), []
    for has_shortcut in (False, True):
        train, test = (
            write_qa(tmp_path / f"{count}.json", *(planted(probe, has_shortcut, chance) for _ in range(count)))
            for count in (400, 60)
        )
        options = {"train": train, "config": config, "probes": probe, "stage_cache": tmp_path / "cache"}
        percents.append(corefqa_jax.audit(test, tmp_path / "out", **options)["probes"][probe]["percent"])
    assert percents[0] < 35 and percents[1] > 85
    for prepared in (tmp_path / "cache/sets").iterdir():
        seen = data_prep.read(prepared.name, data_dir=prepared.parent)
        if probe == "short-distance":
            assert all(len(example.passage.split()) == 2 for example in seen)
        else:
            assert {example.question for example in seen} == ({"who", "when"} if probe == "wh-word" else {"empty"})

    helpers.before_update(monkeypatch, lambda *_: pytest.fail("one training should serve every set"))
    assert corefqa_jax.audit(train, tmp_path / "out", **options)["passages_trained_on"] == 400


def test_a_probe_never_starts_from_a_qa_model():
    assert trained.adapted(corefqa_jax.load_config("baseline:small")).encoder == "distilbert/distilroberta-base"
    with pytest.raises(InputError, match="one stage"):
        trained.adapted(corefqa_jax.load_config("transfer_dec:tiny"))


def test_a_qa_checkpoint_is_refused_as_a_probes_encoder(tmp_path):
    helpers.save_torch_model(tmp_path)
    with pytest.raises(InputError, match="was trained on QA"):
        trained.adapted(corefqa_jax.load_config("baseline:tiny", [f"encoder={tmp_path}"]))


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--probes=wh-word", "--train"),
        ("--probes=overlap", "semantic-overlap"),
        ("--subsamples=10", "10x100"),
        ("--config.seed=1", "--train"),
        ("--sentence-model=./absent", "not a folder"),
        ("--sentence-model=", "is empty"),
    ],
)
def test_bad_requests_are_refused(cli, tmp_path, flag, message):
    assert message in cli("audit", helpers.SAMPLES / "questions-test.json", "--out", tmp_path / "o", flag, status=2).err
    assert not (tmp_path / "o").exists()


def test_scores_and_comparisons_by_an_audit(cli, tmp_path):
    gold = write_qa(tmp_path / "gold.json", *((f"Ada met Bo {i}.", qa(str(i), "Bo")) for i in range(10)))
    audit = helpers.made_up_audit(gold, tmp_path / "audit", {"wh-word": range(4), "empty-question": ()})
    a, b = ({str(i): "Bo" if i < right else "Ada" for i in range(10)} for right in (5, 8))
    by = corefqa_jax.score(gold, a, by=audit)["by"]
    assert [by["wh-word"][side]["f1"] for side in ("solved", "unsolved")] == pytest.approx([100, 100 / 6])
    assert by["empty-question"]["solved"]["f1"] is None and by["any"]["unsolved"]["questions"] == 6
    by = corefqa_jax.compare(gold, a, b, by=audit)["by"]
    assert [by["wh-word"][side]["difference"] for side in ("solved", "unsolved")] == pytest.approx([0, 50])
    assert corefqa_jax.score(audit / "unsolved.json", a, by=audit)["by"]["any"]["solved"]["questions"] == 0

    (tmp_path / "a.json").write_text(json.dumps(a))
    shutil.copy(tmp_path / "a.json", tmp_path / "b.json")
    for command in (("score", gold), ("compare", gold, tmp_path / "b.json")):
        assert (
            "n/a" in cli(*command, tmp_path / "a.json", "--by", audit).out.split("\nempty-question")[1].split("\n")[0]
        )
    same_ids = write_qa(tmp_path / "other.json", *((f"Cy met Bo {i}.", qa(str(i), "Bo")) for i in range(10)))
    with pytest.raises(InputError, match="lacks questions of"):
        corefqa_jax.score(same_ids, a, by=audit)
    corrected = write_qa(tmp_path / "other.json", *((f"Ada met Bo {i}.", qa(str(i), "Ada")) for i in range(10)))
    with pytest.raises(InputError, match="other answers"):
        corefqa_jax.score(corrected, a, by=audit)
    with pytest.raises(InputError, match="is inside"):
        corefqa_jax.audit(audit / "unsolved.json", audit)


def test_the_untrained_probes_agree_with_an_independent_implementation(tmp_path):
    """Both probes, written out from their definitions on the same models, with none of the audit's code."""
    import sentence_transformers
    import spacy

    english, splitter = spacy.load("en_core_web_sm"), spacy.blank("en")
    splitter.add_pipe("sentencizer")
    model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")

    def words(text):
        return [word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")]

    source, chances, overlaps = helpers.SAMPLES / "questions-train.json", [], []
    for paragraph in (each for article in json.loads(source.read_text())["data"] for each in article["paragraphs"]):
        people = [entity.text for entity in english(paragraph["context"]).ents if entity.label_ == "PERSON"]
        sentences = [sentence.text.strip() for sentence in splitter(paragraph["context"]).sents]
        vectors = model.encode(sentences)
        for question in paragraph["qas"]:
            gold = [answer["text"] for answer in question["answers"]]
            right = [name for name in people if [words(name)] == list(map(words, gold))]
            chances.append(len(right) / len(people) if people else 0)
            closest = sentences[model.similarity(model.encode(question["question"]), vectors).argmax()]
            overlaps.append(any(re.search(rf"\b{re.escape(text)}", closest, re.IGNORECASE) for text in gold))
    assert any(chances) and any(overlaps) and not all(overlaps)

    corefqa_jax.audit(source, tmp_path)
    rows = read_lines(tmp_path / "flags.jsonl")
    assert [row["chances"]["random-entity"] for row in rows] == pytest.approx(chances)
    assert [row["flags"]["semantic-overlap"] for row in rows] == overlaps


@pytest.mark.parametrize(
    ("name", "entity", "overlap"),
    [
        ("challenge/challenging.json", 3.3, 30.3),
        ("quoref/quoref-dev-v0.1.json", 8.5, 23.2),
    ],
)
@pytest.mark.slow
def test_the_untrained_probes_give_the_documented_figures(shared, tmp_path, name, entity, overlap):
    """The figures are this project's own, as in docs/results.md. They show a change, and not that it is right."""
    found = corefqa_jax.audit(shared / "data" / name, tmp_path)["probes"]
    assert found["random-entity"]["percent"] == pytest.approx(entity, abs=1)
    assert found["semantic-overlap"]["percent"] == pytest.approx(overlap, abs=3)
