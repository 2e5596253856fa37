"""Sentences and entities of plain English passages, by spaCy. Ranges count characters, as [start, end)."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from data_prep.common import extras, progress
from data_prep.common.occurrences import Range
from data_prep.errors import InputError

_NUMERIC = ("CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME")
# MultiRC ends its sentences with markup and no space, which spaCy would read as the middle of a word.
_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)


@functools.cache
def _rules() -> Any:
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    pipeline.max_length = 2**31  # The limit guards the parser's memory, and this has none.
    return pipeline


def words(text: str) -> list[str]:
    return [token.text for token in _rules().make_doc(text)]


def sentences(passage: str) -> list[Range]:
    """By spaCy's rules, as in the paper, and at each <br>. None starts or ends with white space."""
    found = []
    cuts = [0, *(at for match in _BREAK.finditer(passage) for at in match.span()), len(passage)]
    for start, end in zip(cuts[::2], cuts[1::2], strict=True):
        for sentence in _rules()(passage[start:end]).sents:
            if text := sentence.text.strip():
                first = start + sentence.start_char + sentence.text.index(text)
                found.append((first, first + len(text)))
    return found


def find_at_word(text: str, sentence: str) -> int | None:
    """Where the text first stands at the start of a word, in any case. That is the paper's test for "inside"."""
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    starts = (token.idx for token in _rules().make_doc(sentence)) if text and pattern.search(sentence) else ()
    return next((start for start in starts if pattern.match(sentence, start)), None)


def analysed(passages: Iterable[str], tagged: bool = False) -> Iterator[tuple[str, Any]]:
    """Each distinct passage, with its spaCy document: entities and, if `tagged`, parts of speech."""
    distinct = list(dict.fromkeys(passages))
    if not distinct:
        return
    if (longest := max(map(len, distinct))) > (limit := extras.english_pipeline().max_length):
        raise InputError(
            f"A passage has {longest:,} characters, and spaCy finds names in at most {limit:,}. Divide it."
        )
    idle = ["parser", "lemmatizer", *(() if tagged else ("tok2vec", "tagger", "attribute_ruler"))]
    documents = extras.english_pipeline().pipe(distinct, disable=idle, batch_size=16)
    with progress.bar("Finding names", len(distinct), "passage", delay=3) as bar:
        for pair in zip(distinct, documents, strict=True):
            yield pair
            bar.update()


def named_entities(document: Any) -> list[Any]:
    """spaCy counts dates and numbers as entities too."""
    return [entity for entity in document.ents if entity.label_ not in _NUMERIC]


def entity_model() -> str:
    return f"{extras.SPACY_MODEL} {extras.english_pipeline().meta['version']}"
