import itertools
import json
import pickle
import subprocess
import sys
import tomllib
import unicodedata

import pytest
import spacy

from corefqa_jax.inference import loading, resolving, spacy_component
from data_prep import InputError
from tests import helpers
from tests.resolvers import AdaAndBo, resolved


def test_links_clusters_and_names_as_a_dictionary():
    found = resolved("{0=Ada Reed} met {1=Bo}. It rained, and {0 Ms. Reed} left. {0 She} ran.")
    ada = {"text": "Ada Reed", "start": 0, "end": 8}
    assert (
        json.loads(json.dumps(found.to_dict()))
        == pickle.loads(pickle.dumps(found)).to_dict()
        == {
            "links": [
                {"anaphor": {"text": "It", "start": 17, "end": 19}, "antecedents": []},
                {"anaphor": {"text": "She", "start": 47, "end": 50}, "antecedents": [ada | {"score": 0.9}]},
            ],
            "clusters": [[[0, 8], [32, 40], [47, 50]]],
            "names": [ada],
            "resolved": "Ada Reed met Bo. It rained, and Ms. Reed left. She [Ada Reed] ran.",
            "rewritten": "Ada Reed met Bo. It rained, and Ms. Reed left. Ada Reed ran.",
        }
    )


def test_i_and_you_have_links_only_if_they_are_named():
    found = resolved('"{0 I} lent {1 you} {0 my} key," said {0=Ada}.')
    assert [(link.anaphor.text, link.label) for link in found] == [("I", "Ada"), ("my", "Ada")]


def test_offsets_are_into_the_text_as_given_and_code_is_left_alone():
    code = "\n\n```\nshe = her.key\n```\nRun `find her` or see https://a.example/her/key."
    text = unicodedata.normalize("NFD", f"> Zoë met **Ada**, and\r\n> _she_ lost her key.{code}")
    [found] = resolving.resolve_many(AdaAndBo(), [text])
    assert [text[link.anaphor.start : link.anaphor.end] for link in found] == ["she", "her"]
    assert found.rewritten == text.replace("_she_ lost her", "_Ada_ lost Ada's")
    assert resolving.resolve_many(AdaAndBo(), ["ADA SANG. HER BOAT SANK."])[0].rewritten == "ADA SANG. ADA'S BOAT SANK."


def test_many_texts_go_to_the_model_in_one_call_and_come_back_in_order():
    model, texts = AdaAndBo(), ["Ada said she ran.", " ", "Bo said he ran.", "She ran."]
    found = resolving.resolve_many(model, iter(texts))
    assert [each["rewritten"] for each in found.to_dict()["results"]] == [
        "Ada said Ada ran.",
        " ",
        "Bo said Bo ran.",
        "She ran.",
    ]
    assert model.calls == [[text for text in texts if text.strip()]]


def test_results_come_before_the_texts_end_and_progress_counts_every_character():
    done, texts = [], ["**Ada**  said she ran.", "", "Nobody ran."]
    results = resolving.streamed(AdaAndBo, itertools.cycle(texts), done.append, links_only=True)
    assert [each.text for each in itertools.islice(results, 6)] == texts * 2
    assert sum(done) == 2 * sum(map(len, texts))


@pytest.mark.parametrize(
    ("texts", "message"),
    [("Ada ran.", "For one text, call resolve"), (["a", None], "Text 2 must be a string"), (["\ud83d"], "surrogate")],
)
def test_bad_texts_are_named(texts, message):
    with pytest.raises(InputError, match=message):
        resolving.resolve_many(AdaAndBo(), texts)


def test_spacy_gets_clusters_as_span_groups_a_batch_at_a_time(monkeypatch, tmp_path):
    model = AdaAndBo()
    monkeypatch.setattr(loading, "load", lambda name: {"ready": model}[name])
    nlp = spacy.blank("en")
    assert isinstance(nlp.add_pipe("corefqa"), spacy_component.Component)
    docs = list(nlp.pipe(["Ada met Bo. He gave her his key.", "", "Bo ran."] * 2, batch_size=4))
    assert [{key: [span.text for span in spans] for key, spans in doc.spans.items()} for doc in docs] == 2 * [
        {"coref_clusters_1": ["Ada", "her"], "coref_clusters_2": ["Bo", "He", "his"]},
        {},
        {},
    ]
    assert list(map(len, model.calls)) == [3, 1]
    docs[2].spans.update(coref_clusters_1=[docs[2][:1]], mine=[docs[2][:1]])
    nlp.to_disk(tmp_path)
    assert list(spacy.load(tmp_path)(docs[2]).spans) == ["mine"]


def test_spacy_finds_the_component_by_its_entry_point_and_loads_no_jax(tmp_path):
    declared = tomllib.loads((helpers.ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    (installed := tmp_path / "declared-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: declared")
    (installed / "entry_points.txt").write_text(
        f"[spacy_factories]\ncorefqa = {declared['spacy_factories']['corefqa']}"
    )
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import spacy; spacy.blank('en').add_pipe('corefqa'); "
    subprocess.run([sys.executable, "-c", script + "assert 'jax' not in sys.modules"], cwd=helpers.ROOT, check=True)
