"""Solve a partial set cover, greedily or exactly, and say what was proved."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recopt.backends import ORTools, PuLP
from recopt.backends.mip.program import Program
from recopt.backends.mip.solvers.base import SolverResult, solve_program
from recopt.backends.threads import ThreadPool
from recopt.errors import SpecError
from recopt.learn.cover_program import Cover, cover_program
from recopt.numerics import Bools, is_closed
from recopt.results.answers import Status
from recopt.tolerances import COVER_BOUND_ERROR, COVER_BOUND_ERROR_SHARE

_METHOD_NAMES = ("auto", "exact", "ortools", "pulp", "greedy")


@dataclass(frozen=True)
class CoverChoice:
    """Sets that do cover enough, and a proved bound on the cost of any that do."""

    chosen: Bools
    lower_bound: float
    status: Status


def cover_method(backend: Any, what: str) -> ORTools | PuLP | None:
    """The solver that the argument `what` names; None for the greedy method."""
    if isinstance(backend, ORTools | PuLP):
        return backend
    if not isinstance(backend, str) or backend not in _METHOD_NAMES:
        raise SpecError(f"{what} must be 'auto', 'ortools', 'pulp' or 'greedy', not {backend!r}.")
    if backend == "greedy":
        return None
    return PuLP() if backend == "pulp" else ORTools()


def solve_cover(
    cover: Cover, method: ORTools | PuLP | None, seconds: float, start: Bools | None = None
) -> CoverChoice:
    """The greedy choice, unless `method` finds a cheaper one in time.

    Greedy is also tried from the sets `start`, and that choice is preferred on a tie.
    """
    gainful = cover.costs < 0  # these are always chosen
    starts = [gainful | start, gainful] if start is not None and start.any() else [gainful]
    chosen = min((greedy_cover(cover, each) for each in starts), key=cover.costs.dot)
    least = float(cover.costs[gainful].sum())
    if method is None:
        return CoverChoice(chosen, least, Status.FEASIBLE)
    extra = cover.costs[chosen & ~gainful].sum()  # the cost beyond `least`
    bound = 0.0  # on that
    if extra > 0:
        # A set that costs nothing cannot hurt, and one dearer than the greedy choice cannot help.
        taken = cover.costs <= 0
        candidates = ~taken & (cover.costs <= extra)
        rest = cover.rest(taken, candidates)
        outcome = _interruptible(method, cover_program(rest), seconds)
        if outcome.solution is not None:
            taken[candidates] = outcome.solution[: len(rest.costs)] > 0.5
            if cover.holds(taken) and cover.costs[taken & ~gainful].sum() < extra:
                chosen = _without_needless(cover, taken)
                extra = cover.costs[chosen & ~gainful].sum()
        if np.isfinite(outcome.bound):
            bound = min(max(outcome.bound, 0.0), extra)
            if (rest.costs % 1 == 0).all():
                bound = np.ceil(bound - COVER_BOUND_ERROR - COVER_BOUND_ERROR_SHARE * bound)
    is_proved = is_closed(extra / _unit(cover), bound / _unit(cover))
    return CoverChoice(
        chosen, least + float(bound), Status.OPTIMAL if is_proved else Status.FEASIBLE
    )


def greedy_cover(cover: Cover, start: Bools) -> Bools:
    """Take the set that covers most of what is still needed for its cost, until nothing is."""
    chosen = start.copy()
    by_set = cover.incidence.T.tocsr()
    is_open = cover.uncovered(chosen)
    while (needed := cover.weights[is_open].sum() - cover.spare) > 0:
        gains = np.minimum(by_set @ (cover.weights * is_open), needed)
        free_gains = np.where(cover.costs <= 0, gains, 0)
        if free_gains.any():
            best = np.argmax(free_gains)
        else:
            best = np.argmax(gains / np.where(cover.costs > 0, cover.costs, 1))
        chosen[best] = True
        is_open[by_set.indices[by_set.indptr[best] : by_set.indptr[best + 1]]] = False
    return _without_needless(cover, chosen)


def _without_needless(cover: Cover, chosen: Bools) -> Bools:
    """Drop, dearest first, each set that is not needed. One of negative cost is kept."""
    chosen = chosen.copy()
    by_set = cover.incidence.T.tocsr()
    times_covered = cover.incidence @ chosen.astype(np.float64)
    droppable = np.flatnonzero(chosen & (cover.costs >= 0))
    for k in droppable[np.argsort(-cover.costs[droppable], kind="stable")]:
        elements = by_set.indices[by_set.indptr[k] : by_set.indptr[k + 1]]
        times_covered[elements] -= 1
        if cover.weights[times_covered == 0].sum() > cover.spare:
            times_covered[elements] += 1  # it is needed after all
        else:
            chosen[k] = False
    return chosen


def _interruptible(method: ORTools | PuLP, program: Program, seconds: float) -> SolverResult:
    """Solve on another thread, so that this one can take a Ctrl-C."""
    pool = ThreadPool()
    solve = partial(solve_program, method.solve_program, seconds=seconds, watch=pool.stoppable)
    return pool.map(solve, [program])[0]


def _unit(cover: Cover) -> float:
    """The smallest cost, so that a proof does not depend on the scale of the weights."""
    return float(cover.costs[cover.costs > 0].min(initial=1.0))
