"""Sets of one feature's values, and boxes: one such set for each feature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from recopt.data.features import Feature, Kind
from recopt.numerics import LARGEST_VALUE, Bools, Floats, above, below

MOST_LISTED = 64


@dataclass(frozen=True)
class Values:
    """A set of one feature's values: those in the intervals from `lows` to `highs`.

    The intervals are sorted and do not touch. Only values that the feature can take count: whole
    numbers, positions of levels, or floats of its precision. With `has_missing`, the set has the
    missing value too.
    """

    feature: Feature
    lows: Floats
    highs: Floats
    has_missing: bool = False

    @classmethod
    def of(
        cls, feature: Feature, lows: Any, highs: Any = None, has_missing: bool = False
    ) -> Values:
        """The union of any intervals; without `highs`, of single values. NaN means missing."""
        lows, highs = np.ravel(lows), np.ravel(lows if highs is None else highs)
        has_missing = has_missing or bool(np.isnan(lows).any())
        lows = _snapped(feature, np.maximum(lows, -LARGEST_VALUE), 1.0)
        highs = _snapped(feature, np.minimum(highs, LARGEST_VALUE), -1.0)
        lows, highs = lows[lows <= highs], highs[lows <= highs]
        if len(lows) > 1:  # merge the intervals that overlap or touch
            order = np.argsort(lows)
            lows, highs = lows[order], np.maximum.accumulate(highs[order])
            is_apart = lows[1:] > _snapped(feature, above(highs[:-1]), 1.0)
            lows, highs = lows[np.append(True, is_apart)], highs[np.append(is_apart, True)]
        return cls(feature, lows, highs, has_missing)

    def __bool__(self) -> bool:
        return self.has_missing or len(self.lows) > 0

    def __or__(self, other: Values) -> Values:
        ends = np.append(self.lows, other.lows), np.append(self.highs, other.highs)
        return Values.of(self.feature, *ends, self.has_missing or other.has_missing)

    def __and__(self, other: Values) -> Values:
        edges = np.union1d(self.lows, other.lows)
        lows = edges[self.has(edges) & other.has(edges)]
        highs = np.minimum(*(each.highs[each.highs.searchsorted(lows)] for each in (self, other)))
        return Values(self.feature, lows, highs, self.has_missing and other.has_missing)

    def __sub__(self, other: Values) -> Values:
        ends = np.append(-np.inf, above(other.highs)), np.append(below(other.lows), np.inf)
        return self & Values.of(self.feature, *ends, not other.has_missing)

    def between(self, low: float, high: float) -> Values:
        """The numbers of the set that lie in [low, high]."""
        return Values.of(self.feature, np.maximum(self.lows, low), np.minimum(self.highs, high))

    @cached_property
    def count(self) -> float:
        """How many values there are; for floats, roughly."""
        unit: Any = 1.0
        if self.feature.kind is Kind.REAL:
            size = np.maximum(np.abs(self.lows), np.abs(self.highs))
            unit = np.spacing(size.astype(np.float32) if _is_single(self.feature) else size)
        return float(np.sum((self.highs - self.lows) / unit + 1)) + self.has_missing

    @property
    def is_few(self) -> bool:
        """Whether to take the values one by one. Levels always are: they have no "between"."""
        return self.count <= MOST_LISTED or not self.feature.is_numeric

    @cached_property
    def listed(self) -> Floats:
        """Every value in order, and the missing one last."""
        found = [np.empty(0)]
        if self.feature.kind is Kind.REAL:
            values, highs = self.lows, self.highs
            while len(values):  # walk all intervals at once, one float at a time
                found.append(values)
                values = _snapped(self.feature, above(values), 1.0)
                values, highs = values[values <= highs], highs[values <= highs]
        else:
            found += map(np.arange, self.lows, self.highs + 1)
        numbers = np.sort(np.concatenate(found))
        return np.append(numbers, np.nan) if self.has_missing else numbers

    @cached_property
    def stuck(self) -> Values:
        """The missing and special values, which no action changes."""
        codes = self.feature.special_codes
        return Values.of(self.feature, codes[self.has(codes)], has_missing=self.has_missing)

    @cached_property
    def free(self) -> Values:
        """The values that are neither missing nor special."""
        return self - self.stuck if len(self.stuck.lows) else replace(self, has_missing=False)

    def segments(self) -> tuple[Floats, Floats]:
        """The ends of intervals that make up the numbers: of single values, if those are few."""
        if not self.is_few:
            return self.lows, self.highs
        points = self.listed[~np.isnan(self.listed)]
        return points, points

    def has(self, values: Any) -> Bools:
        """Which of `values` are in the set."""
        return np.where(np.isnan(values), self.has_missing, self.ceil(values) == values)

    def ceil(self, values: Any) -> Floats:
        """The least number of the set at or above each value; inf if there is none."""
        values = _snapped(self.feature, values, 1.0)
        return np.maximum(np.append(self.lows, np.inf)[self.highs.searchsorted(values)], values)

    def floor(self, values: Any) -> Floats:
        """The greatest number of the set at or below each value; -inf if there is none."""
        values = _snapped(self.feature, values, -1.0)
        highs = np.append(-np.inf, self.highs)[self.lows.searchsorted(values, side="right")]
        return np.minimum(highs, values)

    def nearest(self, values: Any) -> Floats:
        """The nearest value of the set to each of `values`.

        It is the missing value only for a missing value, or if the set has no numbers.
        """
        if len(self.lows) == 0:
            return np.full(np.shape(values), np.nan)
        numbers = np.nan_to_num(values)
        lower, upper = self.floor(numbers), self.ceil(numbers)
        found = np.where(upper - numbers < numbers - lower, upper, lower)
        return np.where(np.isnan(values) & self.has_missing, np.nan, found)

    def halves(self, start: float | None = None) -> tuple[Values, Values]:
        """Two parts of a set of several values; the second begins at `start`, if that is given.

        Otherwise the values that never move are parted from the others first.
        """
        if start is None and self.stuck and self.free:
            return self.free, self.stuck
        if start is None and self.has_missing:
            start = -np.inf
        elif start is None:
            start = max(self.lows[0] / 2 + self.highs[-1] / 2, above(self.lows[0]))
        upper = self.between(start, np.inf)
        return self - upper, upper


Box: TypeAlias = Sequence[Values]


def _is_single(feature: Feature) -> bool:
    return feature.storage == np.float32


def _snapped(feature: Feature, values: Any, sign: float) -> Floats:
    """`values` rounded up (sign 1) or down (sign -1) to values that the feature can take."""
    values = np.asarray(values, dtype=np.float64)
    if feature.kind is not Kind.REAL:
        return sign * np.ceil(sign * values) + 0.0
    if not _is_single(feature):
        return values + 0.0
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
        further = np.nextafter(rounded, np.float32(sign * np.inf))
    return np.where(sign * rounded < sign * values, further, rounded).astype(np.float64) + 0.0
