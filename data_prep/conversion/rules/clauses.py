"""Cutting, from a spaCy parse, the one clause that a question can be made of.

Whatever does not look like a plain statement raises `Unsuitable`: a wrong question costs more than a lost one.
"""

import dataclasses
from collections.abc import Container
from typing import Any

Token = Any

_MOST_WORDS = 20
_FINITE = ("VBD", "VBZ", "VBP", "MD")
_SUBJECTS = ("nsubj", "nsubjpass")
_AUXILIARIES = ("aux", "auxpass")
_COMPLEMENTS = ("dobj", "dative", "attr", "acomp", "oprd", "xcomp", "ccomp", "prt", "agent")
_NEEDED = (*_COMPLEMENTS, *_SUBJECTS, "pobj", "pcomp")
_OTHER_CLAUSES = ("conj", "cc", "advcl", "parataxis", "dep", "intj")
# A clause after any other conjunction (if, unless, as though, lest) is not said to be true.
_ASSERTING = "when while whilst because after since although though for as that so where".split()
_ASSERTING_IN_THE_PAST = ("before", "until", "till")
_REPORTING = """
    say know see find remember tell notice perceive learn feel add note observe declare explain report discover
    realize realise show admit forget understand hear state announce confess recall write reply answer
""".split()
_SPEAKING = "say ask answer reply cry exclaim think add murmur whisper continue remark observe".split()
_OPENERS = (";", ":", "--", "—", "“", '"', "‘", "(")


class Unsuitable(Exception):
    """Its argument is the reason that is counted."""


@dataclasses.dataclass(frozen=True)
class Clause:
    """`predicate` runs from the verb's first auxiliary or adverb to the clause's end; any opening phrase follows."""

    subject: Token
    finite: Token
    verb: Token
    predicate: list[Token]


def phrase(head: Token) -> list[Token]:
    """A noun phrase, if it is short and unbroken."""
    tokens = list(head.doc[head.left_edge.i : head.right_edge.i + 1])
    if len(tokens) > 8 or any(_breaks(token) or token.dep_ in ("relcl", "appos") for token in tokens):
        raise Unsuitable("phrase_too_complex")
    return tokens


def _breaks(token: Token) -> bool:
    hyphen = token.text == "-" and not token.whitespace_ and token.doc[token.i :][1:2].text.islower()
    return (token.is_punct or token.is_quote) and not hyphen and token.tag_ != "POS"


def _child(head: Token, relations: tuple[str, ...]) -> Token | None:
    return next((child for child in head.children if child.dep_ in relations), None)


def _subject(verb: Token) -> Token:
    """The verb's own subject, or the one that it shares, as in "she rose and left"."""
    subject = _child(verb, _SUBJECTS)
    if subject is None and verb.dep_ == "conj" and verb.head.pos_ in ("VERB", "AUX"):
        return _subject(verb.head)
    if subject is None or subject.pos_ not in ("NOUN", "PROPN", "PRON"):
        raise Unsuitable("no_plain_subject")
    if sum(child.dep_ in (*_SUBJECTS, "expl") for child in subject.head.children) > 1:
        raise Unsuitable("no_plain_subject")
    return subject


def _stands_alone(verb: Token) -> bool:
    """Whether the clause opens a quotation or follows a stop, wherever the parser has hung it."""
    subject = _child(verb, _SUBJECTS)
    before = [token.lower_ for token in verb.doc[: subject.left_edge.i]] if subject else ["none"]
    if before[-1:] in (["and"], ["but"], ["yet"], ["so"], ["then"]):
        return len(before) == 1 or before[-2] in (",", *_OPENERS)
    return not before or before[-1] in _OPENERS


def _check_asserted(verb: Token) -> None:
    marks = [c.lower_ for c in verb.lefts if c.dep_ == "mark" or c.tag_ == "WRB"]
    allowed = (*_ASSERTING, *(_ASSERTING_IN_THE_PAST if verb.tag_ == "VBD" else ()))
    if any(mark not in allowed for mark in marks) or marks[:2] == ["as", "though"]:
        raise Unsuitable("clause_not_a_statement")
    # The parser joins a sentence's earlier clauses to its last as complements.
    if verb.dep_ == "ROOT" or _stands_alone(verb) or (verb.dep_ == "ccomp" and verb.i < verb.head.i):
        return
    if verb.dep_ == "conj":
        _check_asserted(verb.head)
    elif verb.dep_ == "ccomp":
        reported = verb.head.lemma_ in _REPORTING and not _child(verb.head, ("neg",))
        after_a_comma = verb.doc[verb.left_edge.i - 1].text == ","
        if not (reported or after_a_comma) or set(marks) - {"that"}:
            raise Unsuitable("clause_not_a_statement")
    elif verb.dep_ not in ("advcl", "relcl", "acl") or not marks or (verb.dep_ != "advcl" and "that" in marks):
        raise Unsuitable("clause_not_a_statement")


