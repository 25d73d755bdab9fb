"""Random policies, and random rules across features, equal brute force on every exact backend.

RECOPT_POLICIES and RECOPT_JOINT_RULES each take a range of seeds, such as 0:5000. With
RECOPT_SOLVERS_EVERY=11, only one problem in 11 also goes to a backend other than the search.
"""

import itertools
import os

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt.numerics import cost_cutoff_for
from recopt.problem.query import read_query
from tests.support.decisions import random_joint_rules, random_policy
from tests.support.models import NETWORKS
from tests.support.seeds import seeds

TIME_LIMIT = 600
EVERY = int(os.environ.get("RECOPT_SOLVERS_EVERY", "1"))
OTHERS = ["ortools", "pulp", "enumerate", "cvxpy", ro.backends.ORTools("scip")]

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def takes(backend, drawn):
    """By the manual's table of backends."""
    kinds = {type(part) for _, part in drawn.cost.parts}
    if backend == "search":
        has_network = bool({*drawn.families} & {*NETWORKS})
        if has_network and has_open_formula(drawn):
            return False
        is_l2_plus_another = ro.L2 in kinds and len(kinds) > 1
        return ro.Mahalanobis not in kinds and not (has_network and is_l2_plus_another)
    if backend == "cvxpy":
        return kinds <= {ro.L1, ro.L2, ro.LInf, ro.Mahalanobis, ro.Hinge}
    return backend != "pulp" or not kinds & {ro.L2, ro.Mahalanobis}


def has_open_formula(drawn):
    """Whether a `Derived` formula may divide by 0, or go from missing to a value."""
    query = read_query(drawn.problem.compiled, drawn.rows)
    cost_cutoff = cost_cutoff_for(drawn.budget)
    why = ro.backends.Search().row_obstacle(query.compiled, query.rows[query.refused], cost_cutoff)
    assert why is None or "q" in drawn.table.data or drawn.case.names
    return why is not None


def check(drawn, backend):
    solutions = ro.solve(
        drawn.problem, drawn.rows, backend=backend, budget=drawn.budget, time_limit=TIME_LIMIT
    )
    points = solutions.points.to_dict("records")
    for k, (solution, optimum) in enumerate(zip(solutions, drawn.optima, strict=True)):
        context = (backend, k, solution, optimum)
        if drawn.is_accepted[drawn.chosen[k]]:
            assert solution.status is ro.Status.ACCEPTED, context
        elif optimum > (1e9 if drawn.budget is None else drawn.budget + 1e-9):
            assert solution.status is ro.Status.INFEASIBLE, context
        else:
            assert solution.status is ro.Status.OPTIMAL, context
            assert solution.cost == pytest.approx(optimum, rel=1e-6, abs=1e-6), context
            assert solution.lower_bound <= optimum + 1e-8 * max(1, optimum), context
            assert drawn.cost_of(k, points[k]) == pytest.approx(solution.cost, abs=1e-8), context


def check_backends(drawn, seed):
    """The search on every problem, and the slower backends in turn."""
    if takes("search", drawn):
        check(drawn, "search")
    if seed % EVERY == 0:
        turn = OTHERS[seed // EVERY % len(OTHERS)]
        check(drawn, turn if takes(turn, drawn) else "ortools")
    elif not takes("search", drawn):
        check(drawn, "ortools")


@pytest.mark.parametrize("seed", seeds("RECOPT_POLICIES", "0:15"))
def test_a_policy_equals_brute_force(seed):
    check_backends(random_policy(seed), seed)


@pytest.mark.parametrize("seed", seeds("RECOPT_JOINT_RULES", "11:36"))
def test_joint_rules_equal_brute_force(seed):
    check_backends(random_joint_rules(seed), seed)


@pytest.mark.parametrize("groups", [*itertools.combinations(["abc", "abd", "acd", "bcd"], 3)])
def test_prices_that_cancel_exactly_prove_nothing(groups):
    """Each action uses up all three limits, so the bound is 0 but for rounding."""
    grid = pd.DataFrame(itertools.product(range(4), repeat=4), columns=list("abcd"))
    model = LogisticRegression(C=100).fit(grid, grid.sum(axis=1) >= 6)
    rules = [ro.ActionBox(name, 0, 2) for name in grid]
    rules += [ro.MaxChanges(2, among=list(group)) for group in groups]
    problem = ro.Problem(model, grid, target=True, rules=rules, cost=ro.L1(scale=None))
    [solution] = ro.solve(problem, grid[:1], backend="search")
    assert solution.status is ro.Status.OPTIMAL and solution.cost == 6
