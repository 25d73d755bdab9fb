"""Each kernel against a plain twin, on forests small enough to list every point."""

import itertools
from functools import cache

import numba
import numpy as np
import pytest

from recopt.backends.search import tables
from recopt.backends.search.kernels import (
    descent,
    divide,
    domain,
    dual,
    local,
    pricing,
    prune,
    walk,
)
from recopt.backends.search.kernels.layout import CONDITION, DEAD, Domain
from recopt.space.reach import reach
from tests.support.cases import random_case


@cache
def call(kernel):
    """Kernels have no entry from Python, so compile one that has."""
    return numba.njit(kernel.py_func, error_model="numpy")


class Scene:
    """One row of a random problem, with every allowed point, its cost and its gain."""

    def __init__(self, family, cost, seed):
        case = random_case(family, cost, seed, joint=False)
        query = case.problem.compiled.query(case.rows)
        space, self.forest = query.compiled.space, query.compiled.members[0].forest
        self.model, self.whole = tables.model_arrays(self.forest, 1.0)
        made = tables.cell_tables(space, self.forest, query.rows, *reach(space, query.rows))
        self.row = made.rows._replace(charges=made.rows.charges[0], origin=made.rows.origin[0])
        self.is_open = np.isfinite(self.row.charges).all(axis=1)
        spans = itertools.pairwise(self.forest.first_cell)
        self.points = np.array(
            list(itertools.product(*(a + np.flatnonzero(self.is_open[a:b]) for a, b in spans)))
        )
        values = made.values[0][self.points]
        self.costs, self.allowed = (
            space.cost(query.rows[0], values),
            space.allows(query.rows[0], values),
        )
        self.gains = self.gain(self.points)
        self.ceiling = float(np.quantile(self.costs, 0.4)) + 1e-9
        self.within = self.allowed & (self.costs <= self.ceiling)

    def gain(self, points):
        return self.forest.offset + self.forest.value[self.forest.leaves(points)].sum(axis=1)

    def domain(self):
        ends = self.forest.first_cell
        return Domain(np.where(self.is_open, 0.0, np.inf), ends[:-1].copy(), ends[1:].copy())

    def node(self):
        cells, nearest = self.domain(), self.row.origin.copy()
        room = call(domain.narrow)(self.row, cells, self.ceiling, nearest)
        sides, conditions = tables.scratch_arrays(self.model)[0], self.model.conditions
        live = call(prune.prune)(conditions, self.whole, cells, room, np.inf, sides)
        prices, (takings, visits) = (
            np.zeros(1 + len(self.row.most)),
            np.zeros((2, len(self.is_open))),
        )
        return live, dual.Market(
            conditions, self.row, cells, room, prices, takings, nearest, visits
        )

    def edges(self, live, point):
        """The edges that a point takes in each tree of a pruned forest."""
        for node in live.roots:
            while node:
                test = live.splits[node, CONDITION]
                edge = 2 * node + int(
                    not self.forest.goes_left(test, point[self.forest.feature[test]])
                )
                yield edge
                node = live.child[edge]


@pytest.fixture(
    scope="module",
    params=[
        ("xgboost", "L1", 1),
        ("forest", "two maxima", 24),
        ("lightgbm", "hinge", 47),
        ("extra", "root and sum", 5),
        ("histogram", "L1", 10),
    ],
)
def scene(request):
    return Scene(*request.param)


def is_in(cells, points):
    return np.isfinite(cells.extra[points]).all(axis=1)


def test_costs_and_limits_are_those_of_the_space(scene):
    assert [call(pricing.cost_of)(scene.row, p) for p in scene.points] == pytest.approx(scene.costs)
    assert [call(pricing.is_within)(scene.row, p, scene.ceiling) for p in scene.points] == list(
        scene.within
    )


def test_a_sweep_equals_moving_each_feature_in_turn(scene):
    point, change = scene.points[len(scene.points) // 2], np.empty(len(scene.is_open))
    call(walk.sweep)(
        scene.model, scene.domain(), point, change, tables.scratch_arrays(scene.model)[1]
    )
    owners = np.searchsorted(scene.forest.first_cell, np.arange(len(change)), side="right") - 1
    moved = np.where(
        np.arange(len(point)) == owners[:, None], np.arange(len(change))[:, None], point
    )
    here = call(walk.gain_of)(scene.model, point, np.empty(len(scene.model.roots), np.int64))
    assert here + change == pytest.approx(scene.gain(moved))


def test_a_retreat_is_the_largest_saving_that_the_spare_gain_allows(scene):
    point, row = scene.points[np.argmax(scene.costs)], scene.row
    change = -np.random.default_rng(0).random(len(scene.is_open))
    f, cell = call(local._best_retreat)(row, scene.domain(), point, change, 0.8)
    savings = [
        parts.sum()
        for g, (a, b) in enumerate(itertools.pairwise(scene.forest.first_cell))
        for c in range(a, b)
        if ((parts := row.charges[point[g]] - row.charges[c]) >= 0).all() and change[c] >= -0.8
    ]
    assert (row.charges[point[f]] - row.charges[cell]).sum() == pytest.approx(max(savings))


def test_narrowing_keeps_exactly_the_cells_of_affordable_points(scene):
    cells = scene.node()[1].domain
    assert set(np.flatnonzero(np.isfinite(cells.extra))) == set(
        scene.points[scene.costs <= scene.ceiling].flat
    )


def test_a_pruned_forest_scores_affordable_points_as_the_whole_one(scene):
    live, _ = scene.node()
    for point, gain in zip(scene.points[scene.within], scene.gains[scene.within], strict=True):
        leaves = [live.value[edge] for edge in scene.edges(live, point) if live.child[edge] == 0]
        assert min(leaves, default=0) > DEAD and live.constant + sum(leaves) == pytest.approx(gain)


def test_the_bound_is_its_definition_at_any_tolls(scene):
    live, market = scene.node()
    rng, extra, row = np.random.default_rng(0), market.domain.extra, scene.row
    live.toll[:], market.prices[:] = rng.random(len(live.toll)), rng.random(len(market.prices))

    def best(node):
        edges = (2 * node, 2 * node + 1)
        return max(live.value[e] - live.toll[e] + best(live.child[e]) for e in edges) if node else 0

    def takings(point):
        tests = live.splits[1 : len(live.best), CONDITION].astype(np.int64)
        right = ~scene.forest.goes_left(tests, point[scene.forest.feature[tests]])
        unused = [
            market.room - extra[point].sum(),
            *(row.most - (row.among & (point != row.origin)).sum(1)),
        ]
        return live.toll[2 * np.arange(1, len(live.best)) + right].sum() + market.prices @ unused

    plain = live.constant + sum(map(best, live.roots))
    plain += max(map(takings, scene.points[is_in(market.domain, scene.points)]))
    assert call(dual.bound_at)(live, market) == pytest.approx(plain)


def test_descent_and_division_never_lose_an_accepted_point(scene):
    live, market = scene.node()
    gains, points = scene.gains[scene.within], scene.points[scene.within]
    floor, start = np.quantile(gains, 0.9), call(dual.bound_at)(live, market)
    bound, _ = call(descent.descend)(live, market, floor)
    assert gains.max() - 1e-9 <= bound <= start
    call(divide.close_losers)(live, market, bound - floor + 1e-9)
    later = Domain(*(part.copy() for part in market.domain))
    if call(divide.divide)(live, market, later):
        accepted = points[gains >= floor]
        assert (is_in(market.domain, accepted) ^ is_in(later, accepted)).all()
