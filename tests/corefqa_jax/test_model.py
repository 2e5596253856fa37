"""The public model, under a user's own jit, grad and mesh."""

import functools

import jax
import pytest

import corefqa_jax
from corefqa_jax.core.batching import segments
from corefqa_jax.model import FlaxModel
from data_prep import InputError
from data_prep.datasets import corpora
from tests import helpers
from tests.corefqa_jax.own_mesh import EXAMPLES


@pytest.fixture(scope="module")
def reader(tiny_run):
    return corefqa_jax.model.load(tiny_run)


@pytest.mark.parametrize("rows", [1, 3])
def test_an_epoch_has_each_question_once_in_batches_of_one_shape(reader, rows):
    def epoch(seed):
        return list(reader.batches(EXAMPLES["tase"], rows, seed))

    batches = epoch(0)
    assert {batch.rows.ids.shape for batch in batches} == {(rows, 192)}
    assert sum(segments.Questions(batch.rows).counted.sum() for batch in batches) == 12
    ids, again, other = ([batch.rows.ids.tolist() for batch in each] for each in (batches, epoch(0), epoch(1)))
    assert ids == again != other


def test_a_readers_decoder_gives_the_answers_that_its_run_stored(reader, tiny_run):
    logits_of = functools.partial(jax.jit(FlaxModel.apply), reader, reader.params)
    answers = reader.decode(EXAMPLES["tase"], logits_of, rows=3)
    stored = helpers.read_lines(tiny_run / "eval/test/rows.jsonl")
    assert [[(span.start, span.end) for span in answer] for answer in answers] == [
        [(span["start"], span["end"]) for span in row["answers"]] for row in stored
    ]


def test_a_resolvers_decoder_gives_the_clusters_of_the_model_with_those_weights():
    model = corefqa_jax.model.load(helpers.tiny_config("layers=1", reader="resolver"))
    # Untrained, it proposes next to no mentions.
    params = model.params | {"heads.mention.bias": model.params["heads.mention.bias"] + 0.1}
    found = model.decode(EXAMPLES["resolver"], lambda batch: model.apply(params, batch))
    texts = [document.text for document in corpora.read(EXAMPLES["resolver"])]
    expected = [[list(c.mentions) for c in own] for own in model.with_params(params).clusterings(texts)]
    assert found == expected and any(found)


def test_bad_input_gets_a_message(reader):
    with pytest.raises(InputError, match="rows must be at least 1"):
        next(reader.batches(EXAMPLES["tase"], rows=0))
    with pytest.raises(InputError, match="has no answers"):
        next(reader.batches([{"question": "Who?", "context": "Ada"}]))


@pytest.mark.parametrize(
    ("task", "axis_type"),
    [
        ("tase", "Explicit"),
        pytest.param("tase", "Auto", marks=pytest.mark.slow),
        pytest.param("resolver", "Explicit", marks=pytest.mark.slow),
    ],
)
def test_the_gradient_is_the_slope_and_the_same_on_a_mesh_of_the_users_own(task, axis_type):
    assert helpers.python("-m", "tests.corefqa_jax.own_mesh", task, axis_type, devices=4) == "Checked.\n"
