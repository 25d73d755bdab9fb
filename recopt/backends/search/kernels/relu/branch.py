"""Depth-first branch and bound under one cost cutoff. Each node starts from its parent's basis."""

import math
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import NO, NONE, YES
from recopt.backends.search.kernels.relu.branching import (
    NO_SPLIT,
    RangeSplit,
    choose_split,
    round_optimum,
    split_beside,
)
from recopt.backends.search.kernels.relu.climb import climb
from recopt.backends.search.kernels.relu.cuts import minimise
from recopt.backends.search.kernels.relu.hulls import tighten_units
from recopt.backends.search.kernels.relu.layout import (
    FORM,
    VALUES,
    LinearRelaxation,
    NetworkIncumbent,
    NetworkRow,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.local_search import offer
from recopt.backends.search.kernels.relu.points import (
    cutoff_to_improve,
    moves_a_real,
    refusing_no_good,
)
from recopt.backends.search.kernels.relu.relax import relax
from recopt.backends.search.kernels.relu.segments import open_segments
from recopt.backends.search.kernels.relu.simplex import copy_basis, restart
from recopt.backends.search.kernels.relu.tighten import propagate, reduced_cost_fixing
from recopt.compiling import lean_kernel
from recopt.tolerances import LEAST_PARABOLA_TOLERANCE

# How a search ends: every node is done; an action is cheap enough; or it ran out of time or nodes.
FINISHED, IMPROVED, CUT_SHORT = 0, 1, 2

_ROOT_DEPTH: Any = np.int64(0)  # a plain 0 would make Numba compile each callee twice
_NODES_A_CLIMB = 4
_CUT_TOLERANCE_SHARE = 1e-2  # of what a node may yet save


class SearchLimits(NamedTuple):
    cost_cutoff: float
    good_enough: float  # stop at an action that costs at most this
    most_nodes: float


@lean_kernel
def branch_and_bound(
    row: NetworkRow,
    lp: LinearRelaxation,
    scratch: NetworkScratch,
    incumbent: NetworkIncumbent,
    limits: SearchLimits,
) -> int:
    """Look for the cheapest action within the limits. Returns FINISHED, IMPROVED or CUT_SHORT.

    ``scratch.bounds[0]`` must be a lower bound on the cost. Writes to `incumbent`.
    """
    state, nodes, result = lp.state, scratch.nodes, incumbent.result
    if lp.clock[0] >= state.deadline:
        return CUT_SHORT
    if not (open_segments(row, limits.cost_cutoff) and relax(row, lp, scratch, limits.cost_cutoff)):
        return FINISHED
    restart(scratch.bases[0], state.column_count, lp.objective, lp.lower, lp.upper)
    node_limit = result.nodes + limits.most_nodes
    depth = _ROOT_DEPTH
    while depth >= 0:
        if result.nodes >= node_limit:
            return CUT_SHORT
        result.nodes += 1
        split = _process_node(row, lp, scratch, incumbent, limits, depth)
        if result.cost <= limits.good_enough:
            return IMPROVED
        if lp.clock[0] >= state.deadline:
            return CUT_SHORT
        if split.at != NONE and depth + 1 < len(nodes):
            _push_children(lp, scratch, depth, split)
            depth += 1
            continue
        if split.at != NONE:  # the stack is full, so this node is given up
            result.unproved = min(result.unproved, scratch.bounds[depth])
        depth -= 1
        if depth >= 0:
            _restore_basis(row, lp, scratch, depth)
    return FINISHED


@lean_kernel
def _push_children(
    lp: LinearRelaxation, scratch: NetworkScratch, depth: int, split: RangeSplit
) -> None:
    """Replace the node at `depth` by its second child, and put its first child one deeper.

    The current basis is saved for the second child.
    """
    slot = depth % len(scratch.saved_depths)
    copy_basis(scratch.bases[1 + slot], scratch.bases[0], lp.state.column_count)
    scratch.saved_depths[slot] = depth
    scratch.bounds[depth + 1] = scratch.bounds[depth]
    second, first = scratch.nodes[depth], scratch.nodes[depth + 1]
    for k in range(len(second)):
        first[k].low, first[k].high = second[k].low, second[k].high
    if split.is_upper_first:
        first[split.at].low = split.above
        second[split.at].high = split.below
    else:
        first[split.at].high = split.below
        second[split.at].low = split.above


@lean_kernel
def _restore_basis(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, depth: int
) -> None:
    """Take up the basis saved for the node at `depth`, or a fresh one if that was written over."""
    slot = depth % len(scratch.saved_depths)
    n = lp.state.column_count
    if scratch.saved_depths[slot] == depth:
        copy_basis(scratch.bases[0], scratch.bases[1 + slot], n)
    elif propagate(row, lp, scratch.nodes[depth]):
        restart(scratch.bases[0], n, lp.objective, lp.lower, lp.upper)


@lean_kernel
def _process_node(
    row: NetworkRow,
    lp: LinearRelaxation,
    scratch: NetworkScratch,
    incumbent: NetworkIncumbent,
    limits: SearchLimits,
    depth: int,
) -> RangeSplit:
    """Bound the node, offer its rounded optimum, and tighten it, until nothing more comes of that.

    Returns how to split it, or NO_SPLIT if nothing is left to do in it.
    """
    state, result = lp.state, incumbent.result
    node, basis, point = scratch.nodes[depth], scratch.bases[0], scratch.points[0]
    may_narrow = YES
    possible_saving = min(limits.cost_cutoff, cutoff_to_improve(incumbent)) - scratch.bounds[depth]
    state.cut_tolerance = max(
        _CUT_TOLERANCE_SHARE * possible_saving / state.cost_unit, LEAST_PARABOLA_TOLERANCE
    )
    while result.cost > limits.good_enough and lp.clock[0] < state.deadline:
        cost_cutoff = min(limits.cost_cutoff, cutoff_to_improve(incumbent))
        if scratch.bounds[depth] > cost_cutoff or not propagate(row, lp, node):
            break
        if state.maximises_slack:
            objective_cutoff = 0.0
        else:
            objective_cutoff = (cost_cutoff - state.cost_base) / state.cost_unit
        if not tighten_units(lp, scratch, node, objective_cutoff):
            break
        bound = minimise(row.segments, lp, node, basis, lp.objective, objective_cutoff)
        if bound == math.inf:
            break
        if not state.maximises_slack:
            least_cost = bound * state.cost_unit + state.cost_base
            scratch.bounds[depth] = max(scratch.bounds[depth], least_cost)

        # The nearest point comes last, since `choose_split` reads its shortfalls.
        cost_before = result.cost
        if result.nodes % _NODES_A_CLIMB == 1:
            climb(row, lp, scratch, node)
            round_optimum(row, lp, node, basis[FORM], point, NO)
            offer(row, scratch.points, incumbent, limits.cost_cutoff)
        is_accepted = NO
        for is_outward in (YES, NO):
            round_optimum(row, lp, node, basis[VALUES], point, is_outward)
            is_accepted = offer(row, scratch.points, incumbent, limits.cost_cutoff)
        if result.cost < cost_before:
            continue

        is_narrowed = may_narrow and reduced_cost_fixing(row, lp, node, basis, objective_cutoff)
        split = choose_split(row, lp, scratch, node)
        if split.at != NONE:
            return split
        if is_narrowed:  # the optimum may be outside the node now
            may_narrow = NO
            continue
        no_good = refusing_no_good(row, point)
        if no_good != NONE:
            return split_beside(row, lp, node, basis[VALUES], no_good)
        if row.is_squared and state.cut_tolerance > LEAST_PARABOLA_TOLERANCE:
            state.cut_tolerance = LEAST_PARABOLA_TOLERANCE  # only the parabolas are still loose
        elif is_accepted or moves_a_real(row, point):  # only rounding keeps the node open
            result.unproved = min(result.unproved, scratch.bounds[depth])
            break
        else:  # a discrete point is refused narrowly, so separate it from the rest
            return split_beside(row, lp, node, basis[VALUES], no_good)
    return NO_SPLIT
