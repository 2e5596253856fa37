"""Taking the answer out of a language model's free text. Each rule sees the passage, and never the gold answer."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from corefqa_jax.scoring.phrases import Phrases, trimmed
from data_prep.example import Example
from data_prep.parsing.fields import plain

_THOUGHT = "think|thinking|thought|reasoning|analysis|scratchpad"
_REASONING = re.compile(rf"(?is)\A.*(?:</(?:{_THOUGHT})>|\[/think\]|assistantfinal|<\|channel\|>final<\|message\|>)")
_UNCLOSED_REASONING = re.compile(rf"(?is)<(?:{_THOUGHT})>.*")
_TAGGED = re.compile(r"(?is)<(?:final_?)?answer>(.*?)(?:</(?:final_?)?answer>|\Z)|\\boxed\{(?:\\text\{)?([^{}]*)")
_END_TOKEN = re.compile(r"<\|\w+\|>|</s>|<end_of_turn>")
_FENCE = re.compile(r"(?s)```(?:[a-z]*\n)?(.*?)(?:```|\Z)")
_LEAD_IN = re.compile(
    r"(?im)(?:\banswers?(?:\(s\))?[*_]*\s*[:=][*_]*|^#+ *(?:final )?answers?$|^A:"
    r"|\banswers?(?: to (?:the|this|your) question)? (?:is|are|would be|must be|should be)\b:?)\s*"
)
_ITEM = re.compile(r"(?m)^[ \t]*(?:[-*•–+]|\d{1,2}[.)])[ \t]+(.*)")
_BOLD = re.compile(r"\*\*(.+?)\*\*|__(.+?)__|`([^`\n]+)`|<b>(.+?)</b>|(?<![*\w])\*([^*\n]+)\*(?![*\w])")
_BETWEEN_BOLD = re.compile(r"\*\*(?:,|,? and) \*\*")
_QUOTED = re.compile(r'"([^"\n]+)"|“([^”\n]+)”')
_NO_ANSWER = re.compile(
    r"(?i)\A\W*(?:unanswerable|no answer|none|n/a|unknown|neither)\W*\Z|\bunanswerable\b|\bi (?:don['’]t|do not) know"
    r"|\b(?:can ?not|can['’]t) be (?:answered|determined)|\b(?:passage|text|context) does(?: not|n['’]t) "
    r"(?:say|state|mention|specify|provide|contain|give)|\bnot (?:stated|mentioned|specified) in the"
)
_ANSWER_KEYS = (
    "finalanswer",
    "answer",
    "answers",
    "spans",
    "answerspans",
    "prediction",
    "text",
    "span",
    "name",
    "result",
)
_LONGEST_QUOTED_ANSWER = 12
"""Words. A longer quotation is evidence."""


def _strings(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        keys = {plain(str(key)): key for key in value}
        key = next((keys[name] for name in _ANSWER_KEYS if name in keys), None)
        return _strings(value[key]) if key is not None else _strings(*value.values()) if len(value) == 1 else None
    if isinstance(value, list):
        found = list(map(_strings, value))
        return None if None in found else [text for texts in found for text in texts or ()]
    return [] if value is None else [str(value)]


def _json_values(text: str) -> Iterator[Any]:
    """Lists of strings and objects, in JSON's spelling or in Python's."""
    for opening in list(re.finditer(r"""[\[{]\s*["'{]|\[\s*\]""", text))[:20]:
        with contextlib.suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, opening.start())[0]
        closing = text.rfind("]" if opening[0][0] == "[" else "}")
        with (
            contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            yield ast.literal_eval(text[opening.start() : closing + 1])


class _Extraction:
    """`rules` gathers the names of those that changed the text."""

    def __init__(self, phrases: Phrases) -> None:
        self._phrases = phrases
        self.rules: set[str] = set()

    def _as_phrases(self, text: str) -> list[str]:
        parts = self._phrases.parts(text)
        if len(parts) > 1:
            self.rules.add("separators")
        return parts

    def _unwrapped(self, text: str) -> str:
        final = _UNCLOSED_REASONING.sub("", _REASONING.sub("", text))
        if final != text:
            self.rules.add("reasoning")
        if tagged := _TAGGED.findall(final):
            self.rules.add("markup")
            final = "\n".join(map("".join, tagged)) if all(each[0] for each in tagged) else "".join(tagged[-1])
        return _END_TOKEN.sub("", final).strip()

    def _marked(self, text: str) -> list[str]:
        """What is in bold, or else in quotation marks, and is no echo of the question."""
        text = _BETWEEN_BOLD.sub("; ", text)
        for pattern in (_BOLD, _QUOTED):
            marked = ["".join(groups) for groups in pattern.findall(text) if not "".join(groups).endswith(":")]
            said = [each for each in marked if self._phrases.says_something(each)] or marked * (pattern is _BOLD)
            short = [each for each in said if pattern is _BOLD or len(each.split()) <= _LONGEST_QUOTED_ANSWER]
            if found := [part for each in short for part in self._phrases.parts(each)]:
                self.rules.add("markup")
                return found
        return []

    def _of_line(self, text: str) -> list[str]:
        if found := self._as_phrases(text) or ("**" in text and self._marked(text)):
            return found
        if found := self._phrases.loose_parts(text) if ";" in text else []:
            self.rules.add("separators")
        elif found := self._phrases.in_sentence(text):
            self.rules.add("sentence")
        return found or self._marked(text)

    def _item(self, text: str) -> list[str]:
        """An item of a list is one span, though a remark may follow it."""
        bare = trimmed(text)
        return [bare] if self._phrases.count(bare) else self._of_line(text) or [bare]

    def spans(self, text: str) -> list[str]:
        if found := self._as_phrases(text):
            return found
        text = self._unwrapped(text)
        if fenced := _FENCE.search(text):
            self.rules.add("markup")
            text = fenced[1].strip()
        for strings in map(_strings, _json_values(text)):
            if strings is not None:
                self.rules.add("json")
                return self._of_line(strings[0]) or strings if len(strings) == 1 else strings
        if after := [text[found.end() :] for found in _LEAD_IN.finditer(text) if trimmed(text[found.end() :])]:
            self.rules.add("lead_in")
            text = after[-1]
        first, *others = text.split("\n\n")
        if not self._phrases.parts(first) and (items := _ITEM.findall(first if after else text)):
            self.rules.add("list")
            return [span for item in items for span in self._item(item)]
        if not self._phrases.parts(first) and _NO_ANSWER.search(first):
            self.rules.add("no_answer")
            return []
        lines = [first, *first.split("\n"), *others][:20]
        return (
            next(filter(None, map(self._of_line, lines)), None) or self._phrases.loose_parts(first) or [trimmed(first)]
        )


def extract(answer: Sequence[str], example: Example, splits: bool) -> tuple[list[str], set[str]]:
    """The answer's spans, and the rules that made them another than it was. `splits` allows for parts of one answer."""
    extraction = _Extraction(Phrases(example.passage, example.question, splits))
    if len(answer) != 1 or (answer[0] in example.passage and " " not in answer[0]):
        return list(answer), set()
    spans = list(filter(None, dict.fromkeys(extraction.spans(answer[0]))))
    if spans == [trimmed(answer[0])] and answer[0] in example.passage:
        return list(answer), set()
    return spans, extraction.rules or ({"markup"} if spans != list(filter(None, answer)) else set())
