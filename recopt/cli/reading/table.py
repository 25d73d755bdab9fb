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
from recopt.cli.reading.sources import Hints, Source, columns_to_read, open_source
from recopt.data.dtypes import MISSING_MARKERS
from recopt.data.features import Feature, Kind
from recopt.data.reference import Distribution
from recopt.errors import DataError
from recopt.numerics import Ints
from recopt.problem.problem import Problem
from recopt.spec.arguments import Name, plain
from recopt.tables.names import cleaned, matches
from recopt.tables.numbers import without


@dataclass(frozen=True)
class InputTable:
    """A table as read from the file `source`.

    `X` has the problem's columns, indexed from 0, and `lines` each row's line in the file.
    `others` has further columns as they were written, under the names that they were asked by.
    """

    X: pd.DataFrame
    ids: pd.DataFrame
    by: Grouping | None
    weights: pd.Series | None
    others: pd.DataFrame
    lines: Ints
    source: str

    def located(self, message: str) -> str:
        """A message about a row of `X`, reworded to name the row's line in the file."""

        def line_of(row: re.Match[str]) -> str:
            return f"{self.source}, line {self.lines[int(row[1])]}"

        return re.sub(r"^In X, row (\d+)", line_of, message)


def read_table(
    path: Path,
    problem: Problem,
    hints: Hints,
    note: Callable[[str], None],
    *,
    ids: Sequence[str] = (),
    by: str | None = None,
    weights: str | None = None,
    others: Sequence[str] = (),
) -> InputTable:
    """Read the problem's columns from a file, and those that the keywords name.

    `note` is told of all that was assumed or left out.
    """
    own = columns_to_read(problem)
    id_names = [own_name(text, own) for text in ids]
    other_names = {text: own_name(text, own) for text in others}
    by_names = []
    if by is not None:
        by_names = [own_name(text, own) for text in _names_in(by, path, problem, hints)]
    columns = _feature_columns(problem, own)
    for name in [*id_names, *by_names, *other_names.values()]:
        columns.setdefault(name, LevelColumn(None))
    # The weights are collected apart, since their column may be read as a feature too.
    weight_columns = {} if weights is None else {own_name(weights, own): _amounts(weights)}
    # So are identifiers that `data` has too. As a feature, "007" would become 7, a long number
    # would lose its last digits, and "Ab1" would become the known level "aB1".
    own_ids = {
        name: LevelColumn(None)
        for name in id_names
        if name in own and problem.data[name].dtype.kind != "f"
    }

    with open_source(path, problem, list(columns | weight_columns), hints, note) as source:
        collectors = [*columns.items(), *weight_columns.items(), *own_ids.items()]
        lines = _collect(source, collectors, hints)
    for name, places in source.places.items():
        if len(places) > 1:
            note(f"{path.name} has {name!r} {_twice(places)}, with equal cells.")

    finisher = Finisher(source, lines, hints, note, columns.values())
    X = _feature_table(problem, {name: columns.pop(name) for name in own}, finisher)
    people = slice(len(X) - 1 if finisher.ends_in_sums(X, problem) else len(X))
    finisher.note_missing(X.iloc[people], problem)
    finisher.note_unusual(X.iloc[people], problem)

    def further(name: Name, is_group: bool) -> pd.Series:
        column = columns.get(name)
        if not isinstance(column, LevelColumn):  # one of the problem's own
            return X[name]
        finisher.require_values(name, column)
        texts = column.as_groups() if is_group else column.expanded(_identifiers(column.cells))
        return texts.set_axis(X.index).rename(name)

    def identifiers(name: Name) -> pd.Series:
        values = further(name, is_group=False)
        if name not in own_ids:
            return values
        column = own_ids[name]
        finisher.require_values(name, column)
        written = column.expanded(_identifiers(column.cells)).set_axis(X.index)
        is_unchanged = list(map(str, values)) == list(map(str, written))
        return values if is_unchanged else written  # `values` has the type that `data` has

    id_table = pd.DataFrame({name: identifiers(name) for name in id_names}, X.index)
    other_columns = {text: further(name, is_group=False) for text, name in other_names.items()}
    groups = joined([further(name, is_group=True).iloc[people] for name in by_names])
    weight_values = None
    if weight_columns:
        name, column = weight_columns.popitem()
        weight_values = finisher.values(name, column).rename(name).iloc[people]
    return InputTable(
        X=X.iloc[people],
        ids=id_table.iloc[people],
        by=groups,
        weights=weight_values,
        others=pd.DataFrame(other_columns, X.index).iloc[people],
        lines=lines[people],
        source=path.name,
    )


