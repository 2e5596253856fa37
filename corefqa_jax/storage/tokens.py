"""From examples to windows, with everything cut or left out counted."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers

from corefqa_jax.core import readers
from corefqa_jax.core.batching import stretches, windows
from corefqa_jax.core.batching.pieces import Passage, Range
from corefqa_jax.core.batching.windows import Gold, Link, Question, Template, Window
from corefqa_jax.core.readers import places
from corefqa_jax.core.recipe import ModelSpec, Windowing
from data_prep.common.tally import Tally
from data_prep.common.unwrapping import Unwrapped
from data_prep.coref.mentions import Kind, kind_of_text
from data_prep.errors import InputError
from data_prep.example import ANAPHOR_CLOSE, ANAPHOR_OPEN, Example, QASet, marked_place

_TEXTS_AT_ONCE = 1000  # An Encoding takes some 200 bytes a piece, so they are not all held together.


class Tokenizer:
    """An encoder's own tokenizer, applied to each whole passage once."""

    def __init__(self, tokenizer_json: str, spec: ModelSpec) -> None:
        self._spec = spec
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"The model's tokenizer.json cannot be read ({error}). Copy it again.") from error
        # A saved tokenizer remembers how it last truncated, and would cut passages in silence.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # A literal "</s>" in a passage is text.
        self._template = self._find_template()
        # It would also trim offsets, and with a prefix space can trim a passage's first letter. Passage trims them.
        self._tokenizer.post_processor = tokenizers.processors.Sequence([])
        windows.check(spec.windowing, self._template, spec.architecture.max_length)
        windows.check(spec.answer_windowing, self._template, spec.architecture.max_length, "decoding.window_length")
        if self._tokenizer.get_vocab_size() > spec.architecture.vocabulary:
            raise InputError(
                f"The tokenizer has {self._tokenizer.get_vocab_size()} pieces, but the encoder has embeddings for "
                f"{spec.architecture.vocabulary}. Use the tokenizer that the encoder was trained with."
            )

    def _find_template(self) -> Template:
        pair = self._tokenizer.encode("a", "b")
        first, second = ([at for at, owner in enumerate(pair.sequence_ids) if owner == side] for side in (0, 1))
        if first[0] == 0:
            raise InputError("The tokenizer puts no special piece before a question, and the readers need one.")
        return Template(
            before=tuple(pair.ids[: first[0]]),
            between=tuple(pair.ids[first[-1] + 1 : second[0]]),
            after=tuple(pair.ids[second[-1] + 1 :]),
            passage_type=min(pair.type_ids[second[0]], max(self._spec.architecture.token_types - 1, 0)),
        )

    def _encode(self, texts: Sequence[str]) -> Iterator[tokenizers.Encoding]:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            yield from self._tokenizer.encode_batch(texts[start : start + _TEXTS_AT_ONCE], add_special_tokens=False)

    def _question_ids(self, text: str, encoding: tokenizers.Encoding, limit: int) -> np.ndarray:
        """An overlong question keeps its end, where it usually asks, or else what lies around its marked anaphor."""
        first = max(len(encoding) - limit, 0)
        if len(encoding) > limit and ANAPHOR_OPEN in text:
            marks = text.index(ANAPHOR_OPEN), text.rfind(ANAPHOR_CLOSE) + len(ANAPHOR_CLOSE) - 1
            opening, closing = np.searchsorted([end for _, end in encoding.offsets], marks, side="right")
            first = int(np.clip(min((opening + closing + 2 - limit) // 2, opening), 0, len(encoding) - limit))
        return np.array(encoding.ids[first : first + limit], np.int32)

    def _pointed_from(self, example: Example, passage: Passage, tally: Tally) -> Range | None:
        """The pieces of the anaphor that the question marks, if this reader is to point from it."""
        if not readers.get(self._spec.reader).POINTS or ANAPHOR_OPEN not in example.question:
            return None
        place = example.anaphor or marked_place(example.question, example.passage)
        if not (pieces := place and passage.pieces_of(place)):
            tally.add(
                "marked_anaphors_asked_as_plain_questions",
                f"id {example.id}: its words are not in the passage exactly once",
            )
        return pieces

    def _link_window(self, example: Example, stretch: Passage, anaphor: int, tally: Tally) -> Window:
        first, last = stretch.characters_of((0, len(stretch)))
        held = [a for a in example.answers or () if a.start is not None and first <= a.start <= last - len(a.text)]
        gold = tuple(_gold(dataclasses.replace(example, answers=tuple(held)), stretch, tally))
        # Where only candidates were judged, the right one's name is as right wherever else it stands.
        names = [each.text for each in gold if example.candidates and kind_of_text(each.text) == Kind.NAME]
        others = tuple(Gold(name, at) for name in names for at in stretch.occurrences(name, (0, len(stretch))))
        links = (Link(anaphor, gold + others),)
        question = Question(np.zeros(0, np.int32), stretch, self._template, gold, True, example.id, True, links)
        return Window(question, 0, len(stretch))

    def windows(self, qa_set: QASet, tally: Tally, unwrap: bool = False) -> list[list[Window]]:
        """Each example's windows, for answering it.

        `unwrap` takes line wrapping out, as plain files need. A set's passages are read as transformers would read
        them, except by the linker.
        """
        unwrap = unwrap or readers.get(self._spec.reader).POINTS
        return self._windows(qa_set, self._spec.answer_windowing, tally, unwrap=unwrap)

    def _passages(self, texts: Sequence[str], unwraps: bool) -> dict[str, Passage]:
        if not unwraps:
            encoded = zip(texts, self._encode(texts), strict=True)
            return {text: Passage.from_offsets(text, each.ids, each.offsets) for text, each in encoded}
        plain = list(map(Unwrapped, texts))
        return {
            text: Passage.from_offsets(text, each.ids, [own.original(*piece) for piece in each.offsets])
            for text, own, each in zip(texts, plain, self._encode([own.text for own in plain]), strict=True)
        }

    def _windows(
        self, qa_set: QASet, windowing: Windowing, tally: Tally, training: bool = False, unwrap: bool = False
    ) -> list[list[Window]]:
        passages = self._passages(list(dict.fromkeys(example.passage for example in qa_set)), unwrap)
        questions = [example.question.strip() for example in qa_set]
        cut, alternatives = [], qa_set.answer_mode == "alternatives"
        part = functools.cache(Passage.part)
        for example, text, encoding in zip(qa_set, questions, self._encode(questions), strict=True):
            passage = passages[example.passage]
            if anaphor := self._pointed_from(example, passage, tally):
                stretch = stretches.around(anaphor[1] - 1, len(passage), windowing, training)
                cut.append([self._link_window(example, part(passage, stretch), anaphor[1] - 1 - stretch[0], tally)])
                continue
            ids = self._question_ids(text, encoding, windowing.question_limit)
            if len(ids) < len(encoding):
                tally.add("questions_cut", f"id {example.id}: from {len(encoding)} pieces to {len(ids)}")
            gold = tuple(_gold(example, passage, tally))
            has_anaphor = example.anaphor is not None or ANAPHOR_OPEN in text
            question = Question(ids, passage, self._template, gold, alternatives, example.id, has_anaphor)
            cut.append(windows.cut(question, windowing))
            if cut[-1][-1].end < len(passage):
                tally.add("passages_truncated")
        return cut

    def _is_read(self, gold: Gold, cut: Sequence[Window]) -> bool:
        if self._spec.windowing.joined:
            return gold.pieces[1] <= cut[-1].end
        return any(window.holds(gold.pieces) for window in cut)

    def _joined_for_training(self, example: Example, cut: list[Window], tally: Tally) -> list[Window]:
        question, most = cut[0].question, self._spec.windowing.most
        if len(cut) > most:
            tally.add("passages_trained_on_some_windows", f"id {example.id}: {most} of {len(cut)} (windows.most)")
            anaphor = question.passage.pieces_of(example.anaphor) if example.anaphor else None
            cut = windows.around_the_answer(cut, most, anaphor)
            read = [
                any(w.holds((end, end + 1)) for w in cut)
                for g in question.gold
                for end in (g.pieces[0], g.pieces[1] - 1)
            ]
            if not (question.alternatives or all(read)):
                tally.add("answers_partly_outside_those_windows", f"id {example.id}")
        # Counting substrings is far quicker than finding places, and never gives fewer.
        might_overflow = (
            sum(1 + example.passage.count(gold.text.strip()) for gold in question.gold) > places.MOST_PLACES
        )
        if might_overflow and sum(len(part.marked + part.other) for part in places.parts(cut)) > places.MOST_PLACES:
            tally.add(f"answers_learnt_at_{places.MOST_PLACES}_of_their_places", f"id {example.id}")
        return cut

    def training_windows(self, qa_set: QASet, tally: Tally, weights: Sequence[float] = ()) -> list[list[Window]]:
        """The windows of each example that can be learnt. The others would teach that there is no answer."""
        reader = readers.get(self._spec.reader)
        kept, linked = [], []
        cuts = self._windows(qa_set, self._spec.windowing, tally, True)
        for example, unweighted, weight in zip(qa_set, cuts, weights or [1.0] * len(cuts), strict=True):
            question = dataclasses.replace(unweighted[0].question, weight=weight)
            cut = [Window(question, window.start, window.end) for window in unweighted]
            enough = any if question.alternatives else all
            found = {gold.text for gold in question.gold}
            if example.candidates and not example.answers:
                tally.add("left_out_no_candidate_is_right", f"id {example.id}")
            elif question.links:
                if question.gold and all(after - first > stretches.LONGEST for first, after in _places(question)):
                    tally.add("left_out_antecedent_too_long", f"id {example.id}")
                    continue
                tally.add("anaphors_with_no_antecedent_in_their_stretch", count=bool(example.answers and not found))
                linked.append(question)
            elif example.answers and not enough(text in found for text in example.answer_texts):
                tally.add("left_out_answer_not_in_passage", f"id {example.id}")
            elif example.answers and not enough(self._is_read(gold, cut) for gold in reader.trained_gold(question)):
                tally.add("left_out_answer_in_no_window", f"id {example.id}")
            elif self._spec.windowing.joined:
                kept.append(self._joined_for_training(example, cut, tally))
            else:
                kept.append(cut)
        return kept + [[window] for window in stretches.merged(linked)]


def _places(question: Question) -> list[Range]:
    return [gold.pieces for gold in question.gold]


def _gold(example: Example, passage: Passage, tally: Tally) -> Iterator[Gold]:
    for answer in example.answers or ():
        if answer.start is None:
            continue
        characters = answer.start, answer.start + len(answer.text)
        if pieces := passage.pieces_of(characters):
            if passage.characters_of(pieces) != characters:
                tally.add("answers_widened_to_whole_pieces")
            yield Gold(answer.text, pieces)
