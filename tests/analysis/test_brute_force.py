"""`diagnose` and `alternatives` against a list of every point, judged without recopt."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.audits.default_bounds import default_bounds

NAMES = list("abcd")
GRID = np.array(list(itertools.product(range(9), repeat=4)))  # as far as a budget of 4.5 reaches
POINTS = pd.DataFrame(GRID, columns=NAMES)
DATA = POINTS[GRID.max(axis=1) <= 4].reset_index(drop=True)
WEIGHTS = np.array([1.0, 1.013, 1.171, 1.319])


@dataclass
class Case:
    problem: ro.Problem
    row: pd.Series
    keeps: dict  # each liftable rule, with the points that keep it
    accepted: np.ndarray

    @property
    def change(self):
        return GRID - self.row.to_numpy()

    def least(self, rules, also=True):
        usable = np.all([self.accepted & also, *(self.keeps[rule] for rule in rules)], axis=0)
        return (np.abs(self.change) @ WEIGHTS)[usable].min(initial=np.inf)


def random_case(seed, most_rules):
    rng = np.random.default_rng(seed)
    y = DATA.to_numpy() @ rng.normal(size=4) + rng.normal(size=len(DATA))
    forest = RandomForestClassifier(3, max_depth=4, random_state=seed)
    model = (LogisticRegression() if seed % 4 == 0 else forest).fit(DATA, y > np.quantile(y, 0.65))
    accepted = model.predict(POINTS)
    row = DATA.iloc[rng.choice(np.flatnonzero(~model.predict(DATA)))]
    change, keeps = GRID - row.to_numpy(), {}
    for i, name in enumerate(NAMES):
        own, stays = change[:, i], change[:, i] == 0
        keeps[ro.Immutable(name)] = stays
        keeps[ro.Increase(name)] = own >= 0
        keeps[ro.Decrease(name)] = own <= 0
        keeps[ro.ActionBox(name, -1, 1)] = abs(own) <= 1
        keeps[ro.Step(name, 3)] = own % 3 == 0
        keeps[ro.Bounds(name, 1, 2)] = stays | np.isin(GRID[:, i], [1, 2])
        keeps[ro.Allowed(name, [0, 3])] = stays | np.isin(GRID[:, i], [0, 3])
    pool = list(keeps)
    rules = [pool[k] for k in rng.choice(len(pool), most_rules, replace=False)]
    if seed % 3 == 0:
        keeps[ro.MaxChanges(2)] = np.count_nonzero(change, axis=1) <= 2
        rules.append(ro.MaxChanges(2))
    if seed % 5 == 0:
        rules.append(ro.delta("a") + ro.delta("b") <= 1)
        keeps[rules[-1]] = change[:, :2].sum(axis=1) <= 1
    cost = ro.L1(scale=None, weights=dict(zip(NAMES, WEIGHTS, strict=True)))
    problem = ro.Problem(model, DATA, target=True, rules=rules, cost=cost)
    liftable = {each.name: each for each in default_bounds(problem.compiled.space)}
    for i, name in enumerate(NAMES):
        if name in liftable:
            rules.append(liftable[name])
            keeps[liftable[name]] = GRID[:, i] <= 4
        else:
            accepted &= GRID[:, i] <= 4
    return Case(problem, row, {rule: keeps[rule] for rule in rules}, accepted)


def test_diagnose_equals_brute_force():
    blocked = relaxed = 0
    for seed in range(40):
        case, budget = random_case(seed, 8), (4.5, None)[seed % 2]  # a line needs a budget
        limit, rules = budget or 1e9, set(case.keeps)
        found = ro.diagnose(case.problem, case.row, budget=budget)
        assert found.minimal
        if case.least(rules) <= limit:
            assert (found.blocking, found.relaxations) == ([], {})
            assert found.solution.cost == pytest.approx(case.least(rules))
            continue
        assert case.least(found.blocking) > limit
        assert all(case.least(set(found.blocking) - {rule}) <= limit for rule in found.blocking)
        opened = {rule: cost for rule in rules if (cost := case.least(rules - {rule})) <= limit}
        assert {rule: s.cost for rule, s in found.relaxations.items()} == pytest.approx(opened)
        blocked, relaxed = blocked + 1, relaxed + bool(opened)
    assert blocked >= 15
    assert relaxed >= 8


def test_alternatives_equal_brute_force():
    lengths = []
    for seed in range(30):
        case = random_case(seed, 2)
        found, spares = ro.alternatives(case.problem, case.row, k=4), np.ones(len(GRID), bool)
        for solution in found:
            least = case.least(case.keeps, spares)
            assert solution.status == ("optimal" if least < np.inf else "infeasible")
            assert solution.cost == pytest.approx(least)
            acted = [NAMES.index(name) for name in solution.changes]
            spares = spares & (case.change[:, acted] == 0).any(axis=1)
        assert all(found.status[:-1] == "optimal")
        assert len(found) == 4 or found.status[-1] == "infeasible"
        checked = ro.verify(case.problem, case.row, found.points[found.status == "optimal"])
        assert checked[["accepted", "allowed"]].all(axis=None)
        lengths.append(len(found))
    assert max(lengths) == 4
    assert min(lengths) < 4
