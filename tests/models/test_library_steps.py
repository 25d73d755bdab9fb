"""Steps of feature-engine, category_encoders and skrub, and splines, are read and not probed."""

import itertools

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
import skrub
from feature_engine import discretisation as bins
from feature_engine import encoding, imputation, outliers, preprocessing, scaling, selection
from feature_engine import transformation as curves
from feature_engine.pipeline import make_pipeline as make_their_pipeline
from feature_engine.wrappers import SklearnTransformerWrapper
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import recopt as ro
from recopt.models.agreement import on_scale
from tests.support.grids import reading_of

pytestmark = pytest.mark.filterwarnings("ignore:During the (encoding|discretisation):UserWarning")

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "job": _rng.choice(["clerk", "cook", "none"], 400),
        "income": _rng.uniform(10, 90, 400).round(2),
        "cards": _rng.choice([1, 2, 3, 5, 8], 400, p=[0.3, 0.3, 0.2, 0.15, 0.05]),
    }
)
_merit = 0.05 * X.income - 0.3 * X.cards - (X.job == "none") - 1.5
Y = (_merit + _rng.logistic(size=len(X)) > 0).astype(int)
NUMBERS, LEVELS = ["income", "cards"], ["job", "cards"]
TREE = {"regression": False, "scoring": "roc_auc", "param_grid": {"max_depth": [2]}, "cv": 2}


def linear(*steps):
    return make_pipeline(*steps, LogisticRegression(solver="newton-cholesky"))


def trees(*steps):
    return make_pipeline(*steps, GradientBoostingClassifier(n_estimators=6, random_state=0))


