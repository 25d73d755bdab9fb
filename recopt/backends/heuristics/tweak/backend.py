"""Feature tweaking (Tolomei et al., 2017): try the nearest point of each accepting leaf."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recopt.backends.base import BackendResult, Task, unreadable
from recopt.backends.heuristics.base import Heuristic
from recopt.backends.heuristics.repair import ordered_features, repaired
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.heuristics.tweak.leaves import Leaves, accepting_leaves
from recopt.models.structures.forest import Forest
from recopt.numerics import Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.space.nearest import nearest_in

if TYPE_CHECKING:
    from recopt.models.structures.forest_walk import ForestArrays

_POINTS_BETWEEN_CLOCKS = 4_096


class _Ensemble(NamedTuple):
    """A forest as the kernels take it, with the values of `trees` signed so that more is better."""

    forest: Forest
    trees: ForestArrays
    leaves: Leaves
    best_from: Floats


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
        _compile_kernels(_ensemble(task.compiled, _with_trees(task.compiled)[0], task.margin))
        return super().run(task)

    def search(self, state: HeuristicState) -> None:
        for model in _with_trees(state.compiled):
            _tweak(state, _ensemble(state.compiled, model, state.task.margin))


def _with_trees(compiled: Compiled) -> list[CompiledModel]:
    return [model for model in compiled.models if model.forest is not None]


def _compile_kernels(ensemble: _Ensemble) -> None:
    """Call both kernels on nothing, so that compiling them counts against no row's time."""
    from recopt.backends.heuristics.tweak.kernels import leaf_points, mark_accepted

    no_leaves = ensemble.leaves._replace(first=ensemble.leaves.first[:1])
    no_cells = np.zeros(0, dtype=np.int64)
    no_flags = np.zeros(0, dtype=bool)
    no_points = np.zeros((0, 1), dtype=np.int64)
    leaf_points(no_leaves, no_cells, no_cells, no_cells, no_flags, np.zeros(0), no_points)
    mark_accepted(ensemble.trees, ensemble.best_from, no_points, 0.0, 0.0, no_flags)


def _tweak(state: HeuristicState, ensemble: _Ensemble) -> None:
    """Offer `state` each row's nearest points in the accepting leaves of one ensemble."""
    values, prices = _cell_tables(state, ensemble.forest)
    scratch = np.empty((len(ensemble.leaves.first), state.old.shape[1]), dtype=np.int64)
    found = []
    for row, origin in enumerate(ensemble.forest.locate(state.old)):
        if state.is_late:
            break
        cells = _leaf_cells(state, ensemble, origin, prices[row], scratch)
        points = values[row][cells]
        if state.compiled.sole is None:
            # Under a policy, one model's reading settles nothing: every point goes to the models.
            proposals = np.vstack([state.old[row], points])
            state.attempt(np.full(len(proposals), row), proposals, cheaper_only=True)
        else:
            found.append(_accepted(state, ensemble, state.old[row], points, cells))
    if found:
        owner = np.arange(len(found)).repeat([len(points) for points in found])
        state.offer(owner, np.vstack(found))


def _ensemble(compiled: Compiled, model: CompiledModel, margin: float) -> _Ensemble:
    from recopt.models.structures.forest_walk import forest_arrays

    margin = compiled.margin_of(model.condition, margin)
    threshold = model.threshold(margin)

    def build() -> _Ensemble:
        assert model.forest is not None
        trees = forest_arrays(model.forest)
        signed = trees._replace(value=threshold.sign * trees.value)
        leaves, best_from = accepting_leaves(model.forest, threshold)
        return _Ensemble(model.forest, signed, leaves, best_from)

    return compiled.cached(("tweak", model.condition, margin), build)


