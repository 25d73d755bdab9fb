"""Rows from an xlsx workbook."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from recopt.cli.reading.header import ROWS_SEARCHED, Header, Row
from recopt.cli.reading.names import matches
from recopt.errors import DataError, RecoptError
from recopt.spec.arguments import Name, suggestion

UNCOMPUTED = "#FORMULA WITHOUT A SAVED VALUE"


@contextmanager
def sheet_rows(
    path: Path, wanted: Sequence[Name], name: str | None
) -> Iterator[tuple[Header, Iterator[Row]]]:
    """The header and the rows of the sheet `name`, or of the only sheet that has the columns."""
    import openpyxl

    with path.open("rb") as first, path.open("rb") as second, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with _complaining(path):
            values = openpyxl.load_workbook(first, read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(second, read_only=True)
            title, header = _choose(values, wanted, name, path)
        yield header, _filled(values[title], formulas[title], header, wanted, path)


def _choose(book: Any, wanted: Sequence[Name], name: str | None, path: Path) -> tuple[str, Header]:
    sheets = book.worksheets
    if name is not None:
        at = matches(name, [sheet.title for sheet in sheets])
        if not at:
            hint = suggestion(name, book.sheetnames)
            raise DataError(f"{path.name} has no sheet {name!r}. {hint}")
        sheets = [sheets[at[0]]]
    headers = {s.title: Header.best(islice(_rows(s), ROWS_SEARCHED), wanted) for s in sheets}
    whole = [title for title, header in headers.items() if header.named == len(wanted)]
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
    return enumerate(sheet.iter_rows(values_only=True), start=1)


def _filled(
    values: Any, formulas: Any, header: Header, wanted: Sequence[Name], path: Path
) -> Iterator[Row]:
    """Rows as wide as the header. A formula that was never computed must not pass for a gap."""
    width, written, reached = len(header.cells), _rows(formulas), 0
    used = header.places(wanted, path.name).values()
    with _complaining(path):
        for line, row in _rows(values):
            cells = [*row[:width], *[None] * (width - len(row))]
            if gaps := [k for k in used if cells[k] is None]:
                reached, source = next(islice(written, line - reached - 1, None))
                for k in gaps:
                    is_formula = k < len(source) and str(source[k]).startswith("=")
                    cells[k] = UNCOMPUTED if is_formula and '""' not in source[k] else None
            yield line, cells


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
