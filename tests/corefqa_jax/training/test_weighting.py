import dataclasses
import json

import jax
import numpy as np
import pytest

import corefqa_jax
import data_prep
from corefqa_jax.core import network, step
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.training import feed, run_plan, settings
from data_prep import InputError
from data_prep.common.tally import Tally
from tests import helpers

MIX = "data.train=train,test"


def plan_of(data_dir, *overrides):
    return run_plan.build(settings.resolve(helpers.tiny_config(MIX, *overrides)), data_dir)


def test_a_weight_scales_a_questions_gradient_and_no_others(data_dir):
    plan = plan_of(data_dir)
    spec, params = plan.spec, network.random_weights(plan.spec, jax.random.key(0))
    first, second = plan.tokenizer.training_windows(data_prep.read(plan.sets["test"][:2]), Tally(), [1.0, 0.0])
    assert len(first) > 1

    @jax.jit
    def gradient(batch):
        return jax.grad(lambda w: step.summed_losses(spec, w, jax.tree.map(lambda x: x[0], batch))["loss"])(params)

    def of(windows):
        found = gradient(feed.batch_of(spec, [[each] for each in windows], Layout(1, 4)))
        return np.concatenate([np.ravel(each) for each in found.values()])

    heavy = dataclasses.replace(first[0].question, weight=2.0)
    assert np.abs(of(first)).max() > 0.01 and not of(second).any()
    np.testing.assert_allclose(of(first + second), of(first), atol=1e-6)
    np.testing.assert_allclose(
        of([dataclasses.replace(each, question=heavy) for each in first]), 2 * of(first), atol=1e-6
    )


def test_weights_multiply_and_are_part_of_a_stages_identity_unless_all_are_1(data_dir, tmp_path):
    plain = plan_of(data_dir)
    ids = [example.id for example in plain.sets["test"]]
    (tmp_path / "w.csv").write_text(f"id,weight\n{ids[0]},1\n")
    ones = plan_of(data_dir, "data.weights=test=1.0", f"data.question_weights={tmp_path}/w.csv")
    assert (ones.weights, ones.identities) == ({}, plain.identities)
    (tmp_path / "w.csv").write_text(f"id,weight\n{ids[0]},0.5\n")
    weighted = plan_of(data_dir, "data.weights=test=4", f"data.question_weights={tmp_path}/w.csv")
    assert weighted.weights == {"test": [2.0] + [4.0] * 11} and weighted.identities != plain.identities


def test_an_audit_weighs_down_what_it_solved(data_dir, tmp_path):
    test = plan_of(data_dir).sets["test"]
    helpers.made_up_audit(test, tmp_path / "audit", {"one": [0, 3], "other": [3, 4]})
    weights = plan_of(data_dir, f"data.question_weights={tmp_path}/audit", "data.shortcut_weight=0.25").weights
    assert weights == {"test": [0.25 if at in (0, 3, 4) else 1.0 for at in range(12)]}


@pytest.mark.parametrize(
    ("sets", "table", "message"),
    [
        ("tset=2", "", "NAME is one of train, test"),
        ("test=-1", "", "at least 0"),
        ("train=0,test=0", "", "would learn nothing"),
        ("", "id,weight\nnobody,1", "has no question of train, test"),
        ("", "id;weight\na;0,5", "line 2: a weight must be a number"),
        ("", "id,weight\na,1\na,2", "already has another weight"),
        ("", "id,score\na,1", '"weight" is missing'),
    ],
)
def test_bad_weights_are_refused(data_dir, tmp_path, sets, table, message):
    (tmp_path / "w.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        plan_of(data_dir, f"data.weights={sets}", f"data.question_weights={tmp_path / 'w.csv' if table else ''}")


@pytest.mark.slow
def test_a_weighted_mix_resumes_bit_identical_and_only_with_the_same_weights(data_dir, tmp_path):
    key = data_prep.read("test", data_dir=data_dir)[0].id
    (table := tmp_path / "w.json").write_text(json.dumps({key: 3}))
    config = helpers.tiny_config(
        MIX, "data.weights=train=0.5", f"data.question_weights={table}", "max_steps=4", "checkpoint_every=2"
    )
    corefqa_jax.train(config, tmp_path / "whole", data_dir=data_dir)
    helpers.crash_at(3, config, tmp_path / "cut", data_dir)
    table.write_text(json.dumps({key: 2}))
    with pytest.raises(InputError, match="the questions of test have other weights"):
        corefqa_jax.train(config, tmp_path / "cut", data_dir=data_dir)
    table.write_text(json.dumps({key: 3}))
    assert corefqa_jax.train(config, tmp_path / "cut", data_dir=data_dir)["resumed_from"] == 2
    assert helpers.same_weights(*(helpers.final_weights(tmp_path / each) for each in ("whole", "cut")))
