"""Time one verb on two problems, in turn, so that their ratio comes from one run."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import recopt as ro

REPEATS = 3


def refused(problem: ro.Problem, X: pd.DataFrame, rows: int) -> pd.DataFrame:
    return X[~problem.accepts(X)][:rows]


def side_by_side(name: str, plain: Callable[[], Any], full: Callable[[], Any]) -> None:
    """Each is run once to warm up, and then timed in CPU seconds; the least time counts."""
    seconds = np.zeros((REPEATS + 1, 2))
    for attempt in range(REPEATS + 1):
        for k, run in enumerate((plain, full)):
            started = time.process_time()
            solutions = run()
            seconds[attempt, k] = time.process_time() - started
    without, with_them = seconds[1:].min(axis=0)
    print(
        f"{name}: {solutions}, {with_them:.2f} s against {without:.2f} s: "
        f"{with_them / without:.1f} times",
        flush=True,
    )


def fit_seconds(runs: list[tuple[Any, Any, Any]], repeats: int = REPEATS) -> Any:
    """The least CPU time of fitting each (model, X, y), taken in turns."""
    times = np.empty((repeats, len(runs)))
    for repeat, k in np.ndindex(times.shape):
        model, X, y = runs[k]
        started = time.process_time()
        model.fit(X, y)
        times[repeat, k] = time.process_time() - started
    return times.min(axis=0)
