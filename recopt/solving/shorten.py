"""Take the needless length out of verified actions.

A change has needless length if its next value back toward the old one is allowed, accepted and no
dearer. Then bisection finds a value that works and whose next one back does not. On a continuum,
the next value is a millionth of the feature's scale away.
"""

from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from recopt.backends.base import Task
from recopt.data.features import Kind
from recopt.numerics import Bools, Floats, Ints, above, below, differs
from recopt.solving.foresight import foreseen
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Ensure

COST_NOISE = 1e-12
BOUND_SHARE = 1e-9
_RESOLUTION = 1e-6
_MOST_ROUNDS = 1_000


@dataclass(frozen=True)
class _Retreats:
    """Each takes back a part of one feature's change, in the action `points` for the row `owner`.

    The followers of that feature follow it, unless they are `held` where they are.
    """

    owner: Ints
    feature: Ints
    held: Bools
    points: Floats

    def take(self, at: Ints | Bools) -> "_Retreats":
        return _Retreats(self.owner[at], self.feature[at], self.held[at], self.points[at])

    @property
    def values(self) -> Floats:
        return self.points[np.arange(len(self.owner)), self.feature]


def shortened(task: Task, points: Floats, rows: Ints, cost: Floats, deadline: float) -> Floats:
    """`points`, with no needless length in `rows`. The verifier has yet to confirm them.

    At the `deadline`, by `perf_counter`, they are returned as short as they have become.
    """
    shortener, points = _Shortener(task, cost.copy()), points.copy()
    for _ in range(_MOST_ROUNDS):
        if perf_counter() > deadline:
            break
        retreats = shortener.open_retreats(points, rows)
        if len(rows := retreats.owner) == 0:
            break
        points[rows] = shortener.farthest(retreats, deadline)
        shortener.cost[rows] = task.compiled.space.cost(task.rows[rows], points[rows])
    return points


def least_strides(space: Space) -> Floats:
    """By feature, how near the next value back may be, if not the old one; inf if unordered."""

    def stride(domain: Domain) -> float:
        if not domain.feature.is_ordered:
            return np.inf
        if domain.is_listed:
            return float(domain.feature.kind is not Kind.REAL)
        return domain.spacing or _RESOLUTION * domain.feature.scale

    return np.array([stride(domain) for domain in space.value_domains])


