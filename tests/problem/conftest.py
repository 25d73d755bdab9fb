import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression


@pytest.fixture
def scorecard():
    """Make a logistic model with given weights, which accepts above a total of `cutoff`."""

    def make(cutoff, **weights):
        model = LogisticRegression().fit(pd.DataFrame({name: [0, 1] for name in weights}), [0, 1])
        model.coef_, model.intercept_ = (
            np.array([list(weights.values())], float),
            -np.array([cutoff], float),
        )
        return model

    return make


@pytest.fixture
def grid():
    """Three whole features from 0 to 10."""
    return pd.DataFrame(np.random.default_rng(0).integers(0, 11, (200, 3)), columns=list("abc"))
