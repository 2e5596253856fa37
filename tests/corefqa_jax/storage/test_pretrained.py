import json
import re
import shutil
import tracemalloc
from unittest import mock

import huggingface_hub
import jax.numpy as jnp
import pytest
import tokenizers

import corefqa_jax
from corefqa_jax.inference import loading
from corefqa_jax.runtime import sharding
from corefqa_jax.storage import hub, models, pretrained
from data_prep import InputError
from data_prep.errors import Transient
from tests import helpers


def test_a_folder_with_only_a_sentencepiece_model_has_the_hubs_tokens(tmp_path):
    name, text = "FacebookAI/xlm-roberta-base", "Ada verkaufte die Mühle."
    for file in ("config.json", "sentencepiece.bpe.model"):
        shutil.copyfile(huggingface_hub.hf_hub_download(name, file), tmp_path / file)
    ours, theirs = (
        tokenizers.Tokenizer.from_str(pretrained.describe(each).tokenizer) for each in (str(tmp_path), name)
    )
    assert ours.encode(text).ids == theirs.encode(text).ids


def test_a_vocabulary_is_converted_once_until_it_changes(tmp_path, monkeypatch):
    def ids():
        tokenizer = tokenizers.Tokenizer.from_str(pretrained.describe(str(tmp_path)).tokenizer)
        return tokenizer.encode("ada", add_special_tokens=False).ids

    config = pretrained.describe("tiny").config | {"model_type": "bert"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(pretrained, "_converted", convert := mock.Mock(wraps=pretrained._converted))
    specials = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n"
    (tmp_path / "vocab.txt").write_text(f"{specials}ada\nbo\n")
    assert ids() == ids() == [5] and convert.call_count == 1
    (tmp_path / "vocab.txt").write_text(f"{specials}bo\nada\n")
    assert ids() == [6]


def test_a_revision_is_asked_for_and_its_commit_is_recorded(data_dir, tmp_path, monkeypatch):
    assert re.fullmatch("[0-9a-f]{40}", pretrained.describe(helpers.TINYROBERTA).revision)
    snapshot, asked = tmp_path / ("c" * 40), []
    helpers.save_torch_model(snapshot)
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda _, revision, **__: asked.append(revision) or snapshot
    )
    monkeypatch.setattr(hub, "say_size", lambda *_: None)
    with monkeypatch.context() as patch, pytest.raises(helpers.Crash):
        patch.setattr("corefqa_jax.training.stages._run_stages", mock.Mock(side_effect=helpers.Crash))
        corefqa_jax.train(
            helpers.tiny_config("encoder=some/model", "encoder_revision=v1"), tmp_path / "run", data_dir=data_dir
        )
    assert asked[0] == "v1" and set(asked[1:]) == {snapshot.name}
    assert json.loads((tmp_path / "run/run.json").read_text())["encoder_revision"] == snapshot.name
    with pytest.raises(InputError, match="has no revisions"):
        pretrained.describe(str(snapshot), "v1")


def test_a_download_says_its_size_and_a_cached_model_does_not(tmp_path, monkeypatch, capsys):
    (file,) = pretrained.weight_files(helpers.TINYROBERTA, "")
    capsys.readouterr()
    assert pretrained.weight_files(helpers.TINYROBERTA, "") == [file] and not capsys.readouterr().err
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "fetch", lambda *_: file.parent)
    pretrained.weight_files(helpers.TINYROBERTA, "")
    assert (
        f"{helpers.TINYROBERTA} from Hugging Face, once: {file.stat().length / 1e6:.0f} MB" in capsys.readouterr().err
    )


def test_weights_go_to_the_device_without_the_host_holding_them_all(tmp_path):
    helpers.save_torch_model(tmp_path, hidden_size=128, intermediate_size=128, num_hidden_layers=8)
    stored, mesh = models.find(tmp_path), loading.copies()
    total = sum(weight.nbytes for weight in stored.weights(mesh).values())
    with mock.patch.object(sharding, "put", lambda *_: jnp.zeros(())):
        tracemalloc.start()
        stored.weights(mesh)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < total / 2


def refusal(status):
    """As the library raises it, behind an error about its cache."""
    cause = OSError(f"status {status}")
    cause.response = mock.Mock(status_code=status)
    error = FileNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("status", "tries", "kind", "message"),
    [
        (429, 3, Transient, "busy or down"),
        (503, 3, Transient, "busy or down"),
        (401, 1, InputError, "HF_TOKEN"),
        (404, 1, InputError, "Check the name"),
    ],
)
def test_an_outage_is_tried_again_and_is_not_blamed_on_the_name(monkeypatch, status, tries, kind, message):
    monkeypatch.setattr(hub, "_PAUSES", (0, 0))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download := mock.Mock(side_effect=refusal(status)))
    with pytest.raises(InputError, match=message) as caught:
        hub.fetch("some/model", "", [])
    assert (download.call_count, type(caught.value)) == (tries, kind)
    download.side_effect = [refusal(500), "/snapshot"]
    assert str(hub.fetch("some/model", "", [])) == "/snapshot"


@pytest.mark.parametrize(
    ("name", "card", "knows"),
    [
        ("mine-squad2", None, True),
        ("mine", "---\nlicense: mit\ndatasets:\n- quoref\n- rajpurkar/squad_v2\n---\n", True),
        ("mine-squad", "---\ndatasets:\n- squad\nmetrics:\n- squad_v2\n---\nNot trained on squad_v2.", False),
    ],
)
def test_a_checkpoint_abstains_if_it_says_that_it_trained_on_squad_2(tmp_path, name, card, knows):
    (tmp_path / name).mkdir()
    if card:
        (tmp_path / name / "README.md").write_text(card)
    assert pretrained.knows_no_answer(str(tmp_path / name)) is knows
