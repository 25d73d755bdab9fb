"""Where the members of a box start and end, and how far linear rules can swing over them."""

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
from recopt.spec.conditions import AllOf
from recopt.spec.expressions import Expression, FeatureComparison, If
from recopt.tolerances import ROUNDING

# A sum of one function of each feature, straight along each segment; from old and new rows.
Sum: TypeAlias = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class FeatureMap:
    """One feature's moves, as segments by their two ends.

    Those who start between the ends of `old` end in proportion between those of `new`.
    """

    feature: Feature
    old: Floats
    new: Floats

    @classmethod
    def at_rest(cls, values: Values) -> "FeatureMap":
        stuck = values.stuck.listed
        ends = np.column_stack([np.append(end, stuck) for end in values.free.segments()])
        return cls(values.feature, ends, ends)

    @cached_property
    def moves(self) -> bool:
        return bool(differs(self.old, self.new).any())

    @cached_property
    def image(self) -> Values:
        return Values.of(self.feature, self.new.min(axis=1), self.new.max(axis=1))

    def __add__(self, other: "FeatureMap") -> "FeatureMap":
        ends = np.vstack([self.old, other.old]), np.vstack([self.new, other.new])
        return FeatureMap(self.feature, *ends)

    def take(self, at: Any) -> "FeatureMap":
        return FeatureMap(self.feature, self.old[at], self.new[at])

    def origin_of(self, value: float) -> float:
        """The farthest start that leads to `value`, or near it."""
        if np.isnan(value) or np.isnan(self.old).all():
            return np.nan
        old, new = (ends[~np.isnan(self.old[:, 0])] for ends in (self.old, self.new))
        reached = np.clip(value, new[:, 0], new[:, 1])
        shifted = np.clip(reached - (new[:, 0] - old[:, 0]), old[:, 0], old[:, 1])
        starts = np.where(new[:, 0] < new[:, 1], shifted, old[:, 0])
        starts = np.where((new[:, 0] == new[:, 1]) & (reached <= old[:, 0]), old[:, 1], starts)
        return float(starts[np.lexsort([-np.abs(starts - value), np.abs(reached - value)])[0]])


