"""From examples to windows, with everything cut or left out counted."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers

from corefqa_jax.core import readers
from corefqa_jax.core.batching import windows
from corefqa_jax.core.batching.passage import Passage
from corefqa_jax.core.batching.windows import Gold, Question, Template, Window
from corefqa_jax.core.readers import occurrences
from corefqa_jax.core.readers.occurrences import MOST_OCCURRENCES
from corefqa_jax.core.recipe import ModelSpec, Windows
from data_prep.common.tally import Tally
from data_prep.common.unwrapping import Unwrapped
from data_prep.errors import InputError
from data_prep.example import ANAPHOR_CLOSE, ANAPHOR_OPEN, Example, QASet

_TEXTS_AT_ONCE = 1000  # An Encoding takes some 200 bytes a token, so they are not all held together.


@functools.lru_cache(maxsize=1)  # The ready model's two parts have one tokenizer.
def _parsed(tokenizer_json: str) -> tuple[tokenizers.Tokenizer, tokenizers.Encoding]:
    """The tokenizer, and a pair of texts with the special tokens that it would have added."""
    try:
        tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(f"The model's tokenizer.json cannot be read ({error}). Copy it again.") from error
    # A saved tokenizer remembers how it last truncated, and would cut passages in silence.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # A literal "</s>" in a passage is text.
    pair = tokenizer.encode("a", "b")
    # It would also trim offsets, and with a prefix space can trim a passage's first letter. Passage trims them.
    tokenizer.post_processor = tokenizers.processors.Sequence([])
    return tokenizer, pair


class Tokenizer:
    """An encoder's own tokenizer, applied to each whole passage once."""

    def __init__(self, tokenizer_json: str, spec: ModelSpec, row_length: int = 0) -> None:
        """A `row_length` takes the place of the spec's, for the windows that are answered."""
        self._spec = spec
        self._answering = dataclasses.replace(spec.answer_windows, length=row_length or spec.answer_windows.length)
        self._tokenizer, pair = _parsed(tokenizer_json)
        self.template = self._find_template(pair)
        windows.check(spec.windows, self.template, spec.architecture.max_length)
        windows.check(spec.answer_windows, self.template, spec.architecture.max_length, "decoding.window_length")
        if self._tokenizer.get_vocab_size() > spec.architecture.vocabulary:
            raise InputError(
                f"The tokenizer has {self._tokenizer.get_vocab_size()} tokens, but the encoder has embeddings for "
                f"{spec.architecture.vocabulary}. Use the tokenizer that the encoder was trained with."
            )

    def with_spec(self, spec: ModelSpec) -> "Tokenizer":
        """For a spec that differs only in how training cuts its windows."""
        other = copy.copy(self)
        other._spec = spec
        return other

    def _find_template(self, pair: tokenizers.Encoding) -> Template:
        first, second = ([at for at, owner in enumerate(pair.sequence_ids) if owner == side] for side in (0, 1))
        if first[0] == 0:
            raise InputError("The tokenizer puts no special token before a question, and the readers need one.")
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

    def passages(self, texts: Sequence[str], unwrap: bool) -> dict[str, Passage]:
        """`unwrap` takes line wrapping out, as plain files need. Otherwise they are read as transformers would."""
        texts = list(dict.fromkeys(texts))
        if not unwrap:
            encoded = zip(texts, self._encode(texts), strict=True)
            return {text: Passage.from_offsets(text, each.ids, each.offsets) for text, each in encoded}
        plain = list(map(Unwrapped, texts))
        return {
            text: Passage.from_offsets(text, each.ids, [own.original(*token) for token in each.offsets])
            for text, own, each in zip(texts, plain, self._encode([own.text for own in plain]), strict=True)
        }

    def windows(self, qa_set: QASet, tally: Tally, unwrap: bool = False) -> list[list[Window]]:
        """Each example's windows, for answering it."""
        return self._windows(qa_set, self._answering, tally, unwrap)

    def _windows(self, qa_set: QASet, windowing: Windows, tally: Tally, unwrap: bool = False) -> list[list[Window]]:
        passages = self.passages([example.passage for example in qa_set], unwrap)
        questions = [example.question.strip() for example in qa_set]
        cut, alternatives = [], qa_set.answer_mode == "alternatives"
        for example, text, encoding in zip(qa_set, questions, self._encode(questions), strict=True):
            passage = passages[example.passage]
            ids = self._question_ids(text, encoding, windows.question_limit(windowing))
            if len(ids) < len(encoding):
                tally.add("questions_cut", f"id {example.id}: from {len(encoding)} tokens to {len(ids)}")
            gold = tuple(_gold(example, passage, tally))
            has_anaphor = example.anaphor is not None or ANAPHOR_OPEN in text
            question = Question(ids, passage, self.template, gold, alternatives, example.id, has_anaphor)
            cut.append(windows.cut(question, windowing, self._spec.truncate))
            if cut[-1][-1].end < len(passage):
                tally.add("passages_truncated")
        return cut

    def _is_read(self, gold: Gold, cut: Sequence[Window]) -> bool:
        if self._spec.windows.joined:
            return gold.tokens[1] <= cut[-1].end
        return any(window.holds(gold.tokens) for window in cut)

    def _joined_for_training(self, example: Example, cut: list[Window], tally: Tally) -> list[Window]:
        question, most = cut[0].question, self._spec.windows.most
        if len(cut) > most:
            tally.add("passages_trained_on_some_windows", f"id {example.id}: {most} of {len(cut)} (windows.most)")
            anaphor = question.passage.tokens_of(example.anaphor) if example.anaphor else None
            cut = windows.around_the_answer(cut, most, anaphor)
            read = [
                any(w.holds((end, end + 1)) for w in cut)
                for g in question.gold
                for end in (g.tokens[0], g.tokens[1] - 1)
            ]
            if not (question.alternatives or all(read)):
                tally.add("answers_partly_outside_those_windows", f"id {example.id}")
        # Counting substrings is far quicker than finding occurrences, and never gives fewer.
        might_overflow = sum(1 + example.passage.count(gold.text.strip()) for gold in question.gold) > MOST_OCCURRENCES
        if might_overflow and sum(len(part.marked + part.other) for part in occurrences.parts(cut)) > MOST_OCCURRENCES:
            tally.add(f"answers_learnt_at_{MOST_OCCURRENCES}_of_their_places", f"id {example.id}")
        return cut

    def training_windows(self, qa_set: QASet, tally: Tally, weights: Sequence[float] = ()) -> list[list[Window]]:
        """The windows of each example that can be learnt. The others would teach that there is no answer."""
        kept, cuts = [], self._windows(qa_set, self._spec.windows, tally)
        for example, unweighted, weight in zip(qa_set, cuts, weights or [1.0] * len(cuts), strict=True):
            question = dataclasses.replace(unweighted[0].question, weight=weight)
            cut = [Window(question, window.start, window.end) for window in unweighted]
            enough = any if question.alternatives else all
            found, trained = {gold.text for gold in question.gold}, readers.trained_gold(self._spec, question)
            if example.candidates and not example.answers:
                tally.add("left_out_no_candidate_is_right", f"id {example.id}")
            elif example.answers and not enough(text in found for text in example.answer_texts):
                tally.add("left_out_answer_not_in_passage", f"id {example.id}")
            elif example.answers and not enough(self._is_read(gold, cut) for gold in trained):
                tally.add("left_out_answer_in_no_window", f"id {example.id}")
            elif self._spec.windows.joined:
                kept.append(self._joined_for_training(example, cut, tally))
            else:
                kept.append(cut)
        return kept


def _gold(example: Example, passage: Passage, tally: Tally) -> Iterator[Gold]:
    for answer in example.answers or ():
        if answer.start is None:
            continue
        characters = answer.start, answer.start + len(answer.text)
        if tokens := passage.tokens_of(characters):
            if passage.characters_of(tokens) != characters:
                tally.add("answers_widened_to_whole_pieces")
            yield Gold(answer.text, tokens)
