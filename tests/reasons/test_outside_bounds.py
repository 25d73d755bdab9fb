"""The values between a row and its `Bounds` are no moves, and count for nothing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

X = pd.DataFrame({"debt": np.linspace(0.5, 5000.5, 400)})


@pytest.mark.parametrize("kind", [LogisticRegression, DecisionTreeClassifier])
@pytest.mark.parametrize(
    ("is_less_better", "debt", "bounds", "moves"),
    [
        (True, 5000.0, (0, 1000), (0, 1000)),
        (True, 5000.0, (0, 2400), (0, 2400)),
        (True, 5000.0, (None, 2400), (0.5, 2400)),
        (False, 10.0, (1000, 2000), (1000, 2000)),
        (False, 10.0, (6000, None), (6000, 6000)),
    ],
)
def test_responsiveness_counts_only_allowed_values(kind, is_less_better, debt, bounds, moves):
    model = kind().fit(X, (X.debt < 1200) == is_less_better)
    problem = ro.Problem(model, X, target=True, rules=[ro.Bounds("debt", *bounds)])
    expected = model.predict(pd.DataFrame({"debt": np.linspace(*moves, 10_001)})).mean()
    assert ro.reasons(problem, {"debt": debt}).responsiveness[0] == pytest.approx(
        expected, abs=1e-3
    )
