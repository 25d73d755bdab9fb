"""The user's own table with changes written into it. No other cell is encoded or decoded."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.data.cells import are_no_levels
from recopt.data.columns import arrays_of, dtypes_of, frame_of
from recopt.data.dtypes import (
    holds,
    is_narrow,
    is_object,
    may_lower_precision,
    numpy_type,
    with_categories,
)
from recopt.data.features import Feature
from recopt.data.schema import Schema, parse_digits, read_numbers
from recopt.numerics import Floats, Ints, differs


class OwnCells:
    """`frame`, whose encoded rows are `rows`, ready to be changed many times."""

    def __init__(self, schema: Schema, frame: pd.DataFrame, rows: Floats) -> None:
        self._schema, self._rows = schema, rows
        arrays = arrays_of(frame)
        self._columns = {name: arrays[name] for name in schema.columns if name in arrays}
        self._has_narrow = may_lower_precision(
            self._columns[name].dtype for name in schema.required
        )

    def after(self, owner: Ints, new: Floats) -> pd.DataFrame:
        """Row `owner[k]` moved to `new[k]`. Other cells keep their bits, columns their dtypes."""
        columns = {name: column.take(owner) for name, column in self._columns.items()}
        changed = differs(self._rows[owner], new)
        moving = changed.any(axis=0)
        for feature in self._schema.features if self._has_narrow and moving.any() else ():
            # The precision of one row must not hang on which values the other rows moved to.
            name, dtype = feature.name, feature.dtypes[0]
            is_amount = feature.is_numeric and feature.columns and not feature.is_ignored
            if is_amount and is_narrow(columns[name].dtype) and not is_narrow(dtype):
                columns[name] = _cast(columns[name], dtype)
        for i in np.flatnonzero(moving).tolist():
            feature, moved = self._schema.features[i], np.flatnonzero(changed[:, i])
            for k, name in enumerate(() if feature.is_ignored else feature.columns):
                columns[name] = _assigned(feature, k, columns[name], moved, new[moved, i])
        return frame_of(columns)

    def keeps_dtypes(self, after: pd.DataFrame) -> bool:
        """Whether a row without changes is, in a table from `after`, just as it was given."""
        return all(
            map(_is_same, (each.dtype for each in self._columns.values()), after.dtypes.tolist())
        )


def rewritten(schema: Schema, frame: pd.DataFrame, old: Floats, new: Floats) -> pd.DataFrame:
    """`frame` moved from `old` to `new`, row by row."""
    return OwnCells(schema, frame, old).after(np.arange(len(old)), new).set_axis(frame.index)


def as_handed(schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
    """The same cells, at the same precision, in the kinds of column that the model knows.

    A row given as a dict has lost its pandas categories, for one, and a booster needs them.
    """
    given = dtypes_of(frame)
    has_narrow, cast = may_lower_precision(given[name] for name in schema.required), {}
    used = (each for each in schema.features if each.columns and not each.is_ignored)
    for feature in () if schema.has_dtypes(given) else used:
        for name, dtype in zip(feature.columns, feature.dtypes, strict=True):
            sets_precision = has_narrow and is_narrow(given[name]) and not is_narrow(dtype)
            if not (_is_same(given[name], dtype) or (feature.is_numeric and sets_precision)):
                cast[name] = dtype
    if not cast and tuple(given) == schema.columns:
        return frame.reset_index(drop=True)
    arrays = arrays_of(frame)
    arrays |= {name: _cast(arrays[name], dtype) for name, dtype in cast.items()}
    arrays |= {name: np.full(len(frame), np.nan) for name in schema.columns if name not in given}
    return frame_of({name: arrays[name] for name in schema.columns})


def _is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, pd.CategoricalDtype) and isinstance(second, pd.CategoricalDtype):
        return first.ordered == second.ordered and first.categories.equals(second.categories)
    return isinstance(first, np.dtype) == isinstance(second, np.dtype) and first == second


def _cast(cells: Any, dtype: Any) -> Any:
    """`cells` in `dtype`; as doubles or objects where that would alter one."""
    if numpy_type(dtype).kind in "biuf":
        numbers = _numbers(cells)
        if not holds(numpy_type(dtype), numbers if isinstance(dtype, np.dtype) else _set(numbers)):
            return numbers
        return numbers.astype(dtype) if isinstance(dtype, np.dtype) else pd.array(numbers, dtype)
    objects = np.asarray(cells.astype(object))
    if (is_odd := are_no_levels(pd.Series(objects, dtype=object, copy=False))).any():
        objects = objects.copy()
        objects[is_odd] = None  # such a row is shown to no model
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical(objects, dtype=with_categories(dtype, objects))
    return objects if is_object(dtype) or pd.isna(objects).any() else pd.array(objects, dtype)


def _set(numbers: Floats) -> Floats:
    return numbers[~np.isnan(numbers)]


def _numbers(cells: Any) -> Floats:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    column = pd.Series(cells, dtype=cells.dtype)
    numbers, is_text = read_numbers(column)
    if is_text.any():
        numbers[is_text] = parse_digits(column[is_text])
    return numbers


def _assigned(feature: Feature, k: int, column: Any, positions: Ints, values: Floats) -> Any:
    """The k-th column of a feature with `values` at `positions`, in a wider dtype if it must be."""
    cells = _cells(feature, k, values, is_object(column.dtype))
    dtype = with_categories(column.dtype, cells)
    if isinstance(dtype, pd.CategoricalDtype):
        column = column.set_categories(dtype.categories).copy()
    elif numpy_type(dtype).kind in "biuf" and not any(isinstance(c, str) for c in cells[:1]):
        cells = _cast(cells, dtype)
        column = column if _is_same(cells.dtype, dtype) else _numbers(column)
    elif not is_object(dtype) and not _takes(dtype, cells):
        column = np.asarray(column.astype(object))
    column[positions] = cells
    return column


def _takes(dtype: Any, cells: Any) -> bool:
    """Whether a column of text or dates can hold `cells`. One of nothing but gaps is numbers."""
    is_text = pd.api.types.infer_dtype(cells, skipna=True) in ("string", "empty")
    return is_text == pd.api.types.is_string_dtype(dtype)


def _cells(feature: Feature, k: int, values: Floats, as_objects: bool) -> Any:
    """Encoded values as the user writes them in the feature's k-th column."""
    if feature.is_numeric and not as_objects:
        return values
    distinct, places = np.unique(values, return_inverse=True)
    if feature.encoding == "plain":
        cells = map(feature.label, distinct)
    else:
        cells = (np.nan if np.isnan(v) else int(feature.patterns[int(v), k]) for v in distinct)  # type: ignore[assignment]
    return np.fromiter(cells, dtype=object, count=len(distinct))[places]
