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
    Settings,
    Split,
    Totals,
)


@lean_kernel
def impurity(other: float, target: float) -> float:
    """Gini's index times the weight."""
    return 2 * other * target / (other + target) if other > 0 and target > 0 else 0.0


@lean_kernel
def noise(totals: Totals, settings: Settings) -> float:
    """Objectives this close are equal but for rounding."""
    return (
        1e-11 * (totals.other + totals.target) + 1e-15 * settings.recourse_weight * totals.exposed
    )


@lean_kernel
def unsplit(totals: Totals, settings: Settings) -> Split:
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
    settings: Settings,
) -> Split:
    """The better of `best` and one split. The `left.exposed` weight reaches only the left child."""
    if min(left.rows, totals.rows - left.rows) < settings.min_samples_leaf:
        return best
    other, target = totals.other - left.other, totals.target - left.target
    rate, slack = settings.recourse_weight, noise(totals, settings)
    only_left = left.other + target + rate * (totals.exposed - reach_left)
    only_right = left.target + other + rate * left.exposed
    neither = totals.target + rate * totals.exposed
    least = min(min(totals.other, only_left), min(only_right, neither))
    if least > best.objective + slack:
        return best
    gini = impurity(left.other, left.target) + impurity(other, target)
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
    can_test: Any,
    histogram: Any,
    totals: Totals,
    settings: Settings,
) -> Split:
    """The better of `best` and the splits on `feature` that part the node's own rows."""
    gap = _totals(histogram, MISSING)
    has_gaps = gap.rows > 0 or gap.exposed > 0
    if gap.rows > 0:
        best = consider(best, feature, -1, True, gap, gap.exposed, totals, settings)
    left, reach_left = Totals(0.0, 0.0, 0.0, 0.0), 0.0
    for b in range(size):
        here, opens = _totals(histogram, b), histogram[b, OPENS]
        if here.rows == 0 and here.exposed == 0 and opens == 0:
            continue
        left, reach_left = (_sum(left, here), reach_left + opens) if is_ordered else (here, opens)
        if left.rows + gap.rows == totals.rows:
            break
        if left.rows == 0 or not can_test[b]:
            continue
        # Where no missing value says otherwise, one follows the heavier child.
        is_heavier = 2 * (left.other + left.target) > totals.other + totals.target
        side = is_ordered and is_heavier and not has_gaps
        best = consider(best, feature, b, side, left, reach_left, totals, settings)
        if has_gaps:
            wider, reach = _sum(left, gap), reach_left + gap.exposed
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
