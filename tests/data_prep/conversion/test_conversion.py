import collections
import json

import pytest

import data_prep
from data_prep import InputError
from data_prep.coref import corpus, mentions
from data_prep.datasets import splitting
from tests import helpers
from tests.helpers import SAMPLES, conll

STORY = "Ada/(1 Lee/1) wrote . | The/(1 poet/1) said she/(1) would . | She/(1) did ."


@pytest.fixture
def convert(tmp_path):
    def run(text, **options):
        (tmp_path / "a.conll").write_text(text)
        result = data_prep.convert(tmp_path / "a.conll", out=tmp_path / "a.json", **options)
        assert result["questions"] + sum(result["skipped"].values()) == result["mentions"]
        return data_prep.read(tmp_path / "a.json"), result["skipped"]

    return run


def test_the_query_marks_the_mention_itself(convert):
    found, skipped = convert(conll("Ada/(1) met Bo/(2) . | He/(2) said he/(2) liked her/(1) ."))
    assert [(e.question, e.answer_texts, e.passage[slice(*e.anaphor)]) for e in found] == [
        ("<ref> He </ref> said he liked her.", ["Bo"], "He"),
        ("He said <ref> he </ref> liked her.", ["Bo"], "he"),
        ("He said he liked <ref> her </ref>.", ["Ada"], "her"),
    ]
    assert skipped == {"no_antecedent": 2} and not found.notes


@pytest.mark.parametrize(
    ("antecedent", "answers", "mode"),
    [
        ("closest", [["Ada Lee"], ["The poet"], ["The poet"]], "parts"),
        ("first", [["Ada Lee"]] * 3, "parts"),
        ("name", [["Ada Lee"]] * 3, "parts"),
        ("chain", [["Ada Lee"], ["The poet", "Ada Lee"], ["she", "The poet", "Ada Lee"]], "alternatives"),
        ("both", [["Ada Lee"], ["The poet", "Ada Lee"], ["The poet", "Ada Lee"]], "alternatives"),
    ],
)
def test_the_choice_of_antecedent(convert, antecedent, answers, mode):
    found, _ = convert(conll(STORY), antecedent=antecedent)
    assert ([e.answer_texts for e in found], found.answer_mode) == (answers, mode)


def test_every_mention_without_a_question_is_counted(convert):
    text = (
        "Ada/(1) met Bo/(2) in Oslo/(3) . | We/(4) saw OUR/(4) error . | ADA/(1) sang . | "
        "She/(1) won . | She/(1) won . | "
        "Cy/(5) came . | He/(2) sat . | He/(5) sat . | They/(2)|(5) left . | The/(6 man/6) who knew him/(6)"
    )
    found, skipped = convert(conll(text.replace("man/6)", "man").replace("him/(6)", "him/(6)|6)")))
    assert [e.question for e in found] == ["<ref> She </ref> won."]
    assert skipped == {
        "no_antecedent": 5,
        "singleton": 1,
        "pronoun_only_chain": 2,
        "anaphor_equals_answer": 1,
        "repeated_question": 1,
        "ambiguous_question": 2,
        "anaphor_in_several_chains": 2,
    }


def test_the_papers_pronouns():
    assert len(mentions.PRONOUNS) == 121
    assert [mentions.is_english_pronoun(word) for word in ("He", "us", "US", "Ada")] == [True, True, False, False]


def test_the_challenge_guideline(convert):
    found, skipped = convert(conll(f"{STORY} | Lee/(1) won ."), challenge=True)
    assert [e.question for e in found] == ["<ref> The poet </ref> said she would.", "<ref> She </ref> did."]
    assert skipped == {"no_antecedent": 1, "same_sentence": 1, "antecedent_not_more_informative": 1}


def test_far_pairs_are_skipped_unless_documents_stay_whole(convert):
    text = conll(f"Ada/(1) ran . | She/(1) fell . | {'It is so . | ' * 100}She/(1) rose .")
    found, skipped = convert(text)
    assert len(found) == skipped["too_far_apart"] == 1 and 340 < len(found[0].passage.replace(".", " .").split()) <= 350
    assert [e.passage[-9:] for e in convert(text, max_words=0)[0]] == ["She rose."] * 2


