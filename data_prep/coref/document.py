"""A text with its coreference chains, whatever format it came from."""

import bisect
import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

from data_prep.common import hashing
from data_prep.common.tally import Tally
from data_prep.coref import masking, spacing
from data_prep.coref.tagsets import TagSet
from data_prep.errors import InputError

Span = tuple[int, int]
"""Words, as [first, after), counted over the document."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Document:
    """Word i is `text[starts[i] : starts[i] + len(words[i])]`.

    Attributes:
        name: The source document. The parts of one share it, so that they share a split.
        place: The file and line where it begins, for messages.
        tags: Each word's part of speech, or "" where the corpus has none.
        bounds: Each sentence's first word, and then the number of words.
        chains: Each entity's mentions, in order.
        parents: Each word's parent in a dependency tree, by the word, as far as the corpus gives them.
        english: Whether its corpus is in English.
        tag_set: That of its corpus, if it is known.
        groups: Pairs of a chain's number and the numbers of the chains that are its split antecedents.
        speakers: Each sentence's, if the document names any.
        paragraphs: The first word of each that the corpus marks.
        given_text: The text with its own spacing, where the corpus gives a text and not words.
    """

    name: str
    part: str
    place: str
    text: str
    words: tuple[str, ...]
    starts: tuple[int, ...]
    tags: tuple[str, ...]
    bounds: tuple[int, ...]
    chains: tuple[tuple[Span, ...], ...]
    parents: Mapping[int, int] = dataclasses.field(default_factory=dict)
    english: bool = True
    tag_set: TagSet | None = None
    groups: tuple[tuple[int, tuple[int, ...]], ...] = ()
    speakers: tuple[str, ...] = ()
    paragraphs: frozenset[int] = frozenset()
    given_text: str = ""

    @functools.cached_property
    def key(self) -> str:
        """The same for the same name and words, in any format, folder or spacing."""
        return hashing.digest([self.name, self.part.lstrip("0"), self.bare_text])

    @property
    def bare_text(self) -> str:
        """The same for the same words, however they are spaced or split."""
        return "".join(self.words)

    @functools.cached_property
    def masked(self) -> frozenset[int]:
        """The words that the corpus hides."""
        return masking.masked_words(self.words)

    def is_masked(self, span: Span) -> bool:
        return not self.masked.isdisjoint(range(*span)) or self.text_of(span) == "_"

    def is_in_masked_sentence(self, span: Span) -> bool:
        """One blank, as in "the year 17__", leaves a sentence readable."""
        return bool(self.masked) and len(self.masked.intersection(range(*self.words_of(self.sentences_of(span))))) > 1

    def characters(self, span: Span) -> tuple[int, int]:
        return self.starts[span[0]], self.starts[span[1] - 1] + len(self.words[span[1] - 1])

    def text_of(self, span: Span) -> str:
        return self.text[slice(*self.characters(span))]

    def sentences_of(self, span: Span) -> tuple[int, int]:
        """The sentences that hold the span, as [first, after)."""
        return bisect.bisect_right(self.bounds, span[0]) - 1, bisect.bisect_left(self.bounds, span[1])

    def words_of(self, sentences: tuple[int, int]) -> Span:
        return self.bounds[sentences[0]], self.bounds[sentences[1]]

    def around(self, span: Span) -> tuple[str, str, str]:
        """The span's sentence in three pieces: before the span, the span, and after it."""
        (first, last), (start, end) = self.characters(self.words_of(self.sentences_of(span))), self.characters(span)
        return self.text[first:start], self.text[start:end], self.text[end:last]


