import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt import delta, new


@pytest.fixture
def X(grid):
    return grid.rename(columns={"a": "income"}).assign(city=np.array(list("uv"))[grid.c % 2])


@pytest.fixture
def problem(scorecard, X):
    return ro.Problem(scorecard(12, income=1, b=1), X, target=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [ro.Immutable("incom")], "unknown feature 'incom'. Did you mean 'income'"),
        (lambda: [new("Income") <= 3], "Did you mean 'income'"),
        (lambda: [ro.Immutable(["income"])], "Unpack a list"),
        (lambda: [ro.Bounds("income", "0", 5)], "must be a number, not '0'"),
        (lambda: [ro.Bounds("income", 5, 1)], "empty interval"),
        (lambda: [ro.Bounds("b", 0, 1), ro.Bounds("b", 2, 3)], "empty interval"),
        (lambda: [ro.ActionBox("income", 1, 5)], "must contain 0"),
        (lambda: [ro.Step("income", 0)], "above 0"),
        (lambda: [ro.Integer("b"), ro.Real("b")], "conflicting kinds"),
        (lambda: [ro.OneHot("b", "c"), ro.Thermometer("c")], "overlaps"),
        (lambda: [ro.Increase("city")], "needs an order"),
        (lambda: [ro.Allowed("city", ["w"])], "not a level"),
        (lambda: [ro.Allowed("city", "u")], "must be a list"),
        (lambda: [ro.Ordinal("city", ["u"])], "lacks 'v'"),
        (lambda: [ro.Link("b", "c"), ro.Link("c", "b")], "cycle"),
        (lambda: [ro.Link("b", "c"), ro.Immutable("c")], "immutable"),
        (lambda: [ro.Link("b", "c"), ro.Actionable("b")], "immutable"),
        (lambda: [ro.Link("b", "city")], "needs numbers"),
        (lambda: [delta("b") >= 1], "excludes a change of 0"),
        (lambda: [1 <= new("b") <= 3], "two rules"),
        (lambda: [new("b") * new("c") <= 3], "linear"),
        (lambda: [new("b") <= "3"], "Give a number"),
        (lambda: [new("city") <= "u"], "categorical"),
        (lambda: [ro.If(new("b") >= 1, then=ro.Immutable("c"))], "two conditions"),
        (lambda: [ro.MaxChanges(1.5)], "whole number"),
        (lambda: ["income"], "not a rule"),
    ],
)
def test_a_wrong_rule_raises_at_construction(problem, make, message):
    with pytest.raises(ro.SpecError, match=message):
        problem.replace(rules=make())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"cost": ro.L1}, r"Add \(\)"),
        (lambda: {"cost": ro.L1(weights={"incom": 2})}, "Did you mean 'income'"),
        (lambda: {"cost": ro.L1(weights={"b": -1})}, "0 or more"),
        (lambda: {"cost": ro.L1(scale="iqr")}, "'range', 'mad', 'std', None"),
        (lambda: {"cost": ro.Hinge("city", "up")}, "needs an order"),
        (lambda: {"target": "good"}, "not a class of the model. Use 0 or 1"),
        (lambda: {"target": ro.Probability(1, at_most=30)}, "not a probability"),
        (lambda: {"target": ro.Probability(1)}, "exactly one"),
        (lambda: {"labels": {"incom": "pay"}}, "Did you mean"),
    ],
)
def test_a_wrong_cost_or_target_raises(problem, make, message):
    with pytest.raises(ro.SpecError, match=message):
        problem.replace(**make())


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda X: DecisionTreeClassifier(), ro.SpecError, "not fitted"),
        (
            lambda X: make_pipeline(StandardScaler(), LogisticRegression()),
            ro.SpecError,
            "not fitted",
        ),
        (lambda X: LinearRegression().fit(X, X.a), ro.UnsupportedError, "regressor"),
        (lambda X: "model.pkl", ro.SpecError, "fitted classifier"),
        (lambda X: lambda rows: rows.a, ro.SpecError, "probability of class 1"),
        (lambda X: LinearSVC().fit(X, X.a > 4), ro.SpecError, "needs predict_proba"),
        (
            lambda X: LogisticRegression().fit(X.assign(d=1), X.a > 4),
            ro.DataError,
            "lacks the column 'd'",
        ),
        (
            lambda X: LogisticRegression().fit(X.to_numpy()[:, :2], X.a > 4),
            ro.DataError,
            "fitted on 2",
        ),
    ],
)
def test_a_wrong_model_raises(grid, make, error, message):
    with pytest.raises(error, match=message):
        ro.Problem(make(grid), grid, target=ro.Probability(1, above=0.5))


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.inf, "infinite"), ("n/a", "not a number"), (1e31, "beyond the limit")],
)
def test_a_wrong_cell_is_named_in_the_query_and_in_data(problem, X, value, message):
    X = X.astype({"b": object if isinstance(value, str) else float})
    X.loc[5, "b"] = value
    for attempt in (lambda: ro.solve(problem, X), lambda: ro.Problem(problem.model, X, target=1)):
        with pytest.raises(ro.DataError, match=f"row 5: column 'b' holds .*{message}"):
            attempt()
    recorded = ro.solve(problem, X[:8], on_error="record")
    assert [k for k, solution in enumerate(recorded) if solution.status == "unknown"] == [5]
    assert recorded.points.b[5] == value


