"""A policy as plain Python over the models' own predictions.

A *point* maps each feature to a number, and a *table* maps each to an array.
"""

import itertools
import operator
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

SENSES = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
OPPOSITES = {"<=": ">", "<": ">=", ">=": "<", ">": "<="}


def table_of(points):
    return {name: np.array([point[name] for point in points]) for name in points[0]}


class Model:
    """A fitted model, whose scores are remembered.

    `predict` gives the scores of a DataFrame. `shapley(references)` gives a function from a point
    to {feature: its Shapley value in the raw score}.
    """

    def __init__(self, columns, predict, shapley):
        self.columns, self.predict, self.shapley = list(columns), predict, shapley
        self._known = {}

    def scores(self, table):
        columns = [np.atleast_1d(table[name]).tolist() for name in self.columns]
        keys = list(zip(*columns, strict=True))
        unknown = list({key for key in keys if key not in self._known})
        if unknown:
            scores = self.predict(pd.DataFrame(unknown, columns=self.columns))
            self._known.update(zip(unknown, np.asarray(scores, dtype=float), strict=True))
        return np.array([self._known[key] for key in keys])


@dataclass(frozen=True)
class Limit:
    """A limit on a feature, whose name is the `subject`, or a cut-off on a `Model`.

    Within a way in, it knows the `guards` that it stands under, and whether it `escapes` one.
    """

    subject: str | Model
    sense: str
    value: float
    guards: tuple = ()
    escapes: bool = False

    @property
    def is_cutoff(self):
        return isinstance(self.subject, Model)

    @property
    def is_upper(self):
        return self.sense in ("<=", "<")

    @property
    def strictness(self):
        """Of two limits on the same side of one subject, the larger is harder to meet."""
        return -self.value if self.is_upper else self.value, self.sense in ("<", ">")

    def holds(self, table):
        if self.is_cutoff:
            values = self.subject.scores(table)
        else:
            values = np.atleast_1d(table[self.subject])
        return SENSES[self.sense](values, self.value)

    def ways(self, point):
        if self.escapes and not self.is_cutoff and not self.holds(point)[0]:
            return []  # to belong to a segment is no reason
        return [(self,)]

    def negated(self):
        return Limit(self.subject, OPPOSITES[self.sense], self.value, escapes=True)

    def leaves(self):
        return [self]


@dataclass(frozen=True)
class All:
    parts: tuple

    def holds(self, table):
        return np.logical_and.reduce([part.holds(table) for part in self.parts])

    def ways(self, point):
        choices = itertools.product(*(part.ways(point) for part in self.parts))
        return [tuple(itertools.chain(*choice)) for choice in choices]

    def negated(self):
        return Either(tuple(part.negated() for part in self.parts))

    def leaves(self):
        return [leaf for part in self.parts for leaf in part.leaves()]


@dataclass(frozen=True)
class Either:
    """Holds if any part does. With `tiers`, the parts are those tiers, best first."""

    parts: tuple
    tiers: tuple = ()

    def holds(self, table):
        return np.logical_or.reduce([part.holds(table) for part in self.parts])

    def ways(self, point):
        """A way in is a tuple of limits. A part that holds stands in nobody's way."""
        if self.holds(point)[0]:
            return [()]
        return [way for part in self.parts for way in part.ways(point)]

    def negated(self):
        return All(tuple(part.negated() for part in self.parts))

    def leaves(self):
        return [leaf for part in self.parts for leaf in part.leaves()]


@dataclass(frozen=True)
class When:
    guard: object
    then: object

    def holds(self, table):
        return ~self.guard.holds(table) | self.then.holds(table)

    def ways(self, point):
        if self.holds(point)[0]:
            return [()]
        meeting = [
            tuple(replace(limit, guards=(self.guard, *limit.guards)) for limit in way)
            for way in self.then.ways(point)
        ]
        return meeting + self.guard.negated().ways(point)

    def negated(self):
        return All((self.guard.negated().negated(), self.then.negated()))

    def leaves(self):
        return self.guard.leaves() + self.then.leaves()


