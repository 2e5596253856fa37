import copy
import json
import pickle
import re

from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.inference import results
from corefqa_jax.inference.results import Answer, Candidate, Link, Mention, Numbered, Resolved

TEXT = "It cost $1. Dr. Ada met <b>Bo</b> for $2 or $3. They sang. Cy left."


def spans(*texts, passage=TEXT):
    return [Span(text, passage.index(text), passage.index(text) + len(text), 0.5) for text in texts]


def test_parts_are_marked_in_their_own_sentences():
    assert list(results.excerpts(TEXT, spans("Ada", "Bo", "Cy"))) == [
        [("Dr. ", False), ("Ada", True), (" met <b>", False), ("Bo", True), ("</b> for $2 or $3. ", False)],
        [("", False), ("Cy", True), (" left.", False)],
    ]


def test_an_endless_sentence_is_visibly_cut():
    passage = "and " * 500 + "Ada" + " too" * 500
    [excerpt] = results.excerpts(passage, spans("Ada", passage=passage))
    shown = "".join(text for text, _ in excerpt)
    assert shown == "…" + "and " * 50 + "Ada" + " too" * 50 + "…"


def test_a_notebook_shows_marks_and_the_users_text_as_text(open_page, tmp_path):
    answer = Answer(spans("Ada", "<b>Bo</b>"), 0.75, TEXT)
    resolved = Resolved([Link(Mention("They", 48, 52), tuple(answer)), Link(Mention("It", 0, 2), ())], TEXT)
    assert str(resolved) == TEXT.replace("They", "They [Ada + <b>Bo</b>]")
    (tmp_path / "cell.html").write_text(Numbered([Candidate(answer, 0.75)])._repr_html_() + resolved._repr_html_())
    page = open_page(tmp_path / "cell.html")
    assert page.locator("mark").all_inner_texts() == ["Ada", "<b>Bo</b>", "They [Ada + <b>Bo</b>]"]
    assert page.inner_text("p") == "Ada + <b>Bo</b> (confidence 0.75)" and page.inner_text("div") == str(resolved)


def test_an_answer_is_still_a_list_of_spans():
    answer = Answer(spans("Ada"), 0.75, TEXT)
    for same in (copy.deepcopy(answer), pickle.loads(pickle.dumps(answer))):
        assert (same, same.confidence, repr(same)) == (spans("Ada"), 0.75, repr(spans("Ada")))


def test_an_answer_and_its_candidates_become_json():
    answer = Answer(spans("Cy"), 0.75, TEXT)
    fields = {"answers": [{"text": "Cy", "start": 59, "end": 61, "score": 0.5}], "sentences": ["[[Cy]] left."]}
    assert json.loads(json.dumps(answer.to_dict())) == fields | {"confidence": 0.75, "calibrated": False}
    assert Numbered([Candidate(answer, 0.75)]).to_dict() == {"results": [fields | {"score": 0.75}]}


def test_nested_and_crossing_mentions_keep_the_text_whole():
    shown = Resolved([], "a b c d", [[(0, 5), (6, 7)], [(0, 1), (4, 7)]], [None, None]).coloured()
    assert shown.count("<mark") == shown.count("</mark>") == 4
    assert re.sub(r"<sub>\d</sub>|<.*?>", "", shown) == "a b c d"