def _whole(tokens: list[Token], verb: Token) -> bool:
    """Whether the words can stand without the rest of the sentence."""
    last = tokens[-1]
    return (
        all(token == verb or tokens[0].i <= token.head.i <= last.i for token in tokens)
        and not any(child.i > last.i and child.dep_ in _NEEDED for token in tokens for child in token.children)
        and not any(token.dep_ in ("prep", "agent") and not token.n_rights for token in tokens)
        and last.pos_ not in ("CCONJ", "SCONJ", "DET")
        and last.tag_ != "TO"
        and not (last.pos_ in ("VERB", "ADJ", "ADV") and last.doc[last.i + 1 : last.i + 2].text in ("as", "than"))
        and not any(token.is_quote and not token.whitespace_ for token in last.doc[last.i + 1 : last.i + 2])
    )


def _continues(child: Token) -> bool:
    """Whether a further clause or its "and" can follow a new subject unchanged, as "and left" can."""
    if child.dep_ == "advcl":
        return True
    conjuncts = [each for each in child.head.rights if each.dep_ == "conj"]
    return all(c.tag_ == "VBD" and c.lower_ not in ("was", "were") and not _child(c, _SUBJECTS) for c in conjuncts)


def _predicate(first: int, verb: Token, reach: int, also: Container[str]) -> list[Token]:
    """From `first` to the next stop or clause, or to an earlier phrase's end if that is too long. It holds `reach`."""
    doc = verb.doc
    others = {
        child.left_edge.i
        for token in doc[verb.i :]
        if token.pos_ in ("VERB", "AUX")
        for child in token.rights
        if child.dep_ in _OTHER_CLAUSES and not (child.dep_ in also and _continues(child))
    }
    end = first
    while end <= verb.right_edge.i and end not in others and not _breaks(doc[end]):
        end += 1
    optional = [
        t.left_edge.i
        for t in doc[verb.i : end]
        if t.dep_ == "relcl" or (t.dep_ in ("prep", "advcl") and t.head == verb)
    ]
    for stop in sorted({end, *optional}, reverse=True):
        if max(reach, verb.i) < stop <= first + _MOST_WORDS and _whole(list(doc[first:stop]), verb):
            return list(doc[first:stop])
    raise Unsuitable("clause_cannot_be_cut_out")


def _has_moved_part(verb: Token) -> bool:
    """Whether something that the verb needs stands before it, as in "which she took" or "'No,' he said"."""
    before = [child for child in verb.lefts if child.dep_ in _COMPLEMENTS or child.tag_ in ("WP", "WDT")]
    if any(child.dep_ != "ccomp" for child in before):
        return True
    # Otherwise it is an earlier clause of the sentence, which the parser joins to the last in the same way.
    between = verb.doc[before[-1].i : verb.i] if before else []
    quoting = verb.lemma_ in (*_SPEAKING, *_REPORTING) or any(token.is_quote for token in between)
    return bool(before) and quoting and not any(token.text == ";" for token in between)


def _fronted(verb: Token, subject: Token) -> list[Token]:
    """A short phrase that opens the clause, as in "To this spot he had come". A question puts it last."""
    for child in verb.lefts:
        tokens = list(child.subtree)
        noun = _child(child, ("pobj",))
        placing = child.dep_ == "prep" and child.lower_ not in ("as", "for", "of") and child.i < subject.i
        short = 2 < len(tokens) <= 6 and not any(map(_breaks, tokens))
        if placing and short and noun is not None and noun.pos_ in ("NOUN", "PROPN", "NUM"):
            return tokens
    return []


def around(verb: Token, reach: int, also: Container[str]) -> Clause:
    """The statement that `verb` heads, long enough to hold the word at index `reach`.

    `also` names the relations of the further clauses to keep: "advcl", or "cc" and "conj".
    """
    auxiliaries = [child for child in verb.lefts if child.dep_ in _AUXILIARIES]
    finite = auxiliaries[0] if auxiliaries else verb
    if verb.pos_ not in ("VERB", "AUX") or finite.tag_ not in _FINITE:
        raise Unsuitable("no_finite_verb")
    subject = _subject(verb)
    _check_asserted(verb)
    rest = verb.doc[verb.i :]
    asks = next((token.text for token in rest if token.text in ".?!;“"), "") == "?"
    negated = any(c.lower_ in ("nor", "neither", "never", "hardly") and c.i < subject.i for c in subject.head.lefts)
    # In "the moment he longed for", the noun before the subject belongs in a gap of this clause.
    relative = any(
        t.pos_ == "NOUN" and t.dep_ not in ("pobj", "npadvmod") for t in verb.doc[: subject.left_edge.i][-1:]
    )
    if subject.i > finite.i or relative or asks or negated or _has_moved_part(verb):
        raise Unsuitable("clause_not_a_statement")
    first = finite.i
    while first - 1 > subject.right_edge.i and verb.doc[first - 1].dep_ in ("advmod", "neg"):
        if verb.doc[first - 1].head != verb:
            break
        first -= 1
    predicate = _predicate(first, verb, reach, also)
    if verb.lemma_ in _SPEAKING and not any(t.head == verb and t.dep_ in (*_COMPLEMENTS, "prep") for t in predicate):
        raise Unsuitable("too_vague")
    return Clause(subject, finite, verb, predicate + _fronted(verb, subject))
