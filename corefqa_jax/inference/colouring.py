"""A text as HTML, with each cluster in its colour."""

import html
import itertools
from collections.abc import Iterator, Mapping, Sequence

from corefqa_jax.core.batching.passage import Range

_MOST_IN_THE_KEY = 24
_GOLDEN_ANGLE = 137.5
"""Each next hue is then far from all the recent ones."""

# A mark sets both of its colours, so it can be read on whatever a notebook has behind it.
STYLE = """
.corefqa-text { white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.9; }
.corefqa-key { display: flex; flex-wrap: wrap; gap: 6px; margin: 8px 0 12px; font-size: 0.9em; }
.corefqa-text mark, .corefqa-key mark {
  padding: 1px 3px; border-radius: 4px; color: light-dark(#1c2430, #f4f6f9);
  background: light-dark(hsl(var(--h) var(--s, 80%) 86%), hsl(var(--h) var(--s, 42%) 26%));
  border-bottom: 2px solid hsl(var(--h) var(--s, 60%) 50%);
}
.corefqa-text mark mark { padding-block: 0; }
.corefqa-text sub, .corefqa-key sub { margin-left: 2px; font-size: 0.7em; line-height: 0; user-select: none; }
.corefqa-text i { font-size: 0.85em; user-select: none; }
"""


def escaped(text: str) -> str:
    # A notebook would set what stands between two dollar signs as mathematics, unless they are in separate elements.
    return html.escape(text).replace("$", "<span>$</span>")


def _tags(number: int | None, label: str = "") -> tuple[str, str]:
    """The number is shown too, since many people cannot tell some colours apart, and nobody can tell fifty."""
    shown = f"<i> [{escaped(label)}]</i>" if label else ""
    if number is None:
        return '<mark style="--h:0;--s:0%">', f"{shown}</mark>"
    hue = round(210 + _GOLDEN_ANGLE * number) % 360
    return f'<mark style="--h:{hue}">', f"<sub>{number + 1}</sub>{shown}</mark>"


def _marked(text: str, clusters: Sequence[Sequence[Range]], labels: Mapping[Range, str]) -> Iterator[str]:
    numbers: dict[Range, int | None] = dict.fromkeys(labels)
    numbers |= {mention: number for number, cluster in enumerate(clusters) for mention in cluster}
    at = 0
    to_close: list[tuple[int, str]] = []
    for start, end in [*sorted(numbers, key=lambda mention: (mention[0], -mention[1])), (len(text), len(text))]:
        while to_close and to_close[-1][0] <= start:
            until, closing = to_close.pop()
            yield escaped(text[at:until]) + closing
            at = until
        yield escaped(text[at:start])
        at = start
        if start < end:
            opening, closing = _tags(numbers[start, end], labels.get((start, end), ""))
            # Elements cannot cross, so a mention ends with the one that it starts in.
            to_close.append((min(end, to_close[-1][0]) if to_close else end, closing))
            yield opening


def coloured(text: str, clusters: Sequence[Sequence[Range]], names: Sequence[str], labels: Mapping[Range, str]) -> str:
    """A key to the largest clusters that have `names`, and the text with `labels` after its pronouns."""
    named = itertools.compress(range(len(clusters)), names)
    largest = sorted(named, key=lambda number: -len(clusters[number]))[:_MOST_IN_THE_KEY]
    key = "".join(escaped(names[number]).join(_tags(number)) for number in sorted(largest))
    marked = "".join(_marked(text, clusters, labels))
    return f'<div class="corefqa-key">{key}</div>' * bool(key) + f'<div class="corefqa-text">{marked}</div>'
