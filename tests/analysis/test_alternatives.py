"""`alternatives` under rules that move several features at once, against a list of every point."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

NAMES = list("abcd")
GRID = pd.DataFrame(itertools.product(range(3), repeat=4), columns=NAMES)
WEIGHTS = np.array([1.0, 1.013, 1.171, 1.319])
ORIGIN = dict.fromkeys(NAMES, 0)


def test_either_feature_of_a_together_may_suffice():
    model = DecisionTreeClassifier().fit(GRID, (GRID.a == 2) | (GRID.b == 2))
    problem = ro.Problem(model, GRID, target=True, rules=[ro.Together("a", "b")], cost=ro.L1())
    first, second, last = ro.alternatives(problem, ORIGIN)
    assert {first.summary, second.summary} == {"a: 0 -> 2", "b: 0 -> 2"}
    assert last.status == "infeasible"
    assert len(ro.notice(problem, ORIGIN).options) == 2


@pytest.mark.parametrize("seed", range(8))
def test_each_is_the_cheapest_that_spares_a_feature_of_each_earlier_one(seed):
    rng = np.random.default_rng(seed)
    accepted = (rng.random(len(GRID)) < 0.25) & (GRID.gt(0).sum(axis=1) > 1)
    model = DecisionTreeClassifier().fit(GRID, accepted)
    own, is_open = GRID.copy(), accepted.copy()
    if seed % 4 == 0:
        rules = [ro.Together("a", "b", "c")]
    elif seed % 4 == 1:
        rules = [ro.Together("a", "b"), ro.Together("c", "d")]
    elif seed % 4 == 2:
        rules = [ro.Together("a", "b"), ro.Wait("c", "d", at_most=2)]
        is_open &= GRID.c == GRID.d
    else:
        rules = [ro.Together("a", "b"), ro.Link("a", "c")]
        own["c"] -= GRID.a
    cost = ro.L1(scale=None, weights=dict(zip(NAMES, WEIGHTS, strict=True)))
    problem = ro.Problem(model, GRID, target=True, rules=rules, cost=cost)
    found = ro.alternatives(problem, ORIGIN, k=12)
    for solution, point in zip(found, found.points.to_numpy(), strict=True):
        least = (GRID @ WEIGHTS).to_numpy()[is_open].min(initial=np.inf)
        assert solution.status == ("optimal" if least < np.inf else "infeasible")
        assert solution.cost == pytest.approx(least)
        if least < np.inf:
            acted = own[GRID.eq(point).all(axis=1)].iloc[0] != 0
            is_open &= (own.loc[:, acted] == 0).any(axis=1)
    assert found.status[-1] == "infeasible"


@pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")
@pytest.mark.parametrize("rules", [[], [ro.OneHot("b_0", "b_1", "b_2")]])
def test_a_group_of_dummies_is_one_feature(rules):
    X = pd.get_dummies(GRID, columns=["b"], dtype=int)
    model = DecisionTreeClassifier().fit(X, (GRID.a == 2) | (GRID.b > 0))
    problem = ro.Problem(model, X, target=True, rules=rules, cost=ro.L1())
    found = ro.alternatives(problem, X[:1])
    assert list(found.status) == ["optimal", "optimal", "infeasible"]
    assert {(a, b) for a, b in found.points[["a", "b_0"]][:2].to_numpy()} == {(2, 1), (0, 0)}