def tiers_in(condition):
    """The `Either` that has tiers, or None."""
    if isinstance(condition, Limit):
        return None
    if isinstance(condition, When):
        return tiers_in(condition.then)
    if isinstance(condition, Either) and condition.tiers:
        return condition
    return next(filter(None, map(tiers_in, condition.parts)), None)


def at_tier(condition, tier):
    """The policy without the tiers that are worse than `tier`."""
    if tier is None or isinstance(condition, Limit):
        return condition
    if isinstance(condition, When):
        return When(condition.guard, at_tier(condition.then, tier))
    if isinstance(condition, Either) and condition.tiers:
        count = condition.tiers.index(tier) + 1
        return Either(condition.parts[:count], condition.tiers[:count])
    return type(condition)(tuple(at_tier(part, tier) for part in condition.parts))


def best_tier(policy, point):
    """None for a refused point, and under a policy without tiers."""
    tiers = tiers_in(policy)
    if tiers is None:
        return None
    return next((tier for tier in tiers.tiers if at_tier(policy, tier).holds(point)[0]), None)


def requires(condition, limit):
    """Whether every branch of the condition states `limit`, or a stricter one, under no guard."""
    if isinstance(condition, Limit):
        is_alike = (condition.subject, condition.is_upper) == (limit.subject, limit.is_upper)
        return is_alike and condition.strictness >= limit.strictness
    if isinstance(condition, When):
        return False
    by_part = [requires(part, limit) for part in condition.parts]
    return any(by_part) if isinstance(condition, All) else all(by_part)


def binding_failures(way, point):
    """Of the limits that the point fails in one way, the strictest on each side of each subject.

    Of equal ones, it is the first of those under the fewest guards.
    """
    failed = defaultdict(list)
    for limit in way:
        if not limit.holds(point)[0]:
            failed[limit.subject, limit.is_upper].append(limit)
    return {
        side: max(limits, key=lambda limit: (limit.strictness, -len(limit.guards)))
        for side, limits in failed.items()
    }


def is_contradictory(way):
    """Whether two of its limits leave no value between them."""
    for low, high in itertools.permutations(way, 2):
        if low.subject == high.subject and high.is_upper and not low.is_upper:
            middle = (low.value + high.value) / 2
            if not (
                SENSES[low.sense](middle, low.value) and SENSES[high.sense](middle, high.value)
            ):
                return True
    return False


def is_out_of_reach(limit, point, data):
    """Whether it is a limit under a model's guard that neither the point nor anyone else meets."""
    is_guarded = any(leaf.is_cutoff for guard in limit.guards for leaf in guard.leaves())
    if limit.is_cutoff or not is_guarded:
        return False
    return not (limit.holds(point)[0] or limit.holds(data).any())


def nearest_ways(policy, point, data):
    """The binding failures of each way in that no other is nearer than.

    Ways that cannot be taken come last, and before them those that escape a guard. Then a way is
    nearer if it has fewer failures, or fails on the same subjects by less. Misses on different
    subjects have no common scale, so the referee lets a letter choose among those.
    """
    ranked = []
    for way in policy.ways(point):
        failed = binding_failures(way, point)
        is_closed = is_contradictory(way) or any(is_out_of_reach(each, point, data) for each in way)
        escapes = sum(limit.escapes and not limit.holds(point)[0] for limit in way)
        ranked.append(((is_closed, escapes, len({subject for subject, _ in failed})), failed))
    best = min(rank for rank, _ in ranked)
    failures = [failed for rank, failed in ranked if rank == best]

    def is_nearer(one, other):
        if one.keys() != other.keys():
            return False
        pairs = [(one[key].strictness, other[key].strictness) for key in one]
        return all(a <= b for a, b in pairs) and any(a < b for a, b in pairs)

    nearest = [one for one in failures if not any(is_nearer(other, one) for other in failures)]
    return [list(failed.values()) for failed in nearest]
