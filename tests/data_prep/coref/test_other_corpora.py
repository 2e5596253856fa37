"""Corpora in other languages and in other tools' layouts."""

import pytest

import data_prep
from data_prep import InputError
from data_prep.coref import corpus
from tests import helpers, layouts

SENTENCES = [["Ada", "sold", "the", "mill", "."], ["She", "missed", "it", "."]]
WORDS = SENTENCES[0] + SENTENCES[1]
INCLUSIVE, EXCLUSIVE = [[[0, 0], [5, 5]], [[2, 3], [7, 7]]], [[[0, 1], [5, 6]], [[2, 4], [7, 8]]]


def read(tmp_path, data, **options):
    (tmp_path / "file").write_bytes(data if isinstance(data, bytes) else data.encode())
    return corpus.read([tmp_path / "file"], **options)


def chains(found):
    return [[document.text_of(span) for span in chain] for document in found.documents for chain in document.chains]


def tagged(text):
    """As helpers.conll, from words such as Ada:NNP/(1)."""
    rows = [line.split("  ") for line in helpers.conll(text).split("\n")]
    return "\n".join(" ".join([*row[:3], *row[3].split(":", 1), *row[5:]] if len(row) > 3 else row) for row in rows)


def answers(tmp_path, text, **options):
    (tmp_path / "file").write_text(text)
    data_prep.convert(tmp_path / "file", out=tmp_path / "qa.json", **options)
    return [example.answer_texts[0] for example in data_prep.read(tmp_path / "qa.json")]


@pytest.mark.parametrize(
    ("value", "note"),
    [
        ({"sentences": SENTENCES, "clusters": INCLUSIVE}, None),
        ({"sentences": SENTENCES, "clusters": EXCLUSIVE}, "files_taken_to_have_exclusive_ends"),
        (
            {"sentences": SENTENCES, "clusters": [], "predicted_clusters": INCLUSIVE},
            "documents_with_predicted_clusters",
        ),
        (
            {"sentences": SENTENCES, "clusters": INCLUSIVE, "predicted_clusters": [[[1, 1]]]},
            "predicted_clusters_ignored_for_the_gold_ones",
        ),
        (
            {
                "sentences": [SENTENCES[0], [" "], SENTENCES[1]],
                "mention_clusters": [[[0, 0, 1], [2, 0, 1]], [[0, 2, 4], [2, 2, 3]]],
            },
            None,
        ),
        ({"cased_words": WORDS, "sent_id": [0] * 5 + [1] * 4, "span_clusters": EXCLUSIVE}, None),
        ({"document": WORDS, "clusters": INCLUSIVE}, "documents_with_guessed_sentences"),
        ({"tokens": WORDS, "clusters": INCLUSIVE}, "documents_with_guessed_sentences"),
        ({"tokens": WORDS, "clusters_token_offsets": INCLUSIVE}, "documents_with_guessed_sentences"),
        (
            {"text": "Ada sold the mill.\nShe missed it.", "clusters": [[[0, 3], [19, 22]], [[9, 17], [30, 32]]]},
            "documents_with_guessed_sentences",
        ),
    ],
)
def test_every_tools_jsonlines_gives_the_same_document(tmp_path, value, note):
    found = read(tmp_path, layouts.lines([value]))
    assert chains(found) == [["Ada", "She"], ["the mill", "it"]] and list(found.notes) == ([note] if note else [])
    assert (found.documents[0].text, found.documents[0].bounds) == ("Ada sold the mill. She missed it.", (0, 5, 9))
    assert corpus.is_corpus(tmp_path / "file")


def test_ends_that_could_be_either_are_refused_with_both_readings(tmp_path):
    data = layouts.lines([{"sentences": SENTENCES, "clusters": [[[0, 1], [5, 6]]]}])
    with pytest.raises(InputError, match="'Ada sold' with --ends inclusive, and 'Ada' with --ends exclusive"):
        read(tmp_path, data)
    assert chains(read(tmp_path, data, ends="exclusive")) == [["Ada", "She"]]
    assert chains(read(tmp_path, data, ends="inclusive")) == [["Ada sold", "She missed"]]


