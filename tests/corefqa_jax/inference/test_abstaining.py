import dataclasses

import numpy as np
import pytest

import corefqa_jax
from corefqa_jax.cli import display
from corefqa_jax.inference.model import Model
from data_prep import InputError

PASSAGE = "Ada met Bo at the mill."


@pytest.fixture
def doubting(tiny_run, monkeypatch):
    """A model that finds no answer to anything."""

    def outputs(_, windows):
        for window in windows:
            first, two = 30.0 * (np.arange(len(window)) == 0), np.tile([9.0, 0.0], (len(window), 1))
            yield window, {"start": first, "end": first, "tags": two, "head": two}

    monkeypatch.setattr(Model, "outputs", outputs)
    return corefqa_jax.load(tiny_run)


@pytest.mark.parametrize("other_answer", [["Bo"], []])
@pytest.mark.parametrize(
    ("has_learnt", "flags", "declined", "decided_by"),
    [
        (True, {}, 2, "model"),
        (False, {}, 0, "model"),
        (True, {"always": True}, 0, "flag"),
        (False, {"may_abstain": True}, 2, "flag"),
    ],
)
def test_no_answer_depends_on_another_questions_gold(doubting, other_answer, has_learnt, flags, declined, decided_by):
    model = dataclasses.replace(doubting, origin=dataclasses.replace(doubting.origin, abstains=has_learnt))
    rows = [
        {"question": q, "context": PASSAGE, "answers": a} for q, a in (("Who met Bo?", ["Ada"]), ("Who?", other_answer))
    ]
    found = corefqa_jax.evaluate(model, rows, **flags)["sets"]["examples"]
    assert (found["declined"], found["may_abstain"], found["abstention_decided_by"]) == (
        declined,
        bool(declined),
        decided_by,
    )
    assert ('"No answer" was allowed' in display.scores(found)) == bool(declined)


def test_both_flags_together_are_refused(doubting):
    with pytest.raises(InputError, match="not both"):
        corefqa_jax.evaluate(doubting, [{"question": "Who?", "context": PASSAGE}], always=True, may_abstain=True)
