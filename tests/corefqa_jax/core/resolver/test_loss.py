"""The resolver's loss on packed rows, beside plain loops over each text's spans."""

import itertools
import math
import re

import numpy as np
import pytest

from corefqa_jax.core import resolver
from corefqa_jax.core.batching import rows
from corefqa_jax.core.resolver import heads, pairs, stretches, words
from corefqa_jax.training import material
from data_prep.common.tally import Tally
from data_prep.coref.annotated import Annotated, Corpus
from data_prep.coref.mentions import kind_of_text
from launch.ready_resolver import written
from tests import helpers

SIZE, ROW = 4, 256
PRONOUNS = {"she": 1, "her": 1, "they": 1, "he": 1, "i": 0}
"""Each with whether it is of the third person."""


def windows_of(document, length=ROW):
    changes = {"joined": True, "length": length, "overlap": 8, "max_question": 1, "most": 2}
    spec, tokenizer = helpers.model_parts("resolver", styles=("set",), **changes)
    (stretch,) = material.of("resolver").windows(spec, tokenizer, Corpus("set", (document,)), "set", (), Tally())
    return spec, stretch


def random_outputs(window, seed):
    random, vector = np.random.default_rng(seed), (len(pairs.SCORERS), 2 * SIZE + len(pairs.FEATURES))
    shapes = {"mention": (heads.LONGEST,), "as_first": vector, "as_last": vector, "state": (3,), "group": ()}
    return {name: random.normal(0, 0.5, (len(window), *shape)).astype(np.float32) for name, shape in shapes.items()}


def packed_losses(spec, packed, outputs):
    targets = {}
    for _, group in itertools.groupby(itertools.chain(*packed), lambda window: window.question):
        targets.update(zip(group := list(group), resolver.targets(spec, group), strict=True))
    shape = len(packed) + 1, ROW
    batch = rows.batch(packed, shape, targets, joined=True)
    found = resolver.losses(spec, rows.laid_out(packed, shape, outputs.__getitem__), batch.targets, batch.rows)
    return {name: np.asarray(values) for name, values in found.items()}


def softplus(x):
    return math.log1p(math.exp(x))


def by_loops(document, stretch, outputs):
    """Summed over the windows. A token is a character here, and texts are so short that every span is kept."""
    text, features = document.text, stretch[0].question.labels.features
    cluster_of = {span: number for number, cluster in enumerate(document.clusters) for span in cluster}
    members, spans = dict(document.groups), []
    edges = [word.span() for word in re.finditer(r"\w+|\S", text)]
    for index, (window, share) in enumerate(zip(stretch, stretches.shares(stretch), strict=True)):
        own = {name: stretches.in_window(window, values) for name, values in features.items()}
        for (start, _), (_, end) in itertools.combinations_with_replacement(edges, 2):
            is_sure = (start, end) in cluster_of or text[start:end].lower() not in ("he", "she", "her")
            if share[0] <= start < share[1] and end <= window.end and end - start <= heads.LONGEST and is_sure:
                first, after = window.positions_of((start, end))
                mention = pairs.mentions(outputs[window], own, np.array([first]), np.array([after - 1]))
                spans.append((index, (start, end), mention, outputs[window]["mention"][first, after - first - 1]))

    totals = dict.fromkeys(("mention_loss", "pronoun_loss", "nominal_loss", "group_loss"), 0.0)
    for index in range(len(stretch)):
        sums, counts = dict.fromkeys(totals, 0.0), {"pronoun_loss": 0, "nominal_loss": 0}
        for _, span, mention, logit in (each for each in spans if each[0] == index):
            cluster, word = cluster_of.get(span), text[slice(*span)].lower().strip(" .")
            kind, scorer = ("pronoun_loss", pairs.PRONOUN) if mention.pronoun[0] else ("nominal_loss", pairs.NOMINAL)
            counts[kind] += cluster is not None
            sums["mention_loss"] += softplus(logit if cluster is None else -logit) / 2
            total, right, odds = 1.0, [], {}
            for _, other_span, other, _ in (each for each in spans if each[0] <= index and each[1] != span):
                is_earlier = (other_span[0], -other_span[1]) < (span[0], -span[1])
                entity = cluster_of.get(other_span)
                if is_earlier or (mention.pronoun[0] and not other.pronoun[0] and other_span[0] >= span[1]):
                    total += (weight := math.exp(pairs.scores(scorer, mention, other)[0, 0]))
                    worth = (0.3, 0.6, 1.0)[kind_of_text(text[slice(*other_span)])] if PRONOUNS.get(word) else 1.0
                    right += [(weight, worth * (1 if is_earlier else 0.5))] * (
                        cluster is not None and entity == cluster
                    )
                if cluster in members and entity not in (None, cluster) and other_span[0] < span[1]:
                    odds[entity] = odds.get(entity, 0) + math.exp(pairs.scores(pairs.MEMBER, mention, other)[0, 0])
            best = max((worth for _, worth in right), default=1)
            sums[kind] -= math.log((sum(weight * worth / best for weight, worth in right) or 1) / total)
            if cluster is not None and members:
                sums["group_loss"] += softplus(-mention.group[0] if cluster in members else mention.group[0])
            for entity, own_odds in odds.items():
                sums["group_loss"] += math.log1p(1 / own_odds if entity in members[cluster] else own_odds)
        for name in totals:
            totals[name] += sums[name] / math.sqrt(max(counts.get(name, sum(counts.values())), 1))
    return totals


