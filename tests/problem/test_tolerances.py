"""Whole numbers have no tolerance, and that of a real feature or a cost follows its size."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

COST = ro.L1(scale=None)
BIG = 3_000_000_000


def needing_six(origin, unit, rules, estimator=DecisionTreeClassifier):
    steps = np.tile(np.arange(10), 10)
    X = pd.DataFrame({"a": origin + unit * steps, "b": origin + unit * np.sort(steps)})
    model = make_pipeline(StandardScaler(), estimator()).fit(X, steps >= 6)
    return ro.Problem(model, X, target=True, rules=rules, cost=COST), X[:1]


@pytest.mark.filterwarnings("ignore:Of the 100 reference rows")
@pytest.mark.parametrize("backend", ["auto", "ortools", "pulp"])
@pytest.mark.parametrize(("origin", "unit"), [(BIG, 1), (BIG, 0.5), (0, 1e-10), (10**15, 1)])
def test_a_comparison_holds_at_any_size(origin, unit, backend):
    for most, status in ((4, "infeasible"), (6, "optimal")):
        problem, row = needing_six(origin, unit, [ro.new("a") <= origin + most * unit])
        assert ro.solve(problem, row, backend=backend)[0].status == status
        point = row.assign(a=origin + 6 * unit)
        assert ro.verify(problem, row, point).allowed[0] == (status == "optimal")


@pytest.mark.parametrize(("origin", "unit"), [(BIG, 1), (BIG, 0.5), (0, 1e-10)])
def test_steps_and_links_hold_at_any_size(origin, unit):
    problem, row = needing_six(origin, unit, [ro.Step("a", 4 * unit)])
    assert ro.solve(problem, row).cost[0] == pytest.approx(8 * unit, rel=1e-9, abs=0)
    assert not ro.verify(problem, row, row.assign(a=origin + 6 * unit)).allowed[0]
    problem = problem.replace(rules=[ro.Link("b", "a", 1), ro.Indirect("a")])
    points = pd.DataFrame({"a": origin + 6 * unit, "b": origin + np.array([5, 6]) * unit})
    assert ro.verify(problem, row, points).allowed.tolist() == [False, True]
    solution = ro.solve(problem, row)[0]
    assert solution.status == "optimal" and solution.cost >= 11 * unit * (1 - 1e-6)


def test_an_outlier_does_not_widen_a_tolerance():
    X = pd.DataFrame({"a": [0.5, 1.5, 2.5, 3.5, 999_999_999]})
    with pytest.warns(ro.RecoptWarning, match="reference rows"):
        problem = ro.Problem(lambda X: (X.a > 3) * 1.0, X, target=1, rules=[ro.new("a") <= 3])
    assert not ro.verify(problem, X[:1], {"a": 3.001}).allowed[0]


@pytest.mark.parametrize("backend", ["auto", "ortools", "pulp", "enumerate"])
def test_tiny_costs_are_told_apart(scorecard, backend):
    X = pd.DataFrame({"a": [0, 999_999_999], "b": [0, 999_999_999]})
    rules = [ro.Bounds("a", 0, 200), ro.Bounds("b", 0, 200), ro.Step("a", 50), ro.Step("b", 7)]
    problem = ro.Problem(scorecard(330.5, a=3, b=2), X, target=1, rules=rules, cost=ro.L1())
    solution = ro.solve(problem, X[:1], backend=backend)[0]
    assert solution.status == "optimal" and solution.changes == {"a": (0, 100), "b": (0, 21)}
    for units, status in ((121, "optimal"), (120.5, "infeasible")):
        assert (
            ro.solve(problem, X[:1], backend=backend, budget=units / 999_999_999)[0].status
            == status
        )


@pytest.mark.parametrize("backend", ["auto", "ortools", "cvxpy"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("short", [0, 1e-5, 1e-2])
def test_a_row_next_to_the_boundary_is_still_proved(backend, dtype, short):
    X = pd.DataFrame(
        np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"], dtype=dtype
    )
    model = LogisticRegression().fit(X, X.a + X.b > 0)
    model.intercept_[:] = 0
    problem = ro.Problem(model, X, target=True, cost=ro.L1())
    row = pd.DataFrame({"a": [-short], "b": [0]}, dtype=dtype)
    assert ro.solve(problem, row, backend=backend)[0].status == "optimal"
