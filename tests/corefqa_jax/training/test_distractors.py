import dataclasses
import random

import pytest

from corefqa_jax.training import distractors, run_plan, settings
from data_prep import InputError
from data_prep.common.tally import Tally
from data_prep.example import QASet
from tests import helpers

# The tiny encoder's pieces are bytes.
SPEC, TOKENIZER = helpers.model_parts(joined=True, length=256, overlap=32, most=3)


def stories(count):
    """Of 2 to 30 sentences. Each has a name of its own, which is the answer, and ends with a pronoun."""
    chance = random.Random(0)
    for number in range(count):
        name = f"Zoë{number:03}"
        sentences = [f"It rained {'très ' * chance.randrange(4)}hard." for _ in range(chance.randrange(1, 30))]
        sentences.insert(chance.randrange(len(sentences)), f"Then {name} came.")
        passage = " ".join([*sentences, "She left."])
        example = helpers.example(passage, name, id=str(number))
        yield dataclasses.replace(example, anaphor=(len(passage) - 9, len(passage) - 6), candidates=example.answers)


def added(*examples, seed=0):
    return distractors.added(QASet("set", examples), TOKENIZER, SPEC.windowing, seed)


def test_a_distractor_is_whole_sentences_of_another_passage_and_costs_no_window():
    plain = tuple(stories(120))
    distracted, sides = added(*plain), []
    cuts = (TOKENIZER.windows(QASet("set", tuple(each)), Tally(), training=True) for each in (plain, distracted))
    for old, new, old_cut, new_cut in zip(plain, distracted, *cuts, strict=True):
        assert len(new_cut) == len(old_cut)
        assert new.passage[slice(*new.anaphor)] == "She"
        assert new.passage[new.answers[0].start :].startswith(old.answers[0].text)
        assert new.candidates == new.answers
        if len(old_cut[0]) <= 128 or len(old_cut) > 3:
            assert new == old
        elif new != old:
            before, after = new.passage.split(old.passage)
            text = (before + after).strip()
            assert text.endswith(".") and old.answers[0].text not in text
            assert any(other.passage.startswith(text) for other in plain if other is not old)
            sides.append(bool(before))
    assert min(sides.count(True), sides.count(False)) > 20


def test_the_seed_alone_decides_the_distractors():
    plain = tuple(stories(30))
    assert added(*plain) == added(*plain) != added(*plain, seed=1)


def test_no_distractor_could_hold_an_answer():
    plain = tuple(stories(30))
    assert added(*plain).examples != plain
    one_answer = tuple(
        dataclasses.replace(each, answers=helpers.example(each.passage, "She").answers) for each in plain
    )
    unanswerable = tuple(dataclasses.replace(each, answers=()) for each in plain)
    assert (added(*one_answer).examples, added(*unanswerable).examples) == (one_answer, unanswerable)


def test_the_setting_reaches_the_feed_and_the_stages_identity(data_dir):
    configs = (helpers.tiny_config("data.train=test", f"distractors={each}") for each in (False, True))
    plans = [run_plan.build(settings.resolve(config), data_dir) for config in configs]
    feeds = (plan.feed(plan.stages[0]) for plan in plans)
    plain, distracted = ({w.question.passage.text for w in each.windows(range(each.steps))} for each in feeds)
    assert plain == {example.passage for example in plans[0].sets["test"]} != distracted
    assert plans[0].identities != plans[1].identities


@pytest.mark.parametrize("other", ["shared_layers=1", "windows.joined=False"])
def test_distractors_are_refused_where_they_would_slow_training(other):
    with pytest.raises(InputError, match="distractors needs"):
        settings.resolve(helpers.tiny_config("distractors=True", other))