def assert_read(model, data=X, reference=None):
    """The reading equals the model at and beside each edge, and no listed point beats a proof."""
    model = clone(model).fit(data, Y)
    reference = data if reference is None else reference
    problem = ro.Problem(model, reference, target=1, cost=ro.L1())
    reading, space = reading_of(problem), problem.compiled.space
    assert reading.probed == ()
    structure, allowed = reading.structures[0], {}
    for i, (feature, cells) in enumerate(zip(space.schema.features, structure.cells, strict=False)):
        if feature.name not in data:
            continue
        if feature.name == "income":
            values = np.concatenate([cells.starts[1:], cells.ends[:-1], np.arange(-5.0, 120, 0.25)])
            values = np.unique(values[(np.abs(values) < 200) & (np.abs(values) > 1e-9)])
        else:
            values = np.arange(-1.0, 11) if feature.is_numeric else cells.samples[:-1]
        rows = np.tile(space.data[~np.isnan(space.data).any(axis=1)][0], (len(values), 1))
        rows[:, i] = values
        frame = space.schema.decode(rows)[list(data)]
        is_open = ~cells.forbidden[cells.locate(values)]
        read = structure.raw(space.schema.encode(frame[is_open]))
        own = model.predict_proba(frame[is_open])[:, 1]
        assert on_scale(reading.response, "probability", 1, read) == pytest.approx(
            own, abs=1e-5 if own.dtype == np.float32 else 1e-11
        )
        closed = np.flatnonzero(~is_open)
        for k in closed[:: len(closed) // 3 + 1]:
            with pytest.raises(ValueError):
                model.predict(frame.iloc[[k]])
        allowed[feature.name] = frame[feature.name][is_open].tolist()
    queries = reference.dropna()
    queries = queries[model.predict(queries) == 0][:3]
    found = ro.solve(problem, queries, backend="search")
    assert set(found.status) == {"optimal"}, list(found)
    for r, solution in enumerate(found):
        row = queries[r : r + 1]
        choices = [{*allowed[name], row[name].iloc[0]} for name in data]
        points = pd.DataFrame(itertools.product(*choices), columns=list(data)).astype(data.dtypes)
        checked = ro.verify(problem, row, points[model.predict(points) == 1])
        assert solution.cost <= checked.cost[checked.allowed].min() + 1e-5
    return problem


def woe(**options):
    return encoding.WoEEncoder(fill_value=0.5, **options)


BINNED = {
    "frequency": [bins.EqualFrequencyDiscretiser(q=4, return_object=True), woe()],
    "width, as text": [bins.EqualWidthDiscretiser(bins=4, return_boundaries=True), woe()],
    "geometric": [bins.GeometricWidthDiscretiser(bins=4), encoding.OneHotEncoder()],
    "closed ends": [
        bins.ArbitraryDiscretiser({"income": [5, 30, 60, 100]}, return_object=True),
        woe(),
    ],
    "an empty bin": [
        bins.ArbitraryDiscretiser({"cards": [0, 2, 5, 7, np.inf]}, return_boundaries=True),
        encoding.MeanEncoder(unseen="raise"),
    ],
    "tree": [bins.DecisionTreeDiscretiser(**TREE), woe()],
    "tree's numbers": [
        bins.DecisionTreeDiscretiser(bin_output="bin_number", precision=3, **TREE),
        encoding.OneHotEncoder(variables=list(X), ignore_format=True, drop_last=True),
    ],
    "tree's text": [
        bins.DecisionTreeDiscretiser(bin_output="boundaries", precision=3, **TREE),
        ce.WOEEncoder(),
    ],
}
ON_LEVELS = {"variables": LEVELS, "ignore_format": True}
ENCODED = {
    "count": [encoding.CountFrequencyEncoder(unseen="encode", **ON_LEVELS)],
    "ordinal, then a log": [encoding.OrdinalEncoder(**ON_LEVELS), curves.LogCpTransformer(C=1)],
    "strict": [woe(unseen="raise", **ON_LEVELS)],
    "tree": [encoding.DecisionTreeEncoder(**TREE, **ON_LEVELS)],
    "rare": [encoding.RareLabelEncoder(0.1, 2, **ON_LEVELS), encoding.OneHotEncoder()],
    "similar": [encoding.StringSimilarityEncoder()],
    "matched": [
        preprocessing.MatchVariables(match_dtypes=True, verbose=False),
        preprocessing.MatchCategories(),
        woe(),
    ],
    "capped first": [outliers.ArbitraryOutlierCapper({"cards": 3}), woe(**ON_LEVELS)],
    "wrapped": [
        SklearnTransformerWrapper(pre.StandardScaler(), ["income"]),
        SklearnTransformerWrapper(pre.OneHotEncoder(sparse_output=False), ["job"]),
        SklearnTransformerWrapper(SelectKBest(k=4)),
    ],
    "dropped": [selection.DropFeatures(["job"]), selection.DropConstantFeatures()],
}
ON_NUMBERS = {
    "caps": [outliers.Winsorizer("quantiles", "both", 0.15, add_indicators=True)],
    "scaled caps": [scaling.MeanNormalizationScaler(), outliers.Winsorizer("quantiles", fold=0.2)],
    "log": [curves.LogTransformer()],
    "root": [curves.PowerTransformer(), pre.StandardScaler()],
    "square": [pre.StandardScaler(), curves.PowerTransformer(["x1"], exp=2)],
    "reciprocal": [curves.ReciprocalTransformer(), pre.StandardScaler()],
    "box-cox": [curves.BoxCoxTransformer()],
    "yeo-johnson": [curves.YeoJohnsonTransformer(), curves.ArcSinhTransformer()],
    "arcsin": [pre.MaxAbsScaler(), curves.ArcsinTransformer()],
    "splines": [pre.SplineTransformer()],
    "uneven splines": [pre.SplineTransformer(4, 2, knots="quantile", extrapolation="continue")],
    "straight splines": [pre.SplineTransformer(4, 1, include_bias=False, extrapolation="error")],
    "scaled levels": [
        SklearnTransformerWrapper(pre.StandardScaler()),
        skrub.ApplyToCols(pre.OrdinalEncoder(), cols="cards"),
    ],
}


@pytest.mark.parametrize("kind", BINNED)
def test_feature_engines_bins(kind):
    assert_read(linear(*BINNED[kind]))


@pytest.mark.parametrize("kind", ENCODED)
def test_feature_engines_encoders_and_selectors(kind):
    assert_read(linear(*ENCODED[kind]))


@pytest.mark.parametrize("kind", ON_NUMBERS)
def test_caps_curves_and_splines(kind):
    assert_read(linear(*ON_NUMBERS[kind]), X[NUMBERS])


@pytest.mark.parametrize("kind", ["caps", "square", "reciprocal", "splines"])
def test_trees_behind_steps_that_turn(kind):
    assert_read(trees(*ON_NUMBERS[kind]), X[NUMBERS])


def test_imputers_in_feature_engines_own_pipeline():
    data = X.assign(income=X.income.mask(X.index % 9 == 1), job=X.job.mask(X.index % 7 == 1))
    fill = imputation.MeanMedianImputer(), imputation.CategoricalImputer()
    steps = imputation.AddMissingIndicator(), *fill, woe(), LogisticRegression(max_iter=999)
    assert_read(make_their_pipeline(*steps), data)


CATEGORY_ENCODERS = [
    ce.BackwardDifferenceEncoder(),
    ce.BinaryEncoder(drop_invariant=True),
    ce.CatBoostEncoder(),
    ce.CountEncoder(min_group_size=70, normalize=False),
    ce.JamesSteinEncoder(return_df=False),
    ce.LeaveOneOutEncoder(),
    ce.MEstimateEncoder(handle_unknown="return_nan"),
    ce.OneHotEncoder(handle_unknown="indicator", use_cat_names=True),
    ce.OrdinalEncoder(),
    ce.SummaryEncoder(),
    ce.TargetEncoder(min_group_size=70),
    ce.WOEEncoder(handle_unknown="error"),
]


@pytest.mark.parametrize("encoder", CATEGORY_ENCODERS, ids=lambda each: type(each).__name__)
def test_category_encoders_on_text_and_on_numbers(encoder):
    assert_read(linear(clone(encoder).set_params(cols=LEVELS)))


SKRUB = {
    "linear": skrub.tabular_pipeline(LogisticRegression()),
    "boosted": skrub.tabular_pipeline(HistGradientBoostingClassifier(max_iter=5)),
    "strings": linear(
        skrub.Cleaner(),
        skrub.ApplyToCols(skrub.StringEncoder(n_components=2), cols="job"),
        skrub.ApplyToCols(pre.StandardScaler(), cols=NUMBERS, keep_original=True),
        skrub.DropCols(["income"]),
    ),
    "kept": trees(
        skrub.ApplyToCols(skrub.MinHashEncoder(n_components=2), cols="job", keep_original=True),
        skrub.SelectCols(~skrub.selectors.string()),
    ),
}


@pytest.mark.parametrize("kind", SKRUB)
def test_skrubs_steps(kind):
    assert_read(SKRUB[kind])


@pytest.mark.parametrize(
    "encoder", [ce.OneHotEncoder(), encoding.OneHotEncoder(), skrub.TableVectorizer()]
)
def test_a_dummy_that_is_constant_in_data_is_read(encoder):
    data = X.assign(job=["diver", *X.job[1:]])
    model = linear(encoder).fit(data, Y)
    assert reading_of(ro.Problem(model, data[1:], target=1)).probed == ()


@pytest.mark.parametrize("output", ["prediction", "bin_number", "boundaries"])
def test_a_narrow_bin_that_no_reference_row_shows_is_found(output):
    data = pd.DataFrame({"x": np.repeat([0.0, 512.3, 512.31, 512.32, 1000.0], 20)})
    y = (np.arange(100) % 20 < np.repeat([2, 2, 18, 2, 2], 20)).astype(int)
    options = TREE | {"param_grid": {"max_depth": [4]}, "bin_output": output, "precision": 6}
    encode = encoding.MeanEncoder(ignore_format=True)
    model = make_pipeline(bins.DecisionTreeDiscretiser(**options), encode, LogisticRegression(C=99))
    problem = ro.Problem(model.fit(data, y), data[data.x % 1 == 0], target=1, rules=[ro.Real("x")])
    found = ro.solve(problem, data[:1])[0]
    assert found.status == "optimal"
    assert found.changes["x"][1] == pytest.approx(512.305, abs=1e-4)


def test_a_step_with_code_of_its_own_is_not_known():
    class Shifted(bins.EqualWidthDiscretiser):
        def transform(self, X):
            return super().transform(X + 1)

    replaced = curves.LogTransformer().fit(X[NUMBERS])
    replaced.transform = np.sqrt
    for step in (Shifted(), replaced):
        model = linear(step).fit(X[NUMBERS], Y)
        assert reading_of(ro.Problem(model, X[NUMBERS], target=1)).probed


def test_an_imputers_code_is_found_behind_a_scaler():
    steps = pre.StandardScaler(with_std=False), SimpleImputer(missing_values=5 - X.cards.mean())
    assert_read(linear(*steps), X[NUMBERS])


def test_periodic_splines_are_refused_with_a_remedy():
    model = linear(pre.SplineTransformer(extrapolation="periodic")).fit(X[NUMBERS], Y)
    with pytest.raises(ro.UnsupportedError, match="periodic'; any other one is read"):
        ro.solve(ro.Problem(model, X[NUMBERS], target=1), X[NUMBERS][:1], backend="search")


def test_one_hashed_column_is_read():
    assert_read(linear(ce.HashingEncoder(cols=["job"], max_process=1)))
