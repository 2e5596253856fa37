import json
import random

import pytest

import data_prep
from data_prep import Answer, Example, InputError
from data_prep.datasets import records
from data_prep.example import QASet
from tests import helpers

EXAMPLES = (
    Example("1", "Who?", " 🎻 Ida\r\nran\x00", (Answer("Ida", 3), Answer("Bo", None)), "doc", (8, 11), "0"),
    Example("1", "", "Bo ran.", ()),
    Example("東京", "Who?", "Bo ran.", None),
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_RECORDS_PER_SHARD", 2)
    records.write(QASet("", EXAMPLES, "alternatives"), "My-set", tmp_path)
    return tmp_path / "My-set" / "1.0.0"


def read(folder):
    return data_prep.read("My-set", data_dir=folder.parent.parent)


def test_records_read_back(folder):
    assert (read(folder).examples, read(folder).answer_mode) == (EXAMPLES, "alternatives")


def test_tensorflow_and_tfds_read_the_records(folder):
    script = """
import glob, json, sys
import tensorflow as tf, tensorflow_datasets as tfds
raw = tf.data.TFRecordDataset(sorted(glob.glob(sys.argv[1] + "/*.tfrecord-*")))
ids = [tf.io.parse_single_example(r, {"id": tf.io.FixedLenFeature([], tf.string)})["id"].numpy() for r in raw]
rows = tfds.as_numpy(tfds.builder_from_directory(sys.argv[1]).as_dataset(split="train"))
rows = sorted([r["context"], r["answers"]["text"].tolist(), r["answers"]["answer_start"].tolist(),
               bool(r["labelled"]), r["anaphor"].tolist()] for r in rows)
print(json.dumps([ids, rows], default=bytes.decode))
"""
    ids, rows = json.loads(helpers.python("-c", script, folder))
    assert ids == ["1", "1", "東京"]
    assert rows == [
        [EXAMPLES[0].passage, ["Ida", "Bo"], [3, -1], True, [8, 11]],
        ["Bo ran.", [], [], False, []],
        ["Bo ran.", [], [], True, []],
    ]


def test_records_load_neither_tensorflow_nor_jax_nor_ask_the_cloud(tmp_path):
    script = """
import sys, data_prep
data_prep.prepare(sys.argv[1], "a", data_dir=sys.argv[2])
data_prep.read("a", data_dir=sys.argv[2])
from tensorflow_datasets.core.utils import gcs_utils
print("tensorflow" in sys.modules, "jax" in sys.modules, gcs_utils._is_gcs_disabled)
"""
    assert helpers.python("-c", script, helpers.SAMPLES / "questions-test.json", tmp_path) == "False False True\n"


def test_any_flipped_bit_or_cut_names_the_shard(folder):
    shard = min(folder.glob("*.tfrecord-*"))
    whole = shard.read_bytes()
    generator = random.Random(0)
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << generator.randrange(8)]) + whole[at + 1 :]
        for content, problem in ((flipped, "damaged"), (whole[:at], "cut off")):
            shard.write_bytes(content)
            with pytest.raises(InputError, match=f"{shard.name}.*{problem}"):
                read(folder)


def test_a_lost_or_swapped_shard_is_noticed(folder, tmp_path):
    records.write(QASet("", EXAMPLES[1:]), "other", tmp_path)
    shard = min(folder.glob("*.tfrecord-*"))
    shard.write_bytes(next(tmp_path.glob("other/*/*.tfrecord-*")).read_bytes())
    with pytest.raises(InputError, match="not those that"):
        read(folder)
    shard.unlink()
    with pytest.raises(InputError, match=shard.name):
        read(folder)


def test_rewriting_leaves_no_old_shard(folder, tmp_path):
    records.write(QASet("", EXAMPLES[:1]), "My-set", tmp_path, replace=True)
    assert [p.name for p in folder.glob("*.tfrecord-*")] == ["my_set-train.tfrecord-00000-of-00001"]
    assert [p.name for p in tmp_path.iterdir()] == ["My-set"]


def test_a_failed_write_keeps_the_old_set(folder, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(records, "_write_tfds_metadata", full)
    with pytest.raises(InputError, match="No space left"):
        records.write(QASet("", EXAMPLES[:1]), "My-set", tmp_path, replace=True)
    assert read(folder).examples == EXAMPLES
    assert [p.name for p in tmp_path.iterdir()] == ["My-set"]


def test_a_users_own_folder_is_not_replaced(tmp_path):
    data_prep.prepare(helpers.SAMPLES / "questions-test.json", "mine", data_dir=tmp_path)
    source = helpers.write_qa(tmp_path / "mine" / "a.json", ("Bo ran.", helpers.qa("1", "Bo")))
    with pytest.raises(InputError, match=r"holds a\.json, which corefqa did not write"):
        data_prep.prepare(source, "mine", data_dir=tmp_path)
    assert source.exists()


@pytest.mark.parametrize("name", ["../up", "a b", "", "a.json", "1st"])
def test_bad_names_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot name a set"):
        data_prep.prepare(helpers.SAMPLES / "questions-test.json", name, data_dir=tmp_path)


def test_a_later_format_is_refused(folder):
    path = folder / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        read(folder)


@pytest.mark.parametrize("change", [{"notes": 3}, {"provenance": None}, {"shards": []}, {"answer_mode": 1}])
def test_damaged_metadata_is_refused(folder, change):
    path = folder / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match="Prepare the set again"):
        read(folder)


def test_a_missing_set_lists_those_present(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("COREFQA_DATA", str(tmp_path))
    with pytest.raises(InputError, match="which holds My-set"):
        data_prep.read("myset")


def test_a_mistyped_answer_mode_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="not 'alternative'"):
        data_prep.read("My-set", data_dir=tmp_path, answers="alternative")
