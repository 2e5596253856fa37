"""The JSON Lines of the e2e-coref family: `sentences` of words, and `clusters` of inclusive word positions."""

import re
from collections.abc import Iterator
from typing import Any

from data_prep.common.tally import Tally
from data_prep.coref.document import Builder, Document
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs
from data_prep.parsing.fields import Fields, checked_text, whole_number

# As CoNLL's header spells a part, or as the OntoNotes preprocessing does: bc/cctv/00/cctv_0000_0.
_PART = re.compile(r"\((.*)\); part (\d+)|(.*_\d{4})_(\d{1,3})")


def _lists(fields: Fields, key: str) -> list[list[Any]]:
    if not all(isinstance(each, list) for each in fields.items(key)):
        raise fields.wrong(key, "a list of lists")
    return fields.items(key)


def _document(fields: Fields, default_name: str, tally: Tally) -> Document:
    if "subtoken_map" in fields:
        raise InputError(
            f"{fields.place}: these sentences hold word pieces, not words. Use the files before that step."
        )
    key = fields.text("doc_key", default_name)
    name, part = filter(None, match.groups()) if (match := _PART.fullmatch(key)) and "()" not in key else (key, "")
    builder = Builder(name, part, fields.place, tally)
    sentences = _lists(fields, "sentences")
    tags = _lists(fields, "pos") if "pos" in fields else [[""] * len(sentence) for sentence in sentences]
    if list(map(len, tags)) != list(map(len, sentences)):
        raise fields.wrong("pos", "a tag for each word of each sentence")
    for sentence, sentence_tags in zip(sentences, tags, strict=True):
        for word, tag in zip(sentence, sentence_tags, strict=True):
            if not isinstance(word, str) or not word.strip():
                raise InputError(f"{fields.place}: word {len(builder.words)} must be text, not {word!r:.40}.")
            builder.add_word(checked_text(word.strip(), fields.place), str(tag))
        builder.end_sentence()
    for entity, cluster in enumerate(_lists(fields, "clusters")):
        for span in cluster:
            pair = span if isinstance(span, list) and len(span) == 2 else [None, None]
            first, last = map(whole_number, pair)
            if first is None or last is None or not 0 <= first <= last < len(builder.words):
                raise InputError(
                    f"{fields.place}: clusters[{entity}] holds {span!r:.40}. A mention is [first, last], "
                    f"both included, counting the document's {len(builder.words)} words from 0."
                )
            builder.add_mention(str(entity), (first, last + 1), fields.place)
    return builder.build()


def parse(text: str, path: str, tally: Tally) -> Iterator[Document]:
    for count, fields in enumerate(entries.of_json(text, path).objects, 1):
        yield _document(fields, f"{inputs.stem(path)}#{count}", tally)
