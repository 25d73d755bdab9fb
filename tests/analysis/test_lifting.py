"""Tests of many rules at once must give the answers of one solve for each rule."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.audits import variants
from recopt.audits.lifting import Lifter

NAMES = list("abcdef")
BUDGET = 1.1

pytestmark = pytest.mark.filterwarnings("ignore:Of the 300 reference rows")


def drawn(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(0, 5, (300, 6)), columns=NAMES)
    score = data @ rng.normal(size=6)
    model = RandomForestClassifier(5, max_depth=5, random_state=seed)
    model.fit(data, score > score.quantile(0.7))
    a, b, c, d, e, f = rng.permutation(NAMES).tolist()
    rules = [ro.Immutable(a), ro.Increase(b), ro.Bounds(c, 1, 3), ro.new(c) <= ro.new(d)]
    waiting = [ro.Wait(e, f, at_most=2), ro.MaxChanges(1 + seed % 2)]
    rules += waiting if seed % 3 else [ro.Decrease(e, f)]
    return ro.Problem(model, data, target=True, rules=rules, cost=ro.L1()), data[:40]


def has_recourse(problem, X):
    return np.isfinite(ro.audit(problem, X, budget=BUDGET).solutions.cost)


@pytest.mark.parametrize("seed", range(3))
def test_the_tables_equal_one_audit_for_each_line(seed):
    problem, X = drawn(seed)
    result = ro.audit(problem, X, budget=BUDGET)
    blocked = X[result.solutions.status == "infeasible"]
    lifter, freed = Lifter(problem), result.blockers()["freed"]
    assert freed.any()
    for rule in lifter.rules:
        assert freed[repr(rule)] == has_recourse(lifter.without({rule}), blocked).sum()

    helped = X[has_recourse(problem, X)]
    for label, needed in result.features()["needed"].items():
        names = [name for name in NAMES if name == label or repr(name) in label]
        without = problem.replace(rules=[*problem.rules, ro.MaxChanges(0, among=names)])
        assert needed == (~has_recourse(without, helped)).sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_diagnosis_equals_the_plain_deletion_filter(seed):
    problem, X = drawn(seed)
    for _, row in X[~has_recourse(problem, X)][:2].iterrows():
        lifter = Lifter(problem, row.to_numpy(float))
        lifted, blocking = [], []
        for rule in [*lifter.rules, *lifter.defaults]:
            opens = has_recourse(lifter.without([*lifted, rule]), row)[0]
            (blocking if opens else lifted).append(rule)
        assert ro.diagnose(problem, row, budget=BUDGET).blocking == blocking


def test_a_hopeless_row_takes_one_solve_for_all_rules(monkeypatch):
    data = pd.DataFrame(np.eye(6), columns=NAMES).assign(a=[np.nan, 0, 1, 2, 3, 4])
    model = DecisionTreeClassifier().fit(data[["a"]].join(data[NAMES[1:]] * 0), data["a"].notna())
    problem = ro.Problem(model, data, target=True, rules=[ro.Increase(*NAMES)])
    solves = []
    solve_query = variants.solve_query
    monkeypatch.setattr(variants, "solve_query", lambda *a: solves.append(a) or solve_query(*a))
    assert ro.diagnose(problem, data[:1]).blocking == []
    assert not ro.audit(problem, data[:1]).blockers()["freed"].any()
    assert len(solves) == 2
