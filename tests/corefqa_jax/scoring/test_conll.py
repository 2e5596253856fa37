"""The CoNLL metrics against scorch and the published example, and `score` of a corpus."""

import json
import random

import numpy as np
import pytest
from scorch import scores as scorch

import corefqa_jax
from corefqa_jax.scoring import conll, results_folder
from data_prep import InputError
from data_prep.common.locations import Path
from data_prep.coref.annotated import Annotated, Corpus
from tests import helpers

GOLD = helpers.conll("Ada/(1) ca n't see Bo/(2) . | She/(1) calls him/(2) .", "one") + helpers.conll(
    "Cy/(1) ran . | He/(1) fell .", "two"
)
ONE = {
    "doc_key": "a.txt",
    "text": " Ada ca n't\n\nsee Bo . She calls him.",
    "clusters": [[[1, 4], [22, 25]], [[17, 19]]],
}
TWO = {"doc_key": "b.txt", "text": "Cy ran. He fell.", "clusters": [[[0, 2], [8, 10]]]}


def corpus_of(documents):
    return Corpus("gold", tuple(Annotated(str(n), "", tuple(map(tuple, each))) for n, each in enumerate(documents)))


def letters(clusters):
    return [[(ord(letter), ord(letter) + 1) for letter in cluster] for cluster in clusters.split()]


def random_clusters(generator):
    clusters = {}
    for start in generator.sample(range(20), generator.randint(0, 16)):
        clusters.setdefault(generator.randrange(6), []).append((start, start + 1))
    return list(clusters.values())


def test_the_example_of_the_reference_scorers_paper():
    """Pradhan et al. 2014, section 4."""
    summary = conll.summarize(corpus_of([letters("abc defg")]), [letters("ab cd fghi")])
    found = [summary[metric][figure] for metric in conll.METRICS for figure in ("recall", "precision")]
    assert found == pytest.approx([40, 40, 100 * 35 / 12 / 7, 50, 65, 130 / 3])
    assert (summary["low"], summary["documents"]) == (None, 1)


@pytest.mark.parametrize("seed", range(60))
def test_scorch_agrees(seed):
    """Summing over documents is the same as scoring one document that holds them all."""
    generator, singletons = random.Random(seed), seed % 2 == 0
    gold, predicted = ([random_clusters(generator) for _ in range(1 + seed % 4)] for _ in range(2))
    gold = [[each for each in clusters if singletons or len(each) > 1] for clusters in gold]
    gold[0] += [[(50, 51)]] * singletons
    for side in (gold, predicted):  # scorch fails where the two sides share nothing.
        side[-1].append([(60, 61), (61, 62)])
    key, response = (
        [{(n, *m) for m in each} for n, clusters in enumerate(side) for each in clusters if singletons or len(each) > 1]
        for side in (gold, predicted)
    )
    summary = conll.summarize(corpus_of(gold), predicted)
    expected = {metric: 100 * np.array(getattr(scorch, metric)(key, response)) for metric in conll.METRICS}
    for metric, figures in expected.items():
        assert [summary[metric][name] for name in ("recall", "precision", "f1")] == pytest.approx(figures)
    assert summary["conll_f1"] == pytest.approx(np.mean([figures[2] for figures in expected.values()]))
    assert summary["singletons"] == singletons


def test_a_repeated_mention_earns_nothing_more():
    gold = corpus_of([letters("abc de")])
    assert conll.summarize(gold, [letters("aab ab de")]) == conll.summarize(gold, [letters("ab de")])


def test_the_interval_is_that_of_scoring_each_resample_anew():
    generator = random.Random(0)
    gold, predicted = ([random_clusters(generator) for _ in range(60)] for _ in range(2))
    counts = np.array([list(conll.counts(*pair).values()) for pair in zip(gold, predicted, strict=True)])
    sums = counts[np.random.default_rng(5).integers(60, size=(4000, 60))].sum(1)
    precision, recall = sums[..., 0] / sums[..., 1], sums[..., 2] / sums[..., 3]
    expected = np.percentile((200 * precision * recall / (precision + recall)).mean(1), [2.5, 97.5])
    summary = conll.summarize(corpus_of(gold), predicted)
    assert [summary["low"], summary["high"]] == pytest.approx(expected, abs=0.4)


