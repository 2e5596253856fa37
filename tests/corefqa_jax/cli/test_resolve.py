import csv
import gzip
import io
import json

import pyarrow.parquet
import pytest

import corefqa_jax
from corefqa_jax.inference import loading
from data_prep.coref import corpus
from tests.helpers import read_lines
from tests.resolvers import AdaAndBo

ROWS = [
    {"id": "a", "text": 'Ada met Bo, at "the mill".\nHe gave her the key.'},
    {"id": "b", "text": ""},
    {"id": "c", "text": "She lost it."},
]
REWRITTEN = ['Ada met Bo, at "the mill".\nBo gave Ada the key.', "", "She lost it."]


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    model = AdaAndBo()
    monkeypatch.setattr(loading, "load", lambda _, reader: model)
    return model


def stored(layout, rows=ROWS):
    if layout == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream := io.BytesIO())
        return stream.getvalue()
    if layout == "csv":
        csv.writer(stream := io.StringIO()).writerows([rows[0].keys(), *(row.values() for row in rows)])
        return stream.getvalue().encode()
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    return gzip.compress(lines) if layout.endswith("gz") else lines


def pipe_in(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("layout", ["jsonl", "jsonl.gz", "csv", "parquet"])
def test_each_record_is_a_document(cli, model, tmp_path, monkeypatch, layout, piped):
    (tmp_path / f"in.{layout}").write_bytes(stored(layout))
    pipe_in(monkeypatch, stored(layout))
    found = cli("resolve", "-" if piped else f"in.{layout}", "--rewrite", "--json").json["documents"]
    assert [(each["record"], each["id"], each["rewritten"]) for each in found] == list(
        zip((1, 2, 3), "abc", REWRITTEN, strict=True)
    )
    assert found[0]["clusters"] == [[[0, 3], [35, 38]], [[8, 10], [27, 29]]] and len(model.calls) == 1


def test_a_rewritten_text_is_all_that_is_printed(cli, monkeypatch):
    pipe_in(monkeypatch, b"Ada wrote a text, a\n\n\x0c  note and her will.\n")
    assert (
        cli("resolve", "-", "--rewrite", "--out", "c.jsonl").out
        == "Ada wrote a text, a\n\n\x0c  note and Ada's will.\n"
    )


def test_a_folder_is_read_in_order_of_name_and_other_files_are_reported(cli, tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    files = {"b.md": b"Bo said he ran.", "a/z.csv": stored("csv", [{"text": "Ada said she ran."}]), "c.png": b"\0"}
    for name, data in (files | {".hidden.txt": b"He ran."}).items():
        (tmp_path / "in" / name).write_bytes(data)
    done = cli("resolve", "in")
    assert (
        done.out == "==> in/a/z.csv, record 1 <==\nAda said she [Ada] ran.\n\n==> in/b.md <==\nBo said he [Bo] ran.\n"
    )
    assert "c.png" in done.err


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("in.jsonl", b'{"text": "He ran."}\n{"text": \n', "in.jsonl, line"),
        ("in.jsonl", b'{"text": "He ran."}\n{"body": "a"}\n', 'in.jsonl, line 2: "text" is missing'),
        ("in.jsonl", b'{"text": "He ran."}\n{"text": ["a"]}\n', 'in.jsonl, line 2: "text" must be text'),
        ("in.jsonl", b"", "in.jsonl"),
        ("in.csv", b"id,body\n1,He ran.\n", "--field"),
        ("in.parquet", stored("parquet")[:-9], "in.parquet: the Parquet file is damaged"),
    ],
)
def test_a_bad_record_is_named_before_any_work_or_output(cli, model, tmp_path, name, data, message):
    (tmp_path / "good.txt").write_text("Bo said he ran.")
    (tmp_path / name).write_bytes(data)
    done = cli("resolve", "good.txt", name, "--out", "c.jsonl", status=2)
    assert message in done.err and not done.out and not model.calls
    assert {path.name for path in tmp_path.iterdir()} == {"good.txt", name}


def test_field_names_the_text(cli, tmp_path):
    (tmp_path / "in.csv").write_text("text,body\nNo.,Bo said he ran.\n")
    assert cli("resolve", "in.csv", "--field", "body").out == "Bo said he [Bo] ran.\n"


def test_results_are_printed_as_they_come_and_a_stop_keeps_the_earlier_output(cli, model, tmp_path, monkeypatch):
    (tmp_path / "in.jsonl").write_bytes(stored("jsonl"))
    cli("resolve", "in.jsonl", "--rewrite", "--out", "c.jsonl")
    before = read_lines(tmp_path / "c.jsonl")
    assert [(each["doc_key"], each["rewritten"]) for each in before] == [("a", REWRITTEN[0]), ("c", REWRITTEN[2])]

    def stopping(texts, on_progress):
        yield next(AdaAndBo().clusterings(texts, on_progress))
        raise KeyboardInterrupt

    monkeypatch.setattr(model, "clusterings", stopping)
    assert "He [Bo] gave" in cli("resolve", "in.jsonl", "--out", "c.jsonl", status=130).out
    assert read_lines(tmp_path / "c.jsonl") == before and len(list(tmp_path.iterdir())) == 2


