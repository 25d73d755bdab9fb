"""Read a file into the problem's columns, or name the cell that stands in the way."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.grouping import Grouping, joined
from recopt.cli.reading.columns import LevelColumn, NumberColumn
from recopt.cli.reading.finishing import Finisher
from recopt.cli.reading.names import cleaned, matches
from recopt.cli.reading.numbers import without
from recopt.cli.reading.sources import Hints, Source, columns_to_read, open_source
from recopt.data.dtypes import GAPS
from recopt.data.features import Feature, Kind
from recopt.data.reference import Distribution
from recopt.errors import DataError
from recopt.numerics import Ints
from recopt.problem.problem import Problem
from recopt.spec.arguments import Name, plain


@dataclass(frozen=True)
class Table:
    """The problem's columns as `X`, indexed from 0, and each row's line in the file."""

    X: pd.DataFrame
    ids: pd.DataFrame
    by: Grouping | None
    weights: pd.Series | None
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
    weights: str | None = None,
) -> Table:
    """`ids`, `by` and `weights` name further columns. `note` is told of all that was assumed."""
    grouped = [] if by is None else _names_in(by, path, problem, hints)
    space, own = problem.compiled.space, columns_to_read(problem)
    wanted = set(own)
    columns: dict[Name, NumberColumn | LevelColumn] = {}
    for feature, seen in zip(space.schema.features, space.seen, strict=True):
        is_level = feature.encoding == "plain" and not feature.is_numeric
        for name in (name for name in map(plain, feature.columns) if name in wanted):
            columns[name] = LevelColumn(feature) if is_level else NumberColumn(feature, seen)
    asked = {text: _own_name(text, own) for text in [*ids, *grouped]}
    columns |= {name: LevelColumn(None) for name in asked.values() if name not in columns}
    lines: list[Any] = [np.empty(0, np.int64)]
    weighing = [] if weights is None else [(_own_name(weights, own), _amounts(weights))]
    names = list(columns | dict(weighing))
    with open_source(path, problem, names, hints, note) as source:
        for numbers, cells in source.chunks:
            lines.append(np.asarray(numbers, np.int64))
            for name, column in [*columns.items(), *weighing]:
                column.add(_agreed(name, numbers, cells, source, hints.missing))
    for name, at in source.places.items():
        if len(at) > 1:
            note(f"{path.name} has {name!r} {_twice(at)}, with equal cells.")
    finisher = Finisher(source, np.concatenate(lines), hints, note, columns.values())
    for name in own:
        if isinstance(column := columns[name], NumberColumn) and not problem.data[name].hasnans:
            finisher.require_no_dash(name, column)
    X = pd.DataFrame({name: finisher.values(name, columns.pop(name)) for name in own}, copy=False)
    finisher.require_aligned(X, problem)
    if problem.compiled.polars is not None:  # as Polars reads a file under the schema of `data`
        singles = (f.name for f in space.schema.features if f.storage == np.float32)
        X = X.astype({c: np.float32 for c in singles if c in wanted and X[c].dtype == np.float64})
    for feature in (f for f in space.schema.features if f.gap != "NaN" and f.name in wanted):
        cells = X[feature.name].to_numpy(dtype=object, copy=True)
        cells[pd.isna(cells)] = GAPS[feature.gap]  # an empty cell is what `data` has for one
        X[feature.name] = pd.Series(cells, dtype=object)

    def further(name: Name, grouping: bool) -> pd.Series:
        column = columns.get(name)
        if not isinstance(column, LevelColumn):
            return X[name]
        finisher.require_values(name, column)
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
    finisher.note_unusual(X.iloc[keep], problem)
    named = pd.DataFrame({asked[text]: further(asked[text], False) for text in ids}, X.index)
    groups = joined([further(asked[text], True).iloc[keep] for text in grouped])
    weighed = (finisher.values(name, column).rename(name).iloc[keep] for name, column in weighing)
    return Table(
        X.iloc[keep], named.iloc[keep], groups, next(weighed, None), finisher.lines[keep], path.name
    )


def _names_in(text: str, path: Path, problem: Problem, hints: Hints) -> list[str]:
    """Commas separate the names, unless the table has a column called by the whole `text`."""
    if "," in text:
        wanted = list(dict.fromkeys([*(own := columns_to_read(problem)), _own_name(text, own)]))
        try:
            with open_source(path, problem, wanted, hints, lambda message: None):
                pass
        except DataError:
            return [name.strip() for name in text.split(",")]
    return [text]


def _amounts(name: str) -> NumberColumn:
    """A column of numbers of which the reference data says nothing."""
    feature = Feature(name, Kind.REAL, (name,), (np.dtype(np.float64),))
    return NumberColumn(feature, Distribution(feature, np.empty(0)))


def _agreed(
    name: Name, lines: Sequence[int], cells: Any, source: Source, missing: Sequence[str]
) -> Sequence[Any]:
    """A column's cells, which every copy of the column must share."""
    at = source.places[name]
    first, *copies = (without(cells[k], missing) for k in at)
    for copy in copies:
        for line, one, other in zip(lines, first, copy, strict=True):
            if cleaned(one) != cleaned(other):
                raise DataError(
                    f"{source.name} has {name!r} {_twice(at)}, and they differ in line {line}. "
                    "Rename or drop one."
                )
    return first


def _twice(at: list[int]) -> str:
    times = "twice" if len(at) == 2 else f"{len(at)} times"
    return f"{times}, in columns {' and '.join(str(k + 1) for k in at)}"


def _own_name(text: str, own: Sequence[Name]) -> Name:
    return next((own[k] for k in matches(text, own)), text)


def _identifiers(cells: Iterable[Any]) -> list[Any]:
    cells = list(cells)
    if all(type(cell) is int for cell in cells):
        return cells
    return [cleaned(cell) for cell in cells]
