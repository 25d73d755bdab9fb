"""The best split and children's labels on one feature, in one sweep over its histogram.

The objective is the weight of the node's errors, plus `recourse_weight` times that of its exposed
rows that reach no accepting child. A row is exposed if it reaches no accepting leaf elsewhere.
"""

from typing import Any

from recopt.compiling import lean_kernel
from recopt.learn.kernels.layout import (
    CLOSES,
    COUNT,
    MISSING,
    OPENS,
    OTHER,
    TARGET,
    GrowthSettings,
    Split,
    Totals,
)


@lean_kernel
def impurity(other: float, target: float) -> float:
    """Gini's index times the weight."""
    return 2 * other * target / (other + target) if other > 0 and target > 0 else 0.0


@lean_kernel
def noise(totals: Totals, settings: GrowthSettings) -> float:
    """Objectives this close are equal but for rounding."""
    return (
        1e-11 * (totals.other + totals.target) + 1e-15 * settings.recourse_weight * totals.exposed
    )


@lean_kernel
def unsplit(totals: Totals, settings: GrowthSettings) -> Split:
    """The node as a leaf with its better label. Its Gini is what a split must undercut on a tie.

    A split lowers the impurity by the share chi-square / weight, with Pearson's statistic of its
    table of sides by classes.
    """
    refusing = totals.target + settings.recourse_weight * totals.exposed
    accepts = totals.other <= refusing + noise(totals, settings)
    gini = impurity(totals.other, totals.target)
    objective = min(totals.other, refusing) + settings.gini_weight * gini
    kept = max(0.0, 1 - settings.least_chi_square / (totals.other + totals.target))
    return Split(objective, gini * kept, -1, -1, False, accepts, accepts)


@lean_kernel
def consider(
    best: Split,
    feature: int,
    b: int,
    missing_left: bool,
    left: Totals,
    reach_left: float,
    totals: Totals,
    settings: GrowthSettings,
) -> Split:
    """The better of `best` and the split at bin `b`, with the best labels for its children.

    Of the exposed weight, `reach_left` reaches the left child, and `left.exposed` only that child.
    Equal objectives are ranked by their Gini impurity.
    """
    if min(left.rows, totals.rows - left.rows) < settings.min_samples_leaf:
        return best
    right_other, right_target = totals.other - left.other, totals.target - left.target
    rate, slack = settings.recourse_weight, noise(totals, settings)
    # The objective by which children accept. If both do, it is `totals.other`.
    only_left = left.other + right_target + rate * (totals.exposed - reach_left)
    only_right = left.target + right_other + rate * left.exposed
    neither = totals.target + rate * totals.exposed
    least = min(min(totals.other, only_left), min(only_right, neither))
    if least > best.objective + slack:
        return best
    gini = impurity(left.other, left.target) + impurity(right_other, right_target)
    objective = least + settings.gini_weight * gini
    is_tied = objective <= best.objective + slack
    if not (objective < best.objective - slack or (is_tied and gini < best.gini - slack)):
        return best
    both = totals.other <= least + slack
    left_accepts = both or only_left <= least + slack
    right_accepts = both or (not left_accepts and only_right <= least + slack)
    return Split(objective, gini, feature, b, missing_left, left_accepts, right_accepts)


@lean_kernel
def sweep(
    best: Split,
    feature: int,
    size: int,
    is_ordered: bool,
    can_split: Any,
    histogram: Any,
    totals: Totals,
    settings: GrowthSettings,
) -> Split:
    """The better of `best` and the splits on `feature` that separate the node's own rows."""
    missing = _totals(histogram, MISSING)
    has_missing = missing.rows > 0 or missing.exposed > 0
    if missing.rows > 0:
        best = consider(best, feature, -1, True, missing, missing.exposed, totals, settings)
    left, reach_left = Totals(0.0, 0.0, 0.0, 0.0), 0.0
    for b in range(size):
        here, opens = _totals(histogram, b), histogram[b, OPENS]
        if here.rows == 0 and here.exposed == 0 and opens == 0:
            continue
        if is_ordered:  # all bins up to this one go left
            left = _sum(left, here)
            reach_left += opens
        else:  # this category alone goes left
            left, reach_left = here, opens
        if left.rows + missing.rows == totals.rows:
            break  # no value is left for the right child
        if left.rows == 0 or not can_split[b]:
            continue
        # Where no missing value says otherwise, one follows the heavier child.
        is_heavier = 2 * (left.other + left.target) > totals.other + totals.target
        missing_left = is_ordered and is_heavier and not has_missing
        best = consider(best, feature, b, missing_left, left, reach_left, totals, settings)
        if has_missing:
            wider, reach = _sum(left, missing), reach_left + missing.exposed
            best = consider(best, feature, b, True, wider, reach, totals, settings)
    return best


@lean_kernel
def _totals(histogram: Any, b: int) -> Totals:
    return Totals(
        histogram[b, OTHER], histogram[b, TARGET], histogram[b, COUNT], histogram[b, CLOSES]
    )


@lean_kernel
def _sum(a: Totals, b: Totals) -> Totals:
    return Totals(a.other + b.other, a.target + b.target, a.rows + b.rows, a.exposed + b.exposed)
