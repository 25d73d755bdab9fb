"""Each row's reachable box, in the user's own columns."""

import numpy as np
import pandas as pd

from recopt.data.features import Feature, Kind
from recopt.data.writeback import rewritten
from recopt.numerics import Bools, cost_tolerance
from recopt.space.reach import reach, reachable_levels
from recopt.space.space import Space


def bounds_frames(
    space: Space, frame: pd.DataFrame, budget: float | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two tables of `Problem.bounds`: the lowest values and the highest."""
    schema = space.schema
    old = schema.encode(frame)
    # This keeps a value whose cost equals the budget, without widening the box visibly.
    cost_cutoff = np.inf if budget is None else budget + cost_tolerance(budget) / 1000
    low, high = reach(space, old, cost_cutoff)
    dummy_groups = []
    for i, feature in enumerate(schema.features):
        if feature.kind is not Kind.CATEGORICAL:
            continue
        reachable = reachable_levels(space, i, old, cost_cutoff)
        # Levels have no order, so a column that can change has no ends, and is left missing.
        can_change = (reachable.sum(axis=1) > 1) & (feature.encoding == "plain")
        low[:, i] = high[:, i] = np.where(can_change, np.nan, old[:, i])
        if feature.encoding == "one_hot":
            dummy_groups.append((feature, reachable))
    lows = rewritten(schema, frame, old, low)
    highs = rewritten(schema, frame, old, high)
    for feature, reachable in dummy_groups:
        _bound_dummies(feature, reachable, lows, highs)
    return lows, highs


def _bound_dummies(
    feature: Feature, reachable: Bools, lows: pd.DataFrame, highs: pd.DataFrame
) -> None:
    """Write 0 to `lows` where a dummy can be cleared, and 1 to `highs` where it can be set.

    `reachable` is rows by the feature's levels.
    """
    zero, one = np.array([0, 1]).astype(feature.storage)
    for k, column in enumerate(feature.columns):
        sets_column = feature.patterns[:, k] == 1  # by level
        lows[column] = lows[column].mask(reachable[:, ~sets_column].any(axis=1), zero)
        highs[column] = highs[column].mask(reachable[:, sets_column].any(axis=1), one)