class BoxMap:
    """The `courses` of all features. `extreme` has, by feature, where the last `span` peaked."""

    def __init__(self, schema: Schema, courses: Sequence[FeatureMap]) -> None:
        self.schema, self.courses = schema, courses
        self.extreme: dict[int, float] = {}

    @classmethod
    def at_rest(cls, schema: Schema, box: Box) -> "BoxMap":
        return cls(schema, [FeatureMap.at_rest(each) for each in box])

    def before(self) -> "BoxMap":
        return BoxMap(self.schema, [FeatureMap(c.feature, c.old, c.old) for c in self.courses])

    def without(
        self, features: Iterable[int], is_left_out: Callable[[Feature, Floats], Bools]
    ) -> "BoxMap | None":
        """Without the segments of `features` that start at such a value; None if nobody is left."""
        courses = list(self.courses)
        for i in features:
            own = courses[i]
            courses[i] = own.take(~is_left_out(own.feature, own.old).all(axis=1))
            if len(courses[i].old) == 0:
                return None
        return BoxMap(self.schema, courses)

    def any_moves(self, features: Iterable[int]) -> bool:
        return any(self.courses[i].moves for i in features)

    def span(self, function: Sum, features: Iterable[int]) -> tuple[float, float]:
        """Its least and its most. It reads only `features`, which must have no gaps."""
        features = sorted(set(features))
        ends = {
            i: np.array([self.courses[i].old.ravel(), self.courses[i].new.ravel()])
            for i in features
        }
        corners = np.zeros((2, 2, len(self.schema)))  # old or new, by least or most
        for i in features:
            corners[..., i] = ends[i][:, :1]
        base = corners[:, :1].copy()
        for i in features:
            trials = np.repeat(base, ends[i].shape[1], axis=1)
            trials[..., i] = ends[i]
            values = function(*trials) + np.zeros(trials.shape[1])
            corners[..., i] = ends[i][:, [values.argmin(), values.argmax()]]
        low, high = function(*corners) + np.zeros(2)
        self.extreme = {i: corners[0, int(high > 0), i] for i in features}
        return float(low), float(high)

    def row_span(self, row: LinearRow) -> tuple[float, float]:
        return self.span(lambda old, new: row.value(old, new)[0], read_by(row))

    def tolerances(self, row: LinearRow) -> tuple[float, float]:
        """Two ends around what any member may miss a row by."""
        largest = np.zeros((2, len(self.schema)))
        for i in read_by(row):
            largest[1, i] = np.nanmax(np.abs(self.courses[i].old))
        least, most = row.tolerance(largest)
        return least / 2, most * 2

    def row_truths(self, row: LinearRow) -> set[bool]:
        """Holds what the row, with its tolerance, is for any member."""
        (low, high), (least, most) = self.row_span(row), self.tolerances(row)
        may_hold = low <= most and (high >= -most or not row.is_equality)
        may_fail = high > least or (low < -least and row.is_equality)
        return _truths(may_hold, may_fail)

    def truths(self, condition: Condition) -> set[bool]:
        """Likewise for an exact condition that names no model."""
        if isinstance(condition, FeatureComparison):
            return self._comparison_truths(condition)
        parts = [self.truths(part) for part in condition.parts]
        if isinstance(condition, If):
            parts[0] = {not each for each in parts[0]}
        decisive = not isinstance(condition, AllOf)
        may_decide = any(decisive in part for part in parts)
        may_not = all((not decisive) in part for part in parts)
        return _truths(may_decide, may_not) if decisive else _truths(may_not, may_decide)

    def is_no_worse(self, comparison: FeatureComparison) -> bool:
        """Whether each term of a strict comparison over `new` stays, or moves the way it asks."""
        if comparison.sense not in ("<", ">") or reads_old(comparison):
            return False
        row = linear_row(self.schema, comparison)
        changes = (
            term.at(own.new) - term.at(own.old)
            for term in row.terms
            for own in [self.courses[term.feature]]
        )
        return all((change <= 0).all() for change in changes)

    def _comparison_truths(self, comparison: FeatureComparison) -> set[bool]:
        read = positions(self.schema, comparison)
        has_missing = any(np.isnan(self.courses[i].old + self.courses[i].new).any() for i in read)
        if any(self.courses[i].feature.formula for i in read) and has_missing:
            return {True, False}  # it may be missing at one end only
        if (present := self.without(read, is_missing)) is None:
            return {False}

        def lead(old: Floats, new: Floats) -> Floats:
            left, right = sides(self.schema, comparison, old, new)
            return left if comparison.sense == "in" else left - right

        low, high = present.span(lead, read)
        self.extreme, noise = present.extreme, present._noise(comparison)
        low, high = low - noise, high + noise
        wanted: Any = 0.0
        if comparison.sense == "in":
            wanted = sides(self.schema, comparison, *np.zeros((2, 1, len(self.schema))))[1]
        may_meet = bool(np.any((low <= np.asarray(wanted)) & (np.asarray(wanted) <= high)))
        may_differ = low < high or not may_meet
        may_hold, may_fail = {
            "<=": (low <= 0, high > 0),
            "<": (low < 0, high >= 0),
            ">=": (high >= 0, low < 0),
            ">": (high > 0, low <= 0),
            "!=": (may_differ, may_meet),
        }.get(comparison.sense, (may_meet, may_differ))
        return _truths(may_hold, may_fail or has_missing)

    def _noise(self, comparison: FeatureComparison) -> float:
        """Along a shift of real numbers, rounding may go further than it does at the ends."""
        both = (
            each for each in (comparison.left, comparison.right) if isinstance(each, Expression)
        )
        size, is_shifted = 0.0, False
        for term in (term for side in both for term in side.terms):
            own = self.courses[self.schema.positions[term.name]]
            size += abs(term.coefficient) * np.abs([own.old, own.new]).max()
            is_wide = (own.new[:, 0] < own.new[:, 1]) & (own.old != own.new).any(axis=1)
            is_shifted |= own.feature.kind is Kind.REAL and is_wide.any()
        return ROUNDING * size * is_shifted


def is_missing(_: Feature, values: Floats) -> Bools:
    return np.isnan(values)


def reads_old(comparison: FeatureComparison) -> bool:
    return any(term.when != "new" for term in terms(comparison))


def read_by(*rows: LinearRow | None) -> list[int]:
    return sorted({term.feature for row in rows if row is not None for term in row.terms})


def positions(schema: Schema, condition: Condition) -> list[int]:
    return sorted({schema.positions[name] for name in condition.names})


def _truths(may_hold: bool, may_fail: bool) -> set[bool]:
    return {truth for truth, may in ((True, may_hold), (False, may_fail)) if may}
