"""The public model, under a user's own jit, grad and mesh."""

import functools
import sys
import types

import jax
import pytest

import corefqa_jax
from corefqa_jax.core.batching import segments
from corefqa_jax.core.readers import span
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
    for name, value in (("rows", 0), ("rows", 2.5), ("seed", -1)):
        with pytest.raises(InputError, match=f"{name} must be a whole number of at least"):
            next(reader.batches(EXAMPLES["tase"], **{name: value}))
    for load in (corefqa_jax.load, corefqa_jax.model.load):
        with pytest.raises(InputError, match="Give a model's name or folder"):
            load(reader)
    with pytest.raises(InputError, match="has no answers"):
        next(reader.batches([{"question": "Who?", "context": "Ada"}]))


def test_weights_that_are_not_the_models_are_refused(reader):
    batch, name = next(reader.batches(EXAMPLES["tase"])), "heads.span.end.bias"
    # In the order of the names, the start's weights would take the place of the end's.
    misnamed = {key.replace("span.end", "span.stop"): weight for key, weight in reader.params.items()}
    for params, message in (
        (misnamed, r"for heads\.span\.stop\.\w+, where this model has nothing"),
        ({key: weight for key, weight in reader.params.items() if key != name}, f"has nothing for {name}"),
        (reader.params | {name: reader.params[name][None]}, f"for {name}, where this model has"),
        (reader, "must be a dictionary"),
    ):
        for call in (reader.apply, reader.loss, lambda params, _: reader.with_params(params)):
            with pytest.raises(InputError, match=message):
                call(params, batch)


@pytest.fixture
def in_no_file(monkeypatch):
    """The span reader, as a user's own in a notebook."""
    module = types.ModuleType("notebook")
    vars(module).update({name: getattr(span, name) for name in ("Heads", "targets", "losses", "decode")})
    monkeypatch.setitem(sys.modules, "notebook", module)
    return module, helpers.tiny_config("layers=1", "reader=notebook")


def test_losses_of_another_form_are_refused(in_no_file):
    module, config = in_no_file
    model = corefqa_jax.model.load(config)
    batch = next(model.batches(EXAMPLES["tase"]))
    for spoilt in (lambda loss: {"loss": loss.sum()}, lambda loss: {"mine": loss}, lambda loss: loss):
        module.losses = lambda *arguments, spoilt=spoilt: spoilt(span.losses(*arguments)["loss"])
        with pytest.raises(InputError, match=r"must give a dictionary with `loss`, each \(4, 16\)"):
            model.loss(model.params, batch)


def test_a_run_needs_its_reader_in_a_file(in_no_file, data_dir, tmp_path):
    with pytest.raises(InputError, match="notebook is in no file"):
        corefqa_jax.train(in_no_file[1], tmp_path / "run", data_dir=data_dir)
    assert not (tmp_path / "run").exists()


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
