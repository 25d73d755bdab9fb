"""Groups as the reports name and list them."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.grouping import Grouping, columns_of
from recopt.spec.label import Label, Labels, label_of

_MOST_GROUPS = 40


def grouping_in_words(by: Grouping | None, labels: Labels) -> str:
    """The labels of the columns that rows are grouped by, joined by "and"."""
    names = ("group" if each.name is None else each.name for each in columns_of(by))
    return " and ".join(label_of(labels, name).text for name in names)


def group_names(index: pd.Index, labels: Labels) -> list[str]:
    """A name for each group in `index`: its value in each grouping column, in words."""
    column_labels = [label_of(labels, name) for name in index.names]
    keys = list(index) if isinstance(index, pd.MultiIndex) else [(value,) for value in index]
    return [" · ".join(map(_value_in_words, column_labels, key)) for key in keys]


def group_lines(table: pd.DataFrame, importance: pd.Series, labels: Labels) -> list[dict[Any, Any]]:
    """The most important lines of a table of groups, in its own order, each with its `name`."""
    most_important = np.argsort(-importance.to_numpy(), kind="stable")[:_MOST_GROUPS]
    kept = table.iloc[np.sort(most_important)]
    return kept.assign(name=group_names(kept.index, labels)).to_dict("records")


def _value_in_words(label: Label, value: Any) -> str:
    if pd.isna(value) is True:
        return label.words_for(None) or "(missing)"
    return label.words_for(value) or str(value)
