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
_REASONING_BLOCK = re.compile(rf"(?is)<({_THOUGHT})>.*?(?:</\1>|\Z)")
# A chat template may have opened the block itself.
_UP_TO_REASONINGS_END = re.compile(rf"(?is)\A.*(?:</(?:{_THOUGHT})>|\[/think\]|assistantfinal|final<\|message\|>)")
_RUNNING_ON = re.compile(r"(?s)(?<=\S)\s*\n(?:Question|Q|Passage):.*")
_TAGGED = re.compile(r"(?is)<(?:final_?)?answer>((?:(?!<answer>).)*?)(?:</(?:final_?)?answer>|\Z)")
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")
_NOISE = re.compile(
    r"(?m)<[|｜][^<>]*[|｜]>|</s>|<end_of_turn>|</?ref>|<span>|(?<=\w)\[\d\]|[\u2600-\u27bf\U0001f300-\U0001faff]"
    r"|\A(?:>|#{1,3}) (?=.*\Z)"
)
_NEXT_ANSWER = re.compile(r"(?i)</span>|(?<=\S)\nanswer ?\d*:")
_FENCE = re.compile(r"(?s)```(?:[a-z]*\n)?(.*?)(?:```|\Z)")
_LEAD_INS = (
    re.compile(
        r"(?im)(?:\banswers?(?:\(s\)| ?1)?[*_]*\s*[:=][*_]*"
        r"|^[#*]+ *(?:final )?answers?\**$|^A:|^####)\s*"
    ),
    re.compile(r"(?i)\banswers?(?: to (?:the|this|your) question)? (?:is|are|would be|must be|should be)\b:?\s*"),
    re.compile(r"(?m)(?:^|(?<=[.!?\"”] ))(?:So|Therefore|Thus|Hence|No, wait)\b[,.]?\s*"),
)
"""The plainest first."""
_ITEM = re.compile(r"(?m)^( *)(?:[-*•–+]|(?:\d{1,2}|[a-e])[.)]) +(.*)")
_NEXT_NUMBER = re.compile(r"[,;]? +(?=\d{1,2}[.)] )")
_BOLD = re.compile(r"\*\*(.+?)\*\*|__(.+?)__|`([^`\n]+)`|<b>(.+?)</b>|(?<![*\w])\*([^*\n]+)\*(?![*\w])")
_BETWEEN_BOLD = re.compile(r"\*\*(?:,|,? and) \*\*")
_QUOTED = re.compile(r'"([^"\n]+)"|“([^”\n]+)”')
_REFUSAL = re.compile(
    r"(?i)\A\W*(?:none|n/a|unknown|neither)\W*\Z|(?:\bunanswerable|\bno answer|\bi (?:don['’]t|do not) know"
    r"|\b(?:can ?not|can['’]t) be (?:answered|determined)|\bnot (?:stated|mentioned|specified)"
    r"|\b(?:passage|text|context) does(?: not|n['’]t) (?:\w+ly )?(?:say|state|mention|specify|provide"
    r"|contain|give|tell))\b[^,.;\n]*"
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
_MOST_WORDS = 12
"""A longer quotation or item of a list is evidence, and no answer."""
_MOST_TRIED = 20
"""Of a response's lines, lead-ins and opening brackets."""
_KEPT_AT_EACH_END = 3000
"""Characters. An answer stands near a response's start or its end, and a model that loops may write any number."""
_LONG_SPACE = re.compile(r"\s{16,}")


def _shortened(text: str) -> str:
    text = _LONG_SPACE.sub(lambda run: "\n" * min(run[0].count("\n"), 2) or " ", text)
    if len(text) <= 2 * _KEPT_AT_EACH_END:
        return text
    # Cutting would spoil JSON whose answer stands beside long reasoning.
    with contextlib.suppress(ValueError, RecursionError):
        if (strings := _strings(json.loads(text[text.index("{") : text.rindex("}") + 1]))) is not None:
            text = json.dumps(strings, ensure_ascii=False)
    if len(text) <= 2 * _KEPT_AT_EACH_END:
        return text
    return f"{text[:_KEPT_AT_EACH_END]}\n\n{text[-_KEPT_AT_EACH_END:]}"


def _strings(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        keys = {plain(str(key)): key for key in value}
        if found := [keys[name] for name in _ANSWER_KEYS if name in keys]:
            return _strings(value[found[0]])
        return _strings(*value.values()) if len(value) == 1 else None
    if isinstance(value, list):
        each = list(map(_strings, value))
        return None if None in each else [text for texts in each for text in texts or ()]
    return [] if value is None else [str(value)]


def _json_values(text: str) -> Iterator[Any]:
    """Lists of strings and objects, in JSON's spelling or in Python's."""
    for opening in list(re.finditer(r"""[\[{]\s*["'{]|\[\s*\]""", text))[:_MOST_TRIED]:
        with contextlib.suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, opening.start())[0]
        closing = text.rfind("]" if opening[0][0] == "[" else "}")
        no_literal = contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError)
        with no_literal, warnings.catch_warnings(action="ignore"):
            yield ast.literal_eval(text[opening.start() : closing + 1])


