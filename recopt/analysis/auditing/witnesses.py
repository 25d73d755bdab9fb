"""What JSON would lose of a row, though a model can tell: its precision and its kinds of gap."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.space.dtypes import GAPS, gap_name, holds, is_narrow, may_lower_precision, numpy_type
from recopt.space.features import Feature
from recopt.space.schema import Schema


def departures(schema: Schema, points: pd.DataFrame) -> list[dict[str, dict[str, str]]]:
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
            if (gap := gap_name(column.iloc[k])) != feature.gap:
                found[k].setdefault("gaps", {})[name] = gap
    return found


def restored(schema: Schema, table: pd.DataFrame, witnesses: list[dict[str, Any]]) -> pd.DataFrame:
    """`table`, read from JSON, with the cells that the model was shown."""
    table = table.copy()
    for feature in _plain_features(schema, table) if witnesses else ():
        column, name = table[feature.name], str(feature.name)
        storage = np.dtype(witnesses[0].get("types", {}).get(name, feature.storage))
        if _tells_gaps(feature) and column.hasnans:
            cells = column.to_numpy(dtype=object, copy=True)
            for k in np.flatnonzero(column.isna()).tolist():
                cells[k] = GAPS[witnesses[k].get("gaps", {}).get(name, feature.gap)]
            table[feature.name] = pd.Series(cells, table.index, dtype=object)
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
