"""Trees beside a network, and `Derived` under one, equal brute force in the search.

RECOPT_MIXED takes a range of seeds, such as 0:300.
"""

from functools import cache
from itertools import count, product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import recopt as ro
from recopt.backends.search.mixed import engines
from recopt.backends.search.mixed.estimates import NetworkEstimator
from tests.exact import test_decisions
from tests.support.decisions import random_joint_rules, random_policy
from tests.support.models import NETWORKS, TREES
from tests.support.seeds import seeds

SEEDS = seeds("RECOPT_MIXED", "0:4")
GRID = pd.DataFrame(product(range(30), range(20), range(8)), columns=["a", "b", "c"])
GRID["ratio"] = GRID.a / (GRID.b + 1)
PLAIN = ["a", "b", "c"]
RATIO = ro.Derived("ratio", ro.new("a") / (ro.new("b") + 1))
COSTS = [
    (ro.L1(scale=None), lambda moves: moves.sum(axis=1)),
    (ro.L2(scale=None), lambda moves: np.sqrt((moves**2).sum(axis=1))),
    (ro.LInf(scale=None), lambda moves: moves.max(axis=1)),
]

pytestmark = pytest.mark.filterwarnings(
    "ignore::recopt.RecoptWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)


@cache
def models(seed, has_ratio):
    """A network and trees that pull in different directions, so that both bind."""
    rng = np.random.default_rng(seed)
    X = (GRID if has_ratio else GRID[PLAIN]).sample(200, random_state=seed)
    by_network = X.a / 30 + np.sin(X.b / 3) / 3 + X.c / 16 + rng.normal(0, 0.1, len(X))
    by_trees = X.b / 20 + np.cos(X.a / 4) / 3 - X.c / 16 + rng.normal(0, 0.1, len(X))
    steps = [FunctionTransformer(np.log1p)] if seed % 4 == 3 else []
    perceptron = MLPClassifier((8, 5), solver="lbfgs", max_iter=60, random_state=seed)
    network = make_pipeline(*steps, StandardScaler(), perceptron)
    kind = RandomForestClassifier if seed % 2 else GradientBoostingClassifier
    trees = kind(n_estimators=8, max_depth=3, random_state=seed)
    network.fit(X, by_network > by_network.quantile(0.65))
    trees.fit(X, by_trees > by_trees.quantile(0.65))
    return network, trees


def policies(network, trees, X):
    """By name, a policy and where it accepts."""
    first, second = ro.Accepts(network, True), ro.Accepts(trees, True)
    by_network, by_trees = network.predict(X), trees.predict(X)
    by_segment = ro.AllOf(ro.If(ro.new("c") >= 4, first), ro.If(ro.new("c") < 4, second))
    return {
        "all": (ro.AllOf(first, second), by_network & by_trees),
        "any": (ro.AnyOf(first, second), by_network | by_trees),
        "if": (by_segment, np.where(X.c >= 4, by_network, by_trees)),
        "network": (first, by_network),
    }


def check_on_grid(seed, name, has_ratio):
    X = GRID if has_ratio else GRID[PLAIN]
    policy, is_accepted = policies(*models(seed, has_ratio), X)[name]
    cost, charge = COSTS[seed % len(COSTS)]
    rules = [ro.Increase("b"), ro.MaxChanges(2, among=PLAIN), *[RATIO] * has_ratio]
    problem = ro.Problem(policy, X, rules=rules, cost=cost)
    rows = X[~is_accepted].sample(4, random_state=seed)
    optima = []
    for row in rows[PLAIN].to_numpy():
        moves = X[PLAIN].to_numpy()[is_accepted] - row
        is_allowed = (moves[:, 1] >= 0) & ((moves != 0).sum(axis=1) <= 2)
        optima.append(np.min(charge(np.abs(moves[is_allowed]) * 1.0), initial=np.inf))

    for found, optimum in zip(ro.solve(problem, rows, time_limit=600), optima, strict=True):
        assert found.backend == "search"
        if np.isinf(optimum):
            assert found.status is ro.Status.INFEASIBLE
        else:
            assert found.status is ro.Status.OPTIMAL
            assert found.cost == pytest.approx(optimum) and found.lower_bound <= optimum
    budget = min(np.median(optima), 20.0)
    share = np.mean(np.array(optima) <= budget + 1e-9)
    assert ro.audit(problem, rows, budget=budget, time_limit=600).ratio == (share, share)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["all", "any", "if"])
