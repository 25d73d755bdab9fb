"""Fitting a recourse forest, against scikit-learn's, against itself at lambda 0, and at ten times
the rows, on one thread: python -m benchmarks.ract_speed
"""

import time
import tracemalloc
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import recopt as ro
from benchmarks.ract import BUDGET, NAMES, PUBLISHED_FORESTS, task, terms
from benchmarks.timing import fit_seconds

SIZE = {"n_estimators": 100, "max_depth": 16, "random_state": 0}


def peak_megabytes(model: Any, X: Any, y: Any) -> float:
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def forest(name: str, criterion: str) -> Any:
    weight = PUBLISHED_FORESTS[name][-1]
    return ro.RecourseForestClassifier(
        **SIZE, **terms(name), budget=BUDGET, recourse_weight=weight, criterion=criterion
    )


def simulated(rows: int) -> tuple[pd.DataFrame, Any]:
    """Sixteen real features, so that no two rows are alike."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 16))).add_prefix("x")
    return X, X @ np.linspace(1, 0, 16) + 2 * rng.normal(size=rows) > 0


def scaling(label: str, model: Any, X: Any, y: Any) -> None:
    runs = [(model, X[::10], y[::10]), (model, X, y)]
    (short, long), (small, large) = fit_seconds(runs, 2), [peak_megabytes(*run) for run in runs]
    print(
        f"{label}, {len(X) // 10:,} to {len(X):,} rows: {short:.2f} to {long:.2f} s "
        f"({long / short:.1f}-fold), {small:.1f} to {large:.1f} MB ({large / small:.1f}-fold)"
    )


def main() -> None:
    started = time.perf_counter()
    ro.RecourseForestClassifier(1).fit(*simulated(50))
    print(f"start-up and loading or compiling the kernels: {time.perf_counter() - started:.1f} s")
    for name in NAMES:
        plain = forest(name, "error").set_params(recourse_weight=0)
        models = RandomForestClassifier(**SIZE), forest(name, "error"), forest(name, "gini"), plain
        theirs, error, gini, free = fit_seconds([(model, *task(name).train) for model in models])
        print(
            f"{name}: scikit-learn {theirs:.2f} s, error {error:.2f} s ({error / theirs:.2f}), "
            f"gini {gini:.2f} s ({gini / theirs:.2f}); error against lambda 0: {error / free:.2f}"
        )
    scaling("credit", forest("credit", "error"), task("credit").X, task("credit").y)
    rules = [ro.Immutable("x0", "x1", "x2", "x3")]
    model = ro.RecourseForestClassifier(**SIZE, rules=rules, budget=BUDGET, criterion="error")
    scaling("simulated", model, *simulated(100_000))


if __name__ == "__main__":
    main()
