"""The nearest way in: the branch to take at each `AnyOf` that a refused row fails.

A *way* is a set of demands that would, together, get a row accepted. It is held as an integer,
whose bit d stands for the demand d of the policy.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property, partial, reduce
from operator import and_, or_
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from recopt.explanations.reasons.demands import Demand, Surroundings
from recopt.explanations.reasons.reference import evaluation_of_data
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled, models_in
from recopt.problem.problem import Problem
from recopt.problem.query import Query
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import If
from recopt.spec.tiers import Tiers

# A policy can have exponentially many ways. Past this number, only the nearest are carried on.
MOST_WAYS = 256
_STRICT = ("<", ">")
_EVERY_VALUE = -1  # the set that has every bit


class Unmet(NamedTuple):
    """A quantity that a row must change: the demand that binds, and all of the way's on it.

    `is_conditional` and `tier` are as in a `Cause`.
    """

    binding: Demand
    demands: list[Demand]
    is_conditional: bool
    tier: str | None


class _Branching(NamedTuple):
    """All of `parts` must hold, if `needs_all`; otherwise one of them."""

    parts: list["_Part"]
    needs_all: bool


class _Guarded(NamedTuple):
    """An `If`: its `then` must hold, or else the `escape`, which is its guard negated."""

    then: "_Part"
    escape: "_Part"


_Part: TypeAlias = _Branching | _Guarded | int  # an integer is the number of a demand


def nearest_ways(
    problem: Problem, query: Query, can_change: Bools
) -> list[tuple[list[Unmet], Ints]]:
    """Group the refused rows by what they fail on their nearest way in, in the policy's order.

    `can_change` says by feature whether a row could leave the guard of an `If` by changing it.
    """
    policy = problem.compiled.cached(_PolicyTree, lambda: _PolicyTree(problem.compiled))
    misses = _DemandMisses(problem, policy, query)
    fails = np.column_stack([demand.fails(query.evaluation) for demand in policy.demands])
    patterns = np.packbits(fails, axis=1, bitorder="little")
    rows_failing = defaultdict(list)
    for row in np.flatnonzero(query.refused).tolist():
        rows_failing[patterns[row].tobytes()].append(row)
    fixed = policy.fixed_escapes(problem.compiled, can_change)
    rows_by_way: dict[tuple[int, tuple[int, ...], int], list[int]] = defaultdict(list)
    for pattern, rows in rows_failing.items():
        failing = int.from_bytes(pattern, "little")
        closed = fixed & failing
        search = _WaySearch(policy, misses, rows[0], failing)
        ways = search.ways(policy.root)
        binding = search.binding(ways[0])
        if len(ways) == 1 and _set_of(binding) == ways[0] & failing:  # there is nothing to choose
            rows_by_way[ways[0], tuple(binding), closed] += rows
            continue
        ways_depend_on_row = search.has_dropped_ways
        for row in rows:
            search = _WaySearch(policy, misses, row, failing)
            if ways_depend_on_row:
                ways = search.ways(policy.root)
            way = ways[0] if len(ways) == 1 else min(ways, key=search.distance)
            rows_by_way[way, tuple(search.binding(way)), closed].append(row)
    return [
        ([policy.unmet(d, way, closed) for d in binding], np.array(rows))
        for (way, binding, closed), rows in rows_by_way.items()
    ]


class _PolicyTree:
    """A policy as "and" and "or" over its `demands`.

    By demand, `alike` has the set of those on the same quantity, and `contrary` of those that no
    value meets together with it. `allowed` has the set of the values that meet it, among those
    that `_relate` tries for its quantity. `in_guards` is the set of demands that escape an `If`.
    """

    def __init__(self, compiled: Compiled) -> None:
        self.demands: list[Demand] = []
        self.tiers: dict[str, _Part] = {}
        self.root = self._part(compiled, compiled.policy, Surroundings())
        self.in_guards = _set_of(
            [d for d, demand in enumerate(self.demands) if demand.around.is_in_guard]
        )
        self.alike = [0] * len(self.demands)
        self.contrary = [0] * len(self.demands)
        self.allowed = [0] * len(self.demands)
        by_quantity: dict[Hashable, list[int]] = defaultdict(list)
        for d, demand in enumerate(self.demands):
            by_quantity[demand.restriction.quantity].append(d)
        for group in by_quantity.values():
            self._relate(group)

    def fixed_escapes(self, compiled: Compiled, can_change: Bools) -> int:
        """The comparisons in guards whose verdict no change can alter."""
        positions = compiled.space.schema.positions
        found = []
        for d in _members(self.in_guards):
            leaf = self.demands[d].leaf
            if isinstance(leaf, Accepts):
                continue
            if not any(can_change[positions[name]] for name in leaf.names):
                found.append(d)
        return _set_of(found)

    def unmet(self, binding: int, way: int, closed: int) -> Unmet:
        """`closed` is the set of the escapes that the rows can never meet."""
        demand, alike = self.demands[binding], self.alike[binding]
        in_way = list(_members(way & alike))
        stated = self.allowed[binding]
        if demand.restriction.limits[0][0] == "in":  # the list leaves out what the way forbids
            stated = reduce(and_, (self.allowed[d] for d in in_way)) or stated
        exceptions = self._admitted(self.root, alike, closed) & ~stated
        tier = demand.around.tier if exceptions else None
        if tier is not None and exceptions & self._admitted(self.tiers[tier], alike, closed):
            tier = None  # that tier has another branch, which does without the limit
        return Unmet(demand, [self.demands[d] for d in in_way], bool(exceptions), tier)

    def _admitted(self, part: _Part, alike: int, closed: int) -> int:
        """The values of one quantity with which `part` may hold. `alike` are the demands on it."""
        if isinstance(part, int):
            if alike >> part & 1:
                return self.allowed[part]
            return 0 if closed >> part & 1 else _EVERY_VALUE
        if isinstance(part, _Guarded):
            part = _Branching([part.then, part.escape], needs_all=False)
        by_part = (self._admitted(each, alike, closed) for each in part.parts)
        if part.needs_all:
            return reduce(and_, by_part, _EVERY_VALUE)
        return reduce(or_, by_part, 0)

    def _part(self, compiled: Compiled, condition: Condition, around: Surroundings) -> _Part:
        if condition.label is not None:
            around = around._replace(named=(*around.named, condition))
        if not condition.parts:
            return self._demand(compiled, around, condition, False)
        if isinstance(condition, Tiers):
            for tier, part in condition.by_name.items():
                self.tiers[tier] = self._part(
                    compiled, part, around._replace(title=None, tier=tier)
                )
            return _Branching(list(self.tiers.values()), needs_all=False)
        if not isinstance(condition, If):
            inside = around._replace(title=None)
            parts = [self._part(compiled, part, inside) for part in condition.parts]
            return _Branching(parts, isinstance(condition, AllOf))
        guard = condition.condition
        title = None if models_in(condition, ()) else around.title or condition.title
        inside = around._replace(guards=(*around.guards, guard), title=title)
        then = self._part(compiled, condition.then, inside)
        escape: _Part = guard.fold(
            partial(self._demand, compiled, around._replace(is_in_guard=True)),
            all_of=partial(_Branching, needs_all=True),
            any_of=partial(_Branching, needs_all=False),
            negated=True,
        )
        return _Guarded(then, escape)

    def _demand(self, compiled: Compiled, around: Surroundings, leaf: Any, negated: bool) -> _Part:
        self.demands.append(Demand.of(compiled, len(self.demands), leaf, negated, around))
        return len(self.demands) - 1

    def _relate(self, group: list[int]) -> None:
        """Fill in `alike`, `contrary` and `allowed` for the demands on one quantity."""
        constants = np.unique([each for d in group for each in self.demands[d].constants])
        # If any value meets two demands, then one at or next to a constant does.
        values = np.concatenate(
            [constants, *(np.nextafter(constants, to) for to in (-np.inf, np.inf))]
        )
        allowed = np.array([self.demands[d].allows(values) for d in group])
        alike = _set_of(group)
        for d, own in zip(group, allowed, strict=True):
            is_contrary = ~allowed[:, own].any(axis=1)
            self.alike[d] = alike
            self.allowed[d] = _set_of(np.flatnonzero(own).tolist())
            self.contrary[d] = _set_of(np.array(group)[is_contrary].tolist())


class _DemandMisses:
    """By how much the rows of a query miss each demand. `data` is scored only when it is needed."""

    def __init__(self, problem: Problem, policy: _PolicyTree, query: Query) -> None:
        self._problem = problem
        self._demands = policy.demands
        self._evaluation = query.evaluation

    @cached_property
    def excess(self) -> Floats:
        """Demands by rows, in the units of each quantity."""
        return np.array([demand.excess(self._evaluation) for demand in self._demands])

    @cached_property
    def share(self) -> Floats:
        """Demands by rows: the share of `data` that misses the demand by no more than the row."""
        pairs = zip(self._in_data, self.excess, strict=True)
        counts = [misses.searchsorted(own, side="right") for (misses, _), own in pairs]
        return np.array(counts) / len(self._problem.data)

    @cached_property
    def standardized(self) -> Floats:
        """Demands by rows: the excess in standard deviations, which settles ties in `share`."""
        return self.excess / np.array([spread for _, spread in self._in_data])[:, None]

    @cached_property
    def out_of_reach(self) -> int:
        """The comparisons under a model's guard that no row of `data` meets.

        Such an `If` is a way to write that the guard must not hold.
        """
        found = []
        for d, (demand, (misses, _)) in enumerate(zip(self._demands, self._in_data, strict=True)):
            is_guarded = any(models_in(guard, ()) for guard in demand.around.guards)
            is_never_met = len(misses) == len(self._problem.data)
            if is_guarded and is_never_met and not isinstance(demand.leaf, Accepts):
                found.append(d)
        return _set_of(found)

    @property
    def _in_data(self) -> list[tuple[Floats, float]]:
        """By demand: the sorted excess of the rows of `data` that fail it; the spread of all."""

        def measured(demand: Demand) -> tuple[Floats, float]:
            evaluation = evaluation_of_data(self._problem)
            excess = demand.excess(evaluation)
            known = excess[np.isfinite(excess)]
            spread = float(known.std()) if len(known) else 0.0
            return np.sort(excess[demand.fails(evaluation)]), spread or 1.0

        return self._problem.compiled.cached(
            _DemandMisses, lambda: list(map(measured, self._demands))
        )


class _WaySearch:
    """The ways in of one `row`, which fails the set of demands `failing`."""

    def __init__(self, policy: _PolicyTree, misses: _DemandMisses, row: int, failing: int) -> None:
        self.policy = policy
        self.misses = misses
        self.row = row
        self.failing = failing
        self.has_dropped_ways = False

    def ways(self, part: _Part) -> list[int]:
        """The ways to meet `part`, in the order in which its branches are written."""
        if isinstance(part, int):
            demand = self.policy.demands[part]
            is_segment = demand.around.is_in_guard and not isinstance(demand.leaf, Accepts)
            if is_segment and self.failing >> part & 1:
                return []  # to belong to a segment is no reason
            return [1 << part]
        if isinstance(part, _Guarded):
            escapes = self.ways(part.escape)
            if self._holds(escapes):
                return [0]  # it does not apply, so it asks for nothing
            ways = self.ways(part.then)
            return ways if self._holds(ways) else self._nearest(ways + escapes)
        by_part = [self.ways(each) for each in part.parts]
        if not part.needs_all:
            ways = [way for each in by_part for way in each]
            if self._holds(ways):
                return [0]  # it holds, so it asks for nothing
            return self._nearest(ways)
        ways = [0]
        # What is demanded in any case comes first, so that each branch is judged with it.
        for choices in sorted(by_part, key=len):
            ways = self._nearest([way | choice for way in ways for choice in choices])
        return ways

    def binding(self, way: int) -> list[int]:
        """For each quantity on which the row fails `way`, the demand that it misses most."""
        found = []
        left = way & self.failing
        while left:
            alike = self.policy.alike[next(_members(left))]
            failed = list(_members(left & alike))
            found.append(failed[0] if len(failed) == 1 else max(failed, key=self._strictness))
            left &= ~alike
        return found

    def distance(self, way: int) -> tuple[bool, int, int, float, float, int]:
        """What ways are sorted by, the nearest first.

        A way that cannot be taken comes last. Before it comes one that escapes an `If`, since the
        `then` is what applies to the row. The rest go by the count of failures, then by their size.
        """
        failed = self.binding(way)
        is_contradictory = any(self.policy.contrary[d] & way for d in _members(way))
        is_closed = is_contradictory or bool(way & self.failing & self.misses.out_of_reach)
        escapes = (way & self.failing & self.policy.in_guards).bit_count()
        share = sum(self.misses.share[d, self.row] for d in failed)
        standardized = sum(self.misses.standardized[d, self.row] for d in failed)
        strict = sum(self.policy.demands[d].restriction.limits[0][0] in _STRICT for d in failed)
        return is_closed, escapes, len(failed), share, standardized, strict

    def _holds(self, ways: list[int]) -> bool:
        return any(not way & self.failing for way in ways)

    def _nearest(self, ways: list[int]) -> list[int]:
        ways = list(dict.fromkeys(ways))
        if len(ways) <= MOST_WAYS:
            return ways
        self.has_dropped_ways = True
        return sorted(ways, key=self.distance)[:MOST_WAYS]

    def _strictness(self, d: int) -> tuple[bool, float, float, bool, int]:
        """Largest for the one that binds, among failed demands on one quantity.

        A list of allowed values binds before any other limit. Where the value is missing, every
        excess is infinite, and the limits themselves are compared. Of equal limits, the one under
        the fewest guards binds: an `If` that repeats a cut-off must not narrow its reference rows.
        """
        demand = self.policy.demands[d]
        sense, limit = demand.restriction.limits[0]
        tightness = 0.0
        if sense in (">=", ">"):
            tightness = limit
        elif sense in ("<=", "<"):
            tightness = -limit
        excess = self.misses.excess[d, self.row]
        guard_count = len(demand.around.guards)
        return sense in ("in", "=="), excess, tightness, sense in _STRICT, -guard_count


def _set_of(demands: list[int]) -> int:
    return sum(1 << d for d in demands)


def _members(demands: int) -> Iterator[int]:
    """The numbers in a set of demands, rising."""
    while demands:
        lowest = demands & -demands
        yield lowest.bit_length() - 1
        demands ^= lowest