def test_parts_have_their_own_entities_and_ids_and_share_a_split(convert, tmp_path):
    text = "".join(
        conll(f"{name}/(0) ran . | She/(0) fell .", document, part)
        for name, document, part in [("Ada", "a", "000"), ("Eve", "a", "001"), ("Ida", "b", "000")]
    )
    found, _ = convert(text)
    assert [e.answer_texts for e in found] == [["Ada"], ["Eve"], ["Ida"]] and len({e.id for e in found}) == 3
    parts = splitting.divide(found, {"x": 0.5, "y": 0.5}, seed=0)
    assert sorted([e.document for e in part] for part in parts.values()) == [["a", "a"], ["b"]]
    assert convert(text + text)[1]["repeated_document"] == 6


def test_ids_are_stable_and_samples_nest(convert):
    stories = (SAMPLES / "stories.conll").read_text()
    whole, _ = convert(stories)
    (five, skipped), (nine, _), (other, _) = (convert(stories, sample=n, seed=s) for n, s in ((5, 0), (9, 0), (5, 1)))
    assert len(five) == 5 and skipped["not_sampled"] == len(whole) - 5
    assert set(five) < set(nine) < set(whole) and set(other) != set(five)
    assert set(whole) < set(convert(conll(STORY) + stories)[0])


def test_other_languages_need_parts_of_speech(convert):
    words = ["Marie", "dort", "."], ["Elle", "rêve", "."], ["Il", "pleut", "sur", "la", "ville", "."] * 6
    tags = [["PROPN", "VERB", "PUNCT"], ["PRON", "VERB", "PUNCT"], ["X"] * 36]
    french = {"sentences": words, "clusters": [[[0, 0], [3, 3], [6, 6]]]}
    assert [e.answer_texts for e in convert(json.dumps(french | {"pos": tags}))[0]] == [["Marie"], ["Marie"]]
    with pytest.raises(InputError, match="Only English pronouns are known"):
        convert(json.dumps(french))
    with pytest.raises(InputError, match="knows only English"):
        convert(json.dumps(french | {"pos": tags}), questions="rules")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"questions": "bart"}, "needs --generator"),
        ({"generator": "x"}, "for --questions bart"),
        ({"beams": 4}, "for --questions bart"),
        ({"sample": 0}, "at least 1"),
        ({"questions": "bart", "generator": "x", "beams": 0}, "at least 1"),
    ],
)
def test_bad_options_are_refused(convert, options, message):
    with pytest.raises(InputError, match=message):
        convert(conll(STORY), **options)


def test_no_question_is_no_success(convert, tmp_path):
    with pytest.raises(InputError, match="singleton: 1"):
        convert(conll("Ada/(1) ran"))
    assert not (tmp_path / "a.json").exists()


