"""The columns that a model is known never to look at, such as an id or a date."""

from typing import Any

import numpy as np
import pandas as pd


def dropped_positions(first: Any) -> list[int]:
    """The inputs that a Pipeline's first step leaves out, if that is a plain ColumnTransformer."""
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import Pipeline
    from sklearn.utils import _safe_indexing

    while type(first) is Pipeline:
        first = first.steps[0][1]
    if type(first) is not ColumnTransformer or not hasattr(first, "feature_names_in_"):
        return []
    positions = np.arange(first.n_features_in_)
    table = pd.DataFrame([positions], columns=first.feature_names_in_)
    is_used = np.zeros(len(positions), dtype=bool)
    for _, inner, selection in first.transformers_:
        if not (isinstance(inner, str) and inner == "drop") and np.size(selection):
            is_used[np.ravel(_safe_indexing(table, selection, axis=1))] = True
    return positions[~is_used].tolist()
