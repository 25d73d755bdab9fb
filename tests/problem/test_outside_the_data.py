"""Costs and default bounds where a row, or its action, lies outside the range of `data`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from tests.support.charges import Charges

PERCENTILE_COSTS = [
    ro.MaxPercentileShift(),
    ro.MaxPercentileShift(smooth=True),
    ro.TotalLogPercentileShift(),
    ro.TotalLogPercentileShift(smooth=True),
]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    return pd.DataFrame({"inc": random.uniform(1000, 9000, 200), "debt": np.linspace(0, 3000, 200)})


def linear(data, weights, limit):
    """Accepts where the weighted sum is above `limit`."""
    model = LogisticRegression().fit(data, np.arange(len(data)) % 2 == 0)
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([-float(limit)])
    return model


def test_a_debt_far_outside_the_data_is_not_cut_for_free(data):
    problem = ro.Problem(linear(data, [0, -1], -6000), data, target=True)
    row = {"inc": 8900.0, "debt": 900_000.0}
    assert ro.solve(problem, row, budget=0.001)[0].status == "infeasible"
    assert ro.solve(problem, row)[0].cost == pytest.approx(894_000 / 3000, rel=1e-6)


@pytest.mark.parametrize("backend", ["auto", "search", "ortools"])
@pytest.mark.parametrize("cost", PERCENTILE_COSTS, ids=repr)
@pytest.mark.parametrize(("old", "new"), [(9000, 1000), (9000, 4500), (1000, -3000)])
def test_percentile_costs_rise_by_one_for_each_range(data, cost, backend, old, new):
    rules = [ro.Actionable("debt"), ro.Bounds("debt", None, None)]
    problem = ro.Problem(linear(data, [0, -1], -new), data, target=True, rules=rules, cost=cost)
    solution = ro.solve(problem, {"inc": 5000.0, "debt": float(old)}, backend=backend)[0]
    charges = Charges(cost, {"debt": data.debt.to_numpy()}, {})
    expected = charges({"debt": old}, {"debt": np.array([float(new)])})[0]
    assert solution.status == "optimal"
    assert solution.cost == pytest.approx(expected, rel=1e-5)
    assert expected >= 1


@pytest.mark.parametrize("cost", PERCENTILE_COSTS, ids=repr)
def test_a_constant_column_costs_one_a_unit(data, cost):
    data = data.assign(debt=0)
    problem = ro.Problem(linear(data, [0, -1], -1.5), data, target=True, cost=cost)
    assert ro.solve(problem, {"inc": 5000.0, "debt": 4})[0].cost == pytest.approx(3)


@pytest.mark.parametrize(("budget", "status"), [(2.4, "infeasible"), (2.6, "optimal")])
def test_a_budget_reaches_only_so_far_into_the_data(data, budget, status):
    model = DecisionTreeClassifier().fit(data, data.debt < 1500)
    problem = ro.Problem(model, data, target=True)
    assert ro.solve(problem, {"inc": 5000.0, "debt": 9000.0}, budget=budget)[0].status == status
