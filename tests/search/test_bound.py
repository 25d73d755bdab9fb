"""The Lagrangian bound, against its definition and the linear program of `formulations.bound`."""

import numpy as np
import pytest

import recopt as ro
from formulations.bound import Requirement, Split, least_bound
from recopt.backends.search.kernels.trees import (
    box,
    branching,
    branching_score,
    lagrangian,
    layout,
    subgradient,
    weights,
)
from tests.support.kernels import FORESTS, Scene, accepts, is_in, with_fields

pytestmark = pytest.mark.usefixtures("plain")

COST_CUTOFF = 0.83
SCENES = FORESTS | {"table": lambda: Scene(ro.AllOf(accepts("xgboost"), accepts("logistic")))}


@pytest.fixture(params=SCENES)
def scene(request, plain):
    return SCENES[request.param]()


def stated(scene, live, variables):
    """The node as `least_bound` takes it. Of a wide piece, a line is highest at one of the ends."""
    pieces, joint = scene.open_pieces(variables.box), scene.joint
    ends = [[(p, end) for p in each for end in ("near", "far")] for each in pieces]

    def position(p, end):
        return 0.0 if joint is None else joint.pieces[p][end]

    def tree(edge, weight):
        if not (node := (at := live.edges[edge]).child):
            return at.value / weight if at.value > layout.DEAD else -np.inf
        return split(node, weight)

    def split(node, weight):
        at = live.splits[node]
        variable = live.linkings.records[at.linking].variable
        left = {end for end in ends[variable] if scene.goes_left(at.predicate, end[0])}
        return Split(variable, left, tree(2 * node, weight), tree(2 * node + 1, weight))

    constraints = []
    for t, (constraint, weight) in enumerate(
        zip(scene.goals.constraints, live.weights, strict=True)
    ):
        own = [split(each.root, weight) for each in live.trees if each.constraint == t]
        table = {
            end: (entry := joint.entries[term.offset + end[0]]).base + entry.slope * position(*end)
            for term in (joint.terms[constraint.first_term : constraint.stop_term] if joint else ())
            for end in ends[term.variable]
        }
        surplus = live.surplus[t] / weight if own else -scene.goals.rhs[t].reject_below
        constraints.append(Requirement(surplus, own, table))

    def extra(p, end):
        rate = 0.0 if joint is None else joint.rates[p, 0]
        return variables.box.extra[p] + rate * (position(p, end) - position(p, "near"))

    costs = [{end: extra(*end) for end in each} for each in ends]
    for origin, each in zip(variables.moves.origin, costs, strict=True):
        each.pop((origin, "far"), None)
        for constraint in constraints:
            constraint.table.pop((origin, "far"), None)
    among = (set(np.flatnonzero(line)) for line in variables.moves.among)
    limits = list(zip(among, variables.moves.most, strict=True))
    return constraints, costs, variables.room, [(p, "near") for p in variables.moves.origin], limits


def test_the_bound_is_its_definition_and_no_less_than_the_programs(scene):
    (live, variables), rng = scene.node(COST_CUTOFF), np.random.default_rng(0)
    constraints, costs, room, origin, limits = problem = stated(scene, live, variables)
    least = least_bound(*problem)
    for scale in (0.0, 0.1, 1.0):
        weights.reweigh(live, rng.uniform(0.2, 2, len(constraints)))
        live.linkings.multiplier[:] = scale * rng.random(len(live.linkings.multiplier))
        variables.prices[:] = scale * rng.random(len(variables.prices))
        profit = {end: -variables.prices[0] * cost for each in costs for end, cost in each.items()}

        def best(tree, profit=profit):
            sides = scene.sides_of(live, tree, variables.box)
            for side, pieces in sides.items():
                for end in (end for end in profit if end[0] in pieces):
                    profit[end] += live.linkings.multiplier[side]
            return max(
                live.edges[leaf].value - live.linkings.multiplier[paid].sum()
                for leaf, paid in scene.leaves_of(live, tree, variables.box).items()
            )

        plain, trees = variables.prices @ [room, *variables.moves.most], iter(live.trees)
        for weight, constraint in zip(live.weights, constraints, strict=True):
            plain += weight * constraint.surplus + sum(best(next(trees)) for _ in constraint.trees)
            profit |= {end: profit[end] + weight * entry for end, entry in constraint.table.items()}
        for f, each in enumerate(costs):
            fee = variables.prices[1:] @ [f in among for among, _ in limits]
            plain += max(profit[end] - fee * (end != origin[f]) for end in each)
        assert lagrangian.bound_at(live, variables, scene.goals, scene.joint) == pytest.approx(
            plain
        )
        assert plain / live.weights.sum() >= least - 1e-9


