"""A step may fill in what an earlier one left missing, so that the column is not monotone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from recopt import L1, Problem, solve

pytestmark = pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")

STEPS = {
    "imputed root": lambda: [FunctionTransformer(np.sqrt), SimpleImputer()],
    "root of a scaled number": lambda: [
        StandardScaler(),
        FunctionTransformer(np.sqrt),
        FunctionTransformer(np.nan_to_num, kw_args={"nan": 2.0}),
    ],
    "imputed logarithm": lambda: [FunctionTransformer(np.log), StandardScaler(), SimpleImputer()],
}


@pytest.mark.parametrize(
    ("steps", "estimator"),
    [*((steps, LogisticRegression) for steps in STEPS), ("imputed root", DecisionTreeClassifier)],
)
@pytest.mark.parametrize("target", [0, 1])
def test_the_cost_is_that_of_a_fine_grid(steps, estimator, target):
    data = pd.DataFrame({"a": np.random.default_rng(0).uniform(-20, 100, 300)})
    column = np.ravel(make_pipeline(*STEPS[steps]()).fit_transform(data))
    labels = (column > np.quantile(column, 0.2)).astype(int)
    model = make_pipeline(*STEPS[steps](), estimator()).fit(data, labels)
    refused = data[model.predict(data) != target].sort_values("a")
    rows = refused.iloc[[0, len(refused) // 2, -1]]

    solutions = solve(Problem(model, data, target=target, cost=L1(scale=None)), rows)

    grid, spacing = np.linspace(data.a.min(), data.a.max(), 20_000, retstep=True)
    accepted = grid[model.predict(pd.DataFrame({"a": grid})) == target]
    nearest = np.abs(accepted - rows.to_numpy()).min(axis=1)
    assert list(solutions.status) == ["optimal"] * 3
    np.testing.assert_allclose(solutions.cost, nearest, atol=spacing)
