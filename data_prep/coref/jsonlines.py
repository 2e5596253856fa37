"""Coreference as a JSON object a document. Tools agree on little but the word "clusters"."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.common.tally import Tally
from data_prep.coref import character_offsets
from data_prep.coref.document import Builder, Document
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs
from data_prep.parsing.fields import Fields, checked_text, whole_number

KEYS = r"(?:mention|span|predicted)?[_ ]?clusters|doc[_ ]?key"
ENDS = ("inclusive", "exclusive")

# As CoNLL's header spells a part, or as the OntoNotes preprocessing does: bc/cctv/00/cctv_0000_0.
_PART = re.compile(r"\((.*)\); part (\d+)|(.*_\d{4})_(\d{1,3})")
_ENDS_NO_MENTION = frozenset(".,;:!?。，")

Clusters = list[list[list[int]]]


@dataclasses.dataclass(frozen=True)
class _Words:
    """A document as written. Each mention is its first word and its end, counted over the document."""

    fields: Fields
    sentences: list[list[Any]]
    tags: list[list[Any]]
    clusters: Clusters
    exclusive: bool | None
    """Whether an end is the word after the mention. None where the layout leaves that open."""


def _lists(fields: Fields, key: str) -> list[list[Any]]:
    if not all(isinstance(each, list) for each in fields.items(key)):
        raise fields.wrong(key, "a list of lists")
    return fields.items(key)


def _clusters(fields: Fields, size: int, tally: Tally) -> Clusters:
    """Each mention is `size` whole numbers."""
    keys = [key for key in ("mention_clusters", "span_clusters", "clusters") if key in fields]
    key = next((key for key in keys if fields.get(key)), keys[0] if keys else "clusters")
    if fields.get("predicted_clusters") and fields.get(key):
        tally.add("predicted_clusters_ignored_for_the_gold_ones", fields.place)
    elif "predicted_clusters" in fields and not fields.get(key):
        key = "predicted_clusters"
        tally.add("documents_with_predicted_clusters", fields.place)
    found: Clusters = []
    for entity, cluster in enumerate(_lists(fields, key)):
        found.append([])
        for span in cluster:
            numbers = [whole_number(each) for each in span] if isinstance(span, list) else []
            if len(numbers) != size or None in numbers:
                raise InputError(f"{fields.place}: {key}[{entity}] holds {span!r:.40}. A mention is {size} numbers.")
            found[-1].append([number or 0 for number in numbers])
    return found


def _by_sentence(fields: Fields, tally: Tally) -> _Words:
    """The e2e-coref family's layout, and PreCo's, in which a mention is a sentence and a range within that."""
    sentences = _lists(fields, "sentences")
    tags = _lists(fields, "pos") if "pos" in fields else [[""] * len(sentence) for sentence in sentences]
    if "mention_clusters" not in fields:
        return _Words(fields, sentences, tags, _clusters(fields, 2, tally), None)
    # PreCo marks a paragraph's end with a sentence of one space.
    kept = [number for number, sentence in enumerate(sentences) if sentence != [" "]]
    firsts, count = {}, 0
    for number in kept:
        firsts[number], count = count, count + len(sentences[number])
    clusters = _clusters(fields, 3, tally)
    for mention in (mention for cluster in clusters for mention in cluster):
        number, first, after = mention
        if number not in firsts or not 0 <= first < after <= len(sentences[number]):
            raise InputError(f"{fields.place}: {mention} is no sentence, first word and word after the last.")
        mention[:] = firsts[number] + first, firsts[number] + after
    return _Words(fields, [sentences[n] for n in kept], [tags[n] for n in kept if n < len(tags)], clusters, True)


def _flat(fields: Fields, tally: Tally) -> _Words:
    """Word-level coreference (Dobrovolskii 2021): one list of words, and each one's sentence."""
    words, numbers = fields.items("cased_words"), fields.items("sent_id")
    tags = fields.items("pos") if "pos" in fields else [""] * len(words)
    if not len(words) == len(numbers) == len(tags):
        raise InputError(f"{fields.place}: cased_words, sent_id and any pos must be equally long.")
    firsts = [at for at in range(len(words)) if not at or numbers[at] != numbers[at - 1]]
    parts = list(map(slice, firsts, [*firsts[1:], None]))
    return _Words(fields, [words[p] for p in parts], [tags[p] for p in parts], _clusters(fields, 2, tally), True)


