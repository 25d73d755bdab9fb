"""The booster against XGBoost itself, its loss as written, and listings of reachable points."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import recopt as ro
from recopt.learn.boosting import classifier
from recopt.learn.boosting.loss import SOFTNESS, Loss, cut_for
from tests.learn.cases import lending, random_case

xgboost = pytest.importorskip("xgboost")
TERMS = {"rules": [ro.Immutable("age")], "budget": 0.2}


def booster(rounds=20, **given):
    return ro.RecourseBoostingClassifier(rounds, **{"learning_rate": 0.3, "n_jobs": 1} | given)


@parametrize_with_checks([booster(10)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_without_a_price_it_is_xgboost():
    X, y = lending(0, 500)
    X = (X * 30).round().assign(debt=lambda X: X["debt"].mask(X["income"] > 25))
    theirs = xgboost.XGBClassifier(
        n_estimators=20, max_depth=4, learning_rate=0.3, base_score=y.mean(), n_jobs=1
    )
    for target in (0, 1):
        ours = booster(recourse_weight=0, target=target).fit(X, y)
        assert ours.predict_proba(X) == pytest.approx(theirs.fit(X, y).predict_proba(X), abs=1e-4)
        assert ours.monotone_ == {} and ours.feature_importances_.argmax() == 0


@pytest.mark.parametrize("seed", range(16))
def test_the_trees_are_the_trainers_and_its_best_points_are_reachable(seed, monkeypatch):
    case, seen, train = random_case(seed, rows=90), [], classifier.train

    def spy(inputs, bins, loss, *rest):
        trees, scores = train(inputs, bins, loss, *rest)
        seen.extend(np.repeat(each, loss.weights.astype(int)) for each in np.split(scores, 2))
        return trees, scores

    monkeypatch.setattr(classifier, "train", spy)
    model = booster(8, **case.terms, min_child_weight=0.1).fit(case.X, case.y)
    points, owner = case.reachable()
    chances = model.predict_proba(points)[:, case.terms["target"]]
    own, best = (np.sort(expit(each)) for each in seen)
    assert np.sort(chances[:90]) == pytest.approx(own, abs=1e-5)
    listed = np.sort(pd.Series(chances).groupby(owner).max())
    assert (best <= listed + 1e-5).all()
    space = case.problem(model).compiled.space
    if len(model.monotone_) == space.movable.sum():
        assert best == pytest.approx(listed, abs=1e-5)


@pytest.mark.filterwarnings("ignore:So many rows")
@pytest.mark.parametrize("seed", range(8))
def test_an_audit_equals_a_listing(seed):
    case = random_case(seed, rows=80)
    model = booster(8, **case.terms, acceptance_rate=[None, 0.3][seed % 2])
    model.fit(case.X, case.y)
    points, owner = case.reachable()
    helped = np.isin(np.arange(80), owner[model.predict(points) == model.target_])
    found = ro.audit(model.to_problem(), case.X, budget=case.terms["budget"])
    assert ((found.solutions.status != "infeasible") == helped).all()
    assert found.ratio.low == found.ratio.high


def test_the_slopes_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    is_target, weights, scores = rng.random(30) < 0.5, rng.random(30), rng.normal(size=60)
    accepted = weights @ expit(scores[:30] / SOFTNESS)

    def loss(scores):
        own, best = scores[:30], scores[30:]
        cuts = np.linspace(-1e-3, 1e-3, 3)  # the cut that keeps the smoothed acceptance rate
        shares = [weights @ expit((own - cut) / SOFTNESS) for cut in cuts]
        cut = np.interp(accepted, shares[::-1], cuts[::-1])
        log_loss = np.logaddexp(0, np.where(is_target, -own, own))
        return weights @ (log_loss + 0.7 * expit((cut - best) / SOFTNESS))

    expected = [(loss(scores + step) - loss(scores - step)) / 2e-5 for step in 1e-5 * np.eye(60)]
    slopes, _ = Loss(is_target, weights, 0.7, None).derivatives(scores.astype(np.float32))
    assert slopes == pytest.approx(expected, abs=1e-4)
    rate = np.average(scores[:30] > 0.3, weights=weights)
    assert ((scores[:30] > cut_for(scores[:30], weights, rate)) == (scores[:30] > 0.3)).all()


@pytest.mark.parametrize("target", [0, 1])
def test_a_price_buys_recourse_for_new_rows_at_the_same_acceptance_rate(target):
    (X, y), (fresh, y_fresh) = lending(0, 1500), lending(1, 300)
    y, y_fresh = (labels if target else 1 - labels for labels in (y, y_fresh))
    ratios = []
    for price in (0, 1):
        model = booster(40, **TERMS, target=target, recourse_weight=price, acceptance_rate=0.3)
        assert (model.fit(X, y).predict(X) == target).mean() == pytest.approx(0.3, abs=0.005)
        assert roc_auc_score(y_fresh, model.predict_proba(fresh)[:, 1]) > 0.85
        ratios.append(ro.recourse_scorer(model, fresh))
    assert ratios[0] + 0.1 < ratios[1]
    assert model.monotone_ == {"income": 1, "debt": -1}


def test_margins_and_wrappers_start_from_its_own_cut_off():
    X, y = lending(0, 400)
    model = booster(**TERMS, acceptance_rate=0.1).fit(X, y)
    assert model.cutoff_ > 0.7
    found = ro.solve(model.to_problem(), X[:20], margin=0.01)
    scores = [each.score_after for each in found if each.status == "optimal"]
    assert scores and min(scores) >= model.cutoff_ + 0.01
    scaled = make_pipeline(StandardScaler(), booster(5, acceptance_rate=0.2, max_depth=6))
    for wrapped in (scaled, CalibratedClassifierCV(booster(5), cv=2, ensemble=False)):
        problem = ro.Problem(wrapped.fit(X, y), X, target=1)
        assert set(ro.solve(problem, X[:9], backend="search").status) == {"accepted", "optimal"}


def test_directions_follow_the_data_unless_they_are_stated():
    X, _ = lending(0, 3000)
    y = (X["income"] > 0.4) & ((X["debt"] - 0.5).abs() < 0.3)
    assert booster(**TERMS).fit(X, y).monotone_ == {"income": 1}
    model = booster(**TERMS, monotone={"income": 0, "debt": -1, "age": 1}).fit(X, y)
    assert model.monotone_ == {"debt": -1, "age": 1}
    line = X.iloc[[0] * 50].assign(income=0.9, debt=np.linspace(0, 1, 50))
    assert (np.diff(model.predict_proba(line)[:, 1]) <= 0).all()


def test_a_rare_tail_that_everybody_reaches_is_not_made_certain():
    X, y = lending(0, 3000)
    X = X.assign(income=np.where(X.index < 30, X.index + 1, 0), debt=0)
    y = y.mask(X["income"] > 0, X.index % 3 > 0).astype(int)
    model = booster(10, **TERMS, recourse_weight=1).fit(X, y)
    assert ro.recourse_scorer(model, X[:100]) == 1
    assert model.predict_proba(X[:30])[:, 1].max() < 0.999


def test_special_codes_and_gaps_are_no_part_of_a_direction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"months": rng.choice([-7, np.nan, *range(10), 99], 900)})
    y = X["months"].isin([-7, 6, 7, 8, 9]) | X["months"].isna()
    model = booster(rules=[ro.Special("months", codes=[-7, 99])], budget=0.2).fit(X, y)
    assert model.monotone_ == {"months": 1} and model.score(X, y) == 1
    only_gaps = booster(recourse_weight=0).fit(X, X["months"].isna())
    assert list(only_gaps.predict(pd.DataFrame({"months": [np.nan, -9, 500]}))) == [1, 0, 0]


def test_a_fitted_model_needs_no_xgboost(monkeypatch):
    data = ro.datasets.german_credit()
    model = booster(rules=data.rules, target="good", budget=0.3).fit(data.X, data.y)
    stored = pickle.dumps(model)
    monkeypatch.setitem(sys.modules, "xgboost", None)
    restored = pickle.loads(stored)
    assert (restored.predict_proba(data.X) == model.predict_proba(data.X)).all()
    assert restored.score(data.X, data.y) > 0.8
    assert ro.audit(restored.to_problem(), data.X[:20], budget=0.3).ratio.low > 0.5
    unseen, missing = (data.X.assign(checking=value) for value in ("abroad", None))
    assert (model.predict(unseen) == model.predict(missing)).all()
    with pytest.raises(ro.UnsupportedError, match="pip install xgboost"):
        restored.fit(data.X, data.y)


def test_only_subsampling_is_random_and_the_scale_of_weights_does_not_count():
    X, y = lending(0, 300)
    weights = np.random.default_rng(0).random(300)

    def chances(weights=weights, **given):
        return booster(5, **TERMS, **given).fit(X, y, weights).predict_proba(X)

    assert chances(weights / 1e6) == pytest.approx(chances(), abs=1e-5)
    first, same, other = (chances(subsample=0.5, random_state=seed) for seed in (0, 0, 1))
    assert (first == same).all() and (first != other).any()


def test_a_rate_that_ties_do_not_allow_is_said():
    X, y = pd.DataFrame({"town": ["a", "b"] * 50}), [0, 1] * 50
    with pytest.warns(ro.RecoptWarning, match="50.0% are accepted"):
        booster(acceptance_rate=0.2).fit(X, y)
    with pytest.warns(ro.RecoptWarning, match="100.0% are accepted"):
        assert booster(acceptance_rate=0.2).fit(X.assign(town="a"), y).predict(X).all()


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"acceptance_rate": 45}, "acceptance_rate"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"subsample": 2}, "subsample"),
        ({"max_depth": None}, "max_depth"),
        ({"max_depth": 99}, "max_depth"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"recourse_weight": -1}, "recourse_weight"),
        ({"monotone": [1, 0, -1]}, "monotone"),
        ({"monotone": {"incom": 1}}, "'income'"),
        ({"monotone": {"income": "up"}}, "1, -1, 0"),
        ({"monotone": {"town": 1}}, "Ordinal"),
        ({"rules": [ro.MaxChanges(1)]}, "MaxChanges"),
        ({"cost": ro.L1()}, "L1"),
        ({"target": ro.Probability(1, at_least=0.7)}, "acceptance_rate"),
    ],
)
def test_bad_arguments_are_named(given, named):
    X, y = lending(0, 60)
    with pytest.raises(ro.RecoptError, match=named):
        booster(**given).fit(X.assign(town=["a", "b"] * 30), y)
