"""A program puts a follower's own action on a grid, and loses no action by it."""

import itertools

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


@pytest.mark.parametrize("backend", ["search", "ortools", "pulp", "cvxpy"])
def test_a_link_from_a_column_of_a_group_that_skips_levels(backend):
    """Two levels up, "t1" rises by 1 and pushes "n" by 0.5, which its own action takes back."""
    grid = pd.DataFrame(itertools.product(range(3), range(3)), columns=["t", "n"])
    X = pd.DataFrame({"t1": grid.t > 0, "t2": grid.t > 1, "n": grid.n}).astype(int)
    model = DecisionTreeClassifier().fit(X, X.t2)
    rules = [ro.Thermometer("t1", "t2", name="t"), ro.Step("t", 2), ro.Link("t1", "n", rate=0.5)]
    problem = ro.Problem(model, X, target=1, rules=rules, cost=ro.L1(scale=None))
    [solution] = ro.solve(problem, X[:1], backend=backend)
    least = ro.verify(problem, X[:1], X).query("accepted and allowed").cost.min()
    assert solution.status is ro.Status.OPTIMAL and solution.cost == pytest.approx(least)
