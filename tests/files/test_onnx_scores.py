"""An export's numbers and decision values are those of its source."""

import numpy as np
import onnxruntime
import pytest
from sklearn import ensemble, linear_model, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recopt as ro
from tests.support import onnx_exports as exports
from tests.support.onnx_checks import assert_reading_is_the_runtime, loaded, reason_of

pytestmark = pytest.mark.filterwarnings("ignore")

RAW = {"raw_scores": True}


def exported(source, options, classes, folder):
    from skl2onnx import to_onnx

    X, y = exports.table(np.random.default_rng(0), classes, text=False, gaps=False)
    X, y = X[["rate", "late-30"]][:80], y[:80]
    source.fit(X.to_numpy(), y)
    export = to_onnx(source, X.to_numpy(np.float32)[:1], options=options)
    return loaded(export.SerializeToString(), folder, X), X


def assert_same_costs(source, model, X, target):
    rules = [ro.Allowed(name, exports.LEVELS[name]) for name in X]
    problems = [ro.Problem(each, X, target=target, rules=rules) for each in (source, model)]
    assert_reading_is_the_runtime(problems[1])
    wanted, found = (ro.solve(each, X[:15], backend="search", n_jobs=1) for each in problems)
    assert "optimal" in list(found.status)
    assert list(found.status) == list(wanted.status)
    assert list(found.cost) == pytest.approx(list(wanted.cost), nan_ok=True)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (svm.SVC(kernel="linear"), None),
        (linear_model.SGDClassifier(alpha=0.1, random_state=0), None),
        (linear_model.LogisticRegression(), RAW),
        (ensemble.GradientBoostingClassifier(n_estimators=5), RAW),
    ],
)
def test_the_decision_function_is_the_source_s(source, options, tmp_path):
    model, X = exported(source, options, 2, tmp_path)
    assert model.decision_function(X) == pytest.approx(source.decision_function(X), abs=1e-3)
    assert_same_costs(source, model, X, 1)
    assert_same_costs(source, model, X, 0)


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (svm.SVC(), None, "kernel_type RBF"),
        (ensemble.AdaBoostClassifier(n_estimators=3), RAW, "is not read"),
    ],
)
def test_so_is_that_of_a_black_box(source, options, reason, tmp_path):
    model, X = exported(source, options, 2, tmp_path)
    assert model.decision_function(X) == pytest.approx(source.decision_function(X), abs=1e-3)
    assert not hasattr(model, "predict_proba")
    assert reason in reason_of(model, X, 1)


@pytest.mark.parametrize(("classes", "zipmap"), [(2, False), (3, False), (3, True)])
@pytest.mark.parametrize(
    "source",
    [
        ensemble.AdaBoostClassifier(n_estimators=3, random_state=0),
        ensemble.BaggingClassifier(linear_model.LogisticRegression(), 2, random_state=0),
    ],
)
def test_a_mean_of_raw_scores_is_not_taken_for_probabilities(source, classes, zipmap, tmp_path):
    model, X = exported(source, RAW | {"zipmap": zipmap}, classes, tmp_path)
    assert not hasattr(model, "predict_proba")
    assert model.decision_function(X) == pytest.approx(source.decision_function(X), abs=1e-3)

    model, X = exported(source, {"zipmap": zipmap}, classes, tmp_path)
    assert model.predict_proba(X) == pytest.approx(source.predict_proba(X), abs=1e-3)


def test_raw_scores_that_show_only_on_real_rows_are_refused(tmp_path):
    from skl2onnx import to_onnx

    X, y = exports.table(np.random.default_rng(0), 3, text=True, gaps=False)
    boosted = ensemble.AdaBoostClassifier(n_estimators=3)
    source = make_pipeline(OneHotEncoder(sparse_output=False), boosted).fit(X[["job"]], y)
    export = to_onnx(source, X[["job"]][:1], options={id(boosted): RAW})
    model = loaded(export.SerializeToString(), tmp_path, ["job"])
    with pytest.raises(ro.DataError, match="holds no probabilities. Export"):
        model.predict_proba(X)


def test_a_calibrated_svc_is_a_black_box(tmp_path):
    model, X = exported(svm.SVC(kernel="linear", probability=True), None, 2, tmp_path)
    assert "prob_a" in reason_of(model, X, 1)


def test_a_linear_svr_is_read(tmp_path):
    source = svm.SVR(kernel="linear")
    model, X = exported(source, None, 0, tmp_path)
    assert_same_costs(source, model, X, ro.Score(at_least=0.5))


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma"])
def test_xgboost_with_a_log_link_is_read(objective, tmp_path):
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from xgboost import XGBRegressor

    X, y = exports.table(np.random.default_rng(0), 0, text=False, gaps=False)
    X, y = X[["rate", "late-30"]], np.exp(y)
    source = XGBRegressor(objective=objective, n_estimators=4, n_jobs=1).fit(X.to_numpy(), y)
    export = convert_xgboost(source, initial_types=[("X", FloatTensorType([None, 2]))])
    model = loaded(export.SerializeToString(), tmp_path, X)
    assert_same_costs(source, model, X, ro.Score(at_least=float(y.mean())))


def test_errors_name_the_remedy(tmp_path):
    model, X = exported(linear_model.Ridge(), None, 0, tmp_path)
    target = ro.Score(at_least=0)
    with pytest.raises(ro.DataError, match="'rate'. Pass every column that the model takes"):
        ro.Problem(model, X.drop(columns="rate"), target=target, rules=[]).accepts(X)
    with pytest.raises(ro.SpecError, match="load_model"):
        ro.Problem(onnxruntime.InferenceSession(model.content), X, target=target).accepts(X)


@pytest.mark.parametrize(("name", "value"), [("job", "pilot"), ("late-30", 7), ("late-30", np.nan)])
def test_a_value_that_the_file_refuses_is_the_fault_of_its_row(name, value, tmp_path):
    X, y = exports.table(np.random.default_rng(0), 2, text=True, gaps=False)
    steps = make_column_transformer((OneHotEncoder(), ["job", "late-30"]), sparse_threshold=0)
    source = make_pipeline(steps, linear_model.LogisticRegression())
    model = loaded(exports.from_sklearn(source, X, y, named=True), tmp_path, X)
    problem = ro.Problem(model, X, target=1, rules=[ro.Actionable("job", "late-30")])
    rows = X[:4].assign(**{name: X[name][:4].where(X.index[:4] != 2, value)})

    with pytest.raises(ro.DataError, match=f"row 2: column '{name}'"):
        ro.solve(problem, rows)
    found, wanted = ro.solve(problem, rows, on_error="record"), ro.solve(problem, X[:4])
    assert name in found[2].reason
    assert [found[r].status for r in (0, 1, 3)] == [wanted[r].status for r in (0, 1, 3)]
