"""`config.init`, and `export ready`. Tiny adapters stand in for the shipped ones, except in the slow test."""

import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import corefqa_jax
import data_prep
from corefqa_jax.inference import export
from corefqa_jax.storage import exports, stored_config
from corefqa_jax.training import starting
from corefqa_jax.training.settings import resolve
from tests import adapters, helpers
from tests.adapters import ADAPTED

QUESTIONS = data_prep.read(helpers.SAMPLES / "questions-train.json")[:4]
# With no dropout and all questions in one update, the first logged loss is that of the first weights on the whole set.
WHOLE_SET = ["dropout.hidden=0", "dropout.head=0", "batch_size=4", "rows_per_device=8"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Data, a base model, and over that a reader's run, its adapter, and a resolver's adapter."""
    folder = tmp_path_factory.mktemp("starting")
    helpers.save_torch_model(folder / "base")
    data_prep.prepare(QUESTIONS, "train", data_dir=folder)
    settings = f"encoder={folder}/base", *ADAPTED, *WHOLE_SET, "epochs=8", "learning_rate=2e-2"
    corefqa_jax.train(helpers.tiny_config(*settings, reader="span"), folder / "reader", data_dir=folder)
    export.export(folder / "reader", folder / "adapter", adapter=True)
    adapters.save_random(folder / "resolver", folder / "base", "resolver")
    return folder


@pytest.fixture
def train(cli, folder, tmp_path, monkeypatch):
    """Trains into `tmp_path / "run"`."""
    monkeypatch.setitem(exports.SHIPPED, "ready", folder / "adapter")
    monkeypatch.setitem(exports.SHIPPED, "ready-resolver", folder / "resolver")

    def run(*overrides, status=0):
        flags = helpers.tiny_flags(*WHOLE_SET, *overrides)
        arguments = "--config=baseline:span,tiny", *flags, "--data-dir", folder, "--workdir", tmp_path / "run"
        return cli("train", *arguments, status=status).err

    return run


def loss_of(source, rows=16):
    model = corefqa_jax.model.load(source)
    (batch,) = model.batches(QUESTIONS, rows)
    return float(model.loss(model.params, batch))


def first_loss(workdir):
    return helpers.logged(workdir)[0][1]


@pytest.mark.parametrize("kind", ["run", "export", "ready"])
def test_training_starts_from_the_models_loss_and_not_from_its_bases(cli, train, folder, tmp_path, kind):
    init = {"run": folder / "reader", "export": tmp_path / "export", "ready": "ready"}[kind]
    if kind == "export":
        cli("export", folder / "reader", "--out", init)
    assert "afresh" not in train(f"init={init}", *ADAPTED)
    assert first_loss(tmp_path / "run") == pytest.approx(loss_of(folder / "reader"), rel=1e-3)
    assert first_loss(tmp_path / "run") < 0.9 * first_loss(folder / "reader")


def test_adapters_are_merged_where_the_new_model_has_none(folder):
    config = helpers.tiny_config(f"init={folder}/reader", reader="span")
    assert not corefqa_jax.model.load(config).frozen
    assert loss_of(config) == pytest.approx(loss_of(folder / "reader"), rel=1e-4)


def test_tase_keeps_a_span_readers_head_and_draws_its_others(folder):
    model = corefqa_jax.model.load(helpers.tiny_config(f"init={folder}/reader", *ADAPTED))
    learnt, stored = jax.device_get(model.params), helpers.final_weights(folder / "reader")
    assert np.array_equal(learnt["heads.span.end.kernel"], stored["heads.span.end.kernel"])
    assert learnt["heads.tagger.inner.kernel"].std() > 0


def test_narrow_heads_go_on_as_they_are(folder, tmp_path):
    narrow = adapters.save_random(tmp_path / "narrow", folder / "base", "tase", "head_width=3")
    model = corefqa_jax.model.load(helpers.tiny_config(f"init={narrow}", *ADAPTED))
    assert model.params["heads.tagger.inner.kernel"].shape[1] == model.params["heads.selector.out.kernel"].shape[0] == 3
    assert helpers.same_weights(jax.device_get(model.frozen | model.params), helpers.final_weights(narrow))
    assert "head_width" not in exports.about(folder / "adapter")["model"]  # It would change stored models' identities.


@pytest.mark.parametrize(("rank", "rate"), [(1, 0.5e-3), (2, 1e-3), (8, 1e-3)])
def test_only_a_higher_rank_changes_the_recipes_rate(folder, rank, rate):
    config = helpers.tiny_config(f"init={folder}/reader", reader="span")
    asked = resolve(config) | {"adapter_rank": rank}
    with mock.patch.object(stored_config, "set_by_user", return_value=set()):
        found = starting.inherited(asked, starting.find(asked))
    assert (found["adapter_rank"], found["stages"][0]["learning_rate"]) == (2, pytest.approx(rate))


def test_a_reader_starts_from_a_resolvers_encoder_and_from_its_bases_answer_layer(train, folder, tmp_path):
    told = train(f"init={folder}/resolver", *ADAPTED, "learning_rate=0", "reader=tase")
    assert f"These start afresh, since {folder}/resolver lacks them: heads.passage_summary," in told
    assert "heads.span" not in told
    start = helpers.final_weights(tmp_path / "run")["heads.span.start.kernel"][:, 0]
    assert np.array_equal(start, load_file(folder / "base/model.safetensors")["qa_outputs.weight"][0])
    ours, theirs = (
        {name: weight for name, weight in helpers.final_weights(run).items() if name.startswith("encoder.")}
        for run in (tmp_path / "run", folder / "resolver")
    )
    assert helpers.same_weights(ours, theirs) and theirs["encoder.layers.query.up"].any()


def test_a_resolver_starts_from_readys_resolver_and_takes_its_form(train, folder):
    model = corefqa_jax.model.load(corefqa_jax.load_config("resolver", ["init=ready", *helpers.TINY[2:]]))
    assert (model.spec.frozen_layers, model.spec.adapter_rank, model.spec.styles) == (1, 2, ("train", "examples"))
    weights = jax.device_get(model.frozen | model.params)
    assert helpers.same_weights(weights, helpers.final_weights(folder / "resolver"))


def test_a_run_resumes_without_the_model_that_it_started_from_but_not_with_another(train, folder, tmp_path):
    init = shutil.copytree(folder / "reader", tmp_path / "init")
    settings = [f"init={init}", *ADAPTED, "epochs=2", "checkpoint_every=1"]
    helpers.crash_at(1, helpers.tiny_config(*WHOLE_SET, *settings, reader="span"), tmp_path / "run", folder)
    shutil.rmtree(init)
    assert "another model than the one that it began with" in train(*settings, "init=ready", status=2)
    train(*settings)
    assert [step for step, *_ in helpers.logged(tmp_path / "run")] == [1, 2]
    assert first_loss(tmp_path / "run") == pytest.approx(loss_of(folder / "reader"), rel=1e-3)


def test_a_wrong_init_gets_a_message(train, tmp_path):
    assert "brings its own encoder" in train("init=ready", "encoder=other", status=2)
    assert f"{tmp_path}/absent" in train(f"init={tmp_path}/absent", status=2)
    assert not (tmp_path / "run").exists()


def test_ready_is_exported_whole_and_needs_its_base_no_more(cli, train, folder, tmp_path):
    assert "`ready-resolver`" in cli("export", "ready", "--out", tmp_path / "out").err
    assert "base" not in json.loads((tmp_path / "out/corefqa.json").read_text())
    assert loss_of(tmp_path / "out") == pytest.approx(loss_of("ready"), rel=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_shipped_reader_is_exported_and_trained_from_its_own_loss(cli, tmp_path):
    data_prep.prepare(QUESTIONS, "train", data_dir=tmp_path)
    settings = [*helpers.TINY, *WHOLE_SET, "epochs=2", "dtype=float32", "log_every=1"]
    config = corefqa_jax.load_config("baseline:tase", [*settings, "init=ready"])
    corefqa_jax.train(config, tmp_path / "run", data_dir=tmp_path)
    cli("export", "ready", "--out", tmp_path / "out")
    assert exports.about(tmp_path / "out")["calibration"] == exports.about(exports.SHIPPED["ready"])["calibration"]

    config.init = str(tmp_path / "out")
    base = corefqa_jax.load_config("ready_reader", settings)
    own, of_base = (loss_of(source, rows=8) for source in (config, base))
    assert first_loss(tmp_path / "run") == pytest.approx(own, rel=1e-3) and own < of_base / 2
