"""Solve, verify, refine: one row's way from relaxations to a proof.

Each round solves a relaxation, whose optimum is a lower bound. Its solution goes through the gate.
If that leaves a gap, the round is repeated with the refused cell cut off or the loose pieces cut
finer. A tightened program is used only to find an action.
"""

import numpy as np

from recopt.backends.base import ROUNDING_DECIDES, TIME_LIMIT, Task, model_failed
from recopt.backends.closing import proves
from recopt.backends.programmed.ceilings import rising_ceilings
from recopt.backends.programmed.refine import cut_finer, cut_off, nearby_points
from recopt.programs.actions import ActionProgram, Lessons
from recopt.programs.deadline import Deadline, OutOfTime
from recopt.solvers.base import Outcome, Solver, solve_program
from recopt.space.numbers import Floats, optimality_gap

_GAPS = (1e-8, 1e-7, 1e-6, 1e-4)
_OPEN_BOUND = "an open bound leaves too far to search; give finite Bounds"


class RowLoop:
    """After `run`, `best` is the cheapest verified point, if any, and `bound` is proved."""

    def __init__(self, task: Task, r: int, solver: Solver) -> None:
        self.task, self.solver, self.r, self.old = task, solver, r, task.rows[r]
        self.compiled, self.threshold = (
            task.compiled,
            task.compiled.members[0].threshold(task.margin),
        )
        self.deadline = task.pool.now() + task.time_limit - task.known.seconds[r]
        self.lessons, self.gaps = Lessons(), list(_GAPS)
        self.bound, self.cost = float(task.known.bound[r]), np.inf
        self.best: Floats | None = None
        self.failure: str | None = None
        if task.known.found[r]:
            self.best = task.known.points[r]
            self.cost = float(self.compiled.space.cost(self.old, self.best))

    def run(self) -> str | None:
        """Returns why the row is still open, if it is."""
        try:
            return self._rounds()
        except OutOfTime:
            return None if self._is_done() else TIME_LIMIT

    def _rounds(self) -> str | None:
        is_blind = self.best is None and not self.task.first_witness
        rungs = rising_ceilings(self.compiled, self.old, self.task.ceiling) if is_blind else []
        halfway = self.deadline - self._left() / 2
        while not self._is_done():
            if not self._left() > 0:
                return TIME_LIMIT
            top = min(self.task.ceiling, self._worth_having())
            rungs = [rung for rung in rungs if self.bound < rung < top and self._now() < halfway]
            ceiling = rungs[0] if rungs else top
            action = self._program(ceiling)
            outcome = self._solve(action, halfway if rungs else self.deadline)
            is_everything = ceiling == self.task.ceiling and action.beyond > ceiling
            proved = min(outcome.bound, np.inf if is_everything else min(ceiling, action.beyond))
            self.bound = np.inf if proved > self.task.ceiling else max(self.bound, proved)
            progressed = outcome.values is not None and self._use(action, outcome.values)
            if self.failure and not self._is_done():
                return model_failed(self.failure)
            if self._is_done() or progressed or not outcome.is_finished:
                continue
            if rungs:
                rungs.pop(0)
            elif not self._tighten(ceiling, outcome):
                return (
                    _OPEN_BOUND if action.beyond < min(outcome.bound, np.inf) else ROUNDING_DECIDES
                )
        return None

    def _now(self) -> float:
        return self.task.pool.now()

    def _left(self) -> float:
        return -1.0 if self.task.pool.is_stopped else self.deadline - self._now()

    def _is_done(self) -> bool:
        if self.best is None or self.task.first_witness:
            return self.best is not None or self.bound == np.inf
        ends = np.array([[self.cost], [self.bound]])
        return bool(proves(self.task, self.old[None], self.best[None], *ends)[0])

    def _worth_having(self) -> float:
        if self.best is None:
            return np.inf
        if not self.compiled.space.cost.is_linear:  # a cone solver needs an interior to work in
            return self.cost * 1.25
        return self.cost - float(optimality_gap(self.cost)) / 2

    def _program(self, ceiling: float, gap: float = 0.0) -> ActionProgram:
        minimise = bool(gap) or not self.task.first_witness
        return ActionProgram(
            self.compiled,
            self.threshold,
            self.old,
            ceiling,
            self.lessons,
            gap=gap,
            minimise=minimise,
            deadline=Deadline(self._left(), self._now),
        )

    def _solve(self, action: ActionProgram, deadline: float) -> Outcome:
        if self.task.pool.is_stopped:
            return Outcome(None, -np.inf, False)
        seconds = deadline - self._now()
        return solve_program(self.solver, action.program, seconds, self.task.pool.stoppable)

    def _use(self, action: ActionProgram, values: Floats) -> bool:
        """Take what a solution offers. Returns whether the next round will differ for it."""
        raw = action.point(values)
        point = action.snapped(values, raw)
        before = self.cost
        allowed, accepted = self._offer(np.vstack([point, nearby_points(action, values, raw)]))
        if self._is_done() or action.gap or self.failure:  # an error is no refusal to cut off
            return self.cost < before
        finer = cut_finer(action, values, raw, self.cost)
        refused = (
            not (allowed and accepted) or self.compiled.space.cost(self.old, point) > action.ceiling
        )
        removed = refused and cut_off(action, point, by_model=allowed and not accepted)
        if removed and self.best is None and self.gaps == list(_GAPS):
            self._offer_tightened(action.ceiling)  # ties may be many; have an action in hand
        return finer or removed or self.cost < before - float(optimality_gap(self.cost))

    def _tighten(self, ceiling: float, outcome: Outcome) -> bool:
        """Look for an action with ever wider margins. Returns whether that improved the best."""
        before = self.cost
        while outcome.values is not None and self.gaps and self.cost == before and self._left() > 0:
            self._offer_tightened(ceiling)
        return self.cost < before

    def _offer_tightened(self, ceiling: float) -> None:
        action = self._program(max(ceiling, min(self.cost, self.task.ceiling)), self.gaps.pop(0))
        values = self._solve(action, self.deadline).values
        if values is not None:
            self._use(action, values)

    def _offer(self, points: Floats) -> tuple[bool, bool]:
        """Keep the cheapest of `points` that passes. Says if the first is allowed and accepted."""
        verdict = self.task.gate.inspect(self.r, points)
        self.failure = self.failure or verdict.failure[0]
        for k in np.argsort(verdict.cost, kind="stable"):
            if verdict.passes(self.task.ceiling)[k] and verdict.cost[k] < self.cost:
                verdict.accepted[k] = self._is_firm(points[k])
                if verdict.accepted[k]:
                    self.best, self.cost = points[k], float(verdict.cost[k])
        return bool(verdict.allowed[0]), bool(verdict.accepted[0])

    def _is_firm(self, point: Floats) -> bool:
        """A matrix product's last bits depend on the batch, so an action must not hang on them."""
        network = self.compiled.members[0].network
        if (
            network is None
            or self.threshold.sign * network.raw(point[None])[0] >= self.threshold.sure
        ):
            return True
        domains = self.compiled.space.row_domains(self.old)
        if not all(domains[i].is_discrete for i in np.flatnonzero(np.nan_to_num(point - self.old))):
            return False
        batches = (point[None], np.tile(point, (19, 1)))
        return all(self.task.gate.accepts(self.r, batch).all() for batch in batches)
