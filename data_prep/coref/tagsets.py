"""Part-of-speech tag sets. One tag may mean different things in two, so a set is known by nearly all of its tags."""

import dataclasses
import re
from collections.abc import Iterable


@dataclasses.dataclass(frozen=True)
class TagSet:
    """Each but `all` holds the beginnings of tags. A determiner that is a mention by itself counts as a pronoun."""

    pronouns: tuple[str, ...]
    names: tuple[str, ...] = ()
    nouns: tuple[str, ...] = ()
    determiners: tuple[str, ...] = ()
    all: str = ""


_KNOWN = {
    "Universal Dependencies": TagSet(
        ("PRON",),
        ("PROPN",),
        ("NOUN", "PROPN", "NUM", "X"),
        ("DET",),
        "ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X",
    ),
    "the Penn Treebank": TagSet(
        ("PRP", "WP"),
        ("NNP",),
        ("NN", "CD", "FW"),
        all="CC CD DT EX FW IN JJ JJR JJS LS MD NN NNS NNP NNPS PDT POS PRP RB RBR RBS RP SYM TO UH VB VBD VBG VBN VBP "
        "VBZ WDT WP WRB HYPH NFP ADD AFX XX",
    ),
    "the Chinese Treebank": TagSet(
        ("PN",),
        ("NR",),
        ("N", "CD", "FW"),
        all="AD AS BA CC CD CS DEC DEG DER DEV DT ETC FW IJ JJ LB LC M MSP NN NR NT OD ON P PN PU SB SP VA VC VE VV",
    ),
    "German's STTS": TagSet(
        ("PPER", "PPOS", "PRF", "PDS", "PREL", "PIS"),
        ("NE",),
        ("N", "CARD", "FM"),
        all="ADJA ADJD ADV APPR APPRART APPO APZR ART CARD FM ITJ KOUI KOUS KON KOKOM NN NE PDS PDAT PIS PIAT PIDAT "
        "PPER PPOSS PPOSAT PRELS PRELAT PRF PWS PWAT PWAV PAV PROAV PROP PTKZU PTKNEG PTKVZ PTKANT PTKA TRUNC VVFIN "
        "VVIMP VVINF VVIZU VVPP VAFIN VAIMP VAINF VAPP VMFIN VMINF VMPP XY",
    ),
    "Dutch's CGN": TagSet(
        ("VNW",),
        ("N[eigen", "N(eigen", "SPEC[deeleigen", "SPEC(deeleigen"),
        ("N", "SPEC", "TW"),
        all="N ADJ WW TW VNW LID VZ VG BW TSW SPEC LET",
    ),
}
NAMES = tuple(_KNOWN)


def identify(tags: Iterable[str]) -> TagSet | None:
    """Features after a tag, as in VNW[pers], and the tags of punctuation are left aside."""
    tags = list(tags)
    stems = [found[0] for tag in tags if (found := re.match(r"[A-Za-z]+(?=$|[\[($])|(?=[A-Za-z])", tag))]

    def share(known: TagSet) -> float:
        return sum(map(set(known.all.split()).__contains__, stems)) / max(len(stems), 1)

    if share(best := max(_KNOWN.values(), key=share)) >= 0.8:
        return best
    # Some sets, such as the Arabic Treebank's, spell it out.
    spelt = {part: tuple({tag for tag in tags if part in tag.upper()}) for part in ("PRON", "PROP")}
    pronouns = tuple(tag for tag in spelt["PRON"] if "NOUN" not in tag.upper().replace("PRONOUN", ""))
    return TagSet(pronouns, spelt["PROP"]) if pronouns else None
