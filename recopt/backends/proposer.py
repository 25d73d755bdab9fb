"""Anyone's method as a backend: an object with ``propose(problem, X, *, random_state)``."""

import time
from typing import Any

import numpy as np

from recopt.backends.base import Backend, Findings, Task
from recopt.errors import DataError
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem


class Proposer(Backend):
    """Its candidates go through the gate like any other, and it proves nothing."""

    def __init__(self, method: Any) -> None:
        self.method = method
        self.name = str(getattr(method, "name", type(method).__name__))  # type: ignore[misc]

    def obstacle(self, compiled: Compiled) -> None:
        return None

    def prepare(self, problem: Problem, random_state: int) -> None:
        if hasattr(self.method, "fit") and _fitted_on(self.method) is not problem.data:
            self.method.fit(problem)
            getattr(self.method, "__dict__", {})[_MARK] = problem.data

    def run(self, task: Task) -> Findings:
        schema, started = task.compiled.space.schema, time.perf_counter()
        X = task.frame[list(schema.columns)]
        seed = (task.random_state + int(task.positions[0])) % 2**32
        proposed = self.method.propose(task.problem, X, random_state=seed)
        proposed = task.compiled.frame(proposed, f"What {self.name} proposed")
        if len(proposed) != len(X):
            raise DataError(
                f"{self.name} proposed {len(proposed)} rows for {len(X)}. Return one row for each, "
                "unchanged or all missing where there is no candidate."
            )
        findings = Findings.blank(task.rows)
        points, faults = schema.read(proposed)
        findings.found[:] = ~np.isnan(points).all(axis=1)
        findings.points[findings.found] = points[findings.found]
        findings.points[faults.mask] = np.where(np.isfinite(points), points, task.rows)[faults.mask]
        findings.seconds[:] = (time.perf_counter() - started) / len(X)
        return findings


_MARK = "_recopt_fitted_on"


def _fitted_on(method: Any) -> Any:
    return getattr(method, _MARK, None)
