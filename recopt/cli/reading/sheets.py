"""Rows from an xlsx workbook."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from recopt.cli.reading.header import Header, Row
from recopt.cli.reading.names import matches
from recopt.cli.reading.percentages import Formatted
from recopt.errors import DataError, RecoptError
from recopt.spec.arguments import Name, suggestion

# A workbook stores a control character as, say, _x000D_, and openpyxl leaves it so.
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format, what is only shown


class Unreadable(str):
    """In the place of a cell that has no value of its own: why not, and the remedy."""


@contextmanager
def sheet_rows(
    path: Path, wanted: Sequence[Name], name: str | None, given: Sequence[Name] | None
) -> Iterator[tuple[Header, Iterator[Row]]]:
    """The header and the rows of the sheet `name`, or of the only sheet that has the columns."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with _complaining(path):
            _refuse_strict(path)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            title, header = _choose(book, wanted, name, given, path)
        yield header, _filled(book[title], header, path)


def _refuse_strict(path: Path) -> None:
    with ZipFile(path) as archive:
        if b"purl.oclc.org/ooxml" in archive.read("_rels/.rels"):
            raise DataError(
                f"{path.name} is a Strict Open XML workbook, which cannot be read. Save it as an "
                "ordinary Excel Workbook (xlsx), or as CSV."
            )


def _choose(
    book: Any, wanted: Sequence[Name], name: str | None, given: Sequence[Name] | None, path: Path
) -> tuple[str, Header]:
    sheets = book.worksheets
    if not sheets:
        raise DataError(f"{path.name} has no sheet of cells. Save the table as xlsx or CSV.")
    if name is not None:
        at = matches(name, [sheet.title for sheet in sheets])
        if not at:
            hint = suggestion(name, book.sheetnames)
            raise DataError(f"{path.name} has no sheet {name!r}. {hint}")
        sheets = [sheets[at[0]]]
    headers = {s.title: Header.best(_rows(s), wanted, given) for s in sheets}
    whole = [title for title, header in headers.items() if header.named == len(given or wanted)]
    whole = [title for title in whole if book[title].sheet_state == "visible"] or whole
    if len(whole) > 1:
        raise DataError(
            f"In {path.name}, the sheets {whole[0]!r} and {whole[1]!r} both have the columns. "
            "Choose one with --sheet."
        )
    title = whole[0] if whole else max(headers, key=lambda title: headers[title].named)
    return title, headers[title]


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state them wrongly
    return enumerate(([_value(cell) for cell in row] for row in sheet.iter_rows()), start=1)


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) in (int, float) and cell.has_style and _is_percentage(cell.number_format):
        return Formatted(value)
    return value


def _is_percentage(number_format: str) -> bool:
    return "%" in number_format and "%" in _LITERAL.sub("", number_format)


def _filled(sheet: Any, header: Header, path: Path) -> Iterator[Row]:
    """Rows as wide as the header. A merged cell or a bare formula must not pass for a gap."""
    width, spanning = len(header.cells), list[tuple[Any, Any]]()
    with _complaining(path):
        uncomputed, merged = _survey(sheet, path)
        for line, row in _rows(sheet):
            cells = [*row[:width], *[None] * (width - len(row))]
            for k, name in uncomputed.get(line, ()):
                if k < width:
                    cells[k] = Unreadable(
                        f"#{name} is a formula without a saved value. "
                        "Open the workbook in a spreadsheet program, and save it."
                    )
            areas = [area for area in merged.get(line, ()) if area.min_col <= width]
            spanning = [(area, value) for area, value in spanning if area.max_row >= line]
            spanning += [(area, cells[area.min_col - 1]) for area in areas if line > header.line]
            for area, value in spanning:
                cells[area.min_col - 1] = value
            is_banner = spanning and sum(cell is not None for cell in cells) <= 1
            for area, value in spanning:
                if value is not None and area.max_col > area.min_col and is_banner:
                    del cells[area.min_col :]  # a footnote, or else a row that is too short
                elif value is not None:
                    why = Unreadable(f"#{area} is merged across columns. Give each its own value.")
                    for k in range(area.min_col, min(area.max_col, width)):
                        cells[k] = why
            yield line, cells


def _survey(sheet: Any, path: Path) -> tuple[dict[int, list[Any]], dict[int, list[Any]]]:
    """By row, what openpyxl does not tell as it streams: bare formulas, and merged ranges."""
    from openpyxl.utils import coordinate_to_tuple, get_column_letter
    from openpyxl.worksheet.cell_range import CellRange

    with ZipFile(path) as archive:  # a program that cannot compute stores 0, and asks for this
        books = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
        is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books)
    uncomputed: dict[int, list[Any]] = {}
    merged: dict[int, list[Any]] = {}
    line = 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                area = CellRange(element.attrib["ref"])
                merged.setdefault(area.min_row, []).append(area)
            elif element.tag.endswith("}row"):
                line, column, space = int(element.get("r", line + 1)), 0, element.tag[:-3]
                for cell in element if element.find(f"*/{space}f") is not None else ():
                    at = cell.get("r")
                    column = coordinate_to_tuple(at)[1] if at else column + 1
                    value = cell.findtext(f"{space}v")
                    is_saved = value is not None and (value != "" or cell.get("t") == "str")
                    if cell.find(f"{space}f") is not None and (
                        not is_saved or (is_stale and value == "0")
                    ):
                        name = f"{get_column_letter(column)}{line}"
                        uncomputed.setdefault(line, []).append((column - 1, name))
                element.clear()
    return uncomputed, merged


@contextmanager
def _complaining(path: Path) -> Iterator[None]:
    try:
        yield
    except RecoptError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DataError(
            f"{path.name} cannot be read as a workbook ({error}). Save it again as xlsx or CSV."
        ) from error
