"""Clustering, from the outputs of heads that know the right clusters."""

import itertools
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from corefqa_jax.core.batching.passage import Passage
from corefqa_jax.core.batching.windows import Question, Template
from corefqa_jax.core.recipe import Windows
from corefqa_jax.core.resolver import clusters, heads, naming, pairs, stretches, words
from launch.ready_resolver import written

SIZE = 64
TEMPLATE = Template((0,), (), (2,), 0)


def by_words(text):
    offsets = [word.span() for word in re.finditer(r"\w+|\S", text)]
    return Passage.from_offsets(text, [0] * len(offsets), offsets)


def knowing_outputs(window, document):
    """A mention seeks and offers its cluster's code, which its first token carries."""
    passage, codes = window.question.passage, np.random.default_rng(0).choice([-1, 1], (len(document.clusters), SIZE))
    mention, group = np.full((len(window), heads.LONGEST), -30.0), np.full(len(window), -30.0)
    vectors = np.zeros((len(window), len(pairs.SCORERS), 2 * SIZE + len(pairs.FEATURES)))
    for number, cluster in enumerate(document.clusters):
        for tokens in filter(window.holds, map(passage.tokens_of, cluster)):
            first, after = window.positions_of(tokens)
            mention[first, after - first - 1] = 30
            vectors[first, :, :SIZE], vectors[first, :, SIZE : 2 * SIZE] = 8 * codes[number], codes[number]
            vectors[first, :, 2 * SIZE] = -70
            if members := dict(document.groups).get(number):
                vectors[first, pairs.MEMBER, :SIZE], group[after - 1] = 8 * codes[list(members)].sum(0), 30
    state = np.zeros((len(window), 1))
    return {"mention": mention, "as_first": vectors, "as_last": 0 * vectors, "state": state, "group": group}


def clustered(document, length=80, asked=(), change=lambda outputs: None):
    passage = by_words(document.text)
    windows = stretches.cut(Question(np.zeros(0, np.int32), passage, TEMPLATE), Windows(length=length, overlap=16))
    clusterer, features = clusters.Clusterer(passage, asked), words.features(passage)
    for window, share in zip(windows, stretches.shares(windows), strict=True):
        change(outputs := knowing_outputs(window, document))
        clusterer.add(clusters.found_in(window, share, outputs, features, asked))
    return clusterer


def texts(document, spans):
    return [document.text[slice(*span)] for span in spans]


@pytest.mark.parametrize("seed", range(5))
def test_a_text_of_many_windows_gets_its_clusters_back(seed):
    draw, parts, named = random.Random(seed), [], set()
    for _ in range(150):
        number = draw.randrange(12)
        mention = draw.choice(["she", "the old woman", "I"]) if number in named else f"Name{number} Lee"
        named.add(number)
        parts.append(f"[{mention}|{number}]" + " went" * draw.randrange(3))
    document = written.parse("a", " ".join(parts))
    found = clustered(document).clustering()
    assert [cluster.mentions for cluster in found] == list(document.clusters)
    assert all(cluster.name == cluster.mentions[0] and min(cluster.scores) > 0.99 for cluster in found)


def test_a_name_is_remembered_long_after_its_mentions_and_memory_stays_bounded():
    between = " ".join(f"[a thing|{number}] was there" for number in range(2, 1300))
    document = written.parse("a", f"[Ada Lee|1] came . {between} . [Lee|1] left")
    clusterer = clustered(document, length=512)
    assert texts(document, clusterer.clustering()[0].mentions) == ["Ada Lee", "Lee"]
    assert len(clusterer._memory.first) == clusters._RECENT + clusters._MOST_SUMMARIES


def test_a_pronoun_that_points_ahead_joins_the_entity_of_that_name():
    document = written.parse("a", "When [she|1] woke , [her|1] cat saw [Ada|1] , and [Bo|2] saw [her|1]")
    ada, _ = clustered(document).clustering()
    assert texts(document, [*ada.mentions, ada.name]) == ["she", "her", "Ada", "her", "Ada"]