class _Shortener:
    def __init__(self, task: Task, cost: Floats) -> None:
        self.task, self.space, self.cost = task, task.compiled.space, cost
        compiled_models = task.compiled.models
        self.forests = [
            compiled_model.forest
            for compiled_model in compiled_models
            if compiled_model.forest is not None
        ]
        self.only_trees = len(self.forests) == len(compiled_models)

    def open_retreats(self, points: Floats, rows: Ints) -> _Retreats:
        """For each row that has one, a change whose next value back works."""
        space, links = self.space, self.space.links
        acts = np.array([each.acts and each.feature.is_ordered for each in space.domains])
        old, new = self.task.rows[rows], points[rows]
        # To hold back a feature that only follows would be a needless change, and be undone again.
        place, feature = np.nonzero(differs(old, new) & (links.own_actions(old, new) != 0) & acts)
        again = np.flatnonzero(np.isin(feature, list(links.features)))
        held = np.arange(len(place) + len(again)) >= len(place)
        owner, feature = rows[np.append(place, place[again])], np.append(feature, feature[again])
        retreats = _Retreats(owner, feature, held, points[owner])
        retreats = retreats.take(self._works(retreats, self._back(retreats, retreats.values)))
        # A little slack should go to a value that has many digits anyway, not to a round one.
        is_round = np.round(retreats.values, 6) == retreats.values
        order = np.lexsort((is_round, retreats.owner))
        return retreats.take(order[np.unique(retreats.owner[order], return_index=True)[1]])

    def farthest(self, retreats: _Retreats, deadline: float) -> Floats:
        """The points at which the next value back no longer works."""
        good = self._back(retreats, retreats.values)
        bad = self.task.rows[retreats.owner, retreats.feature]
        sign = np.sign(retreats.values - bad)
        good = np.where(self._works(retreats, bad), bad, good)
        while len(at := np.flatnonzero(sign * (back := self._back(retreats, good)) > sign * bad)):
            if perf_counter() > deadline:
                break
            part = retreats.take(at)
            middle = sign[at] * self._snapped(part, good[at] / 2 + bad[at] / 2, inward=False)
            middle = sign[at] * np.minimum(middle, sign[at] * back[at])
            near, far = self._cell(part, middle)
            near = self._snapped(part, near, inward=False)
            middle = np.where((sign * bad)[at] < sign[at] * near, near, middle)
            works = self._works(part, middle)
            good[at[works]], bad[at[~works]] = middle[works], far[~works]
        near = self._snapped(retreats, self._cell(retreats, good)[0], inward=False)
        return self._moved(retreats, np.where(sign * near > sign * bad, near, good))

    def _works(self, retreats: _Retreats, values: Floats) -> Bools:
        """Cheap tests first: a point below the proved bound is refused, and needs no reading."""
        task, owner, trials = self.task, retreats.owner, self._moved(retreats, values)
        works = np.zeros(len(owner), dtype=bool)
        at = np.flatnonzero(~np.isinf(trials).any(axis=1) & (values != retreats.values))
        cost = self.space.cost(task.rows[owner[at]], trials[at])
        least = np.minimum(task.known.bound, self.cost)[owner[at]] * (1 - BOUND_SHARE)
        at = at[(least <= cost) & (cost <= self.cost[owner[at]] * (1 + COST_NOISE))]
        if len(at) == 0:
            return works
        may, is_sure = foreseen(task, owner[at], trials[at])
        at, is_sure = at[may], is_sure[may]
        if len(at) == 0:
            return works
        works[at[is_sure]] = self.space.allows(task.rows[owner[at[is_sure]]], trials[at[is_sure]])
        # A real feature stops short of where a network's last bits decide.
        is_clear = [d.is_discrete or self.only_trees for d in self.space.value_domains]
        if len(at := at[~is_sure & np.array(is_clear)[retreats.feature[at]]]):
            works[at] = task.verifier.inspect(owner[at], trials[at]).passes()
        return works

    def _moved(self, retreats: _Retreats, values: Floats) -> Floats:
        space, feature = self.space, retreats.feature
        old, trials = self.task.rows[retreats.owner], retreats.points.copy()
        own, each = space.links.own_actions(old, trials), np.arange(len(old))
        trials[each, feature] = values
        length = np.rint(values - old[each, feature])
        for wait in space.waits:
            for i in wait.features:
                at = np.isin(feature, wait.features) & (own[:, i] != 0)
                trials[at, i] = space.domains[i].project(old[at, i], old[at, i] + length[at])
        for i in space.links.sources:
            landed = space.links.landing(i, old, trials, own[:, i])
            trials[:, i] = np.where(retreats.held | (feature == i), trials[:, i], landed)
        return space.derive(old, trials)

    def _back(self, retreats: _Retreats, values: Floats) -> Floats:
        """The next value from each of `values` toward the old one."""
        old = self.task.rows[retreats.owner, retreats.feature]
        sign, domains = np.sign(retreats.values - old), self.space.value_domains
        strides = np.array([0 if d.is_discrete else _RESOLUTION * d.feature.scale for d in domains])
        wishes = values - sign * strides[retreats.feature]
        wishes = sign * np.maximum(sign * wishes, sign * old)
        return self._snapped(
            retreats, np.where(sign > 0, below(wishes), above(wishes)), inward=True
        )

    def _snapped(self, retreats: _Retreats, values: Floats, inward: bool) -> Floats:
        """The first value that the feature can take, going toward the old one or away from it."""
        old, now = self.task.rows[retreats.owner, retreats.feature], retreats.values
        result = old.copy()
        for i in np.unique(retreats.feature).tolist():
            domain, origin = self.space.value_domains[i], old
            if i in self.space.links.sources and (step := self.space.domains[i].step):
                domain, origin = replace(domain, step=step), now
            for side, snap in ((1, domain.floor), (-1, domain.ceil)):
                is_due = np.sign(now - old) == (side if inward else -side)
                if len(at := np.flatnonzero((retreats.feature == i) & is_due)):
                    result[at] = snap(origin[at], values[at])
        return np.clip(result, np.minimum(old, now), np.maximum(old, now))

    def _cell(self, retreats: _Retreats, values: Floats) -> tuple[Floats, Floats]:
        """The near and the far end of a stretch around each value in which only its cost varies."""
        low, high = values.copy(), values.copy()
        for i in np.unique(retreats.feature).tolist() if self.only_trees else ():
            if self.forests and self._is_alone(i):
                at = np.flatnonzero(retreats.feature == i)
                found = [(f.cells[i], f.cells[i].locate(values[at])) for f in self.forests]
                low[at] = np.max([cells.starts[k] for cells, k in found], axis=0)
                high[at] = np.min([cells.ends[k] for cells, k in found], axis=0)
        is_rising = retreats.values > self.task.rows[retreats.owner, retreats.feature]
        return np.where(is_rising, low, high), np.where(is_rising, high, low)

    def _is_alone(self, i: int) -> bool:
        space = self.space
        compared = (space.schema.positions[name] for each in space.compared for name in each.names)
        is_read = any(isinstance(rule, Condition | Ensure) for rule in space.rules_about[i])
        return space.cost.is_separable and not (is_read or i in space.coupled or i in compared)
