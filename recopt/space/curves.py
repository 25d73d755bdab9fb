"""What moving one feature costs. A curve is 0 at the old value and never falls with distance."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recopt.data.features import Feature
from recopt.errors import SpecError
from recopt.numerics import Floats, above, below, differs, last_where
from recopt.tolerances import LEAST_INVERTED_SHIFT


class Curve(ABC):
    """The cost of moving one feature from an old value to a new one."""

    @abstractmethod
    def charge(self, old: Any, new: Any) -> Floats:
        """The cost of a change, broadcast; may be anything where nothing changes."""

    @property
    def knots(self) -> Floats | None:
        """The values, besides the old one, between which the curve is straight; None if curved."""
        return None

    @property
    def is_nested(self) -> bool:
        """Whether a move is known to cost no more than any longer one that passes over it."""
        return True

    def __call__(self, old: Any, new: Any) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(differs(old, new), self.charge(old, new), 0.0)

    def reach(self, old: Floats, cost_cutoff: Any, limit: Floats) -> Floats:
        """How far from `old` toward `limit` the cost stays within the cutoff, to rounding."""
        shape = np.broadcast_shapes(np.shape(old), np.shape(limit))

        def is_within(values: Floats) -> Any:
            return self(old, values.reshape(-1, *shape)) <= cost_cutoff

        # A curve that is not nested has the user's own function, which is slow for each value.
        return last_where(is_within, old, limit, look_ahead=self.is_nested)


@dataclass(frozen=True)
class Slopes(Curve):
    """`jump` for any change, plus `up` or `down` for each unit moved."""

    up: float = 0.0
    down: float = 0.0
    jump: float = 0.0

    def charge(self, old: Any, new: Any) -> Floats:
        slope = np.where(new > old, self.up, self.down)
        return self.jump + np.where(slope > 0, slope * np.abs(new - old), 0.0)

    @property
    def knots(self) -> Floats:
        return np.empty(0)

    def reach(self, old: Floats, cost_cutoff: Any, limit: Floats) -> Floats:
        slope = np.where(limit > old, self.up, self.down)
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.where(slope > 0, (cost_cutoff - self.jump) / slope, np.inf)
            # The charge for a shorter move underflows to 0, so a budget of 0 allows it.
            distance = np.maximum(distance, above(0.0) / slope / 2)
            distance = np.where(cost_cutoff < self.jump, 0.0, distance)
        return np.clip(limit, old - distance, old + distance)


@dataclass(frozen=True)
class PercentileChange(Curve):
    """`weight` times the change in the percentile Q, or in ``-log(1 - shrink * Q)``.

    Q is flat outside the reference data, from `low` to `high`. There, each `unit` moved adds 1.
    Inside, it runs straight between the `percentiles` at `values`, and is `leftmost` below those.
    """

    weight: float
    values: Floats
    percentiles: Floats
    leftmost: float
    shrink: float | None
    low: float
    high: float
    unit: float

    def height(self, value: Any) -> Floats:
        """Q, or its logarithmic form, at `value`."""
        percentile = np.interp(value, self.values, self.percentiles, left=self.leftmost)
        return percentile if self.shrink is None else -np.log1p(-self.shrink * percentile)

    def excess(self, value: Any) -> Floats:
        """How far a value lies above the reference data; negative below it."""
        return value - np.minimum(np.maximum(value, self.low), self.high)

    def charge(self, old: Any, new: Any) -> Floats:
        inside = self.height(new) - self.height(old)
        outside = (self.excess(new) - self.excess(old)) / self.unit
        return self.weight * np.abs(inside + outside)

    @property
    def knots(self) -> Floats | None:
        return self._bends if self.shrink is None else None

    @cached_property
    def _bends(self) -> Floats:
        return np.union1d(self.values, [self.low, below(self.values[0]), self.high])

    def reach(self, old: Floats, cost_cutoff: Any, limit: Floats) -> Floats:
        if self.leftmost != self.percentiles[0] or self.shrink is not None:
            return super().reach(old, cost_cutoff, limit)
        # Q is continuous here, so it can be inverted.
        start = self.height(old) + self.excess(old) / self.unit
        shift = cost_cutoff / self.weight
        low, high = self._value_at(start - shift), self._value_at(start + shift)
        ends = np.clip(limit, np.minimum(low, old), np.maximum(high, old))
        is_tiny = shift < LEAST_INVERTED_SHIFT
        if np.any(is_tiny):
            return np.where(is_tiny, super().reach(old, cost_cutoff, limit), ends)
        return ends

    def _value_at(self, height: Floats) -> Floats:
        """The inverse of Q, continued straight on both sides."""
        inside = np.minimum(np.maximum(height, self.percentiles[0]), self.percentiles[-1])
        with np.errstate(over="ignore"):
            return np.interp(inside, self.percentiles, self.values) + (height - inside) * self.unit


@dataclass(frozen=True)
class Switch(Curve):
    """Changing a category costs the larger of the two levels' `prices`."""

    prices: Floats

    def charge(self, old: Any, new: Any) -> Floats:
        old, new = (np.nan_to_num(v, posinf=0, neginf=0).astype(np.int64) for v in (old, new))
        return np.maximum(self.prices[old], self.prices[new])


