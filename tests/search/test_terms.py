"""Propagation, derived variables and the enclosure of a product, against every point listed."""

import numpy as np
import pytest

import recopt as ro
from recopt import new
from recopt.backends.search.kernels.trees import derived, joint, leaf_lp, terms
from tests.support.kernels import ROW, Scene, X, accepts, is_in, with_fields

pytestmark = [pytest.mark.usefixtures("plain"), pytest.mark.filterwarnings("ignore:Of the 300")]

FORMULAS = {
    "product": lambda v: v("a") * v("b") + v("c"),
    "quotient": lambda v: v("a") / (v("b") + v("c")),
    "difference": lambda v: v("a") - 2 * v("c") - v("b"),
}


def placed(scene, values):
    """The pieces of these first variables' values. Each variable is put at its position.

    A value that is out of reach gets its variable's last piece, which is always closed.
    """
    point, pieces = scene.moves.origin.copy(), scene.joint.pieces
    for f, (value, own) in enumerate(zip(values, scene.open_pieces(scene.state.box), strict=False)):
        ends = np.sort([pieces["value"][own], pieces["last"][own]], axis=0)
        holding = np.compress((ends[0] <= value) & (value <= ends[1]), own)
        point[f] = [*holding, scene.relaxation.first[f + 1] - 1][0]
        scene.joint.variables[f].position = abs(value - pieces[point[f]].value)
    return point


def is_kept(scene, within, point, f):
    piece, position = scene.joint.pieces[point[f]], scene.joint.variables[f].position
    return within.extra[point[f]] < np.inf and piece.near - 1e-9 <= position <= piece.far + 1e-9


@pytest.mark.parametrize("slope", [-2.0, -0.3, 0.0, 0.5, 3.0])
def test_a_piece_keeps_exactly_the_whole_positions_that_reach_the_need(slope):
    for need in np.arange(-20, 30, 1.5):
        piece = with_fields(np.zeros(1, joint.PIECE))[0]
        piece.near, piece.far = 2, 9
        expected = [k for k in range(2, 10) if 1.5 + slope * k >= need - 1e-12]
        if terms.keep_at_least(piece, True, 1.5, slope, need) == terms.EMPTIED:
            assert expected == []
        else:
            assert (piece.near, piece.far) == (expected[0], expected[-1])


@pytest.mark.parametrize(
    ("policy", "rules"),
    [
        (new("a") + 3 * new("b") - new("c") >= 19, []),
        (new("a") + 3 * new("b") >= 19, [new("a") - 4 * new("c") <= 1]),
    ],
)
def test_propagation_keeps_just_the_values_that_some_action_has(policy, rules):
    """Which holds for these two; elsewhere it may keep more."""
    scene = Scene(policy, rules)
    within, checked = scene.node(100.0)[1].box, scene.verified(X.to_numpy())
    actions = X[checked.accepted & checked.allowed]
    for f, name in enumerate(X):
        for value in X[name].unique():
            point = placed(scene, (ROW | {name: value}).values())
            assert is_kept(scene, within, point, f) == (value in actions[name].to_numpy())


@pytest.mark.parametrize("cost", [ro.L1(), ro.LInf() + 0.1 * ro.L1()], ids=str)
def test_the_cheapest_positions_bound_every_action_in_their_pieces(cost):
    scene = Scene(accepts("logistic"), [], cost)
    scene.node(100.0)
    checked, least = scene.verified(X.to_numpy()), {}
    for values, price in zip(
        X[checked.accepted].values, checked.cost[checked.accepted], strict=True
    ):
        point = tuple(placed(scene, values))
        least[point] = min(least.get(point, np.inf), price)
    for point, price in least.items():
        bound = leaf_lp.cheapest_positions(scene.joint, scene.goals, scene.moves, np.array(point))
        assert price - 1.1 / 14 < bound <= price + 1e-12  # a step of "a" is all that is relaxed


@pytest.mark.parametrize("name", FORMULAS)
def test_derived_variables_follow_their_formula_and_no_true_point_fails_their_rows(name):
    formula = FORMULAS[name]
    scene = Scene(new("d") >= 9, [ro.Derived("d", formula(new))])
    within, constraints, rhs = (
        scene.node(100.0)[1].box,
        scene.goals.constraints,
        scene.goals.rhs["reject_below"],
    )
    derived.enclose_products(scene.joint, constraints, within)
    given, slacks = (scene.joint, scene.goals, scene.moves.origin, scene.state.box), []
    for values, expected in zip(X.to_numpy(), formula(X.get), strict=True):
        point = placed(scene, values)
        is_allowed = is_in(scene.state.box, point[None, :3])[0] and derived.follow(
            *given, point, False
        )
        assert is_allowed == (9 <= expected < np.inf)
        if 9 <= expected < np.inf:
            assert scene.joint.variables[3].value == pytest.approx(expected)
            assert all(is_kept(scene, within, point, f) for f in range(len(point)))
            activities = [
                terms.term_activity(scene.joint, constraint, point)[0] for constraint in constraints
            ]
            slacks.append((activities - rhs)[constraints["is_implied"] & constraints["is_binding"]])
    assert np.min(slacks) == pytest.approx(0, abs=1e-9)


def test_mccormicks_rows_are_the_four_planes_through_the_corners():
    scene = Scene(new("d") >= 9, [ro.Derived("d", new("a") * new("b"))])
    within, constraints = scene.node(100.0)[1].box, scene.goals.constraints
    derived.enclose_products(scene.joint, constraints, within)
    first = next(each.constraint for each in scene.joint.definitions if each.is_enclosed)
    (a_low, a_high), (b_low, b_high) = (
        derived._value_range(scene.joint.pieces, within, f) for f in range(2)
    )
    assert (a_high, b_high) == (14, 4)
    for a, b in [(5, 2), (14, 3), (9, 4)]:
        point = placed(scene, (a, b, 1))
        derived.follow(scene.joint, scene.goals, scene.moves.origin, within, point, False)
        activities = [
            terms.term_activity(scene.joint, constraint, point)[0]
            for constraint in constraints[first:][:4]
        ]
        planes = [abs((a - A) * (b - B)) for A in (a_low, a_high) for B in (b_low, b_high)]
        assert sorted(activities) == pytest.approx(sorted(planes), abs=1e-9)