def test_an_end_past_the_last_word_is_exclusive(tmp_path):
    value = {"sentences": [["Ada", "saw", "herself"]], "clusters": [[[0, 1], [2, 3]]]}
    assert chains(read(tmp_path, layouts.lines([value]))) == [["Ada", "herself"]]


def test_one_empty_mention_does_not_make_exclusive_ends_inclusive(tmp_path):
    rows = [{"sentences": SENTENCES, "clusters": EXCLUSIVE}] * 5 + [{"sentences": SENTENCES, "clusters": [[[1, 1]]]}]
    with pytest.raises(InputError, match=r"line 6: .* an exclusive end"):
        read(tmp_path, layouts.lines(rows))


def test_predicted_clusters_are_not_mixed_with_gold_ones(tmp_path):
    rows = [{"sentences": SENTENCES, "clusters": gold, "predicted_clusters": [[[1, 1]]]} for gold in (INCLUSIVE, [])]
    assert chains(read(tmp_path, layouts.lines(rows))) == [["Ada", "She"], ["the mill", "it"]]


@pytest.mark.parametrize(
    "value",
    [
        {"document": WORDS, "top_spans": [], "clusters": [[[0, 1], [2, 3]]]},
        {"tokens": WORDS, "clusters_token_offsets": [[[0, 1], [2, 3]]], "clusters_char_offsets": None},
    ],
)
def test_allennlps_and_mavericks_ends_are_inclusive_without_a_mention_of_one_word(tmp_path, value):
    assert chains(read(tmp_path, layouts.lines([value]))) == [["Ada sold", "the mill"]]


def test_white_space_as_a_word_keeps_its_position_and_is_in_no_mention(tmp_path):
    sentences = [["\n\n", "Ada", "\n", "Lee", "ran", "."], ["\n"], [" ", "She", "\n", "fell", "."]]
    found = read(tmp_path, layouts.lines([{"sentences": sentences, "clusters": [[[0, 3], [6, 6], [8, 9]]]}]))
    assert (found.documents[0].text, chains(found)) == ("Ada Lee ran. She fell.", [["Ada Lee", "She"]])
    assert found.notes == {"mentions_without_text_skipped": 1}


def hub_row(*sentences):
    names = ("part_id", "words", "pos_tags", "coref_spans")
    rows = [dict(zip(names, (part, text.split(), *rest), strict=True)) for part, text, *rest in sentences]
    return layouts.lines([{"document_id": "nw/a_0001", "sentences": rows}]).decode()


def test_the_hubs_ontonotes_numbers_its_chains_within_a_part(tmp_path):
    row = hub_row(
        (0, "Ada Lee ran .", [25, 25, 40, 7], [[0, 0, 1]]),
        (0, "Then she fell .", [32, 30, 40, 7], [[0, 1, 1]]),
        (1, "Bo sat .", [25, 40, 7], [[0, 0, 0]]),
        (1, "He slept .", [30, 40, 7], [[0, 0, 0]]),
    )
    assert [(each.name, each.part) for each in read(tmp_path, row).documents] == [("nw/a_0001", n) for n in "01"]
    assert answers(tmp_path, row) == ["Ada Lee", "Bo"]
    with pytest.raises(InputError, match=r"sentences.0.: .0, 0, 3. is no chain, first word and last word"):
        read(tmp_path, hub_row((0, "Bo sat .", [25, 40, 7], [[0, 0, 3]])))


def test_the_hubs_chinese_needs_the_number_of_the_pronouns_tag(tmp_path):
    row = hub_row(
        (0, "林舟 买 了 船 。", [22, 35, 2, 21, 28], [[4, 0, 0]]),
        (0, "他 说 他 后悔 。", [27, 35, 27, 35, 28], [[4, 0, 0], [4, 2, 2]]),
    )
    with pytest.raises(InputError, match="--pronoun-tags"):
        answers(tmp_path, row)
    assert answers(tmp_path, row, pronoun_tags="27") == ["林舟", "林舟"]


