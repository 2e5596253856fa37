import gzip
import io
import json
import random
import struct
import tarfile
import zipfile

import pytest

import corefqa_jax
import data_prep
from data_prep import InputError
from data_prep.common import limits
from data_prep.common.locations import Path
from data_prep.coref import corpus
from data_prep.datasets import tfrecord
from data_prep.parsing import inputs
from tests import layouts
from tests.helpers import qa, write_qa

ROW = {"id": "q", "question": "Who?", "context": "Bo ran.", "answers": ["Bo"]}


@pytest.fixture(params=["qa", "corpus", "predictions"])
def read(request, tmp_path):
    gold = write_qa(tmp_path / "gold.json", ("Bo", qa("q", "Bo")))
    readers = {
        "qa": data_prep.read,
        "corpus": lambda path: corpus.read([path]),
        "predictions": lambda path: corefqa_jax.score(gold, path),
    }

    def read(data):
        (tmp_path / "file").write_bytes(data)
        return readers[request.param](tmp_path / "file")

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_unpacked_size(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(InputError, match="file holds more than the limit of 1,000 bytes"):
        read(pack(b"\n" * 1001))
    with pytest.raises(InputError, match="is empty"):
        read(pack(b"\n" * 1000))


def test_the_length_of_a_line(read, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    with pytest.raises(InputError, match="line 2: it is longer than the limit of 1,000"):
        read(b"{}\n" + b" " * 1001 + b"\n{}")


def test_json_on_one_line_has_no_such_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    (tmp_path / "a").write_text(json.dumps([ROW] * 50) + "\n")
    assert len(data_prep.read(tmp_path / "a")) == 50


@pytest.mark.parametrize("depth", [limits.NESTING, 100_000])
def test_nesting(read, depth):
    with pytest.raises(InputError, match=r"nested too deeply\. The limit is 100"):
        read(b'{"question": "Who?", "clusters": ' + b"[" * depth + b"]" * depth + b"}")


def test_nesting_at_the_limit_is_read(tmp_path):
    (tmp_path / "a").write_text(json.dumps(ROW | {"more": json.loads("[" * 99 + "]" * 99)}))
    assert len(data_prep.read(tmp_path / "a")) == 1


def _zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.json", "{}")
    return stream.getvalue()


def _tarred():
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.json"))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,answer\nq,Zoë".encode("utf-16-le"), "not UTF-8"),
        ("id,answer\nq,Zoë and Andr".encode() + b"\xe9", "not UTF-8"),
        ("id,answer".encode("utf-16-le"), "not UTF-8"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "gzip file is damaged or cut off"),
        (_zipped(), "an archive or a workbook"),
        (_tarred(), "an archive or a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_a_small_parquet_file_that_unpacks_to_much(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(layouts.parquet([ROW | {"context": "Bo ran. " * 100}] * 1000))
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    assert (tmp_path / "a").stat().st_size < 10_000
    with pytest.raises(InputError, match="more than the limit"):
        data_prep.read(tmp_path / "a")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"context": "x" * 101}, "the passage has 101 characters"),
        ({"question": "x" * 101}, "the question has 101 characters"),
        ({"answers": ["Bo"] * 1001}, "it has more answers than the limit"),
    ],
)
def test_the_size_of_a_question(tmp_path, monkeypatch, change, message):
    monkeypatch.setattr(limits, "TEXT_CHARACTERS", 100)
    (tmp_path / "a").write_text(json.dumps(ROW | change))
    with pytest.raises(InputError, match=f"id q: {message}"):
        data_prep.read(tmp_path / "a")


def test_a_cell_may_hold_a_novel(tmp_path):
    (tmp_path / "a").write_bytes(
        layouts.table([["question", "context", "answer"], ["Who?", "So,\n" * 10**5 + "Bo", "Bo"]])
    )
    assert data_prep.read(tmp_path / "a")[0].answers[0].start == 400_000


def test_a_record_past_the_limit_is_neither_written_nor_read(tmp_path, monkeypatch):
    length = struct.pack("<Q", limits.RECORD_BYTES + 1)
    (tmp_path / "shard").write_bytes(length + tfrecord._masked_crc(length))
    with pytest.raises(InputError, match="the limit is 100,000,000"):
        list(tfrecord.read(Path(tmp_path / "shard")))
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    with pytest.raises(InputError, match="id q: its record would have"):
        data_prep.prepare(write_qa(tmp_path / "a", ("Bo ran.", qa("q", "Bo"))), "a", data_dir=tmp_path / "sets")
    assert not list((tmp_path / "sets").iterdir())


def test_a_damaged_gzip_file_is_read_as_the_standard_library_reads_it_or_refused(tmp_path):
    rng, packed = random.Random(0), gzip.compress(b"Who ran? Bo ran.\n" * 40, mtime=0) * 2
    refused = 0
    for _ in range(2000):
        data = bytearray(packed[: rng.choice([None, rng.randrange(3, len(packed))])])
        data[rng.randrange(2, len(data))] = rng.randrange(256)
        (tmp_path / "a").write_bytes(data)
        try:
            assert inputs.unpacked(tmp_path / "a") == gzip.decompress(data)
        except InputError:
            refused += 1
    assert 0 < refused < 2000