class Builder:
    """Collects a document's words and mentions as a format gives them."""

    def __init__(self, name: str, part: str, place: str, tally: Tally) -> None:
        self.name, self.part, self.place = name, part, place
        self.words: list[str] = []
        self.parents: dict[int, int] = {}
        self.paragraphs: set[int] = set()
        self.given_text = ""
        self.speaker = ""  # Of the words that are added next.
        self._speakers: list[str] = []
        self._groups: dict[str, set[str]] = collections.defaultdict(set)
        self._tags: list[str] = []
        self._spaces: list[bool | None] = []
        self._bounds = {0}
        self._chains: dict[str, list[Span]] = collections.defaultdict(list)
        self._open: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
        self._tally = tally

    def add_word(self, word: str, tag: str = "", space_after: bool | None = None) -> None:
        """`space_after` is None where the corpus does not say."""
        self.words.append(word if word.strip() else "_")  # A space, such as U+00A0, would have no place in the text.
        self._tags.append("" if tag in ("-", "_") else tag)
        self._spaces.append(space_after)
        self._speakers.append("" if self.speaker in ("-", "_") else self.speaker)

    def end_sentence(self) -> None:
        self._bounds.add(len(self.words))

    def add_mention(self, entity: str, span: Span, place: str) -> None:
        if "[" in entity and entity.endswith("]"):
            # CorefUD's e5[1/2] and e5[2/2] are one mention, which no single span of text can stand for.
            self._tally.add("discontinuous_mentions_skipped", place, count="[1/" in entity)
        elif span[0] == span[1]:
            self._tally.add("mentions_without_text_skipped", place)
        else:
            self._chains[entity].append(span)

    def add_marks(self, marks: Iterable[tuple[str, bool, bool]], first: int, place: str) -> None:
        """Applies one row's brackets, each as (entity, opens, closes). The row's words start at `first`."""
        for entity, opens, closes in marks:
            if opens:
                self._open[entity].append((first, place))
            if closes:
                if not self._open[entity]:
                    raise InputError(f"{place}: a mention of {entity} closes, but none is open. Mend the brackets.")
                self.add_mention(entity, (self._open[entity].pop()[0], len(self.words)), place)

    def add_split_antecedent(self, group: str, antecedent: str) -> None:
        self._groups[group].add(antecedent)

    def _numbered_groups(self, entities: Sequence[str]) -> tuple[tuple[int, tuple[int, ...]], ...]:
        numbers = {entity: number for number, entity in enumerate(entities)}
        groups = []
        for group, parts in self._groups.items():
            if {group, *parts} <= numbers.keys():
                groups.append((numbers[group], tuple(sorted(numbers[part] for part in parts))))
            else:  # Some of its antecedents would pass for all of them.
                self._tally.add("split_antecedents_ignored", self.place)
        return tuple(sorted(groups))

    def _distinct_chains(self) -> dict[str, tuple[Span, ...]]:
        """By entity, in the order of their mentions."""
        distinct = sorted((tuple(sorted(set(spans))), entity) for entity, spans in self._chains.items())
        kept = [span for chain, _ in distinct for span in chain]
        self._tally.add("repeated_mentions_merged", self.place, sum(map(len, self._chains.values())) - len(kept))
        self._tally.add("mentions_in_several_chains", self.place, len(kept) - len(set(kept)))
        return {entity: chain for chain, entity in distinct}

    def build(self) -> Document:
        for entity, stack in self._open.items():
            if stack:
                raise InputError(f"{stack[0][1]}: a mention of {entity} opens, and never closes. Mend the brackets.")
        if not self.words:
            raise InputError(f"{self.place}: the document {self.name} has no words.")
        if self.words.count("[WORD]") > len(self.words) / 2:
            raise InputError(
                f"{self.place}: the words are all [WORD], so this is a skeleton file without the licensed text. "
                "Merge it with OntoNotes, by the shared task's skeleton2conll, and use the *_gold_conll files."
            )
        words = [spacing.unescaped(word) for word in self.words]
        by_entity = self._distinct_chains()
        chains = tuple(by_entity.values())
        self._tally.add("documents_without_mentions", self.place, count=not chains)
        guessed = spacing.spaces_after(words)
        spaces = [guess if given is None else given for given, guess in zip(self._spaces, guessed, strict=True)]
        bounds = self._bounds | {len(words)}
        if len(bounds) > len(words) >= 10:
            raise InputError(
                f"{self.place}: every word is a sentence by itself, as when each row is followed by an empty line. "
                "Leave empty lines only between sentences."
            )
        if len(bounds) == 2 and (found := _guess_sentences(words, spaces, chains)):
            self._tally.add("documents_with_guessed_sentences")
            bounds |= found
        unspaced = spacing.is_unspaced(words)
        pieces = [
            f"{word} " if space or (at in bounds and not unspaced) else word
            for at, (word, space) in enumerate(zip(words, spaces, strict=True), 1)
        ]
        starts = tuple(itertools.accumulate(map(len, pieces[:-1]), initial=0))
        text = "".join(pieces).removesuffix(" ")
        speakers = tuple(self._speakers[first] for first in sorted(bounds)[:-1])
        return Document(
            self.name,
            self.part,
            self.place,
            text,
            tuple(words),
            starts,
            tuple(self._tags),
            tuple(sorted(bounds)),
            chains,
            self.parents,
            groups=self._numbered_groups(list(by_entity)),
            speakers=speakers if any(speakers) else (),
            paragraphs=frozenset(self.paragraphs),
            given_text=self.given_text,
        )


def _guess_sentences(words: Sequence[str], spaces: Sequence[bool], chains: Sequence[Sequence[Span]]) -> set[int]:
    inside_mention = {at for chain in chains for first, after in chain for at in range(first + 1, after)}
    return set(spacing.sentence_starts(words, spaces)) - inside_mention
