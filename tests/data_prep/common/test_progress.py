import random

import pytest
import tqdm

from data_prep.common import progress


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    monkeypatch.setattr(progress, "_hidden", False)


def test_a_log_gets_plain_lines_of_progress(capsys, monkeypatch):
    with progress.bar("Quick", 2, "step") as bar:
        bar.update(2)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_SECONDS_A_LINE", 0)
    with progress.bar("Slow", 2000, "step", mininterval=0) as bar:
        bar.update(1500)
    err = capsys.readouterr().err
    assert err.splitlines()[-1].startswith("Slow: 1,500 of 2,000 steps") and "\r" not in err and "|" not in err


def test_the_time_left_is_steady_where_steps_differ(monkeypatch):
    clock, draws, seconds_a_step = [0.0], random.Random(0), []
    monkeypatch.setattr(tqdm.std, "time", lambda: clock[0])
    with progress.bar("Uneven", 600, "step") as bar:
        for _ in range(600):
            clock[0] += draws.uniform(3, 9)
            bar.update()
            seconds_a_step.append(1 / bar.format_dict["rate"])
    assert seconds_a_step[50:] == pytest.approx([6] * 550, rel=0.15)


def test_a_slow_first_step_is_left_out_of_the_time_left(capsys, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(tqdm.std, "time", lambda: clock[0])
    monkeypatch.setattr(progress, "_SECONDS_A_LINE", 0)
    with progress.bar("Resumed", 72, "step", initial=10) as bar:
        clock[0] += 90
        progress.advance_untimed(bar)
        clock[0] += 5
        bar.update()
    assert capsys.readouterr().err.splitlines()[-2:] == [
        "Resumed: 11 of 72 steps, ? left",
        "Resumed: 12 of 72 steps, 05:00 left",
    ]
