"""Each row's reachable box, in the user's own columns."""

import numpy as np
import pandas as pd

from recopt.data.features import Kind
from recopt.data.writeback import rewritten
from recopt.numerics import cost_tolerance
from recopt.space.reach import reach, reachable_levels
from recopt.space.space import Space


def bounds_frames(
    space: Space, frame: pd.DataFrame, budget: float | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    schema = space.schema
    old = schema.encode(frame)
    # This keeps a value whose cost equals the budget, without widening the box visibly.
    cost_cutoff = np.inf if budget is None else budget + cost_tolerance(budget) / 1000
    low, high = reach(space, old, cost_cutoff)
    options = {}
    for i, feature in enumerate(schema.features):
        if feature.kind is Kind.CATEGORICAL:
            options[i] = reachable_levels(space, i, old, cost_cutoff)
            can_move = (options[i].sum(axis=1) > 1) & (feature.encoding == "plain")
            low[:, i] = high[:, i] = np.where(can_move, np.nan, old[:, i])
    lows, highs = rewritten(schema, frame, old, low), rewritten(schema, frame, old, high)
    for i, reachable in options.items():
        feature = schema.features[i]
        for k, column in enumerate(feature.columns if feature.encoding == "one_hot" else ()):
            is_set = feature.patterns[:, k] == 1
            can_clear, can_set = (reachable[:, side].any(axis=1) for side in (~is_set, is_set))
            zero, one = np.array([0, 1]).astype(feature.storage)
            lows[column], highs[column] = (
                lows[column].mask(can_clear, zero),
                highs[column].mask(can_set, one),
            )
    return lows, highs