@pytest.mark.parametrize(
    ("name", "text", "format"),
    [
        ("a.ann", "*\tCoreference T1 T2\nT1\tMention 0 3\tAda\nT2\tMention 9 12\tShe\n", "brat"),
        ("a.tsv", "#FORMAT=WebAnno TSV 3.2\n\n#Text=Ada\n1-1\t0-3\tAda\t*->1-1\t*[1]\n", "WebAnno"),
        ("a.entities", "COREF\tstart_token\tend_token\tprop\tcat\ttext\n1\t0\t4\tNOM\tPER\ta b c d e\n", "BookNLP"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, format):
    (tmp_path / name).write_text(text)
    assert corpus.is_corpus(tmp_path / name)
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=f"{format}.* not read"):
            corpus.read([source])


def test_parquet_is_refused_with_a_way_out(tmp_path):
    with pytest.raises(InputError, match="Save it as JSON Lines"):
        read(tmp_path, b"PAR1\0")


@pytest.mark.parametrize(
    "row", ["{word}\tJo Ng\t(P0) | (P1)\t{mark}", "{n} {word} X {mark}", "d\t{n}\t{word}\t{mark}", "d {word} X {mark}"]
)
def test_four_columns(tmp_path, row):
    marks = {"Ada": "(1)", "she": "(1)"}
    words = "Ada took # 5 , and she won".split()
    rows = [row.format(n=n, word=word, mark=marks.get(word, "-")) for n, word in enumerate(words)]
    lines = ["#begin document (d)", "#word\tspeaker\ttype\tcoreference", *rows, "#end document"]
    found = read(tmp_path, "\n".join(lines))
    assert (found.documents[0].words, chains(found)) == (tuple(words), [["Ada", "she"]])
    with pytest.raises(InputError, match="line 4: expected 4 columns"):
        read(tmp_path, "\n".join([*lines[:3], "1\ttook\t-", *lines[4:]]))


def test_a_stray_line_between_documents_is_counted(tmp_path):
    found = read(tmp_path, helpers.conll("Ada/(1)") + "null\n" + helpers.conll("Bo/(1)", "b") + "The end\n")
    assert (chains(found), found.notes) == ([["Ada"], ["Bo"]], {"lines_outside_documents_skipped": 2})


def test_a_warning_names_one_of_many_files(tmp_path, caplog):
    paths = [tmp_path / f"{number}.conll" for number in range(9)]
    for path in paths:
        path.write_text(helpers.conll("Ada/(1)") + "null")
    corpus.read(paths)
    assert caplog.messages[0].startswith(f"{paths[0]} and 8 more:\n")


def test_a_title_ends_no_guessed_sentence(tmp_path):
    text = "Ada met Prof. Lee. She left."
    [document] = read(tmp_path, layouts.lines([{"text": text, "clusters": [[[0, 3]]]}])).documents
    assert document.around((0, 1)) == ("", "Ada", " met Prof. Lee.")
    [document] = read(tmp_path, helpers.conll("Ada/(1) met Ms . Lee . She left .")).documents
    assert document.around((0, 1)) == ("", "Ada", " met Ms. Lee.")


def test_character_offsets_that_miss_their_strings_are_refused(tmp_path):
    value = {"text": "🎻 Ada ran.", "clusters": [[[3, 6]]], "clusters_strings": [["Ada"]]}
    with pytest.raises(InputError, match="clusters_strings is not what the offsets give"):
        read(tmp_path, layouts.lines([value]))
    with pytest.raises(InputError, match="start or end inside a word"):
        read(tmp_path, layouts.lines([{"text": " ".join(WORDS), "clusters": EXCLUSIVE}]))


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("The miller ’ s son/(1) didn ’ t knock .", "The miller’s son didn’t knock."),
        ("He/(1) said ' I ' m late ' .", "He said 'I'm late'."),
        ("O ’ Brien/(1) saw l ' homme .", "O’Brien saw l'homme."),
        ("林舟/(1) 买 了 Nokia N8 。 | 他/(1) 很 后悔 。", "林舟买了Nokia N8。他很后悔。"),
        ("彼女/(1) は 船 を 売っ た 。", "彼女は船を売った。"),
        ("그녀는/(1) 배를 팔았다 .", "그녀는 배를 팔았다."),
    ],
)
def test_words_are_spaced_as_their_language_has_it(tmp_path, words, text):
    assert read(tmp_path, helpers.conll(words)).documents[0].text == text


