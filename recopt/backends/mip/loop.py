"""Solve, verify, refine: one row's way from relaxations to a proof.

Each round solves a relaxation, whose optimum is a lower bound. Its solution goes through the
verifier. If that leaves a gap, the round is repeated with the refused cell cut off or the loose
pieces cut finer. A tightened program is used only to find an action.
"""

import numpy as np

from recopt.backends.base import ROUNDING_DECIDES, TIME_LIMIT, Task, model_failed
from recopt.backends.closing import proves
from recopt.backends.mip.actions import ActionProgram
from recopt.backends.mip.candidates import nearby_points
from recopt.backends.mip.cost_cutoffs import rising_cost_cutoffs
from recopt.backends.mip.cuts import cut_finer, cut_off_failures, cut_off_point, pin_derived
from recopt.backends.mip.deadline import Deadline, OutOfTime
from recopt.backends.mip.row import RowDecision
from recopt.backends.mip.solvers.base import Outcome, Solver, solve_program
from recopt.ir.constraints import Constraint
from recopt.ir.decision import decision_of
from recopt.numerics import Floats, optimality_gap
from recopt.results.stats import SolveLimit

_GAPS = (1e-8, 1e-7, 1e-6, 1e-4)

Ending = tuple[str | None, SolveLimit]
_PROVED: Ending = None, SolveLimit.NONE
_LATE: Ending = TIME_LIMIT, SolveLimit.TIME
_ROUNDING: Ending = ROUNDING_DECIDES, SolveLimit.ROUNDING
_OPEN: Ending = "an open bound leaves too far to search; give finite Bounds", SolveLimit.OPEN_BOUND


class RowLoop:
    """After `run`, `best` is the cheapest verified point, if any, and `bound` is proved."""

    def __init__(self, task: Task, r: int, solver: Solver) -> None:
        self.task, self.solver, self.r, self.old = task, solver, r, task.rows[r]
        self.compiled, self.decision = task.compiled, decision_of(task.compiled, task.margin)
        self.deadline = task.pool.now() + task.time_limit - task.known.seconds[r]
        self.row, self.gaps = RowDecision(self.decision, self.old), list(_GAPS)
        self.nodes, self.iterations = 0, 0
        self.bound, self.cost = float(task.known.bound[r]), np.inf
        self.best: Floats | None = None
        self.failure: str | None = None
        if task.known.found[r]:
            self.best = task.known.points[r]
            self.cost = float(self.compiled.space.cost(self.old, self.best))

    def run(self) -> Ending:
        """Returns why the row is still open, if it is."""
        try:
            return self._rounds()
        except OutOfTime:
            return _PROVED if self._is_done() else _LATE

    def _rounds(self) -> Ending:
        is_blind = self.best is None and not self.task.first_witness
        rungs = rising_cost_cutoffs(self.row, self.task.cost_cutoff) if is_blind else []
        halfway = self.deadline - self._left() / 2
        while not self._is_done():
            if not self._left() > 0:
                return _LATE
            top = min(self.task.cost_cutoff, self._worth_having())
            rungs = [rung for rung in rungs if self.bound < rung < top and self._now() < halfway]
            cost_cutoff = rungs[0] if rungs else top
            action = self._program(cost_cutoff)
            outcome = self._solve(action, halfway if rungs else self.deadline)
            is_everything = cost_cutoff == self.task.cost_cutoff and action.box.beyond > cost_cutoff
            proved = min(
                outcome.bound, np.inf if is_everything else min(cost_cutoff, action.box.beyond)
            )
            self.bound = np.inf if proved > self.task.cost_cutoff else max(self.bound, proved)
            progressed = outcome.values is not None and self._use(action, outcome.values)
            if self.failure and not self._is_done():
                return model_failed(self.failure), SolveLimit.ERROR
            if self._is_done() or progressed or not outcome.is_finished:
                continue
            if rungs:
                rungs.pop(0)
            elif not self._tighten(cost_cutoff, outcome):
                return _OPEN if action.box.beyond < outcome.bound else _ROUNDING
        return _PROVED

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

    def _program(self, cost_cutoff: float, gap: float = 0.0) -> ActionProgram:
        minimise = bool(gap) or not self.task.first_witness
        deadline = Deadline(self._left(), self._now)
        return ActionProgram(self.row, cost_cutoff, gap=gap, minimise=minimise, deadline=deadline)

    def _solve(self, action: ActionProgram, deadline: float) -> Outcome:
        if self.task.pool.is_stopped:
            return Outcome(None, -np.inf, False)
        seconds = deadline - self._now()
        outcome = solve_program(self.solver, action.program, seconds, self.task.pool.stoppable)
        self.nodes += outcome.nodes
        self.iterations += outcome.iterations
        return outcome

    def _use(self, action: ActionProgram, values: Floats) -> bool:
        """Take what a solution offers. Returns whether the next round will differ for it."""
        raw, before = action.variable_values(values), self.cost
        point = action.point(values, raw)
        passes, is_firm = self._offer(np.vstack([point, nearby_points(action, values, raw, point)]))
        if self._is_done() or action.gap or self.failure:  # an error is no refusal to cut off
            return self.cost < before
        finer = cut_finer(action, values, raw, self.cost)
        removed = not is_firm and self._cut_off_failures(action, values, raw, point)
        if not removed and (
            not passes or self.row.space.cost(self.old, point) > action.cost_cutoff
        ):
            removed = cut_off_point(action, point)
        if removed and self.best is None and self.gaps == list(_GAPS):
            self._offer_tightened(action.cost_cutoff)  # ties may be many; have an action in hand
        return finer or removed or self.cost < before - float(optimality_gap(self.cost))

    def _cut_off_failures(
        self, action: ActionProgram, values: Floats, raw: Floats, point: Floats
    ) -> bool:
        def ask(constraint: Constraint) -> bool:
            return constraint.ask is None or constraint.ask(self.task.verifier, self.r, point)

        is_allowed = self.row.space.allows(self.old, point[None])[0]  # or else no model may see it
        is_new = is_allowed and cut_off_failures(action, values, point, ask)
        return pin_derived(action, raw, point) or bool(is_new)

    def _tighten(self, cost_cutoff: float, outcome: Outcome) -> bool:
        """Look for an action with ever wider margins. Returns whether that improved the best."""
        before = self.cost
        while outcome.values is not None and self.gaps and self.cost == before and self._left() > 0:
            self._offer_tightened(cost_cutoff)
        return self.cost < before

    def _offer_tightened(self, cost_cutoff: float) -> None:
        action = self._program(
            max(cost_cutoff, min(self.cost, self.task.cost_cutoff)), self.gaps.pop(0)
        )
        values = self._solve(action, self.deadline).values
        if values is not None:
            self._use(action, values)

    def _offer(self, points: Floats) -> tuple[bool, bool]:
        """Keep the cheapest of `points` that passes. Says if the first passes, and if firmly."""
        verifier = self.task.verifier
        verdict = verifier.inspect(self.r, points)
        self.failure = self.failure or verdict.failure[0]
        passes, is_firm = verdict.passes(), verdict.passes()
        for k in np.argsort(verdict.cost, kind="stable"):
            if (
                passes[k]
                and verdict.cost[k] < self.cost
                and verdict.cost[k] <= self.task.cost_cutoff
            ):
                is_firm[k] = self.decision.are_firm(verifier, np.array([self.r]), points[[k]])[0]
                if is_firm[k]:
                    self.best, self.cost = points[k], float(verdict.cost[k])
        return bool(passes[0]), bool(is_firm[0])
