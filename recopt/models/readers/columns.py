"""Find an estimator's features in the table that it is handed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from recopt.models.pipeline.trace import column_of


def positions_of(names: Sequence[str], inputs: Any) -> list[int]:
    """By name if the table has all of `names`, and otherwise in order."""
    found = {str(column): j for j, column in enumerate(getattr(inputs, "columns", ()))}
    return [found[name] for name in names] if found.keys() >= set(names) else [*range(len(names))]


def holds_text(inputs: Any, j: int) -> bool:
    return any(isinstance(value, str) for value in pd.unique(column_of(inputs, j)))
