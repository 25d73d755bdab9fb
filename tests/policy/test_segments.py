"""Guards on one boundary, however they are written, are proved as their segments are one by one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt import new

# Some segments have no accepted row in the data, and some rows break the rules.
pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": RNG.uniform(1000, 9000, 300),
        "debt": RNG.uniform(0, 3000, 300),
        "years": RNG.integers(0, 10, 300),
    }
)
GOOD = X.income - 2 * X.debt + 100 * X.years + RNG.normal(0, 600, 300) > 2500
LINEAR = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, GOOD)
income, debt, years = new("income"), new("debt"), new("years")
spare = income - debt
GUARDS = {
    "complementary": [spare >= 2000, spare < 2000],
    "closed below": [spare > 2000, spare <= 2000],
    "overlapping": [spare >= 2000, spare <= 2000],
    "negated": [spare >= 2000, debt - income > -2000],
    "moved across": [spare >= 2000, income < debt + 2000],
    "scaled": [spare / 12 >= 2000 / 12, 0.1 * income - 0.1 * debt < 200],
    "one feature": [income >= 4000, 3 * income < 12000],
    "three": [spare >= 3000, ro.AllOf(spare >= 1500, spare < 3000), spare < 1500],
}


def cut_offs(model, count):
    return [ro.Accepts(model, ro.Probability(True, at_least=p)) for p in (0.5, 0.7, 0.9)[:count]]


def assert_as_cheap_as_the_best_segment(problem, segments, backend, count=6):
    rows = X[~problem.accepts(X)][:count]
    found = ro.solve(problem, rows, backend=backend)
    assert {each.status for each in found} == {ro.Status.OPTIMAL}
    wanted = np.min([ro.solve(ro.Problem(each, X), rows).cost for each in segments], axis=0)
    np.testing.assert_allclose(found.cost, wanted, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("backend", ["search", "ortools"])
@pytest.mark.parametrize("name", GUARDS)
def test_a_cut_off_for_each_segment(name, backend):
    pairs = list(zip(GUARDS[name], cut_offs(LINEAR, len(GUARDS[name])), strict=True))
    problem = ro.Problem(ro.AllOf(*(ro.If(guard, then=then) for guard, then in pairs)), X)
    segments = [ro.AllOf(*pair) for pair in pairs]
    assert_as_cheap_as_the_best_segment(problem, segments, backend, 6 if backend == "search" else 3)


@pytest.mark.parametrize("backend", ["search", "ortools", "pulp"])
def test_one_guard_that_is_needed_both_ways(backend):
    easy, hard = cut_offs(DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, GOOD), 2)
    problem = ro.Problem(ro.AllOf(ro.If(spare >= 2000, easy), ro.AnyOf(spare >= 2000, hard)), X)
    segments = [ro.AllOf(spare >= 2000, easy), ro.AllOf(spare < 2000, hard)]
    assert_as_cheap_as_the_best_segment(problem, segments, backend, 3)


@pytest.mark.parametrize("backend", ["search", "ortools"])
@pytest.mark.parametrize("lower", [spare < 2000, spare <= 2000, debt + 2000 > income], ids=repr)
@pytest.mark.parametrize("wrap", [lambda rule: rule, ro.Ensure], ids=["bare", "Ensure"])
def test_guards_among_the_rules(wrap, lower, backend):
    """Each segment forbids what the policy needs, and their boundary is no way out."""
    rules = [wrap(ro.If(spare >= 2000, then=years <= 5)), wrap(ro.If(lower, then=years <= 6))]
    problem = ro.Problem(years >= 8, X, rules=rules)
    found = ro.solve(problem, X[X.years <= 5][:3], backend=backend)
    assert {each.status for each in found} == {ro.Status.INFEASIBLE}


def test_no_row_falls_between_two_wordings_of_a_boundary():
    rows = pd.DataFrame({"debt": np.arange(200) / 10 + 1000, "years": 0})
    rows["income"] = rows.debt + 2000
    assert ((rows.income - rows.debt < 2000) & (rows.income >= rows.debt + 2000)).any()
    guards = GUARDS["moved across"]
    problem = ro.Problem(ro.AllOf(*(ro.If(guard, then=years >= 1) for guard in guards)), X)
    assert not problem.accepts(rows).any()
    assert list(problem.checks(rows)) == [repr(part) for part in problem.policy.parts]


def test_limits_a_last_bit_apart_stay_apart():
    policy = ro.AnyOf(spare < 2000, spare >= np.nextafter(2000, 3000))
    row = {"income": 3000.0, "debt": 1000.0, "years": 0}
    assert not ro.Problem(policy, X).accepts(row).any()
