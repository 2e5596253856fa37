"""The manual's examples, and the output that it shows for them."""

import re
import shlex

import pytest

from tests.helpers import ROOT

README = ROOT / "README.md"

_FIGURE = r"[-+]?\d+\.\d+"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def transcript(page):
    """Each `$ command` as its words, with the output that follows it."""
    steps = re.split(r"(?m)^\$ ", "".join(blocks(page, "console")).replace("\\\n", ""))[1:]
    return [(shlex.split(command), shown) for command, _, shown in (step.partition("\n") for step in steps)]


def snippets(page):
    """Each Python block, with the output in the block after it."""
    shown = re.findall(r"(?s)```python\n[^`]*```\s*```text\n(.*?)```", page.read_text())
    return list(zip(blocks(page, "python"), shown, strict=True))


def check_output(shown, printed, leeway=0.02):
    """Line wrapping is free, and `...` stands for any text. Figures get leeway, since processors round differently."""
    text = " ".join(shown.split())
    parts = (f"({_FIGURE})".join(map(re.escape, re.split(_FIGURE, part.strip()))) for part in text.split("..."))
    message = f"The manual shows:\n{shown}\nThe real output is:\n{printed}"
    found = re.fullmatch(".*?".join(parts), " ".join(printed.split()))
    assert found, message
    expected = list(map(float, re.findall(_FIGURE, text)))
    assert list(map(float, found.groups())) == pytest.approx(expected, abs=leeway), message
