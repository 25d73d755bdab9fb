"""`cutoff_for`, held to each row's best score over the whole grid."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import recopt as ro
from recopt.audits.cutoffs import rows_needed

GRID = pd.DataFrame(itertools.product(range(10), range(10), range(4)), columns=list("abc"))
HELD_OUT = GRID.sample(50, random_state=0, replace=True).set_axis(range(1000, 1050))
BUDGET = 2


def best_scores(scores, may_end, may_stay):
    steps = np.abs(HELD_OUT.to_numpy()[:, None] - GRID.to_numpy())
    is_reached = (steps[..., 2] == 0) & (steps.sum(axis=2) <= BUDGET) & may_end
    return np.where(is_reached | ((steps.sum(axis=2) == 0) & may_stay), scores, -np.inf).max(axis=1)


def kth_best(scores, ratio, may_end=True, may_stay=False):
    k = next(k for k in range(51) if binom.sf(k - 1, 50, ratio) <= 0.05)
    return np.sort(best_scores(scores, np.asarray(may_end), np.asarray(may_stay)))[-k]


def cutoff(loans, policy, ratio, rules=(), **options):
    problem = loans.problem.replace(policy=policy, rules=[*loans.problem.rules, *rules])
    return ro.cutoff_for(problem, HELD_OUT, ratio=ratio, budget=BUDGET, **options)


@pytest.mark.parametrize("ratio", [0.3, 0.6, 0.9])
def test_each_form_of_a_probability_is_exact_to_the_last_bit(loans, ratio):
    bad, good = loans.model.predict_proba(GRID).astype(float).T
    high, low = kth_best(good, ratio), -kth_best(-bad, ratio)
    for given, expected in [
        (1, ro.Probability(1, at_least=high)),
        (ro.Probability(1, above=0.9), ro.Probability(1, above=np.nextafter(high, 0))),
        (ro.Probability(0, at_most=0.2), ro.Probability(0, at_most=low)),
        (ro.Probability(0, below=0.2), ro.Probability(0, below=np.nextafter(low, 1))),
    ][:: 1 if ratio == 0.6 else 3]:
        assert cutoff(loans, ro.Accepts(loans.model, given), ratio) == expected


def test_a_band_keeps_its_upper_limit(loans):
    good = loans.model.predict_proba(GRID)[:, 1].astype(float)
    found = cutoff(loans, ro.Accepts(loans.model, ro.Probability(1, at_least=0.5, below=0.7)), 0.5)
    assert found == ro.Probability(1, at_least=kth_best(good, 0.5, good < 0.7), below=0.7)


def test_a_policy_a_margin_and_an_ensure_all_count(loans):
    good = loans.model.predict_proba(GRID)[:, 1].astype(float)
    first = ro.Accepts(loans.model, ro.Probability(1, at_least=0.5), margin=0.1).named("score")
    policy = ro.AllOf(ro.AnyOf(first, ro.new("a") >= 9), ro.new("b") <= 6)
    found = cutoff(loans, policy, 0.6, [ro.Ensure(ro.new("b") >= 3)])
    scores, passes = np.where(GRID.a >= 9, np.inf, good - 0.1), GRID.b <= 6
    assert found.cutoff == pytest.approx(kth_best(scores, 0.6, passes & (GRID.b >= 3), passes))


@pytest.mark.parametrize("kind", ["linear", "softmax", "function"])
def test_other_models_equal_brute_force(loans, kind):
    if kind == "softmax":
        grades = np.digitize(loans.merit, [-1, 1])
        model = XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1).fit(loans.X, grades)
        target = ro.Probability([1, 2], at_least=0.5)
        scores = model.predict_proba(GRID)[:, 1:].sum(axis=1)
    else:
        line = LinearRegression().fit(loans.X, 600 + 40 * loans.merit)
        model = line if kind == "linear" else lambda X: line.predict(X)
        target, scores = ro.Score(at_least=0), line.predict(GRID)
    found = cutoff(loans, ro.Accepts(model, target), 0.7)
    assert type(found) is type(target) and found.cutoff == pytest.approx(kth_best(scores, 0.7))


def test_on_real_features_it_meets_the_formula_and_an_audit_agrees():
    random = np.random.default_rng(0)
    X, fresh = (pd.DataFrame(random.normal(size=(n, 2)), columns=["u", "v"]) for n in (50, 60))
    model = LinearRegression().fit(X, 2 * X.u - X.v)
    rules = [ro.Bounds(name, None, None) for name in "uv"]
    given = {"rules": rules, "cost": ro.L1(scale=None)}
    problem = ro.Problem(model, X, target=ro.Score(at_least=0), **given)
    found, k = ro.cutoff_for(problem, fresh, ratio=0.8, budget=0.5), rows_needed(60, 0.8, 0.95)
    assert found.cutoff == pytest.approx(np.sort(model.predict(fresh) + 1)[-k], abs=1e-6)
    assert ro.audit(problem.replace(target=found), fresh, budget=0.5).ratio.low == k / 60
    with pytest.raises(ro.DataError, match="No cut-off is the strictest"):
        ro.cutoff_for(problem, fresh, ratio=0.8)


@pytest.mark.parametrize(("rows", "ratio", "confidence"), [(59, 0.95, 0.95), (200, 0.8, 0.9)])
def test_the_order_statistic_keeps_the_confidence_and_the_next_would_not(rows, ratio, confidence):
    k = rows_needed(rows, ratio, confidence)
    scores = np.sort(np.random.default_rng(0).normal(size=(20_000, rows)), axis=1)
    kept, kept_by_next = (norm.sf(scores[:, [-k, 1 - k]]) >= ratio).mean(axis=0)
    assert kept > confidence - 0.004 and kept_by_next < confidence


def test_undecided_rows_count_on_the_safe_side(loans):
    class Idle:
        def propose(self, problem, X, *, random_state):
            return X

    with pytest.warns(ro.RecoptWarning, match="stayed undecided"):
        found = cutoff(loans, loans.problem.policy, 0.6, backend=Idle())
    good = loans.model.predict_proba(GRID)[:, 1]
    assert found.cutoff == kth_best(good, 0.6, False, True) < kth_best(good, 0.6)


def test_too_few_rows_is_an_error_that_says_how_many_would_do(loans):
    with pytest.raises(ro.DataError, match="at least 59 held-out rows, and X has 50"):
        cutoff(loans, loans.problem.policy, 0.95)
    assert rows_needed(59, 0.95, 0.95) == 59
    for rows in (0, 58):
        with pytest.raises(ro.DataError, match="at least 59"):
            rows_needed(rows, 0.95, 0.95)


def test_what_has_no_answer_is_named(loans):
    accepts, svm = loans.problem.policy, LinearSVC().fit(loans.X, loans.y)
    with pytest.raises(ro.DataError, match="most that can be certified is") as error:
        cutoff(loans, knocked := ro.AllOf(accepts, ro.new("c") >= 2), 0.9)
    assert cutoff(loans, knocked, float(str(error.value).split("certified is ")[1].split(". ")[0]))
    with pytest.raises(ro.UnsupportedError, match="guard of an If"):
        cutoff(loans, ro.If(accepts, then=ro.new("a") >= 3), 0.5)
    with pytest.raises(ro.UnsupportedError, match="no cut-off to move"):
        cutoff(loans, ro.Accepts(svm, 1), 0.5)
    for ratio in (0, 1, 90, "most"):
        with pytest.raises(ro.SpecError, match="ratio"):
            cutoff(loans, accepts, ratio)


def test_the_rows_that_the_model_was_fitted_on_give_a_warning(loans):
    problem = loans.problem.replace(
        policy=ro.Accepts(LogisticRegression().fit(loans.X, loans.y), 1)
    )
    with pytest.warns(ro.RecoptWarning, match="20 of the 20 rows"):
        ro.cutoff_for(problem, loans.X[:20], ratio=0.5, budget=0)
