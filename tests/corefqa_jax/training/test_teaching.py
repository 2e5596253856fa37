import json
import shutil
import types

import jax
import numpy as np
import pytest
import torch

import corefqa_jax
import data_prep
from corefqa_jax.core import network
from corefqa_jax.inference import export
from corefqa_jax.runtime import sharding
from corefqa_jax.training import run_plan, settings, teaching
from data_prep import InputError
from tests import helpers
from tests.helpers import final_weights, same_weights

ADDED = "teacher_answer_loss", "teacher_state_loss"


@pytest.fixture(scope="module")
def school(tmp_path_factory, data_dir):
    """A teacher all of whose layers learnt, from `test`; and its student, which learns the upper two from `train`."""
    folder = tmp_path_factory.mktemp("school")
    helpers.save_torch_model(folder / "encoder", num_hidden_layers=3)
    both = f"encoder={folder}/encoder", "max_steps=4", "checkpoint_every=2", "dropout.hidden=0"
    teachers = helpers.tiny_config(*both, "data.train=test", "data.dev=test", reader="span")
    corefqa_jax.train(teachers, folder / "teacher", data_dir=data_dir)
    overrides = *both, f"teacher={folder}/teacher"

    def config(*more, reader="span,shared"):
        return helpers.tiny_config(*overrides, *more, reader=reader)

    starts = []
    with pytest.MonkeyPatch.context() as patch:
        helpers.before_update(patch, lambda state, _: starts.append(jax.tree.map(np.array, state.params)))
        corefqa_jax.train(config(), folder / "student", data_dir=data_dir)
    places = {name: folder / name for name in ("teacher", "student")}
    return types.SimpleNamespace(config=config, overrides=overrides, start=starts[0], **places)


def plan_of(config, data_dir):
    return run_plan.build(settings.resolve(config), data_dir)


def log_of(run):
    return helpers.read_lines(run / "stage-1/metrics.jsonl")


def test_the_student_starts_as_the_teachers_upper_layers_and_heads_with_a_fitted_bridge(school):
    teachers = final_weights(school.teacher)
    upper = {name: w[1:] if name.startswith(network.LAYERS) else w for name, w in teachers.items()}
    inherited = {name: w for name, w in school.start.items() if name not in network.BRIDGE_WEIGHTS}
    assert same_weights(inherited, {name: upper[name] for name in inherited})
    assert all(school.start[name].any() for name in network.BRIDGE_WEIGHTS)


def test_the_targets_are_what_pytorch_makes_of_the_teacher(school, data_dir, tmp_path):
    import transformers

    export.export(school.teacher, tmp_path / "out")
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tmp_path / "out").eval()
    plan = plan_of(school.config(), data_dir)
    examples = helpers.example("Ada shut the door.", "Ada"), helpers.example("Bob sat, and Eve stood.", "Eve", id="r")
    windows = [window for (window,) in helpers.windows_of(plan.tokenizer, *examples)]
    taught = teaching.Teacher(school.teacher, plan.inheritance.identity, sharding.make_mesh((1, 1, 1))).read(windows)
    for window in windows:
        with torch.no_grad():
            expected = model(torch.tensor(window.ids()[None]), output_hidden_states=True)
        np.testing.assert_allclose(taught(window)["teacher_start"], expected.start_logits[0], atol=1e-4)
        np.testing.assert_allclose(taught(window)["teacher_end"], expected.end_logits[0], atol=1e-4)
        np.testing.assert_allclose(taught(window)["teacher_states"], expected.hidden_states[-1][0], atol=5e-3)


def test_the_teachers_losses_are_added_to_the_readers_own(school, data_dir, tmp_path, monkeypatch):
    helpers.before_update(monkeypatch, lambda state, _: state._replace(params=jax.device_put(school.start)))
    corefqa_jax.train(school.config("teacher=", "max_steps=1"), tmp_path, data_dir=data_dir)
    alone, taught = log_of(tmp_path)[0], log_of(school.student)[0]
    assert all(taught[name] > 0.01 and name not in alone for name in ADDED)
    assert taught["loss"] == pytest.approx(alone["loss"] + sum(taught[name] for name in ADDED), rel=1e-5)
    assert taught["gradient_norm"] != pytest.approx(alone["gradient_norm"], rel=0.01)


