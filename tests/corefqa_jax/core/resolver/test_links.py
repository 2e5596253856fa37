"""Which name a pronoun gets, from given probabilities of antecedents."""

import numpy as np
import pytest

from corefqa_jax.core.resolver import links, naming
from launch.ready_resolver import written


def last_name(marked, *antecedents):
    """Each mention after the first has its antecedents' probabilities, by their numbers."""
    document = written.parse("a", marked)
    text, mentions = document.text, sorted(mention for cluster in document.clusters for mention in cluster)
    probabilities = np.zeros((len(mentions), len(mentions) + 1))
    for row, own in zip(probabilities, [{}, *antecedents], strict=True):
        row[list(own)] = list(own.values())
        row[-1] = 1 - row.sum()
    ranks = np.array([naming.rank(text, mention) for mention in mentions])
    name = links.named(text, [], mentions, ranks, probabilities)[0][-1]
    return name and text[slice(*name)]


@pytest.mark.parametrize(
    ("first", "second", "probability", "name"),
    [
        ("Carla Jessup", "Ms. Jessup", 0.85, "Carla Jessup"),
        ("Carla Jessup", "Ms. Jessup", 0.4, "Ms. Jessup"),
        ("Mrs. Lee", "Miss Lee", 0.99, "Miss Lee"),
        ("Miss Taylor", "Emma", 0.99, "Emma"),
        ("Ada's", "the doctor", 0.99, "Ada"),
        ("Ada", "the doctor", 0.85, "the doctor"),
        ("A doctor", "Ada", 0.99, "Ada"),
    ],
)
def test_an_antecedent_takes_a_better_name_only_by_a_sure_link(first, second, probability, name):
    assert last_name(f"[{first}|1] came. Then [{second}|1] left, and [she|1] sang.", {0: probability}, {1: 1}) == name


def test_a_pronoun_passes_on_its_name_only_where_no_other_is_likely():
    marked = "[Ada|1] met [Eve|2]. [She|1] sang, and [she|2] left."
    assert last_name(marked, {}, {0: 1}, {2: 1}) == "Ada"
    assert last_name(marked, {}, {0: 1}, {2: 0.8, 1: 0.2}) == "Eve"


def test_a_pronoun_that_likely_has_no_antecedent_gets_no_name():
    assert last_name("[The roof|1] leaked when [it|2] rained.", {0: 0.3}) is None
