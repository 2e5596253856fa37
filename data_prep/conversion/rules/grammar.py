"""From a clause with a gap to an English question: fronting, do-support and agreement."""

import re
from collections.abc import Container, Sequence

from data_prep.conversion.rules import clauses
from data_prep.conversion.rules.clauses import Clause, Token, Unsuitable

_IN_FULL = {
    "n't": "not",
    "'m": "am",
    "'re": "are",
    "'ve": "have",
    "'ll": "will",
    "ca": "can",
    "wo": "will",
    "sha": "shall",
}
_SINGULAR = {"am": "is", "are": "is", "were": "was", "have": "has", "do": "does"}
_MODALS = ("will", "shall", "can", "may", "must")
_DO = {"VBD": "did", "VBZ": "does", "VBP": "do"}
# "Whose way did she make?" asks nothing.
_IDIOMS = "way mind own best part turn leave time sake self place breath share utmost while".split()

Words = list[tuple[str, bool]]
"""Each word, and whether it clings to the one before."""

Replaced = dict[int, str]
"""Other words to put for some tokens, by index."""


def _spelt(token: Token) -> str:
    text = token.lower_.replace("’", "'")
    if token.pos_ in ("AUX", "VERB") and text in ("'s", "'d"):
        perfect = token.head.lower_ in ("got", "been") or (token.head.tag_ == "VBN" and token.dep_ == "aux")
        return {"'s": ("is", "has"), "'d": ("would", "had")}[text][perfect]
    if text == "n't" or (text in _IN_FULL and token.pos_ in ("AUX", "VERB")):
        return _IN_FULL[text]
    opens = not any(before.is_alpha for before in token.doc[max(token.i - 1, 0) : token.i])
    return token.lower_ if opens and token.is_title and token.pos_ != "PROPN" and text != "i" else token.text


def _words(tokens: Sequence[Token], replaced: Replaced) -> Words:
    words = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        text = replaced.get(token.i) or _spelt(token)
        adjacent = before is not None and before.i == token.i - 1 and not before.whitespace_
        words.append((text, adjacent and text == token.text))
    return words


def _sentence(*parts: Words) -> str:
    text = "".join(word if clings else f" {word}" for part in parts for word, clings in part).strip()
    text = text.replace(" can not ", " cannot ")
    return f"{text[0].upper()}{text[1:]}?"


def _third_singular(clause: Clause) -> str:
    """Who and what take a singular verb, except in "Who were the guests?"."""
    word = _spelt(clause.finite).lower()
    if any(child.dep_ == "attr" and child.tag_ in ("NNS", "NNPS") for child in clause.verb.rights):
        return "are" if word == "am" else word
    if word in _SINGULAR or word in _MODALS or clause.finite.tag_ != "VBP":
        return _SINGULAR.get(word, word)
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|z|ch|sh|o)$", r"\1e", word)) + "s"


def _inverted(front: Words, clause: Clause, gap: Sequence[Token], names: Replaced) -> str:
    rest = [token for token in clause.predicate if token not in gap]
    finite, subject = clause.finite, _words(clauses.phrase(clause.subject), names)
    named = clause.subject.i in names
    if finite != clause.verb or finite.lemma_ == "be":
        auxiliary = _third_singular(clause) if named else _spelt(finite).lower()
        return _sentence(front, [(auxiliary, False)], subject, _words([t for t in rest if t != finite], names))
    if finite.tag_ not in _DO:
        raise Unsuitable("no_finite_verb")
    support = _DO["VBZ" if named and finite.tag_ == "VBP" else finite.tag_]
    return _sentence(front, [(support, False)], subject, _words(rest, names | {finite.i: finite.lemma_.lower()}))


def _governing_verb(head: Token) -> Token:
    """The finite clause's verb over an object, through prepositions and "wanted to"."""
    word = head.head
    if head.dep_ == "pobj":
        if word.dep_ not in ("prep", "agent", "dative") or word.lower_ in ("as", "than", "like", "but", "except"):
            raise Unsuitable("unsupported_role")
        of_an_object = word.lower_ == "of" and word.head.dep_ in ("dobj", "attr")
        word = word.head
        if of_an_object or word.dep_ == "acomp" or (word.dep_ == "advmod" and word.head.pos_ == "VERB"):
            word = word.head
    elif head.dep_ != "dobj":
        raise Unsuitable("unsupported_role")
    while word.dep_ == "xcomp" and word.pos_ in ("VERB", "AUX"):
        word = word.head
    return word


def _possessed(owner: Token) -> tuple[Token, list[Token]]:
    """The noun that a possessive belongs to, and the words that follow "whose"."""
    noun = owner.head
    while noun.dep_ == "poss":
        noun = noun.head
    whole = clauses.phrase(noun)
    # After an object, the parser often takes the verb's prepositions for the noun's.
    trailing = [child for child in noun.rights if child.lower_ != "of" and not noun.dep_.startswith("nsubj")]
    if noun.lemma_.lower() in _IDIOMS or trailing or whole[0] != owner.left_edge:
        raise Unsuitable("unsuitable_possessive")
    return noun, [token for token in whole if token.i > owner.right_edge.i and token.lower_ != "own"]


def ask(head: Token, wh: str, same_entity: Container[int], names: Replaced, longer: bool) -> tuple[str, list[Token]]:
    """The question whose answer is the phrase under `head`, and the sentence's words that it keeps.

    Args:
        wh: "who" or "what".
        same_entity: The indices of the other words that stand for the same entity.
        names: What to put for "I" and "you", which mean nothing outside their sentence.
        longer: Also keep what follows the clause, as in "Who rose and left the room?".
    """
    front: Words = [(wh, False)]
    kept: list[Token] = []
    if possessive := head.dep_ == "poss":
        if wh != "who":
            raise Unsuitable("unsuitable_possessive")
        head, kept = _possessed(head)
        front = [("whose", False), *_words(kept, names)]
    if head.dep_ == "conj" or any(child.dep_ in ("conj", "cc") for child in head.children):
        raise Unsuitable("coordinated")

    if head.dep_ in ("nsubj", "nsubjpass"):
        clause = clauses.around(head.head, 0, ("advcl", "cc", "conj") if longer else ())
        agreeing = {} if possessive else {clause.finite.i: _third_singular(clause)}
        return _sentence(front, _words(clause.predicate, names | agreeing)), kept + clause.predicate
    gap = list(head.subtree)
    clause = clauses.around(_governing_verb(head), gap[-1].i, ("advcl",) if longer else ())
    if gap[0].i < clause.verb.i or any(token.dep_ == "cc" and token.i > gap[-1].i for token in clause.predicate):
        raise Unsuitable("unsupported_role")
    # "He was handsome in his youth" would give "Whose youth was he handsome in?".
    if clause.subject.i in same_entity and (head.dep_ == "pobj" or not possessive):
        raise Unsuitable("anaphor_is_its_clauses_subject")
    if clause.subject.lower_ in ("it", "this", "that", "these", "those", "which", "who", "what", "all"):
        raise Unsuitable("too_vague")
    kept += clauses.phrase(clause.subject) + [token for token in clause.predicate if token not in gap]
    return _inverted(front, clause, gap, names), kept
