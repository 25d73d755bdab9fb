"""Solve, verify, refine: some rows' way from relaxations to proofs.

Nearly always the first optimum of the kernels is the answer. Otherwise it is a lower bound, and the
rows go round again, with the refused point cut off or the bent pieces cut finer.
"""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recopt.backends.base import ROUNDING_DECIDES, TIME_LIMIT, BackendResult, Task, model_failed
from recopt.backends.closing import proves
from recopt.backends.search.calls import KernelInput, KernelOutput, Refusal, run_kernels
from recopt.backends.search.kernels.trees.layout import ANYTHING
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.backends.search.pieces import fixed_cuts
from recopt.backends.search.refine import finer_cuts, isolating_cuts
from recopt.backends.search.relaxation import Relaxation
from recopt.ir.decision import decision_of
from recopt.ir.terms import Shape
from recopt.numerics import Bools, Floats, Ints, in_fewer_digits, optimality_gap
from recopt.problem.compiled import Compiled
from recopt.results.stats import SolveLimit
from recopt.space.curves import Slopes
from recopt.space.domains import Domain
from recopt.space.reach import reach

_TABLE_PIECES = 4_000_000
_FEW_VALUES, _FEW_UNDER_A_BENT_COST = 12, 256
_QUANTILES, _FINE_QUANTILES = 8, 64
_LEAST_MARGIN, _MARGINS, _BOLD_MARGIN = 1e-12, (1e-10, 1e-8, 1e-7, 1e-6, 1e-4, 1e-2), 0.05
_MOST_REFINEMENTS = 200
_CURVE_MARGINS = (1e-8, 1e-6, 1e-4)


def arrays_of(compiled: Compiled, margin: float = 0.0) -> DecisionArrays:
    decision = decision_of(compiled, margin)
    return compiled.cached(("search", margin), lambda: DecisionArrays(decision))


