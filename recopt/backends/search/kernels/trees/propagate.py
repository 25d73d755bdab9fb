"""Bounds propagation: drop the values at which a required constraint is bound to fail."""

import math

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.trees.box import narrow
from recopt.backends.search.kernels.trees.derived import enclose_products
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, Goals, Moves, PieceBox
from recopt.backends.search.kernels.trees.logic import require_clauses
from recopt.backends.search.kernels.trees.terms import EMPTIED, KEPT, keep_at_least
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import TERM_SUM_NOISE

_MOST_ROUNDS = 8


@kernel
def propagate(
    joint: Joint,
    goals: Goals,
    charges: Array,
    moves: Moves,
    box: PieceBox,
    cost_cutoff: float,
    nearest: Array,
) -> float:
    """Narrow the box by the cost and by the constraints in turn. Returns `narrow`'s room.

    `charges` are the row's own, at position 0. Those at the node's near ends go into `moves`.
    """
    rounds = 0
    while True:
        _charge_near_ends(joint, box, charges, moves.charges)
        room = narrow(moves, joint, box, cost_cutoff, nearest)
        if room < 0:
            return room
        enclose_products(joint, goals.constraints, box)
        for t in range(len(goals.constraints)):
            _bound_activity(joint, goals.constraints[t], box)
        if not require_clauses(joint.clauses, goals):
            return -1.0
        rounds += 1
        if rounds == _MOST_ROUNDS or not _narrow_by_constraints(joint, goals, box):
            _charge_near_ends(joint, box, charges, moves.charges)
            return narrow(moves, joint, box, cost_cutoff, nearest)


@lean_kernel
def _charge_near_ends(joint: Joint, box: PieceBox, charges: Array, near_charges: Array) -> None:
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            for k in range(charges.shape[1]):
                near_charges[p, k] = charges[p, k] + joint.rates[p, k] * joint.pieces[p].near


@lean_kernel
def _bound_activity(joint: Joint, constraint: Record, box: PieceBox) -> None:
    """Write `least` and `most` of a constraint and of its terms, rounded outward, and `before`."""
    if constraint.first_tree < constraint.stop_tree:  # trees are left to the Lagrangian bound
        constraint.least, constraint.most = -math.inf, math.inf
    else:
        constraint.least = constraint.most = constraint.constant
    for k in range(constraint.first_term, constraint.stop_term):
        term = joint.terms[k]
        least, most = math.inf, -math.inf
        for p in range(box.low[term.variable], box.high[term.variable]):
            if box.extra[p] < CLOSED:
                entry, piece = joint.entries[term.offset + p], joint.pieces[p]
                at_near, at_far = entry.slope * piece.near, entry.slope * piece.far
                low, high = min(at_near, at_far), max(at_near, at_far)
                least = min(least, entry.base + low - TERM_SUM_NOISE * (abs(entry.base) + abs(low)))
                most = max(most, entry.base + high + TERM_SUM_NOISE * (abs(entry.base) + abs(high)))
        term.least, term.most = least, most
        term.before = constraint.most
        constraint.least += least
        constraint.most += most


@lean_kernel
def _narrow_by_constraints(joint: Joint, goals: Goals, box: PieceBox) -> bool:
    """Drop each value at which a binding constraint fails even if its other terms give their most.

    Returns whether enough was dropped for another round.
    """
    has_changed = False
    for t in range(len(goals.constraints)):
        constraint = goals.constraints[t]
        if not constraint.is_binding:
            continue
        # The other terms are added up as `before` and `after`. Taking one huge term off the total
        # would lose the rest to rounding.
        after = 0.0
        for k in range(constraint.stop_term - 1, constraint.first_term - 1, -1):
            term = joint.terms[k]
            needed = goals.rhs[t].reject_below - term.before - after
            after += term.most
            if not term.least < needed:
                continue
            is_whole = joint.variables[term.variable].is_whole
            for p in range(box.low[term.variable], box.high[term.variable]):
                if box.extra[p] < CLOSED:
                    piece, entry = joint.pieces[p], joint.entries[term.offset + p]
                    effect = keep_at_least(piece, is_whole, entry.base, entry.slope, needed)
                    if effect != KEPT:
                        has_changed = True
                    if effect == EMPTIED:
                        box.extra[p] = CLOSED
    return has_changed
