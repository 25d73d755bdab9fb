"""The sums and ratios of feature-engine's creation steps are read without a rule."""

import pytest
from feature_engine.creation import MathFeatures, RelativeFeatures
from feature_engine.outliers import ArbitraryOutlierCapper
from feature_engine.scaling import MeanNormalizationScaler
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import recopt as ro
from tests.support.grids import NUMBERS, X, Y, assert_cheapest, reading_of

DATA = X[NUMBERS]
RATIO = ro.Derived("debt_div_income", ro.new("debt") / ro.new("income"))


def ratio(**options):
    return RelativeFeatures(["debt"], ["income"], ["div"], **options)


def trees():
    return GradientBoostingClassifier(n_estimators=8, random_state=0)


def assert_read(*steps, rules=()):
    model = make_pipeline(*steps).fit(DATA, Y)
    problem = ro.Problem(model, DATA, target=1, rules=rules, cost=ro.L1())
    assert reading_of(problem).probed == ()
    assert_cheapest(problem, lambda points: model.predict(points) == 1)
    return problem


@pytest.mark.parametrize("rules", [[], [RATIO]])
def test_a_ratio_is_read_with_its_rule_or_without(rules):
    assert_read(ratio(), trees(), rules=rules)


def test_several_operations_behind_a_scaler():
    relative = RelativeFeatures(["debt", "age"], ["income"], ["sub", "mul"], drop_original=True)
    assert_read(MeanNormalizationScaler(), relative, LogisticRegression())


def test_sums_means_and_products():
    assert_read(MathFeatures(NUMBERS, ["sum", "mean", "prod"]), trees())


def test_no_action_ends_on_a_denominator_of_zero():
    model = make_pipeline(ratio(), trees()).fit(DATA, 1 - Y)
    rules = [ro.Actionable("income"), ro.Bounds("income", -3, 7)]
    problem = ro.Problem(model, DATA, target=1, rules=rules, cost=ro.L1())
    rows = DATA[model.predict(DATA) == 0][:12]
    for (_, row), found in zip(
        rows.iterrows(), ro.solve(problem, rows, backend="search"), strict=True
    ):
        tried = DATA[:10].assign(debt=row.debt, age=row.age, income=[-3, -2, -1, *range(1, 8)])
        moves = (tried.income[model.predict(tried) == 1] - row.income).abs()
        assert found.status == ("optimal" if len(moves) else "infeasible")
        assert moves.empty or found.cost == pytest.approx(moves.min() / 6)


@pytest.mark.parametrize(
    "steps", [[ratio(fill_value=0)], [ArbitraryOutlierCapper({"debt": 99}), ratio()]]
)
def test_a_ratio_that_is_more_than_its_formula_needs_a_rule(steps):
    model = make_pipeline(*steps, trees()).fit(DATA, Y)
    with pytest.raises(ro.UnsupportedError, match="add the rule Derived"):
        ro.solve(ro.Problem(model, DATA, target=1), DATA[:1], backend="search")


def test_a_member_of_an_ensemble_is_read_by_the_rule_of_its_ratio():
    members = [("ratio", make_pipeline(ratio(), trees())), ("plain", trees())]
    model = VotingClassifier(members, voting="soft").fit(DATA, Y)
    problem = ro.Problem(model, DATA, target=1, rules=[RATIO], cost=ro.L1())
    assert reading_of(problem).probed == ("RelativeFeatures",)
    assert_cheapest(problem, lambda points: model.predict(points) == 1)
