"""Steps that are read from what they fitted: bins, affine maps that mix columns, and products."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from optbinning import BinningProcess
from sklearn import cross_decomposition, decomposition, random_projection
from sklearn import preprocessing as pre
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline

import recopt as ro
from recopt.models.agreement import on_scale
from tests.support.grids import GRID, NUMBERS, X, Y, assert_cheapest, reading_of
from tests.support.readings import assert_faithful, table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def linear(*steps):
    return make_pipeline(*steps, LogisticRegression(C=10))


def network(*steps):
    return make_pipeline(*steps, MLPClassifier(4, solver="lbfgs", max_iter=40, random_state=0))


def trees(*steps):
    return make_pipeline(*steps, GradientBoostingClassifier(n_estimators=8, random_state=0))


def on_numbers(*steps, **options):
    branches = [("n", make_pipeline(*steps), NUMBERS), ("c", pre.OneHotEncoder(), ["job"])]
    return ColumnTransformer(branches, **options)


def assert_read_exactly(model, data=X, **options):
    problem = ro.Problem(model.fit(data, Y), data, target=1, cost=ro.L1(), **options)
    reading, grid = reading_of(problem), GRID[data.columns].astype(data.dtypes)
    raw = reading.structures[0].raw(problem.compiled.space.schema.encode(grid))
    own = model.predict_proba(grid)[:, 1]
    read = on_scale(reading.response, "probability", 1, raw)
    assert read == pytest.approx(own, abs=1e-5 if own.dtype == np.float32 else 1e-11)
    assert reading.probed == ()
    assert_cheapest(problem, lambda points: model.predict(points) == 1)
    return problem


BINS = {
    "plain": {},
    "codes": {"special_codes": [-9]},
    "named codes": {
        "special_codes": {"none": -9, "few": [1, 2]},
        "binning_transform_params": {
            "late": {"metric_special": "empirical"},
            "debt ratio": {"metric_missing": "empirical"},
        },
    },
    "numbers as categories": {"categorical_variables": ["late", "city"]},
    "selected": {"selection_criteria": {"iv": {"strategy": "highest", "top": 2}}},
}


@pytest.mark.parametrize("kind", BINS)
def test_fitted_bins_are_read_without_probing(kind):
    data, y = table(text=True, gaps=True)
    options = {"categorical_variables": ["city"]} | BINS[kind]
    model = linear(BinningProcess(list(data), **options)).fit(data, y)
    assert reading_of(ro.Problem(model, data, target=1)).probed == ()
    assert_faithful(model, data)


def test_a_bin_that_no_reference_row_shows_is_found():
    x = np.repeat([0.0, 0.5, 0.5000001, 1.0], 30)
    y = (np.arange(120) % 30 < np.repeat([3, 27, 3, 3], 30)).astype(int)
    splits = {"x": {"user_splits": [0.5, 0.50000005], "monotonic_trend": None, "split_digits": 8}}
    data = pd.DataFrame({"x": x})
    for before in ([], [pre.FunctionTransformer()]):
        model = linear(*before, BinningProcess(["x"], binning_fit_params=splits)).fit(data, y)
        problem = ro.Problem(model, data[data.x % 1 == 0], target=1, rules=[ro.Real("x")])
        assert ro.solve(problem, data[:1], backend="search").points.x.tolist() == [0.5]


@pytest.mark.parametrize("end", [linear, trees])
def test_bins_equal_brute_force(end):
    assert_read_exactly(end(BinningProcess(list(X))))
    assert_read_exactly(end(pre.MinMaxScaler(), BinningProcess(NUMBERS)), X[NUMBERS])


MIXING = [
    decomposition.PCA(2),
    decomposition.PCA(2, whiten=True),
    decomposition.IncrementalPCA(2),
    decomposition.TruncatedSVD(2, random_state=0),
    decomposition.FactorAnalysis(2),
    decomposition.FastICA(2, random_state=0),
    decomposition.SparsePCA(2, max_iter=5, random_state=0),
    LinearDiscriminantAnalysis(),
    LinearDiscriminantAnalysis(solver="eigen"),
    NeighborhoodComponentsAnalysis(2, max_iter=3),
    FeatureAgglomeration(2),
    random_projection.GaussianRandomProjection(3, random_state=0),
    random_projection.SparseRandomProjection(3, random_state=0),
]


@pytest.mark.parametrize("step", MIXING, ids=repr)
def test_an_affine_step_joins_the_first_layer(step):
    assert_read_exactly(linear(step), X[NUMBERS])


def test_a_step_that_was_fitted_apart_is_read():
    step = cross_decomposition.PLSRegression(2).fit(X[NUMBERS], Y)
    model = make_pipeline(step, LogisticRegression().fit(step.transform(X[NUMBERS]), Y))
    problem = ro.Problem(model, X[NUMBERS], target=1, cost=ro.L1())
    assert reading_of(problem).probed == ()
    assert_cheapest(problem, lambda points: model.predict(points) == 1)


NESTED = {
    "in a branch": lambda: linear(on_numbers(pre.StandardScaler(), decomposition.PCA(2))),
    "weighted": lambda: linear(on_numbers(decomposition.PCA(2), transformer_weights={"n": -2.0})),
    "sparse": lambda: linear(
        on_numbers(pre.MaxAbsScaler(), sparse_threshold=1), decomposition.TruncatedSVD(4)
    ),
    "twice": lambda: network(
        on_numbers(pre.PowerTransformer(), decomposition.PCA(3)),
        pre.StandardScaler(),
        SelectKBest(k=5),
        decomposition.PCA(4),
    ),
    "union": lambda: linear(
        on_numbers(FeatureUnion([("a", decomposition.PCA(1)), ("b", pre.Binarizer(threshold=2))]))
    ),
    "products": lambda: linear(on_numbers(pre.PolynomialFeatures(), decomposition.PCA(5))),
}


@pytest.mark.parametrize("kind", NESTED)
def test_mixing_is_read_wherever_it_stands(kind):
    assert_read_exactly(NESTED[kind]())


def test_mixing_in_float32_and_with_pandas_output():
    assert_read_exactly(linear(decomposition.PCA(2)), X[NUMBERS].astype(np.float32))
    with sklearn.config_context(transform_output="pandas"):
        steps = [(decomposition.PCA(2), NUMBERS), (pre.OrdinalEncoder(), ["job"])]
        assert_read_exactly(linear(make_column_transformer(*steps), pre.RobustScaler()))


def test_mixing_of_numbers_far_from_zero():
    data, y = table(gaps=True)
    assert_faithful(linear(SimpleImputer(), decomposition.PCA(whiten=True)).fit(data, y), data)


PRODUCTS = {
    "squares": lambda: linear(on_numbers(pre.PolynomialFeatures(), pre.StandardScaler())),
    "trees": lambda: trees(on_numbers(pre.PolynomialFeatures(interaction_only=True))),
    "network": lambda: network(on_numbers(pre.MaxAbsScaler(), pre.PolynomialFeatures())),
    "cubes": lambda: linear(on_numbers(pre.StandardScaler(), pre.PolynomialFeatures((3, 3)))),
    "rescaled twice": lambda: linear(
        on_numbers(pre.RobustScaler(), pre.MinMaxScaler(), pre.PolynomialFeatures())
    ),
}


@pytest.mark.parametrize("kind", PRODUCTS)
def test_products_are_read_without_rules(kind):
    assert_read_exactly(PRODUCTS[kind]())


def test_products_show_in_no_result():
    rules = (ro.Increase("age"),)
    model = linear(pre.StandardScaler(), pre.PolynomialFeatures()).fit(X[NUMBERS], Y)
    problem = ro.Problem(model, X[NUMBERS], target=1, rules=rules, cost=ro.L1())
    problem = pickle.loads(pickle.dumps(problem.replace(cost=ro.L1())))
    rows = X.loc[~problem.accepts(X), NUMBERS][:3]
    found = ro.solve(problem, rows)
    assert problem.rules == rules
    assert set(found.status) == {"optimal"}
    assert list(found.points) == NUMBERS
    assert all(set(each.changes) <= set(NUMBERS) and not each.indirect for each in found)
    checked = ro.verify(problem, rows, found.points.assign(debt=np.nan))
    shown = [found.to_frame().to_csv(), *map(str, found), repr(problem), checked.to_csv()]
    shown.append(str(ro.audit(problem, rows)))
    assert not [text for text in shown if " * " in text or "Implied" in text]


def test_rows_whose_factor_is_imputed_are_not_proved_by_the_formula():
    data = X[NUMBERS].astype(float).mask(np.eye(len(X), 3, dtype=bool))
    model = linear(SimpleImputer(), pre.PolynomialFeatures()).fit(data, Y)
    problem = ro.Problem(model, data, target=1, cost=ro.L1())
    assert_cheapest(problem, lambda points: model.predict(points) == 1)
    with pytest.raises(ro.UnsupportedError, match="fill in the operands"):
        ro.solve(problem.replace(target=1 - model.predict(data[:1])[0]), data[:1], backend="search")


UNREAD = {
    "PCA mixes columns, so the trees": trees(on_numbers(decomposition.PCA(2))),
    "PowerTransformer after it is not affine": linear(
        on_numbers(decomposition.PCA(2), pre.PowerTransformer())
    ),
    "KernelPCA does not map": linear(on_numbers(decomposition.KernelPCA(2, kernel="rbf"))),
    "not the number 'job'": linear(on_numbers(pre.MinMaxScaler()), pre.PolynomialFeatures()),
    "not the number 'debt'": linear(on_numbers(pre.PowerTransformer(), pre.PolynomialFeatures())),
    "116 products, and at most 100": linear(
        on_numbers(pre.MinMaxScaler(), pre.PolynomialFeatures(7))
    ),
}


@pytest.mark.parametrize("why", UNREAD)
def test_other_mixing_stays_a_black_box_and_says_why(why):
    problem = ro.Problem(UNREAD[why].fit(X, Y), X, target=1)
    with pytest.raises(ro.UnsupportedError, match=why):
        ro.solve(problem, X, backend="search")


def test_a_changed_step_is_noticed():
    for step, edit in (
        (decomposition.PCA(2), lambda step: step.components_),
        (BinningProcess(NUMBERS), lambda step: step.get_binned_variable("debt").splits),
    ):
        problem = ro.Problem(linear(step).fit(X[NUMBERS], Y), X[NUMBERS], target=1)
        edit(step)[0] += 1e-9
        with pytest.raises(ro.SpecError, match="Make a new Problem"):
            ro.solve(problem, X[:9], backend="search")


def test_a_change_is_noticed_in_a_class_that_was_made_at_run_time():
    model = linear(pre.RobustScaler()).fit(X[NUMBERS], Y)
    model.__class__ = type("Made", (type(model),), {})
    problem = ro.Problem(model, X[NUMBERS], target=1)
    model[0].scale_ = model[0].scale_ + 1e-9
    with pytest.raises(ro.SpecError, match="Make a new Problem"):
        ro.solve(problem, X[:9], backend="search")
