"""Values in the types of strict JSON."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.spec.arguments import plain


def jsonable(value: Any) -> Any:
    """`value` in the types of strict JSON. What has no such type becomes text."""
    value = plain(value)
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, dict):
        return {str(key): jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(each) for each in value]
    return None if value is pd.NA or value is pd.NaT else str(value)
