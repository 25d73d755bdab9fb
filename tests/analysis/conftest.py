import itertools

import pandas as pd
import pytest

import recopt as ro


@pytest.fixture
def grid():
    """Every point of a 5 x 5 x 5 grid."""
    return pd.DataFrame(itertools.product(range(5), repeat=3), columns=list("abc"))


@pytest.fixture
def sums(grid):
    """Makes a problem that accepts a + b + c >= `least`, at a cost of 1 a step."""

    def make(rules, least=8):
        def model(X):
            return (X.sum(axis=1) >= least).astype(float)

        return ro.Problem(model, grid, target=1, rules=rules, cost=ro.L1(scale=None))

    return make