class SearchRun:
    """For rows that have the same domains as `like`. `result` is by row of the task."""

    def __init__(
        self, task: Task, arrays: DecisionArrays, result: BackendResult, like: Floats
    ) -> None:
        self.task, self.arrays, self.result = task, arrays, result
        self.decision, self.space = arrays.decision, arrays.decision.space
        self.domains = self._domains(like)
        self.cuts = [self._fixed_cuts(i) for i in range(len(self.domains))]
        self.cost, known = np.full(len(task.rows), np.inf), np.flatnonzero(task.known.found)
        self._keep(known, task.known.points[known])
        self.own_cuts: dict[int, dict[int, Floats]] = {}
        self.refusals: dict[int, list[Refusal]] = {}

    def solve(self, rows: Ints) -> None:
        """In portions whose terms fit in memory."""
        portion = max(
            1, _TABLE_PIECES // (self.count_pieces() * (8 if self.arrays.is_joint else 1))
        )
        for start in range(0, len(rows), portion):
            left, rounds = rows[start : start + portion], 0
            while len(left) and not self.task.pool.is_stopped:
                started, before = self._clock(), self.result.seconds[left].sum()
                going_on = self._round(left, rounds)
                searching = (self.result.seconds[left].sum() - before) / self.task.pool.threads
                overhead = max(self._clock() - started - searching, 0.0)
                self.result.seconds[left] += overhead / len(left)
                left, rounds = left[going_on], rounds + 1

    def count_pieces(self) -> int:
        """A piece counts again for each of a network's inputs that it has a line for."""
        networks = self.arrays.networks
        return sum(
            (len(variable.cells) + len(self.cuts[i]))
            * (1 + (networks.columns(i) if networks else 0))
            for i, variable in enumerate(self.decision.variables)
        )

    def _clock(self) -> float:
        return time.perf_counter() - self.task.pool.compiling

    def _domains(self, like: Floats) -> list[Domain]:
        return self.decision.domains(like)

    def _fixed_cuts(self, i: int) -> Floats:
        """A bent cost is worth a piece for each value, unless it only sets the reach.

        For a network, each further round is a whole search, so what is bent starts finely cut.
        """
        cost, variable = self.space.cost, self.decision.variables[i]
        is_bent = i < len(cost.lower_curves) and not isinstance(cost.lower_curves[i], Slopes)
        is_moot = self.task.first_witness and (cost.is_max or np.isinf(self.task.cost_cutoff))
        is_bent = is_bent and not is_moot
        is_fine = self.arrays.networks is not None and (is_bent or variable.shape is Shape.CURVED)
        few = _FEW_UNDER_A_BENT_COST if is_bent or is_fine else _FEW_VALUES
        quantiles = _FINE_QUANTILES if is_fine else _QUANTILES
        return fixed_cuts(self.space, variable, self.domains[i], i, few, quantiles)

    def _round(self, rows: Ints, number: int) -> Bools:
        """Returns which rows need another."""
        result, relaxation = self.result, self._relaxation(rows)
        everyone = np.arange(len(rows))
        kernel_input = self._kernel_input(rows, everyone)
        output = self._ask(relaxation, rows, kernel_input, advance=number == 0)
        is_everything = np.isinf(output.bound) & np.isinf(self.cost[rows])
        bound = np.where(is_everything, np.inf, np.minimum(output.bound, kernel_input.cost_cutoffs))
        result.bound[rows] = np.maximum(result.bound[rows], bound)
        is_found, is_sure = np.isfinite(output.cost), self._keep_sure(relaxation, rows, output)
        passed = is_sure.copy()
        if (unsure := np.flatnonzero(is_found & ~is_sure)).size:
            passed[unsure] = self._offer(rows[unsure], output.values[unsure])
            failed = everyone[is_found & ~passed & self._is_open(rows)]
            passed[failed] = self._tighten(
                relaxation, rows, failed, _LEAST_MARGIN, output.pieces[failed]
            )
            if any(variable.shape is Shape.CURVED for variable in self.decision.variables):
                # A curve lies below its line, so a point may need more room than rounding takes.
                short = failed[~passed[failed]]
                for margin in _CURVE_MARGINS:
                    pieces = output.pieces[short]
                    short = short[~self._tighten(relaxation, rows, short, margin, pieces)]
        is_open, going_on = self._is_open(rows), np.zeros(len(rows), dtype=bool)
        is_late = output.summary["is_late"] | (result.seconds[rows] >= self.task.time_limit)
        for k in np.flatnonzero(is_open & is_found & ~is_late).tolist():
            going_on[k] = self._cut_off(relaxation, output, k, int(rows[k]))
            if number < _MOST_REFINEMENTS:
                cuts = finer_cuts(relaxation, k, output.pieces[k], output.values[k])
                going_on[k] |= self._add_cuts(int(rows[k]), cuts)
        if number == 1:  # refining may take long, so have an action in hand
            self._tighten(
                relaxation, rows, everyone[going_on & np.isinf(self.cost[rows])], _BOLD_MARGIN
            )
        if any(
            constraint.network is not None and constraint.network.is_single
            for constraint in self.arrays.constraints
        ):
            # Under float32's wide allowance, the cheapest action may lie in other pieces.
            unproved = everyone[is_open & ~going_on & passed & ~is_late]
            self._tighten(relaxation, rows, unproved, _LEAST_MARGIN)
        stalled = everyone[is_open & ~going_on & ~passed]
        for margin in _MARGINS if len(stalled) else ():
            stalled = stalled[~self._tighten(relaxation, rows, stalled, margin)]
        is_left = self._is_open(rows) if is_open.any() else is_open
        going_on &= is_left
        self._give_up(rows[is_left & ~going_on & ~is_late], ROUNDING_DECIDES, SolveLimit.ROUNDING)
        self._give_up(rows[is_left & is_late], TIME_LIMIT, SolveLimit.TIME)
        return going_on

    def _keep_sure(self, relaxation: Relaxation, rows: Ints, output: KernelOutput) -> Bools:
        """Keep the points that need no asking. Returns which those are."""
        is_sure = np.isfinite(output.cost) & ~output.doubtful.any(axis=1)
        is_sure &= ~self._is_inexact(relaxation, output)
        self._keep(rows[is_sure], self._points(rows[is_sure], output.values[is_sure]))
        return is_sure

    def _give_up(self, rows: Ints, reason: str, limit: SolveLimit) -> None:
        self.result.reason[rows], self.result.limit[rows] = reason, [limit]

    def _relaxation(self, rows: Ints) -> Relaxation:
        old, own = self.task.rows[rows], [self.own_cuts.get(row, {}) for row in rows.tolist()]
        own_cuts = {}
        for i in {i for cuts in own for i in cuts}:
            own_cuts[i] = np.full((len(rows), max(len(cuts.get(i, ())) for cuts in own)), np.inf)
            for line, cuts in zip(own_cuts[i], own, strict=True):
                line[: len(cuts.get(i, ()))] = cuts.get(i, ())
        return self._lay_out(old, np.minimum(self.task.cost_cutoff, self.cost[rows]), own_cuts)

    def _lay_out(
        self, old: Floats, cost_cutoffs: Floats, own_cuts: Mapping[int, Floats]
    ) -> Relaxation:
        ends = self.decision.auxiliary.extended(old, *reach(self.space, old, cost_cutoffs))
        return Relaxation(self.arrays, self.domains, ends, self.cuts, own_cuts)

    def _kernel_input(self, rows: Ints, at: Ints) -> KernelInput:
        task, rows = self.task, rows[at]
        worth_having = (
            self.cost[rows] - optimality_gap(np.nan_to_num(self.cost[rows], posinf=0)) / 2
        )
        seconds = task.time_limit - task.known.seconds[rows] - self.result.seconds[rows]
        refusals = [self.refusals.get(row, ()) for row in rows.tolist()]
        return KernelInput(
            at, np.minimum(task.cost_cutoff, worth_having), seconds, refusals, task.first_witness
        )

    def _ask(
        self, relaxation: Relaxation, rows: Ints, kernel_input: KernelInput, advance: bool = False
    ) -> KernelOutput:
        output, rows = (
            run_kernels(relaxation, kernel_input, self.task.pool, advance),
            rows[kernel_input.rows],
        )
        self.result.seconds[rows] += output.seconds
        self.result.nodes[rows] += output.summary["nodes"]
        self.result.work[rows] += output.summary["work"]
        return output

    def _tighten(
        self,
        relaxation: Relaxation,
        rows: Ints,
        at: Ints,
        margin: float,
        pieces: Ints | None = None,
    ) -> Bools:
        """Look for actions with room to spare. Returns which of the rows `at` got one."""
        passed = np.zeros(len(at), dtype=bool)
        if len(at):
            kernel_input = replace(self._kernel_input(rows, at), margin=margin, pieces=pieces)
            output = self._ask(relaxation, rows, kernel_input)
            found = np.isfinite(output.cost)
            passed[found] = self._offer(rows[at[found]], output.values[found])
        return passed

    def _is_inexact(self, relaxation: Relaxation, output: KernelOutput) -> Bools:
        """Which points have a value that a term or a sum may only approximate."""
        if relaxation.joint is None:
            return np.zeros(len(output.cost), dtype=bool)
        is_wide = np.take_along_axis(relaxation.joint.pieces["length"], output.pieces, axis=1) > 0
        is_curved = np.array(
            [variable.shape is Shape.CURVED for variable in self.decision.variables]
        )
        is_loose = (output.positions > 0) & (output.values % 1 != 0)  # type: ignore[operator]
        return (is_wide & (is_curved | is_loose)).any(axis=1)

    def _points(self, rows: Ints, values: Floats) -> Floats:
        return self.space.derive(self.task.rows[rows], values[:, : len(self.space.schema)])

    def _offer(self, rows: Ints, values: Floats) -> Bools:
        """Put candidates to the verifier, each also in fewer digits. Returns which passed."""
        task, points = self.task, self._points(rows, values)
        shorter = self._points(rows, in_fewer_digits(task.rows[rows], points))
        differ = np.flatnonzero((shorter != points).any(axis=1, where=~np.isnan(points)))
        at, trials = (
            np.concatenate([differ, np.arange(len(rows))]),
            np.vstack([shorter[differ], points]),
        )
        verdict = task.verifier.inspect(rows[at], trials)
        passes = verdict.passes(task.cost_cutoff)
        passes[passes] = self.decision.are_firm(task.verifier, rows[at[passes]], trials[passes])
        for k in np.flatnonzero(verdict.failure[len(differ) :].astype(bool)).tolist():
            words = model_failed(verdict.failure[len(differ) + k])
            self._give_up(rows[[k]], words, SolveLimit.ERROR)
        passed, first = np.unique(at[passes], return_index=True)
        self._keep(rows[passed], trials[passes][first])
        return np.isin(np.arange(len(rows)), passed)

    def _keep(self, rows: Ints, points: Floats) -> None:
        if len(rows) == 0:
            return
        cost = self.space.cost(self.task.rows[rows], points)
        is_better = (cost < self.cost[rows]) & (cost <= self.task.cost_cutoff)
        rows = rows[is_better]
        self.result.points[rows], self.result.found[rows] = points[is_better], True
        self.cost[rows] = cost[is_better]

    def _is_open(self, rows: Ints) -> Bools:
        result = self.result
        old, new, bound = self.task.rows[rows], result.points[rows], result.bound[rows]
        is_done = proves(self.task, old, new, self.cost[rows], bound) | np.isinf(bound)
        is_done |= result.found[rows] & self.task.first_witness
        return ~is_done & ~result.reason[rows].astype(bool)

    def _cut_off(self, relaxation: Relaxation, output: KernelOutput, k: int, row: int) -> bool:
        """Exclude a point from each doubtful constraint that it fails, if that excludes no
        other."""
        refusals = self.refusals.setdefault(row, [])
        point, count = self._points(np.array([row]), output.values[[k]])[0], len(refusals)
        values = np.append(point, output.values[k, len(point) :])
        for t in np.flatnonzero(output.doubtful[k]).tolist():
            constraint, (trees, variables) = self.arrays.constraints[t], self.arrays.read_by(t)
            wide = [i for i in variables if relaxation.is_wide(k, output.pieces[k, i])]
            leaves = tuple(np.where(trees, output.leaves[k], ANYTHING).tolist())
            refusal = Refusal(
                t, leaves, {i: np.nan if np.isnan(values[i]) else values[i] for i in variables}
            )
            if (
                constraint.ask is None
                or refusal in refusals
                or not all(map(self._is_discrete, wide))
            ):
                continue
            if not constraint.ask(self.task.verifier, row, point):
                refusals.append(refusal)
                self._add_cuts(row, isolating_cuts(values, wide))
        return len(refusals) > count

    def _is_discrete(self, i: int) -> bool:
        if (derivation := self.space.derived.get(i)) is None:
            return self.domains[i].is_discrete
        return all(self._is_discrete(j) for j in derivation.operands if self.space.movable[j])

    def _add_cuts(self, row: int, cuts: dict[int, Floats]) -> bool:
        known, is_new = self.own_cuts.setdefault(row, {}), False
        for i, more in cuts.items():
            before = known.get(i, np.empty(0))
            known[i] = np.union1d(before, more)
            is_new |= len(known[i]) > len(before)
        return is_new
