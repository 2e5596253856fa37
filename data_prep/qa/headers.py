"""Finding the header of a table of questions, and saying what is wrong with one that will not do."""

from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs, tables
from data_prep.parsing.entries import Entries
from data_prep.parsing.fields import Fields
from data_prep.qa import columns as named_columns
from data_prep.qa import gap, question, rows
from data_prep.qa.columns import Columns


def _lacking(text: str, path: str, columns: Columns) -> InputError | None:
    """What the likeliest header lacks, or None if no line is like a header."""

    def roles(names: Fields) -> list[str]:
        renamed = named_columns.renamed(names, columns, strict=False)
        usual = {"question": question.QUESTION, "context": (*question.PASSAGE, *question.OR_PASSAGE)}
        return [role for role, spellings in usual.items() if renamed.key(*spellings)]

    def has_a_role(names: Fields) -> bool:
        return bool(roles(names)) or any(map(names.key, columns.values()))

    def is_names(names: Fields) -> bool:
        return len(names.value) > 1 and all(len(name) < 40 for name in names.value)

    if not (header := tables.find_header(text, has_a_role) or tables.find_header(text, is_names)):
        return None
    names = Fields(dict.fromkeys(header.names, ""), f"{path}, line {header.line}")
    named_columns.renamed(names, columns)
    absent = [role for role in ("question", "context") if role not in roles(names)]
    hint = ",".join(f"{role}=NAME" for role in [*absent, *([] if question.answer_keys(names) else ["answers"])])
    remedy = f"pass --columns {hint} to `prepare`, `inspect` or `score`, where each NAME is one of those"
    if len(absent) != 1:
        return InputError(
            f"{path} has no header that is understood. Line {header.line} has {names.names()}. If these name its "
            f"columns, {remedy}. If not, add a header such as question,passage,answer."
        )
    return InputError(
        f"{names.place}: the header is found, but has no {absent[0].replace('context', 'passage')} column: only "
        f"{names.names()}. Add one or, if it is there, {remedy}."
    )


def entries_of(data: bytes, path: str, columns: Columns, tally: Tally) -> Entries:
    def is_header(names: Fields) -> bool:
        names = named_columns.renamed(names, columns, strict=False)
        return rows.matches(names) or gap.matches(names)

    try:
        return entries.of(data, path, is_header, rows.COLUMNS, tally)
    except entries.NoHeader as error:
        raise (_lacking(inputs.text_of(data, path), path, columns) or error) from None
