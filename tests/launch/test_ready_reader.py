"""The command that trains the ready reader, on model-written stand-ins for its downloads."""

import dataclasses
import json
import random

import pytest

import corefqa_jax
import data_prep
from data_prep.common import passages
from data_prep.example import Answer, Example
from launch.ready_reader import __main__ as command
from launch.ready_reader import excerpts, mix, sources, unanswerable
from tests import helpers, layouts

_LETTERS = "abcdefghijklmnopqrstuvwxyz"


def story(key):
    """Two names, and a passage that is like no other."""
    chooser = random.Random(key)
    first, second, *places = ("".join(chooser.choices(_LETTERS, k=6)) for _ in range(5))
    return first.title(), second.title(), f"{first.title()} met {second.title()} at {' '.join(places)}."


def in_squads_layout(source, count, unanswerables=False):
    articles = []
    for number in range(count):
        first, second, passage = story(f"{source}{number}")
        qas = [
            helpers.qa(f"{number}a", first, question=f"Who met {second}?"),
            helpers.qa(f"{number}b", second, question="Who was met?"),
        ]
        qas += [helpers.qa(f"{number}c", question="Why?")] * unanswerables
        articles.append({"title": f"{source}{number}", "paragraphs": [{"context": passage, "qas": qas}]})
    return json.dumps({"data": articles}).encode()


def fairytales():
    folder, members = "FairytaleQAData-commit/data-by-train-split", {}
    for split, key in [("test", "unseen"), *(("train", f"tale{number}") for number in range(40))]:
        first, _, passage = story(key)
        members[f"{folder}/section-stories/{split}/{key}-story.csv"] = f'section,text\n1,"Long\nago"\n2,{passage}\n'
        members[f"{folder}/questions/{split}/{key}-questions.csv"] = (
            "question_id,cor_section,question,ex-or-im1,answer1\n"
            f'1,"1, 2",Who met?,explicit,{first}.\n2,2,Who might?,implicit,{first}\n3,1,Who else?,explicit,{first}\n'
        )
    return helpers.zipped(members)


@pytest.fixture
def downloads(server, monkeypatch):
    drop, multispanqa = {}, []
    for number in range(40):
        first, second, passage = story(f"drop{number}")
        answers = [{"spans": [first, second]}, {"spans": [first]}, {"number": "2"}]
        drop[str(number)] = {
            "passage": passage,
            "qa_pairs": [
                {"question": f"Who {n}?", "query_id": f"{number}-{n}", "answer": a} for n, a in enumerate(answers)
            ],
        }
        words = story(f"multi{number}")[2].split()
        multispanqa.append({"id": str(number), "question": ["who"], "context": words, "label": list("BOBOOOO")})
    contents = {
        "quoref": in_squads_layout("quoref", 400),
        "squad2": in_squads_layout("squad", 40, unanswerables=True),
        "adversarialqa": in_squads_layout("adversarial", 40),
        "drop": json.dumps(drop).encode(),
        "multispanqa": layouts.lines(multispanqa),
        "fairytaleqa": fairytales(),
    }
    for name, known in list(sources.DOWNLOADS.items()):
        server.files[known.url] = helpers.zipped({known.member: contents[name]}) if known.member else contents[name]
        monkeypatch.setitem(sources.DOWNLOADS, name, dataclasses.replace(known, sha256=""))
    return server


def test_fairytales_keep_the_explicit_answers_that_stand_in_their_sections(downloads):
    found = sources.read("fairytaleqa", [])
    first, _, passage = story("tale0")
    assert len(found) == 40 and (found[0].passage, found[0].answers) == (f"Long ago {passage}", (Answer(first, 9),))


