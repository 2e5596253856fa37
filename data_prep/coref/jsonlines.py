"""Coreference as a JSON object a document. Tools agree on little but the word "clusters"."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.common.tally import Tally
from data_prep.coref import character_offsets
from data_prep.coref.document import Builder, Document
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs
from data_prep.parsing.fields import Fields, checked_text, whole_number

KEYS = r"(?:mention|span|predicted)?[_ ]?clusters|clusters_token_offsets|coref_spans|doc[_ ]?key"
ENDS = ("inclusive", "exclusive")

# As CoNLL's header spells a part, or as the OntoNotes preprocessing does: bc/cctv/00/cctv_0000_0.
_PART = re.compile(r"\((.*)\); part (\d+)|(.*_\d{4})_(\d{1,3})")
_CLUSTERS = ("clusters_token_offsets", "mention_clusters", "span_clusters", "clusters")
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
    part: str = ""

    @property
    def spans(self) -> list[list[int]]:
        return [span for cluster in self.clusters for span in cluster]


def _lists(fields: Fields, key: str) -> list[list[Any]]:
    if not all(isinstance(each, list) for each in fields.items(key)):
        raise fields.wrong(key, "a list of lists")
    return fields.items(key)


def _mention(span: Any, size: int, place: str) -> list[int]:
    numbers = [whole_number(each) for each in span] if isinstance(span, list) else []
    if len(numbers) != size or None in numbers:
        raise InputError(f"{place} holds {span!r:.40}. A mention is {size} numbers.")
    return [number or 0 for number in numbers]


def _clusters(fields: Fields, key: str, size: int = 2) -> Clusters:
    return [
        [_mention(span, size, f"{fields.place}: {key}[{entity}]") for span in cluster]
        for entity, cluster in enumerate(_lists(fields, key))
    ]


def _clusters_key(fields: Fields, has_gold: bool, tally: Tally) -> str:
    """`has_gold` is true of the file, so that a document without gold mentions does not get predicted ones."""
    keys = [key for key in _CLUSTERS if key in fields]
    if "predicted_clusters" in fields and not (has_gold and keys):
        tally.add("documents_with_predicted_clusters", fields.place)
        return "predicted_clusters"
    tally.add("predicted_clusters_ignored_for_the_gold_ones", fields.place, bool(fields.get("predicted_clusters")))
    return next(filter(fields.get, keys), keys[0] if keys else "clusters")


def _by_sentence(fields: Fields, key: str) -> _Words:
    """The e2e-coref family's layout, and PreCo's, in which a mention is a sentence and a range within that."""
    sentences = _lists(fields, "sentences")
    tags = _lists(fields, "pos") if "pos" in fields else [[""] * len(sentence) for sentence in sentences]
    if "mention_clusters" not in fields:
        return _Words(fields, sentences, tags, _clusters(fields, key), None)
    firsts = list(itertools.accumulate(map(len, sentences), initial=0))
    clusters = _clusters(fields, key, 3)
    for mention in (mention for cluster in clusters for mention in cluster):
        number, first, after = mention
        if not 0 <= number < len(sentences) or not 0 <= first < after <= len(sentences[number]):
            raise InputError(f"{fields.place}: {mention} is no sentence, first word and word after the last.")
        mention[:] = firsts[number] + first, firsts[number] + after
    return _Words(fields, sentences, tags, clusters, True)


def _by_part(fields: Fields) -> Iterator[_Words]:
    """A row of the hub's conll2012_ontonotesv5. A chain's number holds within one part only."""
    for part, group in itertools.groupby(fields.objects("sentences"), lambda sentence: sentence.text("part_id", "")):
        sentences, tags, count = [], [], 0
        chains: dict[int, list[list[int]]] = {}
        for sentence in group:
            words = sentence.items("words")
            for span in sentence.items("coref_spans"):
                chain, first, last = _mention(span, 3, f"{sentence.place}: coref_spans")
                if not 0 <= first <= last < len(words):
                    raise InputError(f"{sentence.place}: {span} is no chain, first word and last word of the sentence.")
                chains.setdefault(chain, []).append([count + first, count + last])
            sentences.append(words)
            # Class numbers stay numbers: the row does not say which of three lists of tags they index.
            tags.append(sentence.items("pos_tags") if "pos_tags" in sentence else [""] * len(words))
            count += len(words)
        yield _Words(fields, sentences, tags, list(chains.values()), False, part)


def _unbroken(fields: Fields, words_key: str, key: str) -> _Words:
    """One list of words with no sentence breaks. AllenNLP calls it `document`, and Maverick `tokens`."""
    words = fields.items(words_key)
    is_inclusive = words_key == "document" or key == "clusters_token_offsets"
    return _Words(fields, [words], [[""] * len(words)], _clusters(fields, key), False if is_inclusive else None)


def _flat(fields: Fields, key: str) -> _Words:
    """Word-level coreference (Dobrovolskii 2021): one list of words, and each one's sentence."""
    words, numbers = fields.items("cased_words"), fields.items("sent_id")
    tags = fields.items("pos") if "pos" in fields else [""] * len(words)
    if not len(words) == len(numbers) == len(tags):
        raise InputError(f"{fields.place}: cased_words, sent_id and any pos must be equally long.")
    firsts = [at for at in range(len(words)) if not at or numbers[at] != numbers[at - 1]]
    parts = list(map(slice, firsts, [*firsts[1:], None]))
    return _Words(fields, [words[p] for p in parts], [tags[p] for p in parts], _clusters(fields, key), True)


