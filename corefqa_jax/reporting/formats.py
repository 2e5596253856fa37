"""The report's tables as Markdown, LaTeX and CSV, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from anyascii import anyascii

from corefqa_jax.reporting.tables import Cell, TextTable

_COLUMNS = list(Cell.__annotations__)
_LATEX = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': "''",
    "±": r"$\pm$",
}
_IN_EVERY_LATEX = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ±]")
"""Other characters need fonts and packages that a paper's template may lack."""
_FIGURES = re.compile(r"(?P<numbers>[-+]?\d[-+\d.,*\[\] ]*?(?: \(sd [\d.]+\))?)(?: \((?P<marks>[\d,]+)\))?")
"""A cell of numbers, and the marks of its notes."""
_OPENING = r"""% This compiles as it is. In a paper, \input it, after \usepackage{booktabs,graphicx}.
\makeatletter
\ifx\@nodocument\relax
  \def\corefqaEnd{}
\else
  \documentclass{article}
  \usepackage[margin=2cm]{geometry}
  \usepackage{booktabs,graphicx}
  \def\corefqaEnd{\end{document}}
  \begin{document}
\fi
\makeatother
"""
_AS_WRITTEN = {
    ".md": rb"## (Scores|Shortcuts|Clusters)\s+\| (reader \| system \| seeds|probe|resolver \| corpus) \|.*",
    ".tex": rb"% This compiles as it is\..*\\corefqaEnd\s*",
    ".csv": rb"system,reader,set,.*",
}


def is_a_reports(contents: bytes, suffix: str) -> bool:
    """Whether a file has the shape that a report gives it. A paper that merely holds such a table has not."""
    return bool(re.fullmatch(_AS_WRITTEN[suffix], contents, re.DOTALL))


def markdown(table: TextTable) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, and a bracket that opens a number, mean nothing to Markdown.
        special = r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|\[(?![-+\d])|(?<=\])\("
        return re.sub(special, r"\\\g<0>", " ".join(text.split()))

    header, *rows = ([escaped(text) for text in row] for row in table.rows)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n\n".join([f"## {escaped(table.title)}", "\n".join(lines), *map(escaped, table.footnotes)]) + "\n"


def _in_latex(text: str) -> str:
    spelt = "".join(each if _IN_EVERY_LATEX.match(each) else anyascii(each) for each in " ".join(text.split()))
    return "".join(_LATEX.get(each, each) for each in spelt if each.isprintable())


def _latex_cell(text: str) -> str:
    if not (figures := _FIGURES.fullmatch(text)):
        return _in_latex(text)
    marks = rf"\textsuperscript{{{figures['marks']}}}" if figures["marks"] else ""
    return _in_latex(figures["numbers"]).replace("-", "$-$") + marks


def _latex_table(table: TextTable, label: str) -> str:
    def line_of(row: Sequence[str], names: int) -> str:
        return " & ".join([*map(_in_latex, row[:names]), *map(_latex_cell, row[names:])]) + r" \\"

    titles, *body = table.rows
    header, rows = line_of(titles, len(titles)), [line_of(row, table.name_columns) for row in body]
    if not all(row[0] for row in body):  # A system has several lines, and only its first has a first cell.
        rows[1:] = [r"\addlinespace " * bool(row[0]) + line for row, line in zip(body[1:], rows[1:], strict=True)]
    method, *notes = table.footnotes
    caption = f"{table.title}. {method}"
    if not all(_IN_EVERY_LATEX.match(each) for row in table.rows for each in "".join(row) if each.isalpha()):
        notes.append("Some names are transliterated.")
    columns = "l" * table.name_columns + "r" * (len(titles) - table.name_columns)
    lines = [
        r"\begin{table*}[htp]\centering\small",
        # It is made narrower if it must be, and never wider.
        r"\resizebox{\ifdim\width>\textwidth\textwidth\else\width\fi}{!}{%",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\caption{{{_in_latex(caption)}}}\label{{{label}}}",
        *([rf"\parbox{{\textwidth}}{{\footnotesize {_in_latex(' '.join(notes))}}}"] if notes else []),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def latex(tables: Sequence[TextTable], name: str) -> str:
    """The tables are labelled tab:NAME-1, tab:NAME-2 and so on."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", anyascii(name))
    written = (_latex_table(table, f"tab:{stem}-{number}") for number, table in enumerate(tables, 1))
    return "\n".join([_OPENING, *written, r"\corefqaEnd", ""])


def as_csv(lines: Sequence[Mapping[str, object]]) -> str:
    def value(each: Any) -> Any:
        each = [f"{key}: {own}" for key, own in each.items()] if isinstance(each, dict) else each
        each = "; ".join(each) if isinstance(each, list) else each
        # A spreadsheet would run this as a formula. The apostrophe is its own mark for text.
        return f"'{each}" if isinstance(each, str) and re.match(r"\s*[=+\-@]", each) else each

    text = io.StringIO()
    csv.writer(text).writerows([_COLUMNS, *([value(line.get(column)) for column in _COLUMNS] for line in lines)])
    return text.getvalue()
