"""One table of problems, models by rules by costs, on every exact backend that accepts them."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import recopt as ro
from tests.support.cases import COSTS, random_case
from tests.support.models import FAMILIES
from tests.support.referee import numbers_of

BACKENDS = ["auto", "search", "ortools", "pulp", "cvxpy", "enumerate", ro.backends.ORTools("scip")]
EXAMPLES = int(os.environ.get("RECOPT_EXAMPLES", "0"))


def examples(count):
    count = -(-EXAMPLES // len(FAMILIES)) or count
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=count, derandomize=True, phases=[Phase.generate], **options)


def check(case, backend, budget_share=None):
    """Hold one backend to brute force. False if it does not take the problem."""
    optimum = case.optimum
    budget = None if budget_share is None or np.isinf(optimum) else optimum * budget_share
    try:
        solutions = ro.solve(case.problem, case.row, backend=backend, budget=budget, time_limit=600)
    except ro.UnsupportedError:
        assert backend not in ("auto", "ortools")
        return False
    solution, context = solutions[0], (backend, budget, case.problem, case.row.to_dict("records"))
    if case.referee.accepts(case.row)[0]:
        assert solution.status is ro.Status.ACCEPTED
    elif np.isinf(optimum) or (budget is not None and optimum > budget + 1e-9):
        assert solution.status is ro.Status.INFEASIBLE, (solution, context)
    else:
        assert solution.status is ro.Status.OPTIMAL, (solution, optimum, context)
        assert solution.cost == pytest.approx(optimum, rel=1e-6, abs=1e-6), (solution, context)
        assert solution.lower_bound <= optimum + 1e-8 * max(1, optimum), (solution, context)
        old = {name: values[0] for name, values in numbers_of(case.row).items()}
        new = numbers_of(solutions.points)
        assert case.referee.accepts(solutions.points)[0] and case.referee.allows(old, new)[0]
        assert case.referee.charge(old, new)[0] == pytest.approx(solution.cost, abs=1e-9)
    return True


@pytest.mark.parametrize("family", FAMILIES)
@examples(12)
@given(seed=st.integers(0, 10**9))
def test_a_random_backend_equals_brute_force(family, seed):
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    cost, joint = str(rng.choice(list(COSTS))), rng.random() < 0.4
    case = random_case(family, cost, int(rng.integers(10**9)), joint)
    budget_share = [None, None, 0.9, 1.0, 1.5][rng.integers(5)]
    assert any(check(case, BACKENDS[k], budget_share) for k in rng.permutation(len(BACKENDS)))


@pytest.mark.skipif(EXAMPLES > 0, reason="the long run covers the same ground at random")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_backend_equals_brute_force_under_every_cost(family):
    for k, cost in enumerate(COSTS):
        case = random_case(family, cost, 23 * (k + 15 * FAMILIES.index(family)) + k % 2, k % 3 == 0)
        assert sum(check(case, backend) for backend in BACKENDS[1:-1]) >= 1


@pytest.mark.skipif(EXAMPLES > 0, reason="the long run is about optima")
@pytest.mark.parametrize("family", FAMILIES)
@examples(4)
@given(seed=st.integers(0, 10**9))
def test_an_audit_finds_a_witness_exactly_where_there_is_one(family, seed):
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    case = random_case(
        family, str(rng.choice(list(COSTS))), int(rng.integers(10**9)), seed % 3 == 0
    )
    optimum = case.optimum
    for backend in ("exact", "pulp" if case.problem.compiled.space.cost.is_linear else "ortools"):
        for budget in (None, 0.3, min(optimum, 5.0)):
            ratio = ro.audit(case.problem, case.row, budget=budget, backend=backend).ratio
            has_recourse = optimum < np.inf if budget is None else optimum <= budget + 1e-9
            assert ratio == (has_recourse, has_recourse), (backend, budget, case.problem)
