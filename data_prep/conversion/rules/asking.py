"""Questions with no checkpoint: the anaphor's clause, from a spaCy parse, with the anaphor as who, what or whose."""

import collections
import re
from collections.abc import Sequence
from typing import Any

from data_prep.common import extras, progress
from data_prep.conversion import wording
from data_prep.conversion.pairs import Pair
from data_prep.conversion.rules import grammar
from data_prep.conversion.rules.clauses import Token, Unsuitable
from data_prep.conversion.wording import Skip
from data_prep.coref import mentions
from data_prep.coref.document import Document, Span
from data_prep.errors import InputError

_ONE_SPEAKER = ("i", "me", "my", "myself", "you", "your", "yourself")
_THIRD_PERSON = {"my": "their", "your": "their", "me": "them", "myself": "themselves", "yourself": "themselves"}
_PLAIN_NAME = re.compile(r"(?!The |My |Your )(?:[A-Z][a-z]+\.? )*[A-Z][a-z]+")
_DOERS = ("ist", "eer", "ager")
_TITLES = ("mr", "mrs", "ms", "miss", "dr", "sir", "lady", "lord", "madame", "captain", "aunt", "uncle")
_PEOPLE = frozenset(
    """
    man woman child boy girl people person folk lady gentleman friend companion guest visitor stranger neighbor
    neighbour family father mother parent son daughter brother sister uncle aunt cousin husband wife baby couple
    servant master mistress maid soldier sailor officer captain doctor king queen prince princess priest judge
    student teacher author writer worker member leader citizen resident participant official president minister
    researcher scientist artist player farmer driver user customer tourist traveler traveller police crowd
    crew team party audience ancestor lover passenger companion comrade enemy fellow kid pupil chief clerk native
    """.split()
)


class _Parses:
    """The parses of one document's sentences, on the corpus's own words, so that mentions align exactly."""

    def __init__(self, document: Document, spans: Sequence[Span]) -> None:
        from spacy.tokens import Doc

        self._document = document
        pipeline = extras.english_pipeline()
        stretches = sorted({self._stretch(span) for span in spans})
        docs = (Doc(pipeline.vocab, *self._words(stretch)) for stretch in stretches)
        self._docs = dict(zip(stretches, pipeline.pipe(docs, batch_size=64), strict=True))

    def _stretch(self, span: Span) -> Span:
        return self._document.words_of(self._document.sentences_of(span))

    def _words(self, stretch: Span) -> tuple[list[str], list[bool]]:
        document = self._document
        ends = (document.characters((at, at + 1))[1] for at in range(*stretch))
        return list(document.words[slice(*stretch)]), [document.text[end : end + 1] == " " for end in ends]

    def __getitem__(self, span: Span) -> Any:
        stretch = self._stretch(span)
        return self._docs[stretch][span[0] - stretch[0] : span[1] - stretch[0]]


def _wh_word(pair: Pair, antecedent: Token) -> str:
    """The chain's pronouns say best whether it is a person. Without any, the antecedent's head does."""
    document = pair.document
    used = collections.Counter(document.text_of(span).lower() for span in document.chains[pair.chain])
    people, things = (sum(used[word] for word in group) for group in (wording.FOR_PEOPLE, wording.FOR_THINGS))
    if people != things:
        return "who" if people > things else "what"
    lemma, titled = antecedent.lemma_.lower(), antecedent.left_edge.lower_.rstrip(".") in _TITLES
    if antecedent.ent_type_ == "PERSON" or titled or lemma in _PEOPLE or lemma.endswith(("man", "men", "ian")):
        return "who"
    if antecedent.tag_ in ("NNS", "NNPS") and (
        lemma.endswith(_DOERS) or any(text.split()[-1].removesuffix("s") in _PEOPLE for text in used)
    ):
        return "who"
    named_thing = antecedent.ent_type_ in ("GPE", "LOC", "ORG", "FAC", "EVENT", "WORK_OF_ART")
    if (antecedent.tag_ == "NN" or named_thing) and not used.keys() & {"they", "them", "their"}:
        return "what"
    raise Unsuitable("unknown_whether_person")


def _speaker_names(document: Document) -> dict[int, tuple[int, str]]:
    """For each "I", "you" and their forms, its chain and that chain's commonest short name, where it has one."""
    classifier = mentions.Classifier(document)
    found = {}
    for index, chain in enumerate(document.chains):
        short = (span for span in chain if span[1] - span[0] <= 3 and classifier.kind(span) == mentions.Kind.NAME)
        names = collections.Counter(filter(_PLAIN_NAME.fullmatch, map(document.text_of, short)))
        name = names.most_common(1)[0][0] if names else ""
        for span in chain:
            if document.text_of(span).lower() in _ONE_SPEAKER:
                found[span[0]] = index, name
    return found


