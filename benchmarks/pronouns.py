"""How often `resolve` gives a third-person pronoun an antecedent in its own chain, beside the nearest-name rule.

    python -m benchmarks.pronouns DOCUMENTS... [--model M] [--wrong F.txt]

The documents are read as plain text. Every third-person pronoun that the corpus marks is scored, and one that gets no
antecedent is wrong. An antecedent stands for the smallest marked mention that holds it; `exact` demands that it be one.
"""

import argparse
import collections
import pathlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

import corefqa_jax
from corefqa_jax.cli import display
from corefqa_jax.core.batching.passage import Range
from corefqa_jax.inference.results import Link, Mention
from corefqa_jax.scoring import bootstrap
from data_prep.coref import corpus, mentions
from data_prep.coref.document import Document

_NAME = re.compile(r"(?:(?:Mrs?|Ms|Dr|St)\. )?[A-Z][a-z]+(?: [A-Z][a-z]+)*")


def nearest_names(text: str, pronouns: Sequence[Range]) -> list[Range | None]:
    """The last run of capitalised words before each. A word that the text also has in lower case is no name."""
    lower = set(re.findall(r"\b[a-z]+", text))
    names = [
        name.span()
        for name in _NAME.finditer(text)
        if name[0].split()[-1].lower() not in lower and not mentions.is_english_pronoun(name[0])
    ]
    return [next((name for name in reversed(names) if name[1] <= start), None) for start, _ in pronouns]


def verdicts(document: Document, links: Sequence[Link]) -> Iterator[tuple[Link, list[str], dict[str, bool]]]:
    """For each marked pronoun: its link, the slices that it is in, and whether each way of scoring finds it right."""
    chain_of = {document.characters(span): number for number, chain in enumerate(document.chains) for span in chain}
    names = [place for place in chain_of if mentions.kind_of_text(document.text[slice(*place)]) == mentions.Kind.NAME]

    def chain_around(place: Range | None) -> int | None:
        holding = [each for each in chain_of if place and each[0] <= place[0] and place[1] <= each[1]]
        return chain_of[min(holding, key=lambda each: each[1] - each[0])] if holding else None

    by_place = {(link.anaphor.start, link.anaphor.end): link for link in links}
    pronouns = [place for place in sorted(chain_of) if mentions.is_third_person(document.text[slice(*place)])]
    for place, by_rule in zip(pronouns, nearest_names(document.text, pronouns), strict=True):
        link = by_place.get(place) or Link(Mention(document.text[slice(*place)], *place), ())
        given = (link.antecedents[0].start, link.antecedents[-1].end) if link.antecedents else None
        kind, chain = mentions.gender_of(link.anaphor.text), chain_of[place]
        named = [place[0] - end for start, end in names if chain_of[start, end] == chain and end <= place[0]]
        reach = "no earlier name" if not named else "name within 500 characters" if min(named) < 500 else "name further"
        right = {"right": chain_around(given) == chain, "exact": chain_of.get(given or (0, 0)) == chain}
        yield link, ["all", kind, reach], right | {"nearest name": chain_around(by_rule) == chain}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", nargs="+")
    parser.add_argument("--model", default="ready")
    parser.add_argument("--wrong", type=pathlib.Path, help="gets each wrong link, after the text that leads to it")
    args = parser.parse_args()
    model = corefqa_jax.load(args.model)
    by_slice, wrong = collections.defaultdict(list), []
    for document in corpus.read(args.documents).documents:
        for link, slices, right in verdicts(document, model.resolve(document.text)):
            for name in slices:
                by_slice[name].append((document.name, right))
            if not right["right"]:
                wrong.append(f"{document.text[max(link.anaphor.start - 300, 0) : link.anaphor.end]} [{link.label}]\n")
    rows = [["", "pronouns", *by_slice["all"][0][1]]]
    for name, found in sorted(by_slice.items()):
        values = 100.0 * np.array([list(right.values()) for _, right in found]).T
        bounds = bootstrap.score_intervals(values, [cluster for cluster, _ in found])
        figures = (display.estimate(row.mean(), *each) for row, each in zip(values, bounds, strict=True))
        rows.append([name, f"{len(found):,}", *figures])
    print(display.table(rows))
    if args.wrong:
        args.wrong.write_text("\n".join(wrong), "utf-8")


if __name__ == "__main__":
    main()
