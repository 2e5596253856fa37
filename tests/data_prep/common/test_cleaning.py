import random
import re
import textwrap
import unicodedata

import pytest

from data_prep.common.cleaning import Cleaned

CLEAN = "Zoë Adams met Mr. Ashby on Monday. He gave her the key, and she lost it."
WAYS = {
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "quoted": textwrap.fill(CLEAN, 20, initial_indent="> ", subsequent_indent="> > ").replace("\n", "\r\n"),
    "marked": CLEAN.replace("Zoë Adams", "**Zoë_Adams**").replace("key", "[key](keys.md)").replace("her", "_her_"),
    "with code": CLEAN.replace("He", "\n\n```python\nit = her.key\n```\n\nHe"),
    "capitals": CLEAN.upper(),
    "small letters": CLEAN.lower(),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_word_is_the_clean_texts_and_is_found_as_it_was_written(way):
    cleaned = Cleaned(given := WAYS[way])
    assert cleaned.text == CLEAN
    for word in re.finditer(r"\w+", CLEAN):
        assert unicodedata.normalize("NFC", given[slice(*cleaned.original(*word.span()))]).lower() == word[0].lower()


@pytest.mark.parametrize("text", ["NASA, ESA, JAXA and IT staff met.", "She said 2 * 3 > 5.", "Call read_it now."])
def test_acronyms_sums_and_identifiers_stay(text):
    assert Cleaned(text).text == text


def test_any_text_keeps_its_order_and_its_letters():
    pieces = [*"\n\r >*_`[]()-ßİ\u0301\u200b\xad", "```", "~~~", "\n\n", "Ada", "e", "THE SHIP AND HER CREW", "www.a"]
    rng = random.Random(0)
    for _ in range(1000):
        cleaned = Cleaned(given := "".join(rng.choices(pieces, k=rng.randrange(25))))
        places = [cleaned.original(at, at + 1) for at in range(len(cleaned.text))]
        assert [start for start, _ in places] == sorted({start for start, _ in places}), given
        for letter, (start, _) in zip(cleaned.text, places, strict=True):
            if letter.isascii() and letter.isalpha():
                assert given[start].lower() == letter.lower(), given