def test_a_group_has_the_members_that_are_scored_so_and_none_where_that_is_unsure():
    document = written.parse("a", "[Corvex|1] and [Maple|2] sued [Orrin|3] . [They|4=1+2] won , and [they|4] left")
    *_, group = clustered(document).clustering()
    assert (group.members, group.name, len(group.mentions)) == ((0, 1), None, 2) and group.members_score > 0.99
    assert min(group.scores) > 0.99
    *_, unsure = clustered(document, change=lambda outputs: outputs["group"].fill(-0.1)).clustering()
    assert unsure.members == ()


def test_of_two_mentions_that_cross_the_likelier_stays():
    def crossing(outputs):
        outputs["mention"][2, 2] = 5

    document = written.parse("a", "[the old man|1] sang loudly")
    assert [each.mentions for each in clustered(document, change=crossing).clustering()] == list(document.clusters)


def test_two_guesses_at_one_mention_count_once_but_a_pronoun_inside_it_stays():
    def also_shorter(outputs):
        outputs["mention"][1, 1] = 5

    document = written.parse("a", "[the boy who lost [his|1] hat|1] sang , and [he|1] left")
    assert [each.mentions for each in clustered(document, change=also_shorter).clustering()] == list(document.clusters)


def test_an_anaphor_that_is_asked_about_is_answered_by_its_entitys_name():
    document = written.parse("a", "[Ada Lee|1] met [Bo|2] . [Lee|1] waved and [she|1] left")
    (names, probability), *_ = clustered(document, asked={(8, 9)}).antecedents[8, 9]
    assert texts(document, names) == ["Ada Lee"] and probability > 0.99


@pytest.mark.parametrize("they", [(6, 7), (10, 11)])
def test_a_group_that_is_asked_about_is_answered_by_its_members(they):
    document = written.parse("a", "[Corvex|1] and [Maple|2] sued [Orrin|3] . [They|4=1+2] won , and [they|4] left")
    (names, probability), *others = clustered(document, asked={they}).antecedents[they]
    assert texts(document, names) == ["Corvex", "Maple"]
    assert probability > 0.99 and sum(other for _, other in others) < 0.01


@settings(derandomize=True, deadline=None, max_examples=60)
@given(strategies.integers(0, 3000), strategies.integers(40, 512), strategies.integers(0, 32))
def test_each_token_starts_mentions_in_one_window_which_has_text_on_both_sides(size, length, overlap):
    windows = stretches.cut(
        Question(np.zeros(0), by_words("a " * size), TEMPLATE), Windows(length=length, overlap=overlap)
    )
    shares = stretches.shares(windows)
    assert [token for share in shares for token in range(*share)] == list(range(size))
    assert all(len(window) <= length and window.holds(share) for window, share in zip(windows, shares, strict=True))
    assert all(one.end - other.start >= overlap for one, other in itertools.pairwise(windows))


@pytest.mark.parametrize(
    ("marked", "name"),
    [
        ("[The President|1], [Carla Jessup|1], spoke. [Ms. Jessup|1] left.", "Carla Jessup"),
        ("The agency ([WHO|1]) is [the World Health Organization|1].", "the World Health Organization"),
        ("[She|1] ran. [Ada's|1] hat fell.", "Ada"),
        ("[An old sailor|1] sang, and [the sailor|1] slept.", "An old sailor"),
        ("[Tom|1] came. [Ada Lee|1] left, for [Lee|1] was tired.", "Ada Lee"),
        ("[A fisherman named Bram|1] came. [He|1] left.", "Bram"),
        ("[The man who called Ada|1] came. [He|1] left.", "The man who called Ada"),
        ("[She|1] lost [her|1] hat.", None),
    ],
)
def test_the_best_name_is_the_main_one(marked, name):
    document = written.parse("a", marked)
    found = naming.best_name(document.text, document.clusters[0])
    assert (found and document.text[slice(*found)]) == name
