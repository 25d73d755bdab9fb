"""Feature tweaking (Tolomei et al., 2017): try the nearest point of each accepting leaf."""

import numpy as np

from recopt.backends.base import BackendResult, Task, unreadable
from recopt.backends.heuristics.base import Heuristic
from recopt.backends.heuristics.repair import repaired
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.heuristics.tweak.leaves import Leaves, Trees, tweaking_arrays
from recopt.models.structures.forest import Forest
from recopt.numerics import Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.space.nearest import nearest_in

_POINTS_BETWEEN_CLOCKS = 4_096


class FeatureTweaking(Heuristic):
    """The cheapest point that enters one tree's accepting leaf and wins the whole ensemble.

    On a single tree under per-feature rules, that is the optimum.
    """

    name = "tweak"
    chunk_rows = 64

    def obstacle(self, compiled: Compiled) -> str | None:
        if _with_trees(compiled):
            return None
        if compiled.sole is None:
            return "no model of the policy is a tree or an ensemble of trees"
        if any(isinstance(part, Forest) for part in compiled.sole.reading.parts):
            return "it takes one cut-off on one sum of trees; not a band, grades or a blend"
        return unreadable(compiled) or "the model is not a tree or an ensemble of trees"

    def run(self, task: Task) -> BackendResult:
        from recopt.backends.heuristics.tweak import kernels

        # Compile before any row's clock runs.
        trees, leaves = _arrays(task.compiled, _with_trees(task.compiled)[0], task.margin)
        none, cells = np.zeros(0, dtype=np.int64), np.zeros((0, 1), dtype=np.int64)
        no_leaves = leaves._replace(first=leaves.first[:1])
        kernels.leaf_points(no_leaves, none, none, none, none > 0, np.zeros(0), cells)
        kernels.mark_accepted(trees, cells, 0.0, 0.0, none > 0)
        return super().run(task)

    def search(self, state: HeuristicState) -> None:
        for compiled_model in _with_trees(state.compiled):
            _tweak(state, compiled_model)


def _with_trees(compiled: Compiled) -> list[CompiledModel]:
    return [
        compiled_model for compiled_model in compiled.models if compiled_model.forest is not None
    ]


def _tweak(state: HeuristicState, compiled_model: CompiledModel) -> None:
    """Under a policy, one model's reading settles nothing, so every point goes to the models."""
    forest = compiled_model.forest
    assert forest is not None
    trees, leaves = _arrays(state.compiled, compiled_model, state.task.margin)
    values, prices = _cell_tables(state, forest)
    room = np.empty((len(leaves.first), state.old.shape[1]), dtype=np.int64)
    found = []
    for r, origin in enumerate(forest.locate(state.old)):
        if state.is_late:
            break
        cells = _leaf_cells(state, forest, leaves, origin, prices[r], room)
        if state.compiled.sole is None:
            wishes = np.vstack([state.old[r], values[r][cells]])
            state.attempt(np.full(len(wishes), r), wishes, cheaper_only=True)
        else:
            found.append(_accepted(state, forest, trees, state.old[r], values[r][cells], cells))
    if found:
        state.offer(np.arange(len(found)).repeat(list(map(len, found))), np.vstack(found))


def _arrays(
    compiled: Compiled, compiled_model: CompiledModel, margin: float
) -> tuple[Trees, Leaves]:
    margin = compiled.margin_of(compiled_model.condition, margin)
    forest, threshold = compiled_model.forest, compiled_model.threshold(margin)
    assert forest is not None
    key = ("tweak", compiled_model.condition, margin)
    return compiled.cached(key, lambda: tweaking_arrays(forest, threshold))


def _cell_tables(state: HeuristicState, forest: Forest) -> tuple[Floats, Floats]:
    """Rows by cells: the nearest allowed value, and its price, which is inf if there is none."""
    values = np.full((len(state.old), forest.first_cell[-1]), np.nan)
    prices = np.full(values.shape, np.inf)
    for i in np.flatnonzero((state.low < state.high).any(axis=0)).tolist():
        cells, old = forest.cells[i], state.old[:, i, None]
        nearest = nearest_in(state.space.value_domains[i], old, cells.starts, cells.ends)
        price = state.space.cost.lower_curves[i](old, nearest)
        usable = ~np.isnan(nearest) & ~cells.forbidden[:-1] & (price <= state.task.cost_cutoff)
        own = slice(forest.first_cell[i], forest.first_cell[i + 1] - 1)
        values[:, own], prices[:, own] = nearest, np.where(usable, price, np.inf)
    at = np.arange(len(values))[:, None], forest.locate(state.old)
    values[at], prices[at] = state.old, 0.0
    return values, prices


def _leaf_cells(
    state: HeuristicState, forest: Forest, leaves: Leaves, origin: Ints, price: Floats, room: Ints
) -> Ints:
    """The distinct nearest points of the leaves that one row reaches."""
    from recopt.backends.heuristics.tweak.kernels import leaf_points

    priced = np.flatnonzero(np.isfinite(price))
    edges = np.searchsorted(priced, forest.first_cell)
    is_ordered = np.array([feature.is_ordered for feature in state.space.schema.features])
    ends = priced[edges[:-1]], priced[edges[1:] - 1]
    cells = room[: leaf_points(leaves, origin.copy(), *ends, is_ordered, price, room)]
    keys = cells @ np.random.default_rng(0).integers(2**63, size=len(origin))  # wraps around
    return cells[np.unique(keys, return_index=True)[1]]


def _accepted(
    state: HeuristicState, forest: Forest, trees: Trees, old: Floats, points: Floats, cells: Ints
) -> Floats:
    """The cheapest point that the reading accepts, and cheaper ones that it cannot judge."""
    from recopt.backends.heuristics.tweak.kernels import mark_accepted

    space, threshold = state.space, state.compiled.models[0].threshold(state.task.margin)
    if space.is_coupled or space.limits or space.requirements:
        points = _keeping_joint_rules(state, old, points)
        cells = forest.locate(points)
    cost = space.cost(old, points)
    order = np.argsort(cost, kind="stable")[: np.count_nonzero(cost <= state.task.cost_cutoff)]
    marks = np.zeros(len(order), dtype=bool)
    for start in range(0, len(order), _POINTS_BETWEEN_CLOCKS):
        part = slice(start, start + _POINTS_BETWEEN_CLOCKS)
        ends = float(threshold.reject_below), float(threshold.accept_from)
        if mark_accepted(trees, cells[order[part]], *ends, marks[part]) or state.is_late:
            break
    return points[order[marks]]


def _keeping_joint_rules(state: HeuristicState, old: Floats, points: Floats) -> Floats:
    """A follower that a leaf moves is moved by its first source, if it has no action of its own."""
    space, rows = state.space, np.broadcast_to(old, points.shape)
    for follower in reversed(space.links.sources):
        source, rate, table = space.links.into(follower)[0]
        is_by_amount = table is None and follower not in space.links.follower_tables
        if rate and is_by_amount and not space.domains[follower].acts:
            need = np.nan_to_num(points[:, follower] - old[follower]) / rate
            is_further = np.abs(need) > np.abs(points[:, source] - old[source])
            domain, goal = space.value_domains[source], old[source] + need
            goal = np.where(
                need > 0, domain.ceil(old[source], goal), domain.floor(old[source], goal)
            )
            points[:, source] = np.where(is_further & np.isfinite(goal), goal, points[:, source])
    own = np.where(points == old, 0.0, space.links.own_actions(rows, points))
    return repaired(space, rows, space.follow(rows, points, own))