def test_a_gap_that_the_model_refuses_is_named(problem, X):
    with pytest.raises(ro.DataError, match="row 3: column 'b' holds nan, which the model refuses"):
        ro.solve(problem, X.assign(b=X.b.mask(X.index == 3)))


def test_wrong_tables(problem, X):
    with pytest.raises(ro.DataError, match="lacks the column 'income'. Did you mean 'Income'"):
        ro.solve(problem, X.rename(columns={"income": "Income"}))
    with pytest.raises(ro.DataError, match="two columns named 'b'"):
        ro.solve(problem, pd.concat([X, X.b], axis=1))
    with pytest.raises(ro.DataError, match="`data` is empty"):
        ro.Problem(problem.model, X[:0], target=1)
    with pytest.raises(ro.DataError, match="datetime"):
        ro.Problem(problem.model, X.assign(b=pd.Timestamp("2020")), target=1)
    with pytest.raises(ro.DataError, match="different lengths"):
        ro.solve(problem, {"b": [1, 2], "c": [1]})
    with pytest.raises(ro.DataError, match="one point a row"):
        ro.verify(problem, X[:3], X[:2])


@pytest.mark.parametrize(
    "options",
    [
        {"budget": -1},
        {"time_limit": 0},
        {"margin": "x"},
        {"n_jobs": 0},
        {"on_error": "skip"},
        {"backend": "ortool"},
    ],
)
def test_a_wrong_option_is_named(problem, X, options):
    with pytest.raises(ro.SpecError, match=next(iter(options))):
        ro.solve(problem, X, **options)


def test_a_backend_names_its_obstacle_and_those_that_would_do(problem, X):
    with pytest.raises(ro.UnsupportedError, match="Mahalanobis.*would do: ortools, cvxpy"):
        ro.solve(problem.replace(cost=ro.Mahalanobis()), X, backend="search")
    with pytest.raises(ro.UnsupportedError, match="not linear.*cvxpy"):
        ro.solve(problem.replace(cost=ro.L2()), X, backend="pulp")
    with pytest.raises(ro.UnsupportedError, match="the cap is 10"):
        ro.solve(problem, X, backend=ro.backends.Enumerate(max_actions=10))


def test_an_empty_query_gives_an_empty_result(problem, X):
    solutions = ro.solve(problem, X[:0])
    assert len(solutions) == len(solutions.to_frame()) == 0
    assert solutions.points.dtypes.equals(X.dtypes)
    assert sum(ro.audit(problem, X[:0], by="city").counts.values()) == 0
    assert ro.verify(problem, X[:0], X[:0]).empty


def test_solutions_are_not_taken_for_their_points(problem, X):
    with pytest.raises(ro.DataError, match=r"is a Solutions, not a table. Pass its \.points"):
        problem.accepts(ro.solve(problem, X.iloc[:4]))


def test_a_list_in_a_cell_is_no_level(X):
    problem = ro.Problem(new("city") == "u", X)
    with pytest.raises(ro.DataError, match=r"'city' holds \['u', 'v'\], which is no single value"):
        problem.accepts(X.iloc[:2].assign(city=[["u", "v"], "u"]))
