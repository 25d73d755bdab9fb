"""Estimators, the wrappers around them, subclasses of both, and changes to a fitted model."""

import numpy as np
import pandas as pd
import scipy.sparse
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from tests.support.pipelines.columns import pick


def draw_estimator(rng, natively):
    """An estimator, and its family. With `natively`, one that takes categories as they are."""
    small = {"n_estimators": int(rng.integers(1, 6)), "max_depth": 3, "random_state": 0}
    boosted = small | {"learning_rate": 0.7, "n_jobs": 1, "min_child_weight": 0}
    missing, zeros = pick(rng, np.nan, np.nan, 0, 1, -999), bool(rng.random() < 0.3)
    tiny = {"min_child_samples": 1, "min_data_in_bin": 1, "min_data_per_group": 1, "verbose": -1}
    boosters = [
        XGBClassifier(**boosted, missing=missing, enable_categorical=natively),
        LGBMClassifier(**boosted, **tiny, zero_as_missing=zeros),
        ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=2, learning_rate=0.7),
    ]
    if natively:
        return pick(rng, *boosters), "trees"
    trees = [
        DecisionTreeClassifier(max_depth=4, random_state=0),
        ensemble.RandomForestClassifier(**small),
        ensemble.ExtraTreesClassifier(**small),
        ensemble.GradientBoostingClassifier(**small, learning_rate=0.7),
        ensemble.AdaBoostClassifier(n_estimators=4, random_state=0),
    ]
    dense = [
        *[LogisticRegression(C=10, max_iter=30)] * 3,
        RidgeClassifier(),
        LinearSVC(max_iter=200, random_state=0),
        SVC(kernel="linear", max_iter=500),
        LinearDiscriminantAnalysis(),
        MLPClassifier((3,), solver="lbfgs", max_iter=20, random_state=0),
    ]
    return pick(
        rng,
        *[(pick(rng, *trees, *boosters, *boosters[:2]), "trees")] * 13,
        *[(pick(rng, *dense), "dense")] * 6,
        (pick(rng, GaussianNB(), SVC()), "opaque"),
    )


def draw_slow_booster(rng, categories):
    """CatBoost or an EBM. Both take any kind of category as it is."""
    catboost = CatBoostClassifier(
        iterations=int(rng.integers(2, 12)),
        depth=3,
        learning_rate=0.7,
        grow_policy=pick(rng, "SymmetricTree", "SymmetricTree", "Depthwise", "Lossguide"),
        nan_mode=pick(rng, "Min", "Max"),
        cat_features=tuple(categories),
        one_hot_max_size=pick(rng, 1, 2, 4),
        max_ctr_complexity=3,
        model_size_reg=0,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    ebm = ExplainableBoostingClassifier(
        max_rounds=8,
        smoothing_rounds=0,
        interaction_smoothing_rounds=0,
        learning_rate=0.5,
        max_interaction_bins=pick(rng, 5, 64),
        interactions=pick(rng, 0, 3),
        min_samples_leaf=2,
        outer_bags=1,
        n_jobs=1,
    )
    return pick(rng, catboost, ebm)


def _wrapped(rng, model, X, y):
    """`model` in one more wrapper. Given `X` and `y`, it may be fitted first and frozen."""
    label = pick(rng, None, *np.unique(y).tolist())
    method = pick(rng, "sigmoid", "isotonic")
    wrappers = [
        *[lambda m: FixedThresholdClassifier(m, threshold=rng.uniform(0.2, 0.8), pos_label=label)]
        * 4,
        lambda m: TunedThresholdClassifierCV(m, cv=0.4, thresholds=7, random_state=0),
        lambda m: GridSearchCV(m, {}, cv=[(np.arange(len(y)), np.arange(len(y)))]),
        lambda m: CalibratedClassifierCV(m, method=method, cv=2, ensemble=False),
        make_pipeline,
    ]
    is_frozen = X is not None and rng.random() < 0.3
    return pick(rng, *wrappers)(FrozenEstimator(model.fit(X, y)) if is_frozen else model)


def fitted(rng, steps, estimator, X, y):
    """The steps and the estimator, with a wrapper around the whole or around the estimator."""
    place = pick(rng, None, None, None, "inside", "outside")
    model = _wrapped(rng, estimator, None, y) if place == "inside" else estimator
    model = make_pipeline(*steps, model) if steps else model
    return (_wrapped(rng, model, X, y) if place == "outside" else model).fit(X, y)


def parts(thing):
    """Every estimator inside a fitted model, itself included, outermost first."""
    if isinstance(thing, list | tuple):
        return [part for each in thing for part in parts(each)]
    if not isinstance(thing, BaseEstimator | CatBoostClassifier):
        return []
    own = vars(thing)
    names = ("steps", "transformers_", "transformer_list", "best_estimator_", "estimator_")
    inner = [own[name] for name in names if name in own]
    inner += [each.estimator for each in own.get("calibrated_classifiers_", ())]
    inner += [thing.estimator] if isinstance(thing, FrozenEstimator) else []
    return [thing, *([] if "estimators_" in own else parts(inner))]


def _first_column(X):
    X = X[:, [0]].toarray() if scipy.sparse.issparse(X) else X
    return pd.DataFrame(X).sort_index(axis=1).iloc[:, 0]


def give_subclass(rng, model, row):
    """Move one part into a subclass. Returns whether that has code of its own.

    Such code reverses the answer wherever its first input is what it is for `row`.
    """
    part = pick(rng, *(each for each in parts(model) if hasattr(each, "predict")))
    base, marks = type(part), []
    name = pick(rng, None, "predict", "predict", "predict_proba")

    def reversed_at_mark(self, X, **options):
        first = _first_column(X).copy()
        answer = np.array(getattr(super(subclass, self), name)(X, **options))
        marks.extend(first[: 0 if marks else 1])
        at = (first.isna() if pd.isna(marks[0]) else first.isin(marks)).to_numpy()
        if name == "predict":
            answer[at] = np.where(answer[at] == self.classes_[0], *self.classes_[::-1])
        else:
            answer[at] = answer[at, ::-1]
        return answer

    has_code = name is not None and hasattr(part, name)
    subclass = type("Own", (base,), {name: reversed_at_mark} if has_code else {})
    part.__class__ = subclass
    model.predict(row)
    if hasattr(model, "predict_proba"):
        model.predict_proba(row)
    return has_code


def change(rng, model, X, y):
    """Do to a fitted model one of the things that people do between two cells of a notebook."""
    edits = {
        "threshold": lambda old: rng.uniform(0.05, 0.95),
        "best_threshold_": lambda old: old + rng.uniform(-0.3, 0.3),
        "intercept_": lambda old: old + rng.normal(),
        "coef_": lambda old: old * np.append(np.ones(old.shape[1] - 1), -1).astype(old.dtype),
        "scale_": lambda old: old * 2,
        "statistics_": lambda old: old * 2,
        "top_": lambda old: old * 2,
        "missing": lambda old: 2.0,
        "learning_rate": lambda old: old / 3,
        "clip": lambda old: not old,
        "estimators_": lambda old: old[:1],
    }
    places = [(p, name) for p in parts(model) for name in edits if vars(p).get(name) is not None]
    if not places or rng.random() < 0.15:
        model.fit(X, rng.permutation(y))
        return "fitted again"
    part, name = pick(rng, *places)
    setattr(part, name, edits[name](getattr(part, name)))
    return f"{type(part).__name__}.{name}"
