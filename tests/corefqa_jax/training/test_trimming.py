import collections
import dataclasses
import itertools

import jax
import numpy as np
import optax
import pytest

import corefqa_jax
from corefqa_jax.core import recipe, step
from corefqa_jax.runtime import sharding, trimming
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.runtime.trimming import PassShape
from corefqa_jax.training import feed, stepper
from data_prep.common import reading
from data_prep.example import QASet
from tests import helpers

STAGE = recipe.Stage(datasets=("set",), batch_size=12, epochs=3, optimizer=recipe.Optimizer(name="adamw"))


@pytest.fixture
def mesh():
    return sharding.make_mesh((1, 1, 1), jax.devices()[:1])


def feed_of(joined, questions=12, width=768):
    """Passages of one to four windows. It plans for an encoder of that `width`, since a narrow one is never trimmed."""
    spec, tokenizer = helpers.model_parts("span", length=96, overlap=8, joined=joined)
    spec = dataclasses.replace(spec, architecture=dataclasses.replace(spec.architecture, layers=1))
    sizes = np.random.default_rng(0).choice([5, 40, 45, 46, 120, 250], questions)
    cases = [helpers.example(f"{'.' * size} Al met Bo", "Bo", id=str(n)) for n, size in enumerate(sizes)]
    wide = dataclasses.replace(spec, architecture=dataclasses.replace(spec.architecture, width=width))
    return spec, feed.Feed(wide, STAGE, {"set": QASet("set", tuple(cases))}, tokenizer, {})


def test_trimmed_passes_make_the_same_update_as_whole_ones(mesh):
    spec, data = feed_of(joined=True)
    passes = trimming.passes(spec, data.rows(0))
    trims = PassShape(1, 64), PassShape(4, 96)
    assert len({next(each for each in trims if each.holds(trimming.needed(rows))) for rows in passes}) == 2

    def update(layout):
        take = stepper.Stepper(spec, STAGE, 1, mesh, False, accumulate=layout.accumulate)
        batch = data.batch(0, layout)
        state, metrics = take(take.start(stepper.initial_weights(spec, {}, 0, mesh)), batch, 0)
        return float(metrics["loss"]), np.concatenate(
            [np.ravel(m) for m in optax.tree.get(state.optimizer, "mu").values()]
        )

    loss, gradient = update(Layout(len(passes) + 1, 4, trims))
    expected_loss, expected = update(data.layout(mesh, rows_per_device=1))
    assert loss == pytest.approx(expected_loss, rel=1e-5) and np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("joined", [False, True])
def test_every_window_of_every_epoch_is_in_one_pass_that_a_compiled_shape_holds(joined, mesh):
    spec, data = feed_of(joined, questions=300, width=7680)
    layout = data.layout(mesh, rows_per_device=0)
    microbatches, trims = layout.microbatches, layout.trims
    assert len(trims) > 1
    for number in range(data.steps):
        passes = trimming.passes(spec, data.rows(number))
        assert len(passes) <= microbatches and all(trims[-1].holds(trimming.needed(rows)) for rows in passes)
        windows = [window for rows in passes for window in itertools.chain(*rows)]
        assert collections.Counter(windows) == collections.Counter(itertools.chain(*data.rows(number)))


def test_a_shape_is_compiled_only_where_it_saves_more_than_that_takes():
    spec, whole = feed_of(joined=False)[1].spec, PassShape(1, 512)

    def chosen(counts):
        needs = collections.Counter({PassShape(1, length): count for length, count in counts.items()})
        return [shape.length for shape in trimming.worth_compiling(spec, needs.elements(), whole, needs.total())]

    assert chosen({250: 1000, 380: 5, 512: 1000}) == [256, 512]
    assert chosen({250: 1000, 380: 500, 512: 1000}) == [256, 384, 512]
    assert chosen({250: 5, 380: 5, 512: 5}) == []


def test_a_few_steps_of_a_large_set_are_not_trimmed(mesh):
    _, data = feed_of(joined=True, questions=300, width=7680)
    data.steps = 1
    assert data.layout(mesh, rows_per_device=0) == data.layout(mesh, rows_per_device=1)


@pytest.mark.slow
def test_a_trimmed_run_resumes_bit_identical(data_dir, tmp_path, monkeypatch):
    """An update of one question is one pass, which must be trimmed too."""
    monkeypatch.setattr(trimming, "_COMPILING", 0)
    monkeypatch.setattr(trimming, "_MOST_SHAPES", 2)
    lengths, losses = set(), step.summed_losses
    monkeypatch.setattr(step, "summed_losses", lambda *a: lengths.add(a[2].rows.ids.shape[1]) or losses(*a))
    own = "batch_size=1", "windows.length=512", "max_steps=6", "checkpoint_every=3"
    config = helpers.tiny_config(*own)
    corefqa_jax.train(config, tmp_path / "whole", data_dir=data_dir)
    plan = reading.read_json(tmp_path / "whole/stage-1/plan.json")
    assert (
        plan["microbatches"] == 1 and len(lengths) == 2 and plan["padding"] < 1 - plan["tokens"] / plan["windows"] / 512
    )

    helpers.crash_at(5, config, tmp_path / "resumed", data_dir)
    assert corefqa_jax.train(config, tmp_path / "resumed", data_dir=data_dir)["resumed_from"] == 3
    assert helpers.logged(tmp_path / "resumed") == helpers.logged(tmp_path / "whole")
    assert helpers.same_weights(*(helpers.final_weights(tmp_path / each) for each in ("whole", "resumed")))
