import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch

import data_prep
from corefqa_jax.core import network, optimizers, recipe
from corefqa_jax.core import step as core_step
from corefqa_jax.core.encoders.stack import MOST_UNROLLED
from corefqa_jax.runtime import layout, sharding
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage import pretrained
from corefqa_jax.training import feed, stepper
from tests import helpers

ADAMW = recipe.Optimizer(name="adamw", schedule="linear", weight_decay=0.1, clip=1.0)
STAGE = recipe.Stage(datasets=("train",), learning_rate=1e-3, batch_size=6, batch_unit="windows", optimizer=ADAMW)
TRAIN = data_prep.read(helpers.SAMPLES / "questions-train.json")


def start(spec, given, steps=10, remat=False):
    mesh = sharding.make_mesh((1, 1, 1), jax.devices()[:1])
    update = stepper.Stepper(spec, STAGE, steps, mesh, remat)
    return update, update.start(stepper.initial_weights(spec, given, 0, mesh))


@pytest.mark.parametrize(
    ("family", "layers"),
    [
        ("Roberta", 2),
        ("Roberta", MOST_UNROLLED + 1),
        ("DebertaV2", 2),
        ("ModernBert", MOST_UNROLLED + 1),
        pytest.param("DistilBert", 2, marks=pytest.mark.slow),
    ],
)
def test_ten_updates_give_pytorchs_losses(tmp_path, family, layers):
    model = helpers.save_torch_model(tmp_path, family=family, num_hidden_layers=layers)
    spec, tokenizer = helpers.model_parts("span", tmp_path, length=192, overlap=32)
    data = feed.Feed(spec, STAGE, {"train": TRAIN}, tokenizer, {})
    passes = layout.fewest(data.order.max_rows, 1, 2)
    update, state = start(spec, pretrained.weights(str(tmp_path), spec))

    named = list(model.named_parameters())
    groups = [
        {"params": [p for _, p in named if (p.ndim > 1) == decay], "weight_decay": 0.1 * decay} for decay in (0, 1)
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, eps=1e-8)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 10)
    ours, theirs = [], []
    for step in range(10):
        state, metrics = update(state, data.batch(step, passes), step)
        ours.append(float(metrics["loss"]))
        loss = 0
        for window in (window for row in data.rows(step) for window in row):
            answer = window.question.gold[0].tokens
            first, after = torch.tensor(window.positions_of(answer) if window.holds(answer) else (0, 1))[:, None]
            ids = torch.tensor(window.ids()[None], dtype=torch.long)
            loss = loss + model(ids, start_positions=first, end_positions=after - 1).loss / STAGE.batch_size
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        theirs.append(loss.item())
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def one_update(spec, rows, shape, remat=False, step=0):
    """The loss, and the clipped gradient as Adam's first moment holds it."""
    update, state = start(spec, {}, remat=remat)
    before = state.params["encoder.words.embedding"]
    state, metrics = update(state, feed.batch_of(spec, rows, Layout(*shape)), step)
    assert before.is_deleted(), "the step must donate its state"
    return float(metrics["loss"]), np.concatenate([np.ravel(m) for m in optax.tree.get(state.optimizer, "mu").values()])


def short_windows(tokenizer):
    cases = [helpers.example(f"Al met Bo {'.' * n}", *("Bo", "Al")[: n % 3], id=str(n)) for n in range(6)]
    return [w for [w] in helpers.windows_of(tokenizer, *cases)]


@pytest.mark.parametrize("reader", ["tase", pytest.param("span", marks=pytest.mark.slow)])
def test_packing_accumulation_and_remat_leave_the_update_as_it_is(reader):
    spec, tokenizer = helpers.model_parts(reader, length=96, overlap=8)
    windows = short_windows(tokenizer)
    loss, gradient = one_update(spec, [[window] for window in windows], (1, 6))
    packed_loss, packed_gradient = one_update(spec, [windows[:3], windows[3:5], windows[5:]], (3, 2), remat=True)
    assert packed_loss == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(packed_gradient, gradient, atol=1e-6)
    assert np.abs(gradient).max() > 1e-3


