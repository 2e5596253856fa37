"""Small files in the shapes of real public ones, where they are at hand."""

import pytest

import corefqa_jax
import data_prep
from data_prep import InputError
from data_prep.coref import corpus


@pytest.fixture
def field(shared):
    return shared / "data/field"


@pytest.mark.parametrize(
    ("gold", "said", "options", "f1"),
    [
        ("chinese.json", "chinese_pred.json", {"metric": "characters"}, 80),
        ("quac.json", "quac_pred.json", {}, 100),
        ("gold.json", "tase_pred.jsonl", {}, 100),
        ("gold.json", "lmeval.jsonl", {}, 50),
    ],
)
def test_scores(field, gold, said, options, f1):
    assert corefqa_jax.score(field / gold, field / said, **options)["f1"] == pytest.approx(f1)


def test_questions(field):
    def answers(name, **options):
        return [example.answer_texts for example in data_prep.read(field / name, **options)]

    assert answers("prodigy.jsonl") == [["Tomo", "Wren"], ["Ilse"]]
    assert answers("multispanqa.json") == [["Tomo", "Wren"]]
    assert answers("subjqa.csv", columns="question=question,context=review,answers=human_ans_spans") == [["Ilse"]]
    assert data_prep.read(field / "crlf_offsets.json")[0].answers[0].start == 121


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("dutch_tags.conll", {"Marijke"}),
        ("spanish_pronoun_phrase.conllu", {"Nuria"}),
        ("split_apostrophe.conll", {"The miller’s son"}),
        ("split_apostrophe_ascii.conll", {"The miller's son"}),
        ("chinese.conll", {"林舟"}),
        *((f"{name}.jsonl", {"Ilse", "the boat"}) for name in ("exclusive_ends", "preco", "wl_train", "e2e_predicted")),
        ("fastcoref.jsonl", {"Ilse"}),
        ("auto_folder", {"Ilse"}),
    ],
)
def test_corpora(field, tmp_path, name, answers):
    data_prep.convert(field / name, out=tmp_path / "qa.json")
    assert {example.answer_texts[0] for example in data_prep.read(tmp_path / "qa.json")} == answers


def test_universal_anaphora_is_refused_by_name(field):
    with pytest.raises(InputError, match="Universal Anaphora"):
        corpus.read([field / "universal_anaphora.conllu"])
