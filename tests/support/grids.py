"""A table small enough to list every point of, and the check that a proof equals that list."""

import itertools

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt.models.read import Reading

NUMBERS = ["debt", "income", "age"]
GRID = pd.DataFrame(
    itertools.product(range(-3, 5), range(1, 8), range(20, 26), ["clerk", "cook", "none"]),
    columns=[*NUMBERS, "job"],
)
_rng = np.random.default_rng(0)
X = GRID.sample(400, random_state=0, ignore_index=True)
_merit = X.income - X.debt - 0.3 * X.debt**2 + 0.5 * X.age - 2 * (X.job == "none")
Y = (_merit + _rng.normal(0, 1.5, len(X)) > _merit.quantile(0.65)).astype(int)


def reading_of(problem):
    reading = problem.compiled.models[0].reading
    assert isinstance(reading, Reading), reading
    return reading


def assert_cheapest(problem, accepts, rows=None):
    """`accepts` asks the model itself. A missing or special value of a row stays as it is."""
    data = problem.data
    rows = data.dropna() if rows is None else rows
    rows = rows[~np.asarray(accepts(rows))][:5]
    is_deep = len(getattr(reading_of(problem).structures[0], "layers", ())) > 1
    found = ro.solve(problem, rows, backend="ortools" if is_deep else "search")
    assert len(rows)
    for r, solution in enumerate(found):
        row, points = rows[r : r + 1], GRID[data.columns].drop_duplicates(ignore_index=True)
        for name in (name for name in data if not row[name].isin(GRID[name]).all()):
            points = pd.concat([points, points.assign(**{name: row[name].iloc[0]})])
        points = points.dropna(how="all").astype(data.dtypes).reset_index(drop=True)
        points = points[np.asarray(accepts(points))]
        checked = ro.verify(problem, row, points)
        costs = checked.cost[checked.allowed]
        assert solution.status == ("optimal" if len(costs) else "infeasible"), solution
        assert not len(costs) or solution.cost == pytest.approx(costs.min(), rel=1e-6)
