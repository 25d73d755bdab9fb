"""Time one cell with one seed, here or in a process that imports an earlier release."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import recopt as ro
from benchmarks.grid.cells import Cell, problem_of, refused_rows

BUDGETS = {"L1": 0.15, "default": 0.15, "Mahalanobis": 1.0}  # some rows then have no recourse


class Run(NamedTuple):
    """The CPU seconds for all rows; and by row, its seconds, status and cost."""

    cpu: float
    seconds: list[float]
    status: list[str]
    cost: list[float]


class Settings(NamedTuple):
    rows: int
    time_limit: float


Verb = Callable[[ro.Problem, pd.DataFrame, float, float], list[ro.Solution]]


def _solve_with(backend: str) -> Verb:
    return lambda problem, rows, budget, limit: list(
        ro.solve(problem, rows, backend=backend, time_limit=limit)
    )


def _one_by_one(problem: ro.Problem, rows: pd.DataFrame, budget: float, limit: float) -> Any:
    return [ro.solve(problem, row, time_limit=limit)[0] for row in rows.to_dict("records")]


def _audit(problem: ro.Problem, rows: pd.DataFrame, budget: float, limit: float) -> Any:
    return list(ro.audit(problem, rows, budget=budget, time_limit=limit).solutions)


def _page(problem: ro.Problem, rows: pd.DataFrame, budget: float, limit: float) -> Any:
    audit = ro.audit(problem, rows, budget=budget, time_limit=limit)
    with tempfile.TemporaryDirectory() as folder:
        audit.to_html(Path(folder, "audit.html"))
    return list(audit.solutions)


def _diagnose(problem: ro.Problem, rows: pd.DataFrame, budget: float, limit: float) -> Any:
    found = (
        ro.diagnose(problem, row, budget=budget, time_limit=limit)
        for row in rows.to_dict("records")
    )
    return [each.solution for each in found]


VERBS: dict[str, Verb] = {
    "solve": _solve_with("auto"),
    "one-row": _one_by_one,
    "ortools": _solve_with("ortools"),
    "pulp": _solve_with("pulp"),
    "audit": _audit,
    "page": _page,
    "diagnose": _diagnose,
}


def run(cell: Cell, seed: int, settings: Settings) -> Run:
    """After a short run on one row, which loads the kernels and the solvers."""
    warnings.simplefilter("ignore")
    problem = problem_of(cell, seed)
    rows = refused_rows(problem, cell, seed, settings.rows)
    verb, budget = VERBS[cell.verb], BUDGETS[cell.cost]
    verb(problem, rows[:1], budget, 0.2)
    started = time.process_time()
    found = verb(problem, rows, budget, settings.time_limit)
    return Run(
        cpu=time.process_time() - started,
        seconds=[float(each.seconds) for each in found],
        status=[str(each.status) for each in found],
        cost=[float(each.cost) for each in found],
    )


class Release:
    """A process that has recopt from `folder`, and the benchmarks from here."""

    def __init__(self, folder: Path) -> None:
        code = (
            f"import sys; sys.path.insert(0, {str(folder)!r}); import recopt; del sys.path[0];"
            "from benchmarks.grid.runs import serve; serve()"
        )
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, cell: Cell, seed: int, settings: Settings) -> Run:
        print(json.dumps([cell, seed, settings]), file=self._process.stdin, flush=True)
        return Run(*json.loads(self._process.stdout.readline()))


def serve() -> None:
    for line in sys.stdin:
        cell, seed, settings = json.loads(line)
        print(json.dumps(run(Cell(*cell), seed, Settings(*settings))), flush=True)
