import itertools
import re

import pytest

import corefqa_jax
from corefqa_jax.configs import base
from corefqa_jax.training import settings
from data_prep import InputError
from tests import helpers


def resolved(setup, *overrides):
    return settings.resolve(corefqa_jax.load_config(setup, overrides))


@pytest.mark.parametrize("size", ["large", "base"])
def test_the_papers_recipes(size):
    tase, span = resolved(f"baseline:tase,{size}"), resolved(f"baseline:span,{size}")
    assert tase["encoder"] == span["encoder"] == f"FacebookAI/roberta-{size}"
    common = {"datasets": ["quoref_train"], "epochs": 2, "max_steps": 0}
    assert tase["stages"] == [common | {"learning_rate": 5e-6, "batch_size": 12, "dev": "quoref_dev"}]
    assert span["stages"] == [common | {"learning_rate": 3e-5, "batch_size": 6, "dev": ""}]
    keys = ("name", "schedule", "warmup", "weight_decay", "clip")
    assert [tase["optimizer"][key] for key in keys] == ["bert_adam", "constant", 0, 0.01, 1]
    assert [span["optimizer"][key] for key in keys] == ["adamw", "linear", 0, 0, 1]
    assert (tase["batch_unit"], tase["windows"]["step"], tase["dtype"]) == ("questions", 0, "auto")
    assert (span["batch_unit"], span["windows"]["step"], span["decoding"]["max_answer"]) == ("windows", 128, 30)


@pytest.mark.parametrize("reader", ["tase", "span"])
def test_the_small_sizes(reader):
    small, tiny = resolved(f"baseline:{reader},small"), resolved(f"baseline:tiny,{reader}")
    assert (small["reader"], small["encoder"], small["data"]["dev"]) == (reader, "deepset/tinyroberta-squad2", "")
    assert (small["batch_size"], small["epochs"], tiny["batch_size"], tiny["encoder"]) == (8, 1, 8, "tiny")


def test_overrides_reach_every_stage_that_has_no_value_of_its_own(tmp_path):
    (tmp_path / "mine.py").write_text("""
from corefqa_jax.configs import base
def get_config(variant=""):
    config = base.get_config(variant)
    config.stages = [base.stage("a", "b", epochs=7), base.stage(config.data.get_ref("train"))]
    return config
""")
    found = resolved(f"{tmp_path}/mine.py:span", "epochs=3", "data.train=c,d", "stages[1].learning_rate=1e-4")
    assert [(s["datasets"], s["epochs"], s["learning_rate"]) for s in found["stages"]] == [
        (["a", "b"], 7, 3e-5),
        (["c", "d"], 3, 1e-4),
    ]
    assert found["setup"] == "mine"


@pytest.mark.parametrize(
    ("variant", "overrides", "joined"),
    [
        *((variant, [], True) for variant in ("tase,large", "tase,base", "span,medium", "span,small", "span,tiny")),
        *((variant, [], False) for variant in ("span,large", "span,base", "tase,published", "tase,small,published")),
        ("small", ["windows.step=128"], False),
        ("span,small", ["decoding.central_start=True"], False),
        ("small", ["batch_unit=windows"], False),
        ("large", ["windows.joined=False"], False),
    ],
)
def test_which_recipes_join_their_windows(variant, overrides, joined):
    assert resolved(f"baseline:{variant}", *overrides)["windows"]["joined"] is joined


def test_the_short_recipes_freeze_half_of_whatever_encoder_they_are_given():
    two_layers = helpers.model_parts()[0].architecture
    assert settings.model_spec(resolved("baseline:medium"), two_layers).frozen_layers == 1
    assert settings.model_spec(resolved("baseline:medium", "frozen_layers=0"), two_layers).frozen_layers == 0
    for override, message in (("frozen_layers=3", "has 2 layers"), ("frozen_layers=2", "no layer for adapters")):
        with pytest.raises(InputError, match=message):
            settings.model_spec(resolved("baseline:medium", override), two_layers)


def test_values_parse():
    found = resolved("baseline", "remat=False", "learning_rate=3e-5", "data.dev=mine", "data.eval=", "optimizer.clip=2")
    assert (found["remat"], found["learning_rate"], found["optimizer"]["clip"]) == (False, 3e-5, 2)
    assert (found["data"]["dev"], found["data"]["eval"]) == ("mine", "")


def test_another_training_set_empties_dev():
    assert resolved("baseline", "data.train=mine")["data"]["dev"] == ""
    config = corefqa_jax.load_config("baseline")
    config.data.train = "mine"
    assert (
        settings.resolve(config)["stages"][0] | {"datasets": ["mine"], "dev": ""}
        == settings.resolve(config)["stages"][0]
    )