def test_a_known_tag_set_finds_the_pronouns_and_an_unknown_one_must_be_told(tmp_path):
    story = (
        "Lotte:{name}/(1) zong:{verb} luid:{other} .:{other} | Zij:{pro}/(1) pakte:{verb} haar:{pro}/(1) jas:{other}"
    )
    dutch = tagged(story.format(name="N[eigen]", verb="WW[pv]", other="BW[]", pro="VNW[pers]"))
    assert answers(tmp_path, dutch) == ["Lotte", "Lotte"]
    # Here DET and PRP, which are pronouns elsewhere, are no sign that the set is known.
    unknown = tagged(story.format(name="NAM", verb="VER", other="PRP", pro="PRO"))
    with pytest.raises(InputError, match=r"commonest tags are PRP, VER, PRO, NAM.*--pronoun-tags"):
        answers(tmp_path, unknown)
    assert answers(tmp_path, unknown, pronoun_tags="PRO") == ["Lotte", "Lotte"]
    with pytest.raises(InputError, match="No tag of"):
        answers(tmp_path, unknown, pronoun_tags="VNW")


def conllu(*sentences):
    """Each word is form, tag, parent and any last column, joined by slashes."""
    rows = ([(*word.split("/"), "_")[:4] for word in sentence.split()] for sentence in sentences)
    line = "{0}\t{1}\t_\t{2}\t_\t_\t{3}\t_\t_\t{4}\n".format
    return "\n".join("".join(line(number, *word) for number, word in enumerate(each, 1)) for each in rows)


@pytest.mark.parametrize(
    ("mention", "is_pronoun"),
    [
        ("sí/PRON/0/Entity=(e1 misma/ADJ/0/Entity=e1)", True),
        ("ella/PRON/2/Entity=(e1 de/ADP/5 Lugo/PROPN/3/Entity=e1)", True),
        ("su/PRON/4/Entity=(e1 doble/NOUN/2/Entity=e1)", False),
        ("su/PRON/0/Entity=(e1 doble/NOUN/0/Entity=e1)", False),
    ],
)
def test_a_mention_headed_by_a_pronoun_is_no_answer(tmp_path, mention, is_pronoun):
    text = conllu(
        f"Nuria/PROPN/2/Entity=(e1) mira/VERB/0 {mention}", "Luego/ADV/3 Ella/PRON/3/Entity=(e1) calla/VERB/0 ya/ADV/3"
    )
    assert answers(tmp_path, text)[-1] == ("Nuria" if is_pronoun else "su doble")


def test_split_antecedents_are_counted_and_universal_anaphora_is_named(tmp_path):
    assert (
        read(tmp_path, conllu("They/PRON/0/Entity=(e3)|SplitAnte=e1<e3,e2<e3")).notes["split_antecedents_ignored"] == 1
    )
    with pytest.raises(InputError, match="Universal Anaphora"):
        read(tmp_path, "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC IDENTITY\n1" + " _" * 10)


def test_an_auto_file_is_read_unless_its_gold_twin_is_there(tmp_path):
    for name in ("a.v4_auto_conll", "a.v4_gold_conll", "b.v4_auto_conll"):
        (tmp_path / name).write_text(helpers.conll(f"{name}/(1) ran ."))
    found = corpus.read([tmp_path])
    assert chains(found) == [["a.v4_gold_conll"], ["b.v4_auto_conll"]]
    assert found.notes["auto_files_ignored_for_the_gold_ones"] == 1
