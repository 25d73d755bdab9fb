"""Limits on time and memory, held without a stopwatch: the clocks here count work."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import recopt as ro
from recopt.backends.mip import program as programs
from recopt.backends.mip.solvers import cp_sat, pulp, scip
from recopt.backends.mip.solvers.base import solve_program
from recopt.backends.threads import ThreadPool
from recopt.deadline import Deadline


class Opaque:
    """Accepts where `merit` is positive. As a clock, it takes a millisecond for each row."""

    classes_ = np.array([0, 1])

    def __init__(self, merit):
        self.merit, self.asked = merit, 0

    def decision_function(self, X):
        self.asked += len(X)
        return self.merit(np.asarray(X, dtype=float))

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)

    def as_clock(self, monkeypatch):
        self.asked = 0
        monkeypatch.setattr(ThreadPool, "now", lambda pool: self.asked / 1000)


def grid(merit, values, acting, columns=0, rules=(), cost=None):
    """A problem on whole numbers from 0, of which the first `acting` may move, and its origin."""
    X = pd.DataFrame(np.arange(values)[:, None].repeat(max(acting, columns), 1)).add_prefix("x")
    model, rules = Opaque(merit), [ro.Actionable(*X.columns[:acting]), *rules]
    return model, ro.Problem(model, X, target=1, rules=rules, cost=cost or ro.L1(scale=None)), X[:1]


def test_exactly_a_million_actions_run_and_a_cheap_answer_asks_about_few():
    model, problem, row = grid(lambda x: x @ np.arange(1, 7) - 20.5, 10, 6)
    solution = ro.solve(problem, row, backend="enumerate")[0]
    assert (solution.status, solution.cost) == ("optimal", 4)
    assert model.asked < 5_000
    with pytest.raises(ro.UnsupportedError, match="1,000,000 actions, and the cap is 999,999"):
        ro.solve(problem, row, backend=ro.backends.Enumerate(max_actions=999_999))


def test_actions_are_counted_under_all_limits_at_once():
    groups = [[0, 2, 4], [1, 3, 5], [0, 1, 2, 3]]
    rules = [ro.MaxChanges(1, among=[f"x{i}" for i in group]) for group in groups]
    _, problem, row = grid(lambda x: x[:, 0] - 99, 3, 6, rules=rules)
    points = np.array(list(itertools.product(range(3), repeat=6)))
    count = int(np.all([(points[:, g] > 0).sum(axis=1) <= 1 for g in groups], axis=0).sum())
    assert ro.solve(problem, row, backend=ro.backends.Enumerate(count))[0].status == "infeasible"
    with pytest.raises(ro.UnsupportedError, match=f"has {count} actions"):
        ro.solve(problem, row, backend=ro.backends.Enumerate(count - 1))


@pytest.mark.parametrize("cost", [ro.L1(scale=None), ro.L2(scale=None), ro.LInf(scale=None)])
@pytest.mark.parametrize("seed", range(3))
def test_bands_leave_no_action_out(cost, seed):
    """Few scattered points are accepted, and each action is asked about once at most."""
    points = np.array(list(itertools.product(range(8), repeat=5)), dtype=float)
    lucky = points[np.random.default_rng(seed).choice(len(points), 2 * seed + 1)]
    model, problem, row = grid(
        lambda x: 0.5 - np.abs(x[:, None] - lucky).sum(axis=2).min(axis=1), 8, 5, cost=cost
    )
    expected = min(
        ro.verify(problem, row, pd.DataFrame([p], columns=row.columns)).cost[0] for p in lucky
    )
    solution = ro.solve(problem, row, backend="enumerate", time_limit=600)[0]
    assert (solution.status, solution.cost) == ("optimal", pytest.approx(expected))
    assert model.asked < len(points) + 200


def test_wide_rows_are_listed_in_chunks():
    model, problem, row = grid(lambda x: x[:, 0] - 99, 7, 6, columns=100)
    tracemalloc.start()
    try:
        status = ro.solve(problem, row, backend="enumerate", time_limit=600)[0].status
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert status == "infeasible"
    assert model.asked >= 7**6 - 1
    assert peak < 7**6 * 100 * 8 / 2  # half of one copy of all the points


def without_the_quick_step(monkeypatch):
    monkeypatch.setattr("recopt.solving.finish.find_quickly", lambda task, at: None)


@pytest.mark.parametrize("limit", [0.1, 3])
def test_the_last_quick_try_fits_a_slow_model_into_its_share_of_the_time(monkeypatch, limit):
    model, problem, row = grid(lambda x: x.sum(axis=1) - 99, 7, 6)
    model.as_clock(monkeypatch)
    ro.solve(problem, row, backend="enumerate", time_limit=limit)
    assert 1000 * limit < model.asked <= 1250 * limit + 150


@pytest.mark.parametrize("limit", [0.1, 3, 20])
def test_enumerate_stops_in_time_with_a_true_bound(monkeypatch, limit):
    model, problem, row = grid(lambda x: x.sum(axis=1) - 29.5, 7, 6)
    model.as_clock(monkeypatch)
    without_the_quick_step(monkeypatch)
    solution = ro.solve(problem, row, backend="enumerate", time_limit=limit)[0]
    assert (solution.status, solution.reason) == ("unknown", "the time limit was reached")
    assert model.asked <= 1000 * limit + 100
    cheaper = (np.indices([7] * 6).sum(axis=0) < solution.lower_bound).sum()
    assert model.asked / 20 - 10 < cheaper <= model.asked


@pytest.mark.parametrize("backend", ["pulp", "ortools"])
def test_a_program_is_not_built_past_the_limit(monkeypatch, backend):
    """Each row of a program takes a millisecond."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 8))).add_prefix("x")
    model = RandomForestClassifier(20, max_depth=9, random_state=0).fit(X, X.sum(axis=1) > 0)
    problem, row = ro.Problem(model, X, target=True, cost=ro.L1()), X.loc[[X.sum(axis=1).idxmin()]]
    rows, require = [], programs.Program.require
    monkeypatch.setattr(programs.Program, "require", lambda *a, **k: rows.append(require(*a, **k)))
    monkeypatch.setattr(ThreadPool, "now", lambda pool: len(rows) / 1000)
    without_the_quick_step(monkeypatch)
    solution = ro.solve(problem, row, backend=backend, time_limit=1)[0]
    assert (solution.status, solution.reason) == ("unknown", "the time limit was reached")
    assert len(rows) == pytest.approx(1000, abs=2)


