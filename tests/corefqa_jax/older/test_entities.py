import pytest

from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.older import entities
from corefqa_jax.older.linker import Pointed
from data_prep.common.unwrapping import Unwrapped
from data_prep.coref import mentions


def chosen(text, *shares):
    """Each pronoun has the probabilities of some strings, at their first occurrences. The rest is that of none."""
    pointed = {
        place: Pointed(
            [Span(t, text.index(t), text.index(t) + len(t), p) for t, p in own.items()], 1 - sum(own.values())
        )
        for place, own in zip(mentions.third_person_places(text), shares, strict=True)
    }
    found = list(entities.antecedents(text, pointed))
    assert all(text[span.start : span.end] == span.text for spans in found for span in spans)
    return [[span.text for span in spans] for spans in found]


def test_a_name_is_carried_along_a_chain_of_pronouns_and_goes_before_a_description():
    text = "Ada's cook ran. She hid, her hat fell, and it rained."
    assert chosen(text, {"Ada's": 0.45, "cook": 0.55}, {"She": 1.0}, {"hat": 0.1}) == [["Ada"], ["Ada"], []]


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ({"Ada, Bo and Cy": 0.9}, ["Ada", "Bo", "Cy"]),
        ({"Mr. and Mrs. Lee": 0.9}, ["Mr. and Mrs. Lee"]),
        ({"Bo": 0.02, "Ada": 0.001}, ["Ada", "Bo"]),
        ({"Cy": 0.5}, ["Ada", "Bo", "Cy"]),
        ({"Lee": 0.5, "the cooks": 0.4}, ["the cooks"]),
        ({"Mrs. Lee": 0.5, "Lee": 0.4}, ["Mrs. Lee"]),
        ({"Mrs. Lee": 0.4, "Bo": 0.4}, ["Bo", "Mrs. Lee"]),
        ({"the cooks": 0.02}, []),
    ],
)
def test_the_antecedents_of_a_plural(shares, expected):
    assert chosen("Ada, Bo and Cy met Mr. and Mrs. Lee and the cooks. They sang.", shares) == [expected]


def test_a_title_or_a_noun_rules_out_the_other_gender():
    shares = {"Mr. Lee": 0.6, "the girl": 0.3, "Pat": 0.1}
    assert chosen("Mr. Lee met Pat and the girl. She thanked him.", shares, shares) == [["the girl"], ["Mr. Lee"]]


def test_which_words_are_pronouns():
    text = "He'd seen _her_ with a she-wolf--it ran to IT at www.rai.it; hermits and THEY met."
    assert [text[slice(*place)] for place in mentions.third_person_places(text)] == ["He", "her", "it", "THEY"]


def test_layout_is_taken_out_and_offsets_lead_back():
    original = "\n  The ot\xadher it-\n  em,\n\n_Ada_\xa0Lee's a_b."
    plain = Unwrapped(original)
    assert plain.text == "The other it-em, Ada Lee's a_b."
    assert original[slice(*plain.original(17, 24))] == "Ada_\xa0Lee"
