"""Model-written sentences, with their clusters given."""

import re

import pytest

from corefqa_jax.inference import english
from tests.resolvers import resolved


@pytest.mark.parametrize(
    ("name", "sentence", "expected"),
    [
        ("Ada", "Bo took {0 her} boat.", "Bo took Ada's boat."),
        ("Ada", "Bo saw {0 her} at the mill.", "Bo saw Ada at the mill."),
        ("Ada", "Bo gave {0 her} the key, and let {0 her} go.", "Bo gave Ada the key, and let Ada go."),
        ("Ada", "Bo drove {0 her} home and sold {0 her} home.", "Bo drove Ada home and sold Ada's home."),
        ("Ada", "The boat is {0 hers}, and {0 she} hurt {0 herself}.", "The boat is Ada's, and Ada hurt herself."),
        ("Ada", "{0 She}'d seen it, and {0 she}'ll say so.", "Ada had seen it, and Ada will say so."),
        ("Ada", "I’m in {0 her} boat.", "I’m in Ada’s boat."),
        ("James", "{0 His} boat sank.", "James's boat sank."),
        ("The boat", "Later {0 it} sank. {0 Its} mast broke.", "Later the boat sank. The boat's mast broke."),
        ("Then {0=a fisherman}", "{0 He} left.", "The fisherman left."),
        ("Two sailors", "We saw {0 their} boat.", "We saw the two sailors' boat."),
        ("The children", "We saw {0 their} boat.", "We saw the children's boat."),
        ("Then {0=eBay}", "{0 It} grew.", "eBay grew."),
        ("Then {1=Cy} and {0={1 his} wife}", "{0 She} sang.", "Cy's wife sang."),
        ("Corvex", "{0 They} sued.", "Corvex sued."),
        ("Ada", "Bo gave {0 her} key to Cy.", "Bo gave Ada's key to Cy."),
        ("Ada", "Bo gave {0 her} son a key.", "Bo gave Ada's son a key."),
        ("A dish called stew", "{0 It} was hot.", "The dish called stew was hot."),
    ],
)
def test_a_name_takes_the_pronouns_place(name, sentence, expected):
    opening = name if "{" in name else f"{{0={name}}}"
    assert resolved(f"{opening} came. {sentence}").rewritten.partition(" came. ")[2] == expected


@pytest.mark.parametrize(
    "marked",
    [
        '"{0 I} know {1 you} have {0 my} key," {0=Ada} told {1=Bo}.',
        "{0=Corvex} says that {0 they} are ready.",
        "{0=Every child} has {0 her} book.",
        "{0=A user} signs when {0 he} or {0 she} can.",
        "{0=The boat} is old, isn't {0 it}?",
        "{0=The man in the boat} waved. {0 His} hat fell.",
        "{0=Ada, who kept the light,} came. {0 She} sang.",
        "{0=A man and {0 his} dog} came.",
        'Bo said, "{0=My mother} came." Then {0 she} left.',
        "Prices {0=are} up, and {0 it} hurts.",
        "{0 She} came, and {0 she} left.",
        "{0=Ada} came. Bo gave {0 her} flowers, and made {0 her} laugh. We elected {0 her} president.",
        "{0=Ada} says that the boat is {0 her}'s.",
        "{0=Bo} met Li {0 He} there.",
    ],
)
def test_a_pronoun_stays_where_a_name_would_be_wrong_or_read_badly(marked):
    found = resolved(marked)
    assert found.rewritten == found.text


def test_an_unsure_link_is_given_and_not_rewritten():
    found = resolved("{0=Ada} came. {0 She} sang.", score=0.55)
    assert (found.rewritten, str(found)) == ("Ada came. She sang.", "Ada came. She [Ada] sang.")


def test_a_group_is_joined_by_and_if_its_members_are_sure_and_named():
    marked = "{0=Ada} met {1=Bo} and {2=Cy}. {3 They} sank {3 their} boat. {4 She} came."

    def after(members, **scores):
        return resolved(marked, {3: members}, **scores).rewritten.split(". ")[1]

    assert after((1, 0)) == "Ada and Bo sank Ada and Bo's boat"
    assert after((0, 1, 2)).startswith("Ada, Bo and Cy sank")
    assert after((0, 1), members_score=0.5) == after((0, 4)) == "They sank their boat"


def test_her_is_possessive_where_gums_annotators_say_so(shared):
    verdicts = []
    for path in sorted((shared / "data/gum/full_conllu").glob("*.conllu")):
        for sentence in (each for each in path.read_text().split("\n\n") if "\ther\t" in each):
            text = re.search(r"# text = (.*)", sentence)[1]
            places, tags = list(re.finditer(r"\bher\b", text)), re.findall(r"(?m)^\d+\ther\t.*?\t.*?\t(\S+)", sentence)
            if len(places) == len(tags):
                verdicts += [
                    english.owns_what_follows(text, *at.span()) == (tag == "PRP$")
                    for at, tag in zip(places, tags, strict=True)
                ]
    assert len(verdicts) > 100 and sum(verdicts) > 0.95 * len(verdicts)
