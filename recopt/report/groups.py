"""Groups as the reports name and list them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recopt.analysis.grouping import Grouping, columns_of
from recopt.spec.arguments import Name

_MOST_GROUPS = 40


def grouping_in_words(by: Grouping | None, labels: Mapping[Name, str]) -> str:
    names = ("group" if each.name is None else each.name for each in columns_of(by))
    return " and ".join(str(labels.get(name, name)) for name in names)


def group_name(value: Any) -> str:
    if isinstance(value, tuple):
        return " · ".join(map(group_name, value))
    return "(missing)" if pd.isna(value) is True else str(value)


def group_lines(table: pd.DataFrame, importance: pd.Series) -> list[dict[Any, Any]]:
    """The most important lines of a table of groups, in its own order, each with its `name`."""
    kept = table.iloc[np.sort(np.argsort(-importance.to_numpy(), kind="stable")[:_MOST_GROUPS])]
    return kept.assign(name=[group_name(value) for value in kept.index]).to_dict("records")
