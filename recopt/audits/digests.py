"""Digests of tables. Records keep them, so what goes into each must never change."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.cells import are_no_levels, in_brief
from recopt.data.dtypes import is_narrow, missing_marker_name, numpy_type
from recopt.spec.arguments import plain


def hashed(*parts: bytes) -> bytes:
    """SHA-256 of the parts, each after its length, so that no two lists of parts run together."""
    total = hashlib.sha256()
    for part in parts:
        total.update(len(part).to_bytes(8, "little"))
        total.update(part)
    return total.digest()


def digest(parts: Iterable[bytes]) -> str:
    return f"sha256:{hashed(*parts).hex()}"


def number_bytes(array: Any) -> bytes:
    """Numbers as doubles, with one way to write 0 and one to write NaN."""
    values = np.asarray(array, dtype="<f8") + 0.0
    return np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes()


def table_digest(frame: pd.DataFrame) -> str:
    """A digest of names and values, whatever their dtypes and the order of the columns."""
    parts = []
    for name in sorted(frame.columns, key=str):
        parts.append(str(name).encode(errors="replace"))
        parts += _values(frame[name])
    return digest(parts)


def types_digest(frame: pd.DataFrame, *, with_levels: bool = False) -> str:
    """A digest of what `table_digest` leaves out, though a model can tell it.

    That is a low precision, the way in which text is missing, and whether a level is 1 or "1".
    In reference rows, the levels that a category lists and their order count too.
    """
    parts = []
    for name in sorted(frame.columns, key=str):
        parts += _types(frame[name])
        if with_levels:
            parts.append(_levels(frame[name]).encode(errors="replace"))
    return digest(parts)


def _unboxed(column: pd.Series) -> pd.Series:
    """A column of objects or categories in the dtype of its cells, so that numbers are numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == object:
        cells = column.to_numpy(dtype=object, copy=True)
        for position in np.flatnonzero(are_no_levels(column)):  # such a row is never answered
            cells[position] = in_brief(cells[position])
        return pd.Series(cells, dtype=object).infer_objects()
    return column


def _values(column: pd.Series) -> list[bytes]:
    column = _unboxed(column)
    if numpy_type(column.dtype).kind in "biuf":
        return [number_bytes(column.to_numpy(np.float64, na_value=np.nan))]
    codes, values = pd.factorize(column)
    return [number_bytes(codes), json.dumps([str(plain(value)) for value in values]).encode()]


def _types(column: pd.Series) -> list[bytes]:
    unboxed = _unboxed(column)
    storage = numpy_type(unboxed.dtype)
    if storage.kind in "biuf":
        return [storage.name.encode() if is_narrow(storage) else b"number"]
    missing_markers = [missing_marker_name(cell) for cell in column[column.isna()].astype(object)]
    kinds = [type(plain(value)).__name__ for value in pd.factorize(unboxed)[1]]
    return [json.dumps([missing_markers, kinds]).encode()]


def _levels(column: pd.Series) -> str:
    """Empty for plain text, and for a category of text that says no more than its values do."""
    dtype = column.dtype
    if not isinstance(dtype, pd.CategoricalDtype):
        return ""
    levels = [plain(level) for level in dtype.categories]
    is_text = all(isinstance(level, str) for level in levels)
    if is_text and not dtype.ordered and levels == sorted(column.dropna().unique()):
        return ""
    return json.dumps([bool(dtype.ordered), [str(level) for level in levels]])
