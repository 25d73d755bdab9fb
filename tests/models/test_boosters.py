"""CatBoost and InterpretML's EBM: readings against their own outputs, and brute force."""

import copy
import itertools
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recopt as ro
from recopt.models.read import Reading
from recopt.models.readers.catboost import reader
from recopt.models.readers.catboost.export import exported
from tests.support.readings import assert_faithful, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

QUIET = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
LEVELS = {
    "job": [*"abcde"],
    "town": ["x", "y", "zürich", ""],
    "branch": [-3, 0, 7, 2001],
    "owner": [False, True],
}
AMOUNTS = {"debt": [0.0, 0.1, 0.2, 0.7, 1.5], "years": [0, 1, 2, 3]}
RULES = (ro.Allowed("debt", AMOUNTS["debt"]), ro.Categorical("branch"))


def cat(kind=CatBoostClassifier, **options):
    return kind(**{"iterations": 12, "depth": 4, "learning_rate": 0.4} | QUIET | options)


def combining(kind=CatBoostClassifier, **options):
    """CatBoost combines no features in a short fit, unless it is told to."""
    options = {"iterations": 25, "max_ctr_complexity": 4, "model_size_reg": 0} | options
    return cat(kind, cat_features=list(LEVELS), **options)


def ebm(kind=ExplainableBoostingClassifier, **options):
    short = {"max_rounds": 15, "smoothing_rounds": 3, "interaction_smoothing_rounds": 3}
    short |= {"outer_bags": 2, "n_jobs": 1, "learning_rate": 0.3, "interactions": 3}
    return kind(**short | {"max_bins": 40, "max_interaction_bins": 16} | options)


@cache
def applicants():
    """Rows whose merit depends on pairs of features."""
    rng = np.random.default_rng(0)
    at = {name: rng.integers(len(each), size=600) for name, each in (LEVELS | AMOUNTS).items()}
    X = pd.DataFrame({name: np.array(each)[at[name]] for name, each in (LEVELS | AMOUNTS).items()})
    merit = rng.normal(size=(5, 4))[at["job"], at["town"]] + 0.4 * (X.years - 1.5) - X.debt
    merit += rng.normal(size=(4, 2))[at["branch"], 1 * (X.debt > 0.15)] + X.owner * (X.job < "c")
    return X, merit + rng.normal(0, 0.3, len(X))


def outcome(classes):
    merit = applicants()[1]
    return merit if classes is None else pd.qcut(merit, classes, labels=False)


def everyone():
    grid = LEVELS | AMOUNTS
    return pd.DataFrame(itertools.product(*grid.values()), columns=list(grid))


def reading_of(problem):
    return problem.compiled.models[0].reading


def assert_same_raw_scores(model, X, target, rows, rules=RULES):
    problem = ro.Problem(model, X, target=target, rules=rules, cost=ro.L1())
    reading = reading_of(problem)
    assert isinstance(reading, Reading), reading
    encoded = problem.compiled.space.schema.encode(rows)
    read = np.column_stack([each.raw(encoded) for each in reading.structures])
    if isinstance(model, CatBoost):
        own = model.predict(rows, prediction_type="RawFormulaVal")
    else:
        own = model.intercept_ + model.eval_terms(rows).sum(axis=1)
    np.testing.assert_allclose(read, own.reshape(read.shape), rtol=0, atol=1e-12)
    return problem


def assert_search_is_brute_force(problem, rows):
    refused = rows[~problem.accepts(rows)][:4]
    found, listed = (ro.solve(problem, refused, backend=name) for name in ("search", "enumerate"))
    assert "optimal" in set(found.status)
    assert list(found.status) == list(listed.status)
    np.testing.assert_allclose(found.cost, listed.cost)


NUMERIC = {
    "catboost": cat(),
    "catboost, missing is highest": cat(nan_mode="Max"),
    "catboost by depth": cat(grow_policy="Depthwise"),
    "catboost by loss": cat(grow_policy="Lossguide", max_leaves=9),
    "catboost on shares": cat(loss_function="CrossEntropy"),
    "catboost, scaled": make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), cat()),
    "catboost, wrapped": FixedThresholdClassifier(cat(), threshold=0.7),
    "ebm": ebm(),
    "ebm with a triple": ebm(interactions=[(0, 1, 2)]),
    "ebm with nominal numbers": ebm(feature_types=["continuous", "continuous", "nominal"]),
    "ebm, scaled": make_pipeline(StandardScaler(), ebm()),
}


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("name", NUMERIC)
def test_the_reading_holds_at_every_threshold(name, gaps):
    X, y = table(gaps=gaps)
    assert_faithful(copy.deepcopy(NUMERIC[name]).fit(X, y), X)