TEXTS = [
    "[I|1] said [Ada|1] met [[her|1] son|2] [They|3=1+2] left",
    "[Bo|1] saw [a cat|2] and he ran to [Bo|1]",
]


def test_packed_texts_have_the_losses_that_each_has_by_plain_loops():
    documents = [written.parse("a", marked) for marked in TEXTS]
    (spec, first), (_, second) = map(windows_of, documents)
    outputs = {window: random_outputs(window, seed) for seed, window in enumerate(first + second)}
    found = packed_losses(spec, [first + second], outputs)
    for slot, (document, stretch) in enumerate(zip(documents, (first, second), strict=True)):
        expected = by_loops(document, stretch, outputs)
        assert {name: found[name][0, slot] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)
        assert found["loss"][0, slot] == pytest.approx(sum(expected.values()), rel=1e-4)
    assert found["group_loss"][0, 0] > 0 and not found["loss"][1:].any()


def test_a_window_links_to_the_one_before_it_and_not_to_another_text():
    document = written.parse("a", "[Ada|1] met [Bo|2] at the mill where [she|1] worked and [they|3=1+2] sang")
    (spec, stretch), (_, other) = windows_of(document, length=36), windows_of(written.parse("b", TEXTS[1]))
    assert len(stretch) == 2
    outputs = {window: random_outputs(window, seed) for seed, window in enumerate(other + stretch)}
    found = packed_losses(spec, [other, stretch[:1], stretch[1:]], outputs)
    expected = by_loops(document, stretch, outputs)
    assert {name: found[name][1:].sum() for name in expected} == pytest.approx(expected, rel=1e-4)


def test_a_row_of_gap_teaches_its_pronoun_and_takes_no_unmarked_word_for_a_fault():
    text = "Ada Lee met Bo Lee said she left"
    judged = ((24, 27), (0, 7), True), ((24, 27), (12, 14), False)
    spec, stretch = windows_of(Annotated("a", text, (((0, 7), (24, 27)), ((12, 14),)), judged=judged))
    outputs = {stretch[0]: random_outputs(stretch[0], 0)}
    before = packed_losses(spec, [stretch], outputs)
    assert before["pronoun_loss"][0, 0] > 0 == before["nominal_loss"][0, 0]

    # The second "Lee" may be Ada, so it is neither right nor wrong. "met" is wrong as an antecedent, but not a mention.
    outputs[stretch[0]]["mention"][1 + text.rindex("Lee"), 2] += 5
    assert packed_losses(spec, [stretch], outputs)["loss"] == pytest.approx(before["loss"])
    outputs[stretch[0]]["mention"][1 + text.index("met"), 2] += 5
    after = packed_losses(spec, [stretch], outputs)
    assert after["pronoun_loss"][0, 0] > before["pronoun_loss"][0, 0]
    assert after["mention_loss"] == pytest.approx(before["mention_loss"])


def test_a_coordination_has_its_parts_as_members():
    marked = "[[Ada|1], [Bo|2] and [[her|1] son|3]|4] ate [salt and [the pepper|5]|6]"
    assert windows_of(written.parse("a", marked))[1][0].question.labels.members == {4: [1, 2, 3]}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [("Mr. Lee's", "Lee", True), ("the old mill", "old mill", True), ("him", "He", True), ("Ada Lee", "Bo Lee", False)],
)
def test_mentions_have_the_same_words_whatever_their_articles_titles_and_case(first, second, same):
    text = f"{first} saw {second}"
    features = words.features(helpers.model_parts()[1].passages([text], unwrap=False)[text])
    sums = features["through"][[len(first) - 1, -1]] - features["before"][[0, -len(second)]]
    assert (sums[0] == sums[1]) == same
