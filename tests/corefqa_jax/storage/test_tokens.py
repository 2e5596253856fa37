"""Tokenising and windows, with RoBERTa's own vocabulary."""

import dataclasses

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from corefqa_jax.core.batching import windows as core_windows
from corefqa_jax.core.readers import span
from corefqa_jax.storage import pretrained, tokens
from data_prep import InputError
from data_prep.common.tally import Tally
from data_prep.example import QASet
from tests.helpers import TINYROBERTA, example, model_parts, windows_of


@pytest.fixture(scope="module")
def roberta():
    return model_parts("span", TINYROBERTA)[1]


@pytest.fixture(scope="module")
def vocabulary():
    return tokenizers.Tokenizer.from_str(pretrained.describe(TINYROBERTA).tokenizer)


def labelled(tokenizer, passage, answer):
    tally = Tally()
    question = tokenizer.windows(QASet("", (example(passage, answer),)), tally)[0][0].question
    first, after = question.gold[0].tokens
    return passage[slice(*question.passage.characters_of((first, after)))], after - first, tally.counts


@pytest.mark.parametrize("encoder", [TINYROBERTA, "google-bert/bert-base-cased", "FacebookAI/xlm-roberta-base"])
def test_a_window_is_what_transformers_makes(encoder):
    import transformers

    from corefqa_jax.core.batching import rows

    question, passage = "Who met Bo?", "Ada met Bo.  Café 東京, $5)."
    [[window]] = windows_of(model_parts("span", encoder)[1], example(passage, question=f" {question}\n"))
    expected = transformers.AutoTokenizer.from_pretrained(encoder)(question, passage)
    ours = rows.inputs([[window]], (1, len(window)))
    assert ours.ids[0].tolist() == expected["input_ids"]
    assert ours.types[0].tolist() == expected.get("token_type_ids", [0] * len(window))
    assert ours.in_passage[0].tolist() == [owner == 1 for owner in expected.sequence_ids()]


def test_labels_cover_whole_answers(roberta):
    assert labelled(roberta, "Ada met Bo.", "Bo") == ("Bo", 1, {})
    assert labelled(roberta, "Ada met Bo.", "Ada")[0] == "Ada"
    assert labelled(roberta, "Ada  met", "met") == ("met", 1, {})
    assert labelled(roberta, "See 東京 now", "東京") == ("東京", 5, {})
    assert labelled(roberta, "It cost $5).", "$5)") == ("$5).", 3, {"answers_widened_to_whole_pieces": 1})


def test_an_answer_at_the_start_with_a_prefix_space(vocabulary):
    spaced = tokenizers.Tokenizer.from_str(vocabulary.to_str())
    spaced.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer = tokens.Tokenizer(spaced.to_str(), model_parts("span", TINYROBERTA)[0])
    assert labelled(tokenizer, "Ada met Bo.", "Ada")[::2] == ("Ada", {})


def test_white_space_tokens_are_not_visible(roberta, vocabulary):
    passage = windows_of(roberta, example("Ada  met\n\nBo"))[0][0].question.passage
    assert {vocabulary.decode([i]).strip() for i in passage.ids[~passage.visible]} == {""}
    assert (~passage.visible).sum() >= 2


def test_literal_special_tokens_are_text(roberta):
    [[window]] = windows_of(roberta, example("a </s> b <pad> <s>", question="<mask>?"))
    assert window.question.passage.ids.min() > 3 and window.question.ids.max() < 50264


def test_a_saved_truncation_is_ignored(vocabulary):
    cutting = tokenizers.Tokenizer.from_str(vocabulary.to_str())
    cutting.enable_truncation(8)
    tokenizer = tokens.Tokenizer(cutting.to_str(), model_parts("span", TINYROBERTA)[0])
    assert len(windows_of(tokenizer, example("go" + " go" * 99))[0][0].question.passage) == 100


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(0, 400), st.integers(0, 20), st.integers(0, 39), st.integers(0, 40))
def test_every_token_lies_in_a_window(size, question, overlap, step):
    _, tokenizer = model_parts(length=64, max_question=20, overlap=overlap, step=step)
    [windows] = windows_of(tokenizer, example("x" * size, question="y" * question))
    assert {at for w in windows for at in range(w.start, w.end)} == set(range(size))
    assert all(len(w) == 64 and w.end < size for w in windows[:-1]) and len(windows[-1]) <= 64
    owners = core_windows.most_central(windows)
    assert all(windows[owner].holds((at, at + 1)) for at, owner in enumerate(owners))