def test_every_stage_has_all_of_quoref_and_nothing_that_is_held_out(downloads):
    *stages, held_out = mix.sets({name: sources.read(name, []) for name in sources.MODES}, "ready")

    def of_quoref(qa_set):
        return {(e.passage, e.question) for e in qa_set if e.id.startswith("quoref/")}

    assert len(of_quoref(stages[0]) | of_quoref(held_out)) == 800 and 10 < len(of_quoref(held_out)) < 80
    for stage in stages:
        assert of_quoref(stage) == of_quoref(stages[0]) and any(example.is_unanswerable for example in stage)
        assert not passages.among(held_out.passages, passages.fingerprints(stage.passages))
        assert all(e.passage.startswith(a.text, a.start) for e in stage for a in e.answers)


def test_the_large_reader_meets_general_questions_then_excerpts_and_then_whole_passages(downloads):
    *stages, held_out = mix.sets({name: sources.read(name, []) for name in sources.MODES}, "ready-large")
    config = corefqa_jax.load_config("ready_reader:tase,large")
    assert [stage.datasets for stage in config.stages] == [(stage.name,) for stage in stages]
    assert config.encoder == "FacebookAI/roberta-large" and len(config.encoder_revision) == 40
    of_quoref = [{e.id.split("/")[0] for e in stage} & {"quoref_one_window", "quoref_excerpts"} for stage in stages]
    assert of_quoref == [set(), {"quoref_excerpts"}, {"quoref_one_window"}, {"quoref_one_window"}]
    for stage in stages:
        assert any(example.is_unanswerable for example in stage)
        assert not passages.among(held_out.passages, passages.fingerprints(stage.passages))


def test_an_excerpt_runs_from_the_answer_to_what_is_asked_about_with_a_sentence_to_spare():
    def asked(gap):
        needed = f"Rain fell. Ada Reed came. {'Gulls cried. ' * gap}She tarred the hull. Night came."
        passage = f"It was May. {needed} All slept."
        return needed, Example("q", "Who tars hulls that are tarred?", passage, (Answer("Ada Reed", 23),))

    (needed, near), (_, far) = asked(2), asked(100)
    examples = [near, far, Example("other", "Why?", "Nothing happened.", ())]
    [excerpt] = excerpts.of_the_near(examples)
    assert (excerpt.passage, excerpt.answers) == (needed, (Answer("Ada Reed", 11),))
    assert list(excerpts.the_far(examples)) == [far]


def test_a_question_is_set_against_a_passage_that_has_its_people_and_not_its_answer():
    texts = ["Ada hired Bo to tar the hull.", "Ada sailed to Skye.", "Ada paid Bo.", "Cy slept."]
    asked = Example("q", "Whom did Ada hire to tar the hull?", texts[0], (Answer("Bo", 10),), "ferry")
    others = [Example(str(n), "?", text, (), "ferry") for n, text in enumerate(texts[1:])]
    unrelated = [Example(f"u{n}", "?", story(n)[2], (), f"other{n}") for n in range(20)]
    for seed in range(5):
        [made] = unanswerable.against_other_passages([asked, *others, *unrelated], seed)
        assert (made.question, made.passage, made.answers) == (asked.question, texts[1], ())


def test_one_command_goes_from_the_downloads_to_a_calibrated_adapter(cli, downloads, tmp_path, monkeypatch):
    monkeypatch.setattr("corefqa_jax.inference.calibrating.FEWEST", 10)
    helpers.save_torch_model(tmp_path / "encoder")
    (tmp_path / "own.json").write_bytes(in_squads_layout("own", 40))
    small = [
        f"encoder={tmp_path / 'encoder'}",
        "encoder_revision=",
        "max_steps=2",
        "batch_size=4",
        "adapter_rank=2",
        "dtype=float32",
        "windows.length=128",
        "windows.overlap=16",
    ]
    arguments = [str(tmp_path / "work"), *(f"--config.{each}" for each in small)]
    assert command.main([*arguments, "--adversarialqa", str(tmp_path / "own.json")]) == 0
    model = corefqa_jax.load(tmp_path / "work/export")
    assert model.origin.abstains and model.scales["questions"].questions > 10
    assert (
        len(downloads.requests) == 5
        and story("own3")[2] in data_prep.read("ready_stage_1", data_dir=tmp_path / "work/data").passages
    )
    assert command.main(arguments) == 2
