import gzip
import json
import random

import pytest

from data_prep import InputError
from data_prep.coref import corpus
from tests.helpers import conll


def read(tmp_path, text, name="a.conll", **options):
    (tmp_path / name).write_bytes(text.encode())
    return corpus.read([tmp_path / name], **options)


def chains(document):
    return [[document.text_of(span) for span in chain] for chain in document.chains]


def conllu(*rows):
    """Each row is "ID FORM MISC"."""
    lines = ["\t".join([id, form, *"_______", misc]) for id, form, misc in map(str.split, rows)]
    return "\n".join(["# newdoc id = doc", "# global.Entity = eid-etype", *lines, ""])


def random_document(generator):
    """Sentences, and chains whose mentions nest and cross. Brackets cannot spell a crossing within one chain."""
    sentences = [[f"w{generator.randrange(99)}" for _ in range(generator.randint(1, 8))] for _ in range(3)]
    size = sum(map(len, sentences))
    found = []
    for _ in range(generator.randint(1, 5)):
        chain = set()
        for _ in range(generator.randint(1, 4)):
            first = generator.randrange(size)
            after = generator.randint(first + 1, min(first + 6, size))
            if not any(a < first < b < after or first < a < after < b for a, b in chain):
                chain.add((first, after))
        found.append(tuple(sorted(chain)))
    return sentences, found


def marks_at(at, found, label, attributes=""):
    spans = sorted(
        ((first, after, label(entity)) for entity, chain in enumerate(found) for first, after in chain),
        key=lambda s: s[0] - s[1],
    )
    closing = [f"{entity})" for first, after, entity in spans[::-1] if first < at == after - 1]
    opening = [f"({entity}{attributes}" + ")" * (after == at + 1) for first, after, entity in spans if first == at]
    return closing + opening


def write_rows(sentences, row):
    at = iter(range(999))
    return "\n".join(
        "".join(row(next(at), index, word) + "\n" for index, word in enumerate(words)) for words in sentences
    )


WRITERS = {
    "conll-2012": lambda sentences, found: (
        "#begin document (d); part 000\n"
        + write_rows(
            sentences,
            lambda at, i, w: f"d 0 {i}   {w} NN * - - - - * {'* ' * 5}{'|'.join(marks_at(at, found, str)) or '-'}",
        )
        + "\n#end document\n"
    ),
    "litbank": lambda sentences, found: (
        "#begin document (d); part 0\n"
        + write_rows(
            sentences,
            lambda at, i, w: "\t".join(["d", "0", str(i), w, *"________", "|".join(marks_at(at, found, str))]),
        )
        + "\n#end document\n"
    ),
    "gum": lambda sentences, found: (
        "# begin document d\n"
        + write_rows(
            sentences, lambda at, i, w: f"{at}\t{w}\t{''.join(marks_at(at, found, 'person-{}-A_B'.format)) or '_'}"
        ).replace("\n\n", "\n")
        + "# end document\n"
    ),
    "corefud": lambda sentences, found: (
        "# newdoc id = d\n# global.Entity = eid-etype-head\n"
        + write_rows(
            sentences,
            lambda at, i, w: "\t".join(
                [str(i + 1), w, *"_______", "A=b|Entity=" + "".join(marks_at(at, found, "e{}".format, "-person-1"))]
            ),
        )
    ),
    "jsonlines": lambda sentences, found: (
        json.dumps(
            {"doc_key": "d", "sentences": sentences, "clusters": [[[a, b - 1] for a, b in chain] for chain in found]}
        )
        + "\n"
    ),
}


@pytest.mark.parametrize("format", WRITERS)
def test_random_mentions_read_back_however_the_file_was_saved(tmp_path, format):
    generator = random.Random(0)
    for _ in range(100):
        sentences, found = random_document(generator)
        clean = WRITERS[format](sentences, found)
        for text in (
            clean,
            "\ufeff" + clean.replace("\n", "\r\n"),
            clean.replace("\t", "  "),
            clean.replace(" 0 ", "\t0\t"),
            "\n\n" + clean.replace("\n", " \n") + "\n\n",
        ):
            [document] = read(tmp_path, text, ends="inclusive").documents
            assert (document.name, document.chains) == ("d", tuple(sorted(found)))
            assert document.text == " ".join(word for words in sentences for word in words)


