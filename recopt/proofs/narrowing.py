"""Splits of which one side is refuted at once, by a comparison or by the cost.

The checker knows nothing of propagation, so a proof writes it in this form.
"""

import math
import struct
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any

from recopt.proofs import check

# The share of a range that must go for a split to be worth its steps. A price on the cost does
# most of what narrowing by a summed cost would do.
_LEAST_SHARE, _LEAST_SHARE_BY_SUMS = 0.02, 0.75
_EXACT_WHOLES = 2.0**52


def variables_of(expression: check.Expression) -> set[int]:
    if not isinstance(expression, tuple):
        return set()
    if expression[0] == "variable":
        return {expression[1]}
    return variables_of(expression[1]) | variables_of(expression[2])


class BoxedComparison:
    """What follows from a comparison in one box, each part worked out when first needed."""

    def __init__(self, less: check.Less, variables: list[int], case: check.Case) -> None:
        self._less, self._box, self._domains = less, case.box, case.row.domains
        self.free = [i for i in variables if case.box[i][0] < case.box[i][1]]
        self.may_hold = less.may_hold(case.box)

    @cached_property
    def may_fail(self) -> bool:
        less = self._less
        return check.Less(less.right, less.left, not less.is_strict).may_hold(self._box)

    @cached_property
    def line(self) -> tuple[dict[int, float], float] | None:
        """The slopes and the constant of a line above right less left. None if it is unbounded."""
        try:
            slopes, middle, radius = self.exact_line(self._box)
            return {i: float(slope) for i, slope in slopes.items()}, float(middle + radius)
        except (check.Failure, OverflowError):
            return None

    def exact_line(self, box: list[check.Range]) -> check.Line:
        left, right = check.line(self._less.left, box), check.line(self._less.right, box)
        return check.added(1, right, -1, left, Fraction(0), Fraction(0))

    @cached_property
    def narrowing(self) -> list[Any] | None:
        if not self.may_fail:
            return None
        share = _LEAST_SHARE if len(self.free) > 1 else 0.0
        for i in self.free:
            low, high = self._box[i]
            for near, far in ((low, high), (high, low)):
                if step := _cut_off(i, near, far, self._domains[i], share, self._fails_in):
                    return step
        return None

    def _fails_in(self, i: int, values: check.Range) -> bool:
        box = list(self._box)
        box[i] = values
        return not self._less.may_hold(box)


class ComparisonCache:
    """Most splits leave most comparisons' variables alone."""

    def __init__(self) -> None:
        self._variables: dict[check.Less, list[int]] = {}
        self._known: dict[Any, BoxedComparison] = {}

    def within(self, less: check.Less, case: check.Case) -> BoxedComparison:
        if less not in self._variables:
            self._variables[less] = sorted(variables_of(less.left) | variables_of(less.right))
        variables = self._variables[less]
        key = less, *[case.box[i] for i in variables]
        if key not in self._known:
            self._known[key] = BoxedComparison(less, variables, case)
        return self._known[key]


def narrowing_by_cost(case: check.Case, variables: set[int]) -> list[Any] | None:
    """A split where the cost runs out on one of the variables."""
    row = case.row
    if row.limit == math.inf:
        return None

    def is_too_costly(i: int, values: check.Range) -> bool:
        return not case.may_afford({i: values})

    share = _LEAST_SHARE_BY_SUMS if any(row.statement.are_sums) else 0.0
    for i in sorted(variables):
        low, high = case.box[i]
        cheapest = min(max(row.old[i], low), high)
        for far in (low, high):
            if step := _cut_off(i, cheapest, far, row.domains[i], share, is_too_costly):
                return step
    return None


def _cut_off(
    i: int,
    near: float,
    far: float,
    domain: check.Domain,
    share: float,
    is_refuted: Callable[[int, check.Range], bool],
) -> list[Any] | None:
    """The split that cuts the most off the `far` end, if that is `share` of the way to `near`."""

    def is_refuted_from(value: float) -> bool:
        return is_refuted(i, (min(value, far), max(value, far)))

    if near == far:
        return None
    kept, lost = near, far + share * (near - far)
    if lost == near or not is_refuted_from(lost):
        return None
    while (middle := _between(kept, lost, domain.is_whole)) is not None:
        if is_refuted_from(middle):
            lost = middle
        else:
            kept = middle
    return ["split", i, lost if far > near else math.nextafter(lost, math.inf)]


def _between(first: float, second: float, is_whole: bool) -> float | None:
    """A value that halves the whole numbers or the doubles between two others; None if none is."""
    low, high = min(first, second), max(first, second)
    if is_whole and max(-low, high) < _EXACT_WHOLES:
        middle = float((math.floor(low) + math.ceil(high)) // 2)
    else:
        # This is `numerics.halfway`, which on single numbers is too slow for the caller's loop.
        rank = (_rank(low) + _rank(high)) // 2
        middle = math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)
    return middle if low < middle < high else None


def _rank(value: float) -> int:
    """How many doubles lie between 0 and a value, with its sign."""
    count = struct.unpack("q", struct.pack("d", abs(value)))[0]
    return count if value > 0 else -count
