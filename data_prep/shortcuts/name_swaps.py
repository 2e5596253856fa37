"""The same questions about people with other names. A reader that reasons from the text loses nothing by it."""

import collections
import dataclasses
import difflib
import importlib.metadata
import random
import re
from collections.abc import Iterator, Mapping

from data_prep.common import hashing, writing
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.datasets import preparation
from data_prep.errors import InputError
from data_prep.example import Answer, AnswerMode, Example, QASet, WrittenSet, traits_of
from data_prep.qa import squad
from data_prep.shortcuts import language, renaming


class Perturbed(WrittenSet):
    """`skipped` counts, by reason, the questions that were left out."""

    skipped: dict[str, int]
    answers_changed: int


class _Swap:
    """New names in one passage, and in whatever is asked about it."""

    def __init__(self, passage: str, names: Mapping[str, str]) -> None:
        self._names = names
        # An "s" may follow, as in "the Lees" and in a possessive that lacks its apostrophe.
        self._name = re.compile(rf"(?<!\w)(?<!\b[OD]['’])(?:{'|'.join(map(re.escape, names))})(?=s?(?!\w))")
        self._occurrences = [found.span() for found in self._name.finditer(passage)]
        self._before, self._after = passage, self._text(passage)
        self._words = set(re.findall(r"\w+", passage))

    def _text(self, text: str) -> str:
        return self._name.sub(lambda found: self._names[found[0]], text)

    def _offset(self, at: int) -> int:
        old = (self._before[start:end] for start, end in self._occurrences if end <= at)
        return at + sum(len(self._names[name]) - len(name) for name in old)

    def _answer(self, answer: Answer) -> Answer:
        if answer.start is None:
            return Answer(self._text(answer.text))
        start, end = self._offset(answer.start), self._offset(answer.start + len(answer.text))
        return Answer(self._after[start:end], start)

    def obstacle(self, example: Example) -> str | None:
        spans = (*(example.answers or ()), *example.candidates)
        edges = [at for each in spans if each.start is not None for at in (each.start, each.start + len(each.text))]
        if any(start < at < end for at in (*edges, *(example.anaphor or ())) for start, end in self._occurrences):
            return "answer_cuts_a_name"
        lower = {name.lower() for name in self._names}
        for text in (example.question, *example.answer_texts):
            for word in set(re.findall(r"\w+", self._name.sub("", text))) - self._words:
                is_near = word[0].isupper() and (
                    difflib.get_close_matches(word.lower(), lower, cutoff=0.75)
                    or any(renaming.are_alike(word, name) for name in self._names)
                )
                if is_near or word.lower() in lower or word.lower().removesuffix("s") in lower:
                    return "name_spelt_otherwise_than_in_the_passage"
        if re.search(r"(?i)\b(initials?|letters? of|spell\w*|rhymes?|alphabet\w*)\b", example.question):
            return "asks_about_spelling"
        return None

    def of(self, example: Example, suffix: str) -> Example:
        return dataclasses.replace(
            example,
            id=example.id + suffix,
            original_id=example.id,
            question=self._text(example.question),
            passage=self._after,
            answers=example.answers and tuple(map(self._answer, example.answers)),
            anaphor=example.anaphor and (self._offset(example.anaphor[0]), self._offset(example.anaphor[1])),
            candidates=tuple(map(self._answer, example.candidates)),
        )


def swapped(qa_set: QASet, seed: int, skipped: Tally) -> Iterator[Example]:
    questions = collections.defaultdict(list)
    for example in qa_set:
        questions[example.passage].append(example.question)
    swaps = {}
    for passage, document in language.analysed(questions):
        generator = random.Random(hashing.digest([seed, passage]))
        if names := renaming.new_names(document, [passage, *questions[passage]], generator):
            swaps[passage] = _Swap(passage, names)
    skipped.add("repeated_id", count=len(qa_set) - len(qa_set.counted))
    for example in qa_set.counted:
        swap = swaps.get(example.passage)
        if obstacle := swap.obstacle(example) if swap else "no_name_can_be_swapped_safely":
            skipped.add(obstacle)
        elif swap:
            yield swap.of(example, f"-swap{seed}")


def write(
    source: PathLike, out: PathLike, seed: int, data_dir: PathLike | None, answers: AnswerMode | None
) -> Perturbed:
    writing.check_output(out, [source])
    qa_set, skipped = preparation.read(source, data_dir=data_dir, answers=answers), Tally()
    if not (examples := tuple(swapped(qa_set, seed, skipped))):
        raise InputError(f"No question of {source} could be given other names: {'; '.join(skipped.lines())}.")
    made = {"seed": seed, "entity_model": language.entity_model(), "faker": importlib.metadata.version("faker")}
    provenance = {"swapped_names": {"of": qa_set.checksum, **made}} | traits_of(qa_set.provenance)
    before = {example.id: example.answer_texts for example in qa_set}
    return {
        **squad.write(QASet(str(out), examples, qa_set.answer_mode, provenance=provenance), out),
        "skipped": skipped.counts,
        "answers_changed": sum(example.answer_texts != before[example.original_id] for example in examples),
    }
