"""Who is in a region, which problems `certify` takes, and what it says to bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt import new

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": _rng.integers(0, 1000, 300),
        "debt": _rng.uniform(0, 500, 300),
        "months": _rng.choice([*range(100), *[-9, np.nan] * 10], 300),
        "grade": pd.Categorical(_rng.choice([*"CBA"], 300), [*"CBA"], ordered=True),
        "job": _rng.choice(["clerk", "cook", "none"], 300),
    }
)
X.loc[:1, ["income", "months"]] = [[0, 0], [1000, 99]]
CODES = ro.Special("months", codes=[-9])
NOTHING = ro.Immutable(*X)


def verdict(policy, region, rules=(NOTHING,), data=X, **options):
    problem = ro.Problem(policy, data, rules=[CODES, *rules] if data is X else rules)
    return ro.certify(problem, region, **options).verdict


@pytest.mark.parametrize(
    ("policy", "region", "expected"),
    [
        (new("income") <= 1000, {}, "all"),
        (new("income") < 1000, {}, "some"),
        (new("income") <= 1000, {"income": (5, None)}, "some"),
        (new("income") != 5.5, {"income": (-np.inf, np.inf)}, "all"),
        (new("debt") != 5.5, {"debt": (5, 6)}, "some"),
        (new("debt") > 5, {"debt": (5, 6)}, "some"),
        (new("debt") > 6, {"debt": (5, 6)}, "none"),
        (new("income") != 50, {"income": [(0, 49), 51, (60, 70)]}, "all"),
        (new("months") >= -9, {}, "some"),  # a missing value fails
        (new("months") >= 0, {"months": (-9, 99)}, "some"),
        (new("months") >= -9, {"months": (-9, 99)}, "all"),
        (new("months") >= -9, {"months": [None]}, "none"),
        (ro.If(new("months") < 0, then=new("months") == -9), {}, "all"),
        (new("grade") >= "B", {"grade": ("B", None)}, "all"),
        (new("grade") >= "B", {"grade": "C"}, "none"),
        (new("job") != "none", {"job": {"clerk", "cook"}}, "all"),
        (new("job") != "none", {"income": np.arange(3)}, "some"),
    ],
)
def test_who_is_a_possible_applicant(policy, region, expected):
    assert verdict(policy, region) == expected


def test_a_lone_exception_among_countless_applicants_is_found():
    policy = ro.AnyOf(new("income") != 617, new("debt") != 123.456, new("job") != "cook")
    found = ro.certify(ro.Problem(policy, X, rules=[NOTHING]), {}).without_recourse
    assert found[["income", "debt", "job"]].to_numpy().tolist() == [[617, 123.456, "cook"]]
    assert (found.dtypes == X.dtypes).all()


def test_whoever_has_a_code_keeps_it_and_is_freed_from_rules_that_read_it():
    rule, region = new("income") <= new("months"), {"income": (0, 10)}
    assert verdict(new("income") >= 500, region | {"months": (10, 99)}, [rule]) == "none"
    assert verdict(new("income") >= 500, region | {"months": [-9, None]}, [rule]) == "all"
    assert verdict(new("months") >= 50, {"months": (0, 99)}, []) == "all"
    assert verdict(new("months") >= 50, {"months": [(0, 99), -9]}, []) == "some"


def test_bounds_widen_to_an_applicant_s_own_value_and_no_further():
    assert verdict(new("income") == 1500, {"income": (1500, 9000)}, []) == "all"
    assert verdict(new("income") == 1500, {"income": (1499, 9000)}, []) == "some"
    assert verdict(new("income") == 1500, {"income": (0, 1499)}, []) == "none"


def test_a_region_may_name_a_derived_feature():
    rules = [ro.Derived("ratio", new("debt") / new("income")), NOTHING]
    policy = new("ratio") <= 0.4
    assert verdict(policy, {"ratio": (0.1, 0.4)}, rules) == "all"
    assert verdict(policy, {"ratio": (0.41, 0.4101)}, rules) == "none"
    assert verdict(policy, {"debt": (0, 0.1)}, rules) == "some"  # an income of 0 has no ratio
    assert verdict(policy, {"debt": (0, 0.1), "income": (1, None)}, rules) == "all"
    with pytest.raises(ro.SpecError, match="region is empty"):
        verdict(policy, {"ratio": (-2, -1), "income": (1, 9)}, rules)


def add_ratio(frame):
    return frame.assign(ratio=(frame.debt / frame.income).replace(np.inf, 50.0))


def test_a_ratio_that_a_pipeline_computes_may_divide_by_zero():
    data = X[["income", "debt"]]
    model = make_pipeline(FunctionTransformer(add_ratio), DecisionTreeClassifier(max_depth=1))
    model.fit(data, add_ratio(data).ratio > 2)
    rules = [ro.Derived("ratio", new("debt") / new("income")), ro.Immutable(*data)]
    problem = ro.Problem(model, data, target=True, rules=[*rules, ro.AssumeMonotone(*data)])
    found = ro.certify(problem, {"income": (0, 90), "debt": (300, 400)})
    assert found.verdict == "all"
    assert "assumes AssumeMonotone('income', 'debt')" in found.reason
    problem = problem.replace(target=False)
    assert ro.certify(problem, {"income": (0, 90), "debt": (300, 400)}).verdict == "none"


def test_columns_of_a_group_arrays_and_single_precision():
    data = pd.get_dummies(X[["debt", "job"]], dtype=int).astype({"debt": np.float32})
    rules = [ro.OneHot(*data.columns[1:], name="job"), ro.Immutable("job", "debt")]
    assert verdict(new("job_cook") == 0, {"job_cook": [0]}, rules, data) == "all"
    assert verdict(new("job_cook") == 0, {"job": ["job_cook"]}, rules, data) == "none"
    array = data[["debt", "job_cook"]].to_numpy(np.float32)
    model = DecisionTreeClassifier().fit(array, array[:, 0] > 100)
    problem = ro.Problem(model, array, target=True, rules=[ro.Immutable("x0")])
    found = ro.certify(problem, {"x0": [0.1, (20.1, 30.1)]})
    assert (found.verdict, found.with_recourse) == ("none", None)
    assert found.without_recourse.x0.dtype == np.float32


@pytest.mark.parametrize("target", ["high", ro.Probability(["high", "mid"], at_least=0.8)])
def test_several_classes(target):
    data = X[["income", "debt"]]
    classes = pd.cut(data.income - data.debt, [-999, 0, 400, 9999], labels=["low", "mid", "high"])
    model = HistGradientBoostingClassifier(max_iter=6, max_depth=2, learning_rate=0.5)
    problem = ro.Problem(model.fit(data, classes), data, target=target, cost=ro.L1())
    region = {"income": (50, 150), "debt": (300, 400)}
    verdicts = [ro.certify(problem, region, budget=b).verdict for b in (0.02, 2)]
    assert verdicts == ["none", "all"]


def test_a_black_box_takes_a_region_that_can_be_listed():
    data = X[["income", "debt"]]
    rules = [ro.Immutable("debt"), ro.ActionBox("income", 0, 20)]
    problem = ro.Problem(lambda rows: 1.0 * (rows.income > 500), data, target=1, rules=rules)
    assert ro.certify(problem, {"income": (481, 600), "debt": [1.5]}).verdict == "all"
    assert ro.certify(problem, {"income": (480, 600), "debt": [1.5]}).verdict == "some"
    with pytest.raises(ro.UnsupportedError, match="cannot be read.*at most 100,000 applicants"):
        ro.certify(problem, {"income": (481, 600)})


def test_a_cost_of_your_own_is_not_taken_to_be_least_from_nearest():
    def effort(name, before, after):
        return abs(after - before) * (50 if before == 437 else 1)

    problem = ro.Problem(new("income") >= 500, X[["income"]], cost=ro.Separable(effort))
    found = ro.certify(problem, {"income": (300, 499)}, budget=200)
    assert found.without_recourse.income.tolist() == [437]


def test_a_time_limit_gives_unknown():
    found = ro.certify(ro.Problem(new("income") >= 500, X), {}, budget=1, time_limit=1e-9)
    assert (found.verdict, found.reason) == ("unknown", "the time limit was reached")
    assert str(pickle.loads(pickle.dumps(found))).endswith("of 1. The time limit was reached.")


@pytest.mark.parametrize(
    ("region", "options", "words"),
    [
        ({"incme": (0, 1)}, {}, "unknown feature 'incme'. Did you mean 'income'"),
        ({"income": (2, 1)}, {}, "region is empty.*in that order"),
        ({"income": (1.2, 1.8)}, {}, "region is empty.*Real"),
        ({"income": []}, {}, "region is empty"),
        ({"income": [1.5]}, {}, "not a whole number"),
        ({"income": [np.inf]}, {}, "beyond the limit"),
        ({"income": (1, 2, 3)}, {}, "Put values in a list"),
        ({"income": ("1", 2)}, {}, "'1' is not a number"),
        ({"income": (np.nan, 2)}, {}, "nan is not a number"),
        ({"job": ["coock"]}, {}, "Did you mean 'cook'"),
        ({"job": ("clerk", "cook")}, {}, "has no range"),
        ({"job": ["cook", None]}, {}, "'job' the value nan, on which the model fails"),
        ({"grade": ("B", "AA")}, {}, "not a level of 'grade'"),
        (X, {}, "must be a dict.*use audit"),
        ({}, {"budget": -1}, "budget"),
        ({}, {"time_limit": 0}, "above 0"),
    ],
)
def test_bad_input(region, options, words, scorecard):
    with pytest.raises(ro.SpecError, match=words):
        ro.certify(scorecard, region, **options)


@pytest.fixture(scope="module")
def scorecard():
    steps = (OneHotEncoder(), ["job", "grade"]), (SimpleImputer(), ["income", "debt", "months"])
    model = make_pipeline(make_column_transformer(*steps), LinearRegression()).fit(X, X.income)
    return ro.Problem(model, X, target=ro.Score(at_least=500))
