"""The shortfalls of a model that averages its trees are on the scale of that mean."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsOneClassifier

import recopt as ro

rng = np.random.default_rng(0)
X = pd.DataFrame({"debt": rng.integers(0, 41, 400), "income": rng.uniform(10, 90, 400)})
Y = (0.04 * X.income - 0.1 * X.debt + rng.logistic(size=400) > 0).astype(int)
ROW = pd.DataFrame({"debt": [38], "income": [15.0]})
BAGGED = {"boosting_type": "rf", "n_estimators": 8, "subsample": 0.6, "subsample_freq": 1}


def assert_adds_up(model, target, score):
    found = ro.reasons(ro.Problem(model, X, target=target), ROW, reference="all")
    assert found["shortfall"].sum() == pytest.approx(score(X).mean() - score(ROW)[0])


def test_lightgbm_as_a_forest():
    model = LGBMClassifier(**BAGGED, verbose=-1).fit(X, Y)
    assert_adds_up(model, 1, lambda rows: logit(model.predict_proba(rows)[:, 1]))
    counts = LGBMRegressor(**BAGGED, objective="poisson", verbose=-1).fit(X, Y)
    assert_adds_up(counts, ro.Score(at_least=0.5), lambda rows: np.log(counts.predict(rows)))


def test_a_forest_inside_a_wrapper():
    forest = RandomForestClassifier(8, max_depth=3, random_state=0).fit(X, Y)
    calibrated = CalibratedClassifierCV(FrozenEstimator(forest)).fit(X, Y)
    assert_adds_up(calibrated, 1, lambda rows: forest.predict_proba(rows)[:, 1])
    pair = OneVsOneClassifier(forest).fit(X, Y)
    assert_adds_up(pair, 1, lambda rows: pair.estimators_[0].predict_proba(rows.to_numpy())[:, 1])
