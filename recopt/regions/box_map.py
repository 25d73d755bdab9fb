"""Where the applicants of a box start and end, and what linear rules can come to over them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from recopt.data.features import Feature, Kind
from recopt.data.schema import Schema
from recopt.numerics import Bools, Floats, differs
from recopt.space.compile_joint import linear_row
from recopt.space.conditions import sides, terms
from recopt.space.joint import LinearRow
from recopt.space.values import Box, Values
from recopt.spec.base import Condition
from recopt.spec.expressions import Expression, FeatureComparison
from recopt.tolerances import ROUNDING

# From old and new rows to a sum of one function of each feature, straight along each segment.
SeparableFunction: TypeAlias = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class FeatureMap:
    """Where one feature goes from each of its old values, as a list of segments.

    `old` and `new` are segments by their two ends. An applicant who starts between the ends of
    ``old[k]`` lands between those of ``new[k]``, in proportion.
    """

    feature: Feature
    old: Floats
    new: Floats

    @classmethod
    def at_rest(cls, values: Values) -> "FeatureMap":
        """The map under which each of `values` stays as it is."""
        stuck = values.stuck.listed
        lows, highs = values.free.segments()
        ends = np.column_stack([np.append(lows, stuck), np.append(highs, stuck)])
        return cls(values.feature, ends, ends)

    @cached_property
    def moves(self) -> bool:
        return bool(differs(self.old, self.new).any())

    @cached_property
    def image(self) -> Values:
        """The set of all new values."""
        return Values.of(self.feature, self.new.min(axis=1), self.new.max(axis=1))

    def __add__(self, other: "FeatureMap") -> "FeatureMap":
        """The segments of both."""
        old = np.vstack([self.old, other.old])
        new = np.vstack([self.new, other.new])
        return FeatureMap(self.feature, old, new)

    def take(self, segments: Any) -> "FeatureMap":
        return FeatureMap(self.feature, self.old[segments], self.new[segments])

    def origin_of(self, value: float) -> float:
        """The old value that lands nearest to `value`; of several, the one farthest from it."""
        if np.isnan(value) or np.isnan(self.old).all():
            return np.nan
        present = self.take(~np.isnan(self.old[:, 0]))
        old_low, old_high = present.old.T
        new_low, new_high = present.new.T
        landings = np.clip(value, new_low, new_high)
        # A segment is either shifted as a whole, or gathered at one value.
        shifted_back = np.clip(landings - (new_low - old_low), old_low, old_high)
        starts = np.where(new_low < new_high, shifted_back, old_low)
        is_gathered_downward = (new_low == new_high) & (landings <= old_low)
        starts = np.where(is_gathered_downward, old_high, starts)
        order = np.lexsort([-np.abs(starts - value), np.abs(landings - value)])
        return float(starts[order[0]])


class BoxMap:
    """A `FeatureMap` for each feature, and so an action for each applicant of a box.

    Attributes
    ----------
    extreme
        By feature, the old value at which the function of the last `span` is highest; or lowest,
        if it is never positive. That applicant is the likeliest to break the rule in question.
    """

    def __init__(self, schema: Schema, maps: Sequence[FeatureMap]) -> None:
        self.schema = schema
        self.maps = maps
        self.extreme: dict[int, float] = {}

    @classmethod
    def at_rest(cls, schema: Schema, box: Box) -> "BoxMap":
        return cls(schema, [FeatureMap.at_rest(values) for values in box])

    def before(self) -> "BoxMap":
        """The same applicants, doing nothing."""
        resting = [FeatureMap(each.feature, each.old, each.old) for each in self.maps]
        return BoxMap(self.schema, resting)

    def without(
        self, features: Iterable[int], is_left_out: Callable[[Feature, Floats], Bools]
    ) -> "BoxMap | None":
        """Drop the segments of `features` whose old values are left out; None if nobody remains."""
        maps = list(self.maps)
        for i in features:
            is_dropped = is_left_out(maps[i].feature, maps[i].old).all(axis=1)
            if is_dropped.all():
                return None
            maps[i] = maps[i].take(~is_dropped)
        return BoxMap(self.schema, maps)

    def any_moves(self, features: Iterable[int]) -> bool:
        return any(self.maps[i].moves for i in features)

    def span(self, function: SeparableFunction, features: Iterable[int]) -> tuple[float, float]:
        """The least and the most that `function` is for any applicant. It also sets `extreme`.

        The function reads only `features`, which must have no missing value. Since it is a sum,
        each feature's best and worst end can be found with the others held still.
        """
        features = sorted(set(features))
        # By feature: old or new, by the ends of all segments.
        ends = {i: np.array([self.maps[i].old.ravel(), self.maps[i].new.ravel()]) for i in features}
        corners = np.zeros((2, 2, len(self.schema)))  # old or new, by least or most, by feature
        for i in features:
            corners[..., i] = ends[i][:, :1]
        held_still = corners[:, :1].copy()
        for i in features:
            count = ends[i].shape[1]
            trials = np.repeat(held_still, count, axis=1)
            trials[..., i] = ends[i]
            values = np.broadcast_to(function(trials[0], trials[1]), count)
            corners[..., i] = ends[i][:, [values.argmin(), values.argmax()]]
        low, high = np.broadcast_to(function(corners[0], corners[1]), 2)
        extreme_row = corners[0, 1] if high > 0 else corners[0, 0]
        self.extreme = {i: extreme_row[i] for i in features}
        return float(low), float(high)

    def row_span(self, row: LinearRow) -> tuple[float, float]:
        """The least and the most that the left side of a linear row is."""
        return self.span(lambda old, new: row.value(old, new)[0], read_by(row))

    def tolerances(self, row: LinearRow) -> tuple[float, float]:
        """A lower and an upper bound on the row's tolerance, which differs by applicant."""
        sizes = np.zeros((2, len(self.schema)))  # a row of zeros, and one of the largest values
        for i in read_by(row):
            sizes[1, i] = np.nanmax(np.abs(self.maps[i].old))
        least, most = row.tolerance(sizes)
        return least / 2, most * 2

    def row_truths(self, row: LinearRow) -> set[bool]:
        """The truth values that a linear row, with its tolerance, may have for an applicant."""
        low, high = self.row_span(row)
        least_tolerance, most_tolerance = self.tolerances(row)
        may_hold = low <= most_tolerance
        may_fail = high > least_tolerance
        if row.is_equality:
            may_hold = may_hold and high >= -most_tolerance
            may_fail = may_fail or low < -least_tolerance
        return _truths(may_hold, may_fail)

    def truths(self, condition: Condition) -> set[bool]:
        """The truth values that an exact condition, which names no model, may have."""

        def of_leaf(comparison: FeatureComparison, negated: bool) -> set[bool]:
            truths = self._comparison_truths(comparison)
            return {not truth for truth in truths} if negated else truths

        return condition.fold(of_leaf, _truths_of_all, _truths_of_any)

    def is_no_worse(self, comparison: FeatureComparison) -> bool:
        """Whether each term of a strict comparison of new values stays, or moves in its favour."""
        if comparison.sense not in ("<", ">") or reads_old(comparison):
            return False
        for term in linear_row(self.schema, comparison).terms:
            feature_map = self.maps[term.feature]
            change = term.at(feature_map.new) - term.at(feature_map.old)
            if not (change <= 0).all():
                return False
        return True

    def _comparison_truths(self, comparison: FeatureComparison) -> set[bool]:
        read = features_in(self.schema, comparison)
        has_missing = any(np.isnan(self.maps[i].old + self.maps[i].new).any() for i in read)
        if has_missing and any(self.maps[i].feature.formula for i in read):
            return {True, False}  # a derived feature may be missing at one end of a move only
        present = self.without(read, is_missing)
        if present is None:
            return {False}

        def difference(old: Floats, new: Floats) -> Floats:
            left, right = sides(self.schema, comparison, old, new)
            return left if comparison.sense == "in" else left - right

        low, high = present.span(difference, read)
        self.extreme = present.extreme
        noise = present._rounding_noise(comparison)
        low, high = low - noise, high + noise
        targets = np.zeros(1)
        if comparison.sense == "in":
            any_row = np.zeros((1, len(self.schema)))
            targets = np.asarray(sides(self.schema, comparison, any_row, any_row)[1])
        may_equal = bool(np.any((low <= targets) & (targets <= high)))
        may_differ = low < high or not may_equal
        may_hold, may_fail = {
            "<=": (low <= 0, high > 0),
            "<": (low < 0, high >= 0),
            ">=": (high >= 0, low < 0),
            ">": (high > 0, low <= 0),
            "!=": (may_differ, may_equal),
            "==": (may_equal, may_differ),
            "in": (may_equal, may_differ),
        }[comparison.sense]
        return _truths(may_hold, may_fail or has_missing)

    def _rounding_noise(self, comparison: FeatureComparison) -> float:
        """How far rounding may carry the comparison beyond what it is at the segments' ends.

        That happens only inside a segment of real numbers that is shifted.
        """
        size = 0.0
        has_real_shift = False
        for side in (comparison.left, comparison.right):
            if not isinstance(side, Expression):
                continue
            for term in side.terms:
                feature_map = self.maps[self.schema.positions[term.name]]
                old, new = feature_map.old, feature_map.new
                size += abs(term.coefficient) * np.abs([old, new]).max()
                is_shifted = (new[:, 0] < new[:, 1]) & (old != new).any(axis=1)
                if feature_map.feature.kind is Kind.REAL and is_shifted.any():
                    has_real_shift = True
        return ROUNDING * size if has_real_shift else 0.0


def is_missing(_: Feature, values: Floats) -> Bools:
    return np.isnan(values)


def reads_old(comparison: FeatureComparison) -> bool:
    """Whether a comparison reads an old value, or a change."""
    return any(term.when != "new" for term in terms(comparison))


def read_by(*rows: LinearRow | None) -> list[int]:
    """The features that some linear rows read."""
    return sorted({term.feature for row in rows if row is not None for term in row.terms})


def features_in(schema: Schema, condition: Condition) -> list[int]:
    """The features that a condition names."""
    return sorted({schema.positions[name] for name in condition.names})


def _truths_of_all(parts: list[set[bool]]) -> set[bool]:
    return _truths(all(True in part for part in parts), any(False in part for part in parts))


def _truths_of_any(parts: list[set[bool]]) -> set[bool]:
    return _truths(any(True in part for part in parts), all(False in part for part in parts))


def _truths(may_hold: bool, may_fail: bool) -> set[bool]:
    truths = set()
    if may_hold:
        truths.add(True)
    if may_fail:
        truths.add(False)
    return truths
