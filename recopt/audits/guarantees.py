"""Shares of rows with recourse, and what they say about the population."""

from typing import Any, NamedTuple

import numpy as np

from recopt.numerics import Floats
from recopt.storage.pickling import stored


@stored
class Range(NamedTuple):
    low: float
    high: float


def shares(proved: Any, undecided: Any, rows: Any) -> tuple[Floats, Floats]:
    """Undecided rows count in the high end only. Of no rows, no share is known."""
    with np.errstate(invalid="ignore"):
        return np.divide(proved, rows), np.divide(proved + undecided, rows)


def intervals(proved: Any, undecided: Any, rows: Any, confidence: float) -> tuple[Floats, Floats]:
    """Clopper-Pearson: exact for the population's share, with half of the risk in each tail."""
    from scipy.special import betaincinv

    tail, possible = (1 - confidence) / 2, proved + undecided
    low = np.where(proved > 0, betaincinv(proved, rows - proved + 1, tail), 0.0)
    return low, np.where(possible < rows, betaincinv(possible + 1, rows - possible, 1 - tail), 1.0)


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

    def least(own: Any, own_squares: Any) -> Floats:
        rest, rest_squares = total - own + heaviest, all_squares - own_squares + heaviest**2
        with np.errstate(invalid="ignore", divide="ignore"):
            scale, rest_scale = np.divide(own_squares, own), np.divide(rest_squares, rest)
            part = betaincinv(own / scale, rest / rest_scale, (1 - confidence) / 2)
            return np.nan_to_num(scale * part / (scale * part + rest_scale * (1 - part)))

    (proved, undecided, total), (proved_squares, undecided_squares, all_squares) = sums, squares
    without = total - (proved + undecided), all_squares - (proved_squares + undecided_squares)
    return least(proved, proved_squares), 1 - least(*without)


def spread(low: Floats, high: Floats) -> Range:
    """The least and the most that the largest of some values can exceed the smallest by.

    Each value lies between its `low` and its `high`. Fewer than two values have no spread.
    """
    low, high = low[~np.isnan(low)], high[~np.isnan(low)]
    if len(low) < 2:
        return Range(np.nan, np.nan)
    lowest, second = np.argsort(low, kind="stable")[:2]
    lowest_other = np.where(np.arange(len(low)) == lowest, low[second], low[lowest])
    return Range(float(max(0.0, low.max() - high.min())), float((high - lowest_other).max()))


def percent(value: Range | float) -> str:
    """A share or a range of shares. Only none prints as 0% and only all as 100%."""
    if isinstance(value, Range):
        return " to ".join(dict.fromkeys(map(percent, value)))
    if np.isnan(value):
        return "n/a"
    digits = next((d for d in range(1, 9) if 0 < round(100 * value, d) < 100), 0)
    return f"{value:.{digits}%}"
