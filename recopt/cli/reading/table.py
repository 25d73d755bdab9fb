"""Read a file into the problem's columns, or name the cell that stands in the way."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recopt.cli.reading.columns import LevelColumn, LevelFinder, NumberColumn
from recopt.cli.reading.names import cleaned, matches
from recopt.cli.reading.sources import Hints, Source, open_source
from recopt.errors import DataError
from recopt.problem.problem import Problem
from recopt.space.numbers import Ints
from recopt.spec.arguments import Name, plain, suggestion

_MOST_NOTES_A_COLUMN = 5


@dataclass(frozen=True)
class Table:
    """The problem's columns as `X`, indexed from 0, and each row's line in the file."""

    X: pd.DataFrame
    ids: pd.DataFrame
    by: pd.Series | None
    lines: Ints
    source: str

    def located(self, message: str) -> str:
        """A message about a row of `X`, told by the row's line instead."""
        return re.sub(
            r"^In X, row (\d+)", lambda m: f"{self.source}, line {self.lines[int(m[1])]}", message
        )


def read_table(
    path: Path,
    problem: Problem,
    hints: Hints,
    note: Callable[[str], None],
    *,
    ids: Sequence[str] = (),
    by: str | None = None,
) -> Table:
    """`ids` and `by` name further columns. `note` is told of everything that was assumed."""
    space, own = problem.compiled.space, list(problem.data.columns)
    columns: dict[Name, NumberColumn | LevelColumn] = {}
    for feature, seen in zip(space.schema.features, space.seen, strict=True):
        is_level = feature.encoding == "plain" and not feature.is_numeric
        for name in feature.columns:
            columns[name] = LevelColumn(feature) if is_level else NumberColumn(feature, seen)
    asked = {text: _own_name(text, own) for text in [*ids, *([] if by is None else [by])]}
    columns |= {name: LevelColumn(None) for name in asked.values() if name not in columns}
    lines: list[Any] = [np.empty(0, np.int64)]
    with open_source(path, problem, list(columns), hints, note) as source:
        for numbers, cells in source.chunks:
            lines.append(np.asarray(numbers, np.int64))
            for name, column in columns.items():
                column.add(cells[name])
    finisher = _Finisher(source, np.concatenate(lines), hints, note, columns.values())
    X = pd.DataFrame({name: finisher.values(name, columns.pop(name)) for name in own}, copy=False)

    def further(name: Name, grouping: bool) -> pd.Series:
        column = columns.get(name)
        if not isinstance(column, LevelColumn):
            return X[name]
        texts = column.as_groups() if grouping else column.expanded(_identifiers(column.cells))
        return texts.set_axis(X.index).rename(name)

    keep = slice(len(X) - finisher.ends_in_sums(X, problem))
    for name in own:
        gaps = np.flatnonzero(X[name].iloc[keep].isna())
        if len(gaps) and not problem.data[name].hasnans:
            note(
                f"{path.name}, line {finisher.lines[gaps[0]]}: column {name!r} has no value "
                f"({len(gaps):,} in all), though the reference data always has one."
            )
    named = pd.DataFrame({asked[text]: further(asked[text], False) for text in ids}, X.index)
    groups = None if by is None else further(asked[by], True).iloc[keep]
    return Table(X.iloc[keep], named.iloc[keep], groups, finisher.lines[keep], path.name)


def _own_name(text: str, own: Sequence[Name]) -> Name:
    return next((own[k] for k in matches(text, own)), text)


def _identifiers(cells: Iterable[Any]) -> list[Any]:
    cells = list(cells)
    if all(type(cell) is int for cell in cells):
        return cells
    return [cleaned(cell) for cell in cells]


