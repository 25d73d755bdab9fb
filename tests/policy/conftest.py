from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import recopt as ro


@pytest.fixture(scope="session")
def lender():
    """Two models on different columns, two knock-outs, and few enough actions to list."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.integers(0, 8, 300),
            "debt": rng.integers(0, 6, 300),
            "cards": rng.integers(0, 4, 300),
            "home": rng.choice(["rent", "own", "none"], 300),
        }
    )
    score = LogisticRegression().fit(X[["income", "debt"]], (X.income - X.debt > 1).astype(int))
    fraud = DecisionTreeClassifier(max_depth=3, random_state=0)
    fraud.fit(X[["cards", "income"]], ((X.cards > 2) & (X.income < 6)).astype(int))
    policy = ro.AllOf(
        ro.Accepts(score, 1).named("score"),
        ro.Accepts(fraud, ro.Probability(1, below=0.5)).named("identity <checks>"),
        (ro.new("debt") < 4).named("debt"),
        ro.new("home").isin(["rent", "own"]),
    )

    def passes(T):
        scored = score.predict(T[["income", "debt"]]) == 1
        honest = fraud.predict_proba(T[["cards", "income"]])[:, 1] < 0.5
        return np.column_stack([scored, honest, T.debt < 4, T.home.isin(["rent", "own"])])

    levels = [range(8), range(6), range(4), ["rent", "own", "none"]]
    grid = pd.MultiIndex.from_product(levels, names=X.columns).to_frame(index=False)
    problem = ro.Problem(policy, X, cost=ro.L1())
    return SimpleNamespace(
        X=X, score=score, fraud=fraud, policy=policy, problem=problem, passes=passes, grid=grid
    )
