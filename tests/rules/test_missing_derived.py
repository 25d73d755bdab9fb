"""A derived value that is missing already may stay missing, and restricts nothing."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import recopt as ro
from recopt import new

BACKENDS = ["search", "ortools", "enumerate"]
GRID = pd.DataFrame(product(range(8), range(3), range(3)), columns=["a", "b", "c"])
a, b, c = new("a"), new("b"), new("c")
FORMULAS = {
    "ratio": ([ro.Derived("q", a / b)], lambda t: t.a / t.b),
    "difference": ([ro.Derived("q", (a + 1) / (b - c))], lambda t: (t.a + 1) / (t.b - t.c)),
    "two ratios": ([ro.Derived("q", a / b + a / c)], lambda t: t.a / t.b + t.a / t.c),
    "nested": (
        [ro.Derived("q", a / (1 + c / b))],
        lambda t: t.a / (1 + t.c / t.b.replace(0, np.nan)),
    ),
    "chained": (
        [ro.Derived("p", a / b), ro.Derived("q", new("p") + c)],
        lambda t: t.a / t.b + t.c,
    ),
}


def finite(values):
    return values.where(np.isfinite(values))


def cheapest(row, was_missing, accepted, is_missing):
    """By brute force: no action makes a value missing that was there."""
    allowed = accepted & (was_missing | ~is_missing)
    return (GRID - row[list(GRID)]).abs().sum(axis=1)[allowed].min() if allowed.any() else np.inf


def assert_cheapest(problem, table, accepted, is_missing, backend):
    rows = table[~accepted & (is_missing | (GRID.a == 6))].iloc[::2][:8]
    found = ro.solve(problem, rows, backend=backend)
    wanted = [cheapest(row, is_missing[k], accepted, is_missing) for k, row in rows.iterrows()]
    assert is_missing[rows.index].any()
    assert {each.status for each in found} <= {ro.Status.OPTIMAL, ro.Status.INFEASIBLE}
    np.testing.assert_allclose(found.cost, wanted)


@pytest.fixture(scope="module")
def debts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(0, 3000, 200), "cards": rng.integers(0, 10, 200)})
    return X, LogisticRegression().fit(X, X.debt < 1000)


@pytest.mark.parametrize("rules", [[ro.Actionable("debt")], []], ids=["fixed", "movable"])
def test_a_name_that_nothing_reads_changes_no_answer(debts, rules):
    X, model = debts
    row = {"debt": 1100.0, "cards": 0}
    plain = ro.Problem(model, X, target=True, rules=rules, cost=ro.L1())
    named = plain.replace(rules=[*rules, ro.Derived("per_card", new("debt") / new("cards"))])
    wanted = ro.solve(plain, row)
    for backend in ("auto", "ortools", "pulp", "cvxpy"):
        found = ro.solve(named, row, backend=backend)[0]
        assert found.status == ro.Status.OPTIMAL
        assert found.cost == pytest.approx(wanted[0].cost, abs=1e-6)
    assert ro.verify(named, row, wanted.points).allowed.all()
    assert not ro.notice(named, row).nothing_helps
    assert not ro.diagnose(named, row).blocking
    for cards in ([0], [0, 1, 2]):
        region = {"debt": (1050, 1200), "cards": cards}
        assert ro.certify(named, region).verdict == ro.certify(plain, region).verdict == "all"


def test_no_action_makes_a_value_missing(debts):
    X, model = debts
    rule = ro.Derived("per_card", new("debt") / new("cards"))
    problem = ro.Problem(model, X, target=True, rules=[rule])
    checked = ro.verify(problem, {"debt": 1100.0, "cards": 1}, {"debt": 900.0, "cards": 0})
    assert checked.broken[0] == [rule]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FORMULAS)
def test_a_condition_on_it_agrees_with_brute_force(name, backend):
    rules, formula = FORMULAS[name]
    q = finite(formula(GRID))
    policy = ro.AllOf(ro.If(new("q") > 1.6, then=c >= 2), ro.AnyOf(a + b <= 2, new("q") <= 2.1))
    accepted = (~(q > 1.6) | (GRID.c >= 2)) & ((GRID.a + GRID.b <= 2) | (q <= 2.1))
    problem = ro.Problem(policy, GRID, rules=rules, cost=ro.L1(scale=None))
    assert_cheapest(problem, GRID, accepted, q.isna(), backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("fill", [np.nan, 0.5])
@pytest.mark.parametrize("where", ["column", "step"])
def test_a_model_that_reads_it_agrees_with_brute_force(where, fill, backend):
    def with_ratio(table):
        return table.assign(q=finite(table.a / table.b).fillna(fill))

    table = with_ratio(GRID) if where == "column" else GRID
    trees = HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=2, learning_rate=0.5)
    model = trees if where == "column" else make_pipeline(FunctionTransformer(with_ratio), trees)
    model.fit(table, np.where(GRID.b == 0, GRID.a + GRID.c <= 3, GRID.a <= GRID.b))
    rules = [ro.Derived("q", a / b)]
    problem = ro.Problem(model, table, target=True, rules=rules, cost=ro.L1(scale=None))
    assert_cheapest(problem, table, model.predict(table), GRID.b == 0, backend)


@pytest.mark.parametrize("fill", [np.nan, -5.0])
def test_reasons_where_the_ratio_of_a_pipeline_is_not_finite(debts, fill):
    def with_ratio(table):
        return table.assign(per=finite(table.debt / table.cards).fillna(fill))

    X, _ = debts
    model = make_pipeline(
        FunctionTransformer(with_ratio), HistGradientBoostingClassifier(max_iter=10)
    ).fit(X, (X.debt / X.cards < 200) | ((X.cards == 0) & (X.debt < 500)))
    rules = [ro.Derived("per", new("debt") / new("cards"))]
    problem = ro.Problem(model, X, target=True, rules=rules)
    refused = X.index[~model.predict(X)]
    assert set(ro.reasons(problem, X).row) == set(refused)
    for row in ({"debt": 2000.0, "cards": 0}, {"debt": 2000.0, "cards": 2}):
        # The Shapley values of two players, from the Pipeline's own scores.
        scores = [
            model.decision_function(X.assign(**{name: row[name] for name in names})).mean()
            for names in ([], ["debt"], ["cards"], ["debt", "cards"])
        ]
        wanted = -(scores[1] - scores[0] + scores[3] - scores[2]) / 2
        table = ro.reasons(problem, row, reference="all").set_index("reason")
        assert table.shortfall["debt"] == pytest.approx(wanted)
        assert not ro.notice(problem, row).nothing_helps