def test_conll_output_has_the_clusters_of_json_lines(cli, tmp_path):
    text = "> Zoe\u0308 met **Ada** (and Bo).\n\nHe'd lost her key."
    (tmp_path / "in.jsonl").write_bytes(stored("jsonl", [*ROWS, {"id": "a", "text": text}, {"text": "Bo hid his."}]))
    for out in ("c.jsonl", "c.conll", "c.conll"):
        cli("resolve", "in.jsonl", "--out", out)
    documents = corpus.read(["c.conll"]).documents
    assert [[each.text_of(span) for span in chain] for each in documents for chain in each.chains] == [
        [line["text"][start:end] for start, end in cluster]
        for line in read_lines(tmp_path / "c.jsonl")
        for cluster in line["clusters"]
    ]
    assert (
        "Zoe\u0308" in documents[2].words and corefqa_jax.score("c.jsonl", "c.conll", metric="conll")["conll_f1"] == 100
    )


@pytest.mark.parametrize("out", ["gold.conll", "mine.html", "notes.txt", "table.csv"])
def test_another_programs_file_is_not_replaced(cli, tmp_path, out):
    (tmp_path / "in.txt").write_text("Bo said he ran.")
    (tmp_path / out).write_text("#begin document (a); part 000\n")
    assert out in cli("resolve", "in.txt", "--out", out, status=2).err
    assert (tmp_path / out).read_text() == "#begin document (a); part 000\n"


def test_the_page_has_a_colour_a_cluster_and_the_users_text_as_text(cli, open_page, tmp_path):
    text = "Ada met <script>Bo</script> &amp; he paid her $1."
    (tmp_path / "in.jsonl").write_bytes(stored("jsonl", [{"id": "<b>a</b>", "text": text}]))
    for _ in range(2):
        cli("resolve", "in.jsonl", "--out", "c.html")
    page = open_page(tmp_path / "c.html")
    assert page.inner_text("h2") == "in.jsonl, id <b>a</b>"
    assert page.inner_text(".corefqa-text") == "Ada1 met <script>Bo2</script> &amp; he2 [Bo] paid her1 [Ada] $1."
    marks = page.locator(".corefqa-text mark")
    ada, bo, he, her = marks.evaluate_all("marks => marks.map(mark => getComputedStyle(mark).backgroundColor)")
    assert ada == her != bo == he


def test_a_text_file_is_not_filled_with_json_in_place_of_the_rewritten_text(cli, tmp_path):
    (tmp_path / "in.txt").write_text("Ada said she ran.")
    assert "`> new.txt`" in cli("resolve", "in.txt", "--rewrite", "--out", "new.txt", status=2).err
    assert not (tmp_path / "new.txt").exists()


def save(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def held(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("out", ["My Rewritten", "out.d/", "in/out"])
def test_a_folder_gets_each_rewritten_text_under_its_own_name(cli, tmp_path, out):
    windows = "Ada said she ran to the café.\r\n".encode("utf-8-sig")
    save(tmp_path / "in", {"a/one b.TXT": windows, "a/b/c.md.gz": gzip.compress(b"Bo said he ran."), "a/d.txt": b""})
    cli("resolve", "in", "--rewrite", "--out", out)
    expected = {"a/one b.TXT": "Ada said Ada ran to the café.\n".encode(), "a/b/c.md": b"Bo said Bo ran."}
    assert held(tmp_path / out) == expected | {"a/d.txt": b""}


def test_texts_from_several_folders_keep_apart_and_replace_the_last_runs(cli, tmp_path):
    save(tmp_path, {"x/a.txt": b"Ada said she ran.", "y/a.txt": b"Bo said he ran."})
    cli("resolve", "x/a.txt", "--rewrite", "--out", "out")
    assert held(tmp_path / "out") == {"a.txt": b"Ada said Ada ran."}
    cli("resolve", "x/../x/a.txt", "y", "--rewrite", "--out", "out")
    assert held(tmp_path / "out") == {"x/a.txt": b"Ada said Ada ran.", "y/a.txt": b"Bo said Bo ran."}


@pytest.mark.parametrize(
    ("given", "out", "message"),
    [
        (["in"], "in", "holds the input in/a.txt"),
        (["earlier"], "earlier", "holds the input earlier/a.txt"),
        (["in"], "mine", "notes.txt, which corefqa did not write"),
        (["in"], "file", "file"),
        (["in", "rows.csv"], "new", "rows.csv has records"),
        (["in", "in/a.txt"], "new", "would both be written to a.txt"),
        (["-"], "new", "Standard input has no name"),
    ],
)
def test_a_folder_that_would_lose_a_text_is_refused_before_any_work(
    cli, model, tmp_path, monkeypatch, given, out, message
):
    save(tmp_path, {"in/a.txt": b"Bo said he ran.", "mine/notes.txt": b"x", "file": b"x", "rows.csv": stored("csv")})
    cli("resolve", "in", "--rewrite", "--out", "earlier")
    before, calls = held(tmp_path), len(model.calls)
    pipe_in(monkeypatch, b"Bo said he ran.")
    assert message in cli("resolve", *given, "--rewrite", "--out", out, status=2).err
    assert held(tmp_path) == before and len(model.calls) == calls and not (tmp_path / "new").exists()
