"""A hardened problem's optimum, held to the fits' own outputs at every point of the grid."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import recopt as ro
from recopt.robustness.rule import HardeningRule
from recopt.robustness.survival import checked_fits

GRID = pd.DataFrame(itertools.product(range(10), range(10), range(4)), columns=list("abc"))


def booster():
    return XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1)


def encoded(step):
    columns = make_column_transformer((OneHotEncoder(), ["c"]), remainder=step)
    return make_pipeline(columns, LogisticRegression())


def log_odds(fits):
    return expit(np.mean([logit(f.predict_proba(GRID)[:, 1].astype(float)) for f in fits], axis=0))


def votes(fits):
    return np.mean([f.predict_proba(GRID)[:, 1] for f in fits], axis=0)


def top_grade(fits):
    return softmax(np.mean([f.predict(GRID, output_margin=True) for f in fits], axis=0), 1)[:, 2]


def numbers(fits):
    return np.mean([f.predict(GRID) for f in fits], axis=0)


def geometric(fits):
    return np.prod([f.predict(GRID) for f in fits], axis=0) ** (1 / len(fits))


def first_folds(fits):
    return log_odds([f.calibrated_classifiers_[0].estimator for f in fits])


def decisions(fits):
    return np.mean([f.decision_function(GRID) for f in fits], axis=0)


def outcome(kind, merit):
    labels = {"two": (merit > 0).astype(int), "three": np.digitize(merit, [-1, 1])}
    return (labels | {"number": merit, "count": np.exp(merit / 3)})[kind]


CASES = {
    "booster": (booster(), "two", 1, log_odds),
    "band": (booster(), "two", ro.Probability(1, above=0.5, below=0.8), log_odds),
    "forest": (RandomForestClassifier(3, max_depth=3, random_state=0), "two", 1, votes),
    "scaled": (encoded(StandardScaler()), "two", 1, log_odds),
    "curved": (encoded(PowerTransformer()), "two", 1, log_odds),
    "network": (MLPClassifier(2, solver="lbfgs", max_iter=15, random_state=1), "two", 1, log_odds),
    "softmax": (booster(), "three", ro.Probability(2, at_least=0.4), top_grade),
    "regressor": (DecisionTreeRegressor(max_depth=3), "number", ro.Score(at_most=0), numbers),
    "log link": (PoissonRegressor(), "count", ro.Score(at_least=1.3), geometric),
    "no probability": (LinearSVC(), "two", 0, decisions),
    "calibrated": (CalibratedClassifierCV(booster(), cv=2), "two", 1, first_folds),
    "threshold": (FixedThresholdClassifier(booster(), threshold=0.6), "two", 1, log_odds),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CASES)
def test_the_cheapest_action_that_the_mean_accepts_equals_brute_force(loans, name):
    model, kind, target, mean_of = CASES[name]
    X, y = loans.X, outcome(kind, loans.merit)
    model.fit(X, y)
    problem = ro.Problem(model, X, target=target, rules=loans.problem.rules, cost=ro.L1(scale=None))
    refits = ro.refit(model, X, y, 2)
    harder = HardeningRule(problem, checked_fits(problem, refits)).problem(0.043)
    asked, means = harder.rules[-1].condition, mean_of([model, *refits])
    limits = ro.Probability(1, above=0.5) if asked.target == 1 else asked.target
    lasts = np.all([side.passes(means, 0.043) for side in limits.sides], axis=0)
    accepted = problem.accepts(GRID)
    assert abs(limits.passes(means).mean() - accepted.mean()) < 0.2
    assert (accepted & ~lasts).any() and (accepted & lasts).any()

    rows = X[~problem.accepts(X)][:4]
    steps = np.abs(rows.to_numpy()[:, None] - GRID.to_numpy())
    expected = np.where(accepted & lasts & (steps[..., 2] == 0), steps.sum(2), np.inf).min(axis=1)
    found = ro.solve(harder, rows, backend="search")
    assert set(found.status) <= {"optimal", "infeasible"}
    assert found.cost == pytest.approx(expected)
