"""`barriers` tests features in groups, and must count as one audit for each feature does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.audits import freeing, variants

NAMES = list("abcdefghij")
DEAR = {"c": 9, "d": 9}
BUDGET = 1

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def fitted(seed, is_linear=False):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(0, 4, (300, len(NAMES))), columns=NAMES)
    score = data @ rng.normal(size=len(NAMES))
    model = GradientBoostingClassifier(n_estimators=15, learning_rate=0.5, random_state=seed)
    if is_linear:
        model = LogisticRegression()
    return model.fit(data, score > score.quantile(0.7)), data


def audited(model, data, X, rules, free=None):
    weights = DEAR if free is None else DEAR | {free: 0}
    cost = ro.L1(scale=None, weights=weights)
    return ro.audit(ro.Problem(model, data, target=True, rules=rules, cost=cost), X, budget=BUDGET)


def assert_equals_plain_audits(model, data, shared, own):
    """`own` has, by name, the rules that hold a feature. The `shared` rules are never lifted."""

    def audit_of(X, free=None):
        kept = [rule for name in own if name != free for rule in own[name]]
        return audited(model, data, X, [*shared, *kept], free)

    result = audit_of(data[:40])
    blocked = data[:40][result.solutions.status == "infeasible"]
    table = result.barriers()
    expected = {
        name: np.isfinite(audit_of(blocked, name).solutions.cost).sum() for name in [*DEAR, *own]
    }
    assert table["freed"].to_dict() == expected
    assert table["freed"].any()
    assert not table["undecided"].any()


def immutable():
    return {name: [ro.Immutable(name)] for name in NAMES[4:]}


@pytest.mark.parametrize(
    ("seed", "is_linear", "shared"),
    [
        (0, False, []),
        (1, False, [ro.MaxChanges(1), ro.Increase("c")]),
        (2, False, [ro.new("e") <= ro.new("f") + 1]),
        (3, True, [ro.new("a") <= ro.new("b") + 1]),
    ],
)
def test_the_counts_equal_one_audit_for_each_feature(seed, is_linear, shared, monkeypatch):
    monkeypatch.setattr(freeing, "_MOST_IN_A_GROUP", 4)
    assert_equals_plain_audits(*fitted(seed, is_linear), shared, immutable())


def test_a_rule_that_the_present_value_fails_is_lifted_for_its_own_feature_only():
    own = immutable()
    own["e"].append(ro.Ensure(ro.new("e") >= 2))
    assert_equals_plain_audits(*fitted(4), [], own)


def test_rows_that_a_group_leaves_undecided_are_tested_feature_by_feature(monkeypatch):
    solve_query = variants.solve_query

    def refusing_limits(problem, query, *others):
        if query.limits is not None:
            raise ro.UnsupportedError("no limits")
        return solve_query(problem, query, *others)

    monkeypatch.setattr(variants, "solve_query", refusing_limits)
    assert_equals_plain_audits(*fitted(0), [], immutable())


def test_features_that_free_nobody_take_one_solve_together(monkeypatch):
    model, data = fitted(0)
    policy = ro.AllOf(ro.Accepts(model, True), ro.new("a") + ro.new("b") >= 6)
    problem = ro.Problem(policy, data, rules=[ro.Decrease("a", "b"), ro.Immutable(*NAMES[2:])])
    result = ro.audit(problem, data.query("a == 1 and b == 1"))
    solves = []
    solve_query = variants.solve_query
    monkeypatch.setattr(variants, "solve_query", lambda *a: solves.append(a) or solve_query(*a))
    table = result.barriers()
    assert list(table.index) == NAMES[2:]
    assert not table[["freed", "undecided"]].any(axis=None)
    assert len(solves) == 1