def _odd_mentions(document: _Words, exclusive: bool) -> int:
    """How many would be empty, cross a sentence's end, or end in a stop or a comma."""
    words = [(number, word) for number, sentence in enumerate(document.sentences) for word in sentence]
    spans = [(first, end - exclusive) for first, end in document.spans]
    return sum(
        not 0 <= first <= last < len(words)
        or words[first][0] != words[last][0]
        or str(words[last][1]) in _ENDS_NO_MENTION
        for first, last in spans
    )


def _both_readings(document: _Words) -> str:
    words = list(itertools.chain(*document.sentences))
    first, end = document.spans[0]
    inclusive, exclusive = (" ".join(map(str, words[first:after])) for after in (end + 1, end))
    return f"{[first, end]} is {inclusive!r:.60} with --ends inclusive, and {exclusive!r:.60} with --ends exclusive"


def _ends_are_exclusive(documents: Sequence[_Words], path: str, tally: Tally) -> bool:
    """Most mentions are one word, which an inclusive end shows as [3, 3]."""
    marked = [document for document in documents if document.spans]
    if not marked:
        return False
    as_inclusive, as_exclusive = (sum(_odd_mentions(each, reading) for each in marked) for reading in (False, True))
    seems_exclusive = as_inclusive >= 2 and as_exclusive <= as_inclusive / 10
    if not seems_exclusive and any(first == end for each in marked for first, end in each.spans):
        return False
    if seems_exclusive or any(max(end for _, end in each.spans) >= sum(map(len, each.sentences)) for each in marked):
        tally.add("files_taken_to_have_exclusive_ends", path)
        return True
    raise InputError(
        f"{marked[0].fields.place}: the mentions do not show whether an end is the last word or the one after it. "
        f"{_both_readings(marked[0])}. Pass the one that is right."
    )


def _builder(fields: Fields, default_name: str, part: str, tally: Tally) -> Builder:
    key = fields.text(fields.key("doc_key", "document_id", "id") or "doc_key", default_name)
    name, in_key = filter(None, match.groups()) if (match := _PART.fullmatch(key)) and "()" not in key else (key, "")
    return Builder(name, part or in_key or fields.text("part_id", ""), fields.place, tally)


