"""What a column's dtype can hold, and the ways in which a cell can be missing."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recopt.numerics import Floats, differs

# An encoder takes each of these for a category of its own.
GAPS: dict[str, Any] = {"NaN": np.nan, "None": None, "NA": pd.NA, "NaT": pd.NaT}


def missing_marker_name(cell: Any) -> str:
    return next((name for name, gap in GAPS.items() if cell is gap), "NaN")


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
    """Whether a table of this and float32 columns is computed in float32."""
    storage = numpy_type(dtype)
    return storage.kind in "biuf" and storage.itemsize <= (4 if storage.kind == "f" else 2)


def may_lower_precision(dtypes: Iterable[Any]) -> bool:
    """Whether a narrow column matters here. NumPy takes even an int8's logarithm in float16."""
    return any(is_narrow(dtype) and numpy_type(dtype).kind != "b" for dtype in set(dtypes))


def holds(storage: np.dtype[Any], values: Floats) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return not differs(values.astype(storage).astype(np.float64), values).any()


def with_categories(dtype: Any, values: Any) -> Any:
    """`dtype`, extended by whichever of `values` it lacks if it is a pandas category."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype
    fresh = [v for v in pd.unique(values) if not pd.isna(v) and v not in dtype.categories]
    return pd.CategoricalDtype([*dtype.categories, *fresh], dtype.ordered) if fresh else dtype
