"""Bounds propagation: drop the values at which a required constraint fails whatever the others
do."""

import math

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.trees.box import narrow
from recopt.backends.search.kernels.trees.derived import enclose_products
from recopt.backends.search.kernels.trees.joint import NOISE, Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, Box, Goals, Moves
from recopt.backends.search.kernels.trees.logic import require_clauses
from recopt.backends.search.kernels.trees.terms import EMPTIED, KEPT, keep_at_least
from recopt.compiling import kernel, lean_kernel

_MOST_ROUNDS = 8


@kernel
def propagate(
    joint: Joint,
    goals: Goals,
    charges: Array,
    moves: Moves,
    box: Box,
    cost_cutoff: float,
    nearest: Array,
) -> float:
    """Narrow by the cost and by the constraints in turn. Returns what `narrow` does.

    `charges` are the row's own; `moves` gets those at the near ends that this node allows.
    """
    rounds = 0
    while True:
        _charge_near_ends(joint, box, charges, moves.charges)
        room = narrow(moves, joint, box, cost_cutoff, nearest)
        if room < 0:
            return room
        enclose_products(joint, goals.constraints, box)
        for t in range(len(goals.constraints)):
            _measure(joint, goals.constraints[t], box)
        if not require_clauses(joint.clauses, goals):
            return -1.0
        rounds += 1
        if rounds == _MOST_ROUNDS or not _cut_by_constraints(joint, goals, box):
            _charge_near_ends(joint, box, charges, moves.charges)
            return narrow(moves, joint, box, cost_cutoff, nearest)


@lean_kernel
def _charge_near_ends(joint: Joint, box: Box, charges: Array, near_charges: Array) -> None:
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            for k in range(charges.shape[1]):
                near_charges[p, k] = charges[p, k] + joint.rates[p, k] * joint.pieces[p].near


@lean_kernel
def _measure(joint: Joint, constraint: Record, box: Box) -> None:
    """The least and the most activity of a constraint and of its terms, rounded outward."""
    constraint.least, constraint.most = constraint.constant, constraint.constant
    if constraint.first_tree < constraint.stop_tree:
        constraint.least, constraint.most = -math.inf, math.inf
    for k in range(constraint.first_term, constraint.stop_term):
        term, least, most = joint.terms[k], math.inf, -math.inf
        for p in range(box.low[term.variable], box.high[term.variable]):
            if box.extra[p] < CLOSED:
                entry, piece = joint.entries[term.offset + p], joint.pieces[p]
                near, far = entry.slope * piece.near, entry.slope * piece.far
                down, up = min(near, far), max(near, far)
                least = min(least, entry.base + down - NOISE * (abs(entry.base) + abs(down)))
                most = max(most, entry.base + up + NOISE * (abs(entry.base) + abs(up)))
        term.least, term.most, term.before = least, most, constraint.most
        constraint.least, constraint.most = constraint.least + least, constraint.most + most


@lean_kernel
def _cut_by_constraints(joint: Joint, goals: Goals, box: Box) -> bool:
    """Returns whether enough was dropped to look again.

    The other terms are added up afresh: taking one huge term off the total would lose the rest.
    """
    has_changed = False
    for t in range(len(goals.constraints)):
        constraint, after = goals.constraints[t], 0.0
        for k in range(
            constraint.stop_term - 1 if constraint.is_binding else -1, constraint.first_term - 1, -1
        ):
            term = joint.terms[k]
            need, is_whole = (
                goals.rhs[t].reject_below - term.before - after,
                joint.variables[term.variable].is_whole,
            )
            after += term.most
            for p in range(
                box.low[term.variable], box.high[term.variable] if term.least < need else 0
            ):
                if box.extra[p] < CLOSED:
                    entry = joint.entries[term.offset + p]
                    effect = keep_at_least(joint.pieces[p], is_whole, entry.base, entry.slope, need)
                    has_changed |= effect != KEPT
                    if effect == EMPTIED:
                        box.extra[p] = CLOSED
    return has_changed