class _Finisher:
    """Settles what could not be settled before the whole file was seen."""

    def __init__(
        self,
        source: Source,
        lines: Ints,
        hints: Hints,
        note: Callable[[str], None],
        columns: Iterable[NumberColumn | LevelColumn],
    ) -> None:
        self.source, self.lines, self.hints, self.note = source, lines, hints, note
        numeric = (column for column in columns if isinstance(column, NumberColumn))
        self.marks = set[str]().union(*(column.whole().marks for column in numeric))

    def values(self, name: Name, column: NumberColumn | LevelColumn) -> pd.Series:
        if isinstance(column, NumberColumn):
            return self._numbers(name, column)
        return column.expanded(list(self._levels(name, column))).reset_index(drop=True)

    def ends_in_sums(self, X: pd.DataFrame, problem: Problem) -> bool:
        """Whether the last row is the total of the others, and could not be a person."""
        space, sums, beyond = problem.compiled.space, 0, False
        for feature, seen in zip(space.schema.features, space.seen, strict=True):
            values = X[feature.columns[0]].to_numpy()
            if len(X) < 3 or not feature.is_numeric or values.dtype == object:
                continue
            if np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-6):
                sums += int(np.count_nonzero(values) > 2)
                beyond |= bool(values[-1] > seen.high)
            elif not np.isnan(values[-1]):
                return False
        if sums < 2 or not beyond:
            return False
        self.note(f"{self.source.name}, line {self.lines[-1]}: a row of totals was left out.")
        return True

    def _numbers(self, name: Name, column: NumberColumn) -> pd.Series:
        strictly = self.hints.decimal is not None
        values = column.whole().read(
            self.hints.decimal or self._mark(name, column), strictly=strictly
        )
        wrong = np.flatnonzero(np.isinf(values)).tolist()
        if wrong and self.hints.strict:
            others = f" The column has {len(wrong):,} such cells." if len(wrong) > 1 else ""
            kind = f" with the decimal mark {self.hints.decimal!r}" if strictly else ""
            raise DataError(
                f"{self._cell(name, wrong[0], column.texts[wrong[0]])}, which is not a finite "
                f"number{kind}. Correct it, or leave it empty.{others}"
            )
        if wrong:  # left as text, so that these rows are recorded as unreadable
            cells = values.astype(object)
            cells[wrong] = [
                f"<{cleaned(column.texts.get(k, 'another decimal mark'))}>" for k in wrong
            ]
            return pd.Series(cells, dtype=object)
        is_whole = column.feature.storage.kind != "f" and (np.abs(values) < 2**53).all()
        return pd.Series(
            values.astype(np.int64) if is_whole and (values % 1 == 0).all() else values
        )

    def _mark(self, name: Name, column: NumberColumn) -> str:
        both = column.whole()
        if len(both.doubtful) == 0:
            return "."
        marks, first = both.marks or self.marks, int(both.doubtful[0])
        if len(marks) == 1:
            return next(iter(marks))
        likelier, text = column.likelier_mark(), column.texts[first]
        is_usual = self.source.usually_has_points and "." in text and not both.marks
        if is_usual and likelier != ",":
            return "."
        if likelier is not None and not is_usual:
            return likelier
        raise DataError(
            f"{self._cell(name, first, text)}, which may be {both.point[first]:.10g} or "
            f"{both.comma[first]:.10g}. Pass --decimal . or --decimal , to say which."
        )

    def _levels(self, name: Name, column: LevelColumn) -> Iterator[Any]:
        assert column.feature is not None
        feature, finder, codes, notes = column.feature, LevelFinder(column.feature), column.codes, 0
        for code, cell in enumerate(column.cells):
            found = finder(cell)
            yield found[0] if found else finder.new_level(cell)
            if len(found) == 1 or (not found and notes == _MOST_NOTES_A_COLUMN):
                continue
            where = self._cell(name, int(np.argmax(codes == code)), cell)
            if found:
                raise DataError(f"{where}, which may be {found[0]!r} or {found[1]!r}. Write one.")
            if not feature.is_ordered:  # an unknown rank is refused, or recorded, by the query
                hint, notes = suggestion(cell, feature.levels), notes + 1
                self.note(f"{where}, a category that the reference data lacks. {hint}")

    def _cell(self, name: Name, position: int, cell: Any) -> str:
        shown = repr(plain(cell) if not hasattr(cell, "isoformat") else cell.isoformat())
        shown = shown if len(shown) < 80 else f"{shown[:76]}..."
        return f"{self.source.name}, line {self.lines[position]}: column {name!r} holds {shown}"
