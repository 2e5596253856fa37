import dataclasses
import json
import shutil
import types

import jax
import numpy as np
import pytest
import torch

import corefqa_jax
import data_prep
from corefqa_jax.configs import base
from corefqa_jax.core import network
from corefqa_jax.inference import export
from corefqa_jax.reporting import results
from corefqa_jax.runtime import sharding
from corefqa_jax.training import feed, grid, loop, memory, run_plan, settings, teaching
from data_prep import InputError
from data_prep.common import passages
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
    taught = teaching.Teacher(school.teacher, plan.teacher["identity"], sharding.make_mesh((1, 1, 1))).read(windows)
    for window in windows:
        with torch.no_grad():
            expected = model(torch.tensor(window.ids()[None]), output_hidden_states=True)
        np.testing.assert_allclose(taught(window)["teacher_start"], expected.start_logits[0], atol=1e-4)
        np.testing.assert_allclose(taught(window)["teacher_end"], expected.end_logits[0], atol=1e-4)
        np.testing.assert_allclose(taught(window)["teacher_states"], expected.hidden_states[-1][0], atol=5e-3)
    real, planned = (
        feed.batch_of(plan.spec, [windows], (1, 1), taught=taught),
        memory.example_batch(plan.spec, (1, 1), True),
    )
    assert jax.tree.map(jax.typeof, real.targets) == jax.tree.map(jax.typeof, planned.targets)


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
    assert origin.training_passages == passages.fingerprints(train.passages | test.passages)
    assert origin.dev_checksum == test.checksum


def test_a_student_resumes_bit_identical_with_its_teacher_wherever_that_is_and_then_needs_none(
    school, data_dir, tmp_path
):
    teacher, moved, run = tmp_path / "teacher", tmp_path / "moved", tmp_path / "run"
    shutil.copytree(school.teacher, teacher)
    helpers.crash_at(3, school.config(f"teacher={teacher}"), run, data_dir)
    teacher.rename(moved)
    with pytest.raises(InputError, match="not a run folder"):
        corefqa_jax.train(school.config(f"teacher={teacher}"), run, data_dir=data_dir)
    for other, message in (school.student, "is another run than the one that it began with"), ("", "teacher was"):
        with pytest.raises(InputError, match=message):
            corefqa_jax.train(school.config(f"teacher={other}"), run, data_dir=data_dir)
    config = school.config(f"teacher={moved}")
    assert corefqa_jax.train(config, run, data_dir=data_dir)["resumed_from"] == 2
    assert same_weights(final_weights(run), final_weights(school.student))
    shutil.rmtree(moved)
    assert corefqa_jax.train(config, run, data_dir=data_dir)["resumed_from"] == 4
    assert corefqa_jax.load(run).origin == dataclasses.replace(corefqa_jax.load(school.student).origin, name=str(run))


def test_a_resumed_student_reads_the_same_updates_together(school, data_dir, tmp_path, monkeypatch):
    lots, read = [], teaching.Teacher.read
    monkeypatch.setattr(loop, "_CPU_READ_AHEAD", 3)
    monkeypatch.setattr(
        teaching.Teacher, "read", lambda self, ws: lots.append([w.question.example_id for w in ws]) or read(self, ws)
    )
    helpers.crash_at(3, school.config(), tmp_path, data_dir)
    assert corefqa_jax.train(school.config(), tmp_path, data_dir=data_dir)["resumed_from"] == 2
    assert lots[:2] == lots[2:] and len(lots[0]) > len(lots[1])
    assert [row["loss"] for row in log_of(tmp_path)] == pytest.approx(
        [row["loss"] for row in log_of(school.student)], rel=1e-3
    )


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, data_dir):
    """As at `medium`: TASE with adapters over frozen layers. Two seeds' teachers, each with a student of two stages."""
    folder, starts = tmp_path_factory.mktemp("adapted"), []

    def config(seed, *more, reader="tase"):
        return helpers.tiny_config(
            "frozen_layers=1", "adapter_rank=2", "max_steps=2", f"seed={seed}", *more, reader=reader
        )

    def student(seed, teacher):
        found = config(seed, f"teacher={teacher}", reader="tase,shared")
        found.stages = [base.stage("train"), base.stage("train")]
        return found

    for seed in (0, 1):
        corefqa_jax.train(config(seed), folder / f"teacher{seed}", data_dir=data_dir)
        with pytest.MonkeyPatch.context() as patch:
            helpers.before_update(patch, lambda state, _: starts.append(jax.tree.map(np.array, state.params)))
            corefqa_jax.train(student(seed, folder / f"teacher{seed}"), folder / f"students/{seed}", data_dir=data_dir)
    return types.SimpleNamespace(folder=folder, config=config, student=student, starts=starts)


