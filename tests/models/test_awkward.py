"""Ordinary models whose cells, missing values or rounding are easy to misread."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import preprocessing as steps
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import recopt as ro
from recopt.models.calling.user_model import UserModel
from tests.support.readings import assert_faithful, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
GAPPED = pd.DataFrame({"x": np.r_[0:20, 61:101]})


def cheapest(model, data, row, **options):
    problem = ro.Problem(model, data, target=1, cost=ro.L1(scale=None), **options)
    answer = ro.solve(problem, row, backend="exact")[0]
    return answer.status, answer.cost


def bins():
    return steps.KBinsDiscretizer(5, strategy="uniform", encode="ordinal")


@pytest.mark.parametrize("before", ["passthrough", steps.StandardScaler()])
def test_a_bin_without_reference_rows_is_found(before):
    y = (GAPPED.x >= 80).astype(int)
    model = make_pipeline(before, bins(), steps.TargetEncoder(smooth=0), LogisticRegression())
    model.fit(GAPPED, y)
    model[-1].coef_[:], model[-1].intercept_[:] = 10, -1  # an empty bin gets the mean of y
    first = np.argmax(model.predict(pd.DataFrame({"x": range(101)})))
    assert first in (20, 21)
    assert cheapest(model, GAPPED, {"x": 0}, rules=[ro.Bounds("x", 0, 70)]) == ("optimal", first)


@pytest.mark.parametrize("last", [LogisticRegression(), DecisionTreeClassifier()])
def test_an_empty_bin_that_an_encoder_refuses_is_stepped_over(last):
    model = make_pipeline(bins(), steps.OneHotEncoder(), last).fit(GAPPED, (GAPPED.x > 50) * 1)
    assert cheapest(model, GAPPED, {"x": 0}) == ("optimal", 60)


def test_zero_is_missing_in_a_sparse_table_beside_the_code_for_missing():
    data = pd.DataFrame({"x": np.tile(np.arange(-5, 6), 20)})
    sparse = make_column_transformer(
        ("passthrough", ["x"]), (steps.OneHotEncoder(), ["k"]), sparse_threshold=1
    )
    data["k"] = "same"
    model = make_pipeline(sparse, XGBClassifier(n_estimators=5, missing=-999))
    model.fit(data, (data.x == 0) * 1)
    assert cheapest(model, data, {"x": 3, "k": "same"}) == ("optimal", 3)


@pytest.mark.parametrize("share", [0.3, 0.9995, 0.99999, 1e-5])
def test_xgboosts_offset_is_the_one_that_it_computes(share):
    X, y = table()
    model = XGBClassifier(n_estimators=5, base_score=share).fit(X, y)
    compiled = ro.Problem(model, X, target=1).compiled
    off = compiled.models[0].forest.raw(compiled.space.data) - model.predict(X, output_margin=True)
    assert np.abs(off).max() <= compiled.models[0].forest.error


@pytest.mark.parametrize("missing", [0, 2])
@pytest.mark.parametrize("reordered", [False, True])
def test_xgboosts_code_for_missing_may_be_that_of_a_category(missing, reordered):
    X, y = table(text=True, gaps=True)
    X["city"] = X.city.cat.rename_categories({"zürich": "z"})
    model = XGBClassifier(n_estimators=12, missing=missing, enable_categorical=True).fit(X, y)
    if reordered:
        X["city"] = X.city.cat.reorder_categories(X.city.cat.categories[::-1])
    assert_faithful(model, X)


def test_a_logarithm_before_a_scaler_is_read():
    data = pd.DataFrame({"x": np.arange(200)})
    log = steps.FunctionTransformer(np.log1p)
    model = make_pipeline(log, steps.StandardScaler(), LogisticRegression())
    model.fit(data, (data.x > 70) * 1)
    assert cheapest(model, data, {"x": 0}) == ("optimal", np.argmax(model.predict(data)))


def halved_in_place(table):
    table /= 2
    return table


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        steps.StandardScaler(copy=False),
        steps.FunctionTransformer(halved_in_place),
        make_union(steps.StandardScaler(copy=False), steps.MinMaxScaler()),
    ],
)
def test_a_step_may_write_into_its_input(step, as_array):
    data = pd.DataFrame({"x": np.arange(100.0)})
    data = data.to_numpy(copy=True) if as_array else data
    model = make_pipeline(step, DecisionTreeClassifier()).fit(data.copy(), np.arange(100) // 60)
    first = np.argmax(model.predict(data.copy()))
    assert cheapest(model, data, data[:1]) == ("optimal", pytest.approx(first, abs=0.51))
    assert np.ravel(data).tolist() == list(range(100))


def test_a_linear_kernel_on_unscaled_data_is_read():
    german = ro.datasets.german_credit()
    X = german.X.select_dtypes("number")
    model = SVC(kernel="linear", max_iter=20_000).fit(X, german.y)
    compiled = ro.Problem(model, X, target="good").compiled
    off = compiled.models[0].network.raw(compiled.space.data) - model.decision_function(X)
    assert 1e-9 < np.abs(off).max() <= compiled.models[0].network.error


def test_xgboost_without_trees_or_labels_is_explained():
    X, y = table()
    empty = ro.Problem(XGBClassifier(n_estimators=0).fit(X, y), X, target=0)
    with pytest.raises(ro.UnsupportedError, match="no trees"):
        ro.solve(empty, X[:1], backend="search")
    two = XGBClassifier(n_estimators=2, objective="multi:softprob", num_class=2).fit(X, y)
    with pytest.raises(ro.UnsupportedError, match="binary:logistic"):
        ro.Problem(two, X, target=1)


def test_a_model_without_classes_is_not_called_unfitted():
    class Rule:
        def predict(self, X):
            return X.x > 5

    with pytest.raises(ro.SpecError, match="labels are not known"):
        ro.Problem(Rule(), GAPPED, target=True)


@pytest.mark.parametrize(
    ("library", "model", "old", "oldest"),
    [
        (lightgbm, lightgbm.LGBMClassifier(n_estimators=2, verbose=-1), "4.4.0", "4.5.0"),
        (xgboost, XGBClassifier(n_estimators=2), "2.1.1", "2.1.4"),
    ],
)
def test_a_library_that_is_too_old_is_named(library, model, old, oldest, monkeypatch):
    X, y = table()
    model.fit(X, y)
    monkeypatch.setattr(library, "__version__", old)
    with pytest.raises(ro.UnsupportedError, match=f"needs {oldest} or newer"):
        ro.Problem(model, X, target=1)


def test_more_columns_take_no_more_calls_to_the_steps(monkeypatch):
    calls, usual = [], UserModel.transformed
    monkeypatch.setattr(UserModel, "transformed", lambda *a: calls.append(1) or usual(*a))
    counts = []
    for width in (3, 60):
        X = np.random.default_rng(0).normal(size=(50, width))
        model = make_pipeline(steps.StandardScaler(), LogisticRegression()).fit(X, X[:, 0] > 0)
        problem = ro.Problem(model, X, target=True)
        counts.append(len(calls))
        assert ro.solve(problem, X[X[:, 0] < -0.5][:1])[0].status == "optimal"
        assert len(calls) == counts[-1]
        calls.clear()
    assert counts[0] == counts[1]


class Unchanged(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


@pytest.mark.parametrize("chosen", [["x"], [0]])
def test_columns_in_another_order_behind_a_step_that_knows_no_names(chosen):
    X = pd.DataFrame({"x": np.arange(10), "other": np.arange(10) % 3})
    split = make_column_transformer((steps.StandardScaler(), chosen), remainder="passthrough")
    model = make_pipeline(Unchanged(), split, DecisionTreeClassifier()).fit(X, (X.x >= 6) * 1)
    problem = ro.Problem(model, X[["other", "x"]], target=1, cost=ro.L1(scale=None))
    assert ro.solve(problem, X[:1], backend="search")[0].changes == {"x": (0, 6)}


def test_a_step_that_overflows_far_out_still_takes_the_rest():
    """On so small a scale the fitted power is in the thousands."""
    X = pd.DataFrame({"x": np.repeat([0, 3e-5, 6e-5, 9e-5], [10, 22, 18, 10])})
    before = [steps.FunctionTransformer(np.negative), steps.PowerTransformer(), steps.Binarizer()]
    model = make_pipeline(*before, DecisionTreeClassifier()).fit(X, (X.x > 5e-5) * 1)
    rules = [ro.Allowed("x", [3e-5, 6e-5, 9e-5])]
    problem = ro.Problem(model, X, target=1, rules=rules, cost=ro.L1(scale=None))
    assert ro.solve(problem, X[:1], backend="search")[0].changes == {"x": (0, 6e-5)}


@pytest.mark.parametrize("count", [7, 11, 30])
def test_a_scaler_that_loses_digits_far_from_zero_is_read(count):
    X = pd.DataFrame({"x": 3 * 10**9 + np.arange(count)})
    model = make_pipeline(steps.MinMaxScaler(), LogisticRegression())
    model.fit(X, (X.index >= count / 2) * 1)
    problem = ro.Problem(model, X, target=1, cost=ro.L1(scale=None))
    answer = ro.solve(problem, X[:1], backend="ortools")[0]
    assert (answer.status, answer.cost) == ("optimal", model.predict(X).argmax())


@pytest.mark.parametrize("rule", [ro.Step("x", 1), ro.Allowed("x", range(12))], ids=repr)
def test_a_float32_row_that_scores_otherwise_in_float64_is_no_changed_model(rule):
    """The step loses the fraction in float32 only, which lowers some refused rows' scores."""
    X = pd.DataFrame({"x": np.arange(12, dtype=np.float32)})
    nudge = steps.FunctionTransformer(lambda d: np.floor(d - 1e-9))
    model = make_pipeline(nudge, LogisticRegression()).fit(X, (X.x >= 8) * 1)
    problem = ro.Problem(model, X, target=1, rules=[rule], cost=ro.L1(scale=None))
    solutions = ro.solve(problem, X[3:4], backend="enumerate")
    assert model.predict(solutions.points)[0] == 1
    assert solutions[0].cost == (5 if isinstance(rule, ro.Allowed) else 6)
