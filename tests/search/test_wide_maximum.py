"""A maximum over many variables is proved in few nodes, and its answers stay right."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.backends.search import bisecting
from tests.exact.test_decisions import check
from tests.support.decisions import random_policy

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

TIERS = {"A": (0.95, 1.0), "B": (0.8, 0.0)}  # the least probability, and the most of x0


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 60))).add_prefix("x")
    y = X.to_numpy() @ rng.uniform(0.2, 0.5, 60) + rng.logistic(size=len(X)) > 0
    model = LogisticRegression().fit(X, y)
    tiers = {
        name: ro.AllOf(ro.Accepts(model, ro.Probability(True, at_least=p)), ro.new("x0") <= most)
        for name, (p, most) in TIERS.items()
    }
    problem = ro.Problem(ro.Tiers(tiers), X)
    return problem, X[~problem.accepts(X)][:3]


def test_percentile_shifts_are_proved_in_few_nodes(wide):
    problem, rows = wide
    solutions = ro.solve(problem, rows, time_limit=600)
    assert all(solution.status is ro.Status.OPTIMAL for solution in solutions)
    assert max(solution.stats.nodes for solution in solutions) <= 100  # unaided, over 300


def test_the_search_agrees_with_a_solver(wide):
    problem, rows = wide
    problem = problem.replace(cost=ro.LInf())
    found = ro.solve(problem, rows, backend="search", time_limit=600)
    expected = ro.solve(problem, rows, backend="ortools", time_limit=600)
    assert all(solution.status is ro.Status.OPTIMAL for solution in [*found, *expected])
    assert found.cost == pytest.approx(expected.cost, abs=1e-6)


def test_a_budget_below_the_optimum_is_proved_too_small(wide):
    problem, rows = wide
    [cheapest] = ro.solve(problem, rows[:1], time_limit=600)
    for share, status in [(0.999, ro.Status.INFEASIBLE), (1.001, ro.Status.OPTIMAL)]:
        [solution] = ro.solve(problem, rows[:1], budget=share * cheapest.cost, time_limit=600)
        assert solution.status is status


@pytest.mark.parametrize("seed", [14, 15, 17, 25])  # these need more than one round
def test_a_policy_equals_brute_force(seed, monkeypatch):
    monkeypatch.setattr(bisecting, "_FEW_VARIABLES", 0)
    drawn = random_policy(seed, ["logistic", "svm", "tied_linear"])
    check(replace(drawn, cost=ro.MaxPercentileShift(), budget=None), "search")
