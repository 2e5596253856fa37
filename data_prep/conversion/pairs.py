"""Anaphors with their antecedents, and the stretch of the document that each pair is asked in."""

import collections
import dataclasses
import random
from collections.abc import Container, Iterator, Sequence

from data_prep.common.tally import Tally
from data_prep.coref import mentions
from data_prep.coref.document import Document, Span
from data_prep.coref.mentions import Kind

ANTECEDENTS = ("closest", "first", "both", "name", "chain")
ANAPHORS = ("all", "pronouns", "third-person")

_NEAREST_OF_CHAIN = 32
_NO_CHAIN = -1


@dataclasses.dataclass(frozen=True)
class Selection:
    """Which pairs are wanted. The fields are `convert`'s arguments."""

    antecedent: str = "closest"
    max_words: int = 350
    challenge: bool = False
    anaphors: str = "all"
    unlinked: bool = False


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Pair:
    """`antecedents` are the right answers, as alternatives. `chain` is an index."""

    document: Document
    chain: int
    anaphor: Span
    antecedents: tuple[Span, ...]
    passage: Span = (0, 0)
    lost_alternative: bool = False

    @property
    def answer_texts(self) -> list[str]:
        return [self.document.text_of(span) for span in self.antecedents]

    @property
    def is_unlinked(self) -> bool:
        return self.chain == _NO_CHAIN

    def sentences(self) -> tuple[int, int]:
        """The least run of sentences that holds the pair."""
        firsts, afters = zip(self.anaphor, *self.antecedents, strict=True)
        return self.document.sentences_of((min(firsts), max(afters)))


def _size(document: Document, sentences: tuple[int, int]) -> int:
    first, after = document.words_of(sentences)
    return after - first


def _candidates(chain: Sequence[Span], answers: Sequence[Span], antecedent: str) -> Iterator[list[Span]]:
    """For each mention of the chain, the mentions that could answer it."""
    by_end = sorted(answers, key=lambda span: span[::-1])
    ended = 0
    for anaphor in chain:
        while ended < len(by_end) and by_end[ended][1] <= anaphor[0]:
            ended += 1
        closest = by_end[ended - 1 : ended]
        # As in the authors' files, the first may follow the anaphor. It may not overlap it.
        first = [span for span in answers[:1] if span[1] <= anaphor[0] or anaphor[1] <= span[0]]
        yield {"first": first, "both": list(dict.fromkeys(closest + first))}.get(antecedent, closest)


