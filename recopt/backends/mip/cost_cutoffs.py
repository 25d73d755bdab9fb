"""cost cutoffs to try in turn while no action is known."""

import numpy as np

from recopt.backends.mip.row import RowDecision
from recopt.space.reach import reach

_LARGE_FOREST = 500  # nodes


def rising_cost_cutoffs(row: RowDecision, cost_cutoff: float) -> list[float]:
    """A low cost cutoff prunes most of a model and keeps big-Ms small, and its failure is a
    bound."""
    space, old = row.space, row.features
    ends = np.vstack(reach(space, old[None], cost_cutoff))
    if (
        sum(len(constraint.forest.value) for constraint in row.constraints if constraint.forest)
        > _LARGE_FOREST
    ):
        factor, count = 1.6, 9
    elif np.isinf(ends).any() or any(
        constraint.is_relu or constraint.is_product for constraint in row.constraints
    ):
        factor, count = 2.5, 8 if np.isinf(ends).any() else 4
    else:
        return []
    seen = np.array([[each.low, each.high] for each in space.seen]).T
    ends = np.where(np.isinf(ends), seen, ends)
    charges = np.array(
        [floor(old[i], ends[:, i]) for i, floor in enumerate(space.cost.lower_curves)]
    )
    charges = charges[np.isfinite(charges) & (charges > 0)]
    first = float(np.median(charges)) / 16 if len(charges) else 0.0
    return [first * factor**k for k in range(count)]
