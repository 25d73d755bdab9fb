"""`shortfall` equals Shapley values by enumeration, with the library's own outputs as the score."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from xgboost import XGBClassifier

import recopt as ro
from recopt import new
from recopt.explanations.reasons import tree_values

pytestmark = pytest.mark.filterwarnings("error::recopt.RecoptWarning")


def applicants(count, extra=0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(1, 5, count), "b": rng.integers(0, 9, count)})
    X = X.assign(c=rng.normal(size=count), d=rng.integers(0, 3, count))
    X = X.assign(**{f"e{k}": rng.normal(size=count) for k in range(extra)})
    return X, X.a - X.b / X.a + X.c * (X.d - 0.5) + rng.normal(0, 0.4, count)


X, MERIT = applicants(90)
Y = MERIT.gt(MERIT.median()).astype(int)
GRADE = pd.qcut(MERIT, 3, labels=False)


def enumerated(score, row, reference, groups):
    """Minus the Shapley value of each group of columns, straight from the definition."""
    count = len(groups)
    subsets = [s for size in range(count + 1) for s in itertools.combinations(groups, size)]
    hybrids = [reference.copy() for _ in subsets]
    for subset, hybrid in zip(subsets, hybrids, strict=True):
        for column in (column for name in subset for column in groups[name]):
            hybrid[column] = row[column].array.repeat(len(reference))
    scores = np.asarray(score(pd.concat(hybrids)), float).reshape(len(subsets), -1).mean(axis=1)
    worth = dict(zip(map(frozenset, subsets), scores, strict=True))
    return {
        name: -sum(
            (worth[s | {name}] - worth[s]) / (count * math.comb(count - 1, len(s)))
            for s in worth
            if name not in s
        )
        for name in groups
    }


def assert_enumerated(problem, score, reference="cut-off", groups=None, rows=None, order=None):
    data, accepted = problem.data, problem.accepts(problem.data)
    gains = np.asarray((order or score)(data), float)
    near = accepted & (gains <= np.quantile(gains[accepted], 0.1))
    rows = data[~accepted][:3] if rows is None else rows[:3]
    found = ro.reasons(problem, rows, k=data.shape[1], reference=reference)
    assert len(rows) and set(found.row) == set(rows.index)
    for label, lines in found.groupby("row"):
        others = data if reference == "all" else data[near]
        values = enumerated(score, rows.loc[[label]], others, groups or {c: [c] for c in data})
        lines = lines.dropna()
        shortfalls = dict.fromkeys(values, 0) | dict(
            zip(lines.reason, lines.shortfall, strict=True)
        )
        assert shortfalls == pytest.approx({k: max(v, 0) for k, v in values.items()}, abs=2e-5)
        assert lines.shortfall.is_monotonic_decreasing


def odds(model):
    return lambda frame: logit(model.predict_proba(frame)[:, 1].astype(float))


def chance(model):
    return lambda frame: model.predict_proba(frame)[:, 1]


def boosted(**options):
    return XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1, **options)


MODELS = {
    "xgboost": (boosted, odds),
    "forest": (lambda: RandomForestClassifier(5, random_state=0), chance),
    "linear": (lambda: make_pipeline(StandardScaler(), LogisticRegression()), odds),
    "bins": (
        lambda: make_pipeline(KBinsDiscretizer(3, strategy="uniform"), LogisticRegression()),
        odds,
    ),
    "products": (
        lambda: make_pipeline(PolynomialFeatures(2), LogisticRegression(max_iter=999)),
        odds,
    ),
    "trees on products": (lambda: make_pipeline(PolynomialFeatures(2), boosted()), odds),
    "network": (lambda: MLPClassifier((4,), solver="lbfgs", alpha=3, max_iter=500), odds),
    "pool": (lambda: CalibratedClassifierCV(boosted(), cv=2), chance),
}


@pytest.mark.parametrize("reference", ["cut-off", "all"])
@pytest.mark.parametrize("family", MODELS)
def test_every_family(family, reference):
    make, output = MODELS[family]
    model = make().fit(X, Y)
    problem = ro.Problem(model, X, target=1, rules=[ro.Immutable("a")])
    assert_enumerated(problem, output(model), reference)


@pytest.mark.parametrize(
    "target", [0, ro.Probability(1, at_most=0.3), ro.Probability(0, above=0.6)]
)
def test_the_score_is_turned_so_that_higher_is_better(target):
    model = boosted().fit(X, Y)
    assert_enumerated(ro.Problem(model, X, target=target), lambda frame: -odds(model)(frame))


def test_a_band_is_explained_from_the_side_that_the_row_is_on():
    model = RandomForestRegressor(3, max_depth=4, random_state=0).fit(X, MERIT)
    problem, scores = ro.Problem(model, X, target=ro.Score(above=0, below=3)), model.predict(X)
    assert_enumerated(problem, model.predict, rows=X[scores < 0])
    assert_enumerated(problem, lambda frame: -model.predict(frame), rows=X[scores > 3])


@pytest.mark.parametrize(
    "model", [boosted(), LogisticRegression(max_iter=999)], ids=["trees", "linear"]
)
def test_of_several_classes_it_is_the_lead_over_the_strongest_rival(model):
    model.fit(X, GRADE)
    problem = ro.Problem(model, X, target=2)
    for rival in (0, 1):

        def lead(frame, rival=rival):
            logs = np.log(model.predict_proba(frame).astype(float))
            return logs[:, 2] - logs[:, rival]

        assert_enumerated(problem, lead, rows=X[model.predict(X) == rival], order=problem.score)


def test_votes_for_several_classes_are_added_up():
    model = RandomForestClassifier(4, max_depth=3, random_state=0).fit(X, GRADE)
    problem = ro.Problem(model, X, target=ro.Probability([1, 2], at_least=0.6))
    assert_enumerated(problem, lambda frame: model.predict_proba(frame)[:, 1:].sum(axis=1))


def test_groups_text_and_gaps():
    dummies = pd.get_dummies(X, columns=["d"], dtype=int)
    model, group = boosted().fit(dummies, Y), ["d_0", "d_1", "d_2"]
    problem = ro.Problem(model, dummies, target=1, rules=[ro.OneHot(*group, name="d")])
    assert_enumerated(problem, odds(model), groups={"d": group} | {c: [c] for c in "abc"})
    text = X.assign(d=np.array(["x", "y", "z"])[X.d], c=X.c.where(X.index % 3 > 0))
    encode = make_column_transformer((OneHotEncoder(), ["d"]), remainder="passthrough")
    model = make_pipeline(encode, boosted()).fit(text, Y)
    assert_enumerated(ro.Problem(model, text, target=1), odds(model), "all")
    native = text.astype({"d": "category"})
    model = LGBMClassifier(n_estimators=5, min_child_samples=3, min_data_per_group=3, verbose=-1)
    assert_enumerated(ro.Problem(model.fit(native, Y), native, target=1), odds(model))


def with_ratio(frame):
    return frame.assign(q=frame.b / frame.a)


@pytest.mark.parametrize("make", [boosted, LogisticRegression])
def test_a_derived_column_is_a_reason_and_one_that_a_step_computes_is_shared_out(make):
    rules = [ro.Derived("q", new("b") / new("a"))]
    model = make().fit(with_ratio(X), Y)
    assert_enumerated(ro.Problem(model, with_ratio(X), target=1, rules=rules), odds(model))
    model = make_pipeline(FunctionTransformer(with_ratio), make()).fit(X, Y)
    rules.append(ro.AssumeMonotone(*X))
    assert_enumerated(ro.Problem(model, X, target=1, rules=rules), odds(model), "all")


@pytest.mark.parametrize("limit", ["_MOST_TALLIES", "_LONGEST_TALLIED_PATH"])
def test_trees_too_large_to_tally_have_the_same_values(monkeypatch, limit):
    monkeypatch.setattr(tree_values, limit, 2)
    model = RandomForestClassifier(4, random_state=0).fit(X, Y)
    assert_enumerated(ro.Problem(model, X, target=1), chance(model), "all")


def test_an_ebm_with_pairs():
    glassbox = pytest.importorskip("interpret.glassbox")
    options = {"outer_bags": 1, "max_rounds": 30, "max_bins": 8, "max_interaction_bins": 4}
    model = glassbox.ExplainableBoostingClassifier(interactions=2, n_jobs=1, **options).fit(X, Y)
    assert_enumerated(ro.Problem(model, X, target=1), model.decision_function, "all")


def test_on_a_scorecard_it_is_the_points_below_the_mean_of_all_reference_rows():
    optbinning = pytest.importorskip("optbinning")
    data, merit = applicants(2_500)
    scaling = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = optbinning.Scorecard(
        optbinning.BinningProcess(list(data), max_n_prebins=5),
        LogisticRegression(),
        scaling_method="pdo_odds",
        scaling_method_params=scaling,
    ).fit(data, (merit < merit.median()).astype(int))
    bins, table = card.binning_process_.transform(data, metric="indices"), card.table()
    points = pd.DataFrame({c: table[table.Variable == c].Points.to_numpy()[bins[c]] for c in data})
    total = points.sum(axis=1)
    problem = ro.Problem(card, data, target=ro.Score(at_least=610))
    near = (total >= 610) & (total <= total[total >= 610].quantile(0.1) + 1e-9)
    for reference, others in (("all", points), ("cut-off", points[near])):
        found = ro.reasons(problem, data[:100], reference=reference).dropna()
        below = (others.mean() - points[:100][total[:100] < 610]).stack()
        assert found.set_index(["row", "reason"]).shortfall.to_dict() == (
            pytest.approx(below[below > 1e-9].to_dict())
        )


def test_a_black_box_gets_an_estimate_that_says_so_and_repeats():
    model = LogisticRegression().fit(X, Y)
    problem = ro.Problem(lambda frame: chance(model)(frame), X, target=1)
    rows = X[~problem.accepts(X)][:3]
    with pytest.warns(ro.RecoptWarning, match="estimate.*black box"):
        found, alone = (ro.reasons(problem, each, reference="all") for each in (rows, rows[2:]))
    assert "sampled estimate" in found.attrs["estimates"][0]
    assert np.allclose(alone.shortfall, found.shortfall[found.row == rows.index[2]])
    for line in found.itertuples():
        exact = enumerated(chance(model), rows.loc[[line.row]], X, {c: [c] for c in X})
        assert line.shortfall == pytest.approx(exact[line.reason], abs=0.03)


def test_a_wide_network_gets_an_estimate_that_says_so():
    data, merit = applicants(90, extra=5)
    model = MLPClassifier((4,), solver="lbfgs", alpha=3, max_iter=500).fit(data, merit > 1.5)
    problem = ro.Problem(model, data, target=True)
    row = data[~problem.accepts(data)][:1]
    with pytest.warns(ro.RecoptWarning, match="sampled estimate.*9 features"):
        found = ro.reasons(problem, row, reference="all")
    exact = enumerated(odds(model), row, data, {c: [c] for c in data})
    assert list(found.shortfall) == pytest.approx([exact[c] for c in found.reason], abs=0.1)
