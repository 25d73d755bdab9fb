"""The programs on policies and joint rules: against `enumerate` on grids, and by hand on reals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import recopt as ro
from recopt import new

pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = ["ortools", "pulp", "cvxpy"]
RNG = np.random.default_rng(0)
GRID = pd.DataFrame(RNG.integers(0, 7, (200, 4)), columns=list("abcd"))
RATIO = ro.Derived("q", new("a") / new("b"))


def accepts(model, good):
    return ro.Accepts(model.fit(GRID, good), True)


@pytest.fixture(scope="module")
def policies():
    trees = accepts(RandomForestClassifier(4, max_depth=3, random_state=0), GRID.a + GRID.b > 7)
    line = accepts(LogisticRegression(), GRID.c - GRID.b > 1)
    net = accepts(MLPClassifier((6,), solver="lbfgs", random_state=0), GRID.a * GRID.d > 12)
    area = ro.Derived("area", new("a") * new("c") + new("d"))
    return {
        "all": (ro.AllOf(trees, line, net), [ro.MaxChanges(3)]),
        "any": (ro.AnyOf(ro.AllOf(trees, new("c") > 4), net), [ro.Link("a", "b", -1)]),
        "negated": (ro.AllOf(ro.If(net, then=line), ro.If(trees, then=new("d") < 1), trees), []),
        "ensure": (line, [ro.Ensure(net), ro.Together("a", "b"), ro.MaxChanges(2)]),
        "no model": (ro.AllOf(new("a") > new("b") + 2, new("c") != new("d")), [ro.Round("a", 2)]),
        "quotient": (ro.AllOf(new("q") > 1.5, new("q") < 3, line), [RATIO]),
        "product": (ro.AllOf(trees, new("area") > 16), [area, ro.Wait("c", "d", at_most=3)]),
    }


@pytest.mark.parametrize("backend", PROGRAMS)
@pytest.mark.parametrize(
    "name", ["all", "any", "negated", "ensure", "no model", "quotient", "product"]
)
def test_a_policy_equals_the_listing(policies, name, backend):
    policy, rules = policies[name]
    problem = ro.Problem(policy, GRID, rules=rules, cost=ro.L1())
    rows = GRID[~problem.accepts(GRID)][:3]
    expected, found = (ro.solve(problem, rows, backend=each) for each in ("enumerate", backend))
    assert list(found.status) == list(expected.status) and "optimal" in list(found.status)
    assert found.cost == pytest.approx(expected.cost, rel=1e-6)


def test_the_vectorised_step_takes_round(policies):
    line, rules = policies["ensure"][0], [ro.Round("b", 2), ro.Round("c", 3)]
    for cost in (ro.L1(), ro.MaxPercentileShift()):
        problem = ro.Problem(line, GRID, rules=rules, cost=cost)
        rows = GRID[~problem.accepts(GRID)][:20]
        expected, found = (ro.solve(problem, rows, backend=each) for each in ("enumerate", "auto"))
        assert (found.status == "optimal").all() and found.cost == pytest.approx(expected.cost)
    assert {each.backend for each in found} == {"linear"}


def real_problem(condition, formula, low=0.5):
    data = pd.DataFrame({"x": [low, 3.3, 9.5], "y": [low, 2.7, 9.5]})
    return ro.Problem(condition, data, rules=[ro.Derived("z", formula)], cost=ro.L1(scale=None))


def test_a_product_of_reals_is_refined_until_the_proof_closes():
    problem = real_problem(new("z") >= 20, new("x") * new("y"))
    solution = ro.solve(problem, pd.DataFrame({"x": [1.5], "y": [2.5]}), backend="ortools")[0]
    assert solution.status == "optimal"
    assert solution.cost == pytest.approx(2 * 20**0.5 - 4, rel=2e-6)


@pytest.mark.parametrize("backend", PROGRAMS[:2])
@pytest.mark.parametrize(("least", "cost"), [(4, 2.125), (5000, 2.4997)])
def test_a_quotient_is_followed_toward_its_pole(backend, least, cost):
    problem = real_problem(new("z") + new("x") >= least + 1.5, new("x") / new("y"), low=0.0)
    solution = ro.solve(problem, pd.DataFrame({"x": [1.5], "y": [2.5]}), backend=backend)[0]
    assert solution.status == "optimal"
    assert solution.cost == pytest.approx(cost, rel=2e-6)


@pytest.mark.parametrize("backend", PROGRAMS)
def test_the_solvers_effort_is_reported(policies, backend):
    problem = ro.Problem(policies["all"][0], GRID, cost=ro.L1())
    found = ro.solve(problem, GRID[~problem.accepts(GRID)][:3], backend=backend)
    assert sum(each.stats.nodes for each in found) > 0 < sum(each.stats.work for each in found)