@dataclass(frozen=True)
class Custom(Curve):
    """The user's own function of single values, in the user's own terms."""

    weight: float
    feature: Feature
    fn: Callable[[Any, Any, Any], float]

    @property
    def is_nested(self) -> bool:
        return False

    def charge(self, old: Any, new: Any) -> Floats:
        old, new = np.broadcast_arrays(old, new)
        asked = (old != new) & np.isfinite(old) & np.isfinite(new)
        # Each pair is packed into a complex number, so that it is asked about only once.
        pairs, inverse = np.unique(old[asked] + 1j * new[asked], return_inverse=True)
        charges = np.full(old.shape, np.inf)
        charges[asked] = np.array([self._ask(p.real, p.imag) for p in pairs.tolist()])[inverse]
        return self.weight * charges

    def reach(self, old: Floats, cost_cutoff: Any, limit: Floats) -> Floats:
        if self.feature.is_numeric:
            return super().reach(old, cost_cutoff, limit)
        # Ranks are asked about only at whole values.
        return last_where(lambda value: self(old, np.rint(value)) <= cost_cutoff, old, limit)

    def _ask(self, old: float, new: float) -> float:
        """The user's cost of one change, checked."""
        arguments = (self.feature.name, self.feature.label(old), self.feature.label(new))
        try:
            value = self.fn(*arguments)
        except OverflowError:
            return np.inf
        if not hasattr(value, "__float__") or not value >= 0:
            raise SpecError(f"Separable: fn{arguments!r} gave {value!r}; a cost is 0 or more.")
        return float(value)


@dataclass(frozen=True)
class Total(Curve):
    """The sum of several curves of one feature."""

    parts: tuple[Curve, ...]

    @property
    def is_nested(self) -> bool:
        return all(part.is_nested for part in self.parts)

    def charge(self, old: Any, new: Any) -> Floats:
        return sum((part.charge(old, new) for part in self.parts), np.zeros(()))

    @property
    def knots(self) -> Floats | None:
        knots = [part.knots for part in self.parts if part.knots is not None]
        return np.unique(np.concatenate(knots)) if len(knots) == len(self.parts) else None

    def reach(self, old: Floats, cost_cutoff: Any, limit: Floats) -> Floats:
        for part in self.parts:
            limit = part.reach(old, cost_cutoff, limit)
        if any(isinstance(part, Custom) and not part.feature.is_numeric for part in self.parts):
            return last_where(lambda value: self(old, np.rint(value)) <= cost_cutoff, old, limit)
        return super().reach(old, cost_cutoff, limit)


def added(first: Curve, second: Curve) -> Curve:
    """The sum of two curves, as `Slopes` if both are."""
    if isinstance(first, Slopes) and isinstance(second, Slopes):
        return Slopes(first.up + second.up, first.down + second.down, first.jump + second.jump)
    return Total((first, second))
