"""Models of kinds that are no longer trained still give the answers that they gave. Never write the archive again.

Commit 8d085d2 stored a `run` and an `export` of each kind, and for four of them a run that is `half` done. Beside
them are a `plain` model of that commit and one of format 3, with the sets and encoders of all. The texts are
model-written.
"""

import json
import pathlib
import re
import shlex
import shutil
import tarfile

import pytest

import corefqa_jax
from tests import helpers

WITH_HALF = "plain", "shared", "student", "linker", "format3/plain"
KINDS = *WITH_HALF, "bridge", "deberta", "shared-linker"
FOLDERS = [f"{kind}/{form}" for kind in KINDS for form in ("run", "export")] + [f"{kind}/half" for kind in WITH_HALF]
FIRST_READY = pathlib.Path(__file__).parent / "first_ready"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retired")
    with tarfile.open(pathlib.Path(__file__).with_name("retired_kinds.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def expected(unpacked):
    return json.loads((unpacked / "expected.json").read_text())


@pytest.fixture
def where_it_was_trained(unpacked, tmp_path, monkeypatch):
    shutil.copytree(unpacked, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COREFQA_DATA", "sets")


def assert_same_spans(found, recorded):
    assert [[span.text, span.start, span.end] for span in found] == [each[:3] for each in recorded]
    assert [span.score for span in found] == pytest.approx([each[3] for each in recorded], rel=1e-3)


def assert_as_recorded(model, asked, recorded):
    pairs = asked["questions"] + (asked["marked"] if "marked" in recorded else [])
    for answer, spans in zip(model.answer_many(pairs), recorded["answers"] + recorded.get("marked", []), strict=True):
        assert_same_spans(answer, spans)
    for text, links in zip(asked["texts"], recorded["links"], strict=True):
        for found, link in zip(model.resolve(text), links, strict=True):
            assert [found.anaphor.text, found.anaphor.start, found.anaphor.end] == link["anaphor"]
            # A link has one score now. That of a plural is the least of those that its members had.
            least = min((each[3] for each in link["antecedents"]), default=0)
            assert_same_spans(found.antecedents, [[*each[:3], least] for each in link["antecedents"]])


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_a_stored_model_gives_its_answers_and_links(unpacked, expected, folder):
    """From another directory, so that neither its encoder nor its teacher can be found."""
    assert_as_recorded(corefqa_jax.load(unpacked / folder), expected["asked"], expected["models"][folder])


@pytest.mark.usefixtures("optimised")
def test_the_adapter_that_was_shipped_as_ready_gives_its_answers_and_links(expected, tmp_path):
    # It runs in bf16 where the processor has that, which can reorder close answers. So the record is in 32 bits.
    folder = shutil.copytree(FIRST_READY, tmp_path / "ready")
    about = json.loads((folder / "corefqa.json").read_text())
    about["model"]["dtype"] = "float32"
    del about["checksum"]
    (folder / "corefqa.json").write_text(json.dumps(about))
    assert_as_recorded(corefqa_jax.load(folder), expected["ready"]["asked"], expected["ready"])


@pytest.mark.usefixtures("where_it_was_trained")
@pytest.mark.parametrize("folder", ["plain/half", "format3/plain/half"])
def test_the_command_that_began_a_plain_run_finishes_it(cli, expected, folder):
    case = expected["half_done"][folder]
    assert cli(*shlex.split(case["command"])[1:], "--json").json["resumed_from"] == 2
    assert [row[1] for row in helpers.logged(pathlib.Path(folder))] == pytest.approx(case["losses"], rel=1e-4)


def contents(folder):
    return {path: path.read_bytes() for path in pathlib.Path(folder).rglob("*") if path.is_file()}


@pytest.mark.usefixtures("where_it_was_trained")
@pytest.mark.parametrize("names_the_kind", [True, False])
@pytest.mark.parametrize(
    ("folder", "reason"), [("shared/half", "shared"), ("student/half", "teacher|shared"), ("linker/half", "linker")]
)
def test_a_half_done_run_of_a_removed_kind_says_why_it_cannot_go_on(cli, expected, folder, reason, names_the_kind):
    own = shlex.split(expected["half_done"][folder]["command"])[1:]
    command = own if names_the_kind else ["train", "--workdir", folder, "--config=baseline:tiny"]
    before = contents(folder)
    # The folder's name is no reason.
    message = " ".join(cli(*command, status=2).err.replace(folder, "").split())
    assert re.search("no longer|removed", message) and re.search(reason, message), message
    assert contents(folder) == before