def test_a_student_is_flagged_on_what_its_teacher_has_seen(school, data_dir):
    origin, (train, test) = (
        corefqa_jax.load(school.student).origin,
        (data_prep.read(n, data_dir=data_dir) for n in ("train", "test")),
    )
    assert origin.training_passages == {*train.passage_marks(), *test.passage_marks()}
    assert origin.dev_checksum == test.checksum


def test_a_student_resumes_bit_identical_with_its_own_teacher_alone_and_then_needs_none(school, data_dir, tmp_path):
    teacher, run = tmp_path / "teacher", tmp_path / "run"
    shutil.copytree(school.teacher, teacher)
    config = school.config(f"teacher={teacher}")
    helpers.crash_at(3, config, run, data_dir)
    shutil.rmtree(teacher)
    with pytest.raises(InputError, match="not a run folder"):
        corefqa_jax.train(config, run, data_dir=data_dir)
    shutil.copytree(school.student, teacher)
    with pytest.raises(InputError, match="another run than the teacher that this one began with"):
        corefqa_jax.train(config, run, data_dir=data_dir)
    shutil.rmtree(teacher)
    shutil.copytree(school.teacher, teacher)
    assert corefqa_jax.train(config, run, data_dir=data_dir)["resumed_from"] == 2
    assert same_weights(final_weights(run), final_weights(school.student))
    shutil.rmtree(teacher)
    assert corefqa_jax.train(config, run, data_dir=data_dir)["resumed_from"] == 4
    assert (run / "passages.txt").read_text() == (school.student / "passages.txt").read_text()


def test_the_teacher_is_part_of_a_stages_identity_and_its_path_is_not(school, data_dir, tmp_path):
    shutil.copytree(school.teacher, tmp_path / "copy")
    own, moved, none = (
        plan_of(school.config(f"teacher={p}"), data_dir).identities for p in (school.teacher, tmp_path / "copy", "")
    )
    assert own == moved != none


@pytest.mark.parametrize(
    ("variant", "override", "message"),
    [
        ("span", "seed=0", "with shared layers and joined windows"),
        ("linker,shared", "seed=0", "for a tase or span reader"),
        ("span,shared", "windows.joined=False", "joined windows"),
        ("tase,shared", "seed=0", "its reader is span, not tase"),
        ("span,shared", "adapter_rank=2", "its adapter_rank is 0, not 2"),
        ("span,shared", "encoder=tiny", "started from another encoder"),
        ("span,shared", "windows.max_question=90", "max_question is 80, below 90"),
        ("span,shared", "teacher={student}", "has shared layers itself"),
        ("span,shared", "teacher={teacher}/../encoder", "not a run folder"),
    ],
)
def test_a_teacher_that_does_not_suit_is_refused_before_anything_is_written(
    school, data_dir, tmp_path, variant, override, message
):
    config = school.config(override.format(**vars(school)), reader=variant)
    with pytest.raises(InputError, match=message):
        corefqa_jax.train(config, tmp_path / "run", data_dir=data_dir)
    assert not (tmp_path / "run").exists()


def test_an_unfinished_teacher_is_refused(school, data_dir, tmp_path):
    shutil.copytree(school.teacher, tmp_path / "teacher", ignore=shutil.ignore_patterns("result.json"))
    with pytest.raises(InputError, match="is unfinished"):
        corefqa_jax.train(school.config(f"teacher={tmp_path}/teacher"), tmp_path / "run", data_dir=data_dir)


@pytest.mark.slow
def test_a_student_learns_alike_on_four_devices(school, data_dir, tmp_path):
    command = "train", "--config=baseline:span,tiny,shared", "--workdir", tmp_path, "--data-dir", data_dir, "--json"
    flags = helpers.tiny_flags(*school.overrides, "mesh.model=2")
    assert json.loads(helpers.python("-m", "corefqa_jax", *command, *flags, devices=4))["devices"] == 4
    for name in ("loss", *ADDED):
        assert [row[name] for row in log_of(tmp_path)] == pytest.approx(
            [row[name] for row in log_of(school.student)], rel=2e-3
        )
