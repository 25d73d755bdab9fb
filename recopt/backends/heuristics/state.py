"""The state of one heuristic search: some rows, and the cheapest accepted point found for each."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

import numpy as np

from recopt.backends.base import Task
from recopt.backends.heuristics.constants import FLOAT32_SCORE_NOISE
from recopt.backends.heuristics.guidance import KnockOuts, nearness
from recopt.backends.heuristics.repair import repaired
from recopt.models.calling.torch_model import TorchModel
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.space.reach import reach

# Takes `owner` and proposals, and gives allowed points.
Projection = Callable[[Ints, Floats], Floats]

# How far an open-ended feature is searched, in ranges of the reference data.
_OPEN_RANGES = 20.0


class HeuristicState:
    """What a heuristic has found for a chunk of rows, and the means to try further points.

    A *proposal* is a row with own actions added, before any rule is applied. Methods take proposals
    or points as (points, features), with `owner`: the position in `old` of each one's row.

    Attributes
    ----------
    old
        The encoded rows.
    low, high
        By row, the box that holds every action worth trying.
    points, proposals, cost, followed
        By row, the best point so far, the proposal behind it, its cost, and which features only
        followed. The cost is inf until there is a point. It may be over the budget.
    reason
        What to tell the user about a row, if anything.
    project
        How a proposal becomes a point; by default, `allowed`.
    requirement
        A further condition that accepted points must meet, if there is one.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.compiled = task.compiled
        self.space = task.compiled.space
        self.deadline = task.pool.deadline(task.time_limit * len(task.rows))
        self.requirement: Callable[[Floats], Bools] | None = None
        self._positions = np.arange(len(task.rows))  # of this state's rows among the task's
        self._begin(task.rows, task.cost_cutoff)

    def _begin(self, old: Floats, cost_cutoff: Floats | float) -> None:
        self.old = old
        self.points = old.copy()
        self.proposals = old.copy()
        self.cost = np.full(len(old), np.inf)
        self.followed = np.zeros(old.shape, dtype=bool)
        self.reason = np.full(len(old), None, dtype=object)
        self.low, self.high = self.box(cost_cutoff)
        self.knock_outs = KnockOuts(self.compiled, old)
        self.project: Projection = self.allowed

    def box(
        self, cost_cutoff: Floats | float, rows: Ints | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The lowest and highest values that `rows` can reach at a cost, made finite."""
        old = self.old[rows]
        low, high = reach(self.space, old, cost_cutoff)
        far = _OPEN_RANGES * np.array([seen.scale("range") for seen in self.space.seen])
        return np.where(np.isinf(low), old - far, low), np.where(np.isinf(high), old + far, high)

    @property
    def is_late(self) -> bool:
        return self.deadline.has_passed

    def has_time_for(self, rows: Ints) -> bool:
        """Whether there are any `rows`, and time to work on them."""
        return len(rows) > 0 and not self.is_late

    @property
    def unsolved(self) -> Ints:
        """The rows that have no accepted point within the budget."""
        return np.flatnonzero(~self._is_solved)

    @property
    def improvable(self) -> Ints:
        """The rows on which more work is wanted: all, unless any action will do."""
        return self.unsolved if self.task.first_witness else np.arange(len(self.old))

    @property
    def improvable_with_point(self) -> Ints:
        """The `improvable` rows that have an accepted point, within the budget or not."""
        rows = self.improvable
        return rows[np.isfinite(self.cost[rows])]

    @property
    def _is_solved(self) -> Bools:
        return np.isfinite(self.cost) & (self.cost <= self.task.cost_cutoff)

    def allowed(self, owner: Ints, proposals: Floats, chosen: Bools | None = None) -> Floats:
        """Points near `proposals` that pass the knock-outs and keep the rules, with links applied.

        Where only so many features may change, those marked in `chosen` are kept first.
        """
        old = self.old[owner]
        if self.knock_outs:
            proposals, needed = self.knock_outs.passing(owner, proposals)
            chosen = needed if chosen is None else chosen | needed
        if self.space.followers:
            proposals = self.space.follow(old, proposals, np.nan_to_num(proposals - old))
        return repaired(self.space, old, proposals, chosen)

    def attempt(self, owner: Ints, proposals: Floats, *, cheaper_only: bool = False) -> Bools:
        """Project proposals and `offer` the points. Returns which of them are accepted."""
        if len(owner) == 0:
            return np.zeros(0, dtype=bool)
        return self.offer(
            owner, self.project(owner, proposals), proposals, cheaper_only=cheaper_only
        )

    def offer(
        self,
        owner: Ints,
        points: Floats,
        proposals: Floats | None = None,
        *,
        cheaper_only: bool = False,
    ) -> Bools:
        """Keep each row's cheapest accepted point. Returns which of the `points` are accepted.

        The points must keep the rules. With `cheaper_only`, one that costs more than its row's best
        is not scored, and counts as refused.
        """
        old = self.old[owner]
        cost = self.space.cost(old, points)
        accepted = differs(old, points).any(axis=1) & np.isfinite(cost)
        if cheaper_only:
            accepted &= cost <= self.cost[owner]
        accepted[accepted] = self.accepts(owner[accepted], points[accepted])
        if self.requirement is not None:
            accepted[accepted] = self.requirement(points[accepted])
        if proposals is None:
            proposals = points
        self.keep(owner[accepted], points[accepted], proposals[accepted], cost[accepted])
        return accepted

    def accepts(self, owner: Ints, points: Floats) -> Bools:
        """Which points the model will accept at the verifier."""
        return self.evaluate(owner, points)[1]

    def evaluate(self, owner: Ints, points: Floats) -> tuple[Floats, Bools]:
        """For each point, a score that rises towards acceptance, and whether it is accepted."""
        if len(points) == 0:
            return np.zeros(0), np.zeros(0, dtype=bool)
        model = self.compiled.sole
        if model is None:
            evaluation = self.task.verifier.evaluate(self._positions[owner], points)
            return nearness(evaluation), evaluation.holds(self.compiled.demanded)
        margin = self.task.margin
        if model.network is None:
            if isinstance(model.scorer.model.parts.estimator, TorchModel):
                cutoff = model.scorer.cutoff
                margin += FLOAT32_SCORE_NOISE * max(min(cutoff, 1 - cutoff), 0)
            return self._ask_model(owner, points, margin)
        # A network's reading is much faster than the model itself.
        threshold = model.threshold(margin)
        score = threshold.sign * model.network.raw(points)
        accepted = (score >= threshold.accept_from) & model.is_scorable(points)
        if model.network.is_exact:
            tied = np.flatnonzero(score == threshold.nominal)
            if len(tied):
                accepted[tied] = self._ask_model(owner[tied], points[tied], margin)[1]
        return np.where(np.isnan(score), -np.inf, score), accepted

    def _ask_model(self, owner: Ints, points: Floats, margin: float) -> tuple[Floats, Bools]:
        """As `evaluate`, by the user's own model. A point on which it raises is refused."""
        model = self.compiled.models[0]
        prediction = model.scorer.predict(
            self.task.verifier.shown(self._positions[owner], points),
            model.condition.margin + margin,
            on_error="record",
            give_up=lambda: self.is_late,
        )
        spare = model.scorer.spare(prediction.score)
        return np.where(np.isnan(prediction.score), -np.inf, spare), prediction.accepted

    def branch(self, rows: Ints) -> HeuristicState:
        """A fresh state for `rows`, which may repeat. Its boxes end at the best cost so far."""
        branch = copy(self)
        branch._positions = self._positions[rows]
        branch._begin(self.old[rows], np.minimum(self.cost[rows], self.task.cost_cutoff))
        return branch

    def adopt(self, rows: Ints, branch: HeuristicState) -> None:
        """Take over what a branch found, where it is cheaper."""
        at = np.flatnonzero(branch.cost < self.cost[rows])
        at = at[self.keep(rows[at], branch.points[at], branch.proposals[at], branch.cost[at])]
        self.followed[rows[at]] = branch.followed[at]

    def keep(self, owner: Ints, points: Floats, proposals: Floats, cost: Floats) -> Ints:
        """Store each row's cheapest of some accepted points, unless its best is cheaper.

        Returns the positions of those that were stored.
        """
        order = np.argsort(cost, kind="stable")
        best = order[np.unique(owner[order], return_index=True)[1]]
        best = best[cost[best] <= self.cost[owner[best]]]
        self.points[owner[best]] = points[best]
        self.proposals[owner[best]] = proposals[best]
        self.cost[owner[best]] = cost[best]
        return best