@pytest.mark.parametrize(
    ("setup", "override", "message"),
    [
        ("baseline", "learning_rat=1e-5", "nearest is learning_rate"),
        ("baseline", "mesh.dat=2", "nearest is mesh.data"),
        ("baseline", "seed=abc", "seed=abc"),
        ("baseline", "seed", "seed"),
        ("baseline", "batch_size=0", "batch_size is 0"),
        ("baseline", "learning_rate=nan", "learning_rate is nan"),
        ("baseline", "dropout.hidden=1", "less than 1"),
        ("baseline", "dtype=fp16", "'float32', 'bfloat16' or 'auto'"),
        ("baseline", "data.train=", "names no set"),
        ("baseline", "stages[3].epochs=1", r"stages\[3\]"),
        ("baseline", "reader=zzz", "not one of tase, span, resolver"),
        ("baseline", "seed=99999999999999999999", "seed is"),
        ("baseline", "stages[0].datasets=(1,2)", "names of sets"),
        ("baseline:span", "windows.overlap=32", "windows.step=0"),
        ("baseline:span", "windows.joined=True", "set for reading window by window: windows.step"),
        ("baseline", "windows.most=0", "windows.most is 0"),
        ("baseline", "adapter_rank=-1", "adapter_rank is -1"),
        ("baseline", "head_loss=joint", "'marginal' or 'separate'"),
        ("baseline", "variant=small", "follows the setup"),
        ("baseline:huge", "seed=1", "'huge'"),
        ("baseline:tase,span", "seed=1", "both tase and span"),
        ("basline", "seed=1", "setups: .*baseline"),
    ],
)
def test_bad_settings_are_refused(setup, override, message):
    with pytest.raises(InputError, match=message):
        resolved(setup, override)


def test_a_fault_in_a_config_file_names_its_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from corefqa_jax.configs import base\ndef get_config():\n    c = base.get_config()\n    c.epoch = 1\n"
    )
    with pytest.raises(InputError, match=r"(?s)mine\.py, line 4.*epochs"):
        corefqa_jax.load_config(tmp_path / "mine.py")


@pytest.mark.parametrize(("reader", "size"), list(itertools.product(["tase", "span"], base.ENCODERS)))
def test_only_changes_that_have_no_effect_count_as_unused(reader, size):
    def unused(*overrides):
        config = settings.load_config(f"baseline:{reader},{size},published", overrides)
        return list(settings.unused(settings.resolve(config)))

    assert unused() == unused("watch_every=7", "data.watch=held") == []
    assert unused("watch_every=7", "windows.most=2") == ["windows.most", "watch_every"]
    expected = {"tase": ["decoding.central_start", "decoding.whole_words"], "span": ["tag_prior", "dropout.head"]}
    changes = "decoding.central_start=True", "decoding.whole_words=True", "tag_prior=0.3", "dropout.head=0.3"
    assert unused(*changes) == expected[reader]


@pytest.mark.parametrize("size", base.ENCODERS)
def test_a_readers_settings_are_unused_by_a_resolver(size):
    assert not settings.unused(resolved(f"resolver:{size}", "data.train=mine"))
    assert list(settings.unused(resolved(f"resolver:{size}", "data.train=mine", "tag_prior=0.3"))) == ["tag_prior"]


def test_slow_adapters_and_an_exports_dropped_heads_are_pointed_out(tmp_path):
    def warnings(size, *overrides):
        return " ".join(settings.warnings(resolved(f"baseline:tase,{size}", *overrides)))

    assert not any(map(warnings, base.ENCODERS))
    assert "learning rate is 5e-06" in warnings("large", "adapter_rank=16")
    assert not warnings("large", "adapter_rank=16", "optimizer.new_layer_factor=20", f"encoder={tmp_path}")
    (tmp_path / "heads.safetensors").touch()
    assert "heads start at random" in warnings("large", f"encoder={tmp_path}")


def test_the_advice_for_joining_the_papers_span_reader_is_enough():
    with pytest.raises(InputError, match=r"windows\.step, decoding\.central_start, batch_unit") as refused:
        resolved("baseline:span", "windows.joined=True")
    advice = re.findall(r"--config\.([\w.]+=\w+)", str(refused.value))
    assert resolved("baseline:span", "windows.joined=True", *advice)["windows"]["joined"]


def test_one_set_is_watched():
    with pytest.raises(InputError, match="takes one set"):
        resolved("baseline", "data.watch=a,b")
