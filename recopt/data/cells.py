"""Read and describe single cells of a column of Python objects, which may be anything."""

import reprlib
import sys
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.dtypes import is_object
from recopt.numerics import Bools
from recopt.spec.arguments import plain

_NO_AMOUNTS = (str, bytes, np.complexfloating, np.datetime64, np.timedelta64)
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200


def as_double(cell: Any) -> float | None:
    """The cell as a float; None if it is no number. One too large becomes the largest double."""
    if type(cell) is float:
        return cell
    is_array = getattr(cell, "ndim", 0) > 0
    if is_array or isinstance(cell, _NO_AMOUNTS) or not hasattr(cell, "__float__"):
        return None
    try:
        return float(cell)
    except OverflowError:
        return sys.float_info.max if cell > 0 else -sys.float_info.max
    except (TypeError, ValueError):
        return None


def are_no_levels(column: pd.Series) -> Bools:
    """Which cells cannot be a level: lists, arrays and the like, and numbers beyond the doubles."""
    if not is_object(column.dtype) or pd.api.types.infer_dtype(column) in ("string", "boolean"):
        return np.zeros(len(column), dtype=bool)
    return np.array([_is_huge(c) or not pd.api.types.is_hashable(c) for c in column], dtype=bool)


def in_brief(cell: Any) -> str:
    """A cell as a message shows it: short, and on one line."""
    if _is_huge(cell):
        return "a number of over 300 digits"
    return _BRIEF.repr(plain(cell) if isinstance(cell, np.generic) else cell).replace("\n", " ")


def _is_huge(cell: Any) -> bool:
    return isinstance(cell, int) and abs(cell) > sys.float_info.max