def test_a_pair_takes_four_special_tokens():
    [windows] = windows_of(model_parts(length=384)[1], example("x" * 1000, question="y" * 20))
    assert [(w.start, w.end) for w in windows[:2]] == [(0, 360), (232, 592)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"length": 168, "step": 150}, "room for 100.*windows.step=150"),
        ({"length": 168, "overlap": 100}, "room for 100.*windows.overlap=100"),
        ({"length": 514}, "at most 512"),
    ],
)
def test_windows_that_would_lose_text_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        model_parts(**changes)


def test_a_long_question_is_cut_and_counted(roberta):
    tally = Tally()
    examples = example("Bo ran.", question="why " * 600), example("Bo ran.", question="")
    assert [len(w.question.ids) for [w] in roberta.windows(QASet("", examples), tally)] == [64, 0]
    assert tally.counts == {"questions_cut": 1}


@pytest.mark.parametrize("before", [0, 100, 200])
def test_a_long_query_keeps_its_marker(roberta, vocabulary, before):
    query = "so " * before + "<ref> she </ref>" + " so" * (200 - before)
    [[window]] = windows_of(roberta, example("Bo ran.", question=query))
    assert len(window.question.ids) == 64
    assert "<ref> she </ref>" in vocabulary.decode(window.question.ids.tolist())


def test_a_window_that_holds_part_of_an_answer_has_no_label():
    spec, tokenizer = model_parts("span", length=108, max_question=4, overlap=20)
    [windows] = windows_of(tokenizer, example("x" * 98 + "ANSWR" + "x" * 50, "ANSWR"))
    starts = [targets["start"].any(-1) for window in windows for targets in span.targets(spec, [window])]
    assert [np.flatnonzero(each).tolist() for each in starts] == [[], [7 + 18]]


def test_what_cannot_be_learnt_is_left_out_and_counted():
    spec, tokenizer = model_parts(length=108, max_question=4, overlap=2)
    passage = "x" * 95 + "STRADDLING" + "x" * 50 + "Bo"
    examples = example(passage, "STRADDLING"), example(passage, "Bo", ("Ada", None)), example(passage, "Bo")
    tally = Tally()
    assert len(tokenizer.training_windows(QASet("", examples), tally)) == 1
    assert tally.counts == {"left_out_answer_in_no_window": 1, "left_out_answer_not_in_passage": 1}
    assert len(tokenizer.training_windows(QASet("", examples, "alternatives"), Tally())) == 2

    truncating = dataclasses.replace(spec, truncate=True)
    tally = Tally()
    tokenizer = tokens.Tokenizer(pretrained.describe("tiny").tokenizer, truncating)
    assert tokenizer.training_windows(QASet("", examples[2:]), tally) == []
    assert tally.counts == {"passages_truncated": 1, "left_out_answer_in_no_window": 1}


def test_answers_are_read_in_shorter_windows_than_training_where_that_is_asked():
    spec, _ = model_parts(joined=True)
    spec = dataclasses.replace(spec, decoding=dataclasses.replace(spec.decoding, window_length=384))
    tokenizer = tokens.Tokenizer(pretrained.describe("tiny").tokenizer, spec)
    asked = QASet("set", (example("x " * 400 + "Bo", "Bo"),))
    (answered,), (trained,) = tokenizer.windows(asked, Tally()), tokenizer.training_windows(asked, Tally())
    assert (set(map(len, answered)), set(map(len, trained))) == ({384}, {512})
    assert answered[-1].end == trained[-1].end == 802


@pytest.mark.parametrize(("max_question", "kept"), [(0, 252), (64, 64)])
def test_a_long_question_keeps_its_end_and_by_default_half_a_window(max_question, kept):
    _, tokenizer = model_parts(max_question=max_question)
    question = "Some background. " * 20 + "Who left?"
    [[long], [own_end]] = windows_of(tokenizer, *(example("Bo left.", question=q) for q in (question, "Who left?")))
    assert len(long.question.ids) == kept and long.question.ids[-9:].tolist() == own_end.question.ids[-9:].tolist()