def test_records_and_json_agree_and_split(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    total = cli("convert", SAMPLES / "stories.conll", "--name", "dec", "--json").json["questions"]
    assert "no antecedent" in cli("convert", SAMPLES / "stories.conll", "--out", "dec.json").out
    assert data_prep.read("dec").examples == data_prep.read("dec.json").examples
    cli("split", "dec", "--parts", "a=0.75,b=0.25")
    cli("split", "dec.json", "--parts", "a=0.75,b=0.25", "--out", "parts")
    a, b = data_prep.read("a"), data_prep.read("parts/b.json")
    assert len(a) + len(b) == total and not {e.document for e in a} & {e.document for e in b}
    for parts in ("a=0.5,b=0.2", "a=1", "a,b", "a=0.5,a=0.5", "dec=0.5,b=0.5", "a=nan,b=1"):
        cli("split", "dec", "--parts", parts, status=2)


def test_a_split_keeps_its_shares_and_no_passage_on_two_sides():
    examples = [helpers.example(f"Passage {i % 90}.", id=str(i)) for i in range(200)]
    examples = [data_prep.Example(e.id, e.question, e.passage, document=f"d{e.id}") for e in examples]
    qa_set = data_prep.example.QASet("set", tuple(examples))
    one, again, other = (splitting.divide(qa_set, {"a": 0.9, "b": 0.1}, seed) for seed in (0, 0, 1))
    assert abs(len(one["b"]) - 20) <= 3 and not one["a"].passages & one["b"].passages
    assert one["b"].examples == again["b"].examples != other["b"].examples


@pytest.mark.parametrize(
    ("path", "antecedent"),
    [
        ("litbank/conll", "closest"),
        ("litbank/corefud", "first"),
        ("gum/ontogum_conll", "both"),
        ("gum/gum_conll", "closest"),
        ("gum/gum_conllu", "both"),
        ("gum/ontogum_conllu", "first"),
    ],
)
def test_real_output_is_sound(shared, tmp_path, path, antecedent):
    result = data_prep.convert(shared / "data" / path, out=tmp_path / "a.json", antecedent=antecedent)
    assert result["questions"] + sum(result["skipped"].values()) == result["mentions"]
    found = data_prep.read(tmp_path / "a.json")
    assert not found.notes, "an offset needed repair, or an id is repeated"
    assert max(collections.Counter((e.passage, e.question) for e in found).values()) == 1

    documents = {d.name: d for d in corpus.read([shared / "data" / path]).documents}
    linked = {name: [set(map(d.characters, chain)) for chain in d.chains] for name, d in documents.items()}
    for e in found[::7]:
        shift = documents[e.document].text.index(e.passage)
        spans = {(shift + a, shift + b) for a, b in [e.anaphor, *((a.start, a.start + len(a.text)) for a in e.answers)]}
        assert any(spans <= chain for chain in linked[e.document])
    if path == "litbank/conll":
        # Of the text outside the pair, the share that lies before it.
        shares = [e.answers[0].start / (len(e.passage) - e.anaphor[1] + e.answers[0].start + 1) for e in found]
        fifths = collections.Counter(int(5 * share) for share in shares)
        assert len(found) / 8 < min(fifths.values()) <= max(fifths.values()) < len(found) / 3
        assert len(found) > 5 * result["passages"]


def test_a_file_of_the_corpus_is_not_overwritten(tmp_path):
    (tmp_path / "a.conll").write_text(conll(STORY))
    with pytest.raises(InputError, match="also an input"):
        data_prep.convert(tmp_path, out=tmp_path / "a.conll")


def test_one_text_under_two_names_is_one_source(convert, caplog):
    text = f"{STORY} | {'It is so . | ' * 20}So ."
    found, _ = convert(conll(text, "novel") + conll(text, "novel_brat"))
    assert len(found) == 6 and {e.document for e in found} == {"novel"} and "two names" in caplog.text


def test_two_annotations_of_one_document_are_refused(convert):
    with pytest.raises(InputError, match=r"doc is there twice, with different chains: at .*line 1, and at .*line 19"):
        convert(conll(STORY) + conll(STORY.replace("She/(1)", "She")))


def test_a_group_is_no_answer_for_its_member(convert):
    found, _ = convert(conll("Ada/(1) met Bo/(2) . | The/(1|(2 team/1)|2) won . | She/(1) sang ."))
    assert [e.answer_texts for e in found] == [["Ada"]]


@pytest.mark.parametrize("mask", ["_", "____", "███", "***", "XXX", "###", "<mask>"])
def test_a_masked_document_is_skipped_and_counted(tmp_path, mask):
    paths = [tmp_path / "masked.conll", tmp_path / "plain.conll"]
    paths[0].write_text(conll("M/(1 M/1) M , M . | M/(1) M M .".replace("M", mask), "masked"))
    paths[1].write_text(conll(STORY))
    for sources in (tmp_path, paths):
        result = data_prep.convert(sources, out=tmp_path / ".a.json")
        assert (result["documents"], result["questions"], result["notes"]) == (1, 3, {"masked_documents_skipped": 1})
    for english in (False, True):
        with pytest.raises(InputError, match="the words are masked"):
            data_prep.convert(paths[0], out=tmp_path / ".a.json", english=english)


@pytest.mark.parametrize("options", [{}, {"antecedent": "chain", "unlinked": True}])
@pytest.mark.parametrize("mask", ["_", "____"])
def test_the_masked_part_of_a_document_is_in_no_question_or_answer(convert, mask, options):
    text = "Ada/(1) ran to the mill . | M/(1 M/1) M it M her/(1) . | Then M/(1) sat . | She/(1) fell ."
    found, skipped = convert(conll(text.replace("M", mask)), **options)
    assert [(e.question, e.answer_texts[-1]) for e in found] == [("<ref> She </ref> fell.", "Ada")]
    assert "_" not in "".join(found[0].answer_texts) and skipped == {"masked_text": 3, "no_antecedent": 1}


def test_italics_and_a_blank_are_no_masks(convert):
    found, _ = convert(conll("The/(1 _ Swift _/1) sailed . | In 17 __ , _ she/(1) _ sank ."))
    assert [e.answer_texts for e in found] == [["The _ Swift _"]]


@pytest.mark.parametrize(
    ("name", "mentions_read", "answers"),
    [
        ("gum", 4, ["Odile Marsh", "the ferry"]),
        ("stray_line.conll", 5, ["Tessaly Brook", "the Wendle Press", "Tessaly Brook"]),
        ("novel.jsonl", 5, ["Hester Quill", "Jonah", "Jonah"]),
        ("hub_rows.jsonl", 6, ["Ruben Achterberg", "a bakery", "Mirela"]),
        ("predictor.json", 4, ["Farah Denholm", "the old piano"]),
        ("token_offsets.json", 4, ["Noor Vance", "the snow plough"]),
    ],
)
def test_files_in_the_shapes_of_public_ones(shared, tmp_path, name, mentions_read, answers):
    assert data_prep.convert(shared / "data/field2" / name, out=tmp_path / "a.json")["mentions"] == mentions_read
    assert [e.answer_texts[0] for e in data_prep.read(tmp_path / "a.json")] == answers


def test_a_possessive_ending_makes_no_other_answer(convert):
    assert convert(conll("Ada/(1) ran . | Ada/(1 's/1) cat saw her/(1) ."))[1]["anaphor_equals_answer"] == 1


def test_a_lost_alternative_is_counted(convert, caplog):
    found, _ = convert(conll(STORY), antecedent="both", max_words=10)
    assert found[-1].answer_texts == ["The poet"] and "alternative answers too far away: 1" in caplog.text


def test_terse_english_can_be_declared(convert):
    text = conll("Aspirin/(1) inhibits platelet aggregation . | This/(1 drug/1) reduces fever .")
    with pytest.raises(InputError, match="--english"):
        convert(text)
    assert convert(text, english=True)[0][0].answer_texts == ["Aspirin"]


@pytest.mark.parametrize(
    ("anaphors", "kept"), [("all", ["The poet", "I", "she"]), ("pronouns", ["I", "she"]), ("third-person", ["she"])]
)
def test_the_choice_of_anaphors(convert, anaphors, kept):
    found, skipped = convert(
        conll("Ada/(1) wrote . | The/(1 poet/1) said I/(1) can , and she/(1) did ."), anaphors=anaphors
    )
    assert [e.passage[slice(*e.anaphor)] for e in found] == kept
    assert ("other_kind_of_anaphor" in skipped) == (anaphors != "all")


@pytest.mark.parametrize("address", ["sir/(1)", "Madam/(1)", "my/(1 dear fellow/1)", "your/(1 honour/1)"])
def test_a_form_of_address_is_no_answer(convert, address):
    found, _ = convert(conll(f"Bo/(1) came . | Yes , {address} . | He/(1) left ."))
    assert found[-1].answer_texts == ["Bo"]


def test_a_chain_without_a_name_and_a_pronoun_in_no_chain(convert):
    text = conll("It rained on the/(1 poet/1) . | She/(1) ran , and Bo/(2) lost his/(2) hat .")
    assert convert(text, antecedent="name")[1]["chain_without_a_name"] == 2
    found, _ = convert(text, unlinked=True)
    assert {e.passage[slice(*e.anaphor)]: e.answer_texts for e in found} == {
        "It": [],
        "She": ["the poet"],
        "his": ["Bo"],
    }
    with pytest.raises(InputError, match="are for --questions dec"):
        convert(text, unlinked=True, questions="rules")


@pytest.mark.parametrize("text", ["my little sister", "my old car", "honey"])
def test_an_ordinary_description_is_no_form_of_address(text):
    assert not mentions.is_form_of_address(text)
