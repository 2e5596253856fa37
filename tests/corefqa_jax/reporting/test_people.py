import corefqa_jax
from corefqa_jax.reporting import page
from tests.helpers import example

ONE = [
    "Robert Okafor came home. Bob was tired.",
    "Samuel Whitaker sang. Sammy Whitaker was paid, and Sam left.",
    "Omar Rodríguez played. Omar Rodriguez was paid.",
    "Samuel Clemens, better known as Mark Twain, wrote it.",
]
TWO = ["Paul Okafor met Paula Okafor.", "Mr. Bennet laughed. Mrs. Bennet did not.", "Robert Okafor met Bob Whitaker."]
TWO += ["Mary Okafor met Martin Okafor."]


def test_one_persons_several_names_count_once(open_page, tmp_path):
    gold = [example(text, text[:2], id=text) for text in ONE + TWO]
    corefqa_jax.score(gold, {text: text[:2] if text in ONE else "no" for text in ONE + TWO}, out=tmp_path / "system")
    page.report([tmp_path / "system"], tmp_path / "r.html", slices=True)
    table = open_page(tmp_path / "r.html").locator("h3:has-text('number of people') + .scroll")
    assert table.locator("th").all_inner_texts()[1:3] == ["0 to 1\n4 questions", "2 to 3\n4 questions"]
    assert table.locator("td b").all_inner_texts() == ["100.00", "0.00"]