def _replacements(pair: Pair, anaphor: Any, speakers: dict[int, tuple[int, str]]) -> grammar.Replaced:
    """Other speakers by name. The one who is asked about is "their", "them" or "themselves"."""
    shift = pair.anaphor[0] - anaphor.start
    replaced = {}
    for token in anaphor.doc:
        chain, name = speakers.get(token.i + shift, (None, ""))
        if chain == pair.chain:
            if anaphor.root.dep_.startswith("nsubj") and token.lower_ in _THIRD_PERSON:
                replaced[token.i] = _THIRD_PERSON[token.lower_]
        elif name and not token.lower_.endswith("self"):
            replaced[token.i] = f"{name}'s" if token.lower_ in ("my", "your") else name
    return replaced


def _is_vague(kept: Sequence[Token]) -> bool:
    """Whether a reader could not pin the question to one place in the passage, as with "Who went?"."""
    content = [t for t in kept if t.pos_ in ("NOUN", "PROPN", "VERB", "ADJ", "NUM") and t.lemma_ not in ("be", "do")]
    manner = [t for t in kept if t.pos_ == "ADV" and t.lower_.endswith("ly") and not t.is_stop]
    return len(content) + len(manner) < 2 and not any(t.dep_ == "attr" and t.pos_ != "ADJ" for t in content)


def _heads_a_later_clause(token: Token, kept: Sequence[Token]) -> bool:
    """Such a pronoun's verb would have to agree with the name that replaces it."""
    return token.dep_.startswith("nsubj") and any(t.pos_ in ("VERB", "AUX") and t.i < token.i for t in kept)


def _is_phrase(anaphor: Any) -> bool:
    """Whether the parser agrees that the mention is one phrase. A subject may go on after a comma, as in "he, too,"."""
    under, own = ([token for token in each if token.tag_ != "POS"] for each in (anaphor.root.subtree, anaphor))
    extra = under[len(own) :]
    return under[: len(own)] == own and (not extra or (extra[0].text == "," and anaphor.root.dep_.startswith("nsubj")))


def _question(pair: Pair, parses: _Parses, speakers: dict[int, tuple[int, str]]) -> str | Skip:
    anaphor = parses[pair.anaphor]
    head, shift = anaphor.root, pair.anaphor[0] - anaphor.start
    same_entity = {after - 1 - shift for _, after in pair.document.chains[pair.chain]}
    replaced = _replacements(pair, anaphor, speakers)
    try:
        if not _is_phrase(anaphor):
            raise Unsuitable("anaphor_not_a_phrase")
        if head.lower_.endswith(("self", "selves")):
            raise Unsuitable("reflexive")
        wh = _wh_word(pair, parses[pair.antecedents[0]].root)
        question, kept = grammar.ask(head, wh, same_entity, replaced, longer=False)
        if _is_vague(kept):
            question, kept = grammar.ask(head, wh, same_entity, replaced, longer=True)
        if _is_vague(kept):
            raise Unsuitable("too_vague")
        if any(t.lower_ in wording.SPEAKERS and (t.i not in replaced or _heads_a_later_clause(t, kept)) for t in kept):
            raise Unsuitable("depends_on_the_speaker")
    except Unsuitable as unsuitable:
        return Skip(str(unsuitable))
    return wording.unless_it_gives_the_answer(question, pair)


def write(pairs: Sequence[Pair]) -> list[str | Skip]:
    by_document = collections.defaultdict(list)
    for pair in pairs:
        by_document[pair.document].append(pair)
    for document in by_document:
        if not document.english:
            raise InputError(
                f"{document.place}: {document.name} does not look like English, and `rules` knows only English. "
                "Use --questions dec, or bart with a generator for that language. If it is English, pass --english."
            )
    written: dict[Pair, str | Skip] = {}
    with progress.bar("Parsing", len(by_document), "document", delay=3) as bar:
        for document, own in by_document.items():
            parses = _Parses(document, [span for pair in own for span in (pair.anaphor, pair.antecedents[0])])
            speakers = _speaker_names(document)
            written |= {pair: _question(pair, parses, speakers) for pair in own}
            bar.update()
    return [written[pair] for pair in pairs]
