"""CorefUD: CoNLL-U whose last column holds brackets such as `Entity=(e1-person-2(e2)`.

udapi reads this too, and the tests compare with it. Its errors name no line, and it refuses spaces for tabs.
"""

import re
from collections.abc import Iterator

from data_prep.common.tally import Tally
from data_prep.coref import conll
from data_prep.coref.document import Builder, Document
from data_prep.errors import InputError
from data_prep.parsing import inputs

_ROW_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
_FIRST_ROW = re.compile(r"\d[-.\d]*+( ++\S++){9}")
_NEWDOC = re.compile(r"#\s*newdoc\b(?:\s+id\s*=\s*(.*))?", re.IGNORECASE)
_ENTITY_FIELDS = re.compile(r"#\s*global\.Entity\s*=\s*(.*)", re.IGNORECASE)
_SPEAKER = re.compile(r"#\s*speaker\s*=\s*(.*)", re.IGNORECASE)
_NEWPAR = re.compile(r"#\s*newpar\b", re.IGNORECASE)
_MOST_PARTS = 100  # Of one multiword token.

_WordLine = tuple[list[str], str]
"""A line's ten columns, and its place in the file."""


def _attribute(columns: list[str], name: str) -> str:
    return next((each.split("=", 1)[1] for each in columns[9].split("|") if each.startswith(f"{name}=")), "")


def _marks(row: _WordLine, id_field: int) -> Iterator[tuple[str, bool, bool]]:
    for label, opens, closes in conll.marks(_attribute(row[0], "Entity"), row[1]):
        fields = label.split("-")
        yield fields[min(id_field, len(fields) - 1)] if opens else label, opens, closes


def _add_sentence(builder: Builder, rows: list[_WordLine], id_field: int, tally: Tally) -> None:
    token: list[str] = []  # The multiword token that the next words belong to.
    parts: list[str] = []
    spelt_out = True
    words: dict[str, tuple[int, str]] = {}  # By each row's id, its word and its parent's id.
    for index, (columns, place) in enumerate(rows):
        first, marks = len(builder.words), list(_marks((columns, place), id_field))
        if "-" in columns[0]:
            start, end = map(int, columns[0].split("-"))
            following = rows[index + 1 : index + _MOST_PARTS]
            token, parts = columns, [c[1] for c, _ in following if c[0].isdigit() and start <= int(c[0]) <= end]
            # "don't" is "do" and "n't", but French "du" is "de" and "le", and the text must read "du".
            spelt_out = "".join(parts) == token[1]
            if not spelt_out:
                builder.add_word(token[1], "", _attribute(token, "SpaceAfter") != "No")
        elif parts and "." not in columns[0]:
            parts.pop()
            if spelt_out:
                builder.add_word(columns[1], columns[3], not parts and _attribute(token, "SpaceAfter") != "No")
            else:
                first -= 1
                # The "se" of Spanish "dárselo" has no text of its own to mark or to answer with.
                tally.add("mentions_inside_a_word_skipped", place, sum(opens and closes for _, opens, closes in marks))
                marks = [mark for mark in marks if not (mark[1] and mark[2])]
        elif "." not in columns[0]:
            builder.add_word(columns[1], columns[3], _attribute(columns, "SpaceAfter") != "No")
        builder.add_marks(marks, first, place)
        for link in filter(None, (_attribute(columns, "SplitAnte") or _attribute(columns, "Split")).split(",")):
            antecedent, _, group = link.partition("<")
            builder.add_split_antecedent(group, antecedent)
        if columns[0].isdigit():
            words[columns[0]] = len(builder.words) - 1, columns[6]
    builder.parents |= {word: words[up][0] for word, up in words.values() if up in words and words[up][0] != word}
    builder.end_sentence()
    if rows:
        builder.speaker = ""


def parse(text: str, path: str, tally: Tally) -> Iterator[Document]:
    stem = inputs.stem(path)
    builder = Builder(stem, "", f"{path}, line 1", tally)
    rows: list[_WordLine] = []
    id_field, in_title = 0, True
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line, place = line.strip(" \t"), f"{path}, line {number}"
        if re.match(r"#\s*global\.columns\b.*\bIDENTITY\b", line):
            raise InputError(
                f"{place}: this is Universal Anaphora's CoNLL-U Plus, with coreference in an IDENTITY column, which is "
                "not read. Use the corpus's CorefUD or CoNLL-2012 files."
            )
        in_title = in_title and not (line.startswith("#") or "\t" in line or _FIRST_ROW.match(line))
        if in_title:
            tally.add("lines_above_the_header_skipped", f"{place}: {line!r:.60}", bool(line))
            continue
        if line and not line.startswith("#"):
            columns = line.split("\t") if line.count("\t") == 9 else line.split(maxsplit=9)
            if len(columns) != 10 or not _ROW_ID.fullmatch(columns[0]) or not columns[1].strip():
                raise InputError(f"{place}: expected the 10 columns of CoNLL-U, found {line!r:.60}.")
            rows.append((columns, place))
            continue
        if not line or _NEWDOC.match(line):
            _add_sentence(builder, rows, id_field, tally)
            rows = []
        if newdoc := _NEWDOC.match(line):
            if builder.words:
                yield builder.build()
            builder = Builder(newdoc[1] or f"{stem}#{number}", "", place, tally)
        elif speaker := _SPEAKER.match(line):
            builder.speaker = speaker[1]
        elif _NEWPAR.match(line):
            builder.paragraphs.add(len(builder.words))
        elif declared := _ENTITY_FIELDS.match(line):
            id_field = next((at for at, name in enumerate(declared[1].split("-")) if name in ("eid", "GRP")), 0)
    yield builder.build()
