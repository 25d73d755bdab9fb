"""Shares of rows with recourse, and what they say about the population."""

from typing import Any, NamedTuple

import numpy as np

from recopt.numerics import Floats
from recopt.storage.pickling import stored


@stored
class Range(NamedTuple):
    """A share that lies between `low` and `high`."""

    low: float
    high: float


def shares(proved: Any, undecided: Any, rows: Any) -> tuple[Floats, Floats]:
    """The lowest and highest share of `rows` with recourse; NaN where there are no rows.

    The arguments are counts or sums of weights, as numbers or as arrays with an entry per group.
    Undecided rows count in the high end only.
    """
    with np.errstate(invalid="ignore"):
        return np.divide(proved, rows), np.divide(proved + undecided, rows)


def intervals(proved: Any, undecided: Any, rows: Any, confidence: float) -> tuple[Floats, Floats]:
    """Clopper-Pearson: exact for the population's share, with half of the risk in each tail."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    possible = proved + undecided
    low = np.where(proved > 0, betaincinv(proved, rows - proved + 1, tail), 0.0)
    high = np.where(possible < rows, betaincinv(possible + 1, rows - possible, 1 - tail), 1.0)
    return low, high


def weighted_intervals(
    sums: Any, squares: Any, heaviest: Any, confidence: float
) -> tuple[Floats, Floats]:
    """Clopper-Pearson carried over to weights. It is exact if they are equal, else approximate.

    `sums` and `squares` add up the weights and their squares over the proved rows, the undecided
    rows and all rows. Clopper-Pearson's low end is a quantile of G / (G + H), where G has an
    exponential variable for each proved row, and H one for each other row and one more. Here each
    variable is scaled by its row's weight, and the extra one by the `heaviest`. G and H are taken
    as the gamma variables of the same mean and variance. The high end is the mirror image.

    An effective number of rows would be simpler, but is far too sure where a few heavy rows
    happen to agree.
    """
    from scipy.special import betaincinv

    proved, undecided, total = sums
    proved_squares, undecided_squares, all_squares = squares

    def low_end(mean_g: Any, variance_g: Any) -> Floats:
        mean_h = total - mean_g + heaviest
        variance_h = all_squares - variance_g + heaviest**2
        with np.errstate(invalid="ignore", divide="ignore"):
            # A gamma variable has scale = variance / mean, and shape = mean / scale.
            scale_g = np.divide(variance_g, mean_g)
            scale_h = np.divide(variance_h, mean_h)
            beta = betaincinv(mean_g / scale_g, mean_h / scale_h, (1 - confidence) / 2)
            return np.nan_to_num(scale_g * beta / (scale_g * beta + scale_h * (1 - beta)))

    without = total - (proved + undecided)
    without_squares = all_squares - (proved_squares + undecided_squares)
    return low_end(proved, proved_squares), 1 - low_end(without, without_squares)


def spread(low: Floats, high: Floats) -> Range:
    """The least and the most that the largest of some values can exceed the smallest by.

    Each value lies between its `low` and its `high`. Fewer than two values have no spread.
    """
    is_known = ~np.isnan(low)
    low, high = low[is_known], high[is_known]
    if len(low) < 2:
        return Range(np.nan, np.nan)
    # A value cannot be at both of its ends, so each high end is set against the others' low ends.
    lowest, second = np.argsort(low, kind="stable")[:2]
    lowest_other = np.where(np.arange(len(low)) == lowest, low[second], low[lowest])
    least = max(0.0, low.max() - high.min())
    most = (high - lowest_other).max()
    return Range(float(least), float(most))


def percent(value: Range | float) -> str:
    """A share or a range of shares. Only none prints as 0% and only all as 100%."""
    if isinstance(value, Range):
        return " to ".join(dict.fromkeys(map(percent, value)))
    if np.isnan(value):
        return "n/a"
    for digits in range(1, 9):
        if 0 < round(100 * value, digits) < 100:
            return f"{value:.{digits}%}"
    return f"{value:.0%}"
