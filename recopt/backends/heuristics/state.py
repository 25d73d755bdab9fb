"""The state of one heuristic search: some rows, and the cheapest accepted point found for each."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

import numpy as np

from recopt.backends.base import Task
from recopt.backends.heuristics.guidance import KnockOuts, nearness
from recopt.backends.heuristics.repair import repaired
from recopt.errors import RecoptError
from recopt.models.calling.torch_model import TorchModel
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.space.reach import reach

# Turns wishes, each for one of the hunt's rows, into allowed points.
Project = Callable[[Ints, Floats], Floats]

# How far an open-ended feature is searched, in ranges of the reference data.
_OPEN_RANGES = 20.0
# A float32 network's score changes in its last digits with the size of the batch.
_SINGLE_NOISE = 2e-5


class HeuristicState:
    """A *wish* is a row with own actions added, before any rule is applied.

    Attributes
    ----------
    low, high
        The box that holds every action worth trying.
    points, wishes, cost, followed
        The best so far; the cost is inf until there is one. It may be over the budget.
    reason
        What to tell the user about a row, if anything.
    realise
        How a wish becomes a point. By default links follow and rules and knock-outs are mended.
    requirement
        A further test that accepted points must pass, if there is one.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.compiled, self.space = task, task.compiled, task.compiled.space
        self.deadline = task.pool.now() + task.time_limit * len(task.rows)
        self.requirement: Callable[[Floats], Bools] | None = None
        self._places = np.arange(len(task.rows))  # of this hunt's rows among the task's
        self._begin(task.rows, task.cost_cutoff)

    def _begin(self, old: Floats, cost_cutoff: Floats | float) -> None:
        self.old, self.points, self.wishes = old, old.copy(), old.copy()
        self.cost, self.followed = np.full(len(old), np.inf), np.zeros(old.shape, dtype=bool)
        self.reason = np.full(len(old), None, dtype=object)
        self.low, self.high = self.box(cost_cutoff)
        self.knock_outs = KnockOuts(self.compiled, old)
        self.project: Project = self.allowed

    def box(
        self, cost_cutoff: Floats | float, rows: Ints | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The finite ends of what `rows` can reach at a cost."""
        old = self.old[rows]
        low, high = reach(self.space, old, cost_cutoff)
        far = _OPEN_RANGES * np.array([seen.scale("range") for seen in self.space.seen])
        return np.where(np.isinf(low), old - far, low), np.where(np.isinf(high), old + far, high)

    @property
    def is_late(self) -> bool:
        return self.task.pool.now() >= self.deadline

    @property
    def unsolved(self) -> Ints:
        return np.flatnonzero(~self._is_solved)

    @property
    def improvable(self) -> Ints:
        """The rows on which more work is wanted."""
        return np.flatnonzero(~(self._is_solved & self.task.first_witness))

    @property
    def _is_solved(self) -> Bools:
        return np.isfinite(self.cost) & (self.cost <= self.task.cost_cutoff)

    def allowed(self, owner: Ints, wishes: Floats, chosen: Bools | None = None) -> Floats:
        old = self.old[owner]
        if self.knock_outs:
            wishes, needed = self.knock_outs.mended(owner, wishes)
            chosen = needed if chosen is None else chosen | needed
        if self.space.links.sources:
            wishes = self.space.follow(old, wishes, np.nan_to_num(wishes - old))
        return repaired(self.space, old, wishes, chosen)

    def attempt(self, owner: Ints, wishes: Floats, *, cheaper_only: bool = False) -> Bools:
        """Realise wishes and keep the best. Returns which of them are accepted."""
        if len(owner) == 0:
            return np.zeros(0, dtype=bool)
        return self.offer(owner, self.project(owner, wishes), wishes, cheaper_only=cheaper_only)

    def offer(
        self,
        owner: Ints,
        points: Floats,
        wishes: Floats | None = None,
        *,
        cheaper_only: bool = False,
    ) -> Bools:
        """As `attempt`, for allowed points. With `cheaper_only`, the others count as refused."""
        old = self.old[owner]
        cost = self.space.cost(old, points)
        accepted = differs(old, points).any(axis=1) & np.isfinite(cost)
        if cheaper_only:
            accepted &= cost <= self.cost[owner]
        accepted[accepted] = self.accepts(owner[accepted], points[accepted])
        if self.requirement is not None:
            accepted[accepted] = self.requirement(points[accepted])
        at = np.flatnonzero(accepted)
        at = at[self._keep(owner[at], points[at], cost[at])]
        self.wishes[owner[at]] = (points if wishes is None else wishes)[at]
        return accepted

    def accepts(self, owner: Ints, points: Floats) -> Bools:
        """Which points the model will accept at the verifier."""
        return self.weigh(owner, points)[1]

    def weigh(self, owner: Ints, points: Floats) -> tuple[Floats, Bools]:
        """A gain that rises towards acceptance, and `accepts`. A network's reading is fastest."""
        if len(points) == 0:
            return np.zeros(0), np.zeros(0, dtype=bool)
        if (compiled_model := self.compiled.sole) is None:
            evaluation = self.task.verifier.evaluate(self._places[owner], points)
            return nearness(evaluation), evaluation.holds(self.compiled.demanded)
        network, scorer, margin = compiled_model.network, compiled_model.scorer, self.task.margin
        if network is None:
            if isinstance(scorer.model.parts.estimator, TorchModel):
                margin += _SINGLE_NOISE * max(min(scorer.cutoff, 1 - scorer.cutoff), 0)
            return self._asked(owner, points, margin)
        threshold = compiled_model.threshold(margin)
        gain = threshold.sign * network.raw(points)
        accepted = gain >= threshold.accept_from
        for i, cells in enumerate(network.cells):
            if cells.forbidden[:-1].any():
                accepted &= ~cells.forbidden[cells.locate(points[:, i])]
        if network.is_exact and (tied := np.flatnonzero(gain == threshold.nominal)).size:
            accepted[tied] = self._asked(owner[tied], points[tied], margin)[1]
        return np.where(np.isnan(gain), -np.inf, gain), accepted

    def _asked(self, owner: Ints, points: Floats, margin: float) -> tuple[Floats, Bools]:
        """Points on which the model raises are of no use. They are singled out while time lasts."""
        compiled_model = self.compiled.models[0]
        scorer, shown = compiled_model.scorer, self.task.verifier.shown(self._places[owner], points)
        try:
            scores, accepted = scorer.evaluate(shown, compiled_model.condition.margin + margin)
            return np.where(np.isnan(scores), -np.inf, scorer.spare(scores)), accepted
        except RecoptError:
            raise
        except Exception:
            if len(points) == 1 or self.is_late:
                return np.full(len(points), -np.inf), np.zeros(len(points), dtype=bool)
        halves = np.array_split(np.arange(len(points)), 2)
        first, second = (self._asked(owner[at], points[at], margin) for at in halves)
        return np.append(first[0], second[0]), np.append(first[1], second[1])

    def branch(self, rows: Ints) -> HeuristicState:
        """A fresh hunt for `rows`, which may repeat, within the cost of what is known."""
        branch = copy(self)
        branch._places = self._places[rows]
        branch._begin(self.old[rows], np.minimum(self.cost[rows], self.task.cost_cutoff))
        return branch

    def adopt(self, rows: Ints, branch: HeuristicState) -> None:
        """Take over what a branch found, where it is cheaper."""
        at = np.flatnonzero(branch.cost < self.cost[rows])
        at = at[self._keep(rows[at], branch.points[at], branch.cost[at])]
        self.wishes[rows[at]], self.followed[rows[at]] = branch.wishes[at], branch.followed[at]

    def _keep(self, owner: Ints, points: Floats, cost: Floats) -> Ints:
        """Store each row's cheapest point unless the known one is cheaper; say which were."""
        order = np.argsort(cost, kind="stable")
        best = order[np.unique(owner[order], return_index=True)[1]]
        best = best[cost[best] <= self.cost[owner[best]]]
        self.points[owner[best]], self.cost[owner[best]] = points[best], cost[best]
        return best