@pytest.mark.parametrize("name", ["one", "deep", "limit", "two"])
@pytest.mark.parametrize("side", [-1, 1])
def test_descent_comes_close_to_the_least_bound_and_never_passes_it(name, side):
    """The constraints are made harder, until the least bound lies just to one `side` of 0."""
    scene = SCENES[name]()
    live, variables = scene.node(0.55 if name == "deep" else COST_CUTOFF)
    least = least_bound(*stated(scene, live, variables))
    start = lagrangian.bound_at(live, variables, scene.goals, None) / live.weights.sum()
    assert start > least + 0.01
    live.surplus[:] -= live.weights * (least - side * (0.1 if side < 0 else 1e-6) * (start - least))
    bounds = [subgradient.descend(live, variables, scene.goals, None)[0] for _ in range(5)]
    assert np.sign(min(bounds)) == side


def test_the_example_in_the_docstring():
    """The two variables have the pieces 0, 1 and 3, 4. Splits 1 and 2 are the stumps."""
    trees, splits = np.zeros(2, layout.TREE), np.zeros(3, layout.SPLIT)
    edges, records = np.zeros(6, layout.EDGE), np.zeros(4, layout.LINKING)
    trees[["root", "stop_linking"]], splits["linking"] = [(1, 2), (2, 3)], range(3)
    edges["value"][[3, 5]], edges["far"][2:] = 1, [2, 1, 3, 2]
    records[["variable", "start", "stop", "chain"]][1:3] = [(0, 0, 1, 1), (1, 3, 4, 2)]
    linkings, weighed = (
        layout.LinkingConstraints(records, *np.zeros((5, 8))),
        (np.ones(1), np.array([-1.5]), np.zeros(4, int)),
    )
    live = with_fields(layout.LiveTrees(trees, splits, edges, np.zeros(3), linkings, *weighed))
    within = layout.PieceBox(np.array([0, 1, np.inf] * 2), np.array([0, 3]), np.array([2, 5]))
    moves = layout.Moves(None, None, np.array([0, 3]), None, np.empty(0))
    scratch = np.zeros(1), np.zeros(6), np.zeros(2, int), None
    variables = lagrangian.Subproblems(None, moves, within, 1.0, *scratch)
    assert lagrangian.bound_at(live, variables, None, None) == pytest.approx(0.5)
    live.linkings.multiplier[[3, 5]], variables.prices[0] = 1, 1
    assert lagrangian.bound_at(live, variables, None, None) == pytest.approx(-0.5)
    stumps = Requirement(-1.5, [Split(0, {0}, 0, 1), Split(1, {3}, 0, 1)], {})
    assert least_bound([stumps], [{0: 0, 1: 1}, {3: 0, 4: 1}], 1, [0, 3]) == pytest.approx(-0.5)


