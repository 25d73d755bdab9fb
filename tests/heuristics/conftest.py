from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recopt as ro


@pytest.fixture(scope="session")
def loans():
    """Every kind of feature, some of them dependent, and a logistic model in a Pipeline."""
    random, count = np.random.default_rng(0), 600
    age = random.integers(20, 65, count)
    X = pd.DataFrame(
        {
            "age": age,
            "income": 0.05 * age + random.normal(2, 0.7, count),
            "debt": random.uniform(0, 4, count),
            "cards": random.integers(0, 8, count),
            "job": random.choice(["none", "part", "full"], count),
            "owner": random.random(count) < 0.4,
        }
    )
    merit = 1.5 * X.income - X.debt - 0.2 * X.cards + (X.job == "full") + X.owner - 4.5
    y = (random.random(count) < expit(2 * merit)).astype(int)

    def fitted(estimator):
        steps = make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler())
        return make_pipeline(steps, estimator).fit(X, y)

    problem = ro.Problem(fitted(LogisticRegression()), X, target=1, cost=ro.L1())
    refused = X[~problem.accepts(X)][:12]
    return SimpleNamespace(X=X, y=y, fitted=fitted, problem=problem, refused=refused)


@pytest.fixture(scope="session")
def verified():
    """Checks the actions in some solutions against `verify`, and says which rows have one."""

    def check(problem, X, solutions):
        assert set(solutions.status) <= {"feasible", "unknown", "accepted"}
        assert (solutions.lower_bound == 0).all()
        found = solutions.status == "feasible"
        verdict = ro.verify(problem, X, solutions.points)[found]
        assert verdict.accepted.all()
        assert verdict.allowed.all()
        np.testing.assert_allclose(verdict.cost, solutions.cost[found])
        return found

    return check
