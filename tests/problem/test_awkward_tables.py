"""Tables as they really come: odd names, dtypes and magnitudes, and large sizes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import recopt as ro

MODELS = {
    "forest": lambda: RandomForestClassifier(5, max_depth=4, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1),
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
}


def solved(model, X, y, rows=4, **options):
    problem = ro.Problem(model.fit(X, y), X, target=1, cost=ro.L1(), **options)
    refused = np.flatnonzero(model.predict(X) == 0)[:rows]
    query = X.iloc[refused] if isinstance(X, pd.DataFrame) else X[refused]
    solutions = ro.solve(problem, query)
    assert list(solutions.status) == ["optimal"] * rows, list(solutions)
    assert ro.verify(problem, query, solutions.points)[["accepted", "allowed"]].all(axis=None)
    return solutions


@pytest.fixture
def y(grid):
    return (grid.a + 2 * grid.b - grid.c > 11).astype(int)


FORMS = {
    "nullable": lambda X: X.astype({"a": "Int64", "b": "Float64", "c": "UInt8"}),
    "arrow": lambda X: X.astype(
        {"a": "int64[pyarrow]", "b": "double[pyarrow]", "c": "int16[pyarrow]"}
    ),
    "small": lambda X: X.astype({"a": "uint8", "b": "float32", "c": "int8"}),
    "sparse": lambda X: X.astype({"a": pd.SparseDtype(int, 0)}),
    "polars": pl.from_pandas,
    "array": lambda X: X.to_numpy(),
    "numbered": lambda X: X.set_axis([5, 0, 1], axis=1),
    "odd names": lambda X: X.set_axis(["", 'größe (€) "x"', "status"], axis=1),
    "repeated index": lambda X: X.set_axis([0] * len(X)),
    "constant": lambda X: X.assign(d=7, e=0.5),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_the_form_of_a_table_does_not_change_the_answer(grid, y, name, form):
    X = FORMS[form](grid)
    solutions = solved(MODELS[name](), X, y)
    if (form, name) != ("constant", "forest"):  # more columns, other random draws
        assert solutions.cost == pytest.approx(solved(MODELS[name](), grid, y).cost)
    if isinstance(X, pd.DataFrame) and form != "sparse":
        assert solutions.points.dtypes.equals(X.dtypes)


@pytest.mark.parametrize("backend", ["auto", "ortools", "pulp"])
@pytest.mark.parametrize("name", ["xgboost", "linear"])
@pytest.mark.parametrize(("factor", "offset"), [(1e12, 0), (1e-12, 0), (1e6, 1e12)])
def test_huge_and_tiny_values(grid, y, name, factor, offset, backend):
    X, rules = grid * factor + offset, [ro.Real(*grid)]
    plain = solved(MODELS[name](), grid.astype(float), y, rules=rules)
    problem = ro.Problem(MODELS[name]().fit(X, y), X, target=1, rules=rules, cost=ro.L1())
    solutions = ro.solve(problem, X.loc[plain.points.index], backend=backend)
    assert set(solutions.status) == {"optimal"}, list(solutions)
    assert solutions.cost == pytest.approx(plain.cost, abs=0.03 if offset else 1e-4)


def test_a_column_with_no_values_and_nullable_gaps(grid, y):
    X = grid.astype("Int64").assign(d=np.nan)
    X.loc[::7, "c"] = pd.NA
    assert solved(MODELS["xgboost"](), X, y, rows=20).points.d.isna().all()


def test_a_fraction_in_a_whole_column_of_the_query(grid, y):
    model = MODELS["forest"]().fit(grid, y)
    problem = ro.Problem(model, grid, target=1, cost=ro.L1())
    answers = [
        ro.solve(problem, {"a": 2.5, "b": 0.25, "c": 9}, backend=b)[0]
        for b in ("search", "enumerate")
    ]
    assert answers[0].status == "optimal" and answers[0].cost == pytest.approx(answers[1].cost)


@pytest.mark.parametrize("name", ["native", "xgboost", "linear"])
def test_a_category_with_five_thousand_levels(name):
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(5000), rng.integers(0, 100, 5000)])
    X = pd.DataFrame(
        {"zip": pd.Categorical([f"z{c}" for c in codes]), "n": rng.integers(0, 9, 10_000)}
    )
    model = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1, min_data_per_group=10)
    if name != "native":
        encode = make_column_transformer((OneHotEncoder(), ["zip"]), remainder="passthrough")
        model = make_pipeline(encode, LogisticRegression() if name == "linear" else MODELS[name]())
    solutions = solved(
        model,
        X,
        (X.n + 5 * (codes % 50 == 7) > 7).astype(int),
        rows=2,
        rules=[ro.ActionBox("n", -1, 8)],
    )
    assert all(solution.changes for solution in solutions)


def test_two_hundred_features_and_a_thousand_trees():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 200))
    model = HistGradientBoostingClassifier(
        max_iter=1000, max_depth=2, max_bins=16, learning_rate=0.02
    )
    solved(model, X, (X[:, :5].sum(axis=1) > 0).astype(int), rows=2)


def test_sizes_past_the_limits_are_refused():
    wide = pd.DataFrame(np.zeros((2, 10_001)))
    with pytest.raises(ro.DataError, match="the limit is 10,000"):
        ro.Problem(lambda X: np.zeros(len(X)), wide, target=1)
    with pytest.raises(ro.DataError, match="the limit is 100,000.*identifier"):
        ro.Problem(
            lambda X: np.zeros(len(X)), pd.DataFrame({"id": map(str, range(100_001))}), target=1
        )


def test_rules_on_a_float32_column_mean_what_they_say():
    X = pd.DataFrame({"a": [0.1, 0.2, 0.4, 9, -99.9] * 30}, dtype="float32")
    model = HistGradientBoostingClassifier(max_iter=9).fit(X, X.a > 0.3)
    problem = ro.Problem(model, X, target=True, rules=[ro.Special("a", codes=[-99.9])])
    assert ro.solve(problem, X[4:5])[0].status == "infeasible"
    for rule in (ro.Step("a", 0.1), ro.Transitions("a", {0.1: [6.9]})):
        solutions = ro.solve(problem.replace(rules=[rule]), X[:1])
        assert solutions[0].status == "optimal" and model.predict(solutions.points).all()