def test_weight_moves_to_the_constraint_that_falls_short_and_keeps_its_sum():
    scene = FORESTS["two"]()
    live, variables = scene.node(COST_CUTOFF)
    scales, (before, *_) = scene.goals.rhs["scale"], stated(scene, live, variables)
    scene.goals.constraints["mean_surplus"], shares = (1.0, -1.0), live.weights / scales
    weights.rebalance(live, scene.goals, None, variables.box, variables.choice, 1.0, np.empty(2))
    moved = live.weights / scales - shares
    assert moved[1] > 0 and moved[0] == pytest.approx(-moved[1])

    def leaves(tree):
        return [*leaves(tree.left), *leaves(tree.right)] if isinstance(tree, Split) else [tree]

    for old, new in zip(before, stated(scene, live, variables)[0], strict=True):
        assert new.surplus == pytest.approx(old.surplus)
        assert [*map(leaves, new.trees)] == [pytest.approx(leaves(tree)) for tree in old.trees]


@pytest.mark.parametrize("name", FORESTS)
def test_fixing_and_branching_never_lose_an_accepted_point(name):
    scene = FORESTS[name]()
    checked = scene.verified(scene.values)
    is_action = checked.accepted & checked.allowed
    cost_cutoff = 1.2 * checked.cost[is_action].min()
    (live, variables), actions = (
        scene.node(cost_cutoff),
        scene.points[is_action & (checked.cost <= cost_cutoff)],
    )
    bound, _ = subgradient.descend(live, variables, scene.goals, None)
    assert bound >= 0
    branching.fix_by_reduced_cost(live, variables, None, bound)
    later = box.copy_box(variables.box)
    branching.branch_on_split(live, variables, later)
    assert (is_in(variables.box, actions) ^ is_in(later, actions)).all()


def test_the_counts_are_the_best_paths_that_lie_wholly_on_a_side():
    scene = FORESTS["deep"]()
    live, variables = scene.node(COST_CUTOFF)
    live.linkings.multiplier[:] = (
        np.random.default_rng(0).random(len(live.linkings.multiplier)) / 20
    )
    lagrangian.bound_at(live, variables, scene.goals, None)
    subgradient._follow_best_paths(live, scene.goals, 1.0)
    counts = np.zeros(2 * (len(variables.visits) + len(variables.predicates.variable)))
    branching_score.count_paths(live, variables.box, counts)
    sides, paid = {}, []
    for tree in live.trees:
        sides |= scene.sides_of(live, tree, variables.box)
        leaves = scene.leaves_of(live, tree, variables.box)
        made = {e: live.edges[e].value - live.linkings.multiplier[leaves[e]].sum() for e in leaves}
        paid.append(leaves[max(made, key=made.get)])
    marked = live.linkings.marks.reshape(-1, 2).cumsum(axis=0).ravel()[: max(sides) + 1]
    assert sorted(np.concatenate(paid)) == list(np.flatnonzero(marked))
    for side, pieces in sides.items():
        place = (
            branching_score.left_slot(live.linkings.records[side // 2], variables.box) ^ side % 2
        )
        assert counts[place] == sum(any(sides[each] <= pieces for each in path) for path in paid)


@pytest.mark.parametrize("name", FORESTS)
def test_no_piece_is_charged_more_than_the_trees_lose_at_a_point_that_has_it(name):
    scene = FORESTS[name]()
    live, variables = scene.node(COST_CUTOFF)
    within, multiplier = variables.box, live.linkings.multiplier
    multiplier[:] = np.random.default_rng(0).random(len(multiplier)) / 20
    lagrangian.bound_at(live, variables, scene.goals, None)
    increments = np.zeros(len(within.extra))
    branching._add_losses(live, within, 100.0, within.low.copy(), within.high.copy(), increments)
    losses = increments.cumsum()
    assert losses.max() > 0.01
    for point in scene.points[is_in(within, scene.points)]:
        lost = sum(
            live.best[edge // 2] - live.edges[edge].through
            for tree in live.trees
            for edge in scene.path(tree.root, live.splits["predicate"], live.edges["child"], point)
        )
        assert losses[point].max() <= lost + 1e-9
