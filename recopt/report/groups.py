"""Groups as the reports name and list them."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.grouping import Grouping, columns_of
from recopt.spec.label import Label, Labels, label_of

_MOST_GROUPS = 40


def grouping_in_words(by: Grouping | None, labels: Labels) -> str:
    names = ("group" if each.name is None else each.name for each in columns_of(by))
    return " and ".join(label_of(labels, name).text for name in names)


def group_names(index: pd.Index, labels: Labels) -> list[str]:
    own = [label_of(labels, name) for name in index.names]
    keys = index if isinstance(index, pd.MultiIndex) else zip(index)
    return [" · ".join(map(_words, own, key)) for key in keys]


def group_lines(table: pd.DataFrame, importance: pd.Series, labels: Labels) -> list[dict[Any, Any]]:
    """The most important lines of a table of groups, in its own order, each with its `name`."""
    kept = table.iloc[np.sort(np.argsort(-importance.to_numpy(), kind="stable")[:_MOST_GROUPS])]
    return kept.assign(name=group_names(kept.index, labels)).to_dict("records")


def _words(label: Label, value: Any) -> str:
    if pd.isna(value) is True:
        return label.words_for(None) or "(missing)"
    return label.words_for(value) or str(value)
