"""What the reference data says about each feature: range, spread, shares and percentiles."""

from functools import cached_property

import numpy as np

from recopt.data.features import Feature
from recopt.numerics import Floats

_SMOOTH_POINTS = 100


class Distribution:
    """One feature's values in the reference data, without missing and special ones.

    `values` are the distinct encoded values in ascending order, and `counts` their numbers of rows.
    `size` is the total. Without any value, `low` is inf and `high` is -inf.
    """

    def __init__(self, feature: Feature, column: Floats) -> None:
        self.values, self.counts = np.unique(column[~feature.is_stuck(column)], return_counts=True)
        self.size = int(self.counts.sum())
        self.low = float(self.values[0]) if self.size else np.inf
        self.high = float(self.values[-1]) if self.size else -np.inf

    def scale(self, name: str | None) -> float:
        """The spread that `name` asks for: "range", "std" or "mad". It is 1 where there is none."""
        if name is None or len(self.values) < 2:
            return 1.0
        if name == "range":
            return self.high - self.low
        sample = self._sample()
        spread = sample.std() if name == "std" else np.median(np.abs(sample - np.median(sample)))
        return float(spread) or 1.0

    def shares(self, levels: int) -> Floats:
        """The share of rows at each encoded level from 0 to `levels` - 1."""
        shares = np.zeros(levels)
        shares[self.values.astype(np.int64)] = self.counts / max(self.size, 1)
        return shares

    def percentiles(self, smooth: bool) -> tuple[Floats, Floats, float]:
        """The share of reference rows at or below a value, as a curve.

        Returns the curve's knots, its values at them, and its value left of the first knot.
        """
        if self.size == 0:
            return np.zeros(1), np.zeros(1), 0.0
        if smooth and self._smoothed is not None:
            return (*self._smoothed, 0.0)
        cumulative = np.cumsum(self.counts) / self.size
        return self.values, cumulative, float(cumulative[0])

    def _sample(self) -> Floats:
        return np.repeat(self.values, self.counts)

    @cached_property
    def _smoothed(self) -> tuple[Floats, Floats] | None:
        """A Gaussian kernel estimate with Scott's bandwidth; None for a near-constant feature."""
        sample = self._sample()
        low, high = np.quantile(sample, [0.001, 0.999])
        if low == high:
            return None
        bandwidth = sample.std(ddof=1) * self.size**-0.2
        knots = np.linspace(low, high, _SMOOTH_POINTS)
        density = [
            self.counts @ np.exp(-0.5 * ((self.values - knot) / bandwidth) ** 2) for knot in knots
        ]
        cumulative = np.cumsum(density)
        return knots, cumulative / cumulative[-1]