def _is_short(text: str) -> bool:
    return len(text.split()) <= _MOST_WORDS


def _is_refusal(text: str) -> bool:
    return _is_short(text) and bool(_REFUSAL.search(text))


Found = list[str] | None
"""What a rule makes of a text: None if it does not apply, and no spans if the text says that there is no answer."""


class _Extraction:
    """`rules` gathers the names of those that changed the text."""

    def __init__(self, phrases: Phrases) -> None:
        self._phrases = phrases
        self.rules: set[str] = set()

    def _by(self, rule: str, spans: list[str]) -> Found:
        if spans:
            self.rules.add(rule)
        return spans or None

    def _unwrapped(self, text: str) -> str:
        final = _UP_TO_REASONINGS_END.sub("", _REASONING_BLOCK.sub("", text))
        if final != text:
            self.rules.add("reasoning")
        if tagged := _TAGGED.findall(final) or [re.sub(r"\\\w*|[{}]", "", each) for each in _BOXED.findall(final)[-1:]]:
            self.rules.add("markup")
            final = "\n".join(tagged)
        final = _NOISE.sub("", _shortened(final)).strip()
        return _NEXT_ANSWER.sub("; ", final) if re.match(r"(?i)answer ?\d*:|.*</span>", final) else final

    def _bare(self, text: str) -> Found:
        """Phrases of the passage, and nothing else."""
        parts = self._phrases.parts(text.removeprefix("Both ")) or self._phrases.parts(text.strip("[]"))
        return self._by("separators", parts) if len(parts) > 1 else parts or None

    def _marked(self, text: str, pattern: re.Pattern[str]) -> Found:
        """What is in bold or in quotation marks. An echo of the question counts only if nothing else is marked."""
        marked = ["".join(groups) for groups in pattern.findall(_BETWEEN_BOLD.sub("; ", text))]
        marked = [each for each in marked if not each.endswith(":") and (pattern is _BOLD or _is_short(each))]
        said = list(filter(self._phrases.says_something, marked)) or marked
        return self._by("markup", [part for each in said for part in self._phrases.parts(each)])

    def _in_prose(self, line: str) -> Found:
        unquoted = _QUOTED.sub(lambda quote: quote[0] if _is_short(quote[0]) else "", _REFUSAL.sub("", line))
        return (
            self._bare(line)
            or self._marked(line, _BOLD)
            or self._by("separators", self._phrases.loose_parts(line))
            or self._by("sentence", self._phrases.in_sentence(unquoted))
            or self._marked(line, _QUOTED)
        )

    def _json(self, text: str) -> Found:
        for strings in map(_strings, _json_values(text)):
            if strings is not None:
                self.rules.add("json")
                if len(strings) != 1:
                    return strings
                return self._bare(strings[0]) or (
                    [] if _is_refusal(strings[0]) else self._in_prose(strings[0]) or strings
                )
        return None

    def _list(self, text: str) -> Found:
        """Each item is one span, though a remark may follow it. Steps of reasoning are no such list."""
        items = _ITEM.findall(_NEXT_NUMBER.sub("\n", text) if re.match(r"1[.)] ", text) else text)
        outermost = [item for indent, item in items if len(indent) == len(items[0][0])]
        heads = [trimmed(re.split(r" [-–—] |: | \(", item)[0]) for item in outermost]
        spans = [
            trimmed(item) if self._phrases.count(trimmed(item)) else head
            for item, head in zip(outermost, heads, strict=True)
        ]
        are_phrases = [self._phrases.count(span) > 0 for span in spans]
        is_evidence = not all(map(_is_short, spans)) and len(text) > sum(map(len, outermost)) + 8 * len(items)
        return self._by("list", spans) if 2 * sum(are_phrases) >= len(spans) and not is_evidence else None

    def _plainly(self, text: str) -> Found:
        """Where the text starts with its answer: phrases of the passage, JSON, a list, or a refusal."""
        text = fenced[1].strip() if (fenced := _FENCE.match(text)) else text
        first = text.partition("\n")[0]
        if (
            found := self._bare(text)
            or self._bare(text.partition("\n\n")[0])
            or (not _ITEM.match(first) and self._bare(first))
        ):
            return found
        if text.startswith(("[", "{")) and (strings := self._json(text)) is not None:
            return strings
        return self._list(text) if _ITEM.match(first) else None

    def _after_a_lead_in(self, text: str) -> Found:
        for pattern in _LEAD_INS:
            starts = [found.end() for found in pattern.finditer(text)][-_MOST_TRIED:]
            for tail in (text[start:] for start in reversed(starts)):
                first = tail.partition("\n")[0]
                found = self._plainly(tail)
                if found is None and (
                    pattern is not _LEAD_INS[1] or not first[:1].islower() or first.startswith("the ")
                ):
                    found = self._in_prose(first)
                if found is None and pattern is not _LEAD_INS[2] and first[:1].isupper() and not _REFUSAL.search(first):
                    found = [trimmed(first)]  # It is not in the passage, and is the model's answer all the same.
                if found is not None:
                    self.rules.add("lead_in")
                    return found
        return None

    def _anywhere(self, text: str) -> Found:
        if (fenced := _FENCE.search(text)) and (found := self._plainly(fenced[1].strip())) is not None:
            return found
        if (found := self._json(text)) is not None:
            return found
        prose = [line for line in text.split("\n") if line and not _ITEM.match(line) and line[0] != ">"][:_MOST_TRIED]
        prose = [line for line in prose if self._phrases.says_something(line)] or prose
        if prose and "**" not in text and text.endswith(prose[-1]) and (found := self._bare(prose[-1])):
            return found
        bold = (self._marked(line, _BOLD) for line in prose)
        return (
            next(filter(None, bold), None) or self._list(text) or next(filter(None, map(self._in_prose, prose)), None)
        )

    def spans(self, text: str) -> list[str]:
        if found := len(text) <= _KEPT_AT_EACH_END and self._bare(text):
            return found
        text = self._unwrapped(text.replace("\r\n", "\n"))
        if not text.startswith(("Question:", "Q:", "Passage:")):
            text = _RUNNING_ON.sub("", text)
        # Steps of reasoning may look like a list, and evidence may stand in a fence, so a lead-in comes before those.
        rules = (
            [self._after_a_lead_in, self._plainly]
            if _ITEM.match(text) or _FENCE.match(text)
            else [self._plainly, self._after_a_lead_in]
        )
        for rule in (*rules, self._anywhere):
            if (spans := rule(text)) is not None:
                return spans
        if _REFUSAL.search(text):
            self.rules.add("no_answer")
            return []
        return [trimmed(text.partition("\n\n")[0])]


def extract(answer: Sequence[str], example: Example, splits: bool) -> tuple[list[str], set[str]]:
    """The answer's spans, and the rules that made them another than it was. `splits` allows for parts of one answer."""
    if len(answer) != 1 or (answer[0] in example.passage and " " not in answer[0]):
        return list(answer), set()
    extraction = _Extraction(Phrases(example.passage, example.question, splits))
    spans = list(filter(None, dict.fromkeys(" ".join(span.split()) for span in extraction.spans(answer[0]))))
    if spans == list(filter(None, answer)) or (spans == [trimmed(answer[0])] and answer[0] in example.passage):
        return list(answer), set()
    return spans, extraction.rules or {"markup"}
