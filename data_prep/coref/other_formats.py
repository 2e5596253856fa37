"""Coreference formats that are known and not read, each with a way to one that is."""

import re

NAMES = "brat, WebAnno TSV and BookNLP"

_FORMATS = {
    r"(?:[RAEMN*#]\d*+\t.*+\n)*+T\d++\t\S++ \d++ \d": (
        "brat's standoff format",
        "Write a JSON object a document, with the .txt file as `text`, and each chain's offsets as a list in "
        "`clusters`, such as [[[0, 3], [19, 22]]].",
    ),
    r"#FORMAT=WebAnno": (
        "WebAnno TSV",
        "Export the project from WebAnno or INCEpTION as CoNLL 2012.",
    ),
    r"COREF\tstart_token\t|paragraph_ID\tsentence_ID\t": (
        "BookNLP's output",
        "Write a JSON object a book, with the words of the .tokens file as `tokens`, and each COREF number's "
        "[start_token, end_token] pairs as a list in `clusters`.",
    ),
}


def refusal(text: str) -> str | None:
    """What to tell the user, if the text is in one of them."""
    for start, (name, remedy) in _FORMATS.items():
        if re.match(rf"\s*+(?:{start})", text):
            return f"this is {name}, which is not read. {remedy}"
    return None
