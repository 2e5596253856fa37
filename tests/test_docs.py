import re
import shlex

import pytest

from corefqa_jax.cli import main
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert all((page.parent / picture).exists() for picture in re.findall(r'<img src="(.*?)"', text))
    for block in re.findall(r"(?s)```sh\n(.*?)```", text):
        for command in re.findall(r"(?m)^corefqa (.*)", block.replace("\\\n", "")):
            assert callable(main.parse(shlex.split(command, comments=True)).run)
