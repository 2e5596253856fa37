"""Joined losses and gradients against PyTorch, which takes one unpacked window at a time and finds its own targets.

The tokenizer makes a token of each byte, so a token's number is its character's.
"""

import dataclasses
import re

import jax
import numpy as np
import pytest
import torch

from corefqa_jax.core import adapting, network, step
from corefqa_jax.runtime.layout import Layout
from corefqa_jax.storage import pretrained
from corefqa_jax.training import feed
from tests import helpers

FILLER = "it rained and rained all day long, "
LONG = f"Al met Bo. {FILLER}Bob and Bo saw Cy Lee; {FILLER}then Al left."
PARTS = [
    helpers.example("Al met Bo, Bo ran", ("Bo", 11)),
    helpers.example("Al, Cy & Al", "Al", "Cy"),
    helpers.example(LONG, "Cy Lee"),
    helpers.example(LONG[:70], ("Bo", LONG.index("Bo saw")), "Al"),
    helpers.example(LONG[:70]),
    helpers.example("Bo ran."),
    dataclasses.replace(helpers.example("Bo saw Bo; he", ("Bo", 7)), anaphor=(11, 13)),
]
ALTERNATIVES = helpers.example("Cy Lee, a Lee", "Cy Lee", ("Lee", 3))


def right_occurrences(case, alternatives):
    """For each part, its right occurrences; and the marked ones."""
    marked = [(a.start, a.start + len(a.text)) for a in case.answers]
    found = [
        {own} | (set() if case.anaphor else {m.span() for m in re.finditer(rf"\b{a.text}\b", case.passage)})
        for a, own in zip(case.answers, marked, strict=True)
    ]
    return ([set().union(*found)], marked[:1]) if alternatives else (found, marked)


def torch_loss(model, weights, spec, case, windows):
    def linear(name, x):
        return x @ weights[f"heads.{name}.kernel"] + weights[f"heads.{name}.bias"]

    def classifier(name, x):
        return linear(f"{name}.out", linear(f"{name}.inner", x).relu())

    hidden = [model(torch.tensor(w.ids()[None], dtype=torch.long))[0] for w in windows]

    def state(token):
        context = [min(token - w.start, w.end - 1 - token) for w in windows]
        best = int(np.argmax(context))
        return hidden[best][windows[best].passage_slice][token - windows[best].start]

    passage = torch.stack([state(token) for token in range(len(case.passage))])
    start, end = (
        torch.cat([linear(side, passage)[:, 0], torch.stack([linear(side, h[0]) for h in hidden]).min()[None]])
        for side in ("span.start", "span.end")
    )
    start, end = start.log_softmax(0), end.log_softmax(0)
    parts, marked = right_occurrences(case, windows[0].question.alternatives)
    of_parts = [torch.stack([start[a] + end[b - 1] for a, b in part]).logsumexp(0) for part in parts]
    span = torch.stack(of_parts).mean() if parts else start[-1] + end[-1]
    if spec.reader == "span":
        return -span / 2

    def summary(name, x):
        return linear(f"{name}_summary", x)[:, 0].softmax(0) @ x

    by_window = [
        classifier(
            "selector", torch.cat([summary("passage", h[w.passage_slice]), summary("question", h[w.question_slice])])
        )
        for w, h in zip(windows, hidden, strict=True)
    ]
    head, several = torch.stack(by_window).mean(0).log_softmax(0), len(parts) > 1
    inside = {token for own in marked for token in range(*own)}
    free = {token for part in parts for own in part for token in range(*own)} - inside
    by_token = classifier("tagger", passage).log_softmax(1)
    tags = sum(by_token[token, int(token in inside)] for token in range(len(passage)) if token not in free)
    if spec.head_loss == "separate":
        return -span / 2 - (0.25 if several else 0.1) * tags - head[int(several)]
    return -(head[1] + tags) if several else -torch.logaddexp(head[0] + span, head[1] + tags)


def torch_encoder(folder, weights):
    """Transformers' encoder as a function of our leaves, with any adapters added to their matrices by hand."""
    model, given = helpers.save_torch_model(folder).roberta, {}
    for ours, (theirs, *_) in pretrained.encoders.get("bert").MODULES.items():
        if "{}" not in theirs:
            continue
        module, layers = ours.removeprefix("layers."), []
        for stack in ("frozen", "layers"):
            own = {k.rpartition(".")[2]: w for k, w in weights.items() if k.startswith(f"encoder.{stack}.{module}.")}
            if own:
                matrix = (
                    own["scale"]
                    if "scale" in own
                    else (own["kernel"] + (2 * own["down"] @ own["up"] if "up" in own else 0)).mT
                )
                layers += zip(matrix, own["bias"], strict=True)
        for number, (matrix, bias) in enumerate(layers):
            given |= {f"{theirs.format(number)}.weight": matrix, f"{theirs.format(number)}.bias": bias}
    given["embeddings.word_embeddings.weight"] = weights["encoder.words.embedding"]
    return lambda ids: torch.func.functional_call(model, given, ids).last_hidden_state


@pytest.mark.parametrize(
    ("reader", "changes"),
    [
        ("tase", {"head_loss": "separate", "frozen_layers": 1, "adapter_rank": 2}),
        ("tase", {"head_loss": "marginal", "tag_prior": 0.05}),
        ("span", {"frozen_layers": 1}),
    ],
)
def test_losses_and_gradients_are_those_of_plain_pytorch(tmp_path, reader, changes):
    helpers.save_torch_model(tmp_path)
    spec, tokenizer = helpers.model_parts(
        reader, tmp_path, length=64, max_question=8, overlap=16, joined=True, **changes
    )
    random = np.random.default_rng(0)
    params = {name: random.normal(0, 0.1, shape.shape).astype("f4") for name, shape in network.shapes(spec).items()}
    if spec.tag_prior:  # So that both heads have a share in the marginal.
        params["heads.tagger.out.bias"] = np.log([0.95, 0.05], dtype="f4")
    params |= pretrained.weights(str(tmp_path), spec)
    cut = helpers.windows_of(tokenizer, *PARTS) + helpers.windows_of(tokenizer, ALTERNATIVES, mode="alternatives")
    assert list(map(len, cut)) == [1, 1, 3, 2, 2, 1, 1, 1]

    rows = [cut[0] + cut[1], *([w] for each in cut[2:5] for w in each), cut[5] + cut[6] + cut[7]]
    batch = step.microbatch(feed.batch_of(spec, rows, Layout(1, 10)), 0)
    learning = {name: params[name] for name in network.learning_shapes(spec)}
    loss, gradients = jax.jit(jax.value_and_grad(lambda p, all_: step.summed_losses(spec, all_ | p, batch)["loss"]))(
        learning, params
    )

    weights = {name: torch.tensor(weight, requires_grad=True) for name, weight in params.items()}
    model = torch_encoder(tmp_path, weights)
    expected = sum(torch_loss(model, weights, spec, *each) for each in zip([*PARTS, ALTERNATIVES], cut, strict=True))
    expected.backward()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    compared = [
        name for name in gradients if not name.startswith(("encoder.positions", "encoder.types", "encoder.norm"))
    ]
    for name in compared:
        np.testing.assert_allclose(gradients[name], weights[name].grad, rtol=1e-3, atol=2e-4, err_msg=name)
    assert max(np.abs(gradients[name]).max() for name in compared if name.startswith("encoder.")) > 0.1
    assert adapting.merged(params, spec).keys() == network.shapes(adapting.plain(spec)).keys()
