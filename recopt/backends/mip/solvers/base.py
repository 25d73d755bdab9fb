"""What every adapter takes and gives."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.backends.mip.deadline import OutOfTime
from recopt.backends.mip.program import Program
from recopt.errors import UnsupportedError
from recopt.numerics import Floats

FEASIBILITY_TOLERANCE = 1e-9

# Given a function that stops a solver, a context during which an interrupt calls it.
Watch = Callable[[Callable[[], Any]], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Outcome:
    """The best values found, if any, and a proved bound on the objective: inf if infeasible.

    `nodes` and `iterations` count branch and bound and its relaxations, where the solver tells.
    """

    values: Floats | None
    bound: float
    is_finished: bool
    nodes: int = 0
    iterations: int = 0


def infeasible(nodes: int = 0, iterations: int = 0) -> Outcome:
    return Outcome(None, np.inf, True, nodes, iterations)


def highs_effort(info: Any) -> tuple[int, int]:
    """HiGHS counts -1 for what it did not use."""
    return max(info.mip_node_count, 0), max(info.simplex_iteration_count, 0)


Solver = Callable[[Program, float, Watch], Outcome]


def unwatched(stop: Callable[[], Any]) -> AbstractContextManager[None]:
    return nullcontext()


def solve_program(
    solver: Solver, program: Program, seconds: float, watch: Watch = unwatched
) -> Outcome:
    """Solve with zero gap and one worker. The empty cases, on which libraries differ, end here."""
    if program.is_contradictory:
        return infeasible()
    if not program.sorts:
        return Outcome(np.empty(0), program.objective.constant, True)
    try:
        return solver(program, min(max(seconds, 1e-3), 1e7), watch)
    except OutOfTime:
        return Outcome(None, -np.inf, False)


def load(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"Install it with: pip install {module.split('.')[0]}"
        if "undefined symbol" in str(error):
            remedy = 'highspy 1.15 and ortools clash; run: pip install "highspy!=1.15.*"'
        raise UnsupportedError(f"{module} cannot be imported ({error}). {remedy}") from error
