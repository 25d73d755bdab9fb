"""What a column's dtype can store, and the ways in which a cell can be missing."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recopt.numerics import Floats, differs

# The ways to write a missing value, by name. An encoder takes each for a category of its own.
MISSING_MARKERS: dict[str, Any] = {"NaN": np.nan, "None": None, "NA": pd.NA, "NaT": pd.NaT}


def missing_marker_name(cell: Any) -> str:
    """The name of the marker that a missing cell has. Any float's is "NaN"."""
    for name, marker in MISSING_MARKERS.items():
        if cell is marker:
            return name
    return "NaN"


def numpy_type(dtype: Any) -> np.dtype[Any]:
    """The NumPy type behind a pandas dtype; object where there is none."""
    inner = getattr(dtype, "numpy_dtype", dtype)
    return inner if isinstance(inner, np.dtype) else np.dtype(object)


def is_object(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "O"


def is_plain_number(dtype: Any) -> bool:
    """Whether NumPy itself holds such a column, as numbers or booleans."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def is_narrow(dtype: Any) -> bool:
    """Whether NumPy keeps float32 when it combines this dtype with float32."""
    storage = numpy_type(dtype)
    if storage.kind == "f":
        return storage.itemsize <= 4
    return storage.kind in "biu" and storage.itemsize <= 2


def may_lower_precision(dtypes: Iterable[Any]) -> bool:
    """Whether any of these dtypes may make a model compute in less than double precision.

    A narrow integer counts too: NumPy takes the logarithm of an int8 in float16.
    """
    return any(is_narrow(dtype) and numpy_type(dtype).kind != "b" for dtype in set(dtypes))


def can_store(storage: np.dtype[Any], values: Floats) -> bool:
    """Whether the NumPy type `storage` can store each of `values` exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        return not differs(values.astype(storage).astype(np.float64), values).any()


def with_categories(dtype: Any, values: Any) -> Any:
    """`dtype`, extended by whichever of `values` it lacks if it is a pandas category."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype
    present = [value for value in pd.unique(values) if not pd.isna(value)]
    lacking = [value for value in present if value not in dtype.categories]
    if not lacking:
        return dtype
    return pd.CategoricalDtype([*dtype.categories, *lacking], dtype.ordered)
