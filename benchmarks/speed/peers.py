"""The PyTorch peers, each run as a process of its own. They import nothing of corefqa's.

Stock is the recipe of transformers' question-answering example: every window padded to 512. Tuned does the least
work that transformers allows. On a CPU, windows lie end to end with no padding, and attention runs on each alone.
On a GPU they are packed into rows of one shape, for bf16, fused attention and `torch.compile` with CUDA graphs.
"""

import argparse
import functools
import itertools
import json
import pathlib
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers
from torch.nn import functional

LENGTH, OVERLAP, MAX_ANSWER = 512, 128, 30
_TOKENS_A_PASS = 1024
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Ids = list[int]
Row = list[dict[str, Any]]
"""Windows, each with its `ids` and the places of its answer's `start` and `end`."""


def _attend_to_each(_: Any, q: Any, k: Any, v: Any, __: Any, *, lengths: list[int], dropout: float, **___: Any) -> Any:
    each = zip(*(x.split(lengths, 2) for x in (q, k, v)), strict=True)
    attended = [functional.scaled_dot_product_attention(a, b, c, dropout_p=dropout).transpose(1, 2) for a, b, c in each]
    return torch.cat(attended, 1), None


def _load(folder: str, layout: str, **settings: float) -> Any:
    transformers.AttentionInterface.register("each_window", _attend_to_each)
    attention = "each_window" if layout == "unpadded" else "sdpa"
    loader = transformers.AutoModelForQuestionAnswering
    return loader.from_pretrained(folder, attn_implementation=attention, dtype=torch.float32, **settings).to(_DEVICE)


def _passes(sizes: list[int]) -> Iterator[slice]:
    first = 0
    for last in range(1, len(sizes) + 1):
        if last == len(sizes) or sum(sizes[first:last]) >= _TOKENS_A_PASS:
            yield slice(first, last)
            first = last


def _embed(model: Any, windows: list[Ids]) -> Any:
    """[1, all tokens, D]. In one call, so that the embeddings' large gradient is made once an update."""
    positions = torch.cat([torch.arange(len(ids)) for ids in windows]) + model.config.pad_token_id + 1
    ids = torch.tensor([list(itertools.chain(*windows))])
    return model.base_model.embeddings(ids, torch.zeros_like(ids), positions[None])


def _unpadded_logits(model: Any, embedded: Any, lengths: list[int]) -> Any:
    """[tokens, 2] for each window."""
    return model.qa_outputs(model.base_model.encoder(embedded, lengths=lengths).last_hidden_state)[0].split(lengths)


def _padded_logits(model: Any, windows: list[Ids]) -> Any:
    """[windows, 512, 2]. Padding has no share in the softmax, so that the loss is that of the others."""
    ids = torch.tensor([ids + [model.config.pad_token_id] * (LENGTH - len(ids)) for ids in windows], device=_DEVICE)
    real = ids != model.config.pad_token_id
    outputs = model(ids, attention_mask=real)
    return torch.stack([outputs.start_logits, outputs.end_logits], -1).masked_fill(~real[..., None], -1e9)


def _loss(logits: Any, windows: Row) -> Any:
    targets = torch.tensor([[window["start"], window["end"]] for window in windows], device=_DEVICE)
    return sum(functional.cross_entropy(each.T, target) for each, target in zip(logits, targets, strict=True))


def _padded_gradient(model: Any, rows: list[Row], divisor: int) -> Any:
    windows = list(itertools.chain(*rows))
    loss = _loss(_padded_logits(model, [window["ids"] for window in windows]), windows) / divisor
    loss.backward()
    return loss.detach()


def _unpadded_gradient(model: Any, rows: list[Row], divisor: int) -> Any:
    windows = list(itertools.chain(*rows))
    lengths = [len(window["ids"]) for window in windows]
    embedded = _embed(model, [window["ids"] for window in windows])
    total, gradients = 0.0, []
    for part in _passes(lengths):
        inputs = embedded.detach()[:, sum(lengths[: part.start]) : sum(lengths[: part.stop])].requires_grad_()
        loss = _loss(_unpadded_logits(model, inputs, lengths[part]), windows[part]) / divisor
        loss.backward()
        total += loss.detach()
        gradients.append(inputs.grad)
    embedded.backward(torch.cat(gradients, 1))
    return total


def _onednn_linear(linear: Any, x: Any) -> Any:
    return torch._C._nn.mkldnn_linear(x.to_mkldnn(), linear.weight, linear.bias).to_dense()


def _train_with_the_faster_product(model: Any) -> None:
    """PyTorch's default on a CPU is MKL's, which on some of AMD's has half the speed of oneDNN's."""
    linears = [module for module in model.base_model.modules() if isinstance(module, torch.nn.Linear)]

    def seconds(product: Callable[[Any, Any], Any]) -> float:
        x = torch.ones(1, _TOKENS_A_PASS, linears[-1].in_features, requires_grad=True)

        def once() -> None:
            torch.autograd.grad(product(linears[-1], x).square().sum(), (x, linears[-1].weight))

        return min(timeit.repeat(once, number=1, repeat=4))

    if torch.backends.mkldnn.is_available() and seconds(_onednn_linear) < seconds(torch.nn.Linear.forward):
        for linear in linears:
            linear.forward = functools.partial(_onednn_linear, linear)


def _packed_loss(model: Any, arrays: Any) -> Any:
    ids, positions, segments, marks = arrays[0], arrays[1], arrays[2], arrays[3:]
    same = segments[:, :, None] == segments[:, None, :]
    with torch.autocast(_DEVICE, torch.bfloat16):
        outputs = model(ids, same[:, None], torch.zeros_like(ids), positions + model.config.pad_token_id + 1)
    logits = torch.stack([outputs.start_logits, outputs.end_logits]).float()
    totals = logits[:, :, None].masked_fill(~same, -1e9).logsumexp(-1)
    return ((totals - logits) * marks).sum() / 2


