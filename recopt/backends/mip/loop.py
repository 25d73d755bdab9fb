"""Solve, verify, refine: one row's way from relaxations to a proof.

Each round solves a relaxation, whose optimum is a lower bound. Its solution goes through the
verifier. If that leaves an optimality gap, the relaxation is refined: the refused point is cut off,
or the loose pieces are cut finer. A tightened program is used only to find an action.
"""

import numpy as np

from recopt.backends.base import ROUNDING_DECIDES, TIME_LIMIT, Task, model_failed
from recopt.backends.closing import cost_cutoff_below, proves
from recopt.backends.mip.actions import ActionProgram
from recopt.backends.mip.candidates import nearby_points
from recopt.backends.mip.cost_cutoffs import rising_cost_cutoffs
from recopt.backends.mip.cuts import cut_finer, cut_off_failures, cut_off_point, pin_derived
from recopt.backends.mip.row import RowDecision
from recopt.backends.mip.solvers.base import Solver, SolverResult, solve_program
from recopt.deadline import Deadline, OutOfTime
from recopt.ir.constraints import Constraint
from recopt.ir.decision import decision_of
from recopt.numerics import Floats, optimality_gap
from recopt.results.stats import SolveLimit
from recopt.tolerances import PROGRAM_TIGHTENINGS

# Why a row is still open, in words and as a limit.
Ending = tuple[str | None, SolveLimit]
_PROVED: Ending = None, SolveLimit.NONE
_LATE: Ending = TIME_LIMIT, SolveLimit.TIME
_ROUNDING: Ending = ROUNDING_DECIDES, SolveLimit.ROUNDING
_OPEN: Ending = "an open bound leaves too far to search; give finite Bounds", SolveLimit.OPEN_BOUND

_STALLED_SHARE = 0.99  # of the gap, which a round that has stalled leaves open


