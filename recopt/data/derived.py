"""Features that are computed from others: their values, and intervals that hold those."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recopt.data.features import Feature
from recopt.errors import SpecError
from recopt.numerics import Bools, Floats, above, below, differs
from recopt.spec.arguments import Name
from recopt.spec.expressions import OPERATIONS, Expression
from recopt.spec.rules import Derived
from recopt.storage.pickling import stored

_GAPS = ("", "inf", "-inf", "nan")
_STRICT = OPERATIONS | {"/": lambda a, b: np.where(b == 0, np.nan, np.divide(a, b))}


@stored
@dataclass(frozen=True)
class Derivation:
    """How the feature at `position` follows from others.

    `places` has the position of each name in the formula, and `parents` the derivations of those
    that are derived themselves.
    """

    rule: Derived
    feature: Feature
    position: int
    places: Mapping[Name, int]
    parents: Mapping[int, Derivation]

    @property
    def expression(self) -> Expression:
        return self.rule.expression

    @property
    def operands(self) -> tuple[int, ...]:
        return tuple(self.places.values())

    @property
    def is_one_operation(self) -> bool:
        return len(self.expression.postfix) == 3

    def evaluated(self, rows: Any) -> Any:
        """The formula in plain floating point, as a step computes it; on an array or a tensor."""
        with np.errstate(all="ignore"):
            return self.expression.evaluate(lambda term: rows[..., self.places[term.name]])

    def computed(self, rows: Floats) -> Floats:
        """The formula as written. It may be infinite; a division by 0 anywhere makes it NaN."""
        with np.errstate(all="ignore"):
            return self.expression.evaluate(lambda term: rows[..., self.places[term.name]], _STRICT)

    def stays(self, old: Floats) -> Bools:
        """Where no action changes it: an operand is missing for good, or its value is special."""
        stuck = np.isin(old[..., self.position], self.feature.special_codes)
        for i in self.operands:
            is_lasting = self.parents[i].stays(old) if i in self.parents else True
            stuck = stuck | (np.isnan(old[..., i]) & is_lasting)
        return stuck

    def gaps(self, rows: Floats) -> NDArray[np.str_]:
        """What plain floating point makes of the formula where it fails; elsewhere, nothing."""
        values = self.evaluated(rows)
        kinds = [np.isfinite(self.computed(rows)), values == np.inf, values == -np.inf]
        return np.select([*kinds, np.isnan(values)], _GAPS, "finite")

    def lacks_value(self, old: Floats) -> Bools:
        """Where it is missing already, or a column holds a stand-in for a formula that fails."""
        return np.isnan(old[..., self.position]) | ~np.isfinite(self.computed(old))

    def is_due(self, old: Floats, new: Floats) -> Bools:
        """Where it is computed again. One that lacks a value rests until the formula gives one."""
        is_due = self._operands_move(old, new)
        if (lacks := self.lacks_value(old)).any():
            is_due = is_due & (~lacks | np.isfinite(self.computed(new)))
        return is_due

    def _operands_move(self, old: Floats, new: Floats) -> Bools:
        operands = list(self.operands)
        return differs(old[..., operands], new[..., operands]).any(axis=-1) & ~self.stays(old)

    def value(self, old: Floats, new: Floats) -> Floats:
        """Its value after an action, whose operands are in place."""
        return np.where(self.is_due(old, new), self.computed(new), old[..., self.position])

    def holds(self, old: Floats, new: Floats) -> Bools:
        value = new[..., self.position]
        is_usable = np.isfinite(value) | ~self.is_due(old, new)
        return is_usable & ~differs(value, self.value(old, new))

    def enclosure(self, old: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Ends that it cannot pass while its operands keep to theirs; NaN if it stays missing."""
        with np.errstate(all="ignore"):
            ends = self.expression.evaluate(
                lambda term: Interval(*(end[..., self.places[term.name]] for end in (low, high)))
            )
        start = old[..., self.position]
        moves = self._operands_move(old, low) | self._operands_move(old, high)
        return (
            np.where(moves, np.fmin(ends.low, start), start),
            np.where(moves, np.fmax(ends.high, start), start),
        )


def derivations(
    features: Sequence[Feature], position: Callable[[Name, object], int]
) -> dict[int, Derivation]:
    """The derivation of each feature that has a formula, operands first."""
    places = {
        i: {name: position(name, rule) for name in rule.operands}
        for i, feature in enumerate(features)
        if (rule := feature.formula) is not None
    }
    try:
        order = list(TopologicalSorter({i: p.values() for i, p in places.items()}).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(features[i].name) for i in error.args[1])
        raise SpecError(f"The Derived rules form a cycle: {cycle}. Drop one of them.") from None
    found: dict[int, Derivation] = {}
    for i in order:
        if (rule := features[i].formula) is not None:
            for name, j in places[i].items():
                _require_amount(rule, name, features[j])
            parents = {j: found[j] for j in places[i].values() if j in found}
            found[i] = Derivation(rule, features[i], i, places[i], parents)
    return found


def _require_amount(rule: Derived, name: Name, operand: Feature) -> None:
    if operand.encoding != "plain" and name in operand.columns:
        raise SpecError(
            f"{rule!r} reads {name!r}, which is a column of the group {operand.name!r}. Use "
            "numbers and ordinals; to carry a column's change to a number, use Link."
        )
    if not operand.is_ordered:
        raise SpecError(
            f"{rule!r} computes with {name!r}, which is categorical. To count it by rank, state "
            f"Ordinal({name!r}, levels)."
        )


@dataclass(frozen=True)
class Interval:
    """Arithmetic on intervals, rounded outward."""

    low: Any
    high: Any

    def __add__(self, other: Any) -> Interval:
        other = _interval(other)
        return _outward(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Any) -> Interval:
        other = _interval(other)
        return _outward(self.low - other.high, self.high - other.low)

    def __mul__(self, other: Any) -> Interval:
        return self._corners(operator.mul, _interval(other))

    def __truediv__(self, other: Any) -> Interval:
        other = _interval(other)
        ends, has_pole = self._corners(np.divide, other), (other.low <= 0) & (other.high >= 0)
        return Interval(
            np.where(has_pole, -np.inf, ends.low), np.where(has_pole, np.inf, ends.high)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Interval:
        return _interval(other) - self

    def __rtruediv__(self, other: float) -> Interval:
        return _interval(other) / self

    def _corners(self, operation: Any, other: Interval) -> Interval:
        """An infinite end stands for large values, so 0 times it is 0; so is inf / inf at least."""
        pairs = ((a, b) for a in (self.low, self.high) for b in (other.low, other.high))
        corners = np.array([operation(a, b) for a, b in pairs])
        corners = np.where(np.isnan(corners), 0.0, corners)
        return _outward(corners.min(axis=0), corners.max(axis=0))


def _interval(value: Any) -> Interval:
    return value if isinstance(value, Interval) else Interval(float(value), float(value))


def _outward(low: Floats, high: Floats) -> Interval:
    low, high = np.where(low == 0, 0.0, below(low)), np.where(high == 0, 0.0, above(high))
    return Interval(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high))
