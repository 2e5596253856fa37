"""Finding a corpus's files, and telling their format from their content."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence

from data_prep.common import locations
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.coref import conll, corefud, jsonlines, masking, mentions, other_formats, tagsets
from data_prep.coref.document import Document
from data_prep.errors import InputError
from data_prep.parsing import entries, inputs, tables
from data_prep.qa import gap, question, rows

_CONLL_ENDINGS = ("_gold_conll", "_auto_conll", ".conll", ".conllu")
_ENDINGS = (*_CONLL_ENDINGS, ".jsonlines", ".jsonl")

Parser = Callable[[str, str, Tally], Iterator[Document]]


@dataclasses.dataclass(frozen=True)
class Corpus:
    documents: list[Document]
    notes: dict[str, int]
    sources: list[dict[str, str]]
    paths: list[Path]


def _parser(text: str, ends: str | None = None, predicted: bool = False) -> Parser | None:
    if inputs.is_json(text):
        has_clusters = re.search(rf'(?i)(?<!\\)"({jsonlines.KEYS})"\s*+:', text)
        return functools.partial(jsonlines.parse, ends=ends, predicted=predicted) if has_clusters else None
    if re.search(r"(?im)^[ \t]*+#[ \t]*+begin document", text):
        return conll.parse
    return corefud.parse if re.search(r"(?m)^[ \t]*+1(?:[ \t]++\S++){9}", text) else None


def _plain_name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz")


def _has_ending(path: Path, endings: tuple[str, ...]) -> bool:
    return _plain_name(path).endswith(endings)


def is_corpus(path: PathLike) -> bool:
    """Whether `inspect` should read this as coreference, and not as QA."""
    if Path(path).is_dir() or _has_ending(Path(path), _CONLL_ENDINGS):
        return True
    if entries.is_parquet(data := inputs.unpacked(path)):
        return False
    text = inputs.text_of(data, path)
    if inputs.is_json(text):  # QA data may have clusters too.
        return bool(_parser(text)) and not re.search(rf'(?i)(?<!\\)"({"|".join(question.QUESTION)})"\s*+:', text)
    if not _parser(text) and not other_formats.refusal(text):
        return False
    return not tables.find_header(text, lambda names: rows.matches(names) or gap.matches(names))


def _walk(folder: Path, tally: Tally) -> Iterator[Path]:
    with locations.explained("list", folder):
        paths = locations.children(folder)
    names = set(map(_plain_name, paths))
    for path in paths:
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk(path, tally)
        elif _has_ending(path, ("_auto_conll",)) and _plain_name(path).replace("_auto_", "_gold_") in names:
            tally.add("auto_files_ignored_for_the_gold_ones", str(path))
        elif _has_ending(path, _ENDINGS):
            yield path
        else:
            tally.add("other_files_ignored", str(path))


def has_files(folder: PathLike) -> bool:
    """Whether it is a folder with files in CoNLL's formats, at any depth."""
    return Path(folder).is_dir() and any(_has_ending(path, _CONLL_ENDINGS) for path in _walk(Path(folder), Tally()))


def _files(source: PathLike, tally: Tally) -> list[Path]:
    path = Path(source)
    found = list(_walk(path, tally)) if path.is_dir() else [path]
    if not found:
        raise InputError(
            f"{source} holds no coreference files, whose names end in {', '.join(_ENDINGS)}. Name any others one by "
            f"one. The files of {other_formats.NAMES} are not read."
        )
    return found


def _documents(data: bytes, path: Path, ends: str | None, predicted: bool, tally: Tally) -> Iterator[Document]:
    if entries.is_parquet(data):
        raise InputError(f"{path}: a corpus is not read from Parquet. Save it as JSON Lines, as Dataset.to_json does.")
    text = inputs.text_of(data, path, tally)
    if refusal := other_formats.refusal(text):
        raise InputError(f"{path}: {refusal}")
    if not (parse := _parser(text, ends, predicted)):
        raise InputError(
            f"{path}, line 1: not a coreference file. Expected CoNLL-2012 ('#begin document'), CorefUD, "
            "or one JSON object a line with `sentences` and `clusters`."
        )
    return parse(text, str(path), tally)


def _unmasked(documents: Sequence[Document], tally: Tally) -> Iterator[Document]:
    for document in documents:
        if masking.is_mostly_masked(document.words, document.masked):
            tally.add("masked_documents_skipped", document.place)
        else:
            yield document


def _in_brief(sources: Sequence[PathLike]) -> str:
    return ", ".join(map(str, sources)) if len(sources) <= 2 else f"{sources[0]} and {len(sources) - 1:,} more"


def read(
    sources: Sequence[PathLike],
    english: bool = False,
    ends: str | None = None,
    pronoun_tags: Sequence[str] = (),
    predicted: bool = False,
) -> Corpus:
    """The documents of files and folders, in order. Whatever was skipped is logged, and counted in `notes`.

    Each source's language is judged on all of its words, unless `english` says what it is. So is its tag set, unless
    `pronoun_tags` gives the beginnings of the tags that pronouns have. `ends` is for `jsonlines.parse`.
    What a system `predicted` may have no mention at all, and its `predicted_clusters` come before any gold ones.
    """
    if ends not in (None, *jsonlines.ENDS):
        raise InputError(f"ends must be 'inclusive' or 'exclusive', not {ends!r}.")
    tally = Tally()
    documents: list[Document] = []
    checksums, paths = [], []
    for source in sources:
        found: list[Document] = []
        checksum = hashlib.sha256()
        for path in _files(source, tally):
            paths.append(path)
            data = inputs.unpacked(path)
            checksum.update(data)
            found += _documents(data, path, ends, predicted, tally)
        checksums.append({"file": locations.absolute(source).name, "sha256": checksum.hexdigest()})
        if not (found := list(_unmasked(found, tally))):
            continue
        if not predicted and not any(document.chains for document in found):
            raise InputError(f"{source} marks no mentions at all. Use the files that have the coreference column.")
        in_english = english or mentions.looks_english(found)
        tags = [tag for document in found for tag in document.tags]
        tag_set = tagsets.identify(tags)
        if pronoun_tags:
            tag_set = dataclasses.replace(tag_set or tagsets.TagSet(()), pronouns=tuple(pronoun_tags))
            if not any(tag.startswith(tag_set.pronouns) for tag in tags):
                raise InputError(f"No tag of {source} starts as --pronoun-tags says. {mentions.commonest_tags(tags)}")
        documents += [dataclasses.replace(document, english=in_english, tag_set=tag_set) for document in found]
    if sources and not documents:
        raise InputError(
            f"{_in_brief(sources)}: the words are masked, as in a corpus that may not publish its text, so there is "
            "nothing to ask about. Restore the text with the corpus's own script, which for GUM is get_text.py."
        )
    tally.warn(_in_brief(sources))
    return Corpus(documents, tally.counts, checksums, paths)