@pytest.mark.parametrize("format", WRITERS)
def test_a_damaged_file_gives_only_our_own_errors(tmp_path, format):
    generator = random.Random(1)
    for _ in range(300):
        text = list(WRITERS[format](*random_document(generator)))
        for _ in range(3):
            at = generator.randrange(len(text))
            text[at : at + generator.randrange(4)] = generator.choice(
                ["(", ")", "\t", "\n", " ", "-", "1-2", ".1", "#", "[", ""]
            )
        try:
            assert read(tmp_path, "".join(text)).documents
        except InputError as error:
            assert "a.conll" in str(error)


def test_brackets_of_one_entity_nest(tmp_path):
    assert read(tmp_path, conll("a/(3 b/(3 c/3) d/3)")).documents[0].chains == (((0, 4), (1, 3)),)


def test_a_span_marked_twice(tmp_path):
    found = read(tmp_path, conll("Ada/(4)|(4) met Bo/(5)|(6)"))
    assert chains(found.documents[0]) == [["Ada"], ["Bo"], ["Bo"]]
    assert found.notes == {"repeated_mentions_merged": 1, "mentions_in_several_chains": 1}


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("Ada -LRB- 36 -RRB- did n't go /.", "Ada (36) didn't go."),
        ("`` It 's $ 5 , or 9 % '' , %uh he said", "“It's $5, or 9%”, uh he said"),
        ('She said , " No . " The dogs \' well - fed owner', 'She said, "No." The dogs\' well-fed owner'),
        ("l' ordre , gon na", "l'ordre, gonna"),
    ],
)
def test_passages_read_as_natural_text(tmp_path, words, text):
    [document] = read(tmp_path, conll(f"{words} Bo/(1) | x")).documents
    assert document.text == f"{text} Bo x" and chains(document) == [["Bo"]]


def test_sentences_are_guessed_where_there_are_no_breaks(tmp_path):
    found = read(tmp_path, conll('Mr. Bo ran . " Stop ! " he said . Yahoo/(1 ! Inc/1) fell .'))
    assert found.documents[0].bounds == (0, 4, 11, 16)
    assert found.notes == {"documents_with_guessed_sentences": 1}


