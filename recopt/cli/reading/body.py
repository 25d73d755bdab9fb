"""The rows below a header: which of them are data, cut into chunks of columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from recopt.cli.reading.header import Header, Row, width
from recopt.cli.reading.names import cleaned, folded
from recopt.cli.reading.numbers import MISSING, TRUTHS
from recopt.errors import DataError

CHUNK_CELLS = 500_000
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum(me|a)?:?|gesamt(summe)?:?|итого:?|合计|合計")

Chunk = tuple[Sequence[int], Mapping[int, Sequence[Any]]]  # line numbers, and cells by place


class Body:
    """Drops empty rows, repeats of the header, units, totals and footnotes. Refuses ragged rows.

    `features` are the places of the problem's own columns, `numeric` those that hold numbers, and
    `words` its folded levels. `missing` are the user's words for a gap.
    """

    def __init__(
        self,
        header: Header,
        features: Sequence[int],
        numeric: frozenset[int],
        words: frozenset[str],
        missing: Iterable[str],
        source: str,
        note: Callable[[str], None],
    ) -> None:
        self._header, self._features, self._words = header, features, words
        self._numeric, self._source, self._note = numeric, source, note
        self._missing = set(map(folded, missing))
        self._width = width(header.cells)

    def chunks(self, rows: Iterable[Row], places: Sequence[int]) -> Iterator[Chunk]:
        data, size = self._data(rows), max(1, CHUNK_CELLS // len(self._header.cells))
        while chunk := list(islice(data, size)):
            columns = {k: [cells[k] for _, cells in chunk] for k in places}
            yield [line for line, _ in chunk], columns

    def _data(self, rows: Iterable[Row]) -> Iterator[Row]:
        header, first, held = self._header, self._features[0], list[Row]()
        for line, cells in rows:
            if line <= header.line:
                continue
            if line - 1 == header.line > 0 and self._is_units(cells):
                self._note(f"{self._source}, line {line}: a row of units was left out.")
                continue
            if len(cells) != len(header.cells) or not self._is_plain(cells, first):
                filled = [text for text in map(cleaned, cells) if text]
                if not filled or list(cells) == list(header.cells):
                    continue
                if self._is_total(cells, filled):
                    self._note(f"{self._source}, line {line}: a row of totals was left out.")
                    continue
                if self._is_remark(filled):
                    held.append((line, cells))  # a footnote only if no data follows
                    continue
            yield from (self._checked(*row) for row in held)
            held.clear()
            yield self._checked(line, cells)
        for line, _ in held:
            self._note(f"{self._source}, line {line}: a note below the table was left out.")

    def _is_plain(self, cells: Sequence[Any], first: int) -> bool:
        """A quick test that most rows pass: nothing is empty, and this is not the header."""
        if None in cells or "" in cells or cells[first] == self._header.cells[first]:
            return False
        return not isinstance(cells[0], str) or not _TOTAL.fullmatch(cells[0].casefold())

    def _is_units(self, cells: Sequence[Any]) -> bool:
        """Words or signs under the numbers, and at most a dash in the problem's other columns."""
        own = {k: text for k in self._features if k < len(cells) and (text := folded(cells[k]))}
        values = (MISSING | TRUTHS.keys()) - {"-"} | self._missing
        has_value = any(text in values or re.search(r"^#|\d|inf", text) for text in own.values())
        others = {text for k, text in own.items() if k not in self._numeric}
        return len(own) >= 2 and others <= {"-"} - self._words and not has_value

    def _is_total(self, cells: Sequence[Any], filled: list[str]) -> bool:
        label = folded(filled[0])
        if not _TOTAL.fullmatch(label) or label in self._words:
            return False
        own = [cleaned(cells[k]) if k < len(cells) else "" for k in self._features]
        if filled[0] in own:
            return True
        is_person = any(folded(cell) in self._words for cell in self._categories(cells))
        return not all(own) and not is_person  # Sum and Summa are surnames too

    def _categories(self, cells: Sequence[Any]) -> list[Any]:
        """The cells of the problem's own columns that hold words."""
        own = (cells[k] for k in self._features if k < len(cells) and k not in self._numeric)
        return [cell for cell in own if any(map(str.isalpha, cleaned(cell)))]

    def _is_remark(self, filled: list[str]) -> bool:
        if len(filled) > 1 or self._width < 2 or folded(filled[0]) in self._words:
            return False
        is_identifier = re.search(r"\d", filled[0]) and not re.search(r"\s", filled[0])
        return not is_identifier  # or a number

    def _checked(self, line: int, cells: Sequence[Any]) -> Row:
        most = len(self._header.cells)
        if len(cells) < self._width or (len(cells) > most and any(map(cleaned, cells[most:]))):
            cause = "Fill in the rest, or check that the file is whole."
            if len(cells) > most:
                cause = "Put quotes around cells that hold the separator."
            raise DataError(
                f"{self._source}, line {line}: {len(cells)} cells, but the "
                f"{'header' if self._header.line else 'table'} has {self._width}. {cause}"
            )
        return line, cells
