import re

import pytest
from faker.providers.person.en_US import Provider

import corefqa_jax
import data_prep
from data_prep import Answer, Example
from data_prep.common.tally import Tally
from data_prep.shortcuts import name_swaps, people
from tests.helpers import example

STORY = (
    "🎻 Susan Whitaker met her brother David Whitaker in London. The Whitakers dined with Peter Okafor. "
    "Okafor paid, and she took David's coat."
)


def swapped(*examples, seed=0):
    tally = Tally()
    return list(name_swaps.swapped(data_prep.read(examples), seed, tally)), tally.counts


def test_a_short_name_goes_to_the_person_who_was_last_named_in_full():
    text = "Susan Whitaker sang. David Whitaker did not. Then Whitaker left, and Susan Whitaker's dog barked."
    found = [[text[slice(*place)] for place in person.mentions] for person in people.by_passage([text])[text]]
    assert found == [["Susan Whitaker"] * 2, ["David Whitaker", "Whitaker"]]


@pytest.mark.parametrize("seed", range(3))
def test_names_change_everywhere_and_keep_their_gender_and_their_family(seed):
    at = STORY.index("she")
    given = Example("1", "Who took Davids coat?", STORY, (Answer("Susan Whitaker", 2),), anaphor=(at, at + 3))
    [found], skipped = swapped(given, seed=seed)
    new = re.fullmatch(
        r"🎻 (\w+) (\w+) met her brother (\w+) \2 in London\. The \2s dined with (\w+) (\w+)\. "
        r"\5 paid, and she took \3's coat\.",
        found.passage,
    )
    assert new[1] in Provider.first_names_female and {new[3], new[4]} <= Provider.first_names_male.keys()
    assert {new[2], new[5]} <= Provider.last_names.keys() and len(set(new.groups()) - set(STORY.split())) == 5
    assert (found.question, found.answers) == (f"Who took {new[3]}s coat?", (Answer(f"{new[1]} {new[2]}", 2),))
    assert (found.passage[slice(*found.anaphor)], found.original_id, skipped) == ("she", "1", {})
    assert swapped(given, seed=seed)[0] == [found] != swapped(given, seed=seed + 1)[0]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (
            example(STORY, "Okafor", question="Who dined with Susan Whittaker?"),
            "name_spelt_otherwise_than_in_the_passage",
        ),
        (example(STORY, "Okafor", question="Who dined with susan?"), "name_spelt_otherwise_than_in_the_passage"),
        (example(STORY, "Susan", question="Whose initials are S. W.?"), "asks_about_spelling"),
        (example(STORY, "Whit"), "answer_cuts_a_name"),
        (example("It rained in London.", "London"), "no_name_can_be_swapped_safely"),
        (example("Robert Okafor sang. His friends call him Bob.", "Bob"), "no_name_can_be_swapped_safely"),
        (example("Will Okafor sang. Will it rain? It will.", "Okafor"), "no_name_can_be_swapped_safely"),
    ],
)
def test_what_is_not_safe_is_skipped_and_counted(case, reason):
    assert swapped(case) == ([], {reason: 1})


def test_real_questions_keep_true_offsets_and_give_a_consistency(cli, shared, tmp_path):
    dev = data_prep.read(shared / "data/quoref/quoref-dev-v0.1.json")[:150]
    data_prep.prepare(dev, "dev", data_dir=tmp_path)
    made = cli("perturb", "dev", "--swap-names", "--out", tmp_path / "s.json", "--data-dir", tmp_path, "--json").json
    assert made["questions"] + sum(made["skipped"].values()) == 150 and made["answers_changed"] > 50
    found = data_prep.read(tmp_path / "s.json")
    assert not found.notes
    gold, originals = ({e.id: e.answer_texts for e in each} for each in (found, dev))
    scored = corefqa_jax.score(tmp_path / "s.json", gold, originals=(dev, originals))
    assert (scored["f1"], scored["consistency"]["percent"], scored["consistency"]["sets"]) == (100, 100, len(found))


def test_namesakes_stay_apart_and_no_name_is_swapped_in_part():
    text = "Mr. Bennet laughed. Mrs. Bennet did not. Then Robert Redford met Julia Roberts and Peter Okafor."
    assert [len(person.mentions) for person in people.by_passage([text])[text]] == [1] * 5
    [found], _ = swapped(example(text, "Julia Roberts"))
    assert "Robert Redford met Julia Roberts" in found.passage and "Okafor" not in found.passage
