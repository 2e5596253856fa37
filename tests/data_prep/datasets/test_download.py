"""Downloads, from a server on this machine that stands in for the real addresses."""

import dataclasses
import hashlib
import socket
import subprocess

import pytest

import data_prep
from data_prep.datasets import catalog
from tests.helpers import SAMPLES, zipped

SAMPLE = SAMPLES / "questions-test.json"


@pytest.fixture
def stand_ins(server, monkeypatch):
    """Every known set is the sample, under that file's checksums."""
    archive = zipped({known.member: SAMPLE.read_bytes() for known in catalog.SETS.values() if known.member})
    blob = subprocess.run(
        ["git", "hash-object", "--no-filters", SAMPLE], capture_output=True, text=True, check=True
    ).stdout.strip()
    for name, known in list(catalog.SETS.items()):
        content = server.files[known.url] = archive if known.member else SAMPLE.read_bytes()
        checksums = {
            "sha256": known.sha256 and hashlib.sha256(content).hexdigest(),
            "git_blob": known.git_blob and blob,
        }
        monkeypatch.setitem(catalog.SETS, name, dataclasses.replace(known, questions=12, **checksums))
    return server


def test_all_open_sets_are_downloaded_once(stand_ins, cli):
    sets = cli("prepare", "--all", "--json").json["sets"]
    assert sets.keys() == {name for name in catalog.SETS if "published" not in name}
    assert data_prep.read("quoref_train").examples == data_prep.read(SAMPLE).examples
    assert sets["squad_train"]["answer_mode"] == "alternatives"
    cli("prepare", "--name", "challenge")
    assert len(stand_ins.requests) == len(set(stand_ins.requests)) == len(sets) - 1


def test_licensed_sets_need_the_flag(stand_ins, cli):
    assert "--accept-ldc" in cli("prepare", "--name", "conll_dec_published", status=2).err
    assert not stand_ins.requests
    assert cli("prepare", "--name", "conll_dec_published", "--accept-ldc", "--json").json["questions"] == 12


@pytest.mark.parametrize("name", ["challenge", "conll_bart_published"])
def test_another_file_is_refused_and_not_kept(stand_ins, cli, tmp_path, name):
    stand_ins.files[catalog.SETS[name].url] = SAMPLE.read_bytes() + b" "
    assert "not the file on record" in cli("prepare", "--name", name, "--accept-ldc", status=2).err
    assert not (tmp_path / "data").exists()
    stand_ins.files[catalog.SETS[name].url] = SAMPLE.read_bytes()
    cli("prepare", "--name", name, "--accept-ldc")


def test_a_failure_is_retried(stand_ins, cli):
    stand_ins.files[catalog.SETS["challenge"].url] = [503, b"cut o", SAMPLE.read_bytes()]
    assert cli("prepare", "--name", "challenge", "--json").json["questions"] == 12


def test_a_missing_file_and_no_network_are_explained(server, cli, monkeypatch):
    assert "404" in cli("prepare", "--name", "challenge", status=2).err
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("COREFQA_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "offline" in cli("prepare", "--name", "challenge", status=2).err
    assert "corefqa convert" in cli("prepare", "--name", "conll_dec", status=2).err


def test_fetch_gets_what_a_config_needs(stand_ins, cli):
    result = cli("fetch", "--config=transfer_dec:tase,tiny", "--config.data.eval=challenge", "--json").json
    assert (list(result["sets"]), result["missing"]) == (["quoref_train", "challenge"], ["conll_dec"])


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("quoref_test", "quoref/quoref-test-questions-v0.1.json"),
        ("challenge", "challenge/challenging.json"),
        ("contrast", "contrast/quoref_test_perturbations_20191206_merged.json"),
        ("contrast_original", "contrast/quoref_original_subset_20191206_merged.json"),
        ("multirc", "multirc/dev.json"),
        ("squad_dev", "squad/dev-v1.1.json"),
        *((f"gap_{part}", f"gap/gap-{part}.tsv") for part in ("development", "validation", "test")),
    ],
)
def test_the_real_files_match_their_records(shared, server, name, file):
    server.files[catalog.SETS[name].url] = (shared / "data" / file).read_bytes()
    assert data_prep.prepare([], name)["questions"] == catalog.SETS[name].questions
    expected = "" if name.startswith(("squad", "gap")) else name
    assert (
        catalog.paper_set(data_prep.read(name)) == catalog.paper_set(data_prep.read(shared / "data" / file)) == expected
    )


def test_a_part_of_quoref_is_not_the_papers_set(shared):
    found = [
        catalog.paper_set(data_prep.read(shared / f"data/quoref/quoref-{n}.json")) for n in ("dev-v0.1", "train-part")
    ]
    assert found == ["quoref_dev", ""]


def test_litbank(shared, server, cli):
    members = {
        f"litbank-3e50db0/coref/conll/{p.name}": p.read_bytes() for p in (shared / "data/litbank/conll").iterdir()
    }
    server.files[catalog.LITBANK_URL] = [zipped(dict(list(members.items())[1:])), zipped(members | {"x/README": "x"})]
    assert "not the file on record" in cli("fetch", "litbank", status=2).err
    assert (
        cli("inspect", cli("fetch", "litbank", "--json").json["litbank"], "--json").json["files"][0]["documents"] == 100
    )


def test_the_original_multirc_gives_the_papers_questions(shared):
    ours, papers = (
        data_prep.read(shared / "data/multirc" / name) for name in ("multirc_dev_83-fixedIds.json", "dev.json")
    )
    spans, theirs = (
        {(e.passage, e.question, text) for e in each for text in e.answer_texts} for each in (ours, papers)
    )
    # The paper's file lacks the options that would not match themselves as a regular expression.
    assert theirs < spans and all(set("($") & set(text) for _, _, text in spans - theirs)
    assert len(ours) + ours.notes["questions_without_a_span_skipped"] == 953
