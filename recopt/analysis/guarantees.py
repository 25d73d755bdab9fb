"""Shares of rows with recourse, and what they say about the population."""

from typing import NamedTuple

import numpy as np


class Range(NamedTuple):
    low: float
    high: float


def share(proved: int, undecided: int, rows: int) -> Range:
    """Undecided rows count in `high` only. Of no rows, no share is known."""
    return Range(proved / rows, (proved + undecided) / rows) if rows else Range(np.nan, np.nan)


def clopper_pearson(proved: int, undecided: int, rows: int, confidence: float) -> Range:
    """An exact interval for the population's share, with half of the risk in each tail."""
    from scipy.special import betaincinv

    tail, possible = (1 - confidence) / 2, proved + undecided
    low = betaincinv(proved, rows - proved + 1, tail) if proved else 0.0
    high = betaincinv(possible + 1, rows - possible, 1 - tail) if possible < rows else 1.0
    return Range(float(low), float(high))