def _odd_mentions(document: _Words, exclusive: bool) -> int:
    """How many would be empty, cross a sentence's end, or end in a stop or a comma."""
    words = [(number, word) for number, sentence in enumerate(document.sentences) for word in sentence]
    spans = [(first, end - exclusive) for cluster in document.clusters for first, end in cluster]
    return sum(
        not 0 <= first <= last < len(words)
        or words[first][0] != words[last][0]
        or str(words[last][1]) in _ENDS_NO_MENTION
        for first, last in spans
    )


def _ends_are_exclusive(documents: Sequence[_Words], path: str, tally: Tally) -> bool:
    """Most mentions are one word, which an inclusive end shows as [3, 3]."""
    spans = [span for document in documents for cluster in document.clusters for span in cluster]
    if not spans or any(first == end for first, end in spans):
        return False
    as_inclusive, as_exclusive = (sum(_odd_mentions(each, reading) for each in documents) for reading in (False, True))
    is_exclusive = as_inclusive >= 2 and as_exclusive <= as_inclusive / 10
    reading = ENDS[is_exclusive]
    tally.add(f"files_taken_to_have_{reading}_ends", f"{path}; if that is wrong, pass --ends {ENDS[not is_exclusive]}")
    return is_exclusive


def _builder(fields: Fields, default_name: str, tally: Tally) -> Builder:
    key = fields.text(fields.key("doc_key", "document_id", "id") or "doc_key", default_name)
    name, part = filter(None, match.groups()) if (match := _PART.fullmatch(key)) and "()" not in key else (key, "")
    return Builder(name, part or fields.text("part_id", ""), fields.place, tally)


def _add(builder: Builder, document: _Words, exclusive: bool) -> None:
    fields = document.fields
    if list(map(len, document.tags)) != list(map(len, document.sentences)):
        raise fields.wrong("pos", "a tag for each word of each sentence")
    for sentence, tags in zip(document.sentences, document.tags, strict=True):
        for word, tag in zip(sentence, tags, strict=True):
            if not isinstance(word, str) or not word.strip():
                raise InputError(f"{fields.place}: word {len(builder.words)} must be text, not {word!r:.40}.")
            builder.add_word(checked_text(word.strip(), fields.place), str(tag))
        builder.end_sentence()
    for entity, cluster in enumerate(document.clusters):
        for first, end in cluster:
            if not 0 <= first < end + (not exclusive) <= len(builder.words):
                raise InputError(
                    f"{fields.place}: clusters[{entity}] holds {[first, end]!r:.40}. A mention is its first word and "
                    f"an {ENDS[exclusive]} end (see --ends), counting the document's {len(builder.words)} words from 0."
                )
            builder.add_mention(str(entity), (first, end + (not exclusive)), fields.place)


def _as_words(fields: Fields, tally: Tally) -> _Words | None:
    """None for a text with character offsets."""
    if "subtoken_map" in fields:
        raise InputError(
            f"{fields.place}: these sentences hold word pieces, not words. Use the files before that step."
        )
    if "cased_words" in fields:
        return _flat(fields, tally)
    return None if "text" in fields and "sentences" not in fields else _by_sentence(fields, tally)


def parse(text: str, path: str, tally: Tally, ends: str | None = None) -> Iterator[Document]:
    """`ends` is one of ENDS, for a layout that has been written both ways."""
    documents = [(fields, _as_words(fields, tally)) for fields in entries.of_json(text, path).objects]
    open_ended = [words for _, words in documents if words and words.exclusive is None]
    exclusive = ends == "exclusive" if ends else _ends_are_exclusive(open_ended, path, tally)
    for count, (fields, words) in enumerate(documents, 1):
        builder = _builder(fields, f"{inputs.stem(path)}#{count}", tally)
        if words:
            _add(builder, words, exclusive if words.exclusive is None or (ends and "cased_words" in fields) else True)
        else:
            character_offsets.add(builder, fields, _clusters(fields, 2, tally))
        yield builder.build()