def _neighbours(chain: Sequence[Span], informative: set[Span]) -> Iterator[list[Span]]:
    """For each mention of the chain, the nearest earlier ones, and for a pronoun, some later ones that say more."""
    for at, anaphor in enumerate(chain):
        earlier = [span for span in chain[max(at - _NEAREST_OF_CHAIN, 0) : at] if span[1] <= anaphor[0]]
        later = [span for span in chain[at : at + _NEAREST_OF_CHAIN // 4] if anaphor[1] <= span[0]]
        yield earlier[::-1] + [span for span in later if span in informative and anaphor not in informative]


def _is_wanted(document: Document, anaphor: Span, kind: Kind, anaphors: str) -> bool:
    if anaphors == "third-person":
        return mentions.is_third_person(document.text_of(anaphor))
    return anaphors == "all" or kind == Kind.PRONOUN


def _in_other_words(document: Document, anaphor: Span, found: Sequence[Span]) -> list[Span]:
    by_text: dict[str, Span] = {}
    for span in (anaphor, *found):
        by_text.setdefault(mentions.without_possessive(document.text_of(span)).casefold(), span)
    return list(by_text.values())[1:]


def _with_those_near(pair: Pair, antecedents: Sequence[Span], max_words: int) -> Pair:
    for span in antecedents:
        wider = dataclasses.replace(pair, antecedents=(*pair.antecedents, span))
        if not max_words or _size(pair.document, wider.sentences()) <= max_words:
            pair = wider
    return dataclasses.replace(pair, lost_alternative=len(pair.antecedents) < len(antecedents))


def _pairs(document: Document, kinds: dict[Span, Kind], wanted: Selection, tally: Tally) -> Iterator[Pair]:
    chains_of = collections.Counter(span for chain in document.chains for span in chain)
    least, whole_chain = Kind.NAME if wanted.antecedent == "name" else Kind.DESCRIPTION, wanted.antecedent == "chain"
    for index, marked in enumerate(document.chains):
        chain = [span for span in marked if not document.is_masked(span)]
        tally.add("masked_text", count=len(marked) - len(chain))
        answers = [s for s in chain if kinds[s] >= least and not mentions.is_form_of_address(document.text_of(s))]
        if not whole_chain:
            # A span in several chains may be a group, as "the team" is, and so not the same as any of its members.
            answers = [span for span in answers if chains_of[span] == 1]
        if not whole_chain and (len(chain) == 1 or not answers):
            lacking = "chain_without_a_name" if least == Kind.NAME else "pronoun_only_chain"
            tally.add("singleton" if len(chain) == 1 else lacking, count=len(chain))
            continue
        choices = _neighbours(chain, set(answers)) if whole_chain else _candidates(chain, answers, wanted.antecedent)
        for anaphor, found in zip(chain, choices, strict=True):
            different = found if whole_chain else _in_other_words(document, anaphor, found)
            pair = _with_those_near(Pair(document, index, anaphor, ()), different, wanted.max_words)
            if not _is_wanted(document, anaphor, kinds[anaphor], wanted.anaphors):
                tally.add("other_kind_of_anaphor")
            elif document.is_in_masked_sentence(anaphor):
                tally.add("masked_text")
            elif chains_of[anaphor] > 1:
                tally.add("anaphor_in_several_chains")
            elif pair.antecedents or (whole_chain and not found and kinds[anaphor] == Kind.PRONOUN):
                yield pair
            else:
                tally.add("too_far_apart" if different else "anaphor_equals_answer" if found else "no_antecedent")


def _unlinked(document: Document, mentioned: Container[Span]) -> Iterator[Pair]:
    for at, word in enumerate(document.words):
        span = at, at + 1
        if mentions.is_third_person(word) and span not in mentioned and not document.is_in_masked_sentence(span):
            yield Pair(document, _NO_CHAIN, span, ())


def _grow(document: Document, sentences: tuple[int, int], max_words: int, generator: random.Random) -> tuple[int, int]:
    """Adds sentences up to the limit, a random share of them in front, so that position gives nothing away."""
    first, after = sentences
    in_front = generator.uniform(0, max_words - _size(document, sentences))
    while first > 0 and _size(document, (first - 1, sentences[0])) <= in_front:
        first -= 1
    while after < len(document.bounds) - 1 and _size(document, (first, after + 1)) <= max_words:
        after += 1
    while first > 0 and _size(document, (first - 1, after)) <= max_words:
        first -= 1
    return first, after


def _with_passages(document: Document, pairs: Sequence[Pair], max_words: int) -> list[Pair]:
    """A pair takes a stretch that already exists if one holds it. The draws depend on the document alone."""
    if not max_words:
        return [dataclasses.replace(pair, passage=(0, len(document.words))) for pair in pairs]
    generator = random.Random(document.key)
    stretches_over: dict[int, list[tuple[int, int]]] = collections.defaultdict(list)
    placed = []
    # In document order, a stretch would be reused only by later pairs, and answers would drift to its end.
    for pair in generator.sample(pairs, len(pairs)):
        first, after = pair.sentences()
        holding = [stretch for stretch in stretches_over[first] if after <= stretch[1]]
        if not holding:
            holding = [_grow(document, (first, after), max_words, generator)]
            for sentence in range(*holding[0]):
                stretches_over[sentence] += holding
        placed.append(dataclasses.replace(pair, passage=document.words_of(generator.choice(holding))))
    return placed


def _by_guideline(pairs: Sequence[Pair], kinds: dict[Span, Kind], tally: Tally) -> Iterator[Pair]:
    """The paper's rule for hard questions: different sentences, and an antecedent that says more."""
    for pair in pairs:
        first, after = pair.document.words_of(pair.document.sentences_of(pair.anaphor))
        elsewhere = [span for span in pair.antecedents if span[1] <= first or after <= span[0]]
        informative = tuple(span for span in elsewhere if kinds[span] > kinds[pair.anaphor])
        if informative:
            yield dataclasses.replace(pair, antecedents=informative)
        else:
            tally.add("antecedent_not_more_informative" if elsewhere else "same_sentence")


def find(document: Document, wanted: Selection, tally: Tally) -> list[Pair]:
    """The document's pairs, passage by passage. Every mention that gives none is counted."""
    classifier = mentions.Classifier(document)
    kinds = {span: classifier.kind(span) for chain in document.chains for span in chain}
    pairs = [*_pairs(document, kinds, wanted, tally), *(_unlinked(document, kinds) if wanted.unlinked else ())]
    pairs = _with_passages(document, pairs, wanted.max_words)
    if wanted.challenge:
        pairs = list(_by_guideline(pairs, kinds, tally))
    return sorted(pairs, key=lambda pair: (pair.passage, pair.anaphor))
