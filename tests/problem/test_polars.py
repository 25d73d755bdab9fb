"""A model is shown Polars, with the user's own cells, if `data` is Polars."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import skrub
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import recopt as ro
from recopt.cli.reading import Hints, read_table

RULES = [ro.Actionable("debt")]
JOBS = {
    "text": pl.Series(["clerk", "nurse", None]),
    "categorical": pl.Series(["clerk", "nurse", None], dtype=pl.Categorical),
    "enum": pl.Series(["clerk", "nurse", None], dtype=pl.Enum(["nurse", "clerk"])),
    "boolean": pl.Series([True, False, None]),
    "whole": pl.Series([1, 2, None], dtype=pl.Int32),
}


def applicants(jobs=JOBS["text"]):
    rng = np.random.default_rng(0)
    job, debt = rng.integers(0, 3, 300), rng.integers(0, 41, 300)
    y = (3 - 0.1 * debt - 2.5 * (job == 2) + rng.logistic(size=300) > 0).astype(int)
    return pl.DataFrame({"job": jobs[job], "debt": debt}), y


def encoded():
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["job"]), remainder="passthrough")
    return make_pipeline(steps, LogisticRegression())


def assert_cheapest(model, problem, X, query=None):
    """Each row ends at the highest debt that the model accepts, found by trying them all."""
    found = ro.solve(problem, X if query is None else query)
    tried = [X.with_columns(debt=pl.lit(debt, pl.Int64)) for debt in range(41)]
    accepts = np.column_stack([model.predict(each) for each in tried]) == 1
    for k, debt in enumerate(X["debt"]):
        steps = np.abs(np.flatnonzero(accepts[k]) - debt)
        if len(steps) == 0:
            assert found[k].status == "infeasible"
            continue
        assert found[k].status == ("optimal" if steps.min() else "accepted")
        reached = int(found.points["debt"].iloc[k])
        assert accepts[k, reached] and abs(reached - debt) == steps.min()
    return found


@pytest.mark.parametrize("kind", JOBS)
def test_a_null_is_the_level_that_the_encoder_learned(kind):
    X, y = applicants(JOBS[kind])
    model = encoded().fit(X, y)
    problem = ro.Problem(model, X, target=1, rules=RULES, cost=ro.L1())
    for each in (problem, problem.replace(cost=ro.L2()), pickle.loads(pickle.dumps(problem))):
        for query in (X, X.to_pandas(), X.to_dicts()):
            assert each.score(query) == pytest.approx(model.predict_proba(X)[:, 1])
    found = assert_cheapest(model, problem, X[:30])
    assert model.predict(found.points).all() and model.predict(pl.from_pandas(found.points)).all()


@pytest.mark.parametrize("kind", JOBS)
def test_a_polars_query_keeps_its_nulls_against_pandas_data(kind):
    X, y = applicants(JOBS[kind])
    model = encoded().fit(X, y)
    problem = ro.Problem(model, X.drop_nulls().to_pandas(), target=1, rules=RULES, cost=ro.L1())
    with pytest.warns(ro.RecoptWarning, match="missing"):
        assert_cheapest(model, problem, X[:30])


def test_a_function_is_shown_the_dtypes_and_cells_of_data():
    X = pl.DataFrame(
        {
            **JOBS,
            "debt": [30, 20, 10],
            "single": pl.Series([0.1, None, 2.5], dtype=pl.Float32),
            "nan": [0.5, np.nan, 1.5],
            "both": [None, np.nan, 1.5],
            "money": [Decimal("1.10"), None, Decimal("2.25")],
            "day": [dt.date(2020, 1, 1), None, dt.date(2020, 1, 2)],
        }
    )
    shown = []

    def model(table):
        shown.append(table)
        return (table["debt"] < 15).cast(pl.Float64)

    problem = ro.Problem(model, X, target=1, rules=[*RULES, ro.Categorical("day")])
    for query in (X, X.to_dicts()):
        problem.score(query)
        assert shown[-1].schema == X.schema and shown[-1].equals(X)
    assert ro.solve(problem, X).points["debt"].tolist() == [14, 14, 10]
    assert all(table.schema == X.schema for table in shown)


def test_the_command_reads_a_file_into_the_dtypes_of_data(tmp_path):
    X = pl.DataFrame({**JOBS, "single": pl.Series([0.1, None, 2.5], dtype=pl.Float32)})
    shown = []
    problem = ro.Problem(lambda table: shown.append(table) or np.zeros(len(table)), X, target=1)
    X.write_csv(tmp_path / "rows.csv")
    problem.score(read_table(tmp_path / "rows.csv", problem, Hints(), print).X)
    assert shown[-1].schema == X.schema and shown[-1].equals(X)


def fill_gaps(table):
    return table.with_columns(pl.col("job").fill_null(-3.0).fill_nan(3.0))


@pytest.mark.parametrize("gaps", [[None, None], [np.nan, np.nan], [None, np.nan], [0.0, 0.0]])
@pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")
def test_a_null_is_not_a_nan(gaps):
    X, y = applicants(pl.Series([0.5, np.nan, None]))
    model = make_pipeline(FunctionTransformer(fill_gaps), LogisticRegression()).fit(X, y)
    data = applicants(pl.Series([0.5, *gaps]))[0]
    problem = ro.Problem(model, data, target=1, rules=RULES, cost=ro.L1())
    for query in (X[:20], X.drop_nulls()[:10], X.fill_nan(None)[:10]):
        assert problem.score(query) == pytest.approx(model.predict_proba(query)[:, 1])
        found = assert_cheapest(model, problem, query)
        assert ro.verify(problem, query, found.points)["accepted"].all()


def in_polars(*steps):
    return make_pipeline(*steps).set_output(transform="polars")


MODELS = {
    "skrub": lambda: skrub.tabular_pipeline(LogisticRegression()),
    "own step": lambda: make_pipeline(
        FunctionTransformer(lambda t: t.with_columns(pl.col("debt").log1p())), *encoded()
    ),
    "polars throughout": lambda: in_polars(
        make_column_transformer(
            (OneHotEncoder(sparse_output=False), ["job"]), (StandardScaler(), ["debt"])
        ),
        PCA(3),
        LogisticRegression(),
    ),
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=5),
    "xgboost": lambda: XGBClassifier(n_estimators=5, max_depth=2, enable_categorical=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_that_were_fitted_on_polars(name):
    X, y = applicants(JOBS["categorical"])
    model = MODELS[name]().fit(X, y)
    problem = ro.Problem(model, X, target=1, rules=RULES, cost=ro.L1())
    assert_cheapest(model, problem, X[:15])
    assert "optimal" in list(ro.solve(problem, X[:15], backend="search").status)


def test_a_ratio_that_a_polars_step_computes_is_read():
    X, y = applicants(pl.Series([10.0, 20.0, 5.0]))
    step = FunctionTransformer(lambda t: t.with_columns(share=pl.col("debt") / pl.col("job")))
    model = make_pipeline(step, LogisticRegression()).fit(X, y)
    rules = [*RULES, ro.Derived("share", ro.new("debt") / ro.new("job"))]
    problem = ro.Problem(model, X, target=1, rules=rules, cost=ro.L1())
    assert model.predict(pl.from_pandas(ro.solve(problem, X[:9], backend="search").points)).all()


def test_a_model_that_takes_only_pandas_is_still_handed_it():
    X, y = applicants()
    doubled = FunctionTransformer(lambda table: table.assign(debt=2 * table.debt))
    model = make_pipeline(doubled, *encoded()).fit(X.to_pandas(), y)
    expected = model.predict_proba(X.to_pandas())[:, 1]
    assert ro.Problem(model, X, target=1).score(X) == pytest.approx(expected)


def test_lightgbm_gets_its_categories_from_pandas():
    X, y = applicants(JOBS["categorical"])
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(X.to_pandas(), y)
    expected = model.predict_proba(X.to_pandas())[:, 1]
    assert ro.Problem(model, X, target=1).score(X) == pytest.approx(expected)


def test_refits_are_shown_polars_too():
    X, y = applicants()
    model = make_pipeline(FunctionTransformer(lambda t: t.select("job", "debt")), *encoded())
    problem = ro.Problem(model.fit(X, y), X, target=1, rules=RULES, cost=ro.L1())
    fits = ro.refit(model, X, y, 4)
    expected = np.mean([fit.predict(X) for fit in fits], axis=0)
    assert ro.survival(problem, X, fits) == pytest.approx(expected)
    hardened = ro.harden(problem, X[:40], fits, survival=0.6)
    points = pl.from_pandas(ro.solve(hardened.problem, X[:9]).points.dropna(subset="debt"))
    assert len(points) and model.predict(points).all()


def test_a_learner_takes_nulls():
    X, y = applicants(JOBS["enum"])
    tree = ro.RecourseTreeClassifier(max_depth=3, rules=RULES).fit(X, y)
    assert_cheapest(tree, tree.to_problem(X).replace(cost=ro.L1()), X[:15])


def test_a_lazy_frame_is_refused_with_the_remedy():
    X, y = applicants()
    model = encoded().fit(X, y)
    with pytest.raises(ro.DataError, match=r"`data` is a LazyFrame.*collect"):
        ro.Problem(model, X.lazy(), target=1)
    with pytest.raises(ro.DataError, match=r"X is a LazyFrame.*collect"):
        ro.solve(ro.Problem(model, X, target=1), X.lazy())
