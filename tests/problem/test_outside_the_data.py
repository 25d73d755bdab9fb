"""Costs and default bounds where a row, or its action, lies outside the range of `data`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from tests.support.charges import Charges

pytestmark = pytest.mark.filterwarnings("ignore:X has a value unlike")

PERCENTILE_COSTS = [
    ro.MaxPercentileShift(),
    ro.MaxPercentileShift(smooth=True),
    ro.TotalLogPercentileShift(),
    ro.TotalLogPercentileShift(smooth=True),
]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    return pd.DataFrame({"inc": random.uniform(1000, 9000, 200), "debt": np.linspace(0, 3000, 200)})


def linear(data, weights, limit):
    """Accepts where the weighted sum is above `limit`."""
    model = LogisticRegression().fit(data, np.arange(len(data)) % 2 == 0)
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([-float(limit)])
    return model


def test_a_debt_far_outside_the_data_is_not_cut_for_free(data):
    problem = ro.Problem(linear(data, [0, -1], -6000), data, target=True)
    row = {"inc": 8900.0, "debt": 900_000.0}
    assert ro.solve(problem, row, budget=0.001)[0].status == "infeasible"
    assert ro.solve(problem, row)[0].cost == pytest.approx(894_000 / 3000, rel=1e-6)


@pytest.mark.parametrize("backend", ["auto", "search", "ortools"])
@pytest.mark.parametrize("cost", PERCENTILE_COSTS, ids=repr)
@pytest.mark.parametrize(("old", "new"), [(9000, 1000), (9000, 4500), (1000, -3000)])
def test_percentile_costs_rise_by_one_for_each_range(data, cost, backend, old, new):
    rules = [ro.Actionable("debt"), ro.Bounds("debt", None, None)]
    problem = ro.Problem(linear(data, [0, -1], -new), data, target=True, rules=rules, cost=cost)
    solution = ro.solve(problem, {"inc": 5000.0, "debt": float(old)}, backend=backend)[0]
    charges = Charges(cost, {"debt": data.debt.to_numpy()}, {})
    expected = charges({"debt": old}, {"debt": np.array([float(new)])})[0]
    assert solution.status == "optimal"
    assert solution.cost == pytest.approx(expected, rel=1e-5)
    assert expected >= 1


@pytest.mark.parametrize("cost", PERCENTILE_COSTS, ids=repr)
def test_a_constant_column_costs_one_a_unit(data, cost):
    data = data.assign(debt=0)
    problem = ro.Problem(linear(data, [0, -1], -1.5), data, target=True, cost=cost)
    assert ro.solve(problem, {"inc": 5000.0, "debt": 4})[0].cost == pytest.approx(3)


@pytest.mark.parametrize(("budget", "status"), [(2.4, "infeasible"), (2.6, "optimal")])
def test_a_budget_reaches_only_so_far_into_the_data(data, budget, status):
    model = DecisionTreeClassifier().fit(data, data.debt < 1500)
    problem = ro.Problem(model, data, target=True)
    assert ro.solve(problem, {"inc": 5000.0, "debt": 9000.0}, budget=budget)[0].status == status


@pytest.fixture(scope="module")
def capped(data):
    """The first row needs an income of 9,100, and `data` ends just below 9,000."""
    problem = ro.Problem(
        linear(data, [1, -2], 1040), data, target=True, rules=[ro.Actionable("inc")]
    )
    return problem, pd.DataFrame({"inc": [8950.0, 5000.0], "debt": [4030.0, 100.0]})


def test_diagnose_names_default_bounds_and_the_remedy(capped):
    problem, X = capped
    diagnosis = ro.diagnose(problem, X.iloc[0])
    immutable, bounds = diagnosis.blocking
    assert (immutable, bounds.names, diagnosis.minimal) == (ro.Immutable("debt"), ("inc",), True)
    assert diagnosis.relaxations[bounds].changes["inc"][1] == pytest.approx(9100)
    assert "the default bounds of 'inc'" in str(diagnosis) and "state Bounds" in str(diagnosis)
    assert pickle.loads(pickle.dumps(diagnosis)).blocking == diagnosis.blocking


def test_an_audit_counts_default_bounds_among_its_blockers(capped, tmp_path):
    audit = ro.audit(*capped)
    table = audit.blockers().filter(like="default bounds", axis=0)
    assert table.to_numpy().tolist() == [[1, 1, 0]] and "'inc'" in table.index[0]
    audit.to_html(tmp_path / "audit.html")
    assert "stated bounds replace it" in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_lifting_default_bounds_makes_no_amount_negative(data):
    problem = ro.Problem(linear(data, [0, -1], 5), data, target=True)
    assert ro.diagnose(problem, data.iloc[3]).blocking == []


@pytest.fixture(scope="module")
def months():
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(0, 25, 200) for name in ("since", "tenure")})
    return table.assign(age=np.linspace(20, 60, 200))


@pytest.mark.parametrize("backend", ["auto", "ortools"])
@pytest.mark.parametrize("since", [0, 24, 90])
def test_default_bounds_never_stop_a_wait(months, since, backend):
    rules = [
        ro.Wait("since", "tenure", at_most=24),
        ro.Link("since", "age", 1 / 12),
        ro.Increase("age"),
    ]
    problem = ro.Problem(linear(months, [0, 1, 0], 43.5), months, target=True, rules=rules)
    solution = ro.solve(problem, {"since": since, "tenure": 20, "age": 60.0}, backend=backend)[0]
    assert solution.status == "optimal"
    expected = {"since": since + 24, "tenure": 44, "age": 62}
    assert {name: new for name, (_, new) in solution.changes.items()} == pytest.approx(expected)


def test_stated_bounds_do_stop_a_wait(months):
    rules = [ro.Wait("since", "tenure", at_most=24), ro.Bounds("since", 0, 30), ro.Immutable("age")]
    problem = ro.Problem(linear(months, [0, 1, 0], 29.5), months, target=True, rules=rules)
    X = pd.DataFrame({"since": [20, 21], "tenure": 20, "age": 30.0})
    assert list(ro.solve(problem, X).status) == ["optimal", "infeasible"]
    assert set(ro.diagnose(problem, X.iloc[1]).relaxations) == set(rules[:2])


def test_the_model_is_read_as_far_as_a_wait_reaches(months):
    """The model was fitted on longer tenures than `data` has."""
    fitted_on = months.assign(tenure=2 * months.tenure)
    model = make_pipeline(KBinsDiscretizer(8, strategy="uniform"), DecisionTreeClassifier())
    model.fit(fitted_on, fitted_on.tenure >= 36)
    rules = [ro.Actionable("since", "tenure"), ro.Wait("since", "tenure", at_most=24)]
    problem = ro.Problem(model, months, target=True, rules=rules)
    solution = ro.solve(problem, {"since": 24, "tenure": 24, "age": 30.0})[0]
    assert (solution.status, solution.changes["tenure"]) == ("optimal", (24, 36))


@pytest.mark.parametrize("cost", PERCENTILE_COSTS[:2], ids=repr)
def test_regions_heuristics_and_learners_charge_the_same(data, cost):
    """With a budget of 2.6, the accepted debts below 1,500 are within reach of about 9,300."""
    model = DecisionTreeClassifier().fit(data, data.debt < 1500)
    problem = ro.Problem(model, data, target=True, cost=cost)
    near, far = ({"inc": (1000, 9000), "debt": debts} for debts in [(4000, 9000), (9600, 20_000)])
    assert ro.certify(problem, near, budget=2.6).verdict == "all"
    assert ro.certify(problem, far, budget=2.6).verdict == "none"
    X = pd.DataFrame({"inc": 5000.0, "debt": [9000.0, 9600.0]})
    assert list(np.isfinite(ro.solve(problem, X, budget=2.6, backend="tweak").cost)) == [
        True,
        False,
    ]
    learner = ro.RecourseTreeClassifier(budget=2.6, cost=cost).fit(data, data.debt < 1500)
    assert ro.audit(learner.to_problem(), X, budget=2.6).counts["infeasible"] == 1
