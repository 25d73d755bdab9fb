"""The model is shown the user's own cells, under the caller's settings. Errors prove nothing."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

pytestmark = pytest.mark.filterwarnings("ignore:X has no value")

COST = ro.L1(scale=None)
ESTIMATORS = {"linear": LogisticRegression, "tree": lambda: DecisionTreeClassifier(random_state=0)}


def jobs(cells, estimator):
    """A missing job is worse than any other, and an unknown one counts for nothing."""
    rng = np.random.default_rng(0)
    which, x = rng.integers(0, len(cells), 400), rng.integers(0, 21, 400)
    X = pd.DataFrame({"job": pd.Series([cells[k] for k in which], dtype=object), "x": x})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough"
    )
    return make_pipeline(encode, ESTIMATORS[estimator]()).fit(X, x > 4 + 4 * which), X


def assert_right(problem, query, backend="auto"):
    """Hold the answers to a brute force over `x` that calls only the model."""
    model, solutions = problem.model, ro.solve(problem, query, backend=backend)
    assert (problem.accepts(query) == model.predict(query)).all()
    costs = [
        np.where(model.predict(query.assign(x=x)), abs(x - query.x), np.inf) for x in range(21)
    ]
    assert solutions.cost == pytest.approx(np.min(costs, axis=0))
    assert set(solutions.status) <= {"optimal", "accepted", "infeasible"}
    acted = np.isfinite(solutions.cost)
    assert model.predict(solutions.points)[acted].all()
    assert ro.verify(problem, query, solutions.points).accepted.tolist() == acted.tolist()
    return solutions


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("gaps", [[None], [np.nan], [None, np.nan]], ids=str)
def test_each_kind_of_missing_value_is_what_the_encoder_takes_it_for(gaps, estimator):
    model, X = jobs(["a", "b", *gaps], estimator)
    problem = ro.Problem(model, X, target=True, rules=[ro.Immutable("job")], cost=COST)
    cells = pd.Series([None, "a", np.nan, None, np.nan], dtype=object)
    query = pd.DataFrame({"job": cells, "x": [0, 1, 2, 9, 9]})
    for backend in ("auto", "enumerate"):
        solutions = assert_right(problem, query, backend)
    assert solutions.cost[0] != solutions.cost[2] + 2  # the two kinds do differ
    assert [type(cell) for cell in solutions.points.job] == [type(cell) for cell in cells]
    for rows in (query.to_dict("records"), query.to_dict("list"), query.to_numpy()):
        assert problem.score(rows) == pytest.approx(model.predict_proba(query)[:, 1])
    assert ro.solve(problem, {"job": None, "x": 0}).cost[0] == solutions.cost[0]


@pytest.mark.parametrize("name", ["encoder", "boosting", "lightgbm"])
def test_none_in_a_query_where_data_has_a_pandas_category(name):
    model, X = jobs(["a", "b", None], "tree")
    data, y = X.astype({"job": "category"}), model.predict(X)
    native = {"boosting": HistGradientBoostingClassifier(max_iter=9)}
    native["lightgbm"] = LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1)
    model = native.get(name, model).fit(data, y)
    problem = ro.Problem(model, data, target=True, rules=[ro.Immutable("job")], cost=COST)
    if name != "lightgbm":  # it takes no objects, so the category is restored for it
        assert_right(problem, X[:30], "search")
    if name != "encoder":
        assert ro.solve(problem, X[:30]).cost == pytest.approx(ro.solve(problem, data[:30]).cost)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT], ids=str)
def test_a_function_sees_the_very_missing_value(gap):
    def model(X):
        return (X.x > np.where([cell is gap for cell in X.job], 15, 5)) * 1.0

    cells = pd.Series(["a", None, np.nan, pd.NA, pd.NaT], dtype=object)
    X = pd.DataFrame({"job": cells, "x": 0})
    problem = ro.Problem(model, X, target=1, rules=[ro.Bounds("x", 0, 20)], cost=COST)
    assert list(ro.solve(problem, X).cost) == [16 if cell is gap else 6 for cell in cells]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_python_ints_in_an_object_column(estimator):
    model, X = jobs([0, 1], estimator)
    problem = ro.Problem(model, X, target=True, rules=[ro.Immutable("job")], cost=COST)
    assert_right(problem, X[:8])
    rules = [ro.Immutable("x")]
    solutions = ro.solve(problem.replace(rules=rules), X[(X.job == 1) & (X.x == 6)][:1])
    assert solutions[0].changes == {"job": (1, 0)} and type(solutions.points.job.iloc[0]) is int


@pytest.mark.parametrize(("fitted", "asked"), [("float32", "float64"), ("float64", "float32")])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_query_keeps_its_own_precision(fitted, asked, scaled):
    X = pd.DataFrame({"x": np.random.default_rng(0).uniform(5, 9, 200)}, dtype=fitted)
    model = HistGradientBoostingClassifier(max_iter=5)
    model = (make_pipeline(StandardScaler(), model) if scaled else model).fit(X, X.x > 7)
    problem = ro.Problem(model, X, target=True, cost=COST)
    start = pd.DataFrame({"x": [6]}, dtype=asked)
    solutions = ro.solve(problem, start)
    edge = solutions.points
    assert solutions.status[0] == "optimal" and edge.dtypes.equals(start.dtypes)
    assert model.predict(edge)[0] and not model.predict(np.nextafter(edge, start))[0]
    near = pd.DataFrame({"x": float(edge.x[0]) + np.linspace(-1e-6, 1e-6, 41)}, dtype=asked)
    assert (problem.accepts(near) == model.predict(near)).all()


@pytest.mark.parametrize("asked", ["float32", "float64"])
def test_a_saved_audit_keeps_gaps_and_precision(asked, tmp_path):
    def model(X):
        penalty = [5 * (cell is None) for cell in X.job]
        return (X.x > np.add(penalty, 3 if X.x.dtype == np.float32 else 7)) * 1.0

    X = pd.DataFrame({"job": pd.Series([None, np.nan, "a"], dtype=object), "x": np.float32(0)})
    rules = [ro.Bounds("x", 0, 20), ro.Immutable("job")]
    problem = ro.Problem(
        lambda X: model(X) * (1 - model(X.assign(x=X.x - 1))), X, target=1, rules=rules
    )
    ro.audit(problem, X.astype({"x": asked})).to_json(tmp_path / "audit.json")
    assert ro.Audit.from_json(tmp_path / "audit.json").verify(problem).holds.tolist() == [True] * 3


def test_settings_reach_a_cluster(by_name):
    distributed = pytest.importorskip("distributed")
    problem, X = by_name
    with (
        distributed.Client(processes=False, n_workers=1, dashboard_address=None),
        joblib.parallel_config(backend="dask"),
        sklearn.config_context(transform_output="pandas"),
    ):
        assert set(ro.solve(problem, X, backend="enumerate", n_jobs=-1).status) == {"optimal"}


def test_a_model_that_writes_into_its_input_leaves_the_query_alone():
    def model(X):
        X.loc[:, "x"] -= 5
        return (X.x > 0) * 1.0

    X = pd.DataFrame({"x": range(10)})
    assert ro.solve(ro.Problem(model, X, target=1, cost=COST), X).cost[0] == 6
    assert X.x.tolist() == list(range(10))


@pytest.fixture
def by_name(grid):
    """A Pipeline that works only while scikit-learn hands on DataFrames."""
    columns = make_column_transformer((StandardScaler(), ["a", "b"]))
    forest = RandomForestClassifier(3, max_depth=4, random_state=0)
    with sklearn.config_context(transform_output="pandas"):
        model = make_pipeline(SimpleImputer(), columns, forest).fit(grid, grid.a > 6)
        rules = [ro.new("a") <= ro.new("c")]
        data = grid[grid.a <= grid.c]
        return ro.Problem(model, data, target=True, rules=rules, cost=COST), data[data.c < 4][:3]


@pytest.mark.parametrize("backend", ["auto", "enumerate"])
def test_settings_reach_the_threads(by_name, backend):
    problem, X = by_name
    with sklearn.config_context(transform_output="pandas"):
        solutions = ro.solve(problem, X, backend=backend, n_jobs=2)
    assert set(solutions.status) == {"optimal"}
    assert solutions[0].ranges  # these are found after the settings have ended
    with pytest.raises(ro.DataError, match="cannot score"):
        ro.solve(problem, X, backend=backend)
    assert set(ro.solve(problem, X, on_error="record").status) == {"unknown"}


def test_the_model_is_read_under_the_settings_of_the_call(grid):
    class Shift(sklearn.base.BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return X + 5 * (X > 4) * sklearn.get_config()["assume_finite"]

    model = make_pipeline(Shift(), DecisionTreeClassifier()).fit(grid, grid.a > 8)
    problem, row = ro.Problem(model, grid, target=True, cost=COST), {"a": 0, "b": 0, "c": 0}
    with sklearn.config_context(assume_finite=True):
        assert ro.solve(problem, row).cost[0] == 5
    assert ro.solve(problem, row).cost[0] == 9
    model.fit(grid, grid.a > 7)
    with (
        sklearn.config_context(working_memory=64),
        pytest.raises(ro.SpecError, match="new Problem"),
    ):
        ro.solve(problem, row)


@pytest.mark.parametrize("backend", ["auto", "search", "ortools", "pulp", "enumerate", "tweak"])
def test_an_error_from_the_model_is_never_a_proof(grid, backend, monkeypatch):
    model = DecisionTreeClassifier().fit(grid, grid.a > 6)
    problem, row = ro.Problem(model, grid, target=True, cost=COST), {"a": 0, "b": 0, "c": 0}
    answer = DecisionTreeClassifier._validate_X_predict

    def broken(self, X, *arguments, **options):
        if (X.a > 6).any():
            raise RuntimeError("the service is down")
        return answer(self, X, *arguments, **options)

    monkeypatch.setattr(DecisionTreeClassifier, "_validate_X_predict", broken)
    if backend == "enumerate":
        with pytest.raises(ro.DataError, match="the service is down"):
            ro.solve(problem, row, backend=backend)
    else:
        solution = ro.solve(problem, row, backend=backend)[0]
        assert solution.status == "unknown"
        assert backend == "tweak" or "the service is down" in solution.reason
    with pytest.warns(ro.RecoptWarning, match="the service is down"):
        assert not ro.verify(problem, row, row | {"a": 9}).accepted[0]
