"""How long a row takes under a limit of one second, on inputs that are too large for it."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import recopt as ro

LIMIT, ROWS = 1.0, 2
Case = tuple[str, ro.Problem, list[str]]


def table(rows: int, columns: int) -> tuple[pd.DataFrame, Any]:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    merit = X @ random.normal(size=columns) + random.normal(size=rows) * columns**0.5 / 2
    return X, (merit > 0).astype(int)


def cases() -> Iterator[Case]:
    for columns in (500, 2_000):
        X, y = table(300, columns)
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
        backends = ["auto", "ortools", "pulp", "cvxpy", "growing_spheres"]
        yield f"linear, {columns} columns", ro.Problem(model, X, target=1, cost=ro.L1()), backends

    X, y = table(5_000, 20)
    model = RandomForestClassifier(60, max_depth=9, random_state=0).fit(X, y)
    backends = ["search", "ortools", "pulp", "tweak", "growing_spheres"]
    yield "60 trees of depth 9", ro.Problem(model, X, target=1, cost=ro.L1()), backends

    X, y = table(300, 100)
    X = X.mul(2).round().clip(-3, 3).astype(int)
    rules = [ro.Immutable(*X.columns[6:])]
    problem = ro.Problem(SVC().fit(X, y), X, target=1, rules=rules, cost=ro.L1())
    yield "117,649 actions, 100 columns", problem, ["enumerate", "growing_spheres"]

    X, y = table(1_000, 20)
    rules = [ro.Increase(*X.columns[:10]), ro.Decrease(*X.columns[10:]), ro.MaxChanges(3)]
    problem = ro.Problem(SVC().fit(X, y), X, target=1, rules=rules, cost=ro.L1())
    yield "black box, MaxChanges(3)", problem, ["growing_spheres"]


def timed(problem: ro.Problem, row: pd.DataFrame, backend: str) -> tuple[float, float, str]:
    """The seconds on the clock and of the processor for the whole call, and the status."""
    clock, processor = time.perf_counter(), time.process_time()
    status = ro.solve(problem, row, backend=backend, time_limit=LIMIT)[0].status
    return time.perf_counter() - clock, time.process_time() - processor, str(status)


def main() -> None:
    warnings.simplefilter("ignore", ro.RecoptWarning)
    print("| Input | Backend | Longest call, s | Its processor time, s | Statuses |")
    print("|---|---|---|---|---|")
    for name, problem, backends in cases():
        hardest = problem.data.iloc[np.argsort(np.asarray(problem.score(problem.data)))[:ROWS]]
        for backend in backends:
            ro.solve(problem, hardest[:1], backend=backend, time_limit=0.01)  # imports, compiling
            runs = [timed(problem, hardest[r : r + 1], backend) for r in range(ROWS)]
            clock, processor, _ = max(runs)
            statuses = ", ".join(run[2] for run in runs)
            print(f"| {name} | `{backend}` | {clock:.2f} | {processor:.2f} | {statuses} |")


if __name__ == "__main__":
    main()
