"""Prepared sets by name: TFRecords of `tf.train.Example`, with TFDS metadata beside them.

TFDS is imported inside functions because it takes a second to load, and most commands never need it.
"""

import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from data_prep.common import limits, locations, reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.coref.annotated import Corpus
from data_prep.datasets import tfrecord
from data_prep.errors import InputError
from data_prep.example import Answer, Example, QASet, WrittenSet

FORMAT_VERSION = 3
"""Version 2 has no other answers, and version 1 no candidates either."""
QUESTIONS, DOCUMENTS = "questions", "documents"
_TFDS_VERSION = "1.0.0"
_METADATA = f"{_TFDS_VERSION}/metadata.json"
_RECORDS_PER_SHARD = 20_000
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")

_Item = TypeVar("_Item")
_Set = TypeVar("_Set", QASet, Corpus)


def root(data_dir: PathLike | None) -> Path:
    folder = data_dir or os.environ.get("COREFQA_DATA") or "data"
    return locations.absolute(folder) if locations.is_remote(folder) else Path(folder).expanduser()


def exists(name: str, data_dir: PathLike | None) -> bool:
    return bool(_NAME.fullmatch(name)) and (root(data_dir) / name / _METADATA).exists()


def is_meant(name: str, data_dir: PathLike | None) -> bool:
    """Whether a name that could also be a file's stands for a prepared set."""
    if exists(name, data_dir) and locations.is_file(name):
        raise InputError(f"{name} is both a file and a prepared set. Write ./{name} for the file, or rename it.")
    return exists(name, data_dir)


def _metadata(name: str, data_dir: PathLike | None) -> dict[str, Any]:
    return reading.read_versioned(root(data_dir) / name / _METADATA, FORMAT_VERSION)


def holds(name: str, data_dir: PathLike | None) -> str:
    """QUESTIONS or DOCUMENTS."""
    return _metadata(name, data_dir).get("holds", QUESTIONS)


