import dataclasses

import numpy as np

import data_prep
from corefqa_jax.core.batching import rotation
from data_prep.common.tally import Tally
from data_prep.example import QASet
from tests import helpers

PASSAGE = " ".join(f"Then Dr. Name{number} left the room." for number in range(10))


def test_answers_move_with_their_text_which_is_all_kept():
    for example in data_prep.read(helpers.SAMPLES / "questions-train.json"):
        moved = rotation.rotated(example, 1.0, example.id)
        assert moved.passage != example.passage and sorted(moved.passage) == sorted(example.passage)
        assert moved.answer_texts == example.answer_texts
        assert all(moved.passage.startswith(answer.text, answer.start) for answer in moved.answers)


def test_a_share_of_early_answers_is_spread_over_the_passage():
    example = helpers.example(PASSAGE, "Dr. Name0")
    moved = [rotation.rotated(example, 0.7, str(seed)) for seed in range(1000)]
    assert all(each.passage.startswith("Then") for each in moved)
    counts = np.bincount([each.answers[0].start * 10 // len(PASSAGE) for each in moved])
    assert 260 < counts[0] < 340 and counts[1:].min() > 50


def test_an_answer_is_never_cut_and_an_anaphor_keeps_its_order():
    across = helpers.example("Bo sat still. Then he left.", "still. Then")
    marked = dataclasses.replace(helpers.example(PASSAGE, "Name0"), anaphor=(0, 4))
    assert all(rotation.rotated(each, 1.0, "") is each for each in (across, marked))


def test_training_alone_rotates_and_shared_layers_get_one_rotation_a_passage():
    asked = QASet("set", tuple(helpers.example(PASSAGE, "Name0", id=str(number)) for number in range(20)))

    def passages(windows):
        return {cut[0].question.passage.text for cut in windows}

    own, shared = (helpers.model_parts(rotated=0.99, shared_layers=layers)[1] for layers in (0, 1))
    assert passages(own.windows(asked, Tally())) == {PASSAGE}
    assert len(passages(own.training_windows(asked, Tally()))) > 5
    assert len(passages(shared.training_windows(asked, Tally())) - {PASSAGE}) == 1