def _feature_columns(problem: Problem, own: list[Name]) -> dict[Name, NumberColumn | LevelColumn]:
    """An empty collector for each of the problem's `own` columns."""
    space = problem.compiled.space
    wanted = set(own)
    columns: dict[Name, NumberColumn | LevelColumn] = {}
    for feature, seen in zip(space.schema.features, space.seen, strict=True):
        has_levels = feature.encoding == "plain" and not feature.is_numeric
        for name in map(plain, feature.columns):
            if name in wanted:
                columns[name] = LevelColumn(feature) if has_levels else NumberColumn(feature, seen)
    return columns


def _collect(
    source: Source, columns: Sequence[tuple[Name, NumberColumn | LevelColumn]], hints: Hints
) -> Ints:
    """Add all of the file's cells to `columns`. Returns each row's line number."""
    lines = [np.empty(0, np.int64)]
    for chunk_lines, cells in source.chunks:
        lines.append(np.asarray(chunk_lines, np.int64))
        for name, column in columns:
            column.add(_agreed(name, chunk_lines, cells, source, hints.missing))
    return np.concatenate(lines)


def _feature_table(
    problem: Problem, columns: dict[Name, NumberColumn | LevelColumn], finisher: Finisher
) -> pd.DataFrame:
    """The problem's columns, written as its reference data is. Empties `columns` to save memory."""
    for name, column in columns.items():
        if isinstance(column, NumberColumn) and not problem.data[name].hasnans:
            finisher.require_no_dash(name, column)
    values = {name: finisher.values(name, columns.pop(name)) for name in list(columns)}
    X = pd.DataFrame(values, copy=False)
    finisher.require_aligned(X, problem)
    features = [each for each in problem.compiled.space.schema.features if each.name in values]
    if problem.compiled.polars is not None:  # as Polars reads a file under the schema of `data`
        singles = [feature.name for feature in features if feature.storage == np.float32]
        X = X.astype({name: np.float32 for name in singles if X[name].dtype == np.float64})
    for feature in features:
        if feature.missing_marker != "NaN":  # an empty cell gets the marker that `data` has for one
            cells = X[feature.name].to_numpy(dtype=object, copy=True)
            cells[pd.isna(cells)] = MISSING_MARKERS[feature.missing_marker]
            X[feature.name] = pd.Series(cells, dtype=object)
    return X


def _names_in(text: str, path: Path, problem: Problem, hints: Hints) -> list[str]:
    """Commas separate the names, unless the table has a column called by the whole `text`."""
    if "," in text:
        own = columns_to_read(problem)
        wanted = list(dict.fromkeys([*own, own_name(text, own)]))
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
    places = source.places[name]
    first, *copies = (without(cells[k], missing) for k in places)
    for copy in copies:
        for line, one, other in zip(lines, first, copy, strict=True):
            if cleaned(one) != cleaned(other):
                raise DataError(
                    f"{source.name} has {name!r} {_twice(places)}, and they differ in line {line}. "
                    "Rename or drop one."
                )
    return first


def _twice(places: list[int]) -> str:
    times = "twice" if len(places) == 2 else f"{len(places)} times"
    return f"{times}, in columns {' and '.join(str(k + 1) for k in places)}"


def own_name(text: str, own: Sequence[Name]) -> Name:
    """The problem's own name for the column that the user typed; else `text` itself."""
    found = matches(text, own)
    return own[found[0]] if found else text


def _identifiers(cells: Iterable[Any]) -> list[Any]:
    """Identifiers as whole numbers if all are, and otherwise all as text."""
    cells = list(cells)
    if all(type(cell) is int for cell in cells):
        return cells
    return [cleaned(cell) for cell in cells]
