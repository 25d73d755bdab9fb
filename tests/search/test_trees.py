"""The kernels that price points and walk trees, each against a plain twin."""

import numpy as np
import pytest

from recopt.backends.search.kernels.common import REJECTED
from recopt.backends.search.kernels.trees import box, evaluate, local_search, pricing, verdicts
from recopt.backends.search.kernels.trees.layout import DEAD
from tests.support.kernels import FORESTS, is_in

COST_CUTOFF = 0.9


@pytest.fixture(params=FORESTS)
def scene(request, plain):
    return FORESTS[request.param]()


def test_costs_limits_and_verdicts_are_those_of_verify(scene):
    expected = scene.verified(scene.values).itertuples()
    for point, line in zip(scene.points, expected, strict=True):
        assert pricing.cost_of(scene.moves, None, point) == pytest.approx(line.cost)
        is_within = line.allowed and line.cost <= COST_CUTOFF + 1e-9
        assert pricing.is_within(scene.moves, None, point, COST_CUTOFF + 1e-9) == is_within
        accepted = verdicts.is_accepted(scene.state, None, point)
        assert accepted == line.accepted == (scene.goals.constraints["verdict"] != REJECTED).all()


def test_a_sweep_equals_moving_each_variable_in_turn(scene):
    state = scene.state._replace(movable=scene.state.box)
    point = scene.points[len(scene.points) // 2]
    for t, constraint in enumerate(scene.goals.constraints):
        evaluate.sweep(state, scene.whole, t, point)
        here = evaluate.tree_activity(scene.trees, constraint, point, state.leaves)
        for f, pieces in enumerate(scene.open_pieces(state.box)):
            moved = [scene.activity(t, [*point[:f], piece, *point[f + 1 :]]) for piece in pieces]
            assert here + state.change[pieces] == pytest.approx(moved)


def test_the_best_saving_move_saves_most_without_adding_violation(scene):
    point, charges, within = scene.points[-1], scene.moves.charges, scene.state.box
    decrease = np.random.default_rng(0).choice([-1.0, 0.0], len(charges))
    savings = [
        parts.sum()
        for f, pieces in enumerate(scene.open_pieces(within))
        for piece in pieces
        if ((parts := charges[point[f]] - charges[piece]) >= 0).all() and decrease[piece] == 0
    ]
    f, piece = local_search._best_saving_move(scene.moves, within, point, decrease)
    assert (charges[point[f]] - charges[piece]).sum() == pytest.approx(max(savings))


def test_narrowing_keeps_exactly_the_pieces_of_affordable_points(scene):
    within, costs = scene.state.box, scene.verified(scene.values).cost
    box.narrow(scene.moves, None, within, 0.41, scene.moves.origin.copy())
    assert {*np.flatnonzero(np.isfinite(within.extra))} == {*scene.points[costs <= 0.41].flat}


def test_pruned_trees_score_affordable_points_as_the_whole_ones_do(scene):
    (live, variables), costs = scene.node(0.61), scene.verified(scene.values).cost
    points = scene.points[costs <= 0.61]
    assert is_in(variables.box, points).all() and len(live.best) < len(scene.whole.best)
    for point in points:
        surplus = live.surplus.copy()
        for tree in live.trees:
            leaf = scene.path(tree.root, live.splits["predicate"], live.edges["child"], point)[-1]
            assert live.edges[leaf].value > DEAD
            surplus[tree.constraint] += live.edges[leaf].value
        activities = np.array([scene.activity(t, point) for t in range(len(surplus))])
        expected = live.weights * (activities - scene.goals.rhs["reject_below"])
        is_open = scene.goals.constraints["is_leading"]  # the others have passed
        assert surplus[is_open] == pytest.approx(expected[is_open], abs=1e-9)
        assert (expected[~is_open] >= 0).all()
        assert evaluate.may_pass(scene.state, live, point) == (expected >= 0).all()


def test_equal_leaves_merge(plain):
    live, _ = FORESTS["deep"]().node(0.61)
    left, right = live.edges[2 : 2 * len(live.best)].reshape(-1, 2).T
    are_leaves = left["is_exact"] & right["is_exact"]
    assert are_leaves.any() and (left["value"] != right["value"])[are_leaves].all()


def test_scattered_points_are_affordable_and_differ(scene):
    points = np.tile(scene.moves.origin, (20, 1))
    for seed, point in enumerate(points):
        local_search.scatter(scene.state, None, point, COST_CUTOFF, seed)
    checked = scene.verified(scene.relaxation.value[0][points])
    assert checked.allowed.all() and (checked.cost <= COST_CUTOFF + 1e-9).all()
    assert len(np.unique(points, axis=0)) > 10


def test_a_first_feasible_walk_ends_at_an_action_with_no_needless_change(scene):
    state, origin = scene.state._replace(first_feasible=True), scene.moves.origin
    assert local_search.walk(state, None, scene.whole, origin.copy(), 10.0, 1000.0, -1)
    undone = np.where(np.eye(len(origin), dtype=bool), origin, state.best)[state.best != origin]
    checked = scene.verified(scene.relaxation.value[0][np.vstack([state.best, undone])])
    assert checked.accepted.tolist() == [True] + [False] * len(undone)
