import pytest

import data_prep
from data_prep import InputError
from data_prep.common import extras
from data_prep.common.tally import Tally
from data_prep.conversion import pairs
from data_prep.conversion.rules import asking
from data_prep.conversion.wording import Skip
from data_prep.coref import corpus
from tests.helpers import conll

WOMAN, THING, PEOPLE = "A/(1 woman/1) came .", "An/(1 iron/1) fell .", "The/(1 sailors/1) came ."


def question(tmp_path, first, second):
    (tmp_path / "a.conll").write_text(conll(f"{first} | {second}"))
    [document] = corpus.read([tmp_path / "a.conll"]).documents
    return asking.write(pairs.find(document, pairs.Selection(max_words=0), Tally()))[0]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (THING, "The angel tied the dragon with the/(1 chain/1) .", "What did the angel tie the dragon with?"),
        (WOMAN, "She/(1) opened the heavy door .", "Who opened the heavy door?"),
        (WOMAN, "The guard followed her/(1) .", "Who did the guard follow?"),
        (THING, "The guard polishes it/(1) every morning .", "What does the guard polish every morning?"),
        (WOMAN, "The guards have questioned her/(1) .", "Who have the guards questioned?"),
        (WOMAN, "The guard did n't recognize her/(1) .", "Who did the guard not recognize?"),
        (WOMAN, "The guard was afraid of her/(1) .", "Who was the guard afraid of?"),
        (WOMAN, "The guard wanted to help her/(1) .", "Who did the guard want to help?"),
        (WOMAN, "Her/(1) brother sold the farm .", "Whose brother sold the farm?"),
        (WOMAN, "The guard took her/(1) passport .", "Whose passport did the guard take?"),
        (PEOPLE, "They/(1) were mending the nets .", "Who was mending the nets?"),
        (PEOPLE, "They/(1) carry the heavy boxes .", "Who carries the heavy boxes?"),
        (WOMAN, "I/(1) 'll bring the lamp , if nobody minds .", "Who will bring the lamp?"),
        (WOMAN, "In the morning she/(1) left the town .", "Who left the town in the morning?"),
        (WOMAN, "She/(1) rose and left the room .", "Who rose and left the room?"),
        (WOMAN, "She/(1) smiled .", Skip("too_vague")),
        (WOMAN, "If she/(1) sold the farm , we would starve .", Skip("clause_not_a_statement")),
        (WOMAN, "Did she/(1) sell the farm ?", Skip("clause_not_a_statement")),
        (WOMAN, "She/(1) sold my old horse .", Skip("depends_on_the_speaker")),
        (WOMAN, "She/(1) greeted another woman .", Skip("question_holds_its_answer")),
    ],
)
def test_questions(tmp_path, first, second, expected):
    assert question(tmp_path, first, second) == expected


def test_a_missing_model_names_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "SPACY_MODEL", "en_absent")
    monkeypatch.setattr(extras, "english_pipeline", extras.english_pipeline.__wrapped__)
    with pytest.raises(InputError, match="python -m spacy download en_absent"):
        question(tmp_path, WOMAN, "She/(1) left .")


def test_real_questions_are_sound(shared, tmp_path):
    paths = sorted((shared / "data/litbank/conll").iterdir())[:4]
    result = data_prep.convert(paths, out=tmp_path / "a.json", questions="rules")
    found = data_prep.read(tmp_path / "a.json")
    assert result["questions"] + sum(result["skipped"].values()) == result["mentions"] and not found.notes
    assert len({(e.passage, e.question) for e in found}) == len(found) > 50
    assert all(e.question.split()[0] in ("Who", "What", "Whose") and e.question.endswith("?") for e in found)
