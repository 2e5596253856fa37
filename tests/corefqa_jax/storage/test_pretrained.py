import json
import re
import shutil
from unittest import mock

import huggingface_hub
import pytest
import tokenizers

import corefqa_jax
from corefqa_jax.storage import pretrained
from data_prep import InputError
from tests import helpers


def test_a_folder_with_only_a_sentencepiece_model_has_the_hubs_pieces(tmp_path):
    name, text = "FacebookAI/xlm-roberta-base", "Ada verkaufte die Mühle."
    for file in ("config.json", "sentencepiece.bpe.model"):
        shutil.copyfile(huggingface_hub.hf_hub_download(name, file), tmp_path / file)
    ours, theirs = (
        tokenizers.Tokenizer.from_str(pretrained.describe(each).tokenizer) for each in (str(tmp_path), name)
    )
    assert ours.encode(text).ids == theirs.encode(text).ids


def test_a_revision_is_asked_for_and_its_commit_is_recorded(data_dir, tmp_path, monkeypatch):
    assert re.fullmatch("[0-9a-f]{40}", pretrained.describe(helpers.TINYROBERTA).revision)
    snapshot, asked = tmp_path / ("c" * 40), []
    helpers.save_torch_model(snapshot)
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda _, revision, **__: asked.append(revision) or snapshot
    )
    with monkeypatch.context() as patch, pytest.raises(helpers.Crash):
        patch.setattr("corefqa_jax.training.stages._run_stages", mock.Mock(side_effect=helpers.Crash))
        corefqa_jax.train(
            helpers.tiny_config("encoder=some/model", "encoder_revision=v1"), tmp_path / "run", data_dir=data_dir
        )
    assert asked[0] == "v1" and set(asked[1:]) == {snapshot.name}
    assert json.loads((tmp_path / "run/run.json").read_text())["encoder_revision"] == snapshot.name
    with pytest.raises(InputError, match="has no revisions"):
        pretrained.describe(str(snapshot), "v1")
