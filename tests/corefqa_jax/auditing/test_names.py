"""The probe that answers with the most mentioned person, and what the page says of a sentence that holds a part."""

import corefqa_jax
from tests.helpers import example, read_lines

STORY = "David Okafor met Susan Whitaker. Susan Whitaker sang. Later Whitaker and David painted the fence."
GOLD = [
    example(STORY, "Whitaker", question="Who sang?", id="a"),
    example(STORY, "David Okafor", question="Who met a singer?", id="b"),
    example(
        "Ada met Bo. It rained. Ada painted the long fence.", "Ada", "Bo", question="Who painted the fence?", id="c"
    ),
]


def test_the_most_mentioned_person_flags_questions_only_when_asked(tmp_path):
    asked = corefqa_jax.audit(GOLD, tmp_path / "a", probes="frequent-name")
    rows = read_lines(tmp_path / "a/flags.jsonl")
    assert [row["flags"]["frequent-name"] for row in rows] == [True, False, False]
    assert [row["chose"]["frequent-name"][0]["text"] for row in rows[:2]] == ["Whitaker", "Susan Whitaker"]
    assert (asked["unsolved"]["questions"], asked["apart"]) == (2, {})


def test_by_default_it_stands_apart_and_the_page_says_how_much_a_sentence_holds(open_page, tmp_path):
    found = corefqa_jax.audit(GOLD, tmp_path / "a")
    assert found["apart"]["frequent-name"]["flagged"] == 1 and "frequent-name" not in (
        *found["probes"],
        *found["not_run"],
    )
    assert all("frequent-name" not in row["flags"] for row in read_lines(tmp_path / "a/flags.jsonl"))
    tab = open_page(tmp_path / "a/audit.html")
    tab.select_option("[name=probe]", "semantic-overlap")
    card = tab.locator("article", has_text="Who painted the fence?")
    assert "holds only 1 of the answer's 2 parts" in card.inner_text()
    assert card.locator("mark.gold.said").all_inner_texts() == ["Ada"]
