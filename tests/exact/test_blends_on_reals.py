"""Pools with linear members on real features, and what rounding may excuse in a proof."""

import time

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import recopt as ro
from recopt.backends.search import calls
from tests.support.targets import GRID, outcome

X = GRID * 1.1 + 0.05
Y = outcome(X, 2)


def assert_proved(problem, count=4):
    """Each row is proved, and no point of the grid is a cheaper action."""
    refused = X[~problem.checks(X).all(axis=1)]
    rows = refused[:: len(refused) // count + 1]
    for k, solution in enumerate(ro.solve(problem, rows, backend="search")):
        listed = ro.verify(problem, rows[k : k + 1], X)
        assert solution.status == "optimal"
        assert solution.cost <= listed.cost[listed.accepted].min() + 1e-6


def test_a_hard_vote_of_linear_models_is_proved():
    members = [
        ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
        *((f"linear {c}", LogisticRegression(C=c)) for c in (1, 0.002)),
    ]
    assert_proved(ro.Problem(VotingClassifier(members).fit(X, Y), X, target=1, cost=ro.L1()), 12)


def test_compiling_is_charged_to_no_row(monkeypatch):
    clock, prepare, hours = time.perf_counter, calls.prepare, []

    def for_an_hour(*arguments):
        prepare(*arguments)
        hours.append(1)

    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 3600 * len(hours))
    monkeypatch.setattr(calls, "prepare", for_an_hour)
    test_a_hard_vote_of_linear_models_is_proved()
    assert len(hours) > 1


@pytest.mark.parametrize("unit", [1, 1e7])
def test_a_mean_of_regressors_is_proved_in_any_unit(unit):
    members = [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]
    model = VotingRegressor(members).fit(X, outcome(X, 0) * unit)
    assert_proved(ro.Problem(model, X, target=ro.Score(at_least=1.6 * unit), cost=ro.L1()))


def test_an_isotonic_mean_takes_rows_that_are_all_accepted():
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    model = CalibratedClassifierCV(tree, method="isotonic", cv=3).fit(X, Y)
    solutions = ro.solve(ro.Problem(model, X, target=1), X[model.predict(X) == 1][:2])
    assert list(solutions.status) == ["accepted"] * 2


def test_a_linear_model_that_accepts_anyway_closes_no_gap_of_a_tiny_cost():
    forest = RandomForestClassifier(8, max_depth=4, random_state=0).fit(X[["a", "b"]], Y)
    linear = LogisticRegression().fit(X[["c"]], X.c > 1)
    policy = ro.AllOf(ro.Accepts(forest, 1), ro.Accepts(linear, True))
    problem, rows = ro.Problem(policy, X, cost=1e-8 * ro.L1()), X[X.c > 4]
    witnesses, least = ro.audit(problem, rows).solutions, ro.solve(problem, rows).cost
    is_dearer = witnesses.cost > 1.01 * least
    assert is_dearer.any()
    assert set(np.asarray(witnesses.status)[is_dearer]) == {"feasible"}
