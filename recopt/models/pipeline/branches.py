"""The branches of a ColumnTransformer or a FeatureUnion, and the columns that each is handed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.data.polars_frames import copied
from recopt.models.calling.wrappers import is_kind
from recopt.models.readers.parsed import UnreadableError


@dataclass(frozen=True)
class SideBySide:
    """A step that runs a list of steps on each set of columns, and joins their outputs."""

    branches: list[tuple[list[int], list[Any]]]

    def transform(self, table: Any) -> Any:
        outputs = []
        for positions, steps in self.branches:
            part = copied(selected(positions, table))
            for step in steps:
                part = step.transform(part)
            if isinstance(part, pd.DataFrame):
                part = part.to_numpy(np.float64, na_value=np.nan)
            outputs.append(part if scipy.sparse.issparse(part) else np.asarray(part, np.float64))
        if any(map(scipy.sparse.issparse, outputs)):
            return scipy.sparse.hstack(outputs, format="csr")
        return np.hstack(outputs)


@dataclass(frozen=True)
class ColumnSelection:
    """A step that keeps the columns at `positions`, as on the way into a branch."""

    positions: list[int]

    def transform(self, table: Any) -> Any:
        return selected(self.positions, table)


def branches_of(step: Any, sample: Any) -> list[tuple[str, Any, list[int]]]:
    """The name, the transformer and the input columns of each branch that gives something."""
    if is_kind(step, "FeatureUnion"):
        branches = [(name, inner, slice(None)) for name, inner in step.transformer_list]
    else:
        branches = step.transformers_
    found = [(name, inner, _positions(step, chosen, sample)) for name, inner, chosen in branches]
    return [(name, inner, at) for name, inner, at in found if inner != "drop" and at]


def selected(positions: list[int], table: Any) -> Any:
    return table.iloc[:, positions] if hasattr(table, "iloc") else table[:, positions]


def _positions(step: Any, selection: Any, sample: Any) -> list[int]:
    """A ColumnTransformer that knows names goes by them, in whatever order its columns come."""
    names = pd.Index(getattr(step, "feature_names_in_", range(sample.shape[1])))
    fitted = _fitted_positions(step, selection, names)
    by_name = is_kind(step, "ColumnTransformer") and hasattr(step, "feature_names_in_")
    if by_name and hasattr(sample, "columns"):
        return pd.Index(sample.columns).get_indexer(names[fitted]).tolist()
    return fitted


def _fitted_positions(step: Any, selection: Any, names: pd.Index) -> list[int]:
    width = len(names)
    if isinstance(selection, slice):
        by_name = isinstance(selection.start, str) or isinstance(selection.stop, str)
        span = names.slice_indexer(selection.start, selection.stop) if by_name else selection
        return list(range(width)[span])
    if np.ndim(selection) == 0:
        raise UnreadableError(
            f"the step {type(step).__name__} passes {selection!r} as a vector; write "
            f"[{selection!r}]"
        )
    chosen = np.asarray(list(selection))
    is_positional = chosen.dtype.kind in "biu"
    return (np.arange(width)[chosen] if is_positional else names.get_indexer(chosen)).tolist()
