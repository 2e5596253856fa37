"""From tagged tokens to the spans of an answer."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np

from corefqa_jax.core.batching.passage import Passage, Range
from corefqa_jax.core.readers.decoding import Span


def _runs(passage: Passage, inside: np.ndarray) -> Iterator[Range]:
    """An I token adds its whole word to the open span, and an O token closes the span."""
    run: Range | None = None
    for token in np.flatnonzero(inside).tolist():
        if run and token < run[1]:
            continue
        first, after = np.searchsorted(passage.words, [passage.words[token], passage.words[token] + 1]).tolist()
        if run and token > run[1]:
            yield run
            run = None
        run = (run[0] if run else first, after)
    if run:
        yield run


def _pruned(spans: Sequence[Span]) -> tuple[Span, ...]:
    """Less repeats, and less spans that are whole words of another."""
    distinct: dict[str, Span] = {}
    for span in spans:
        distinct.setdefault(span.text.casefold(), span)
    # A novel may have thousands, so each is compared only with those that hold its rarest word.
    holding = collections.defaultdict(list)
    for text in distinct:
        for word in set(re.findall(r"\w+", text)):
            holding[word].append(text)

    def is_inside_another(text: str) -> bool:
        others = min((holding[word] for word in re.findall(r"\w+", text)), key=len, default=distinct)
        whole = rf"(?<!\w){re.escape(text)}(?!\w)"
        return any(text in other and text != other and re.search(whole, other) for other in others)

    return tuple(span for text, span in distinct.items() if not is_inside_another(text))


def spans(passage: Passage, inside: np.ndarray, log_inside: np.ndarray, by_position: bool = False) -> tuple[Span, ...]:
    """The tagged runs, as whole words. Unless they count `by_position`, a string that another holds is dropped."""
    found = []
    for first, after in _runs(passage, inside):
        kept = first + np.flatnonzero(passage.visible[first:after])
        if len(kept):
            characters = passage.characters_of((kept[0], kept[-1] + 1))
            found.append(Span.of(passage, characters, log_inside[first:after][inside[first:after]].mean()))
    return tuple(found) if by_position else _pruned(found)
