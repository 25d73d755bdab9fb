"""Pin the input, and each reading must give the model's own score: at every edge, on both sides."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier, early_stopping
from packaging.version import parse as parse_version
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from xgboost import XGBClassifier

import recopt as ro
from tests.support.readings import assert_faithful, table

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)


def boosted(**options):
    return XGBClassifier(n_estimators=12, max_depth=3, n_jobs=1, **options)


def light(**options):
    return LGBMClassifier(n_estimators=12, min_child_samples=5, verbose=-1, n_jobs=1, **options)


def forest():
    return ensemble.RandomForestClassifier(6, max_depth=5, random_state=0)


def logistic():
    return linear_model.LogisticRegression()


def scaled(model):
    return make_pipeline(preprocessing.StandardScaler(), model)


def encoded(encoder, model, numbers="passthrough", sparse=0.0):
    steps = make_column_transformer((encoder, ["city"]), remainder=numbers, sparse_threshold=sparse)
    return make_pipeline(steps, model)


class CodesToGaps(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.replace(-9, np.nan)


def masked():
    return preprocessing.FunctionTransformer(lambda X: X.mask(X < -5))


ONE_HOT, STANDARD = preprocessing.OneHotEncoder, preprocessing.StandardScaler
PLAIN = {
    "adaboost": ensemble.AdaBoostClassifier(n_estimators=8),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=8),
    "exponential": ensemble.GradientBoostingClassifier(n_estimators=8, loss="exponential"),
    "zero init": ensemble.GradientBoostingClassifier(n_estimators=8, init="zero"),
    "dart": boosted(booster="dart", rate_drop=0.4),
    "parallel trees": boosted(num_parallel_tree=2, subsample=0.7),
    "pruned": boosted(tree_method="exact", gamma=4),
    "logitraw": boosted(objective="binary:logitraw"),
    "hinge": boosted(objective="binary:hinge"),
    "zero is missing": boosted(missing=0, scale_pos_weight=3),
    "lightgbm zero": light(zero_as_missing=True),
    "lightgbm forest": light(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "lightgbm sigmoid": light(sigmoid=2),
    "whole categories": ensemble.HistGradientBoostingClassifier(
        max_iter=8, categorical_features=["late"]
    ),
    "scaled forest": scaled(forest()),
    "clipped": make_pipeline(preprocessing.MinMaxScaler(clip=True), boosted()),
    "robust": make_pipeline(preprocessing.RobustScaler(), light()),
    "quantiles": make_pipeline(preprocessing.QuantileTransformer(n_quantiles=20), forest()),
    "bins": make_pipeline(preprocessing.KBinsDiscretizer(4, strategy="uniform"), boosted()),
    "linear bins": make_pipeline(preprocessing.KBinsDiscretizer(4, strategy="uniform"), logistic()),
    "imputed code": make_pipeline(
        SimpleImputer(missing_values=-9, add_indicator=True), scaled(logistic())
    ),
    "masked": make_pipeline(masked(), boosted()),
    "masked linear": make_pipeline(masked(), SimpleImputer(), scaled(logistic())),
    "own class": make_pipeline(CodesToGaps(), light()),
    "selected": make_pipeline(SelectKBest(k=2), forest()),
    "union": make_pipeline(make_union(STANDARD(), preprocessing.Binarizer()), logistic()),
    "numbers as levels": make_pipeline(
        make_column_transformer((ONE_HOT(), ["late"]), remainder=STANDARD()), logistic()
    ),
    "svm": scaled(svm.LinearSVC()),
    "kernel svm": scaled(svm.SVC(kernel="linear")),
    "sgd": scaled(linear_model.SGDClassifier(loss="log_loss", random_state=0)),
    "ridge": scaled(linear_model.RidgeClassifier()),
    "discriminant": scaled(LinearDiscriminantAnalysis()),
    "network": scaled(MLPClassifier((5, 3), max_iter=30, random_state=0)),
    "search": GridSearchCV(scaled(logistic()), {"logisticregression__C": [0.1, 1]}, cv=2),
    "fixed": FixedThresholdClassifier(forest(), threshold=0.3, pos_label=0),
    "fixed decision": FixedThresholdClassifier(scaled(svm.LinearSVC()), threshold=0.4),
    "tuned": TunedThresholdClassifierCV(scaled(logistic()), cv=2),
}
WITH_GAPS = {
    "tree": tree.DecisionTreeClassifier(random_state=0),
    "forest": forest(),
    "extra": ensemble.ExtraTreesClassifier(5, random_state=0),
    "imputed": make_pipeline(SimpleImputer(add_indicator=True), scaled(logistic())),
}
WITH_TEXT = {
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
    "xgboost": boosted(enable_categorical=True),
    "lightgbm": light(min_data_per_group=3, cat_smooth=1),
    "sparse into xgboost": encoded(ONE_HOT(), boosted(), sparse=1.0),
    "sparse into lightgbm": encoded(ONE_HOT(), light(), sparse=1.0),
    "dropped": encoded(ONE_HOT(drop="first"), forest(), STANDARD()),
    "infrequent": encoded(ONE_HOT(min_frequency=15, drop="first"), forest()),
    "ordinal": encoded(preprocessing.OrdinalEncoder(), forest()),
    "target": encoded(preprocessing.TargetEncoder(), boosted()),
}


@pytest.mark.parametrize("name", [*PLAIN, *WITH_GAPS, *WITH_TEXT])
def test_the_reading_gives_the_models_own_scores(name):
    X, y = table(text=name in WITH_TEXT, gaps=name not in PLAIN)
    rules = [ro.AssumeMonotone(*X)] if name in ("masked", "masked linear", "own class") else []
    assert_faithful((PLAIN | WITH_GAPS | WITH_TEXT)[name].fit(X, y), X, rules)


CALIBRATED = {
    "decision only": scaled(svm.LinearSVC()),
    "votes": forest(),
    "float32": boosted(),
    "both, linear": scaled(logistic()),
    "both, trees": ensemble.HistGradientBoostingClassifier(max_iter=8),
    "both, lightgbm": light(),
}


@pytest.mark.parametrize("name", CALIBRATED)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_a_calibrated_reading_gives_the_models_own_scores(method, name):
    if method == "temperature" and parse_version(sklearn.__version__) < parse_version("1.8"):
        pytest.skip("this scikit-learn has no temperature scaling")
    X, y = table()
    model = CalibratedClassifierCV(CALIBRATED[name], method=method, cv=2, ensemble=False)
    assert_faithful(model.fit(X, y), X)


def test_early_stopping_leaves_the_extra_trees_out():
    X, y = table()
    noise = [(X[:60], y[:60].sample(frac=1, random_state=0))]
    assert_faithful(boosted(early_stopping_rounds=4).fit(X, y, eval_set=noise, verbose=False), X)
    assert_faithful(
        light().fit(X, y, eval_set=noise, callbacks=[early_stopping(4, verbose=False)]), X
    )


def test_lightgbm_is_handed_its_columns_in_its_own_order():
    X, y = table()
    model = light().fit(X, y)
    problem = ro.Problem(model, X[X.columns[::-1]], target=1)
    assert problem.score(X) == pytest.approx(model.predict_proba(X)[:, 1])


UNREADABLE = {
    "linear leaves": light(linear_tree=True),
    "init=LogisticRegression": ensemble.GradientBoostingClassifier(n_estimators=3, init=logistic()),
    "PCA": make_pipeline(PCA(2), forest()),
    "by itself": make_pipeline(
        preprocessing.FunctionTransformer(lambda X: X.cumsum(axis=1)), forest()
    ),
    "not monotone": make_pipeline(preprocessing.FunctionTransformer(np.sin), forest()),
    "'tanh'": scaled(MLPClassifier(3, activation="tanh", max_iter=5)),
    "'rbf'": svm.SVC(),
    "gblinear": XGBClassifier(booster="gblinear", n_estimators=2),
}


@pytest.mark.parametrize("obstacle", UNREADABLE)
def test_what_cannot_be_read_is_refused_by_name(obstacle):
    X, y = table()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem = ro.Problem(UNREADABLE[obstacle].fit(X, y), X, target=1)
    for backend in ("search", "ortools", "exact"):
        with pytest.raises(ro.UnsupportedError, match=obstacle):
            ro.solve(problem, X, backend=backend)


def test_a_subclass_that_predicts_otherwise_is_not_trusted():
    class Stricter(ensemble.RandomForestClassifier):
        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.8).astype(int)

    X, y = table()
    with pytest.raises(ro.UnsupportedError, match="Stricter has a predict of its own"):
        ro.solve(ro.Problem(Stricter(5).fit(X, y), X, target=1), X, backend="search")
    patched = forest().fit(X, y)
    patched.predict = lambda rows: Stricter.predict(patched, rows)
    with pytest.raises(ro.UnsupportedError, match="Classifier has a predict of its own"):
        ro.solve(ro.Problem(patched, X, target=1), X, backend="search")


def test_a_step_that_mixes_columns_for_one_rare_level_is_not_trusted():
    X = pd.DataFrame({"pay": np.arange(3000) % 30, "per": ["annual", "weekly"] * 1500})
    X.loc[1001, "per"] = "monthly"
    yearly = preprocessing.FunctionTransformer(
        lambda d: d[["pay"]].mul(1 + 11 * (d.per == "monthly"), axis=0)
    )
    problem = ro.Problem(make_pipeline(yearly, logistic()).fit(X, X.pay > 15), X, target=True)
    with pytest.raises(ro.UnsupportedError, match="by itself"):
        ro.solve(problem, X[:1], backend="ortools")


def test_a_model_that_changed_after_it_was_read_proves_nothing():
    X, y = table()
    refitted, edited = forest().fit(X, y), scaled(logistic()).fit(X, y)
    problems = [ro.Problem(model, X, target=1) for model in (refitted, edited)]
    refitted.fit(X, 1 - y)
    edited[-1].coef_ *= 2
    for problem in problems:
        with pytest.raises(ro.SpecError, match="new Problem"):
            ro.solve(problem, X)
