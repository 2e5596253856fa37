import csv
import re
import shlex

import pytest

import data_prep
from tests import helpers

TUTORIAL = (helpers.ROOT / "docs/tutorial.md").read_text()


@pytest.mark.parametrize("as_written", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_tutorials_commands_lead_from_a_table_to_a_report(cli, tiny_run, tmp_path, monkeypatch, as_written):
    """In its quick form, tiny models stand in for the two that it names."""
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "questions.csv").open("w", newline="") as table:
        table.write(re.search(r"(?s)```csv\n(.*?)```", TUTORIAL)[1])
        samples = data_prep.read(helpers.SAMPLES / "questions-train.json")
        csv.writer(table).writerows([e.passage, e.question, "; ".join(e.answer_texts)] for e in samples)
    for command in re.findall(r"(?m)^corefqa (.*)", TUTORIAL):
        if not as_written:
            command = command.replace("tase,small", " ".join(["tase,tiny", *helpers.tiny_flags()[2:]]))
            command = command.replace("evaluate ready", f"evaluate {tiny_run}")
        cli(*shlex.split(command))
    with (tmp_path / "report.csv").open(newline="") as table:
        rows = [(row["system"], row["baseline"]) for row in csv.DictReader(table) if not row["subset"]]
    assert sorted(rows) == [("mine", "ready"), ("ready", "")]