@pytest.mark.parametrize(
    "model",
    [
        cat(cat_features=["city"]),
        cat(cat_features=["city", "late"], max_ctr_complexity=3),
        cat(cat_features=["city"], one_hot_max_size=10),
        ebm(interactions=[(1, 3), (0, 1)]),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough"), cat()
        ),
    ],
)
def test_the_reading_holds_with_categories(model):
    X, y = table(text=True, gaps=True)
    assert_faithful(model.fit(X, y), X)


MEAN = ["BinarizedTargetMeanValue:TargetBorderCount=3", "Buckets:TargetBorderCount=2"]
BAND = ro.Score(at_least=0.5, at_most=0.8)
MIXED = {
    "catboost": (combining(), 2, 1),
    "catboost by depth": (combining(grow_policy="Depthwise"), 2, 1),
    "catboost, grades": (combining(), 3, 2),
    "catboost, two grades": (combining(loss_function="MultiClass"), 2, 1),
    "catboost, each grade alone": (combining(loss_function="MultiClassOneVsAll"), 3, [1, 2]),
    "catboost regressor": (combining(CatBoostRegressor), None, BAND),
    "catboost, other counts": (
        combining(CatBoostRegressor, simple_ctr=MEAN, combinations_ctr=MEAN),
        None,
        BAND,
    ),
    "catboost, Poisson": (
        combining(CatBoostRegressor, loss_function="Poisson"),
        4,
        ro.Score(above=2.2),
    ),
    "ebm": (ebm(), 2, 1),
    "ebm, grades": (ebm(interactions=[(0, 1), (4, 5)]), 3, ro.Probability(2, at_least=0.5)),
    "ebm regressor": (ebm(ExplainableBoostingRegressor), None, BAND),
    "ebm, Poisson": (
        ebm(ExplainableBoostingRegressor, objective="poisson_deviance"),
        4,
        ro.Score(above=2.2),
    ),
}


@cache
def fitted(name):
    model, classes, _ = MIXED[name]
    return model.fit(applicants()[0], outcome(classes))


@pytest.mark.parametrize("name", MIXED)
def test_every_combination_of_values_is_read_and_searched_exactly(name):
    X = applicants()[0]
    assert_search_is_brute_force(
        assert_same_raw_scores(fitted(name), X, MIXED[name][2], everyone()), X
    )


def test_catboost_really_combines_categories_numbers_and_one_hot_values():
    ctrs = exported(fitted("catboost"))["features_info"]["ctrs"]
    kinds = [[element["combination_element"] for element in ctr["elements"]] for ctr in ctrs]
    assert any(each.count("cat_feature_value") > 1 for each in kinds)
    assert {"float_feature", "cat_feature_exact_value"} <= set(itertools.chain(*kinds))


@pytest.mark.parametrize("name", ["catboost", "ebm"])
def test_levels_that_the_model_or_the_data_has_not_seen(name):
    X, model = applicants()[0], fitted(name)
    strangers = everyone().assign(job="new", branch=lambda rows: rows.branch.replace(7, 8))
    assert_same_raw_scores(model, pd.concat([X, strangers]), 1, strangers)
    problem = ro.Problem(model, X[X.job != "a"], target=1, rules=RULES, cost=ro.L1())
    for rows in (X[X.job == "a"], strangers):
        assert_search_is_brute_force(problem, rows)


def test_an_ebm_tells_missing_from_unseen_and_reads_numbers_in_text():
    X, y = table(text=True)
    X = X.assign(city=X.city.mask(X.late == 5), late=X.late.astype(str))
    model = ebm(feature_types=["continuous"] * 3 + ["nominal"], interactions=[(2, 3)]).fit(X, y)
    for scores in model.term_scores_:
        scores[-1] = 0.25  # the bin of what was not seen
    X["city"], X["late"] = X.city.cat.rename_categories({"a": "new"}), X.late.replace("2", "two")
    assert_same_raw_scores(model, X, 1, X, rules=())


@pytest.mark.parametrize(
    "model", [cat(cat_features=["code"]), ebm(feature_types=["nominal"], interactions=0)]
)
def test_a_number_that_is_a_category_may_move_to_a_code_that_the_data_lacks(model):
    X = pd.DataFrame({"code": np.tile([0, 40, 41, 90], 50)})
    model.fit(X, X.code == 40)
    problem = ro.Problem(model, X[X.code != 40], target=True, cost=ro.L1())
    assert ro.solve(problem, X[:1], backend="search").points.code.tolist() == [40]


def test_a_code_that_cannot_be_found_leaves_a_black_box():
    X = pd.DataFrame({"code": np.tile([0, 123_456, 999_999], 50)})
    model, data = cat(cat_features=["code"]).fit(X, X.code == 123_456), X[X.code != 123_456]
    assert "Categorical('code')" in reading_of(ro.Problem(model, data, target=True)).reason
    problem = ro.Problem(model, data, target=True, rules=[ro.Categorical("code")])
    assert ro.solve(problem, X[:1], backend="search")[0].status == "infeasible"