def check_name(name: str, data_dir: PathLike | None) -> None:
    """Refuses, before any work, a name that a set cannot be written under."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a set. Start with a letter, then use letters, digits, _ and -.")
    writing.check_replaceable(root(data_dir) / name, "a prepared set")


def describe(data_dir: PathLike | None) -> str:
    """The data folder and the sets in it, for a message about one that is missing."""
    folder = root(data_dir)
    names = [p.name for p in locations.children(folder) if exists(p.name, folder)] if folder.is_dir() else []
    return f"{folder} (which holds {', '.join(names) or 'no sets'})"


def _features() -> Any:
    import numpy as np
    from tensorflow_datasets import features

    return features.FeaturesDict(
        {
            "id": features.Text(),
            "question": features.Text(),
            "context": features.Text(),
            "answers": features.Sequence({"text": features.Text(), "answer_start": np.int32}),
            "labelled": np.bool_,
            "document": features.Text(),
            "anaphor": features.Sequence(np.int32),
            "original_id": features.Text(),
            "candidates": features.Sequence({"text": features.Text(), "start": np.int32}),
            "other_answers": features.Sequence(features.Text()),
        }
    )


def _message() -> Any:
    # TFDS's own encoder and decoder check every field in Python, and are some ten times slower.
    from tensorflow_datasets.proto import tf_example_pb2

    return tf_example_pb2.Example()


def serialize(
    texts: Mapping[str, Sequence[str]], numbers: Mapping[str, Sequence[int]], record_id: str, remedy: str
) -> bytes:
    """`remedy` is for a record that is too large."""
    message = _message()
    for key, strings in texts.items():
        message.features.feature[key].bytes_list.value.extend(string.encode() for string in strings)
    for key, values in numbers.items():
        message.features.feature[key].int64_list.value.extend(values)
    payload = message.SerializeToString(deterministic=True)
    if len(payload) > limits.RECORD_BYTES:
        raise InputError(
            f"id {record_id:.80}: its record would have {len(payload):,} bytes, and the limit is "
            f"{limits.RECORD_BYTES:,}. {remedy}"
        )
    return payload


class Record:
    """What `serialize` wrote. A feature that it lacks is empty."""

    def __init__(self, payload: bytes) -> None:
        message = _message()
        message.ParseFromString(payload)
        self._features = message.features.feature

    def texts(self, key: str) -> list[str]:
        return [value.decode() for value in self._features[key].bytes_list.value]

    def numbers(self, key: str) -> Sequence[int]:
        return self._features[key].int64_list.value


def _encode(example: Example) -> bytes:
    texts = {
        "id": [example.id],
        "question": [example.question],
        "context": [example.passage],
        "answers/text": example.answer_texts,
        "document": [example.document],
        "original_id": [example.original_id],
        "candidates/text": [each.text for each in example.candidates],
        "other_answers": [json.dumps(parts, ensure_ascii=False) for parts in example.other_answers],
    }
    numbers = {
        "answers/answer_start": [-1 if a.start is None else a.start for a in example.answers or ()],
        "labelled": [int(example.answers is not None)],
        "anaphor": list(example.anaphor or ()),
        "candidates/start": [each.start or 0 for each in example.candidates],
    }
    return serialize(texts, numbers, example.id, "Shorten its passage or its answers.")


def _decode(payload: bytes) -> Example:
    record = Record(payload)
    texts, numbers = record.texts, record.numbers
    spans = zip(texts("answers/text"), numbers("answers/answer_start"), strict=True)
    answers = tuple(Answer(text, None if start < 0 else start) for text, start in spans)
    anaphor = numbers("anaphor")
    return Example(
        id=texts("id")[0],
        question=texts("question")[0],
        passage=sys.intern(texts("context")[0]),  # One copy of a passage, however many questions it has.
        answers=answers if numbers("labelled")[0] else None,
        document=texts("document")[0],
        anaphor=(anaphor[0], anaphor[1]) if anaphor else None,
        original_id=texts("original_id")[0],
        candidates=tuple(map(Answer, texts("candidates/text"), numbers("candidates/start"))),
        other_answers=tuple(tuple(json.loads(parts)) for parts in texts("other_answers")),
    )


def _write_tfds_metadata(folder: Path, shards: dict[str, int], features: Any) -> None:
    import tensorflow_datasets as tfds

    size = sum((folder / shard).stat().length for shard in shards)
    split = tfds.core.SplitInfo(name="train", shard_lengths=list(shards.values()), num_bytes=size)
    with contextlib.redirect_stdout(io.StringIO()):  # It prints, and stdout is for results.
        tfds.folder_dataset.write_metadata(
            data_dir=folder, features=features, split_infos=[split], version=_TFDS_VERSION, check_data=False
        )


def check_unchanged(contents: QASet | Corpus, name: str, data_dir: PathLike | None) -> None:
    """Refuses to put other contents under the name of a set, since runs and results know it by its contents."""
    try:
        stored = reading.read_json(root(data_dir) / name / _METADATA)
    except InputError:  # There is no such set, or it is past reading.
        return
    if isinstance(stored, dict) and stored.get("checksum") != contents.checksum:
        raise InputError(
            f"{root(data_dir) / name} is a set with other contents. Choose another name, or pass --replace. "
            "A stopped run that trains on it could then not resume."
        )


def store(
    contents: QASet | Corpus,
    name: str,
    data_dir: PathLike | None,
    replace: bool,
    encode: Callable[[Any], bytes],
    features: Any,
    about: Mapping[str, Any],
) -> str:
    """Writes a record for each item, with `about` in the metadata. Returns the folder that TFDS opens."""
    check_name(name, data_dir)
    if not replace:
        check_unchanged(contents, name, data_dir)
    starts = range(0, len(contents), _RECORDS_PER_SHARD)
    tfds_name = name.lower().replace("-", "_")
    with writing.whole_folder(root(data_dir) / name, "a prepared set", last=_METADATA) as draft:
        folder = draft / _TFDS_VERSION
        folder.mkdir()
        shards = {}
        for index, start in enumerate(starts):
            shard = f"{tfds_name}-train.tfrecord-{index:05}-of-{len(starts):05}"
            items = contents[start : start + _RECORDS_PER_SHARD]
            tfrecord.write(folder / shard, map(encode, items))
            shards[shard] = len(items)
        _write_tfds_metadata(folder, shards, features)
        metadata = {
            "format_version": FORMAT_VERSION,
            **about,
            "checksum": contents.checksum,
            "shards": shards,
            "notes": contents.notes,
            "provenance": contents.provenance,
        }
        writing.write_json(draft / _METADATA, metadata)
    return os.fspath(root(data_dir) / name / _TFDS_VERSION)


def load(
    name: str,
    data_dir: PathLike | None,
    decode: Callable[[bytes], _Item],
    build: Callable[[tuple[_Item, ...], dict[str, Any]], _Set],
) -> _Set:
    """`build` makes the set from its items and its metadata. It must then have the checksum that was stored."""
    from google.protobuf.message import DecodeError

    folder = root(data_dir) / name
    metadata = _metadata(name, data_dir)
    try:
        items: list[_Item] = []
        for shard, expected in metadata["shards"].items():
            path = folder / _TFDS_VERSION / shard
            found = [decode(payload) for payload in tfrecord.read(path)]
            if len(found) != expected:
                raise InputError(
                    f"{path}: the shard is cut off or replaced, with {len(found)} records of {expected}. "
                    "Copy or prepare the set again."
                )
            items += found
        contents = build(tuple(items), metadata)
        intact = contents.checksum == metadata["checksum"]
    except (DecodeError, LookupError, TypeError, ValueError, AttributeError):
        intact = False
    if not intact:
        raise InputError(f"{folder}: the records are not those that {_METADATA} describes. Prepare the set again.")
    return contents


def write(qa_set: QASet, name: str, data_dir: PathLike | None, replace: bool = False) -> WrittenSet:
    """Writes the set under `name`, and returns its summary."""
    about = {"holds": QUESTIONS, "answer_mode": qa_set.answer_mode}
    path = store(qa_set, name, data_dir, replace, _encode, _features(), about)
    return {"name": name, "path": path, **qa_set.summary()}


def not_questions(source: PathLike) -> InputError:
    return InputError(
        f"{source} is a coreference corpus, and questions are needed here. A resolver trains on a corpus, with "
        "--config=resolver, and `corefqa convert` makes questions from its files."
    )


def read(name: str, data_dir: PathLike | None) -> QASet:
    def build(examples: tuple[Example, ...], metadata: dict[str, Any]) -> QASet:
        return QASet(name, examples, metadata["answer_mode"], {**metadata["notes"]}, {**metadata["provenance"]})

    if holds(name, data_dir) == DOCUMENTS:
        raise not_questions(name)
    return load(name, data_dir, _decode, build)
