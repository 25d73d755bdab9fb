"""Small random tables, and one fitted model of each family on them."""

import json
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import recopt as ro

LEVELS = ["low", "mid", "high"]
# Values whose midpoints and float32 roundings are all awkward.
REALS = ([0.1, 0.504, 0.7, 1.3], [50000.1, 50000.5, 50001.7, 50003.2], [-0.3, 0.0, 1e-3, 0.25])

TREES = {
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=4),
    "forest": lambda: ensemble.RandomForestClassifier(5, max_depth=3),
    "tied_forest": lambda: ensemble.RandomForestClassifier(4),
    "extra": lambda: ensemble.ExtraTreesClassifier(4, max_depth=3),
    "adaboost": lambda: ensemble.AdaBoostClassifier(
        tree.DecisionTreeClassifier(max_depth=2), n_estimators=5
    ),
    "boosting": lambda: ensemble.GradientBoostingClassifier(
        n_estimators=6, max_depth=2, learning_rate=0.6
    ),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=5, max_depth=3, min_samples_leaf=3, learning_rate=0.6
    ),
    "xgboost": lambda: XGBClassifier(
        n_estimators=6, max_depth=3, n_jobs=1, enable_categorical=True, max_cat_to_onehot=1
    ),
    "lightgbm": lambda: LGBMClassifier(
        n_estimators=5,
        num_leaves=6,
        min_child_samples=3,
        min_data_per_group=3,
        learning_rate=0.6,
        verbose=-1,
        n_jobs=1,
    ),
}
DENSE = {
    "logistic": linear_model.LogisticRegression,
    "svm": svm.LinearSVC,
    "sgd": lambda: linear_model.SGDClassifier(loss="modified_huber", alpha=0.1),
    "ridge": linear_model.RidgeClassifier,
    "perceptron": lambda: MLPClassifier((4, 3), solver="lbfgs", max_iter=25, alpha=0.3),
}
NETWORKS = {
    "perceptron": DENSE["perceptron"],
    "wide": lambda: MLPClassifier((14,), solver="lbfgs", max_iter=40, alpha=0.01),
    "deep": lambda: MLPClassifier((8, 6, 4), solver="lbfgs", max_iter=40, alpha=0.01),
}
NATIVE = ("histogram", "xgboost", "lightgbm")
FAMILIES = [*TREES, *DENSE, "tied_linear", "piped_forest", "piped_xgboost"]


@dataclass
class Fitted:
    """`reals` lists values on both sides of every threshold on "r"; None if it needs a step."""

    model: object
    X: pd.DataFrame
    kinds: list
    reals: np.ndarray | None
    problem: ro.Problem


@cache
def fitted(family, seed):
    rng = np.random.default_rng(seed)
    is_piped = family in DENSE | NETWORKS or family.startswith("piped")
    X, y, kinds = _table(rng, family, is_piped)
    model = (TREES | DENSE | NETWORKS).get(
        family.removeprefix("piped_"), linear_model.LogisticRegression
    )()
    model.set_params(random_state=seed)
    if is_piped:
        model = make_pipeline(_preprocessor(rng, family), model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(X, y)
    if family == "tied_linear":
        model.coef_ = rng.integers(-2, 3, model.coef_.shape).astype(float)
        model.intercept_ = -np.round(np.median(X.to_numpy(float) @ model.coef_.T, axis=0))
    reals = _around(_thresholds(model, list(X).index("r"))) if family in TREES else None
    return Fitted(model, X, kinds, reals, ro.Problem(model, X, target=1, rules=kinds))


def _table(rng, family, is_piped, rows=70):
    reals = REALS[rng.integers(3)] if family in TREES else [0.0, 0.25, 0.5, 1.0]
    a, b, r, o, c = (rng.integers(size, size=rows) for size in (5, 4, 4, 3, 3))
    score = sum(rng.normal(size=5)[v] + v * rng.normal(0, 0.6) for v in (a, b, r, o, c))
    y = (score + rng.normal(0, 0.5, rows) > np.median(score)).astype(int)
    X = pd.DataFrame({"a": a, "b": b, "r": np.array(reals)[r]})
    if is_piped or family in NATIVE:
        X["o"] = pd.Categorical.from_codes(o, LEVELS, ordered=True)
        X["c"] = pd.Categorical.from_codes(c, ["x", "y", "z"])
        kinds = []
    else:
        X[["o_mid", "o_high"]] = (o[:, None] > np.arange(2)).astype(int)
        X[["x", "y", "z"]] = (c[:, None] == np.arange(3)).astype(int)
        kinds = [ro.Thermometer("o_mid", "o_high", name="o"), ro.OneHot("x", "y", "z", name="c")]
    if rng.random() < 0.4:
        X.loc[rng.random(rows) < 0.15, "b"] = -9
        kinds.append(ro.Special("b", codes=[-9]))
    if rng.random() < 0.4 and family not in ("adaboost", "boosting", "tied_linear"):
        X.loc[rng.random(rows) < 0.15, "r"] = np.nan
    return X, y, [*kinds, ro.Real("r")]


def _preprocessor(rng, family):
    scalers = [
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        preprocessing.QuantileTransformer(n_quantiles=10),
        preprocessing.KBinsDiscretizer(3, strategy="uniform", encode="onehot-dense"),
    ]
    numbers = make_pipeline(SimpleImputer(add_indicator=True), scalers[rng.integers(5)])
    dummies = preprocessing.OneHotEncoder(drop=[None, "first"][rng.integers(2)])
    ranks = preprocessing.OrdinalEncoder()
    branches = [("n", numbers, ["a", "r"]), ("c", dummies, ["c"]), ("o", ranks, ["o"])]
    sparse = 1.0 if family == "piped_xgboost" else 0.0
    return ColumnTransformer(branches, remainder="passthrough", sparse_threshold=sparse)


def _thresholds(model, column):
    if isinstance(model, XGBClassifier):
        trees = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
        pairs = [(t["split_indices"], t["split_conditions"]) for t in trees["model"]["trees"]]
    elif isinstance(model, LGBMClassifier):
        table = model.booster_.trees_to_dataframe()
        return table.threshold[table.split_feature == "r"].to_numpy(float)
    elif isinstance(model, ensemble.HistGradientBoostingClassifier):
        return model._bin_mapper.bin_thresholds_[column + 2]  # its two categories come first
    else:
        members = np.ravel(getattr(model, "estimators_", [model]))
        pairs = [(member.tree_.feature, member.tree_.threshold) for member in members]
    return np.array(
        [t for columns, ts in pairs for j, t in zip(columns, ts, strict=True) if j == column]
    )


def _around(thresholds):
    """Every double near a threshold at which some library could change its mind."""
    thresholds = np.unique(thresholds[np.abs(thresholds) < 1e30])
    single = thresholds.astype(np.float32)
    sides = [np.nextafter(single, np.float32(end)).astype(float) for end in (-np.inf, np.inf)]
    marks = np.concatenate([thresholds, *((single + side) / 2 for side in sides)])
    return np.unique([marks, np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf)])
