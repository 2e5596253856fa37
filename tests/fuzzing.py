"""Feeds each parser damaged copies of its samples. Anything but an InputError is a finding.

The suite tries a few hundred of each. For minutes of processor time each: python -m tests.fuzzing 300 [PARSER...]
"""

import functools
import gzip
import itertools
import json
import logging
import pathlib
import random
import re
import sys
import tempfile
import time
import traceback

import data_prep
from benchmarks import extraction
from corefqa_jax.scoring import predictions, scores, systems
from data_prep import InputError
from data_prep.common.locations import Path
from data_prep.coref import corpus
from data_prep.datasets import records, tfrecord
from tests import layouts

CORPORA = {
    "conll": [
        b"#begin document (a); part 000\na 0 0 Ada NNP * - - - - * (1|(2)\na 0 1 Lee NNP * - - - - * 1)\n\n"
        b"a 0 0 She PRP * - - - - * (1)\na 0 1 -LRB- . * - - - - * -\n#end document\n",
        b'# begin document\n0\tAda\t(1(2)\n1\tLee\t1)\n2\t.\t_\n3\tShe\t(1)\n4\t"\t_\n# end document\n',
    ],
    "corefud": [
        b"# newdoc id = a\n# global.Entity = eid-etype\n1\tAda\t_\tPROPN\t_\t_\t0\troot\t_\tEntity=(e1-person)\n"
        b"2-3\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n2\tde\t_\tADP\t_\t_\t1\tcase\t_\tEntity=(e2[1/2]-x\n"
        b"3\tle\t_\tDET\t_\t_\t1\tdet\t_\tEntity=e2[1/2])|SpaceAfter=No\n3.1\t_\t_\t_\t_\t_\t_\t_\t_\tEntity=(e1-x)\n\n"
        b"1\tShe\t_\tPRON\t_\t_\t0\troot\t_\tEntity=(e1-person)\n"
    ],
    "jsonlines": [
        layouts.lines(
            [{"doc_key": "a/b_0001_0", "sentences": [["Ada", "."], ["She"]], "clusters": [[[0, 0], [2, 2]]]}] * 2
        ),
        b'[{"doc_key": "(a); part 001", "sentences": [["A", "b"]], "pos": [["X", "Y"]], "clusters": [[[0, 1]]]}]',
    ],
}
_WORDS = ["Ada", "ran", ".", "She", "fell"]
CORPORA["other_jsonlines"] = [
    layouts.lines([value])
    for value in (
        {"id": "d", "sentences": [_WORDS[:3], [" "], _WORDS[3:]], "mention_clusters": [[[0, 0, 1], [2, 0, 1]]]},
        {"document_id": "d", "cased_words": _WORDS, "sent_id": [0, 0, 0, 1, 1], "clusters": [[[0, 1], [3, 4]]]},
        {"text": "Ada ran. She fell", "clusters": [[[0, 3], [9, 12]]], "clusters_strings": [["Ada", "She"]]},
        {"text": "Ada's 林舟。 She fell", "clusters": [[[0, 3], [6, 7], [10, 13]]]},
        {"sentences": [_WORDS[:3], _WORDS[3:]], "clusters": [], "predicted_clusters": [[[0, 2], [3, 4]]]},
    )
]
QA = ("squad", "rows", "drop", "mrqa", "label_studio", "multirc", "table", "parquet", "prodigy", "gap", "multispanqa")
PARSERS = (*QA, "predictions", "responses", "gap_predictions", *CORPORA, "records")

_PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#'()*,-.0129:;=[\\]_{|}\xff"),
    *(
        text.encode()
        for text in ("²", "٣", "🎻", "İ", "\u00a0", "\u2028", "\x1c", "\ufeff", "\\ud83c", "\\N", "9" * 5000)
    ),
    *(b"null", b"NaN", b"1e999", b"[]", b"{}", b"array(", b"answer", b"#end document\n", b"# newdoc\n", b"Entity="),
]
_ATOMS = [None, True, 0, -1, 3, 10**30, 0.5, float("nan"), float("inf"), "", " ", "7", "Bo", "\ud83c", "²", "parts"]
_KEYS = (
    "data answers answer answer1 text Text start end answer_start is_impossible anaphor answer_mode context passage "
    "id ID question qas paragraphs header spans date title document_id prediction ground_truth type pos \ud83c "
    "label clusters predicted_clusters mention_clusters sentences response error result content candidates provenance"
).split()


def _with_other_bytes(data, rng):
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice([0, 0, 1, 1, 2, 8, 60, len(data)])
    source = rng.randrange(len(data) + 1)
    new = rng.choice([b"", rng.choice(_PIECES), rng.choice(_PIECES), rng.randbytes(1), data[source : source + 40]])
    return data[:start] + new + data[end:]


def _with_other_word(data, rng):
    words = re.split(rb"([\s,;]+)", data)
    words[rng.randrange(len(words))] = rng.choice([rng.choice(words), rng.choice(_PIECES)])
    return b"".join(words)


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for each in value.values() if isinstance(value, dict) else value:
            yield from _containers(each)


