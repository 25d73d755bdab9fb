"""Grades, regressors, Boosters and blends, against each library's outputs and brute force."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import recopt as ro
from recopt import Probability, Score
from tests.support.targets import (
    GRID,
    assert_as_brute_force,
    assert_read_exactly,
    awkward,
    outcome,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SMALL = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
XGB, LGB = {**SMALL, "n_jobs": 1}, {**SMALL, "n_jobs": 1, "verbose": -1, "learning_rate": 0.4}
LABELS = [1, [0, 3]]
CHANCES = [
    Probability(2, at_least=0.3),
    Probability(0, below=0.2),
    Probability([1, 3], above=0.45, at_most=0.6),
]
SCORES = [Score(at_least=1.6), Score(above=0.9, below=1.1)]
BINARY = [1, 0, Probability(1, at_least=0.6, below=0.8)]


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


GRADES = {
    "tree": DecisionTreeClassifier(max_depth=4, random_state=0),
    "forest": en.RandomForestClassifier(**SMALL),
    "grown forest": en.ExtraTreesClassifier(5, random_state=0),
    "bagging": en.BaggingClassifier(n_estimators=5, max_features=2, random_state=0),
    "adaboost": en.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8),
    "gradient": en.GradientBoostingClassifier(**SMALL),
    "histogram": en.HistGradientBoostingClassifier(max_iter=5, max_depth=3),
    "xgboost": scaled(xgboost.XGBClassifier(**XGB, num_parallel_tree=2)),
    "xgboost labels": xgboost.XGBClassifier(**XGB, objective="multi:softmax"),
    "lightgbm": lightgbm.LGBMClassifier(**LGB),
    "lightgbm ova": lightgbm.LGBMClassifier(**LGB, objective="multiclassova", sigmoid=2),
    "lightgbm rf": lightgbm.LGBMClassifier(
        boosting_type="rf", **LGB, subsample=0.7, subsample_freq=1
    ),
    "logistic": scaled(lm.LogisticRegression()),
    "sgd": scaled(lm.SGDClassifier("log_loss", alpha=0.05, random_state=0)),
    "discriminant": LinearDiscriminantAnalysis(),
    "ridge": lm.RidgeClassifier(),
    "machine": scaled(LinearSVC()),
    "network": scaled(MLPClassifier([4], solver="lbfgs", max_iter=30, random_state=0)),
}
REGRESSORS = {
    "tree": DecisionTreeRegressor(max_depth=4),
    "forest": en.RandomForestRegressor(**SMALL),
    "bagging": en.BaggingRegressor(n_estimators=4, bootstrap_features=True, random_state=0),
    "gradient": en.GradientBoostingRegressor(**SMALL, loss="huber", learning_rate=0.5),
    "histogram": en.HistGradientBoostingRegressor("gamma", max_iter=15, max_depth=3),
    "xgboost": xgboost.XGBRegressor(**XGB),
    "xgboost tweedie": xgboost.XGBRegressor(**XGB, objective="reg:tweedie"),
    "lightgbm": lightgbm.LGBMRegressor(**LGB),
    "lightgbm sqrt": lightgbm.LGBMRegressor(**LGB, reg_sqrt=True),
    "lightgbm poisson": lightgbm.LGBMRegressor(**LGB, objective="poisson"),
    "linear": lm.LinearRegression(),
    "lasso": scaled(lm.Lasso(0.01, fit_intercept=False)),
    "gamma": scaled(lm.GammaRegressor(alpha=0.1)),
    "machine": scaled(SVR(kernel="linear")),
    "network": scaled(MLPRegressor(hidden_layer_sizes=[4], solver="lbfgs", random_state=0)),
    "voting": en.VotingRegressor(
        [("x", xgboost.XGBRegressor(**XGB)), ("f", en.RandomForestRegressor(**SMALL))]
    ),
    "stacking": en.StackingRegressor(
        [("t", DecisionTreeRegressor(max_depth=3)), ("l", lm.Ridge())], cv=2
    ),
}
MEMBERS = [
    ("linear", scaled(lm.LogisticRegression())),
    ("none", "drop"),
    ("forest", en.RandomForestClassifier(**SMALL)),
    ("boosted", xgboost.XGBClassifier(**XGB)),
]
BLENDS = {
    "calibrated": CalibratedClassifierCV(xgboost.XGBClassifier(**XGB)),
    "isotonic": CalibratedClassifierCV(
        scaled(lightgbm.LGBMClassifier(**LGB)), method="isotonic", cv=3
    ),
    "calibrated machine": scaled(CalibratedClassifierCV(cv=2)),
    "threshold": FixedThresholdClassifier(
        CalibratedClassifierCV(en.RandomForestClassifier(**SMALL), cv=2), threshold=0.7
    ),
    "soft": make_pipeline(
        MinMaxScaler(), en.VotingClassifier(MEMBERS, voting="soft", weights=[1, 9, 2, 3])
    ),
    "hard": en.VotingClassifier(MEMBERS, weights=[1, 9, 2, 1]),
    "tied votes": en.VotingClassifier(
        [
            (str(k), en.ExtraTreesClassifier(2, max_features=1, bootstrap=True, random_state=k))
            for k in range(3)
        ]
    ),
    "nested": en.VotingClassifier(
        [MEMBERS[0], ("c", CalibratedClassifierCV(MEMBERS[2][1], cv=2))], voting="soft"
    ),
    "stacking": en.StackingClassifier(MEMBERS, cv=2),
    "bagging": scaled(
        en.BaggingClassifier(lm.LogisticRegression(), 3, max_features=2, random_state=0)
    ),
}


def check(name, model, classes, targets):
    if classes and not hasattr(model, "predict_proba"):
        targets = [each for each in targets if not isinstance(each, Probability)]
    X = awkward()
    assert_read_exactly(clone(model).fit(X, outcome(X, classes)), X, targets)
    fitted = clone(model).fit(GRID, outcome(GRID, classes))
    if name == "network":
        targets = [each for each in targets if not isinstance(each, Probability)]
    assert_as_brute_force(fitted, targets, backend="ortools" if name == "network" else "search")


@pytest.mark.parametrize("name", GRADES)
def test_grades(name):
    check(name, GRADES[name], 4, LABELS + CHANCES)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name):
    check(name, REGRESSORS[name], 0, SCORES)


@pytest.mark.parametrize("name", BLENDS)
def test_blends(name):
    check(name, BLENDS[name], 2, BINARY)


@pytest.mark.parametrize("options", [{}, {"max_features": 2, "contamination": 0.3}])
def test_isolation_forest(options):
    model, X = (
        en.IsolationForest(n_estimators=6, max_samples=32, random_state=0, **options),
        awkward(),
    )
    assert_read_exactly(clone(model).fit(X), X, [1, -1])
    assert_as_brute_force(model.fit(GRID), [1, -1])


def xgboost_booster(X, y, path, objective, **more):
    settings = {"objective": objective, "max_depth": 3, "nthread": 1, **more}
    xgboost.train(settings, xgboost.DMatrix(X, y, enable_categorical=True), 5).save_model(path)
    return xgboost.Booster(model_file=path)


def lightgbm_booster(X, y, path, objective, **more):
    settings = {"objective": objective, "num_leaves": 6, "eta": 0.4, "verbose": -1, **more}
    lightgbm.train(settings, lightgbm.Dataset(X, y), 5).save_model(path)
    return lightgbm.Booster(model_file=path)


def booster_outputs(booster, X):
    is_xgboost = isinstance(booster, xgboost.Booster)
    values = booster.predict(xgboost.DMatrix(X, enable_categorical=True) if is_xgboost else X)
    chances = values if values.ndim == 2 else np.column_stack([1 - values.astype(float), values])
    return {"number": values, "probabilities": chances, "labels": chances.argmax(axis=1)}.get


@pytest.mark.parametrize(
    ("train", "objective", "classes"),
    [
        (xgboost_booster, "binary:logistic", 2),
        (xgboost_booster, "multi:softprob", 4),
        (xgboost_booster, "count:poisson", 0),
        (lightgbm_booster, "binary", 2),
        (lightgbm_booster, "multiclass", 4),
        (lightgbm_booster, "quantile", 0),
    ],
)
def test_boosters_from_their_files(train, objective, classes, tmp_path):
    targets = {0: SCORES, 2: BINARY, 4: [*LABELS, CHANCES[0]]}[classes]
    more, path = {"num_class": 4} if classes == 4 else {}, str(tmp_path / "model.json")
    X = awkward(text=True, gaps=True)
    booster = train(X, outcome(X, classes), path, objective, **more)
    assert_read_exactly(booster, X, targets, booster_outputs)
    scores = [ro.Problem(booster, t, target=targets[0]).score(X) for t in (X, X.iloc[:, ::-1])]
    assert (scores[0] == scores[1]).all()
    booster = train(GRID, outcome(GRID, classes), path, objective, **more)
    assert_as_brute_force(booster, targets, booster_outputs)


def test_what_a_booster_leaves_open_is_said(tmp_path):
    y, path = outcome(GRID, 2), str(tmp_path / "model.json")
    with pytest.warns(ro.RecoptWarning, match="by position"):
        ro.Problem(lightgbm_booster(GRID.to_numpy(), y, path, "binary"), GRID, target=1)
    X = GRID.mask(np.random.default_rng(0).random(GRID.shape) < 0.2, -999)
    wrapper = xgboost.XGBClassifier(**XGB, missing=-999).fit(X, y)
    with pytest.raises(ro.SpecError, match=r"XGBClassifier\(missing=-999\)"):
        ro.Problem(wrapper.get_booster(), X, target=1)
    with pytest.warns(ro.RecoptWarning, match="does not keep missing="):
        ro.Problem(wrapper.get_booster(), GRID, target=1)
    wrapper.save_model(path)
    loaded = xgboost.XGBClassifier(missing=-999)
    loaded.load_model(path)
    assert (ro.Problem(loaded, X, target=1).score(X) == wrapper.predict_proba(X)[:, 1]).all()
    stopped = xgboost.XGBClassifier(early_stopping_rounds=2, n_jobs=1)
    booster = stopped.fit(GRID, y, eval_set=[(GRID, outcome(GRID, 2, 1))], verbose=0).get_booster()
    with pytest.warns(ro.RecoptWarning, match="stopped early"):
        assert_read_exactly(booster, GRID, [1], booster_outputs)


@pytest.mark.parametrize(
    ("model", "classes", "reason"),
    [
        (en.AdaBoostRegressor(n_estimators=3), 0, "median"),
        (SVC(kernel="linear"), 3, "each pair of classes"),
        (CalibratedClassifierCV(DecisionTreeClassifier(), cv=2), 3, "only with two classes"),
        (en.StackingClassifier(MEMBERS[:1], DecisionTreeClassifier(), cv=2), 2, "not linear"),
        (en.StackingClassifier(MEMBERS[:1], passthrough=True, cv=2), 2, "passthrough"),
        (en.VotingClassifier([("k", KNeighborsClassifier())]), 2, "KNeighborsClassifier is not"),
        (KNeighborsClassifier(), 4, "KNeighborsClassifier is not"),
    ],
)
def test_a_black_box_has_its_reason_and_is_still_solved(model, classes, reason):
    target = {0: SCORES[1], 2: 1}.get(classes, [0, 2])
    model = clone(model).fit(GRID, outcome(GRID, classes))
    with pytest.raises(ro.UnsupportedError, match=reason):
        ro.solve(ro.Problem(model, GRID, target=target), GRID, backend="search")
    assert_as_brute_force(model, [target], backend="enumerate", rows=2)
