"""One table of problems, models by rules by costs, on every exact backend that accepts them.

RECOPT_EXAMPLES sets how many problems the random test holds to brute force.
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import recopt as ro
from tests.support.cases import COSTS, random_case
from tests.support.models import FAMILIES, NETWORKS, TREES
from tests.support.referee import numbers_of, records

BACKENDS = ["auto", "search", "ortools", "pulp", "cvxpy", "enumerate", ro.backends.ORTools("scip")]
EXAMPLES = int(os.environ.get("RECOPT_EXAMPLES", "0"))
ROWS = 2


def examples(count):
    count = -(-EXAMPLES // len(FAMILIES)) or count
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=count, derandomize=True, phases=[Phase.generate], **options)


def takes(backend, case):
    """By the manual's table of backends."""
    kinds = {type(part) for _, part in case.problem.cost.parts}
    if backend == "search":
        is_root_in_a_sum = ro.L2 in kinds and len(kinds) > 1
        return ro.Mahalanobis not in kinds and not (case.family in NETWORKS and is_root_in_a_sum)
    if backend == "pulp":
        return not kinds & {ro.L2, ro.Mahalanobis}
    if backend == "cvxpy":
        return kinds <= {ro.L1, ro.L2, ro.LInf, ro.Mahalanobis, ro.Hinge}
    if backend == "enumerate":
        return any(isinstance(rule, ro.Step) and rule.name == "r" for rule in case.problem.rules)
    return True


def check(case, backend, budget=None):
    """Hold one backend to brute force. False if it declines, which the manual must allow."""
    try:
        solutions = ro.solve(
            case.problem, case.rows, backend=backend, budget=budget, time_limit=600
        )
    except ro.UnsupportedError as error:
        assert not takes(backend, case), error
        return False
    referee, points = case.referee, solutions.points
    olds, news = records(numbers_of(case.rows)), numbers_of(points)
    was_accepted, is_accepted = referee.accepts(case.rows), referee.accepts(points)
    for r, (solution, optimum) in enumerate(zip(solutions, case.optima, strict=True)):
        context = (solution, optimum, backend, budget, case.problem, olds[r])
        if was_accepted[r]:
            assert solution.status is ro.Status.ACCEPTED, context
        elif np.isinf(optimum) or (budget is not None and optimum > budget + 1e-9):
            assert solution.status is ro.Status.INFEASIBLE, context
        else:
            assert solution.status is ro.Status.OPTIMAL, context
            assert solution.cost == pytest.approx(optimum, rel=1e-6, abs=1e-6), context
            assert solution.lower_bound <= optimum + 1e-8 * max(1, optimum), context
            new = {name: values[[r]] for name, values in news.items()}
            assert is_accepted[r] and referee.allows(olds[r], new)[0], context
            assert referee.charge(olds[r], new)[0] == pytest.approx(solution.cost, abs=1e-9)
    return True


def draw(family, seed, rows=ROWS):
    """A problem, a budget, and the backends in the order in which to try them."""
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    cost, joint = str(rng.choice(list(COSTS))), rng.random() < 0.4
    case = random_case(family, cost, int(rng.integers(10**9)), joint, rows)
    # A budget that equals some row's optimum is the hardest kind.
    budget = min(case.optima[0], 5.0) * rng.choice([1.0, 1.5]) if rng.random() < 0.4 else None
    return case, budget, [BACKENDS[k] for k in rng.permutation(len(BACKENDS))]


def check_at_random(family, seed, rows=ROWS):
    case, budget, backends = draw(family, seed, rows)
    assert any(check(case, backend, budget) for backend in backends)


@pytest.mark.parametrize("family", FAMILIES)
@examples(4)
@given(seed=st.integers(0, 10**9))
def test_a_random_backend_equals_brute_force(family, seed):
    check_at_random(family, seed)


def test_a_free_action_is_proved_beside_a_step_to_the_neighbour_of_zero():
    case, _, _ = draw("xgboost", 549882, ROWS)
    assert list(case.optima) == [0, 0]
    assert check(case, "ortools")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_backend_equals_brute_force_under_every_cost(family):
    place = FAMILIES.index(family)
    for k, cost in enumerate(COSTS):
        if family not in TREES and (k + place) % 4:
            continue  # the slower families share the costs among them
        case = random_case(family, cost, 23 * (k + 15 * place) + place, k % 3 == 0)
        assert sum(check(case, backend) for backend in BACKENDS[1:-1]) >= 1


@pytest.mark.parametrize("family", FAMILIES)
@examples(2)
@given(seed=st.integers(0, 10**9))
def test_an_audit_finds_a_witness_exactly_where_there_is_one(family, seed):
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    cost = str(rng.choice(list(COSTS)))
    case = random_case(family, cost, int(rng.integers(10**9)), seed % 3 == 0, ROWS)
    for backend in ("exact", "pulp" if case.problem.compiled.space.cost.is_linear else "ortools"):
        for budget in (None, min(case.optima[0], 5.0)):
            share = np.mean(case.optima <= (1e9 if budget is None else budget + 1e-9))
            ratio = ro.audit(case.problem, case.rows, budget=budget, backend=backend).ratio
            assert ratio == (share, share), (backend, budget, case.problem)
