"""Constraints that are sums of terms: their activity at a point, and their part in the bound."""

import math

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.trees.joint import NOISE, Joint
from recopt.backends.search.kernels.trees.layout import SUM, Box, Goals
from recopt.compiling import lean_kernel

KEPT, SHORTENED, EMPTIED = 0, 1, 2
_WORTH_A_ROUND = 0.9  # of a piece's length


@lean_kernel
def term_activity(joint: Joint, constraint: Record, point: Array) -> tuple[float, float]:
    """The activity at the positions that the variables hold, and how far rounding may have moved
    it."""
    activity, size = 0.0, 0.0
    for k in range(constraint.first_term, constraint.stop_term):
        term = joint.terms[k]
        entry = joint.entries[term.offset + point[term.variable]]
        rise = entry.slope * joint.variables[term.variable].position
        activity, size = activity + entry.base + rise, size + abs(entry.base) + abs(rise)
    return activity, NOISE * size


@lean_kernel
def keep_at_least(piece: Record, is_whole: bool, base: float, slope: float, need: float) -> int:
    """Keep the positions at which ``base + slope * position`` reaches `need`."""
    need -= NOISE * (abs(need) + abs(base))
    at_near, at_far = base + slope * piece.near, base + slope * piece.far
    if not min(at_near, at_far) < need:
        return KEPT
    if max(at_near, at_far) < need:
        return EMPTIED
    edge, length = (need - base) / slope, piece.far - piece.near
    edge = min(max(edge, piece.near), piece.far)
    if slope > 0:
        piece.near = edge + (-edge % 1 if is_whole else 0.0)
    else:
        piece.far = edge - (edge % 1 if is_whole else 0.0)
    return SHORTENED if piece.far - piece.near < _WORTH_A_ROUND * length else KEPT


@lean_kernel
def price_terms(
    joint: Joint, goals: Goals, box: Box, weights: Array, cost_price: float, kinds: Array
) -> float:
    """Give each piece the most that the weighted terms add on it, net of the cost of its length.

    Returns the weighted floors. Everything is rounded upward.
    """
    pieces, floors = joint.pieces, 0.0
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            pieces[p].profit = 0.0
            pieces[p].reduced_slope = -cost_price * joint.rates[p, 0] * (kinds[0] == SUM)
    for t in range(len(weights)):
        constraint, weight = goals.constraints[t], weights[t]
        if weight == 0:
            continue
        if constraint.first_tree == constraint.stop_tree:
            floors += weight * (goals.rhs[t].reject_below - NOISE * abs(goals.rhs[t].reject_below))
        for k in range(constraint.first_term, constraint.stop_term):
            f, offset = joint.terms[k].variable, joint.terms[k].offset
            for p in range(box.low[f], box.high[f]):
                base, slope = joint.entries[offset + p].base, joint.entries[offset + p].slope
                slope += NOISE * abs(slope)
                pieces[p].profit += weight * (base + NOISE * abs(base) + slope * pieces[p].near)
                pieces[p].reduced_slope += weight * slope
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            pieces[p].profit += max(pieces[p].reduced_slope, 0.0) * (pieces[p].far - pieces[p].near)
    return floors


@lean_kernel
def take_best_positions(joint: Joint, choice: Array) -> float:
    """Put each variable at the better end of its chosen piece. Returns the first term's added
    cost."""
    added = 0.0
    for f in range(len(choice)):
        piece = joint.pieces[choice[f]]
        joint.variables[f].position = piece.far if piece.reduced_slope > 0 else piece.near
        added += joint.rates[choice[f], 0] * (joint.variables[f].position - piece.near)
    return added


@lean_kernel
def add_term_relief(
    joint: Joint,
    constraint: Record,
    box: Box,
    point: Array,
    lack: float,
    scale: float,
    relief: Array,
) -> None:
    """By how much a move to the near end of each piece would lessen what the constraint lacks."""
    for k in range(constraint.first_term, constraint.stop_term):
        f, offset = joint.terms[k].variable, joint.terms[k].offset
        entry = joint.entries[offset + point[f]]
        here = entry.base + entry.slope * joint.variables[f].position
        for p in range(box.low[f], box.high[f]):
            after = lack - (joint.entries[offset + p].base - here)
            relief[p] += scale * (max(lack, 0.0) - max(after, 0.0))


@lean_kernel
def span_of_constraint(constraint: Record) -> float:
    """How much a term's activity varies within the node: a scale for its weight."""
    span = constraint.most - constraint.least
    return span if 0 < span < math.inf else 1.0
