"""The sentence around a place in plain English text.

spaCy's rules would do, but importing it takes seconds and loads PyTorch, and it knows few titles.
"""

import re

_TITLES = """
    Mr Mrs Ms Mx Messrs Mme Mlle Dr Drs Prof Rev Revd Fr Msgr Hon Pres Gov Sen Rep Amb Atty Supt Insp Det
    Adm Brig Capt Cmdr Col Cpl Gen Lieut Lt Maj Pvt Sgt St Mt Ft Jr Sr
""".split()
ABBREVIATIONS = frozenset([*_TITLES, *map(str.upper, _TITLES), *"v vs cf viz e.g i.e E.g I.e".split()])
"""A dot after one of these ends no sentence."""

# These may close a sentence, but not before a number or a bracket, as in "Jan. 5" and "Acme Inc. (Leeds)".
_BEFORE_DETAILS = (
    "No Nos no Vol vol Fig fig Ch ch p pp c ca approx Inc Corp Co Ltd Bros al a.m p.m "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
).split()


def _not_after(words: list[str]) -> str:
    return "".join(rf"(?<!\b{re.escape(word)}\.)" for word in words)


_DOT = rf"\.(?<!\b[A-Z]\.){_not_after(sorted(ABBREVIATIONS))}(?:(?!\s++[\d(])|{_not_after(_BEFORE_DETAILS)})"
# No name follows "Amartya Sen." if one of these does.
_OPENERS = "He She It They We His Her Its Their Our The This That But And".replace(" ", "|")
_DOT_BEFORE_AN_OPENER = rf"(?<=[A-Za-z]{{2}})(?<!\bvs)(?<!\bcf)(?<!\bviz)\.(?=\s++(?:{_OPENERS})\b)"
_END = re.compile(rf"(?:{_DOT}|{_DOT_BEFORE_AN_OPENER}|[!?])['\"”’)]*+\s++(?![a-z])|\n\s*\n")


def around(text: str, start: int, end: int, reach: int | None = None) -> tuple[int, int]:
    """The whole sentences that hold the characters, or as much of them as is within `reach` on either side."""
    first, last = (0, len(text)) if reach is None else (max(start - reach, 0), min(end + reach, len(text)))
    for found in _END.finditer(text, first, last):
        if found.end() >= end:
            return first, found.end()
        if found.end() <= start:
            first = found.end()
    return first, last
