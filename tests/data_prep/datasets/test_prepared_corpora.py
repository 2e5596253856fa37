"""Corpora as documents with clusters in characters, and as prepared sets."""

import dataclasses
import json

import pytest

import data_prep
from data_prep import InputError
from data_prep.coref.annotated import Annotated, Corpus
from data_prep.datasets import corpora, records
from tests import helpers

STORY = helpers.conll("`` Ada/(1) ca n't row , '' said Bo/(2) . | Her/(3|(1) well - made boat/3) sank .")
GAP = (
    "ID\tText\tPronoun\tPronoun-offset\tA\tA-offset\tA-coref\tB\tB-offset\tB-coref\n"
    "1\tAda met Ida in the old mill, and she ran.\tshe\t33\tAda\t0\tFALSE\tIda\t8\tTRUE\n"
)
FULL = Annotated(
    "東京",
    " 🎻 Ada\r\nmet Bo. They ran.",
    clusters=(((3, 6),), ((12, 14),), ((16, 20), (21, 24))),
    groups=((2, (0, 1)),),
    sentences=((1, 15), (16, 25)),
    speakers=("Zoë", ""),
    words=((1, 2), (3, 6)),
    judged=(((16, 20), (3, 6), False), ((16, 20), (21, 24), True)),
)


def saved(tmp_path, text, name="corpus"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def texts(document, ranges):
    return [document.text[start:end] for start, end in ranges]


def test_a_corpus_of_words_becomes_natural_text(tmp_path):
    [document] = corpora.read(saved(tmp_path, STORY))
    assert document.text == "“Ada can't row,” said Bo. Her well-made boat sank."
    assert [texts(document, each) for each in document.clusters] == [["Ada", "Her"], ["Bo"], ["Her well-made boat"]]
    assert texts(document, document.sentences) == ["“Ada can't row,” said Bo.", "Her well-made boat sank."]
    assert texts(document, document.words)[:4] == ["“", "Ada", "ca", "n't"]
    assert (document.id, document.speakers, document.groups, document.judged) == ("doc", (), (), ())


def test_corefud_gives_paragraphs_speakers_and_split_antecedents(tmp_path):
    def sentence(comments, *words):
        rows = ("\t".join([str(at), form, *"_______", misc]) for at, (form, misc) in enumerate(words, 1))
        return "\n".join([*comments, *rows, "\n"])

    text = sentence(["# newpar"], ("News", "_"))
    text += sentence(["# speaker = Cy"], ("Bo", "Entity=(e9)"), ("met", "_"), ("Ada.", "Entity=(e2)"))
    text += sentence(["# newpar"], ("They", "Entity=(e1)|SplitAnte=e2<e1,e9<e1"), ("ran.", "_"))
    [document] = corpora.read(saved(tmp_path, text))
    assert document.text == "News\nBo met Ada.\n\nThey ran."
    assert [texts(document, each) for each in document.clusters] == [["Bo"], ["Ada."], ["They"]]
    assert (document.groups, document.speakers) == (((2, (0, 1)),), ("", "Cy", ""))


@pytest.mark.parametrize(
    ("text", "speakers"),
    [
        (helpers.conll("I/(1) ran .").replace("-  *  ", "Cy  *  ").replace("Cy  *  -  -", "-  *  -  -"), ("Cy",)),
        ("#begin document (a)\nI\tCy\t-\t(1)\nran\tCy\t-\t-\n\nNo\tDi\t-\t-\n#end document\n", ("Cy", "Di")),
        ("#begin document (a)\nI\tPRP\t-\t(1)\nran\tVBD\t-\t-\n#end document\n", ()),
        ('{"sentences": [["I", "ran"]], "speakers": [["Cy", "Cy"]], "clusters": [[[0, 0]]]}', ("Cy",)),
    ],
)
def test_speakers_of_other_formats(tmp_path, text, speakers):
    assert corpora.read(saved(tmp_path, text))[0].speakers == speakers


def test_a_text_with_offsets_is_kept_as_given(tmp_path):
    row = {"id": "a", "text": "  `Ada`  ran.\n\n\tShe fell. ", "clusters": [[[3, 6], [16, 19]]]}
    [document] = corpora.read(saved(tmp_path, json.dumps(row)))
    assert (document.text, document.clusters, document.words) == (row["text"], (((3, 6), (16, 19)),), ())


def test_a_word_that_is_only_a_space_keeps_a_place(tmp_path):
    [document] = corpora.read(saved(tmp_path, "#begin document (a)\n0\tAda\t(1)\n1\t\xa0\t(2)\n#end document\n"))
    assert texts(document, document.words) == ["Ada", "_"]


def test_every_field_reads_back_and_counts_in_the_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_RECORDS_PER_SHARD", 1)
    corpus = Corpus("", (FULL, Annotated("bare", "Rain.")), {"sources": []})
    corpora.write(corpus, "mine", tmp_path)
    found = corpora.read("mine", tmp_path)
    assert (found.name, found.documents, found.provenance) == ("mine", corpus.documents, corpus.provenance)
    emptied = [dataclasses.replace(FULL, **{name: value[:0]}) for name, value in dataclasses.asdict(FULL).items()]
    assert len({Corpus("", (each,)).checksum for each in [FULL, *emptied]}) == len(emptied) + 1
    with pytest.raises(InputError, match="other contents"):
        corpora.write(Corpus("", (FULL,)), "mine", tmp_path)


def test_tfds_reads_a_corpus(tmp_path):
    script = """
import json, sys, tensorflow_datasets as tfds
[row] = tfds.as_numpy(tfds.builder_from_directory(sys.argv[1]).as_dataset(split="train"))
print(json.dumps([row["text"].decode(), row["mentions"]["start"].tolist(), row["groups"]["antecedent"].tolist()]))
"""
    path = corpora.write(Corpus("", (FULL,)), "mine", tmp_path)["path"]
    assert json.loads(helpers.python("-c", script, path)) == [FULL.text, [3, 12, 16, 21], [0, 1]]


@pytest.mark.parametrize(
    "change",
    [{"clusters": (((3, 99),),) * 3}, {"clusters": ((),) * 3}, {"groups": ((2, (0, 7)),)}, {"speakers": ("Cy",)}],
)
def test_a_broken_document_is_not_written(tmp_path, change):
    with pytest.raises(InputError, match="id 東京"):
        data_prep.prepare(Corpus("", (dataclasses.replace(FULL, **change),)), "mine", data_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_of_each_is_counted_in_the_singular(cli, tmp_path):
    (tmp_path / "one.jsonl").write_text('{"text": "Ada", "clusters": [[[0, 3]]]}')
    assert "1 word, 1 mention in 1 chain (1 singleton)." in cli("inspect", tmp_path / "one.jsonl").out


def test_prepare_and_inspect(cli, tmp_path):
    path = saved(tmp_path, STORY)
    counts = "1 document, 2 sentences, 17 words, 4 mentions in 3 chains (2 singletons)."
    assert counts in cli("prepare", path, "--name", "story", "--data-dir", tmp_path).out
    shown = cli("inspect", "story", path, "--data-dir", tmp_path).out
    assert shown.count(counts) == 2 and "share 1 document." in shown


def test_gap_is_questions_unless_it_is_asked_for_as_a_corpus(cli, tmp_path):
    path = saved(tmp_path, GAP, "gap.tsv")
    cli("prepare", path, "--name", "asked", "--data-dir", tmp_path)
    cli("prepare", path, "--name", "judged", "--as-corpus", "--data-dir", tmp_path)
    assert [corpora.is_corpus(each, tmp_path) for each in (path, "asked", "judged", "absent")] == [0, 0, 1, 0]
    corpus = corpora.read("judged", tmp_path)
    assert corpus[0].judged == (((33, 36), (0, 3), False), ((33, 36), (8, 11), True))
    assert corpus[0].clusters == (((0, 3),), ((8, 11), (33, 36))) and not corpus.has_singletons


def test_one_kind_is_refused_where_the_other_is_needed(tmp_path):
    (tmp_path / "folder").mkdir()
    story, gap = saved(tmp_path, STORY, "folder/a.conll"), saved(tmp_path, GAP, "gap.tsv")
    helpers.write_qa(questions := tmp_path / "qa.json", ("Ada ran.", helpers.qa("1", ("Ada", 0))))
    data_prep.prepare(story, "story", data_dir=tmp_path)
    data_prep.prepare(questions, "asked", data_dir=tmp_path)
    for source in (story, story.parent, "story", corpora.read(story)):
        with pytest.raises(InputError, match="is a coreference corpus, and questions are needed"):
            data_prep.read(source, data_dir=tmp_path)
    for source in (questions, "asked"):
        with pytest.raises(InputError, match="questions, and a coreference corpus is needed"):
            corpora.read(source, tmp_path)
    for paths, options, message in [
        ([story, questions], {}, "two sets"),
        ([story, gap], {"as_corpus": True}, "by itself"),
        ([story], {"answers": "parts"}, "are for questions"),
        ([], {"as_corpus": True}, "is for files"),
    ]:
        with pytest.raises(InputError, match=message):
            data_prep.prepare(paths, "both", data_dir=tmp_path, **options)


def test_questions_are_written_in_the_newest_format(tmp_path):
    data_prep.prepare([helpers.example("Ada ran.", "Ada")], "asked", data_dir=tmp_path)
    assert json.loads((tmp_path / "asked/1.0.0/metadata.json").read_text())["format_version"] == records.FORMAT_VERSION


@pytest.mark.parametrize(
    ("path", "counts", "has_singletons", "with_speakers"),
    [
        ("litbank/conll", (100, 210532, 29103, 7927, 5763, 0), True, 0),
        ("gum/full_conllu", (114, 105185, 30442, 17015, 12671, 64), True, 33),
        ("gum/onto_conllu", (114, 105185, 12702, 3150, 1, 0), False, 33),
        ("tne", (999, 155117, 35297, 24399, 19224, 0), True, 0),
        ("emailcoref", (46, 28835, 4279, 868, 234, 0), True, 46),
    ],
)
def test_real_corpora(shared, path, counts, has_singletons, with_speakers):
    corpus = corpora.read(shared / "data" / path)
    assert (
        tuple(map(corpus.summary().get, ("documents", "words", "mentions", "chains", "singletons", "groups"))) == counts
    )
    assert (corpus.has_singletons, sum(bool(each.speakers) for each in corpus)) == (has_singletons, with_speakers)
