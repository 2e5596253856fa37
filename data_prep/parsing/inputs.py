"""Users' files as bytes, text and JSON values: unpacked, and held to the limits."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from data_prep.common import limits, locations, reading
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.errors import InputError

_JSON_START = re.compile(r'\s*+(?:\{|\[\s*+(?:[\[\]{"]|$))')
_SPACE = re.compile(r"\s*")
_BLOCK_BYTES = 2**20
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_MOST_ODD = 1.0
"""By charset-normalizer's measure. Its default refuses text with many symbols, and this still refuses other scripts."""
_WORD_NOT_IN_ASCII = re.compile(r"[A-Za-z]{0,15}[^\x00-\x7f]\w{0,15}")
_ENCODINGS = {"cp1252": "Windows-1252", "utf_16": "UTF-16"}


def too_large(path: PathLike, limit: int) -> InputError:
    return InputError(f"{path} holds more than the limit of {limit:,} bytes, unpacked. Divide it into several files.")


def _at_most(stream: BinaryIO, limit: int, path: PathLike) -> bytes:
    """In blocks, since `read(limit)` would reserve the whole limit for the smallest file."""
    data = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        if data.tell() + len(block) > limit:
            raise too_large(path, limit)
        data.write(block)
    return data.getvalue()


def unpacked(path: PathLike, limit: int | None = None, opened: BinaryIO | None = None) -> bytes:
    """It never seeks, so the path may be a pipe. With a stream that is `opened`, the path only names it."""
    # Six times as fast as the standard library's, which takes over 4 s just to reach the limit.
    from zlib_ng import gzip_ng, zlib_ng

    limit = limit or limits.FILE_BYTES
    with locations.explained("read", path), opened or locations.absolute(path).open("rb") as stream:
        data = _at_most(stream, limit, path)
    try:
        return _at_most(gzip_ng.open(io.BytesIO(data)), limit, path) if data.startswith(b"\x1f\x8b") else data
    except (gzip_ng.BadGzipFile, EOFError, zlib_ng.error) as error:  # type: ignore[misc]
        raise InputError(f"{path}: the gzip file is damaged or cut off ({error}). Copy it again.") from error


def stem(path: PathLike) -> str:
    """The same for `dev.jsonl` and `dev.jsonl.gz`."""
    return Path(Path(path).name.removesuffix(".gz")).stem


def _check_lines(data: bytes, path: PathLike) -> None:
    start = 0
    while start + limits.LINE_BYTES < len(data):
        end = data.rfind(b"\n", start, start + limits.LINE_BYTES + 1)
        if end < 0:
            if re.match(rb"(?:\xef\xbb\xbf)?[\[{]", data) and data.find(b"\n", 0, -2) < 0:
                return
            line = data.count(b"\n", 0, start) + 1
            raise InputError(f"{path}, line {line}: it is longer than the limit of {limits.LINE_BYTES:,} bytes.")
        start = end + 1


def _decoded(data: bytes, path: PathLike, tally: Tally) -> str:
    """UTF-8, or else what Excel and Notepad save."""
    try:
        return reading.decode(data, path)
    except InputError:
        import charset_normalizer

        # UTF-8 with a damaged byte would pass for Windows-1252, and lose every accent.
        as_utf8 = data.decode(errors="replace")
        is_damaged_utf8 = 2 * as_utf8.count("\ufffd") <= len(_NOT_ASCII.findall(as_utf8))
        encodings = ["utf_16"] if is_damaged_utf8 else list(_ENCODINGS)
        found = charset_normalizer.from_bytes(
            data, cp_isolation=encodings, threshold=_MOST_ODD, enable_fallback=False
        ).best()
        if not found:
            raise
    # Other code pages can pass for Windows-1252, and a word shows that at a glance.
    odd = _WORD_NOT_IN_ASCII.search(text := str(found))
    example = f", as in {odd[0]!r}" if odd else ""
    tally.add("files_not_in_utf8", f"{path} is read as {_ENCODINGS[found.encoding]}{example}")
    return reading.decode(text.encode(), path)


def text_of(data: bytes, path: PathLike, tally: Tally | None = None, may_be_empty: bool = False) -> str:
    if data.startswith(b"PK\x03\x04") or data.startswith(b"ustar\x00", 257) or data.startswith(b"ustar  \x00", 257):
        raise InputError(f"{path} is an archive or a workbook, not UTF-8 text. Unpack it, or save it as CSV UTF-8.")
    _check_lines(data, path)
    text = _decoded(data, path, tally or Tally())
    if (at := text.find("\0")) >= 0:  # Valid UTF-8, but in no text.
        line = text.count("\n", 0, at) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text (it has a zero byte). Save the file as UTF-8.")
    if text and not text.isspace():
        return text
    if may_be_empty:
        return ""
    raise InputError(f"{path} is empty.")


def is_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        inside = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        if not (level := [each for values in inside for each in values if type(each) in (dict, list)]):
            return False
    return True


def json_values(text: str, path: PathLike) -> Iterator[tuple[int, Any]]:
    """Each value with the line that it starts on: one for JSON, and several for JSON Lines."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        if len(value) < len(pairs) and (lost := [key for key, each in pairs if each != value[key]]):
            raise InputError(f"{path}: {lost[0]!a} is given twice in one object, with different values. Keep one.")
        return value

    brackets = text.count("[") + text.count("{")
    if brackets > max(limits.BRACKETS, len(text) / limits.CHARACTERS_A_BRACKET):
        raise InputError(f"{path} is little but brackets: {brackets:,}, where the limit is {limits.BRACKETS:,}.")
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    line, last, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, last = line + text.count("\n", last, start), start
        too_deep = f"{path}, line {line}: the JSON is nested too deeply. The limit is {limits.NESTING} levels."
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise reading.bad_json(error, path, 1) from error
        except RecursionError as error:
            raise InputError(too_deep) from error
        except ValueError as error:
            raise InputError(f"{path}, line {line}: a number has thousands of digits. Put it in quotes.") from error
        if _too_deep(value):
            raise InputError(too_deep)
        yield line, value
