"""Problems too large to list, against the literal programs and against each other."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from formulations import ensemble_action, linear_action, relu_action, tree_action


def fit(model, whole=True, width=6):
    rng = np.random.default_rng(1)
    X = rng.uniform(0, 30, (400, width))
    X[:, 1] = (X[:, 0] + X[:, 1]) / 2
    X = X.round() if whole else X
    score = X @ rng.normal(size=width) + 0.05 * X[:, 2] * X[:, 3] + rng.normal(0, 5, 400)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(X, score > np.median(score))
    return model, X, X[~model.predict(X)][:3]


@pytest.mark.parametrize(
    ("model", "formulation", "backends"),
    [
        (DecisionTreeClassifier(max_depth=7, random_state=0), tree_action, "search ortools pulp"),
        (
            RandomForestClassifier(9, max_depth=4, random_state=0),
            ensemble_action,
            "search ortools pulp",
        ),
        (LogisticRegression(), linear_action, "auto ortools pulp cvxpy"),
        (MLPClassifier((6, 4), solver="lbfgs", random_state=3), relu_action, "search ortools pulp"),
    ],
)
def test_backends_equal_the_literal_program(model, formulation, backends):
    model, X, rows = fit(model)
    problem = ro.Problem(model, X, target=True, cost=ro.L1())
    box = (X.min(axis=0), X.max(axis=0), 1 / np.ptp(X, axis=0))
    expected = [formulation.cheapest_cost(model, x, *box) for x in rows]
    for backend in backends.split():
        solutions = ro.solve(problem, rows, backend=backend, time_limit=600)
        assert list(solutions.status) == ["optimal"] * 3
        assert solutions.cost == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("backend", ["auto", "cvxpy", "ortools"])
@pytest.mark.parametrize("cost", [ro.L2(scale="std"), ro.Mahalanobis()])
def test_conic_costs_equal_the_distance_to_the_hyperplane(backend, cost):
    model, X, rows = fit(LogisticRegression(), whole=False)
    rules = [ro.Bounds(f"x{j}", None, None) for j in range(6)]
    covariance = np.cov(X.T, ddof=0) if cost == ro.Mahalanobis() else np.diag(X.var(axis=0))
    solutions = ro.solve(
        ro.Problem(model, X, target=True, rules=rules, cost=cost), rows, backend=backend
    )
    assert list(solutions.status) == ["optimal"] * 3
    expected = [linear_action.hyperplane_distance(model, x, covariance) for x in rows]
    assert solutions.cost == pytest.approx(expected, abs=2e-6)


REAL_MODELS = {
    "linear": LogisticRegression(),
    "logged": make_pipeline(FunctionTransformer(np.log1p), LogisticRegression()),
    "powered": make_pipeline(PowerTransformer(), LogisticRegression()),
    "network": make_pipeline(StandardScaler(), MLPClassifier((3,), solver="lbfgs", random_state=0)),
    "boosted": GradientBoostingClassifier(n_estimators=8, max_depth=2, learning_rate=0.5),
}
REAL_RULES = {
    "free": [],
    "linked": [ro.Link("x0", "x1", 0.3), ro.Indirect("x1")],
    "compared": [ro.delta("x0") + ro.delta("x1") <= 2.5, ro.MaxChanges(2)],
    "guarded": [ro.If(ro.delta("x0") - ro.delta("x1") >= 1, then=ro.delta("x1") >= 0.5)],
}


@pytest.mark.parametrize("rules", REAL_RULES)
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_features_are_solved_without_a_grid(name, rules):
    """No point of a fine grid is cheaper than the optimum, whose action is verified."""
    model, X, rows = fit(REAL_MODELS[name], whole=False, width=4)
    axis = np.linspace(0, 30, 201)
    costs = [ro.L1(), ro.MaxPercentileShift(), ro.TotalLogPercentileShift()]
    turn = list(REAL_MODELS).index(name) + list(REAL_RULES).index(rules)
    for k, cost in enumerate(costs if name == "linear" else [costs[turn % 3]]):
        all_rules = [ro.Immutable("x2", "x3"), *REAL_RULES[rules]]
        problem = ro.Problem(model, X, target=True, rules=all_rules, cost=cost)
        x = rows[k]
        grid = pd.MultiIndex.from_product([[x[0], *axis], [x[1], *axis], x[2:3], x[3:]]).to_frame()
        grid = grid.to_numpy().copy()
        if rules == "linked":
            grid[:, 1] = x[1] + 0.3 * (grid[:, 0] - x[0])
        checked = ro.verify(problem, x, grid)
        best = checked.cost[checked.accepted & checked.allowed].to_numpy().min(initial=np.inf)
        for backend in ("auto", "pulp"):
            solution = ro.solve(problem, x, backend=backend, time_limit=600)[0]
            assert solution.status == ("optimal" if best < np.inf else "infeasible"), (
                cost,
                solution,
            )
            assert solution.cost <= best + 1e-6


def test_search_equals_cp_sat_on_a_deep_search():
    model, X, rows = fit(RandomForestClassifier(25, max_depth=4, random_state=0), width=8)
    for cost, rules in [(ro.L1(), [ro.MaxChanges(2)]), (ro.MaxPercentileShift(), [])]:
        problem = ro.Problem(
            model, X, target=ro.Probability(True, at_least=0.6), rules=rules, cost=cost
        )
        ours, theirs = (
            ro.solve(problem, rows, backend=name, time_limit=60) for name in ("search", "ortools")
        )
        assert list(ours.status) == list(theirs.status)
        assert ours.cost == pytest.approx(theirs.cost, abs=1e-6)