def _with_other_value(data, rng):
    """Keeps JSON valid, so that the layouts are reached."""
    try:
        values = [json.loads(data)] if b"}\n{" not in data else list(map(json.loads, data.splitlines()))
    except ValueError:
        return _with_other_word(data, rng)
    containers = list(_containers(values))
    target = rng.choice(containers)
    atom = rng.choice(_ATOMS)
    new = rng.choice(
        [atom, atom, [], {}, [atom], {rng.choice(_KEYS): atom}, json.loads(json.dumps(rng.choice(containers)))]
    )
    keys = list(target) if isinstance(target, dict) else range(len(target))
    if keys and rng.random() < 0.2:
        del target[rng.choice(keys)]
    elif keys and rng.random() < 0.7:
        target[rng.choice(keys)] = new
    elif isinstance(target, dict):
        target[rng.choice(_KEYS)] = new
    else:
        target.append(new)
    return layouts.lines(values)


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        data = rng.choice([_with_other_value] * 4 + [_with_other_word, _with_other_bytes])(data, rng)
    return _with_other_bytes(gzip.compress(data, mtime=0), rng) if rng.random() < 0.02 else data


def _qa_case(samples, folder, rng):
    (folder / "file").write_bytes(damaged(rng.choice(samples), rng))
    found = data_prep.read(folder / "file")
    for example in found:
        records._encode(example)
        assert all(a.start is None or example.passage.startswith(a.text, a.start) for a in example.answers or ())


@functools.cache
def _gold(folder):
    (folder / "gold").write_bytes(layouts.FILES["squad.json"])
    return data_prep.read(folder / "gold")


def _predictions_case(folder, rng):
    (folder / "file").write_bytes(damaged(rng.choice(list(layouts.PREDICTIONS.values())), rng))
    given = predictions.read(folder / "file", gold := _gold(folder))
    assert all(0 <= row["f1"] <= 1 for row in scores.score_rows(gold, [given.get(e.id) for e in gold], "quoref"))


def _corpus_case(samples, folder, rng):
    (folder / "file").write_bytes(damaged(rng.choice(samples), rng))
    corpus.is_corpus(folder / "file")
    for document in corpus.read([folder / "file"]).documents:
        assert document.key
        assert all(document.around(span)[1] for chain in document.chains for span in chain)


@functools.cache
def _prepared(folder):
    records.write(_gold(folder), "set", folder)
    (shard,) = folder.glob("set/*/*tfrecord*")
    metadata = shard.with_name("metadata.json")
    return shard, shard.read_bytes(), list(tfrecord.read(Path(shard))), metadata, metadata.read_bytes()


def _records_case(folder, rng):
    """Damage to the framing, to a record under a right checksum, or to the metadata."""
    shard, framed, payloads, metadata, described = _prepared(folder)
    where = rng.randrange(3)
    shard.write_bytes(_with_other_bytes(framed, rng) if where == 0 else framed)
    if where == 1:
        tfrecord.write(Path(shard), [_with_other_bytes(payloads[0], rng), *payloads[1:]])
    metadata.write_bytes(damaged(described, rng) if where == 2 else described)
    found = records.read("set", folder)
    assert found.checksum == _gold(folder).checksum
    json.dumps(found.summary())


def _responses_case(folder, rng):
    (folder / "file").write_bytes(damaged(rng.choice(list(layouts.RESPONSES.values())), rng))
    systems.read(gold := _gold(folder), folder / "file", "quoref", allow_missing=True, extract=True)
    written = rng.choice(list(extraction.WAYS.values()))(["Osric", "Pell"], "Who obeyed?").encode()
    for _ in range(3):
        written = _with_other_bytes(written, rng)
    systems.read(gold, {"1": written.decode(errors="replace")}, "characters", allow_missing=True, extract=True)


def _gap_predictions_case(folder, rng):
    (folder / "gap").write_bytes(layouts.GAP)
    (folder / "file").write_bytes(damaged(rng.choice([layouts.GAP, b"g1\tTRUE\tFALSE\ng2\tfalse\ttrue\n"]), rng))
    systems.read(data_prep.read(folder / "gap"), folder / "file", "gap", allow_missing=True, extract=False)


_OTHER_CASES = {
    "predictions": _predictions_case,
    "responses": _responses_case,
    "gap_predictions": _gap_predictions_case,
    "records": _records_case,
}


def attempt(parser, seed, folder):
    """Whether the case was read, and not refused."""
    rng = random.Random(seed)
    try:
        if parser in QA:
            _qa_case(
                [data for name, data in (layouts.FILES | layouts.OTHER_FILES).items() if name.startswith(parser)],
                folder,
                rng,
            )
        elif parser in CORPORA:
            _corpus_case(CORPORA[parser], folder, rng)
        else:
            _OTHER_CASES[parser](folder, rng)
    except InputError:
        return False
    return True


def main(seconds, *parsers):
    logging.disable()
    found = set()
    for parser in parsers or PARSERS:
        end, read = time.process_time() + float(seconds), 0
        with tempfile.TemporaryDirectory() as folder:
            for seed in itertools.takewhile(lambda _, end=end: time.process_time() < end, itertools.count()):
                try:
                    read += attempt(parser, seed, pathlib.Path(folder))
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    if (kind := (type(error), place.filename, place.lineno)) not in found:
                        found.add(kind)
                        print(f"{parser}, seed {seed}: {traceback.format_exc()[-900:]!a}", flush=True)
        print(f"{parser}: {seed + 1:,} cases, {read:,} read, the rest refused", flush=True)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