def test_corefud_ranges_empty_nodes_and_discontinuous_mentions(tmp_path):
    found = read(
        tmp_path,
        conllu(
            "1-2 Ada's _",
            "1 Ada Entity=(e1-person)",
            "2 's _",
            "3 chien Entity=(e5[1/2]-animal)",
            "3.1 it Entity=(e1-person)",
            "4-5 du _",
            "4 de Entity=(e7-x)",
            "5 le Entity=(e2-place",
            "6 parc Entity=e2)|SpaceAfter=No",
            "7 . Entity=(e5[2/2]-animal)",
        ),
    )
    assert found.documents[0].text == "Ada's chien du parc."
    assert chains(found.documents[0]) == [["Ada"], ["du parc"]]
    assert found.notes == {
        "mentions_without_text_skipped": 1,
        "discontinuous_mentions_skipped": 1,
        "mentions_inside_a_word_skipped": 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conll("Ada met/(1 Bo"), "line 3: a mention of 1 opens, and never closes"),
        (conll("Ada met Bo/1)"), "line 4: a mention of 1 closes"),
        (conll("Ada/(1) met").replace("  -\n", "  x\n"), "line 3: 'x' is not coreference"),
        (conll("Ada/(1) met").replace("#end document", ""), "line 1: .* may be cut off"),
        (conll("Ada/(1)") + "doc 0 1 ran -", "line 5: this line is in no document"),
        (conll("Ada/(1)").replace("  0  0  Ada", ""), "line 2: expected 3 columns"),
        (conll("[WORD]/(1) [WORD]"), "line 1: the words are all .WORD."),
        (conll("Ada/(PERSON) met"), "line 2: the last column holds"),
        (conll("Ada met Bo"), "marks no mentions"),
        (conllu("1 Ada Entity=(e1", "2 ran _"), "line 3: a mention of e1 opens"),
        (conllu("1 Ada Entity=(e1)") + "2\tran\n", "line 4: expected the 10 columns"),
        ('\n{"sentences": [["Ada"]], "clusters": [[[0, 2]]]}' * 2, "line 2: clusters.0. holds"),
        ('{"sentences": ["Ada ran"], "clusters": []}\n' * 2, "line 1: .sentences. must be a list of lists"),
        (conll("Ada/(1) " * 10).replace("\n", "\r\r\n"), "line 1: every word is a sentence"),
        ("Just some prose.", "line 1: not a coreference file"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_broken_file_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.conll,? {message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("format", WRITERS)
def test_a_corpus_may_be_packed_and_a_table_may_have_a_title(tmp_path, format):
    sentences, found = random_document(random.Random(2))
    text = WRITERS[format](sentences, found)
    titled = not text.startswith("{")
    (tmp_path / "a.conll.gz").write_bytes(gzip.compress(("Our corpus, May 2024\n\n" * titled + text).encode()))
    packed = corpus.read([tmp_path])
    assert [document.chains for document in packed.documents] == [tuple(sorted(found))]
    assert packed.notes.get("lines_above_the_header_skipped", 0) == titled


def test_a_tree_gives_its_gold_files(tmp_path):
    with pytest.raises(InputError, match="holds no coreference files"):
        corpus.read([tmp_path])
    (tmp_path / "bc/cctv").mkdir(parents=True)
    for name in ("a.v4_gold_conll", "a.v4_auto_conll"):
        (tmp_path / "bc/cctv" / name).write_text(conll("Ada/(0)") + conll("Bo/(0)", part="001"))
    found = corpus.read([tmp_path])
    assert [(d.name, d.part, chains(d)) for d in found.documents] == [
        ("doc", "000", [["Ada"]]),
        ("doc", "001", [["Bo"]]),
    ]
    assert found.notes == {"auto_files_ignored_for_the_gold_ones": 1}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("litbank/conll", {"documents": 100, "words": 210532, "mentions": 29103, "chains": 7927, "singletons": 5763}),
        ("litbank/corefud", {"documents": 10, "words": 21265, "mentions": 2856}),
        ("gum/ontogum_conll", {"documents": 108, "words": 98363, "mentions": 11668, "chains": 2933}),
        ("gum/gum_conll", {"documents": 8, "mentions": 1970}),
        ("gum/gum_conllu", {"documents": 20, "mentions": 4653}),
        ("gum/ontogum_conllu", {"documents": 8, "mentions": 817}),
        ("emailcoref", {"documents": 46, "words": 28835, "mentions": 4279, "chains": 868, "singletons": 234}),
        ("layouts/singe_fr.jsonlines", {"documents": 1, "mentions": 562}),
    ],
)
def test_real_corpora(shared, cli, path, expected):
    [found] = cli("inspect", shared / "data" / path, "--json").json["files"]
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize(
    "path", ["litbank/corefud/en_litbank-corefud-dev.conllu", "gum/gum_conllu/GUM_interview_ants.conllu"]
)
def test_corefud_equals_udapi(shared, path):
    import udapi

    theirs = udapi.Document()
    theirs.from_conllu_string((shared / "data" / path).read_text())
    expected = [
        sorted("".join(w.form for w in m.words if not w.is_empty()) for m in e.mentions) for e in theirs.coref_entities
    ]
    documents = corpus.read([shared / "data" / path]).documents
    ours = [sorted("".join(d.words[slice(*span)]) for span in chain) for d in documents for chain in d.chains]
    assert sorted(ours) == sorted(expected)
    assert " ".join(d.text for d in documents) == " ".join(tree.compute_text() for tree in theirs.trees)


def test_a_word_between_tabs_may_hold_a_space(tmp_path):
    [document] = read(tmp_path, "# begin document\n0\tNew York\t(1)\n1\t#\t_\n2\t\t_\n# end document").documents
    assert (document.name, document.words) == ("a", ("New York", "#", "_"))
