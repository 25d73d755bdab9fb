"""A scaler and logistic regression on many columns: building the problem, and solving two rows."""

import time

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recopt as ro
from recopt.spec.costs import Cost

ROWS, NARROW, WIDE = 300, 200, 2_000


def measure(columns: int, cost: Cost) -> tuple[float, float, ro.Solutions]:
    """The CPU seconds to build and to solve, and the solutions."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, columns))).add_prefix("x")
    y = X.to_numpy() @ rng.normal(size=columns) > 0
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    refused = X[~model.predict(X)][:2]
    started = time.process_time()
    problem = ro.Problem(model, X, target=True, cost=cost)
    built = time.process_time()
    solutions = ro.solve(problem, refused, time_limit=1)
    return built - started, time.process_time() - built, solutions


if __name__ == "__main__":
    for cost in (ro.L1(scale=None), ro.MaxPercentileShift()):
        measure(5, cost)
        totals = []
        for columns in (NARROW, WIDE):
            build, solve, solutions = measure(columns, cost)
            totals.append(build + solve)
            print(f"{cost!r}, {columns:,} columns: {build:.2f} s + {solve:.2f} s, {solutions}")
        print(f"  {totals[1] / totals[0]:.1f}x")