@pytest.mark.parametrize("adapter", [cp_sat, pulp, scip])
def test_handing_a_program_over_counts_against_the_limit(monkeypatch, adapter):
    program, ticks = programs.Program(), itertools.count()
    first, second = program.add_column(), program.add_column()
    for _ in range(500):
        program.require(first + second, low=1)
    monkeypatch.setattr(adapter, "Deadline", lambda seconds: Deadline(seconds, ticks.__next__))
    outcome = solve_program(adapter.solve, program, 100)
    assert (outcome.solution, outcome.bound, outcome.is_finished) == (None, -np.inf, False)
    assert next(ticks) == 101


def needle(needed):
    """Thirty real features that may rise, of which three particular ones must, nearly in full."""
    weights = np.where(np.isin(np.arange(30), [4, 11, 23]), 1.0, 0.3)
    X = pd.DataFrame(np.linspace(0, 1, 7)[:, None].repeat(30, 1)).add_prefix("x")
    model, rules = Opaque(lambda x: x @ weights - needed), [ro.Increase(*X), ro.MaxChanges(3)]
    return model, ro.Problem(model, X, target=1, rules=rules, cost=ro.L1(scale=None)), X[:1]


@pytest.mark.parametrize("seed", range(3))
def test_random_search_goes_on_until_it_finds_a_rare_action(monkeypatch, seed):
    model, problem, row = needle(2.9)
    model.as_clock(monkeypatch)
    options = {"backend": "growing_spheres", "time_limit": 60, "random_state": seed}
    solution = ro.solve(problem, row, **options)[0]
    assert (solution.status, solution.cost) == ("feasible", pytest.approx(2.9, rel=0.01))


def test_random_search_uses_each_rows_time_before_it_gives_up(monkeypatch):
    model, problem, row = needle(3.1)
    model.as_clock(monkeypatch)
    rows = pd.concat([row, row.assign(x0=1.0)], ignore_index=True)
    rows.iloc[1, :4] = 1.0
    hard, easy = ro.solve(problem, rows, backend="growing_spheres", time_limit=30)
    assert (hard.status, hard.reason) == ("unknown", "the time limit was reached")
    assert (easy.status, easy.reason) == ("feasible", None)
    assert 30_000 <= model.asked <= 45_000
    assert ro.backends.GrowingSpheres(samples=5).propose(problem, row).equals(row)


def test_random_search_ends_when_few_actions_have_all_been_tried(monkeypatch):
    model, problem, row = grid(lambda x: x[:, 0] - 99, 3, 2)
    model.as_clock(monkeypatch)
    solution = ro.solve(problem, row, backend="growing_spheres", time_limit=600)[0]
    assert (solution.status, solution.reason) == ("unknown", "no action was found")
