from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

import recopt as ro


@pytest.fixture(scope="session")
def loans():
    """Noisy outcomes on a 10 x 10 x 4 grid, with a small booster and its refits."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.integers(0, 10, 400) for name in "ab"})
    X["c"] = random.integers(0, 4, 400)
    merit = (X.a - X.b) / 3 + (X.c - 1.5) / 2 + random.logistic(size=400)
    y = (merit > 0).astype(int)
    model = XGBClassifier(n_estimators=12, max_depth=2, n_jobs=1).fit(X, y)
    problem = ro.Problem(model, X, target=1, rules=[ro.Immutable("c")], cost=ro.L1(scale=None))
    refused, refits = X[~problem.accepts(X)], ro.refit(model, X, y, 21)
    return SimpleNamespace(
        X=X, y=y, merit=merit, model=model, problem=problem, refused=refused, refits=refits
    )


@pytest.fixture(scope="session")
def hardened(loans):
    return ro.harden(loans.problem, loans.refused[:40], loans.refits, survival=0.85)
