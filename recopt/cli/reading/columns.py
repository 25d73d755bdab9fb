"""Turn a column's cells, a chunk at a time, into the values that the problem expects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from recopt.cli.reading.names import cleaned, folded
from recopt.cli.reading.numbers import MISSING, TRUTHS, Amounts, amounts
from recopt.cli.reading.percentages import Formatted, unsigned
from recopt.data.features import Feature, Kind
from recopt.data.reference import Distribution
from recopt.numerics import Floats, Ints


@dataclass
class NumberColumn:
    """`texts` keeps, by position, the cells that may have to be named in a message.

    `signed` are the positions of cells with a percent sign, and `formatted` of those that a
    workbook shows with one.
    """

    feature: Feature
    seen: Distribution
    parts: list[Amounts] = field(default_factory=list)
    texts: dict[int, Any] = field(default_factory=dict)
    signed: list[int] = field(default_factory=list)
    formatted: list[int] = field(default_factory=list)
    first_dash: int | None = None
    size: int = 0

    def add(self, cells: Sequence[Any]) -> None:
        is_typed = isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"
        part = Amounts(*[np.asarray(cells, np.float64)] * 2) if is_typed else self._read(cells)
        wrong = np.isinf(part.point), np.isinf(part.comma)
        firsts = [*part.doubtful[:1], *(k for each in wrong for k in np.flatnonzero(each)[:1])]
        for k in [*firsts, *np.flatnonzero(wrong[0] & wrong[1])]:
            self.texts[self.size + int(k)] = cells[k]
        self.parts.append(part)
        self.size += len(cells)

    def _read(self, cells: Sequence[Any]) -> Amounts:
        part = amounts(cells)
        if Formatted in set(map(type, cells)):
            self.formatted += [k for k, c in enumerate(cells, self.size) if type(c) is Formatted]
        if self.first_dash is None:
            gaps = np.flatnonzero(np.isnan(part.point)).tolist()
            self.first_dash = next((self.size + k for k in gaps if cleaned(cells[k]) == "-"), None)
        unread = np.flatnonzero(np.isinf(part.point) & np.isinf(part.comma)).tolist()
        numbers = {k: text for k in unread if (text := unsigned(cells[k]))}
        if numbers:
            again, at = amounts(list(numbers.values())), list(numbers)
            part.point[at], part.comma[at] = again.point, again.comma
            self.signed += [self.size + k for k in at]
        return part

    def whole(self) -> Amounts:
        if len(self.parts) != 1:
            self.parts = [Amounts.joined(self.parts)]
        return self.parts[0]

    def likelier_mark(self) -> str | None:
        """The one mark under which the doubtful cells look like the reference data, or None."""
        both = self.whole()
        at = both.doubtful
        point, comma = (self._is_usual(values[at]) for values in (both.point, both.comma))
        if point.all() and not comma.any():
            return "."
        return "," if comma.all() and not point.any() else None

    def speaks_against(self, mark: str) -> bool:
        """Whether only the other mark makes all doubtful cells look like the reference data."""
        both = self.whole()
        point, comma = (self._is_usual(v[both.doubtful]).all() for v in (both.point, both.comma))
        return bool(point != comma and point == (mark == ","))

    def _is_usual(self, values: Floats) -> Any:
        """Within a factor of ten of the reference range, and whole if it must be."""
        low, high = self.seen.low, self.seen.high
        inside = (min(low / 10, low * 10) <= values) & (values <= max(high / 10, high * 10))
        return inside & ((values % 1 == 0) | (self.feature.kind is not Kind.INTEGER))


@dataclass
class LevelColumn:
    """A column of categories, or of identifiers. Each distinct cell is looked at once."""

    feature: Feature | None
    spellings: dict[tuple[type, Any], int] = field(default_factory=dict)
    parts: list[Ints] = field(default_factory=list)

    def add(self, cells: Sequence[Any]) -> None:
        known = self.spellings
        cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
        keys = ((type(cell), cell if cell == cell else None) for cell in cells)
        self.parts.append(np.array([known.setdefault(key, len(known)) for key in keys], np.int64))

    @property
    def codes(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *self.parts])

    @property
    def cells(self) -> list[Any]:
        return [cell for _, cell in self.spellings]

    def expanded(self, values: Sequence[Any]) -> pd.Series:
        """The whole column, given a value for each distinct cell."""
        return pd.Series(values, dtype=object).infer_objects().take(self.codes)

    def as_groups(self) -> pd.Series:
        """Spellings that differ only in case or spacing become the commonest of them."""
        texts, uses = [cleaned(cell) for cell in self.cells], Counter[str]()
        for text, count in zip(texts, np.bincount(self.codes).tolist(), strict=True):
            uses[text] += count
        commonest = {folded(text): text for text, _ in reversed(uses.most_common())}
        return self.expanded([commonest[folded(text)] or None for text in texts])


class LevelFinder:
    """The levels that a cell may stand for: by its exact spelling, else by a looser one."""

    def __init__(self, feature: Feature) -> None:
        self._levels = feature.levels
        numbers = [level for level in feature.levels if isinstance(level, int | float)]
        self._numbers: dict[float, Any] = {float(level): level for level in numbers}
        self._spelled: list[tuple[Any, dict[str, list[Any]]]] = []
        for spelling in (str, cleaned, folded):
            by_text: dict[str, list[Any]] = {}
            for level in feature.levels:
                by_text.setdefault(spelling(level), []).append(level)
            self._spelled.append((spelling, by_text))
        # A spreadsheet turns the code "01" into the number 1.
        codes = [v for v in feature.levels if isinstance(v, str) and v.isdecimal()]
        uses = Counter(map(float, codes))
        self._numbers |= {float(code): code for code in codes if uses[float(code)] == 1}

    def __call__(self, cell: Any) -> list[Any]:
        """One level, several if the cell is ambiguous, NaN for a gap, or none if it is new."""
        if cell is None:
            return [np.nan]
        for spelling, by_text in self._spelled:
            if spelling(cell) in by_text:
                return by_text[spelling(cell)]
        if cleaned(cell).casefold() in MISSING:
            return [np.nan]
        number = self.number(cell)
        return [self._numbers[number]] if number in self._numbers else []

    def new_level(self, cell: Any) -> Any:
        number = self.number(cell)
        if np.isinf(number) or any(isinstance(level, str) for level in self._levels):
            return cleaned(cell)
        return int(number) if number.is_integer() else number

    @staticmethod
    def number(cell: Any) -> float:
        return float(amounts([TRUTHS.get(folded(cell), cell)]).read(".", strictly=False)[0])
