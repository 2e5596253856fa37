"""Prepared sets by name: TFRecords of `tf.train.Example`, with TFDS metadata beside them.

TFDS is imported inside functions because it takes a second to load, and most commands never need it.
"""

import contextlib
import io
import json
import os
import re
import sys
from typing import Any

from data_prep.common import limits, locations, reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.datasets import tfrecord
from data_prep.errors import InputError
from data_prep.example import Answer, Example, QASet, WrittenSet

FORMAT_VERSION = 3
"""Version 2 has no other answers, and version 1 no candidates either. A set is written as the first that holds it."""
_TFDS_VERSION = "1.0.0"
_METADATA = f"{_TFDS_VERSION}/metadata.json"
_QUESTIONS_PER_SHARD = 20_000
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")


def root(data_dir: PathLike | None) -> Path:
    folder = data_dir or os.environ.get("COREFQA_DATA") or "data"
    return locations.absolute(folder) if locations.is_remote(folder) else Path(folder).expanduser()


def exists(name: str, data_dir: PathLike | None) -> bool:
    return bool(_NAME.fullmatch(name)) and (root(data_dir) / name / _METADATA).exists()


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


def _encode(example: Example) -> bytes:
    texts = {
        "id": [example.id],
        "question": [example.question],
        "context": [example.passage],
        "answers/text": example.answer_texts,
        "document": [example.document],
        "original_id": [example.original_id],
    }
    numbers = {
        "answers/answer_start": [-1 if a.start is None else a.start for a in example.answers or ()],
        "labelled": [int(example.answers is not None)],
        "anaphor": list(example.anaphor or ()),
    }
    if example.candidates:
        texts["candidates/text"] = [each.text for each in example.candidates]
        numbers["candidates/start"] = [each.start or 0 for each in example.candidates]
    if example.other_answers:
        texts["other_answers"] = [json.dumps(parts, ensure_ascii=False) for parts in example.other_answers]
    message = _message()
    for key, strings in texts.items():
        message.features.feature[key].bytes_list.value.extend(string.encode() for string in strings)
    for key, values in numbers.items():
        message.features.feature[key].int64_list.value.extend(values)
    payload = message.SerializeToString(deterministic=True)
    if len(payload) > limits.RECORD_BYTES:
        raise InputError(
            f"id {example.id:.80}: its record would have {len(payload):,} bytes, and the limit is "
            f"{limits.RECORD_BYTES:,}. Shorten its passage or its answers."
        )
    return payload


def _decode(payload: bytes) -> Example:
    message = _message()
    message.ParseFromString(payload)
    feature = message.features.feature

    def texts(key: str) -> list[str]:
        return [value.decode() for value in feature[key].bytes_list.value]

    spans = zip(texts("answers/text"), feature["answers/answer_start"].int64_list.value, strict=True)
    answers = tuple(Answer(text, None if start < 0 else start) for text, start in spans)
    anaphor = feature["anaphor"].int64_list.value
    return Example(
        id=texts("id")[0],
        question=texts("question")[0],
        passage=sys.intern(texts("context")[0]),  # One copy of a passage, however many questions it has.
        answers=answers if feature["labelled"].int64_list.value[0] else None,
        document=texts("document")[0],
        anaphor=(anaphor[0], anaphor[1]) if anaphor else None,
        original_id=texts("original_id")[0],
        candidates=tuple(map(Answer, texts("candidates/text"), feature["candidates/start"].int64_list.value)),
        other_answers=tuple(tuple(json.loads(parts)) for parts in texts("other_answers")),
    )


def _least_version(qa_set: QASet) -> int:
    return max((3 if example.other_answers else 2 if example.candidates else 1 for example in qa_set), default=1)


def _write_tfds_metadata(folder: Path, shards: dict[str, int]) -> None:
    import tensorflow_datasets as tfds

    size = sum((folder / shard).stat().length for shard in shards)
    split = tfds.core.SplitInfo(name="train", shard_lengths=list(shards.values()), num_bytes=size)
    with contextlib.redirect_stdout(io.StringIO()):  # It prints, and stdout is for results.
        tfds.folder_dataset.write_metadata(
            data_dir=folder, features=_features(), split_infos=[split], version=_TFDS_VERSION, check_data=False
        )


def check_unchanged(qa_set: QASet, name: str, data_dir: PathLike | None) -> None:
    """Refuses to put other questions under the name of a set, since runs and results know it by its contents."""
    try:
        stored = reading.read_json(root(data_dir) / name / _METADATA)
    except InputError:  # There is no such set, or it is past reading.
        return
    if isinstance(stored, dict) and stored.get("checksum") != qa_set.checksum:
        raise InputError(
            f"{root(data_dir) / name} is a set with other contents. Choose another name, or pass --replace. "
            "A stopped run that trains on it could then not resume."
        )


def write(qa_set: QASet, name: str, data_dir: PathLike | None, replace: bool = False) -> WrittenSet:
    """Writes the set under `name`, and returns its summary."""
    check_name(name, data_dir)
    if not replace:
        check_unchanged(qa_set, name, data_dir)
    starts = range(0, len(qa_set), _QUESTIONS_PER_SHARD)
    tfds_name = name.lower().replace("-", "_")
    with writing.whole_folder(root(data_dir) / name, "a prepared set", last=_METADATA) as draft:
        folder = draft / _TFDS_VERSION
        folder.mkdir()
        shards = {}
        for index, start in enumerate(starts):
            shard = f"{tfds_name}-train.tfrecord-{index:05}-of-{len(starts):05}"
            examples = qa_set[start : start + _QUESTIONS_PER_SHARD]
            tfrecord.write(folder / shard, map(_encode, examples))
            shards[shard] = len(examples)
        _write_tfds_metadata(folder, shards)
        metadata = {
            "format_version": _least_version(qa_set),
            "answer_mode": qa_set.answer_mode,
            "checksum": qa_set.checksum,
            "shards": shards,
            "notes": qa_set.notes,
            "provenance": qa_set.provenance,
        }
        writing.write_json(draft / _METADATA, metadata)
    return {"name": name, "path": os.fspath(root(data_dir) / name / _TFDS_VERSION), **qa_set.summary()}


def read(name: str, data_dir: PathLike | None) -> QASet:
    from google.protobuf.message import DecodeError

    folder = root(data_dir) / name
    metadata = reading.read_versioned(folder / _METADATA, FORMAT_VERSION)
    try:
        examples: list[Example] = []
        for shard, expected in metadata["shards"].items():
            path = folder / _TFDS_VERSION / shard
            found = [_decode(payload) for payload in tfrecord.read(path)]
            if len(found) != expected:
                raise InputError(
                    f"{path}: the shard is cut off or replaced, with {len(found)} records of {expected}. "
                    "Copy or prepare the set again."
                )
            examples += found
        qa_set = QASet(
            name, tuple(examples), metadata["answer_mode"], {**metadata["notes"]}, {**metadata["provenance"]}
        )
        intact = qa_set.checksum == metadata["checksum"]
    except (DecodeError, LookupError, TypeError, ValueError, AttributeError):
        intact = False
    if not intact:
        raise InputError(f"{folder}: the records are not those that {_METADATA} describes. Prepare the set again.")
    return qa_set
