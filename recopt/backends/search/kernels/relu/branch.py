"""Depth-first branch and bound under one cost cutoff. Each node starts from its parent's basis."""

import math
from typing import NamedTuple

from recopt.backends.search.kernels.relu.branching import (
    Division,
    divide,
    divide_anywhere,
    round_off,
)
from recopt.backends.search.kernels.relu.cuts import minimise
from recopt.backends.search.kernels.relu.layout import VALUES, Best, Memory, Model, Row
from recopt.backends.search.kernels.relu.local_search import offer
from recopt.backends.search.kernels.relu.points import moves_a_real, worth_having
from recopt.backends.search.kernels.relu.relax import relax
from recopt.backends.search.kernels.relu.segments import open_segments
from recopt.backends.search.kernels.relu.simplex import copy_basis, restart
from recopt.backends.search.kernels.relu.tighten import narrow, propagate
from recopt.backends.search.kernels.trees.layout import NO, NONE, YES
from recopt.compiling import lean_kernel

FINISHED, IMPROVED, CUT_SHORT = 0, 1, 2

_NARROWINGS = 2  # at a node; the second only if the first took off `_MUCH` in all
_MUCH = 0.5
_SAG, _LEAST_SAG = 1e-2, 1e-9  # the first is a share of what a node may yet save


class Aim(NamedTuple):
    """The cheapest action within `cost_cutoff`; but stop at one that costs at most `enough`."""

    cost_cutoff: float
    enough: float
    most_nodes: float


@lean_kernel
def search(row: Row, model: Model, memory: Memory, best: Best, aim: Aim) -> int:
    """``bounds[0]`` must be a bound on the cost. ``bases[0]`` is the one in use."""
    size, nodes, basis, result = model.size, memory.nodes, memory.bases[0], best.result
    if model.clock[0] >= size.deadline:
        return CUT_SHORT
    if not (open_segments(row, aim.cost_cutoff) and relax(row, model, memory, aim.cost_cutoff)):
        return FINISHED
    restart(basis, size.lp_variables, model.objective, model.lower, model.upper)
    depth, last_node = NONE + 1, result.nodes + aim.most_nodes
    while depth >= 0:
        if result.nodes >= last_node:
            return CUT_SHORT
        result.nodes += 1
        at, below, above, is_upper_first = _visit(row, model, memory, best, aim, depth)
        if result.cost <= aim.enough:
            return IMPROVED
        if model.clock[0] >= size.deadline:
            return CUT_SHORT
        if at != NONE and depth + 1 == len(nodes):
            at, result.unproved = NONE, min(result.unproved, memory.bounds[depth])
        if at == NONE:
            depth -= 1
            _recall(row, model, memory, depth)
            continue
        _duplicate(model, memory, depth)
        nodes[depth + is_upper_first, at].low = above
        nodes[depth + 1 - is_upper_first, at].high = below
        depth += 1
    return FINISHED


@lean_kernel
def _duplicate(model: Model, memory: Memory, depth: int) -> None:
    """Copy the node one deeper, and keep the basis for when its turn comes."""
    slot, node, copy = depth % len(memory.kept), memory.nodes[depth], memory.nodes[depth + 1]
    copy_basis(memory.bases[1 + slot], memory.bases[0], model.size.lp_variables)
    memory.kept[slot], memory.bounds[depth + 1] = depth, memory.bounds[depth]
    for k in range(len(node)):
        copy[k].low, copy[k].high = node[k].low, node[k].high


@lean_kernel
def _recall(row: Row, model: Model, memory: Memory, depth: int) -> None:
    """The basis for the node that waits at `depth`; a fresh one if that has been written over."""
    slot, n = depth % len(memory.kept), model.size.lp_variables
    if depth >= 0 and memory.kept[slot] == depth:
        copy_basis(memory.bases[0], memory.bases[1 + slot], n)
    elif depth >= 0 and propagate(row, model, memory.nodes[depth]):
        restart(memory.bases[0], n, model.objective, model.lower, model.upper)


@lean_kernel
def _visit(row: Row, model: Model, memory: Memory, best: Best, aim: Aim, depth: int) -> Division:
    """Bound and narrow the node, and try its optimum. The range is NONE if nothing is left."""
    size, node, basis = model.size, memory.nodes[depth], memory.bases[0]
    nothing, narrowings = (NONE, 0.0, 0.0, NO), _NARROWINGS
    at_stake = min(aim.cost_cutoff, worth_having(best)) - memory.bounds[depth]
    size.sag = max(_SAG * at_stake / size.cost_unit, _LEAST_SAG)
    while best.result.cost > aim.enough and model.clock[0] < size.deadline:
        worth, before = min(aim.cost_cutoff, worth_having(best)), best.result.cost
        if memory.bounds[depth] > worth or not propagate(row, model, node):
            break
        cap = 0.0 if size.by_margin else (worth - size.cost_base) / size.cost_unit
        bound = minimise(row.segments, model, node, basis, model.objective, cap)
        if bound == math.inf:
            break
        if not size.by_margin:
            bound = bound * size.cost_unit + size.cost_base
            memory.bounds[depth] = max(memory.bounds[depth], bound)
        is_accepted = NO
        for is_outward in (YES, NO):
            round_off(row, model, node, basis[VALUES], memory.points[0], is_outward)
            is_accepted = offer(row, memory.points, best, aim.cost_cutoff)
        if best.result.cost < before:
            continue
        taken = narrow(row, model, node, basis, cap) if narrowings > 0 else 0.0
        if taken > 0:
            narrowings = narrowings - 1 if taken > _MUCH else 0
            continue
        division = divide(row, model, node, basis)
        if division[0] != NONE:
            return division
        if row.is_squared and size.sag > _LEAST_SAG:
            size.sag = _LEAST_SAG
        elif is_accepted or moves_a_real(row, memory.points[0]):  # only rounding keeps it open
            best.result.unproved = min(best.result.unproved, memory.bounds[depth])
            break
        else:
            return divide_anywhere(row, model, node, basis[VALUES])
    return nothing
