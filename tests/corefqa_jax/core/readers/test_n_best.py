import itertools

import numpy as np
import pytest
from scipy.special import softmax

from corefqa_jax.core.readers import n_best
from tests.helpers import example, model_parts, windows_of

SPEC, TOKENIZER = model_parts(joined=True)
PASSAGE = "a,b,a,c"


def random_logits(window, seed):
    generator = np.random.default_rng(seed)
    shapes = {"start": (), "end": (), "tags": (2,), "head": (2,)}
    return {name: 2 * generator.normal(size=(len(window), *shape)) for name, shape in shapes.items()}


@pytest.mark.parametrize("seed", range(8))
def test_an_answers_probability_is_a_sum_over_spans_and_taggings(seed):
    [cut] = windows_of(TOKENIZER, example(PASSAGE))
    logits, inside = random_logits(cut[0], seed), cut[0].passage_slice
    start, end = (softmax(np.append(logits[side][inside], logits[side][0])) for side in ("start", "end"))
    tags, (of_span, of_tags) = softmax(logits["tags"][inside], -1), softmax(logits["head"][0])

    def occurrences(text):
        return [set(range(at, at + len(text))) for at in range(len(PASSAGE)) if PASSAGE.startswith(text, at)]

    chosen, found = n_best.weighed(SPEC, cut, [logits], True, 100)
    assert found[0][0] == chosen.spans and len({frozenset(s.text for s in spans) for spans, _ in found}) == len(found)
    assert [p[0] for _, p in found[1:]] == sorted((p[0] for _, p in found[1:]), reverse=True)
    for spans, evidence in found:
        by_part = [occurrences(span.text) for span in spans]
        every = [token for own in by_part for tokens in own for token in tokens]
        if len(set(every)) < len(every):
            continue  # Occurrences that overlap are taken as independent.
        by_tags = 0.0
        for tagging in itertools.product((0, 1), repeat=len(PASSAGE)):
            tagged = set(np.flatnonzero(tagging))
            if tagged <= set(every) and all(any(tokens <= tagged for tokens in own) for own in by_part):
                by_tags += tags[range(len(PASSAGE)), tagging].prod()
        by_span = sum(start[min(tokens)] * end[max(tokens)] for tokens in by_part[0]) if len(spans) == 1 else 0.0
        by_span += start[-1] * end[-1] * (not spans)
        assert evidence == pytest.approx((of_span * by_span + of_tags * by_tags, by_tags, len(spans)))


def test_no_answer_is_among_the_n_best_only_where_the_model_may_abstain():
    [cut] = windows_of(TOKENIZER, example(PASSAGE))
    assert all(spans for spans, _ in n_best.weighed(SPEC, cut, [random_logits(cut[0], 0)], False, 100)[1])


@pytest.mark.parametrize("seed", range(20))
def test_the_n_best_are_whole_words_of_one_sentence_and_none_repeats_another(seed):
    passage = "Ada Reed met Bo. Then Ada saw the mill, and Cy."
    [cut] = windows_of(TOKENIZER, example(passage))
    logits = random_logits(cut[0], seed)
    logits["tags"][:, 0] += 6  # Or the answer would be every word.
    answers = [spans for spans, _ in n_best.weighed(SPEC, cut, [logits], False, 4)[1]]
    assert len(answers) > 1
    for span in itertools.chain(*answers[1:]):
        padded = f" {passage} "
        assert not padded[span.start : span.start + 2].isalpha() and not padded[span.end : span.end + 2].isalpha()
        assert ". " not in span.text and any(map(str.isalpha, span.text))
    for first, second in itertools.combinations([spans[0] for spans in answers if len(spans) == 1], 2):
        assert first.end <= second.start or second.end <= first.start
        assert {first.text, second.text} != {"Ada", "Ada Reed"}


def test_a_sure_reader_still_gives_the_next_person():
    passage = "Ada met Bo at the mill. Then Cy left, and Bram stayed."
    [cut] = windows_of(TOKENIZER, example(passage))
    logits = {name: np.zeros_like(each) for name, each in random_logits(cut[0], 0).items()}
    logits["head"][:, 0], logits["tags"][:, 0] = 99, 9
    for name, logit in (("Bram", 30), ("Cy", 4), ("Ada", 3)):
        at = cut[0].passage_slice.start + passage.index(name)
        logits["start"][at] = logits["end"][at + len(name) - 1] = logit
    found = n_best.weighed(SPEC, cut, [logits], False, 3)[1]
    assert [spans[0].text for spans, _ in found] == ["Bram", "Cy", "Ada"]
