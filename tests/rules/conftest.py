from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recopt as ro


@pytest.fixture(scope="session")
def files():
    """Credit files with a rounded ratio, two counts of months, and two counts that go together."""
    random, count = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {"debt": random.integers(0, 21, count), "income": random.integers(1, 9, count)}
    )
    X["ratio"] = (X.debt / X.income).round(2)
    X["oldest"] = random.integers(10, 60, count)
    X["since_late"] = random.integers(0, 20, count)
    X["cards"] = random.integers(0, 3, count)
    X["used"] = X.cards * random.integers(0, 2, count)
    merit = X.since_late / 4 - X.ratio / 2 + X.cards / 2 - X.used + random.normal(0, 0.5, count)
    y = (merit > 0.5).astype(int)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    problem = ro.Problem(model, X, target=1, cost=ro.L1())
    return SimpleNamespace(
        X=X,
        y=y,
        problem=problem,
        refused=X[~problem.accepts(X)].iloc[:10],
        ratio=ro.Derived("ratio", ro.new("debt") / ro.new("income")),
        wait=ro.Wait("oldest", "since_late", at_most=6),
        together=ro.Together("cards", "used"),
    )
