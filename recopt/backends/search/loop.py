"""Solve, verify, refine: the loop that takes rows from relaxations to proofs.

Nearly always the first optimum of the kernels is the answer. Otherwise it is a lower bound, and the
row goes round again, with the refused point cut off or the bent pieces cut finer.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from recopt.backends.base import ROUNDING_DECIDES, TIME_LIMIT, BackendResult, model_failed
from recopt.backends.closing import cost_cutoff_below, proves
from recopt.backends.no_good import NoGood
from recopt.backends.search.bisecting import is_wide_maximum, run_bisecting
from recopt.backends.search.calls import KernelInput, KernelOutput, run_kernels
from recopt.backends.search.checkers import Checker
from recopt.backends.search.kernels.common import ANYTHING
from recopt.backends.search.mixed.branch import run_mixed
from recopt.backends.search.refine import SearchRefinements, finer_cuts, isolating_cuts, level_cuts
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.search.relaxers import Relaxer
from recopt.backends.threads import ThreadPool
from recopt.ir.terms import Shape
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.results.stats import SolveLimit
from recopt.space.row_limits import RowLimits
from recopt.tolerances import CURVE_TIGHTENINGS, LEAST_SEARCH_TIGHTENING, SEARCH_TIGHTENINGS

_PIECES_A_PORTION = 4_000_000  # over all rows that are relaxed at once; this limits the memory
_JOINT_PIECE_SIZE = 8  # a piece with terms takes about this many times the memory of a plain one
_MOST_REFINEMENTS = 200
_BOLD_TIGHTENING = 0.05


@dataclass(frozen=True)
class SearchRequest:
    """What the search is asked about some encoded `rows`.

    Attributes
    ----------
    margin, cost_cutoff, time_limit, first_witness
        As in a `Task`.
    seconds_before
        By row, the part of the time limit that other backends have used.
    tightens_when_late
        Whether a row that is out of time may still try tightened constraints, to get an action.
    limits
        Further limits on each row's changes, over the decision's variables.
    """

    compiled: Compiled
    rows: Floats
    margin: float
    cost_cutoff: float
    time_limit: float
    first_witness: bool
    pool: ThreadPool
    seconds_before: Floats
    tightens_when_late: bool = True
    limits: RowLimits | None = None


class SearchRun:
    """Searches the relaxations that `relaxer` builds for points that `checker` passes.

    It writes to `result`, which has an entry for each row of the request, and adds what it learns
    to `refinements`. In the methods, `positions` index the request's rows, and a relaxation is
    always that of the rows at `positions`.

    Attributes
    ----------
    cost
        By row, that of the best solution so far; inf if there is none.
    last_tried
        The latest candidate, whether it passed or not. Meant for a request of one row.
    """

    def __init__(
        self,
        request: SearchRequest,
        relaxer: Relaxer,
        checker: Checker,
        result: BackendResult,
        refinements: SearchRefinements | None = None,
    ) -> None:
        self.request = request
        self.relaxer = relaxer
        self.checker = checker
        self.result = result
        self.refinements = refinements or SearchRefinements()
        self.arrays = relaxer.arrays
        self.space = self.arrays.decision.space
        self.cost = np.full(len(request.rows), np.inf)
        self.last_tried: Floats | None = None
        # If any action will do, there is no optimum to close in on.
        self._is_wide_maximum = is_wide_maximum(self.arrays) and not request.first_witness
        self._run_kernels: Callable[..., KernelOutput] = run_kernels
        if self.arrays.is_mixed:
            self._run_kernels = run_mixed
        elif self._is_wide_maximum:
            self._run_kernels = run_bisecting
        self._is_curved = self.arrays.is_factor | np.array(
            [variable.shape is Shape.CURVED for variable in self.arrays.decision.variables]
        )

    def solve(self, positions: Ints) -> None:
        """Go round until each of these rows is proved, out of time, or beyond refining."""
        for open_rows in self._portions(positions):
            number = 0
            while len(open_rows) and not self.request.pool.is_stopped:
                with self._sharing_overhead(open_rows):
                    needs_another = self._round(open_rows, number)
                open_rows = open_rows[needs_another]
                number += 1

    def search_locally(self, positions: Ints) -> None:
        """Keep what the kernels' local search finds beyond doubt. The bounds are left alone."""
        pool = self.request.pool
        for portion in self._portions(positions):
            if pool.is_stopped:
                return
            with self._sharing_overhead(portion):
                relaxation = self._relaxation(portion)
                kernel_input = self._kernel_input(portion, np.arange(len(portion)))
                without_time_to_branch = replace(kernel_input, seconds=np.zeros(len(portion)))
                output = self._run_kernels(relaxation, without_time_to_branch, pool)
                self._count_effort(portion, output)
                self._keep_sure(relaxation, portion, output)
                pool.advance(int(self.result.found[portion].sum()))

    def keep(self, positions: Ints, points: Floats) -> None:
        """Store those of some solutions that are within the cutoff and beat their rows' best."""
        if len(positions) == 0:
            return
        cost = self.space.cost(self.request.rows[positions], points)
        is_better = (cost < self.cost[positions]) & (cost <= self.request.cost_cutoff)
        improved = positions[is_better]
        self.result.points[improved] = points[is_better]
        self.result.found[improved] = True
        self.cost[improved] = cost[is_better]

    def _portions(self, positions: Ints) -> list[Ints]:
        """Groups of rows whose relaxation fits in memory."""
        size_of_row = self.relaxer.count_pieces()
        if self.arrays.is_joint:
            size_of_row *= _JOINT_PIECE_SIZE
        size = max(1, _PIECES_A_PORTION // size_of_row)
        return [positions[start : start + size] for start in range(0, len(positions), size)]

    @contextmanager
    def _sharing_overhead(self, positions: Ints) -> Iterator[None]:
        """Charge these rows equally for the time that a block spends outside the kernels."""
        pool, seconds = self.request.pool, self.result.seconds
        started = time.perf_counter() - pool.compiling
        charged_before = seconds[positions].sum()
        yield
        elapsed = time.perf_counter() - pool.compiling - started
        in_kernels = (seconds[positions].sum() - charged_before) / pool.threads
        seconds[positions] += max(elapsed - in_kernels, 0.0) / len(positions)

    def _round(self, positions: Ints, number: int) -> Bools:
        """Solve the relaxation, verify its optima, and refine it. Returns which rows go on."""
        relaxation = self._relaxation(positions)
        kernel_input = self._kernel_input(positions, np.arange(len(positions)))
        is_first = number == 0  # a row counts toward the progress bar once
        output = self._run_kernels(relaxation, kernel_input, self.request.pool, is_first)
        self._count_effort(positions, output)
        self._raise_bounds(positions, output.bound, kernel_input.cost_cutoffs)
        passed = self._verify_optima(relaxation, positions, output)
        is_open = self._is_open(positions)
        if not is_open.any():
            return is_open

        is_out_of_time = self.result.seconds[positions] >= self.request.time_limit
        is_late = output.summary["is_late"] | is_out_of_time
        is_refined = np.zeros(len(positions), dtype=bool)
        for k in np.flatnonzero(is_open & np.isfinite(output.cost) & ~is_late).tolist():
            position = int(positions[k])
            is_refined[k] = self._add_no_goods(relaxation, output, k, position)
            if number < _MOST_REFINEMENTS:
                cuts = finer_cuts(relaxation, k, output.pieces[k], output.values[k])
                is_refined[k] |= self.refinements.add_cuts(position, cuts)
        if self._is_wide_maximum and number < _MOST_REFINEMENTS:
            self._cut_at_levels(positions[is_refined], output.values[is_refined])

        if number == 1:  # refining may take long, so get some action first
            lacks_action = is_refined & np.isinf(self.cost[positions])
            self._tighten(relaxation, positions, np.flatnonzero(lacks_action), _BOLD_TIGHTENING)
        is_stalled = is_open & ~is_refined
        if self._has_float32_network:
            # Under float32's wide allowance, a cheaper action may lie in other pieces.
            unproved = np.flatnonzero(is_stalled & passed & ~is_late)
            self._tighten(relaxation, positions, unproved, LEAST_SEARCH_TIGHTENING)
        refused = np.flatnonzero(is_stalled & ~passed)
        for tightening in SEARCH_TIGHTENINGS:
            refused = refused[~self._tighten(relaxation, positions, refused, tightening)]

        is_open = self._is_open(positions)
        is_beyond_refining = is_open & ~is_refined & ~is_late
        self._give_up(positions[is_beyond_refining], ROUNDING_DECIDES, SolveLimit.ROUNDING)
        self._give_up(positions[is_open & is_late], TIME_LIMIT, SolveLimit.TIME)
        return is_open & is_refined

    def _cut_at_levels(self, positions: Ints, optima: Floats) -> None:
        """Cut all variables of these rows where the optimum may lie. `optima` are relaxed ones."""
        if len(positions) == 0:
            return
        rows = self.request.rows[positions]
        true_cost = self.space.cost(rows, self.checker.points(positions, optima))
        highest = np.fmin(self.cost[positions], true_cost)
        found = level_cuts(self.arrays.decision, rows, self.result.bound[positions], highest)
        for position, cuts in zip(positions.tolist(), found, strict=True):
            self.refinements.add_cuts(position, cuts)

    @property
    def _has_float32_network(self) -> bool:
        networks = (constraint.network for constraint in self.arrays.constraints)
        return any(network is not None and network.is_single for network in networks)

    def _relaxation(self, positions: Ints) -> Relaxation:
        cost_cutoffs = np.minimum(self.request.cost_cutoff, self.cost[positions])
        own_cuts = self.refinements.cuts_by_variable(positions)
        return self.relaxer.relax(self.request.rows[positions], cost_cutoffs, own_cuts)

    def _kernel_input(self, positions: Ints, among: Ints) -> KernelInput:
        """The question about the rows `among` of a relaxation."""
        request = self.request
        asked = positions[among]
        return KernelInput(
            rows=among,
            cost_cutoffs=np.minimum(request.cost_cutoff, cost_cutoff_below(self.cost[asked])),
            seconds=request.time_limit - request.seconds_before[asked] - self.result.seconds[asked],
            no_goods=[self.refinements.no_goods.get(position, {}) for position in asked.tolist()],
            first_witness=request.first_witness,
            limits=None if request.limits is None else request.limits.take(asked),
        )

    def _count_effort(self, positions: Ints, output: KernelOutput) -> None:
        self.result.seconds[positions] += output.seconds
        self.result.nodes[positions] += output.summary["nodes"]
        self.result.work[positions] += output.summary["work"]

    def _raise_bounds(self, positions: Ints, bound: Floats, cost_cutoffs: Floats) -> None:
        """A bound holds only up to its cutoff; unless that was the request's, and none is met."""
        is_infeasible = np.isinf(bound) & np.isinf(self.cost[positions])
        proved = np.where(is_infeasible, np.inf, np.minimum(bound, cost_cutoffs))
        self.result.bound[positions] = np.maximum(self.result.bound[positions], proved)

    def _is_open(self, positions: Ints) -> Bools:
        """Which rows have neither an answer nor a reason to give up."""
        request, result = self.request, self.result
        old, new, bound = request.rows[positions], result.points[positions], result.bound[positions]
        is_done = proves(request, old, new, self.cost[positions], bound) | np.isinf(bound)
        if request.first_witness:
            is_done |= result.found[positions]
        return ~is_done & ~result.reason[positions].astype(bool)

    def _give_up(self, positions: Ints, reason: str, limit: SolveLimit) -> None:
        self.result.reason[positions] = reason
        self.result.limit[positions] = [limit]  # in a list, or NumPy would store its plain string

    def _verify_optima(
        self, relaxation: Relaxation, positions: Ints, output: KernelOutput
    ) -> Bools:
        """Keep each optimum that is a solution, or else a point just beside it. Returns which."""
        passed = self._keep_sure(relaxation, positions, output)
        is_found = np.isfinite(output.cost)
        unsure = np.flatnonzero(is_found & ~passed)
        if len(unsure) == 0:
            return passed
        passed[unsure] = self._check(positions[unsure], output.values[unsure])

        # A refused optimum has usually missed by rounding alone, so try again on the same pieces.
        failed = np.flatnonzero(is_found & ~passed & self._is_open(positions))
        passed[failed] = self._tighten(
            relaxation, positions, failed, LEAST_SEARCH_TIGHTENING, output.pieces[failed]
        )
        if self._is_curved.any():
            # These points may be far from optimal, so their rows do not count as passed.
            failed = failed[~passed[failed]]
            for tightening in CURVE_TIGHTENINGS:
                pieces = output.pieces[failed]
                failed = failed[~self._tighten(relaxation, positions, failed, tightening, pieces)]
        return passed

    def _keep_sure(self, relaxation: Relaxation, positions: Ints, output: KernelOutput) -> Bools:
        """Keep the points that hold beyond doubt, without asking a model. Returns which."""
        is_sure = np.isfinite(output.cost) & ~output.doubtful.any(axis=1)
        is_sure &= ~self._is_inexact(relaxation, output)
        if is_sure.any():
            points = self.checker.points(positions[is_sure], output.values[is_sure])
            self.last_tried = points[0]
            self.keep(positions[is_sure], points)
        return is_sure

    def _is_inexact(self, relaxation: Relaxation, output: KernelOutput) -> Bools:
        """Which points have a value at which a line only approximates a term, or a sum rounds."""
        if relaxation.joint is None or output.offsets is None:
            return np.zeros(len(output.cost), dtype=bool)
        if self.arrays.has_arithmetic:  # the network kernels' derived values are not computed ones
            return np.ones(len(output.cost), dtype=bool)
        is_wide = np.take_along_axis(relaxation.joint.pieces["length"], output.pieces, axis=1) > 0
        is_inner_fraction = (output.offsets > 0) & (output.values % 1 != 0)
        return (is_wide & (self._is_curved | is_inner_fraction)).any(axis=1)

    def _check(self, positions: Ints, values: Floats) -> Bools:
        """Put candidates to the checker, and keep those that pass. Returns which did."""
        if len(positions) == 0:
            return np.zeros(0, dtype=bool)
        points = self.checker.points(positions, values)
        self.last_tried = points[0]
        checked = self.checker.check(positions, points)
        for k in np.flatnonzero(checked.failure.astype(bool)).tolist():
            self._give_up(positions[[k]], model_failed(checked.failure[k]), SolveLimit.ERROR)
        self.keep(positions[checked.passed], checked.points[checked.passed])
        return checked.passed

    def _tighten(
        self,
        relaxation: Relaxation,
        positions: Ints,
        among: Ints,
        tightening: float,
        pieces: Ints | None = None,
    ) -> Bools:
        """Solve the rows `among` under tightened constraints. Returns which got a solution.

        With `pieces`, each row may use only its own line of those.
        """
        request = self.request
        asked = positions[among]
        passed = np.zeros(len(asked), dtype=bool)
        if len(asked) == 0:
            return passed
        are_all_late = (self.result.seconds[asked] >= request.time_limit).all()
        if are_all_late and not request.tightens_when_late:
            return passed
        kernel_input = self._kernel_input(positions, among)
        kernel_input = replace(kernel_input, tightening=tightening, pieces=pieces)
        output = self._run_kernels(relaxation, kernel_input, request.pool)
        self._count_effort(asked, output)
        is_found = np.isfinite(output.cost)
        passed[is_found] = self._check(asked[is_found], output.values[is_found])
        return passed

    def _add_no_goods(
        self, relaxation: Relaxation, output: KernelOutput, k: int, position: int
    ) -> bool:
        """Cut off the point of the relaxation's row k from each doubtful constraint that it fails.

        Returns whether any no-good is new.
        """
        point = self.checker.points(np.array([position]), output.values[[k]])[0]
        values = np.append(point, output.values[k, len(point) :])
        is_any_new = False
        for t in np.flatnonzero(output.doubtful[k]).tolist():
            constraint = self.arrays.constraints[t]
            if constraint.ask is None:
                continue
            reads_tree, variables = self.arrays.read_by(t)
            leaves = tuple(np.where(reads_tree, output.leaves[k], ANYTHING).tolist())
            known = self.refinements.no_goods.get(position, {}).get(t, [])
            if NoGood(constraint, _values_of(variables, values), leaves) in known:
                # A relaxed derived value can slip past its no-good by a bit. Its operands cannot.
                variables = self._with_operands(variables)
            no_good = NoGood(constraint, _values_of(variables, values), leaves)
            wide = [i for i in variables if relaxation.is_wide(k, output.pieces[k, i])]
            # Among real numbers, the next point would fail too, and so on without end.
            if no_good in known or not all(map(self._is_discrete, wide)):
                continue
            if not constraint.ask(self.checker.verifier, position, point):
                self.refinements.no_goods.setdefault(position, {})[t] = [*known, no_good]
                # The kernels can exclude only whole pieces.
                self.refinements.add_cuts(position, isolating_cuts(values, wide))
                is_any_new = True
        return is_any_new

    def _with_operands(self, variables: Iterable[int]) -> list[int]:
        """These variables, with each derived one replaced by the features that it comes from."""
        found: set[int] = set()
        for i in variables:
            if i in self.space.derived:
                found.update(self._with_operands(self.space.derived[i].operands))
            else:
                found.add(i)
        return sorted(found)

    def _is_discrete(self, i: int) -> bool:
        derivation = self.space.derived.get(i)
        if derivation is None:
            return self.relaxer.domains[i].is_discrete
        return all(self._is_discrete(j) for j in derivation.operands if self.space.movable[j])


def _values_of(variables: list[int], values: Floats) -> dict[int, float]:
    """As a `NoGood` holds them."""
    return {i: np.nan if np.isnan(values[i]) else values[i] for i in variables}