@pytest.fixture
def files(tmp_path):
    def write(*rows):
        (tmp_path / "gold.conll").write_text(GOLD)
        (tmp_path / "predicted.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / "gold.conll", tmp_path / "predicted.jsonl"

    return write


def test_documents_are_paired_whatever_their_order_names_and_spacing(cli, files):
    result = cli("score", *files(TWO, ONE), "--json").json
    assert result["muc"] == pytest.approx({"precision": 100, "recall": 200 / 3, "f1": 80})
    assert (result["metric"], result["singletons"], result["conll_f1"]) == ("conll", False, pytest.approx(80))
    shown = cli("score", *files(TWO, ONE), "--metric", "conll").out
    assert shown.split("\n")[1].split() == ["MUC", "100.00", "66.67", "80.00"] and "left out on both sides" in shown


def test_equal_texts_are_told_apart_by_id():
    marked, bare = Annotated("a", "Cy he", (((0, 2), (3, 5)),)), Annotated("b", "Cy he")
    assert corefqa_jax.score(Corpus("", (marked, bare)), Corpus("", (bare, marked)))["conll_f1"] == 100


def test_a_system_that_found_nothing_scores_nothing(files):
    assert corefqa_jax.score(*files(ONE | {"clusters": []}, TWO | {"clusters": []}))["conll_f1"] == 0


def test_predicted_clusters_are_scored_and_not_the_gold_ones_beside_them(files):
    rows = (row | {"predicted_clusters": []} for row in (ONE, TWO))
    assert corefqa_jax.score(*files(*rows))["conll_f1"] == 0


def test_other_text_and_missing_documents_are_refused(files):
    with pytest.raises(InputError, match=r"'b.txt'.* 'two'.*'lew.' at character 12, where that has 'ell.'"):
        corefqa_jax.score(*files(ONE, TWO | {"text": "Cy ran. He flew."}), allow_missing=True)
    with pytest.raises(InputError, match=r"It has no more, where that has 'fell.'"):
        corefqa_jax.score(*files(ONE, TWO | {"text": "Cy ran. He"}))
    with pytest.raises(InputError, match=r"lacks 1 of the 2 documents.*'one'.*--allow-missing"):
        corefqa_jax.score(*files(TWO))
    assert corefqa_jax.score(*files(TWO), allow_missing=True)["muc"]["recall"] == pytest.approx(100 / 3)


def test_what_is_for_questions_is_refused(files):
    for options in ({"metric": "squad"}, {"extract": True}):
        with pytest.raises(InputError, match="is for questions"):
            corefqa_jax.score(*files(ONE, TWO), **options)
    with pytest.raises(InputError, match="these are questions"):
        corefqa_jax.score([helpers.example("Ada ran.", "Ada")], ["Ada"], metric="conll")
    gap = Corpus("gap", (Annotated("a", "Cy he", judged=(((3, 5), (0, 2), True),)),))
    with pytest.raises(InputError, match="only a few pairs"):
        corefqa_jax.score(gap, gap)


def test_results_are_stored_with_checksums_and_can_be_scored_again(files, tmp_path):
    gold, predicted = files(ONE, TWO)
    result = corefqa_jax.score(gold, predicted, out=tmp_path / "theirs")
    folder = Path(result.pop("path"))
    assert results_folder.read_scores(folder).items() >= result.items()
    line = helpers.read_lines(folder / "documents.jsonl")[0]
    sides = [[[line["text"][a:b] for a, b in cluster] for cluster in line[side]] for side in ("gold", "clusters")]
    assert sides == [[["Ada", "She"], ["Bo", "him"]], [["Ada", "She"], ["Bo"]]]
    assert corefqa_jax.score(gold, folder) == result
    (folder / "documents.jsonl").write_text(json.dumps(line))
    with pytest.raises(InputError, match="damaged or was edited"):
        corefqa_jax.score(gold, folder)


def test_two_formats_of_one_corpus_agree(shared):
    gum = shared / "data/gum"
    result = corefqa_jax.score(gum / "ontogum_conllu", gum / "onto_conllu")
    assert (result["documents"], result["conll_f1"]) == (8, 100)
