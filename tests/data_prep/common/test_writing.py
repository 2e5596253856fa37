"""Nothing of the user's is lost, or laid open, by writing."""

import os
import signal
import stat
import subprocess
import sys
import threading

import pytest

import data_prep
from data_prep.common import drafts, writing
from data_prep.common.locations import Path
from tests import helpers

TABLE = "passage,question,answer\nAda met Bo.,Who met Bo?,Ada\n"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text(TABLE)
    return tmp_path / "q.csv"


def write_folder(path, text):
    with writing.whole_folder(path, "a test") as draft:
        (draft / "file").write_text(text)


@pytest.mark.parametrize("out", ["here/q.csv", "link.csv", "hard.csv"])
def test_an_input_is_not_overwritten_under_another_name(cli, table, out):
    table.with_name("here").symlink_to(".")
    table.with_name("link.csv").symlink_to(table)
    table.with_name("hard.csv").hardlink_to(table)
    assert "also an input" in cli("prompts", "q.csv", "--out", out, status=2).err
    assert table.read_text() == TABLE


@pytest.mark.parametrize("command", ["resolve", "convert"])
def test_the_first_of_a_shells_matches_is_not_taken_for_the_output(cli, tmp_path, command):
    text = helpers.conll("Ada/(1) ran to the mill . | Ada/(1) and the man/(2) fell . | The miller/(2) was up .")
    first, second = tmp_path / "1.conll", tmp_path / "2.conll"
    first.write_text(text), second.write_text(text)
    assert "no output of this command" in cli(command, "--out", first, second, status=2).err
    assert first.read_text() == text
    for _ in range(2):
        cli(command, "--out", tmp_path / "out.json", second)


def test_what_is_replaced_keeps_its_permissions_and_links(tmp_path):
    file, folder = tmp_path / "file", tmp_path / "folder"
    file.write_text("old"), write_folder(folder, "old")
    modes = {file: 0o600, folder: 0o700, folder / "file": 0o640}
    for path, mode in modes.items():
        path.chmod(mode)
    (tmp_path / "a").symlink_to(file), (tmp_path / "b").symlink_to(folder)
    writing.write_text(tmp_path / "a", "new"), write_folder(tmp_path / "b", "new")
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in modes} == modes
    assert file.read_text() == (folder / "file").read_text() == "new"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "file", "folder"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps two folders in one step")
def test_a_folder_is_never_absent_while_it_is_replaced(tmp_path, monkeypatch):
    write_folder(tmp_path / "out", "old")
    monkeypatch.setattr(type(Path(tmp_path)), "rename", lambda *_: pytest.fail("a kill here would leave no output"))
    write_folder(tmp_path / "out", "new")
    assert (tmp_path / "out/file").read_text() == "new"


def test_without_that_step_the_old_folder_is_replaced_all_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "_exchanged", lambda *_: False)
    write_folder(tmp_path / "out", "old"), write_folder(tmp_path / "out", "new")
    assert [path.read_text() for path in tmp_path.glob("*/file")] == ["new"]


def test_a_killed_writers_draft_is_removed_and_a_live_ones_is_not(tmp_path):
    killed = "import os, sys; from data_prep.common import writing\n"
    killed += "with writing.whole_folder(sys.argv[1], 'a'): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", killed, tmp_path / "a"]).returncode == -signal.SIGKILL
    [left] = tmp_path.iterdir()
    with writing.whole_folder(tmp_path / "b", "a test") as live:
        write_folder(tmp_path / "c", "text")
        assert live.exists() and not left.exists()


def test_a_set_with_other_contents_is_replaced_only_when_asked(cli, table):
    cli("prepare", table, "--name", "mine"), cli("prepare", table, "--name", "mine")
    table.write_text(TABLE + "Cy left for Skye.,Who left?,Cy\nDi and Em sang.,Who sang with Em?,Di\n")
    corpus = helpers.SAMPLES / "stories.conll"
    commands = [
        ("prepare", table, "--name=mine"),
        ("convert", corpus, "--name=mine"),
        ("split", table, "--parts=new=0.6,mine=0.4"),
    ]
    for command in commands:
        assert "--replace" in cli(*command, status=2).err
    assert [path.name for path in table.with_name("data").iterdir()] == ["mine"]
    checksums = [data_prep.read("mine").checksum]
    for command in commands:
        cli(*command, "--replace")
        checksums.append(data_prep.read("mine").checksum)
    assert len(set(checksums)) >= 3


def test_split_and_convert_keep_files_that_are_not_their_own(cli, tmp_path):
    corpus, mine = helpers.SAMPLES / "stories.conll", tmp_path / "a.json"
    cli("convert", corpus, "--out", tmp_path / "all.json")
    split = "split", tmp_path / "all.json", "--parts=a=0.5,b=0.5", "--out", tmp_path
    mine.write_text('{"answer_mode": "parts"}')
    assert "--replace" in cli(*split, status=2).err and not (tmp_path / "b.json").exists()
    cli("convert", corpus, "--out", mine, status=2)
    cli(*split, "--replace"), cli(*split)
    cli("convert", corpus, "--out", mine, status=2)


def test_a_file_that_the_shell_opened_is_appended_to(tmp_path):
    (tmp_path / "all").write_text("one")
    with (tmp_path / "all").open("a") as stream:
        writing.write_text(f"/dev/fd/{stream.fileno()}", " two")
    assert (tmp_path / "all").read_text() == "one two"


def test_a_pipe_is_read_and_written(cli, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[TABLE], daemon=True).start()
    assert cli("inspect", pipe, "--json").json["files"][0]["questions"] == 1
    threading.Thread(target=writing.write_text, args=[pipe, "text"], daemon=True).start()
    assert pipe.read_text() == "text" and pipe.is_fifo()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_little_memory_is_enough_for_a_small_file_and_a_full_stdout_gets_a_message(table):
    command = [
        "sh",
        "-c",
        'ulimit -v 900000 && exec "$0" -m corefqa_jax inspect /dev/stdin > /dev/full',
        sys.executable,
    ]
    done = subprocess.run(command, input=TABLE, capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        2,
        "Error: cannot write the result to stdout: No space left on device",
    )
