"""The formula of ALL and ANY over the constraints: at a point, and within a node.

A node *requires* some clauses. Only their constraints enter its bound, so each open ANY is a
relaxation, and is branched on when a point falls foul of it.
"""

import math

from recopt.backends.search.kernels.common import (
    ALL,
    ANY,
    DROPPED,
    LEAF,
    NONE,
    REJECTED,
    REQUIRED,
    Array,
    Record,
)
from recopt.backends.search.kernels.trees.joint import ALWAYS, MAYBE, NEVER
from recopt.backends.search.kernels.trees.layout import Goals
from recopt.compiling import lean_kernel


@lean_kernel
def formula_holds(clauses: Array, goals: Goals) -> bool:
    """From the constraints' verdicts. Marks as needed the constraints of the way that falls
    least short."""
    for c in range(len(clauses) - 1, -1, -1):
        clause = clauses[c]
        clause.is_needed, clause.shortfall = c == 0, math.inf if clause.kind == ANY else 0.0
        if clause.kind == LEAF and goals.constraints[clause.constraint].verdict == REJECTED:
            need = goals.rhs[clause.constraint]
            clause.shortfall = max(
                need.scale * (need.accept_from - goals.constraints[clause.constraint].activity),
                1e-30,
            )
        for child in range(clause.first, clause.stop):
            if clause.kind == ALL:
                clause.shortfall += clauses[child].shortfall
            else:
                clause.shortfall = min(clause.shortfall, clauses[child].shortfall)
    for c in range(len(clauses)):
        clause = clauses[c]
        if clause.kind == LEAF:
            constraint = goals.constraints[clause.constraint]
            constraint.is_needed = clause.is_needed and not constraint.is_implied
        for child in range(clause.first, clause.stop if clause.is_needed else 0):
            clauses[child].is_needed = (
                clause.kind == ALL or clauses[child].shortfall == clause.shortfall
            )
            if clause.kind == ANY and clauses[child].is_needed:
                break
    return clauses[0].shortfall == 0


@lean_kernel
def require_clauses(clauses: Array, goals: Goals) -> bool:
    """From each constraint's least and most activity, find which constraints bind. False if the
    formula fails."""
    for c in range(len(clauses) - 1, -1, -1):
        clause = clauses[c]
        clause.truth = NEVER if clause.kind == ANY else ALWAYS
        if clause.kind == LEAF:
            constraint, need = goals.constraints[clause.constraint], goals.rhs[clause.constraint]
            clause.truth = int(constraint.most >= need.reject_below) + int(
                constraint.least >= need.accept_from
            )
        for child in range(clause.first, clause.stop):
            if clause.kind == ALL:
                clause.truth = min(clause.truth, clauses[child].truth)
            else:
                clause.truth = max(clause.truth, clauses[child].truth)
        if clause.status == DROPPED:
            clause.truth = NEVER
    for c in range(len(clauses)):
        clause = clauses[c]
        is_required = clause.status == REQUIRED
        if is_required and clause.truth == NEVER:
            return False
        if clause.kind == LEAF:
            goals.constraints[clause.constraint].is_binding = is_required and clause.truth == MAYBE
        disjuncts = 0
        for child in range(clause.first, clause.stop):
            disjuncts += clauses[child].truth != NEVER
        for child in range(clause.first, clause.stop if is_required else 0):
            if clause.kind == ALL or (disjuncts == 1 and clauses[child].truth != NEVER):
                clauses[child].status = REQUIRED
    return True


@lean_kernel
def disjunct_to_try(clauses: Array, least_shortfall: float, only_decisive: bool) -> int:
    """The most promising child of the open ANY that the last point missed most, or NONE."""
    chosen, most = NONE, least_shortfall
    for c in range(len(clauses)):
        clause = clauses[c]
        is_wanted = clause.is_decisive or not only_decisive
        if not (is_wanted and clause.shortfall >= most and _is_open(clauses, clause)):
            continue
        most, least = clause.shortfall, math.inf
        for child in range(clause.first, clause.stop):
            if clauses[child].truth != NEVER and clauses[child].shortfall <= least:
                chosen, least = child, clauses[child].shortfall
    return chosen


@lean_kernel
def _is_open(clauses: Array, clause: Record) -> bool:
    is_open = clause.kind == ANY and clause.status == REQUIRED and clause.truth == MAYBE
    for child in range(clause.first, clause.stop):
        is_open &= clauses[child].status != REQUIRED
    return is_open
