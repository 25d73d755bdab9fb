"""What every adapter takes and gives."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.backends.mip.program import Program
from recopt.deadline import OutOfTime
from recopt.errors import UnsupportedError
from recopt.numerics import Floats

# Given a function that stops a solver, a context during which an interrupt calls it.
Watch = Callable[[Callable[[], Any]], AbstractContextManager[Any]]


@dataclass(frozen=True)
class SolverResult:
    """What a solver found out about a program.

    Attributes
    ----------
    solution
        The best value found for each column, or None.
    bound
        A proved lower bound on the objective; inf if the program is infeasible.
    is_finished
        False if the solver ran out of time or was interrupted.
    nodes, iterations
        Of the branch and bound and of its relaxations, where the solver tells.
    """

    solution: Floats | None
    bound: float
    is_finished: bool
    nodes: int = 0
    iterations: int = 0


# Takes a program, a time limit in seconds and a `Watch`.
Solver = Callable[[Program, float, Watch], SolverResult]


def infeasible(nodes: int = 0, iterations: int = 0) -> SolverResult:
    return SolverResult(None, np.inf, is_finished=True, nodes=nodes, iterations=iterations)


def unwatched(stop: Callable[[], Any]) -> AbstractContextManager[None]:
    return nullcontext()


def solve_program(
    solver: Solver, program: Program, seconds: float, watch: Watch = unwatched
) -> SolverResult:
    """Solve with zero gap and one worker. The empty cases, on which libraries differ, end here."""
    if program.is_contradictory:
        return infeasible()
    if not program.column_types:
        return SolverResult(np.empty(0), program.objective.constant, is_finished=True)
    seconds = min(max(seconds, 1e-3), 1e7)  # a time limit that every library takes
    try:
        return solver(program, seconds, watch)
    except OutOfTime:
        return SolverResult(None, -np.inf, is_finished=False)


def load(module: str) -> Any:
    """Import a solver library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"Install it with: pip install {module.split('.')[0]}"
        if "undefined symbol" in str(error):
            remedy = 'highspy 1.15 and ortools clash; run: pip install "highspy!=1.15.*"'
        raise UnsupportedError(f"{module} cannot be imported ({error}). {remedy}") from error
