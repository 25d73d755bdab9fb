"""The rows that a record keeps, with what JSON would lose: their precision and kinds of gap."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.dtypes import (
    GAPS,
    holds,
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
    """A column that nothing reads, such as an outcome or a person's race, stays out of the file."""
    unread = {name for feature in schema.features if feature.is_ignored for name in feature.columns}
    return [name for name in X.columns if name not in unread]


def kept_rows(schema: Schema, X: pd.DataFrame, points: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """For each row of `X`, its values and the `changes` that lead to its point."""
    names = [str(name) for name in X.columns]
    for row, point, unusual in zip(
        cells(X), cells(points), _departures(schema, points), strict=True
    ):
        changes = {
            name: new for name, old, new in zip(names, row, point, strict=True) if old != new
        }
        yield {"changes": changes, "row": row} | unusual


def cells(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Each row in the types of strict JSON."""
    if frame.columns.empty:
        return iter([()] * len(frame))
    return zip(*(_json_values(column) for _, column in frame.items()), strict=True)


def _json_values(column: pd.Series) -> list[Any]:
    if is_plain_number(column.dtype) and np.isfinite(column).all():
        return column.tolist()
    return [jsonable(value) for value in column.tolist()]


def _departures(schema: Schema, points: pd.DataFrame) -> list[dict[str, dict[str, str]]]:
    """For each row, the `types` and `gaps` in which it differs from the reference data."""
    found: list[dict[str, dict[str, str]]] = [{} for _ in range(len(points))]
    has_narrow = may_lower_precision(
        [*points.dtypes, *(feature.dtypes[0] for feature in schema.features)]
    )
    for feature in _plain_features(schema, points):
        column, name = points[feature.name], str(feature.name)
        if (
            feature.is_numeric
            and has_narrow
            and is_narrow(column.dtype) != is_narrow(feature.storage)
        ):
            for each in found:
                each.setdefault("types", {})[name] = numpy_type(column.dtype).name
        for k in np.flatnonzero(column.isna()).tolist() if _tells_gaps(feature) else ():
            if (gap := missing_marker_name(column.iloc[k])) != feature.gap:
                found[k].setdefault("gaps", {})[name] = gap
    return found


def restored(
    problem: Problem, columns: list[str], kept: list[dict[str, Any]], *, acting: bool = False
) -> pd.DataFrame:
    """The rows that `kept_rows` gave, as the model was shown them; if `acting`, their points."""
    rows = [dict(zip(columns, each["row"], strict=True)) for each in kept]
    if acting:
        rows = [row | each["changes"] for row, each in zip(rows, kept, strict=True)]
    spelled = {str(name): name for name in problem.data.columns}
    table = pd.DataFrame(rows, columns=columns).rename(columns=spelled)
    schema = problem.compiled.space.schema
    for feature in _plain_features(schema, table) if kept else ():
        column, name = table[feature.name], str(feature.name)
        storage = np.dtype(kept[0].get("types", {}).get(name, feature.storage))
        if _tells_gaps(feature) and column.hasnans:
            objects = column.to_numpy(dtype=object, copy=True)
            for k in np.flatnonzero(column.isna()).tolist():
                objects[k] = GAPS[kept[k].get("gaps", {}).get(name, feature.gap)]
            table[feature.name] = pd.Series(objects, table.index, dtype=object)
        elif feature.is_numeric and is_narrow(storage):
            values = column.to_numpy(np.float64, na_value=np.nan)
            if storage.kind == "f" or holds(storage, values):
                table[feature.name] = values.astype(storage)
    return table


def _plain_features(schema: Schema, table: pd.DataFrame) -> list[Feature]:
    plain = (f for f in schema.features if f.encoding == "plain" and not f.is_ignored)
    return [feature for feature in plain if feature.name in table.columns]


def _tells_gaps(feature: Feature) -> bool:
    return numpy_type(feature.dtypes[0]).kind == "O"
