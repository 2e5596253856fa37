"""What a task brings to the encoder. A reader, the resolver and a user's own reader are each a module like this."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, cast

import jax
from flax import nnx

from corefqa_jax.core.batching.rows import PerToken, Rows
from corefqa_jax.core.batching.windows import Window
from corefqa_jax.core.encoders.layers import Key
from corefqa_jax.core.encoders.stack import Hidden
from corefqa_jax.core.recipe import ModelSpec
from data_prep.errors import InputError

RESOLVER = "resolver"
BUILT_IN = {"tase": "readers.tase", "span": "readers.span", RESOLVER: "resolver"}
_REQUIRED = ("Heads", "targets", "losses")


class Task(Protocol):
    def Heads(self, spec: ModelSpec, rngs: nnx.Rngs) -> Callable[[Hidden, Rows, Key], PerToken]:
        """An NNX module from hidden states to outputs [R, T, ...].

        An attribute `span` that is a `SpanHead` starts as an extractive-QA checkpoint's answer layer.
        """

    def targets(self, spec: ModelSpec, windows: Sequence[Window]) -> Sequence[PerToken]:
        """The targets, [len(window), ...], of each window of one of the `groups`."""

    def losses(self, spec: ModelSpec, logits: PerToken, targets: PerToken, rows: Rows) -> Mapping[str, jax.Array]:
        """Arrays [R, S] to be summed over the slots that hold a window. `loss` is minimised, and all are logged."""


def groups(spec: ModelSpec, windows: Iterable[Window]) -> Iterator[list[Window]]:
    """The windows that are read as one: all of a question's if they are joined, and otherwise each by itself."""
    for _, group in itertools.groupby(windows, lambda window: window.question if spec.windows.joined else window):
        yield list(group)


def get(name: str) -> Task:
    if name in BUILT_IN:
        return cast(Task, importlib.import_module(f"{__package__}.{BUILT_IN[name]}"))
    try:
        module = importlib.import_module(name)
    except Exception as error:  # The user's own code can raise anything.
        raise InputError(
            f"The reader {name!r} is not one of {', '.join(BUILT_IN)}, and cannot be imported "
            f"({type(error).__name__}: {error}). Name a module on Python's path, as package.module."
        ) from error
    if lacking := [each for each in (*_REQUIRED, "decode") if not hasattr(module, each)]:
        raise InputError(f"The reader {name} does not define {', '.join(lacking)}. docs/python.md has an example.")
    return cast(Task, module)
