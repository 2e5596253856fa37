import json
import shlex

import pytest

from corefqa_jax.cli import main
from corefqa_jax.storage import stored_config
from tests import helpers

TRAIN, TEST = (helpers.SAMPLES / f"questions-{name}.json" for name in ("train", "test"))


def test_from_file_to_score(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("prepare", TRAIN, "--name", "train", "--json").json["questions"] == 64
    assert "parts of one answer" in cli("prepare", TEST, "--name", "test").out
    trained = cli("train", "--config=baseline:tase,tiny", "--workdir", "run", *helpers.tiny_flags(), "--json")
    assert (trained.json["steps"], trained.json["resumed_from"]) == (8, 0)
    assert "\r" not in trained.err and "Devices: 1 x cpu" in trained.err

    evaluated = cli("evaluate", "run", "test", "--out", "out", "--json").json
    scored = cli("score", "test", "out/test/predictions.json", "--json").json
    assert evaluated["devices"] == 1 and scored["questions"] == 12
    assert all(evaluated["sets"]["test"][key] == scored[key] for key in ("em", "f1", "low", "high", "missing"))
    assert f"{scored['f1']:.2f}" in cli("evaluate", "run", TEST, "--out", "out").out

    predicted = cli("predict", "run", TEST, "--out", "p.json", "--json").json["answers"]["lighthouse-1"]
    (tmp_path / "story.txt").write_text((helpers.SAMPLES / "passage.txt").read_text().strip(), "utf-8-sig")
    asked = cli("ask", "run", "--passage", "story.txt", "Who scraped the railings?", "--json").json["answers"]
    assert [(a["text"], a["start"], a["end"]) for a in asked] == [(a["text"], a["start"], a["end"]) for a in predicted]


def test_inspect_counts_what_files_share(cli, data_dir):
    result = cli("inspect", TRAIN, TEST, "test", "--data-dir", data_dir, "--json").json
    assert [(f["questions"], f["passages"]) for f in result["files"]] == [(64, 16), (12, 4), (12, 4)]
    assert [pair["questions"] for pair in result["shared"]] == [0, 0, 12]
    assert "share 0 passages" in cli("inspect", TRAIN, TEST).out


def test_print_config_needs_no_data(cli):
    config = json.loads(cli("train", "--config.seed", "3", "--config=baseline:span,base", "--print-config").out)
    assert (config["reader"], config["seed"], config["stages"][0]["datasets"]) == ("span", 3, ["quoref_train"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect absent.json", "absent.json is neither"),
        ("prepare bad.json --name x", "bad.json, line 1"),
        ("score bad.json bad.json", "bad.json, line 1"),
        ("predict run bad.json --out ./bad.json", "also an input"),
        ("ask run --passage absent.txt Who?", "cannot read absent.txt"),
        ("train --config=baseline", "--workdir"),
        ("train --config=baseline --workdir run", "quoref_train"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.json").write_text("{")
    failed = cli(*arguments.split(), status=2)
    assert message in failed.err and not failed.out
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


def test_light_commands_import_no_jax(tmp_path):
    (tmp_path / "p.json").write_text('{"orchard-3": "Matteo"}')
    script = """
import sys
from corefqa_jax.cli.main import main
assert main(["inspect", sys.argv[1]]) == main(["score", *sys.argv[1:], "--allow-missing"]) == 0
print(sorted({"jax", "tensorflow_datasets", "transformers", "torch", "spacy"} & set(sys.modules)))
"""
    assert helpers.python("-c", script, TEST, tmp_path / "p.json").endswith("\n[]\n")


def test_every_flag_has_help_and_every_commands_example_parses():
    def leaves(parser):
        assert "example:\n  corefqa " in parser.format_help(), parser.prog
        groups = parser._subparsers and parser._subparsers._group_actions[0].choices.values()
        return [leaf for each in groups for leaf in leaves(each)] if groups else [parser]

    for parser in leaves(main._parser()):
        assert main.parse(shlex.split(parser.epilog.split("corefqa ", 1)[1])).run is parser.get_default("run")
        assert all(action.help for action in parser._actions if action.option_strings), parser.prog


def test_users_text_reaches_the_terminal_without_its_escape_codes(cli, tmp_path):
    evil = "\x1b]0;title\x07\x9b2J"
    gold = helpers.write_qa(tmp_path / f"{evil}.json", ("Ada ran.", helpers.qa(evil, ("Ada", 3))))
    (tmp_path / "p.json").write_text('{"other": "Ada"}')
    for shown in cli("inspect", gold), cli("score", gold, tmp_path / "p.json", status=2):
        assert "\\x1b]0;title" in shown.err and not set("\x1b\x07\x9b") & set(shown.out + shown.err)


def test_running_out_of_memory_is_a_message(cli, tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text("[" + "[]," * 2000 + "[]]")
    monkeypatch.setattr("data_prep.common.limits.BRACKETS", 1000)
    assert "little but brackets" in cli("inspect", tmp_path / "a.json", status=2).err
    monkeypatch.setattr("data_prep.parsing.inputs.unpacked", lambda *_: bytes(2**62))
    assert "ran out of memory" in cli("inspect", tmp_path / "a.json", status=2).err


def test_help_config_lists_every_setting_with_its_default_and_its_help(cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("train", "--help-config")
    lines = capsys.readouterr().out.splitlines()
    helps = {flag.removeprefix("--config."): text.strip() for flag, text in zip(lines[::2], lines[1::2], strict=True)}
    assert all(helps.values())
    assert "may change when a run resumes" in helps["remat=None"] and "may change" not in helps["seed=0"]

    config = cli("train", "--config=baseline", "--print-config", "--json").json
    keys = {key for key, _ in stored_config.flattened(config | {"stages": []})}
    assert {flag.partition("=")[0] for flag in helps} == keys | {"stages"}
