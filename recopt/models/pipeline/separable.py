"""Test by experiment that a step of the user's own treats each feature alone.

Shuffle the rows of some features: an output that follows one feature is then either as it was, or
shuffled in the same way. Shuffling by each binary digit of a feature's number parts every pair of
features, and spells out the number of the one that an output follows.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.data.polars_frames import as_pandas, copied, is_polars
from recopt.numerics import Bools, Ints

MIXED, CONSTANT = -2, -1


def sources(transform: Callable[[Any], Any], table: Any, features: Sequence[int]) -> Ints:
    """The feature that each output follows, given that of each input; or MIXED, or CONSTANT."""
    distinct, codes = np.unique(features, return_inverse=True)
    codes = codes + 1  # so that every feature is shuffled at least once
    order = np.random.default_rng(0).permutation(table.shape[0])
    before = _comparable(transform(copied(table)))
    reordered = before.iloc[order] if isinstance(before, pd.DataFrame) else before[order]
    spelled = np.zeros(before.shape[1], np.int64)  # by output, the code of its feature so far
    is_mixed = np.zeros(before.shape[1], dtype=bool)
    for place in range(len(distinct).bit_length()):
        digit = 1 << place
        after = _comparable(transform(_shuffled(table, np.flatnonzero(codes & digit), order)))
        if after.shape != before.shape:
            return np.full(len(spelled), MIXED)
        stays, follows = _same_columns(after, before), _same_columns(after, reordered)
        spelled[~stays] += digit
        is_mixed |= ~stays & ~follows
    is_mixed |= spelled > len(distinct)
    found = np.full(len(spelled), MIXED)
    found[~is_mixed] = np.append(CONSTANT, distinct)[spelled[~is_mixed]]  # the code 0 never moved
    return found


def inputs_of(
    transform: Callable[[Any], Any], table: Any, features: Sequence[int]
) -> list[set[int]]:
    """All the features that each output reads. This takes a call for each feature."""
    order = np.random.default_rng(0).permutation(table.shape[0])
    before = _comparable(transform(copied(table)))
    found: list[set[int]] = [set() for _ in range(before.shape[1])]
    for feature in dict.fromkeys(features):
        shuffled = _shuffled(table, np.flatnonzero(np.equal(features, feature)), order)
        for k in np.flatnonzero(~_same_columns(_comparable(transform(shuffled)), before)).tolist():
            found[k].add(feature)
    return found


def is_same_table(first: Any, second: Any) -> bool:
    first, second = _comparable(first), _comparable(second)
    return first.shape == second.shape and bool(_same_columns(first, second).all())


def _shuffled(table: Any, columns: Ints, order: Ints) -> Any:
    """A copy of the table, in which the rows of `columns` are in the given `order`."""
    if is_polars(table):
        return table.with_columns(table.to_series(j)[order] for j in columns.tolist())
    result = table.copy()
    if isinstance(table, pd.DataFrame):
        for j in columns.tolist():
            result.isetitem(j, table.iloc[order, j].set_axis(table.index))
    else:
        result[:, columns] = table[np.ix_(order, columns)]
    return result


def _comparable(table: Any) -> Any:
    if scipy.sparse.issparse(table):
        return table.tocsr()
    table = as_pandas(table)
    return table if isinstance(table, pd.DataFrame) else np.asarray(table)


def _same_columns(first: Any, second: Any) -> Bools:
    if scipy.sparse.issparse(first):
        first, second = first.copy(), second.copy()
        for each in (first, second):
            each.data = np.nan_to_num(each.data, nan=np.pi)  # so that two missing values are equal
        return np.asarray((first != second).sum(axis=0)).ravel() == 0
    pairs = zip(_columns(first), _columns(second), strict=True)
    return np.array([_is_same(a, b) for a, b in pairs], dtype=bool)


def _columns(table: Any) -> Iterator[Any]:
    if isinstance(table, pd.DataFrame):
        return (column.to_numpy() for _, column in table.items())
    return iter(table.T)


def _is_same(first: Any, second: Any) -> bool:
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return np.array_equal(first, second, equal_nan=True)
    return bool(pd.Series(first, dtype=object).equals(pd.Series(second, dtype=object)))