@pytest.mark.parametrize("threshold", [0.2, 0.85])
def test_catboosts_own_threshold_scale_and_bias(threshold):
    X, model = applicants()[0], fitted("catboost").copy()
    model.set_probability_threshold(threshold)
    model.set_scale_and_bias(-0.8, 0.3)
    problem = assert_same_raw_scores(model, X, 1, X)
    assert_search_is_brute_force(problem, X)
    points = ro.solve(problem, X[model.predict(X) == 0][:3], margin=0.03).points
    assert (model.predict_proba(points)[:, 1] >= threshold + 0.03).all()


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_catboost_from_a_file_finds_its_columns_by_name(form, tmp_path):
    X, path = applicants()[0], str(tmp_path / "model")
    fitted("catboost").save_model(path, format=form)
    model = CatBoostClassifier().load_model(path, format=form)
    shuffled = X[X.columns[::-1]].assign(other=1.0)
    problem = ro.Problem(model, shuffled, target=1, rules=RULES, cost=ro.L1())
    assert_search_is_brute_force(pickle.loads(pickle.dumps(problem)), shuffled)


@pytest.mark.parametrize("model", [cat(), cat(cat_features=[2]), ebm()])
def test_a_model_that_was_fitted_without_names(model):
    X, y = table()
    cells = X.to_numpy(dtype=object)
    model.fit(cells, y)
    for data in (X, X.set_axis(range(3), axis=1), cells):
        problem = ro.Problem(model, data, target=1, cost=ro.L1())
        solutions = ro.solve(problem, data[model.predict(cells) == 0][:1], backend="search")
        assert solutions[0].status == "optimal"


def _negate_a_term(model):
    model.term_scores_[-1] *= -1


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("catboost", lambda model: model.set_probability_threshold(0.6)),
        ("catboost", lambda model: model.set_scale_and_bias(1.0, 0.1)),
        ("catboost", lambda model: model.set_leaf_values(model.get_leaf_values()[::-1].copy())),
        ("catboost", lambda model: model.shrink(5)),
        ("catboost", lambda model: model.fit(applicants()[0], 1 - outcome(2))),
        ("ebm", _negate_a_term),
        ("ebm", lambda model: model.scale(0, 0.5)),
        ("ebm", lambda model: model.remove_terms([0])),
        ("ebm", lambda model: model.bins_[0][0].update(a=2, b=1)),
    ],
)
def test_a_change_is_noticed_but_explaining_is_none(name, change):
    X = applicants()[0]
    model = (combining(iterations=8) if name == "catboost" else ebm()).fit(X, outcome(2))
    problem, rows = ro.Problem(model, X, target=1, rules=RULES), X[model.predict(X) == 0][:9]
    model.get_feature_importance() if name == "catboost" else model.term_importances()
    ro.solve(problem, rows[:1], backend="search")
    change(model)
    with pytest.raises(ro.SpecError, match="Problem"):
        ro.solve(problem, rows, backend="search")


@pytest.mark.parametrize("name", ["catboost", "ebm"])
def test_only_a_subclass_with_code_of_its_own_is_a_black_box(name):
    X, model = applicants()[0], copy.deepcopy(fitted(name))
    base = type(model)
    model.__class__ = type("Bare", (base,), {})
    assert isinstance(reading_of(ro.Problem(model, X, target=1)), Reading)
    model.__class__ = type("Own", (base,), {"predict": lambda self, X: base.predict(self, X)})
    assert reading_of(ro.Problem(model, X, target=1)).reason == "Own has a predict of its own"


def test_what_catboost_cannot_have_read_is_named(monkeypatch):
    X = applicants()[0]
    notes = pd.DataFrame({"note": X.job + " lives in town " + X.town, "debt": X.debt})
    model = cat(text_features=["note"], iterations=2).fit(notes, outcome(2))
    assert "from text" in reading_of(ro.Problem(model, notes, target=1)).reason
    monkeypatch.setattr(reader, "_MOST_ADDED_SPLITS", 10)
    assert "max_ctr_complexity=1" in reading_of(ro.Problem(fitted("catboost"), X, target=1)).reason


@pytest.mark.parametrize("model", [cat(), ebm()])
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(ro.SpecError, match="not fitted"):
        ro.Problem(model, table()[0], target=1)


def test_neither_library_is_imported_for_another_model():
    code = (
        "import sys, recopt, sklearn.tree as t; X = [[0], [1]];"
        "recopt.Problem(t.DecisionTreeClassifier().fit(X, [0, 1]), X, target=1);"
        "assert not {'catboost', 'interpret'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
