"""Read what a learner is handed: tables, labels and weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from recopt.data.frames import as_frame
from recopt.data.schema import Schema, read_numbers
from recopt.errors import DataError
from recopt.numerics import Floats, Ints
from recopt.space.space import Space
from recopt.spec.arguments import plain
from recopt.storage.pickling import stored

Levels = Mapping[int, tuple[Any, ...]]  # of each column that holds labels, by position

_MOST_REPEATS = 10


def checked_frame(estimator: Any, X: Any, *, reset: bool) -> pd.DataFrame:
    """`X` as a DataFrame, after scikit-learn's checks of its shape and its column names."""
    if hasattr(X, "columns"):
        frame = as_frame(X, "X")
        if reset and frame.empty:
            raise DataError(f"X is empty: its shape is {frame.shape}. Pass rows to fit on.")
        validate_data(estimator, frame, reset=reset, skip_check_array=True)
        return frame
    if isinstance(X, list | tuple) and _has_text(np.asarray(X, dtype=object)):
        X = np.asarray(X, dtype=object)
    dtype = None if _has_text(X) else "numeric"
    array = validate_data(estimator, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan")
    return as_frame(array, "X")


def encoded_columns(frame: pd.DataFrame, levels: Levels) -> Floats:
    """Numbers as they are, and labels as their positions in `levels`. An unseen one is missing."""
    values, all_codes = np.empty(frame.shape), level_codes(levels)
    for j, (name, column) in enumerate(frame.items()):
        if j in levels:
            positions, labels = pd.factorize(column)
            codes = [all_codes[j].get(plain(label), np.nan) for label in labels]
            values[:, j] = np.array([*codes, np.nan])[positions]
            continue
        values[:, j], is_text = read_numbers(column)
        is_unusable = is_text | np.isinf(values[:, j])
        if is_unusable.any():
            position = int(np.argmax(is_unusable))
            raise DataError(
                f"In X, row {plain(frame.index[position])!r}: column {name!r} holds "
                f"{plain(column.iloc[position])!r}. Use a finite number or a missing value."
            )
    return values


def labelled_columns(schema: Schema) -> dict[int, tuple[Any, ...]]:
    """The levels of each column that holds labels, by position."""
    plain_features = (f for f in schema.features if f.encoding == "plain" and not f.is_numeric)
    return {schema.columns.index(feature.name): feature.levels for feature in plain_features}


def level_codes(levels: Levels) -> dict[int, dict[Any, float]]:
    """What `encoded_columns` makes of each label."""
    return {j: {level: float(k) for k, level in enumerate(each)} for j, each in levels.items()}


def checked_labels(y: Any, rows: int) -> Any:
    if y is None:
        raise DataError("This requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise DataError(f"X has {rows:,} rows and y has {len(y):,}. Pass one label a row.")
    unusable = np.flatnonzero(~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y))
    if len(unusable):
        raise DataError(f"y is missing (NaN) or infinite at position {unusable[0]}. Drop that row.")
    return y


def binary_labels(y: Any, rows: int) -> tuple[Any, Ints]:
    """The two classes, and each row's position among them."""
    y = checked_labels(y, rows)
    check_classification_targets(y)
    classes, positions = np.unique(y, return_inverse=True)
    if len(classes) > 2:
        raise DataError(
            f"Only binary classification is supported. y has {len(classes)} classes; "
            "fit the target against the rest."
        )
    if len(classes) < 2:
        raise DataError(f"y has only one class, {plain(classes[0])!r}. Fit on both outcomes.")
    return classes, positions


def checked_weights(sample_weight: Any, rows: int) -> Floats:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has the shape {weights.shape}; it needs {(rows,)}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("Each sample_weight must be a finite number, 0 or more.")
    if not weights.any():
        raise DataError("Every sample_weight is zero. Give at least one row a weight.")
    return weights


def rows_meant(weights: Floats) -> int:
    """How many rows the weights stand for. Only small whole weights count as repeated rows."""
    rows = np.count_nonzero(weights)
    are_repeats = (weights % 1 == 0).all() and weights.sum() <= _MOST_REPEATS * rows
    return int(weights.sum() if are_repeats else rows)


@stored
@dataclass(frozen=True, eq=False)
class Marginals:
    """How often each feature had each value: all that bounds and max-type costs depend on."""

    schema: Schema
    tallies: tuple[tuple[Floats, Ints], ...]

    @classmethod
    def of(cls, space: Space) -> "Marginals":
        return cls(space.schema, tuple(np.unique(c, return_counts=True) for c in space.data.T))

    def frame(self) -> pd.DataFrame:
        """A table with these counts. Its rows are nobody's: each feature is sorted on its own."""
        return self.schema.decode(np.column_stack([np.repeat(*tally) for tally in self.tallies]))

    def columns_with_missing(self) -> frozenset[int]:
        """The positions of the columns in which a value was missing."""
        positions: set[int] = set()
        for feature, (seen, _) in zip(self.schema.features, self.tallies, strict=True):
            if np.isnan(seen[-1]):  # NaN sorts last
                positions.update(self.schema.columns.index(name) for name in feature.columns)
        return frozenset(positions)


def _has_text(array: Any) -> bool:
    kind = array.dtype.kind if isinstance(array, np.ndarray) else ""
    return kind == "U" or (kind == "O" and any(isinstance(cell, str) for cell in array.flat))
