"""Regions of real numbers, whose verdicts are worked out by hand. Each changes at a known edge."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import recopt as ro
from recopt import delta, new, old

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.uniform(0, 10, (200, 3)), columns=[*"xyz"])
X.iloc[0], X.iloc[1] = 0.0, 10.0
SUM = LinearRegression().fit(X, X.x + 2 * X.y + X.z)
_corners = pd.DataFrame([(x, y, 0.0) for x in (5, 7) for y in (5, 7)], columns=[*"xyz"])
BOTH = DecisionTreeRegressor().fit(_corners, [0, 0, 0, 1])  # x > 6 and y > 6
LINEAR, TREE = ro.Accepts(SUM, ro.Score(at_least=20)), ro.Accepts(BOTH, ro.Score(at_least=0.5))
BOX = {"x": (1, 2), "y": (3, 4), "z": (1, 2)}  # sums from 8 to 12
L1, FIXED = ro.L1(scale=None), ro.Immutable("z")
BASE = ro.Problem(ro.AllOf(LINEAR, TREE), X, cost=L1)


def verdict(policy, rules, region, budget, cost=L1):
    problem = BASE.replace(policy=policy, rules=rules, cost=cost)
    certificate = ro.certify(problem, region, budget=budget, time_limit=600)
    for is_stuck, example in enumerate((certificate.with_recourse, certificate.without_recourse)):
        if example is not None:
            assert np.isinf(ro.solve(problem, example, budget=budget).cost[0]) == is_stuck
            own = (example[name].between(*ends) for name, ends in region.items() if name in X)
            assert all(each.all() for each in own)
    return certificate.verdict


# The policy, the rules, the cost, and the least cost of the luckiest and the unluckiest in BOX.
EDGES = {
    "sum": (LINEAR, [], L1, 4, 6),
    "maximum": (LINEAR, [FIXED], ro.LInf(scale=None), 8 / 3, 4),
    "root": (LINEAR, [FIXED], ro.L2(scale=None), 8 / 5**0.5, 12 / 5**0.5),
    "action box": (LINEAR, [ro.ActionBox("y", 0, 3)], L1, 5, 9),
    "tree": (TREE, [], L1, 6, 8),
    "steps": (TREE, [ro.Step("x", 1.5), ro.Step("y", 2.5)], L1, 7, 11),
    "round": (TREE, [ro.Round("x", 4), ro.Round("y", 3.5)], L1, 9, 11),
    "link": (
        LINEAR,
        [ro.Link("y", "x", -1), ro.Indirect("x"), FIXED, ro.Bounds("y", 0, 30)],
        L1,
        16,
        24,
    ),
    "wait": (TREE, [ro.Wait("x", "y", at_most=6)], L1, 10, 12),
    "comparison": (TREE, [new("y") <= new("z") + 3], L1, 7, 10),
    "strict": (TREE, [new("z") < new("x") - 5], L1, 6, 8),
    "of old": (TREE, [ro.Ensure(new("x") >= old("x") + 6)], L1, 8, 9),
    "if": (TREE, [ro.If(delta("x") >= 1, then=delta("z") >= 2)], L1, 8, 10),
    "one change": (
        LINEAR,
        [ro.MaxChanges(1), ro.Bounds("y", 0, 4), ro.Bounds("x", 0, 20)],
        L1,
        8,
        12,
    ),
    "ratio": (
        ro.AllOf(TREE, new("q") >= 2),
        [ro.Derived("q", new("x") / new("y")), ro.Bounds("x", 0, 20)],
        L1,
        12,
        14,
    ),
    "either": (ro.AnyOf(TREE, new("z") >= 7.5), [], L1, 5.5, 6.5),
}


@pytest.mark.parametrize("name", EDGES)
def test_the_verdict_turns_at_the_least_and_the_most_that_anyone_needs(name):
    policy, rules, cost, least, most = EDGES[name]
    below = 0.3 if name in ("if", "of old") else 0.05  # these take boxes as narrow as that
    budgets = least - below, least + 0.05, most - 0.05, most + 0.05
    found = [verdict(policy, rules, BOX, budget, cost) for budget in budgets]
    assert found == ["none", "some", "some", "all"]
