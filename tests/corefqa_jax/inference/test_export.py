import json

import numpy as np
import pytest
import torch
import transformers

import corefqa_jax
import data_prep
from corefqa_jax.inference import evaluation
from data_prep import InputError
from tests import helpers

TEST = helpers.SAMPLES / "questions-test.json"


@pytest.mark.parametrize(
    "family",
    [
        "Roberta",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("Bert", "ModernBert", "DistilBert", "DebertaV2")),
    ],
)
def test_pytorch_gives_an_exported_span_readers_answers(cli, data_dir, tmp_path, family):
    helpers.save_torch_model(tmp_path / "encoder", "ForMaskedLM", family)
    config = helpers.tiny_config(
        f"encoder={tmp_path}/encoder", "windows.length=320", "max_steps=2", "windows.joined=False", reader="span"
    )
    corefqa_jax.train(config, tmp_path / "run", data_dir=data_dir)
    cli("export", tmp_path / "run", "--out", tmp_path / "out")
    ours = evaluation.predict(tmp_path / "run", TEST, tmp_path / "p.json")["answers"]
    assert evaluation.predict(tmp_path / "out", TEST, tmp_path / "p.json")["answers"] == ours

    model, loading = transformers.AutoModelForQuestionAnswering.from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not any(loading.values())
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    for example in data_prep.read(TEST):
        inputs = tokenizer(example.question, example.passage, return_tensors="pt", return_offsets_mapping=True)
        offsets = inputs.pop("offset_mapping")[0].tolist()
        with torch.no_grad():
            start, end = (logits[0].numpy() for logits in model(**inputs).to_tuple())
        visible = [i for i, side in enumerate(inputs.sequence_ids()) if side == 1 and offsets[i][0] < offsets[i][1]]
        _, first, last = max((start[i] + end[j], i, j) for i in visible for j in visible if 0 <= j - i < 30)
        [answer] = ours[example.id]
        assert (answer["start"], answer["end"]) == (offsets[first][0], offsets[last][1])
        assert answer["score"] == pytest.approx(
            np.exp(start[first] + end[last]) / np.exp(start).sum() / np.exp(end).sum(), rel=1e-3
        )


def test_an_exported_tase_is_the_runs_model(cli, tiny_run, tmp_path):
    data_prep.prepare(TEST, "set", data_dir=tmp_path)
    assert "holds a prepared set" in cli("export", tiny_run, "--out", tmp_path / "set", status=2).err
    cli("export", tiny_run, "--out", tmp_path / "out")
    assert helpers.same_weights(helpers.final_weights(tmp_path / "out"), helpers.final_weights(tiny_run))
    evaluation.predict(tmp_path / "out", TEST, tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text()) == json.loads(
        (tiny_run / "eval/test/predictions.json").read_text()
    )
    _, loading = transformers.AutoModel.from_pretrained(
        tmp_path / "out", add_pooling_layer=False, output_loading_info=True
    )
    assert not any(loading.values())
    (tmp_path / "out/heads.safetensors").unlink()
    with pytest.raises(InputError, match=r"heads\.safetensors"):
        corefqa_jax.load(tmp_path / "out")