class RowLoop:
    """The rounds for the row at `position` in the task.

    After `run`, `incumbent` is the cheapest verified point, if there is one, `cost` is its cost,
    and `bound` is a proved lower bound.
    """

    def __init__(self, task: Task, position: int, solver: Solver) -> None:
        self.task = task
        self.position = position
        self.solver = solver
        self.old = task.rows[position]
        self.space = task.compiled.space
        self.decision = decision_of(task.compiled, task.margin)
        self.deadline = task.pool.now() + task.time_limit - task.known.seconds[position]
        self.row = RowDecision(self.decision, self.old)
        self.has_tightened = False
        self.nodes = 0
        self.iterations = 0
        self.bound = float(task.known.bound[position])
        self.cost = np.inf
        self.incumbent: Floats | None = None
        self.model_failure: str | None = None
        if task.known.found[position]:
            self.incumbent = task.known.points[position]
            self.cost = float(self.space.cost(self.old, self.incumbent))

    def run(self) -> Ending:
        """Returns why the row is still open, if it is."""
        try:
            return self._rounds()
        except OutOfTime:
            return _PROVED if self._is_done() else _LATE

    def _rounds(self) -> Ending:
        low_cutoffs = []
        if self.incumbent is None and not self.task.first_witness:
            low_cutoffs = rising_cost_cutoffs(self.row, self.task.cost_cutoff)
        halfway = self.deadline - self._seconds_left() / 2  # the low cutoffs get half of the time
        while not self._is_done():
            if not self._seconds_left() > 0:
                return _LATE
            top = min(self.task.cost_cutoff, self._cutoff_from_incumbent())
            low_cutoffs = [
                cutoff
                for cutoff in low_cutoffs
                if self.bound < cutoff < top and self._now() < halfway
            ]
            action = self._build(low_cutoffs[0] if low_cutoffs else top)
            result = self._solve(action, halfway if low_cutoffs else self.deadline)
            bound_before, cost_before = self.bound, self.cost
            self._raise_bound(action, result.bound)
            has_progress = False
            if result.solution is not None:
                has_progress = self._verify_and_refine(action, result.solution)
            if has_progress and self.row.factors and self._is_stalled(bound_before, cost_before):
                # Finer pieces never put the optimum of a relaxed product on the allowed side.
                self._solve_tightened(action.cost_cutoff, PROGRAM_TIGHTENINGS[0])
            if self.model_failure and not self._is_done():
                return model_failed(self.model_failure), SolveLimit.ERROR
            if self._is_done() or has_progress or not result.is_finished:
                continue
            if low_cutoffs:
                low_cutoffs.pop(0)
            elif result.solution is None or not self._improve_by_tightening(action.cost_cutoff):
                return _OPEN if action.box.least_cost_outside < result.bound else _ROUNDING
        return _PROVED

    def _now(self) -> float:
        return self.task.pool.now()

    def _seconds_left(self) -> float:
        return -1.0 if self.task.pool.is_stopped else self.deadline - self._now()

    def _is_done(self) -> bool:
        if self.incumbent is None:
            return self.bound == np.inf
        if self.task.first_witness:
            return True
        cost, bound = np.array([self.cost]), np.array([self.bound])
        return bool(proves(self.task, self.old[None], self.incumbent[None], cost, bound)[0])

    def _is_stalled(self, bound_before: float, cost_before: float) -> bool:
        """Whether the last round closed hardly any of the gap between an action and the bound."""
        if self.incumbent is None or self.model_failure or self._is_done():
            return False
        return self.cost - self.bound > _STALLED_SHARE * (cost_before - bound_before)

    def _cutoff_from_incumbent(self) -> float:
        """The highest cost that the next program needs to allow."""
        if self.incumbent is None:
            return np.inf
        if not self.space.cost.is_linear:  # a cone solver needs an interior to work in
            return self.cost * 1.25
        return float(cost_cutoff_below(self.cost))

    def _build(self, cost_cutoff: float, tightening: float = 0.0) -> ActionProgram:
        return ActionProgram(
            self.row,
            cost_cutoff,
            tightening=tightening,
            minimise=bool(tightening) or not self.task.first_witness,
            deadline=Deadline(self._seconds_left(), self._now),
        )

    def _solve(self, action: ActionProgram, deadline: float) -> SolverResult:
        if self.task.pool.is_stopped:
            return SolverResult(None, -np.inf, is_finished=False)
        seconds = deadline - self._now()
        result = solve_program(self.solver, action.program, seconds, self.task.pool.stoppable)
        self.nodes += result.nodes
        self.iterations += result.iterations
        return result

    def _raise_bound(self, action: ActionProgram, solver_bound: float) -> None:
        """The solver's bound says nothing about actions that its program left out."""
        cutoff, outside = action.cost_cutoff, action.box.least_cost_outside
        covers_task = cutoff == self.task.cost_cutoff and outside > cutoff
        proved = solver_bound if covers_task else min(solver_bound, cutoff, outside)
        if proved > self.task.cost_cutoff:
            self.bound = np.inf
        else:
            self.bound = max(self.bound, proved)

    def _verify_and_refine(self, action: ActionProgram, solution: Floats) -> bool:
        """Returns whether the next round will differ, by a better incumbent or a refinement."""
        cost_before = self.cost
        values = action.variable_values(solution)
        point = action.point(solution, values)
        candidates = np.vstack([point, nearby_points(action, solution, values, point)])
        passes, is_firm = self._verify(candidates)
        # An error of the model is no refusal, so it must not become a no-good.
        if self._is_done() or action.tightening or self.model_failure:
            return self.cost < cost_before

        is_finer = cut_finer(action, solution, values, self.cost)
        is_cut_off = False
        if not is_firm:
            is_cut_off = self._cut_off_failures(action, solution, values, point)
        if not is_cut_off and (not passes or self.space.cost(self.old, point) > action.cost_cutoff):
            is_cut_off = cut_off_point(action, point)
        if is_cut_off and self.incumbent is None and not self.has_tightened:
            # Very many points may tie on the threshold, so get an action before cutting off more.
            self._solve_tightened(action.cost_cutoff, PROGRAM_TIGHTENINGS[0])
        return is_finer or is_cut_off or self._is_cheaper_than(cost_before)

    def _verify(self, points: Floats) -> tuple[bool, bool]:
        """Make the cheapest of `points` that passes firmly the incumbent, if it is better.

        Returns whether the first point passes; and whether it does so firmly, as far as was asked.
        """
        verifier = self.task.verifier
        verification = verifier.inspect(self.position, points)
        self.model_failure = self.model_failure or verification.failure[0]
        passes = verification.passes()
        is_firm = passes.copy()
        for k in np.argsort(verification.cost, kind="stable"):
            cost = verification.cost[k]
            if passes[k] and cost < self.cost and cost <= self.task.cost_cutoff:
                positions = np.array([self.position])
                is_firm[k] = self.decision.are_firm(verifier, positions, points[[k]])[0]
                if is_firm[k]:
                    self.incumbent, self.cost = points[k], float(cost)
        return bool(passes[0]), bool(is_firm[0])

    def _cut_off_failures(
        self, action: ActionProgram, solution: Floats, values: Floats, point: Floats
    ) -> bool:
        def holds(constraint: Constraint) -> bool:
            assert constraint.ask is not None
            return constraint.ask(self.task.verifier, self.position, point)

        has_no_good = False
        if self.space.allows(self.old, point[None])[0]:  # or else no model may see the point
            has_no_good = cut_off_failures(action, solution, point, holds)
        has_derived_value = pin_derived(action, values, point)
        return has_no_good or has_derived_value

    def _improve_by_tightening(self, cost_cutoff: float) -> bool:
        """Try ever larger tightenings, until one gives a better incumbent. Returns if one did.

        Each call starts from the smallest, which may work now that an incumbent narrows the box.
        """
        cost_before = self.cost
        for tightening in PROGRAM_TIGHTENINGS:
            if not self._seconds_left() > 0:
                break
            self._solve_tightened(cost_cutoff, tightening)
            if self._is_done() or self._is_cheaper_than(cost_before):
                return True
        return False

    def _is_cheaper_than(self, cost: float) -> bool:
        """Whether the incumbent is cheaper by more than the optimality gap."""
        return self.incumbent is not None and self.cost + float(optimality_gap(self.cost)) < cost

    def _solve_tightened(self, cost_cutoff: float, tightening: float) -> None:
        self.has_tightened = True
        cost_cutoff = max(cost_cutoff, min(self.cost, self.task.cost_cutoff))
        action = self._build(cost_cutoff, tightening)
        solution = self._solve(action, self.deadline).solution
        if solution is not None:
            self._verify_and_refine(action, solution)