def _packed_gradient(most_rows: int) -> Callable[[Any, list[Row], int], Any]:
    summed = torch.compile(_packed_loss, mode="reduce-overhead", dynamic=False, disable=_DEVICE == "cpu")

    def gradient(model: Any, rows: list[Row], divisor: int) -> Any:
        arrays = torch.zeros(5, most_rows, LENGTH, dtype=torch.long, pin_memory=_DEVICE == "cuda")
        ids, positions, segments, starts, ends = arrays.numpy()
        for index, row in enumerate(rows):
            at = 0
            for slot, window in enumerate(row, 1):
                place = index, slice(at, at + len(window["ids"]))
                ids[place], positions[place], segments[place] = window["ids"], range(len(window["ids"])), slot
                starts[index, at + window["start"]] = ends[index, at + window["end"]] = 1
                at += len(window["ids"])
        loss = summed(model, arrays.to(_DEVICE, non_blocking=True)) / divisor
        loss.backward()
        return loss.detach().clone()

    return gradient


def train(folder: str, layout: str, dtype: str, work: dict[str, Any]) -> dict[str, Any]:
    """Runs the updates that corefqa planned."""
    rates = {f"{kind}_dropout_prob": work["dropout"][kind.split("_")[0]] for kind in ("hidden", "attention_probs")}
    model, updates = _load(folder, layout, **rates).train(), work["updates"]
    if layout == "unpadded" and dtype == "float32":  # In bf16, PyTorch takes oneDNN's by itself.
        _train_with_the_faster_product(model)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.0, fused=True)
    gradient = {"padded": _padded_gradient, "unpadded": _unpadded_gradient}.get(layout) or _packed_gradient(
        max(map(len, updates))
    )
    losses, norms, times = [], [], []
    for step, (rows, rate) in enumerate(zip(updates, work["learning_rates"], strict=True), 1):
        # The packed layout has its own, inside what it compiles. On a GPU, stock is in fp32, as the example's default.
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bfloat16" and _DEVICE == "cpu"):
            losses.append(gradient(model, rows, work["batch_size"]))
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True))
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        if step in (1, work["untimed"], len(updates)):
            losses[-1].item()
            if _DEVICE == "cuda":
                torch.cuda.synchronize()
            times.append(time.time())
    return {
        "first_step_at": times[0],
        "seconds": times[-1] - times[-2],
        "loss": [loss.item() for loss in losses],
        "gradient_norm": [norm.item() for norm in norms],
        "peak_device_bytes": torch.cuda.max_memory_allocated() if _DEVICE == "cuda" else None,
    }


class _PrepackedLinear(torch.nn.Module):
    """oneDNN's product with its weights laid out beforehand, which is what `torch.compile` would freeze them into."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.weight, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight, _TOKENS_A_PASS), linear.bias

    def forward(self, x: Any) -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


def _all_logits(model: Any, layout: str, windows: list[Ids]) -> Iterator[Any]:
    if layout == "padded":
        for first in range(0, len(windows), 8):
            yield from _padded_logits(model, windows[first : first + 8])
        return
    can_prepack = torch.backends.mkldnn.is_available() and (
        model.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
    for module in list(model.base_model.modules()) if can_prepack else []:
        for name, child in module.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(module, name, _PrepackedLinear(child))
    lengths = list(map(len, windows))
    for part in _passes(lengths):
        yield from _unpadded_logits(model, _embed(model, windows[part]), lengths[part])


@torch.inference_mode()
def evaluate(folder: str, layout: str, dtype: str, work: list[dict[str, Any]]) -> dict[str, list[str]]:
    """For each question, the span with the highest sum of logits in any window."""
    encoded = transformers.AutoTokenizer.from_pretrained(folder)(
        [row["question"].strip() for row in work],
        [row["context"] for row in work],
        truncation="only_second",
        max_length=LENGTH,
        stride=OVERLAP,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    best: dict[str, tuple[float, str]] = {}
    model = _load(folder, layout).to(getattr(torch, dtype)).eval()
    for index, logits in enumerate(_all_logits(model, layout, encoded["input_ids"])):
        row, offsets = work[encoded["overflow_to_sample_mapping"][index]], encoded["offset_mapping"][index]
        sides = zip(encoded.sequence_ids(index), offsets, strict=True)
        allowed = torch.tensor([side == 1 and bool(row["context"][a:b].strip()) for side, (a, b) in sides])
        start, end = logits[: len(offsets)].cpu().float().masked_fill(~allowed[:, None], -1e9).T
        scores = start[:, None] + functional.pad(end, (0, MAX_ANSWER - 1), value=-1e9).unfold(0, MAX_ANSWER, 1)
        first, more = divmod(int(scores.argmax()), MAX_ANSWER)
        found = float(scores[first, more]), row["context"][offsets[first][0] : offsets[first + more][1]].strip()
        best[row["id"]] = max(found, best.get(row["id"], found))
    return {key: [text] for key, (_, text) in best.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("train", "evaluate"))
    parser.add_argument("model")
    parser.add_argument("layout", choices=("padded", "unpadded", "packed"))
    parser.add_argument("dtype", choices=("float32", "bfloat16"))
    parser.add_argument("work", type=pathlib.Path)
    args = parser.parse_args()
    task = train if args.task == "train" else evaluate
    print(json.dumps(task(args.model, args.layout, args.dtype, json.loads(args.work.read_text("utf-8")))))