def test_trees_beside_a_network_equal_brute_force(name, seed):
    check_on_grid(seed, name, has_ratio=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_ratio_under_a_network_equals_brute_force(seed):
    check_on_grid(seed, "all" if seed % 2 else "network", has_ratio=True)


def test_boxes_that_a_quick_try_leaves_open_are_finished_later(monkeypatch):
    monkeypatch.setattr(engines, "_WORK_OF_A_TRY", 0.0)
    check_on_grid(0, "all", has_ratio=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_over_estimate_is_above_the_network_throughout_its_box(seed, monkeypatch):
    network, trees = models(seed, False)
    X = GRID[PLAIN]
    policy, is_accepted = policies(network, trees, X)["all"]
    probability = network.predict_proba(X)[:, 1]
    with np.errstate(divide="ignore"):
        score = np.minimum(np.log(probability) - np.log1p(-probability), 15.0)  # saturates beyond
    solve_trees, estimate = engines.RowEngines.solve_trees, NetworkEstimator.estimate
    asked, margins = {}, []

    def noting(self, box, dropped, cost_cutoff, *rest, **options):
        asked.update(records=self.pieces.records, cost_cutoff=cost_cutoff)
        asked["old"] = self.shared.relaxation.old[self.row]
        return solve_trees(self, box, dropped, cost_cutoff, *rest, **options)

    def checking(self, box, *reference):
        found = estimate(self, box, *reference)
        heights = np.full((len(PLAIN), 30), np.nan)  # by feature and value
        for k, piece in enumerate(asked["records"][box.pieces]):
            steps = np.arange(int(box.length[k]) + 1)
            values = (piece["value"] + np.sign(piece["last"] - piece["value"]) * steps).astype(int)
            near, far = found.table[:, k, 0]
            heights[box.variable[k], values] = near + (far - near) * steps / max(box.length[k], 1)
        above = found.constant[0] + heights[np.arange(len(PLAIN)), X.to_numpy()].sum(axis=1)
        is_affordable = np.abs(X.to_numpy() - asked["old"]).sum(axis=1) <= asked["cost_cutoff"]
        margins.append(np.nanmin((above - score)[is_affordable]))
        return found

    monkeypatch.setattr(engines.RowEngines, "solve_trees", noting)
    monkeypatch.setattr(NetworkEstimator, "estimate", checking)
    problem = ro.Problem(policy, X, cost=ro.L1(scale=None))
    ro.solve(problem, X[~is_accepted].sample(3, random_state=seed), backend="search", n_jobs=1)
    assert min(margins) >= -1e-6


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_real_product_under_a_network_is_no_dearer_than_any_point_of_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 5, (200, 2)), columns=["a", "b"])
    X["p"] = X.a * X.b
    perceptron = MLPClassifier((6,), solver="lbfgs", max_iter=40, random_state=seed)
    network = make_pipeline(StandardScaler(), perceptron).fit(X, X.p + X.a > 14)
    rules = [ro.Derived("p", ro.new("a") * ro.new("b"))]
    problem = ro.Problem(network, X, target=True, rules=rules, cost=ro.L1(scale=None))
    axes = [np.linspace(X[name].min(), X[name].max(), 150) for name in "ab"]
    fine = pd.DataFrame(product(*axes), columns=["a", "b"]).assign(p=lambda t: t.a * t.b)
    accepted = fine[network.predict(fine)].to_numpy()[:, :2]
    rows = X[~network.predict(X)][:1]
    solutions = ro.solve(problem, rows, backend="search", time_limit=60)
    for found, row in zip(solutions, rows.to_numpy(), strict=True):
        assert found.status is ro.Status.OPTIMAL
        assert found.cost <= np.abs(accepted - row[:2]).sum(axis=1).min() + 1e-6


@pytest.mark.parametrize("seed", seeds("RECOPT_MIXED", "4:6"))
@pytest.mark.parametrize("draw", [random_policy, random_joint_rules])
def test_drawn_policies_and_rules_equal_brute_force(draw, seed):
    def is_mixed(drawn):
        families = {*drawn.families}
        is_derived = "q" in drawn.table.data or bool(drawn.case.names)
        return families & {*NETWORKS} and (is_derived or families & {*TREES})

    drawn = (draw(100 * seed + k, [*NETWORKS, "boosting"]) for k in count())
    chosen = next(d for d in drawn if is_mixed(d) and test_decisions.takes("search", d))
    test_decisions.check(chosen, "search")
