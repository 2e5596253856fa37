import pytest

from data_prep.common import sentences


@pytest.mark.parametrize(
    "sentence",
    [
        "Ms. Lee met Prof. Ng.",
        "Capt. Roe, Sgt. Poe and the Rev. J. Doe climbed Mt. Hood.",
        "MRS. LEE MET PROF. NG.",
        "It was Roe v. Doe, i.e. Ann's case.",
        "Acme Inc. (Leeds) sold No. 5 on Jan. 3.",
        "She sold Acme Inc.",
        "It took 5 ms.",
        "She said no.",
        "Was it I?",
        "The prize went to Amartya Sen.",
        "They sold nails etc.  and left.",
    ],
)
def test_a_sentence_ends_at_its_own_stop(sentence):
    text = f"Bo ran. {sentence} He fell."
    for at in (8, 7 + len(sentence)):
        assert text[slice(*sentences.around(text, at, at + 1))].strip() == sentence


def test_a_title_that_the_reach_cuts_ends_no_sentence():
    assert sentences.around("Prof. Ng ran.", 6, 8, reach=4) == (2, 12)
