"""Read `by` and `weights`, and sum rows by group."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recopt.data.schema import read_numbers
from recopt.errors import DataError
from recopt.numerics import Bools, Floats, Ints
from recopt.spec.arguments import plain, suggestion
from recopt.storage.pickling import stored

Grouping: TypeAlias = pd.Series | pd.DataFrame  # a DataFrame for several columns

_HALF_TOLERANCE = 1e-12


@stored
@dataclass(frozen=True)
class Groups:
    """The groups that occur, in order, and each row's position among them."""

    index: pd.Index
    codes: Ints

    @classmethod
    def of(cls, by: Grouping | None, rows: int) -> "Groups":
        """A missing value is a group. Without `by`, all rows are one."""
        if by is None:
            return cls(pd.Index(["all"]), np.zeros(rows, dtype=np.int64))
        codes, columns = np.zeros(rows, dtype=np.int64), []
        for column in columns_of(by):
            own, values = pd.factorize(column, sort=True, use_na_sentinel=False)
            columns.append((own, pd.Index(values, name=column.name)))
            _, firsts, codes = np.unique(
                codes * len(values) + own, return_index=True, return_inverse=True
            )
        levels = [values.take(own[firsts]) for own, values in columns]
        return cls(levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels), codes)

    def total(self, rows: Bools, weights: Floats | None = None) -> Any:
        """How many of `rows` each group has, or how much they weigh."""
        weights = None if weights is None else weights[rows]
        return np.bincount(self.codes[rows], weights, minlength=len(self.index))

    def largest(self, weights: Floats) -> Floats:
        largest = np.zeros(len(self.index))
        np.maximum.at(largest, self.codes, weights)
        return largest

    def median(self, values: Floats, rows: Bools, weights: Floats | None = None) -> Floats:
        """Each group's median over `rows`. A whole weight counts as that many copies of its row."""
        weights = np.ones(len(values)) if weights is None else weights
        table = pd.DataFrame({"group": self.codes, "value": values, "weight": weights})
        table = table[rows & (weights > 0)].sort_values("value")
        own = table.groupby("group")["weight"]
        reached = own.cumsum() / own.transform("sum")
        lower, upper = (
            table[reached >= 0.5 + slack].groupby("group")["value"].first()
            for slack in (-_HALF_TOLERANCE, _HALF_TOLERANCE)
        )
        return ((lower + upper) / 2).reindex(range(len(self.index))).to_numpy()


def columns_of(by: Grouping | None) -> list[pd.Series]:
    if isinstance(by, pd.DataFrame):
        return [by.iloc[:, j] for j in range(by.shape[1])]
    return [] if by is None else [by]


def joined(columns: list[pd.Series]) -> Grouping | None:
    """Columns with one index, as a grouping. Among several, one without a name gets its place."""
    if len(columns) < 2:
        return columns[0].copy() if columns else None
    names = [f"group {k}" if c.name is None else c.name for k, c in enumerate(columns, 1)]
    if repeated := [name for k, name in enumerate(names) if name in names[:k]]:
        raise DataError(f"by has two columns named {repeated[0]!r}. Drop or rename one.")
    cells = {name: column.array for name, column in zip(names, columns, strict=True)}
    return pd.DataFrame(cells, index=columns[0].index, copy=True)


def checked_grouping(frame: pd.DataFrame, by: Any) -> Grouping | None:
    if by is None or isinstance(by, pd.DataFrame):
        parts = columns_of(by)
    else:
        parts = list(by) if _lists_columns(frame, by) else [by]
    return joined([_column(frame, part, "by") for part in parts])


def checked_weights(frame: pd.DataFrame, weights: Any) -> pd.Series | None:
    if weights is None:
        return None
    column = _column(frame, weights, "weights")
    values = read_numbers(column)[0]
    if len(wrong := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        row, cell = plain(frame.index[wrong[0]]), plain(column.iloc[wrong[0]])
        raise DataError(
            f"In X, row {row!r}: the weight is {'missing' if pd.isna(cell) is True else repr(cell)}"
            ". Give each row a finite number of 0 or more."
        )
    if len(values) and not values.any():
        raise DataError("All weights are 0. Give at least one row a weight above 0.")
    return pd.Series(values, frame.index, name=column.name, copy=True)


def _lists_columns(frame: pd.DataFrame, by: Any) -> bool:
    """Whether `by` is several columns. A list may also be one column, with a value for each row."""
    if not isinstance(by, list | tuple | pd.Index) or (isinstance(by, tuple) and by in frame):
        return False
    if len(by) != len(frame):
        return len(by) <= frame.shape[1] or not _are_names(by)
    if not _are_names(by):
        return True
    return len(set(by)) == len(by) > 0 and all(name in frame for name in by)


def _are_names(parts: Any) -> bool:
    return all(map(pd.api.types.is_hashable, parts))


def _column(frame: pd.DataFrame, given: Any, what: str) -> pd.Series:
    """A column of `frame` by name, or values for its rows: by label if possible, else in order."""
    if pd.api.types.is_hashable(given) and not isinstance(given, range):
        if given not in frame.columns:
            hint = suggestion(given, frame.columns)
            raise DataError(f"{what}={given!r} is not a column of X. {hint}")
        if isinstance(frame[given], pd.DataFrame):
            raise DataError(f"X has two columns named {given!r}. Rename or drop one.")
        return frame[given]
    if isinstance(given, pd.Series):
        if given.index.equals(frame.index):
            return given
        if given.index.is_unique and frame.index.isin(given.index).all():
            return given.loc[frame.index]
    if np.ndim(given) != 1 or len(given) != len(frame):
        raise DataError(
            f"{what} must be a column name or one value for each of the {len(frame):,} rows."
        )
    return pd.Series(np.asarray(given), index=frame.index, name=getattr(given, "name", None))
