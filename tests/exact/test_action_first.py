"""A row that local search can help has an action, however little its backend gets done."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import recopt as ro
from recopt.backends.base import TIME_LIMIT, BackendResult
from recopt.backends.heuristics.base import unlimited_task
from recopt.problem.query import read_query
from recopt.solving.quick import find_quickly

RULES = [ro.Immutable("x0"), ro.Increase("x1"), ro.MaxChanges(3)]


@pytest.fixture(scope="module")
def refused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 6))).add_prefix("x")
    model = GradientBoostingClassifier(n_estimators=40, random_state=0).fit(X, X.sum(axis=1) > 0)
    problem = ro.Problem(model, X, target=True, rules=RULES, cost=ro.L1())
    return problem, X[~problem.accepts(X)][:4]


def stall(monkeypatch, backend):
    """Make a backend run out of time with nothing. Returns which rows had an action before."""
    had_action = []

    def run(self, task):
        had_action.extend(task.known.found)
        result = BackendResult.blank(task.rows)
        result.reason[:] = TIME_LIMIT
        return result

    monkeypatch.setattr(backend, "run", run)
    return had_action


@pytest.mark.parametrize(
    "backend, is_first",
    [(ro.backends.ORTools, True), (ro.backends.PuLP, True), (ro.backends.Search, False)],
)
def test_a_backend_that_finds_nothing_leaves_an_action_and_no_bound(
    monkeypatch, refused, backend, is_first
):
    problem, rows = refused
    optimum = ro.solve(problem, rows).cost
    had_action = stall(monkeypatch, backend)
    found = ro.solve(problem, rows, backend=backend(), time_limit=600)
    assert had_action == [is_first] * len(rows)
    for solution, least in zip(found, optimum, strict=True):
        assert (solution.status, solution.lower_bound) == ("feasible", 0)
        assert (solution.backend, solution.stats.limit) == (backend.name, ro.SolveLimit.TIME)
        assert least - 1e-9 <= solution.cost <= 1.5 * least
    assert ro.verify(problem, rows, found.points)[["allowed", "accepted"]].all(axis=None)


def test_a_dear_action_from_a_backend_that_ran_out_of_time_is_improved(monkeypatch, refused):
    problem, rows = refused
    optimum = ro.solve(problem, rows).cost
    dear = ro.solve(problem, rows, margin=0.3)

    def run(self, task):
        result = BackendResult.blank(task.rows)
        result.points[:], result.found[:], result.reason[:] = dear.points, True, TIME_LIMIT
        return result

    monkeypatch.setattr(ro.backends.Search, "run", run)
    monkeypatch.setattr("recopt.solving.finish.polish", lambda task: None)
    cost = ro.solve(problem, rows, time_limit=600).cost
    assert np.all(optimum - 1e-9 <= cost) and np.all(cost < dear.cost)


def test_the_quick_step_keeps_to_the_budget(monkeypatch, refused):
    problem, rows = refused
    budget = 0.99 * min(ro.solve(problem, rows).cost)
    stall(monkeypatch, ro.backends.ORTools)
    assert set(ro.solve(problem, rows, backend="ortools", budget=budget).status) == {"unknown"}


def test_a_quick_action_does_not_depend_on_the_other_rows(refused):
    problem, rows = refused
    query = read_query(problem.compiled, rows)

    def points(at):
        task = unlimited_task(problem, query, np.array(at))
        find_quickly(task, np.arange(len(at)))
        return task.known.points

    assert np.array_equal(points([0, 1, 2, 3])[2], points([2])[0])


def test_a_search_that_succeeds_takes_no_quick_step(monkeypatch, refused):
    monkeypatch.delattr("recopt.solving.finish.find_quickly")
    assert set(ro.solve(*refused).status) == {"optimal"}