@pytest.mark.slow
def test_only_the_first_stage_starts_from_the_teacher_and_every_stage_is_taught(adapted):
    teachers, first, second = final_weights(adapted.folder / "teacher0"), adapted.starts[0], adapted.starts[2]
    names = [name for name in first if name.endswith(".up")]
    assert names and all(first[n].any() and np.array_equal(first[n], teachers[n]) for n in names)
    assert not any(np.array_equal(second[name], teachers[name]) for name in names)
    assert all(name in helpers.read_lines(adapted.folder / "students/0/stage-2/metrics.jsonl")[0] for name in ADDED)


@pytest.mark.slow
def test_a_report_pools_students_whose_teachers_differ_in_their_seed_alone(adapted, school):
    first, second, other = results.find([adapted.folder / "students", school.student])[0]
    assert first.experiment == second.experiment and first.experiment["teacher"] != other.experiment["teacher"]
    assert "distilled from a run that was trained on test" in other.departures


@pytest.mark.slow
def test_a_stages_identity_follows_what_the_teacher_would_teach_and_not_its_path(adapted, data_dir, tmp_path):
    def identity(teacher):
        return plan_of(adapted.student(0, teacher), data_dir).identities[0]

    shutil.copytree(adapted.folder / "teacher0", tmp_path / "copy")
    assert identity(adapted.folder / "teacher0") == identity(tmp_path / "copy") != identity("")
    corefqa_jax.train(adapted.config(0, "decoding.window_length=128"), tmp_path / "copy", data_dir=data_dir)
    assert identity(adapted.folder / "teacher0") != identity(tmp_path / "copy")


@pytest.mark.slow
def test_a_dry_run_checks_the_teacher_and_shares_no_stage_with_a_run_without_it(adapted, data_dir, tmp_path):
    runs = {"taught": adapted.student(0, adapted.folder / "teacher0"), "alone": adapted.student(0, "")}
    assert not any(s["shared_with"] for run in grid.dry_run(runs, tmp_path, data_dir)["runs"] for s in run["stages"])
    with pytest.raises(InputError, match="its seed, from which `tiny` is drawn, is 1"):
        grid.dry_run({"run": adapted.student(0, adapted.folder / "teacher1")}, tmp_path, data_dir)


def test_a_teacher_with_other_frozen_layers_is_a_warning_if_fewer_and_an_error_if_more(
    school, data_dir, tmp_path, caplog
):
    assert plan_of(school.config(), data_dir).teacher and "--config.frozen_layers=1 would hand on all" in caplog.text
    frozen = school.config("teacher=", "frozen_layers=2", "max_steps=1", reader="span")
    corefqa_jax.train(frozen, tmp_path / "teacher", data_dir=data_dir)
    with pytest.raises(InputError, match="it has 2 frozen layers, and this run only 1"):
        corefqa_jax.train(school.config(f"teacher={tmp_path}/teacher"), tmp_path / "run", data_dir=data_dir)


def test_a_teacher_from_other_weights_of_the_same_shape_is_refused(school, data_dir, tmp_path):
    helpers.save_torch_model(tmp_path / "encoder", num_hidden_layers=3, initializer_range=0.2)
    with pytest.raises(InputError, match="started from other weights"):
        corefqa_jax.train(school.config(f"encoder={tmp_path}/encoder"), tmp_path / "run", data_dir=data_dir)


@pytest.mark.parametrize(
    ("variant", "override", "message"),
    [
        ("span", "seed=0", "with shared layers and joined windows"),
        ("linker,shared", "seed=0", "for a tase or span reader"),
        ("span,shared", "windows.joined=False", "joined windows"),
        ("tase,shared", "seed=0", "its reader is span, not tase"),
        ("span,shared", "adapter_rank=2", "its adapter_rank is 0, not 2"),
        ("span,shared", "encoder=tiny", "it has another encoder"),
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
