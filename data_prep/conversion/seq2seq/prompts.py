"""How a sentence and the phrase to ask about are shown to a sequence-to-sequence model."""

import string

from data_prep.common import extras
from data_prep.errors import InputError

NAMED = {
    # The FEQA generator's input. Its fields are also lower-cased and split into words, as FEQA's were.
    "paper": "{sentence} [SEP] {answer}",
    # That of public SQuAD generators.
    "hl": "generate question: {before}<hl> {answer} <hl>{after}",
    # QA data has few pronouns for answers, so a model trained on it does better when shown who is meant.
    "hl-antecedent": "generate question: {before}<hl> {antecedent} <hl>{after}",
}
_FIELDS = ("sentence", "before", "answer", "after", "antecedent")


def check(prompt: str) -> None:
    try:
        parts = [part[1:] for part in string.Formatter().parse(NAMED.get(prompt, prompt)) if part[1] is not None]
    except ValueError:
        parts = []
    if not parts or any(field not in _FIELDS or spec or conversion for field, spec, conversion in parts):
        fields = ", ".join(f"{{{field}}}" for field in _FIELDS)
        raise InputError(f"--prompt must be one of {', '.join(NAMED)}, or a template with fields from {fields}.")


def fill(prompt: str, before: str, answer: str, after: str, antecedent: str) -> str:
    fields = dict(zip(_FIELDS, (before + answer + after, before, answer, after, antecedent), strict=True))
    if prompt == "paper":
        split = extras.torch_module("nltk.tokenize").NLTKWordTokenizer().tokenize
        fields = {name: " ".join(split(fields[name].lower())) for name in ("sentence", "answer")}
    return NAMED.get(prompt, prompt).format(**fields)
