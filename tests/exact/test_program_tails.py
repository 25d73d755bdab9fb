"""A program lets one value stand for all the far values of a derived feature, and loses none."""

import itertools

import pandas as pd
import pytest

import recopt as ro
from recopt import new

GRID = pd.DataFrame(itertools.product(range(1000, 1005), range(10)), columns=["a", "b"])

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


@pytest.mark.parametrize("backend", ["ortools", "pulp", "cvxpy"])
@pytest.mark.parametrize(
    ("sign", "low", "high"), [(1, 200, 8000), (1, 2, 8000), (-1, -8000, -200), (-1, None, -2)]
)
def test_bounds_that_start_far_from_the_old_value(backend, sign, low, high):
    """The first row has b = 0, so its product is 0 and outside the bounds."""
    rules = [ro.Derived("p", sign * new("a") * new("b")), ro.Bounds("p", low, high)]
    problem = ro.Problem(new("b") >= 4, GRID, rules=rules, cost=ro.L1(scale=None))
    [solution] = ro.solve(problem, GRID[:1], backend=backend)
    assert solution.status is ro.Status.OPTIMAL and solution.cost == 4
