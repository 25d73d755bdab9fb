"""The search on ReLU networks equals brute force, the literal program and the solvers.

RECOPT_NETWORKS takes a range of seeds, such as 0:1000.
"""

import math
from functools import cache
from itertools import count, product

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import recopt as ro
from formulations import relu_action
from tests.exact import test_brute_force, test_decisions
from tests.support.cases import COSTS, random_case
from tests.support.decisions import random_joint_rules, random_policy
from tests.support.models import NETWORKS
from tests.support.reals import random_problem
from tests.support.seeds import seeds

SEEDS = seeds("RECOPT_NETWORKS", "0:4")
TAKEN = [name for name in COSTS if name not in ("Mahalanobis", "root and sum")]
GRID = pd.DataFrame(product(range(30), range(20), range(4)), columns=["a", "b", "c"])

pytestmark = pytest.mark.filterwarnings(
    "ignore::recopt.RecoptWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pipeline_under_random_rules_equals_brute_force(seed):
    cost, family = TAKEN[seed % len(TAKEN)], list(NETWORKS)[seed % len(NETWORKS)]
    case = random_case(family, cost, seed, joint=seed % 2, rows=4)
    budget = min(case.optima[0], 5.0)
    assert test_brute_force.check(case, "search", None if seed % 5 else budget)
    share = np.mean(case.optima <= budget + 1e-9)
    assert ro.audit(case.problem, case.rows, budget=budget).ratio == (share, share)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("draw", [random_policy, random_joint_rules])
def test_policies_and_joint_rules_equal_brute_force(draw, seed):
    check_drawn(draw, seed)


@pytest.mark.parametrize("seed", [225, 245, 326])
def test_a_tie_on_a_strict_comparison_is_cut_off_while_a_link_moves(seed):
    check_drawn(random_joint_rules, seed)


def test_a_product_that_is_0_does_not_pass_for_a_negative_one():
    check_drawn(random_policy, 1451)


def check_drawn(draw, seed):
    tables = (0, 3, 5)  # those without a derived column
    numbers = (7 * (100 * seed + k) + tables[seed % 3] for k in count())
    drawn = (draw(number, [*NETWORKS, "logistic"]) for number in numbers)
    test_decisions.check(next(d for d in drawn if test_decisions.takes("search", d)), "search")


@pytest.mark.parametrize("seed", SEEDS)
def test_on_real_features_no_bound_is_above_the_other_backends_action(seed):
    problem, rows, budget = random_problem(4 * seed + 2, [*NETWORKS, "log1p perceptron"])
    ours = ro.solve(problem, rows, budget=budget, time_limit=5)
    theirs = ro.solve(problem, rows, backend="ortools", budget=budget, time_limit=1)
    for both in zip(ours, theirs, strict=True):
        least = np.nanmin([each.cost for each in both] + [np.inf])
        if both[0].status is ro.Status.UNKNOWN:
            is_open = both[0].stats.limit is ro.SolveLimit.OPEN_BOUND
            assert least == np.inf and (is_open or asks_one_model_twice(problem)), both
        assert all(each.lower_bound <= least + 1e-8 * max(1, least) for each in both), both
    assert (ours.lower_bound > 0).any() or problem.accepts(rows).all()  # a few draws refuse nobody


def asks_one_model_twice(problem):
    """Two targets may then share only their boundary, where rounding decides."""
    models = [id(each.model) for each in problem.policy.leaves() if isinstance(each, ro.Accepts)]
    return len(set(models)) < len(models)


@pytest.mark.parametrize("seed", SEEDS[:: max(len(SEEDS) // 100, 4)])
def test_six_whole_features_equal_the_literal_program(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-15, 16, (200, 6))
    y = X[:, 0] * X[:, 1] / 9 + X @ rng.normal(size=6) > 9
    model = MLPClassifier((8, 5), solver="lbfgs", max_iter=60, random_state=seed).fit(X, y)
    rows, box = X[~model.predict(X)][:2], (X.min(axis=0), X.max(axis=0), 1 / np.ptp(X, axis=0))
    found = ro.solve(ro.Problem(model, X, target=True, cost=ro.L1()), rows, time_limit=600)
    assert [(each.status, each.backend) for each in found] == [("optimal", "search")] * 2
    expected = [relu_action.cheapest_cost(model, x, *box) for x in rows]
    assert found.cost == pytest.approx(expected, abs=1e-6)


@cache
def on_grid(kind):
    bumps = np.sin(GRID.a / 5) + np.cos(GRID.b / 4) + GRID.c / 3
    network, y = MLPClassifier, bumps > 1.6
    if kind == "grades":
        y = pd.qcut(bumps, 3, labels=False)
    if kind == "number":
        network, y = MLPRegressor, bumps
    steps = [FunctionTransformer(np.log1p)] * (kind == "curved") + [StandardScaler()]
    last = network(hidden_layer_sizes=(10, 6), solver="lbfgs", max_iter=60, random_state=0)
    return make_pipeline(*steps, last).fit(GRID[::7], y[::7])


def listed_optima(problem, rows):
    accepted = GRID[problem.accepts(GRID)]
    checks = (ro.verify(problem, rows.iloc[k], accepted) for k in range(len(rows)))
    return [np.min(each.cost[each.allowed].to_numpy(), initial=np.inf) for each in checks]


@pytest.mark.parametrize(
    ("kind", "target", "cost"),
    [
        ("plain", True, ro.L2()),
        ("plain", True, ro.MaxPercentileShift()),
        ("plain", ro.Probability(True, at_least=0.9), ro.L1() + 0.1 * ro.L0()),
        ("curved", True, ro.TotalLogPercentileShift()),
        ("grades", 2, ro.L1()),
        ("grades", [0, 2], ro.LInf()),
        ("number", ro.Score(at_least=1.5, at_most=1.55), ro.L1()),
    ],
    ids=str,
)
def test_every_kind_of_target_equals_a_list_of_all_points(kind, target, cost):
    problem = ro.Problem(on_grid(kind), GRID, target=target, rules=[ro.Increase("b")], cost=cost)
    rows = GRID[~problem.accepts(GRID)].sample(4, random_state=0)
    found = ro.solve(problem, rows, time_limit=math.inf)
    assert {each.backend for each in found} == {"search"}
    assert set(found.status) <= {"optimal", "infeasible"}
    assert found.cost == pytest.approx(listed_optima(problem, rows), rel=1e-6)


def test_ties_under_whole_weights_are_put_to_the_model():
    model = MLPClassifier((2,), max_iter=1).fit(GRID, GRID.a > 9)
    model.coefs_ = [np.array([[1.0, 0], [1, 1], [0, -1]]), np.array([[1.0], [-2]])]
    model.intercepts_ = [np.array([-3.0, -10]), np.array([-8.0])]
    problem = ro.Problem(model, GRID, target=True, cost=ro.L1(scale=None))
    rows = GRID.query("b == 5 and c == 0 and a in (0, 6)")  # the second lies on the boundary
    found = ro.solve(problem, rows, backend="search")
    assert list(found.status) == ["optimal"] * 2
    assert list(found.cost) == listed_optima(problem, rows) == [7, 1]


def test_a_row_that_cannot_move_has_no_action():
    problem = ro.Problem(on_grid("plain"), GRID, target=True, rules=[ro.Immutable(*GRID)])
    assert ro.solve(problem, GRID[~problem.accepts(GRID)][:1])[0].status == "infeasible"


@pytest.mark.parametrize("kind", ["torch", "scikit-learn"])
def test_a_float32_network_is_proved_on_real_features(kind):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcd"], dtype="f4")
    y = X.a * X.b + X.c > 0.5
    model = MLPClassifier((8, 4), max_iter=60, learning_rate_init=0.03, random_state=0).fit(X, y)
    if kind == "torch":
        torch, layers = pytest.importorskip("torch"), []
        for weights, bias in zip(model.coefs_, model.intercepts_, strict=True):
            layers += [torch.nn.Linear(*weights.shape), torch.nn.ReLU()]
            layers[-2].load_state_dict(
                {"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)}
            )
        model = ro.TorchModel(torch.nn.Sequential(*layers[:-1]), output="logit")
    problem = ro.Problem(model, X, target=1, cost=ro.L1())
    rows = X[~problem.accepts(X)][:20]
    found = ro.solve(problem, rows)
    assert list(found.status) == ["optimal"] * 20
    assert ro.verify(problem, rows, found.points).accepted.all()


def test_a_row_that_runs_out_of_time_says_so_and_has_a_true_bound():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    model = MLPClassifier((60, 60), max_iter=1, random_state=0).fit(X, X[:, 0] > 0)
    model.coefs_ = [rng.normal(size=each.shape) / 5 for each in model.coefs_]
    corners = np.where(rng.random((2000, 20)) < 0.5, X.min(axis=0), X.max(axis=0))
    chances = model.predict_proba(corners)[:, 1]
    target = ro.Probability(True, at_least=np.quantile(chances, 0.999))
    problem = ro.Problem(model, X, target=target, cost=ro.L2())
    found = ro.solve(problem, X[:1], time_limit=0.3)[0]
    assert found.status in ("feasible", "unknown") and found.stats.limit is ro.SolveLimit.TIME
    assert found.lower_bound < ro.verify(problem, X[0], corners[[chances.argmax()]]).cost[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cost": ro.L2() + ro.L1()}, "L2 plus another cost"),
        ({"rules": [ro.Bounds("a", 0, None)]}, "open bound"),
    ],
)
def test_what_the_search_declines_goes_to_a_solver(changes, words):
    policy, changes = ro.Accepts(on_grid("plain"), True), {"cost": ro.L1()} | changes
    problem = ro.Problem(policy, GRID, **changes)
    row = GRID[~problem.accepts(GRID)][:1]
    with pytest.raises(ro.UnsupportedError, match=f"{words}.*These would do: ortools"):
        ro.solve(problem, row, backend="search")
    found = ro.solve(problem, row, time_limit=600)[0]
    assert (found.status, found.backend) == ("optimal", "ortools")
