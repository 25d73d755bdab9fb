"""Write the values of rows into an audit's JSON, and read them back as the model saw them.

JSON loses two things that a model can tell: a column's precision, and how a missing value is
written (NaN, None, NA or NaT). Where these differ from the reference data's, a row's entry says
so under "types" and under "gaps".
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.dtypes import (
    MISSING_MARKERS,
    can_store,
    is_narrow,
    is_plain_number,
    may_lower_precision,
    missing_marker_name,
    numpy_type,
)
from recopt.data.features import Feature
from recopt.data.schema import Schema
from recopt.problem.problem import Problem
from recopt.results.plain_json import jsonable


def kept_columns(schema: Schema, X: pd.DataFrame) -> list[Any]:
    """The columns whose values are written.

    One that nothing reads, such as an outcome or a person's race, stays out of the file.
    """
    unread = {name for feature in schema.features if feature.is_ignored for name in feature.columns}
    return [name for name in X.columns if name not in unread]


def kept_rows(schema: Schema, X: pd.DataFrame, points: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """For each row of `X`, its values and the `changes` that lead to its point."""
    names = [str(name) for name in X.columns]
    notes = _dtype_notes(schema, points)
    for row, point, note in zip(cells(X), cells(points), notes, strict=True):
        changes = {
            name: new for name, old, new in zip(names, row, point, strict=True) if old != new
        }
        yield {"changes": changes, "row": row} | note


def cells(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Each row in the types of strict JSON."""
    if frame.columns.empty:
        return iter([()] * len(frame))
    return zip(*(_json_values(column) for _, column in frame.items()), strict=True)


def _json_values(column: pd.Series) -> list[Any]:
    if is_plain_number(column.dtype) and np.isfinite(column).all():
        return column.tolist()
    return [jsonable(value) for value in column.tolist()]


def _dtype_notes(schema: Schema, points: pd.DataFrame) -> list[dict[str, dict[str, str]]]:
    """For each row, its "types" and "gaps": by column, what differs from the reference data."""
    notes: list[dict[str, dict[str, str]]] = [{} for _ in range(len(points))]
    reference_dtypes = [feature.dtypes[0] for feature in schema.features]
    precision_matters = may_lower_precision([*points.dtypes, *reference_dtypes])
    for feature in _plain_features(schema, points):
        column = points[feature.name]
        name = str(feature.name)
        has_other_precision = is_narrow(column.dtype) != is_narrow(feature.storage)
        if precision_matters and feature.is_numeric and has_other_precision:
            for note in notes:
                note.setdefault("types", {})[name] = numpy_type(column.dtype).name
        if _keeps_missing_markers(feature):
            for k in np.flatnonzero(column.isna()).tolist():
                marker = missing_marker_name(column.iloc[k])
                if marker != feature.missing_marker:
                    notes[k].setdefault("gaps", {})[name] = marker
    return notes


def restored(
    problem: Problem, columns: list[str], kept: list[dict[str, Any]], *, acting: bool = False
) -> pd.DataFrame:
    """The entries of `kept_rows` as the table that the model was shown.

    If `acting`, each row's changes are applied, which gives its point.
    """
    rows = [dict(zip(columns, entry["row"], strict=True)) for entry in kept]
    if acting:
        rows = [row | entry["changes"] for row, entry in zip(rows, kept, strict=True)]
    own_names = {str(name): name for name in problem.data.columns}  # JSON made each name text
    table = pd.DataFrame(rows, columns=columns).rename(columns=own_names)
    if not kept:
        return table
    for feature in _plain_features(problem.compiled.space.schema, table):
        column = table[feature.name]
        name = str(feature.name)
        # All entries come from one table, so the first one's types are those of all.
        storage = np.dtype(kept[0].get("types", {}).get(name, feature.storage))
        if _keeps_missing_markers(feature) and column.hasnans:
            objects = column.to_numpy(dtype=object, copy=True)
            for k in np.flatnonzero(column.isna()).tolist():
                objects[k] = MISSING_MARKERS[
                    kept[k].get("gaps", {}).get(name, feature.missing_marker)
                ]
            table[feature.name] = pd.Series(objects, table.index, dtype=object)
        elif feature.is_numeric and is_narrow(storage):
            values = column.to_numpy(np.float64, na_value=np.nan)
            if storage.kind == "f" or can_store(storage, values):
                table[feature.name] = values.astype(storage)
    return table


def _plain_features(schema: Schema, table: pd.DataFrame) -> list[Feature]:
    """The features in use that are a single column of `table`."""
    return [
        feature
        for feature in schema.features
        if feature.encoding == "plain" and not feature.is_ignored and feature.name in table.columns
    ]


def _keeps_missing_markers(feature: Feature) -> bool:
    """Whether the model can tell None from NaN in this column. In one of numbers it cannot."""
    return numpy_type(feature.dtypes[0]).kind == "O"