def _cell_tables(state: HeuristicState, forest: Forest) -> tuple[Floats, Floats]:
    """Rows by cells: the nearest allowed value, and its price, which is inf if there is none."""
    values = np.full((len(state.old), forest.first_cell[-1]), np.nan)
    prices = np.full(values.shape, np.inf)
    for i in np.flatnonzero((state.low < state.high).any(axis=0)).tolist():
        cells = forest.cells[i]
        old = state.old[:, i, None]
        nearest = nearest_in(state.space.value_domains[i], old, cells.starts, cells.ends)
        price = state.space.cost.lower_curves[i](old, nearest)
        usable = ~np.isnan(nearest) & ~cells.forbidden[:-1] & (price <= state.task.cost_cutoff)
        own = slice(forest.first_cell[i], forest.first_cell[i + 1] - 1)  # all but "missing"
        values[:, own] = nearest
        prices[:, own] = np.where(usable, price, np.inf)
    origins = np.arange(len(values))[:, None], forest.locate(state.old)
    values[origins] = state.old
    prices[origins] = 0.0
    return values, prices


def _leaf_cells(
    state: HeuristicState, ensemble: _Ensemble, origin: Ints, price: Floats, scratch: Ints
) -> Ints:
    """Points by features: the cells of one row's distinct nearest points in the leaves."""
    from recopt.backends.heuristics.tweak.kernels import leaf_points

    priced = np.flatnonzero(np.isfinite(price))
    edges = np.searchsorted(priced, ensemble.forest.first_cell)
    lowest, highest = priced[edges[:-1]], priced[edges[1:] - 1]
    is_ordered = ordered_features(state.space)
    count = leaf_points(ensemble.leaves, origin.copy(), lowest, highest, is_ordered, price, scratch)
    cells = scratch[:count]
    # Duplicates are found by a random hash, which may overflow: sorting whole lines is slower.
    hashes = cells @ np.random.default_rng(0).integers(2**63, size=len(origin))
    return cells[np.unique(hashes, return_index=True)[1]]


def _accepted(
    state: HeuristicState, ensemble: _Ensemble, old: Floats, points: Floats, cells: Ints
) -> Floats:
    """The cheapest point that the reading accepts, and cheaper ones that it leaves undecided."""
    from recopt.backends.heuristics.tweak.kernels import mark_accepted

    space = state.space
    if space.is_coupled or space.limits or space.requirements:
        points = _keeping_joint_rules(state, old, points)
        cells = ensemble.forest.locate(points)
    cost = space.cost(old, points)
    affordable = np.count_nonzero(cost <= state.task.cost_cutoff)
    order = np.argsort(cost, kind="stable")[:affordable]
    threshold = state.compiled.models[0].threshold(state.task.margin)
    marks = np.zeros(len(order), dtype=bool)
    for start in range(0, len(order), _POINTS_BETWEEN_CLOCKS):
        part = slice(start, start + _POINTS_BETWEEN_CLOCKS)
        is_found = mark_accepted(
            ensemble.trees,
            ensemble.best_from,
            cells[order[part]],
            float(threshold.reject_below),
            float(threshold.accept_from),
            marks[part],
        )
        if is_found or state.is_late:
            break
    return points[order[marks]]


def _keeping_joint_rules(state: HeuristicState, old: Floats, points: Floats) -> Floats:
    """Allowed points near those of one row's leaves. Writes to `points`.

    A leaf may move a follower that has no action of its own. Then its first source is moved far
    enough to push it there.
    """
    space = state.space
    for follower in reversed(space.followers):
        source, rate, table = space.pushes(follower)[0]
        is_by_amount = table is None and follower not in space.follower_columns
        if not rate or not is_by_amount or space.domains[follower].acts:
            continue
        needed = np.nan_to_num(points[:, follower] - old[follower]) / rate
        is_further = np.abs(needed) > np.abs(points[:, source] - old[source])
        domain = space.value_domains[source]
        goal = old[source] + needed
        goal = np.where(needed > 0, domain.ceil(old[source], goal), domain.floor(old[source], goal))
        points[:, source] = np.where(is_further & np.isfinite(goal), goal, points[:, source])
    rows = np.broadcast_to(old, points.shape)
    own = np.where(points == old, 0.0, space.own_actions(rows, points))
    return repaired(space, rows, space.follow(rows, points, own))
