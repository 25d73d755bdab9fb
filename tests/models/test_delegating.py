"""Wrappers that only hand rows on are read; those that hide their model say how to get at it."""

import lightgbm
import numpy as np
import optuna
import pandas as pd
import pytest
from catboost import CatBoostClassifier, sum_models, to_classifier
from feature_engine import pipeline as engine
from optuna_integration import OptunaSearchCV
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("ignore:OptunaSearchCV is experimental")
optuna.logging.set_verbosity(optuna.logging.ERROR)

X = pd.DataFrame(np.indices((7, 7, 3)).reshape(3, -1).T, columns=["debt", "income", "noise"])
Y = np.where(X.income - X.debt + np.random.default_rng(0).logistic(size=len(X)) > 0, "good", "bad")


def scaled():
    return make_pipeline(StandardScaler(), LogisticRegression())


def forest():
    return RandomForestClassifier(4, max_depth=3, random_state=0)


def stack(*top):
    members = [("tree", DecisionTreeClassifier(max_depth=3)), ("linear", LogisticRegression())]
    return StackingClassifier(members, make_pipeline(*top, LogisticRegression()), cv=2)


def search():
    depths = {"max_depth": optuna.distributions.IntDistribution(2, 4)}
    return OptunaSearchCV(DecisionTreeClassifier(), depths, n_trials=2, cv=2, random_state=0)


WRAPPERS = {
    "optuna": search,
    "optuna, last": lambda: make_pipeline(StandardScaler(), search()),
    "feature-engine": lambda: engine.make_pipeline(StandardScaler(), LogisticRegression()),
    "RFECV": lambda: RFECV(LogisticRegression(), cv=2),
    "RFE, last": lambda: make_pipeline(MinMaxScaler(), RFE(forest(), n_features_to_select=2)),
    "rest, linear": lambda: OneVsRestClassifier(LinearSVC()),
    "rest, pipeline": lambda: OneVsRestClassifier(scaled()),
    "rest, forest": lambda: OneVsRestClassifier(forest()),
    "rest, boosting": lambda: OneVsRestClassifier(GradientBoostingClassifier(n_estimators=5)),
    "one, pipeline": lambda: OneVsOneClassifier(scaled()),
    "one, forest": lambda: OneVsOneClassifier(forest()),
    "stack, scaler": lambda: stack(StandardScaler()),
    "stack, PCA": lambda: stack(MinMaxScaler(), PCA(1)),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_that_delegates_is_read(name):
    model = WRAPPERS[name]().fit(X, Y)
    for target in ("good", "bad"):
        problem = ro.Problem(model, X, target=target, cost=ro.L1())
        accepted, rows = X[model.predict(X) == target].to_numpy(), X[::13]
        moves = np.broadcast_arrays(rows.to_numpy()[:, None] * 1.0, accepted * 1.0)
        least = problem.compiled.space.cost(*(each.reshape(-1, 3) for each in moves))
        found = ro.solve(problem, rows, backend="search")
        assert set(found.status) == {"optimal", "accepted"}
        assert found.cost == pytest.approx(least.reshape(len(rows), -1).min(axis=1))


@pytest.mark.parametrize(
    ("model", "labels", "reason"),
    [
        (OneVsRestClassifier(LogisticRegression()), X.debt // 3, "only with two classes"),
        (stack(QuantileTransformer(n_quantiles=5)), X.debt // 4, "QuantileTransformer is not aff"),
    ],
)
def test_a_wrapper_that_does_more_says_what(model, labels, reason):
    with pytest.raises(ro.UnsupportedError, match=reason):
        ro.solve(ro.Problem(model.fit(X, labels), X, target=1), X, backend="search")


def test_a_cvbooster_is_refused_with_remedies_that_work():
    options = {"objective": "binary", "verbose": -1}
    rows = lightgbm.Dataset(X, Y == "good")
    folds = lightgbm.cv(options, rows, 3, nfold=2, return_cvbooster=True)["cvbooster"]
    with pytest.raises(ro.SpecError, match="a model for each fold"):
        ro.Problem(folds, X, target=1)
    for model in (folds.boosters[0], lambda X: np.mean(folds.predict(X), axis=0)):
        assert "optimal" in set(ro.solve(ro.Problem(model, X, target=1), X[::13]).status)


class PyFuncModel:
    __module__ = "mlflow.pyfunc"

    def predict(self, table):
        return table["income"] - table["debt"]


def test_an_mlflow_pyfunc_names_get_raw_model():
    with pytest.raises(ro.SpecError, match=r"get_raw_model\(\)"):
        ro.Problem(PyFuncModel(), X, target=1)
    problem = ro.Problem(PyFuncModel(), X, target=ro.Score(at_least=1))
    with pytest.raises(ro.UnsupportedError, match=r"get_raw_model\(\)"):
        ro.solve(problem, X, backend="search")


def test_a_catboost_sum_that_keeps_all_tables_is_refused_by_name():
    table = X.assign(noise=np.array(list("abcdefg"))[X.debt]).drop(columns="debt")
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    folds = [
        CatBoostClassifier(10, depth=3, cat_features=["noise"], **quiet).fit(table[k::2], Y[k::2])
        for k in (0, 1)
    ]

    def solved(policy):
        model = to_classifier(sum_models(folds, [0.5, 0.5], ctr_merge_policy=policy))
        return ro.solve(ro.Problem(model, table, target="good"), table[::13], backend="search")

    assert "optimal" in set(solved("IntersectingCountersAverage").status)
    with pytest.raises(ro.UnsupportedError, match="KeepAllTables"):
        solved("KeepAllTables")
