"""Rows from delimited text, whatever its encoding and separator."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from recopt.cli.reading.header import ROWS_SEARCHED, Header, Row
from recopt.errors import DataError
from recopt.spec.arguments import Name

_SEPARATORS = (",", ";", "\t", "|")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WIDE = ("cp1251", "cp932", "gb18030", "cp949", "cp950", "cp1253", "cp1255", "cp1256")
_LEGACY = ("cp1252", "cp1250", "cp1254", "cp1257", "mac_roman", "cp850", *_WIDE)
_BLOCK = 1 << 20
_LONGEST_CELL = 16 << 20


def detect_encoding(path: Path, words: Sequence[str], note: Callable[[str], None]) -> str:
    """`words` are the problem's own names and levels: the right encoding brings them out."""
    with path.open("rb") as file:
        head = file.read(_BLOCK)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    sample = _first_lines_not_utf8(path)
    if not sample:
        return "utf-8"
    texts = {}
    for encoding in _LEGACY:
        with suppress(UnicodeDecodeError):
            texts[encoding] = sample.decode(encoding).casefold()
    foreign = {word.casefold() for word in words if not word.isascii()}
    known = {encoding: sum(word in text for word in foreign) for encoding, text in texts.items()}
    best = max(known, key=known.__getitem__)
    if known[best]:
        return best
    if "cp1252" not in texts or re.search(r"[^\x00-\x7f]{4}", texts["cp1252"]):
        from charset_normalizer import from_bytes

        guess = from_bytes(sample, cp_isolation=list(_WIDE)).best()
        best = best if guess is None else guess.encoding
    note(f"{path.name} is not UTF-8, and was read as {best}. If that is wrong, pass --encoding.")
    return best


def detect_separator(path: Path, encoding: str, wanted: Sequence[Name]) -> tuple[str, Header]:
    headers = {}
    for separator in _SEPARATORS:
        rows = _rows(path, encoding, separator)
        with suppress(csv.Error):
            headers[separator] = Header.best(islice(rows, ROWS_SEARCHED), wanted)
    if not headers:
        raise DataError(f"{path.name} is not a table of text. Save it as CSV, xlsx or parquet.")
    return max(headers.items(), key=lambda pair: (pair[1].named, len(pair[1].cells)))


def text_rows(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    line = 0
    try:
        for line, cells in _rows(path, encoding, separator):
            if cells and "\n" in cells[-1] and _holds_rows(cells[-1], separator, len(cells)):
                raise csv.Error("a quote is opened and never closed")
            yield line, cells
    except csv.Error as error:
        raise DataError(f"{path.name}, near line {line}: {error}. Check its quotes.") from None


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """A stray quote in the last column swallows the rows below, and leaves the count right."""
    lines = [line for line in cell.splitlines()[1:] if line]
    return bool(lines) and all(line.count(separator) >= max(1, width - 1) for line in lines)


def _rows(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    try:
        with path.open(encoding=encoding, newline="") as file:
            reader, line = csv.reader(file, delimiter=separator, skipinitialspace=True), 1
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not {encoding} text ({error}). Name its encoding with --encoding, "
            "or save it as UTF-8."
        ) from None


def _first_lines_not_utf8(path: Path) -> bytes:
    found = b""
    with path.open("rb") as file:
        while len(found) < _BLOCK and (lines := file.readlines(_BLOCK)):
            if not _is_utf8(b"".join(lines)):
                found += b"".join(line for line in lines if not _is_utf8(line))
    return found


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return False
    return True
