import csv
import shutil

import pytest

from tests import manual
from tests.helpers import ROOT, SAMPLES

TUTORIAL = ROOT / "docs/tutorial.md"
# In another precision, an answer or two of the 38 may change.
SCORE_LEEWAY = 8


@pytest.mark.slow  # It fine-tunes the real ready model.
@pytest.mark.usefixtures("optimised")
def test_the_tutorial_runs_as_written_and_prints_what_it_shows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "docs/questions.csv", tmp_path)
    shutil.copy(SAMPLES / "passage.txt", tmp_path)
    assert not manual.blocks(TUTORIAL, "sh") and not manual.blocks(TUTORIAL, "python")
    manual.check_output(*manual.blocks(TUTORIAL, "csv"), (tmp_path / "questions.csv").read_text())
    for (program, *arguments), shown in manual.transcript(TUTORIAL):
        assert program == "corefqa"
        manual.check_output(shown, cli(*arguments).out, 0.05 if arguments[0] == "ask" else SCORE_LEEWAY)
    with (tmp_path / "report.csv").open(newline="") as table:
        rows = [(row["system"], row["baseline"]) for row in csv.DictReader(table) if not row["subset"]]
    assert sorted(rows) == [("mine", "ready"), ("ready", "")]
    assert "<html" in (tmp_path / "report.html").read_text()