def _speakers(fields: Fields, count: int) -> list[str]:
    """Each sentence's. The e2e-coref family names one for each word."""
    given = fields.get("speakers")
    if not isinstance(given, list) or len(given) != count:
        return [""] * count
    firsts = (each[0] if isinstance(each, list) and each else each for each in given)
    return [checked_text(each, fields.place) if isinstance(each, str) else "" for each in firsts]


def _add(builder: Builder, document: _Words, exclusive: bool) -> None:
    """White space that stands as a word, as BookCoref's newlines do, counts in positions and is then left out."""
    fields = document.fields
    if list(map(len, document.tags)) != list(map(len, document.sentences)):
        raise InputError(f"{fields.place}: its parts of speech must be a tag for each word of each sentence.")
    kept_before = [0]
    speakers = _speakers(fields, len(document.sentences))
    for sentence, tags, speaker in zip(document.sentences, document.tags, speakers, strict=True):
        builder.speaker = speaker
        for word, tag in zip(sentence, tags, strict=True):
            if not isinstance(word, str):
                raise InputError(f"{fields.place}: word {len(kept_before) - 1} must be text, not {word!r:.40}.")
            if word.strip():
                builder.add_word(checked_text(word.strip(), fields.place), str(tag))
            kept_before.append(len(builder.words))
        builder.end_sentence()
    size = len(kept_before) - 1
    for entity, cluster in enumerate(document.clusters):
        for first, end in cluster:
            if not 0 <= first < (after := end + (not exclusive)) <= size:
                raise InputError(
                    f"{fields.place}: clusters[{entity}] holds {[first, end]!r:.40}. A mention is its first word and "
                    f"an {ENDS[exclusive]} end (see --ends), counting the document's {size} words from 0."
                )
            builder.add_mention(str(entity), (kept_before[first], kept_before[after]), fields.place)


def _as_words(fields: Fields, key: str) -> Sequence[_Words | None]:
    """One for each part of the document. None for a text with character offsets."""
    if "subtoken_map" in fields:
        raise InputError(
            f"{fields.place}: these sentences hold word pieces, not words. Use the files before that step."
        )
    if "cased_words" in fields:
        return [_flat(fields, key)]
    if key == "clusters_token_offsets":
        return [_unbroken(fields, "tokens", key)]
    if "sentences" in fields:
        has_parts = any(isinstance(sentence, dict) for sentence in fields.items("sentences"))
        return list(_by_part(fields)) if has_parts else [_by_sentence(fields, key)]
    if isinstance(fields.get("document"), list):
        return [_unbroken(fields, "document", key)]
    if "text" in fields:
        return [None]
    return [_unbroken(fields, "tokens", key) if "tokens" in fields else _by_sentence(fields, key)]


def parse(text: str, path: str, tally: Tally, ends: str | None = None, predicted: bool = False) -> Iterator[Document]:
    """`ends` is one of ENDS, for a layout that has been written both ways. With `predicted`, gold clusters give way."""
    objects = entries.of_json(text, path).objects
    has_gold = not predicted and any(fields.get(key) for fields in objects for key in _CLUSTERS)
    keys = [_clusters_key(fields, has_gold, tally) for fields in objects]
    parts = list(map(_as_words, objects, keys))
    open_ended = [words for words in itertools.chain(*parts) if words and words.exclusive is None]
    exclusive = ends == "exclusive" if ends else _ends_are_exclusive(open_ended, path, tally)
    for at, (fields, key) in enumerate(zip(objects, keys, strict=True)):
        for words in parts[at]:
            builder = _builder(fields, f"{inputs.stem(path)}#{at + 1}", words.part if words else "", tally)
            if not words:
                character_offsets.add(builder, fields, _clusters(fields, key))
            elif words.exclusive is None or (ends and "cased_words" in fields):
                _add(builder, words, exclusive)
            else:
                _add(builder, words, words.exclusive)
            yield builder.build()