def test_unrolling_all_layers_as_on_a_gpu_leaves_the_update_as_it_is():
    spec, tokenizer = helpers.model_parts(length=96, overlap=8, dropout=recipe.Dropout(attention=0.0))
    layers = MOST_UNROLLED + 1
    spec = dataclasses.replace(spec, architecture=dataclasses.replace(spec.architecture, layers=layers))
    batch = feed.batch_of(spec, [short_windows(tokenizer)[:3]], Layout(1, 1))
    params, descent = network.random_weights(spec, jax.random.key(0)), optax.identity()

    def updated(most_unrolled):
        update = jax.jit(functools.partial(core_step.update, spec, 3, descent, False, most_unrolled, core_step.in_turn))
        lowered = update.lower(*(inputs := (core_step.State(params, ()), {}, batch, core_step.StepInputs(0, 0, 1.0))))
        return lowered.compile()(*inputs)[0].params, lowered.as_text().count("stablehlo.dynamic_update_slice")

    (scanned, copies), (unrolled, fewer) = updated(MOST_UNROLLED), updated(layers)
    assert fewer == 0 < copies
    for name, before in params.items():
        np.testing.assert_allclose(unrolled[name] - before, scanned[name] - before, atol=1e-5)


def test_bfloat16_is_close_and_dropout_follows_the_step():
    spec, tokenizer = helpers.model_parts(length=96, overlap=8)
    rows = [[window] for window in short_windows(tokenizer)]
    exact, _ = one_update(spec, rows, (1, 6))
    rounded, gradient = one_update(dataclasses.replace(spec, dtype="bfloat16"), rows, (1, 6))
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.01) and gradient.dtype == np.float32

    dropping = dataclasses.replace(spec, dropout=recipe.Dropout(hidden=0.1, attention=0.1, head=0.1))
    update, state = start(dropping, {})
    batch = feed.batch_of(dropping, rows, Layout(1, 6))
    first, again, second = (float(update(jax.tree.map(jnp.copy, state), batch, step)[1]["loss"]) for step in (0, 0, 1))
    assert first == again and len({exact, first, second}) == 3


def test_bert_adam_clips_each_original_tensor_and_corrects_no_bias():
    spec, _ = helpers.model_parts()
    settings = recipe.Optimizer(name="bert_adam", weight_decay=0.01, clip=1.0)
    optimizer = optimizers.build(spec, settings)
    random = np.random.default_rng(0)

    def draw():
        return {n: random.normal(size=s.shape).astype(np.float32) for n, s in network.shapes(spec).items()}

    def tensors(tree):
        return [t for n in sorted(tree) for t in (tree[n] if n.startswith("encoder.layers") else [tree[n]])]

    params = draw()
    theirs = [torch.tensor(t, requires_grad=True) for t in tensors(params)]
    moments = [[0, 0] for _ in theirs]
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for scale in (1.0, 1e-3, 30.0):
        gradients = {name: scale * gradient for name, gradient in draw().items()}
        updates, state = update(gradients, state, params)
        params = optax.tree.add_scale(params, -1e-3, updates)
        for weight, gradient, moment in zip(theirs, tensors(gradients), moments, strict=True):
            weight.grad = torch.tensor(gradient)
            torch.nn.utils.clip_grad_norm_([weight], 1.0)
            moment[:] = 0.9 * moment[0] + 0.1 * weight.grad, 0.999 * moment[1] + 0.001 * weight.grad**2
            weight.data -= 1e-3 * (moment[0] / (moment[1].sqrt() + 1e-6) + 0.01 * weight.data)
    for found, expected in zip(tensors(params), theirs, strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=1e-6)


def test_warm_up_and_the_rate_of_new_layers():
    stage = dataclasses.replace(STAGE, optimizer=dataclasses.replace(ADAMW, warmup=0.2, new_layer_factor=10.0))
    rates = 1e3 * optimizers.learning_rates(stage, 10)
    np.testing.assert_allclose(rates, [1 / 3, 2 / 3, *np.arange(8, 0, -1) / 8], rtol=1e-6)

    spec, _ = helpers.model_parts()
    spec = dataclasses.replace(spec, architecture=dataclasses.replace(spec.architecture, has_answer_layer=True))
    optimizer = optimizers.build(spec, stage.optimizer)
    ones = {name: np.ones(shape.shape, np.float32) for name, shape in network.shapes(spec).items()}
    updates, _ = jax.jit(optimizer.update)(ones, optimizer.init(ones), ones)
    sizes = [updates[f"{name}.bias"][0] for name in ("encoder.norm", "heads.span.end", "heads.tagger.out")]
    np.testing.assert_allclose(sizes, [1, 1, 10], rtol=1e-3)
