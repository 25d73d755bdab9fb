"""The formula of ALL and ANY over the constraints: at a point, and within a node.

A node *requires* some clauses, and only their constraints enter its bound. An ANY of which no child
is required yet is *open*. Leaving it out is a relaxation, so it is branched on when a point fails
it.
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
from recopt.tolerances import LEAST_SHORTFALL


@lean_kernel
def formula_holds(clauses: Array, goals: Goals) -> bool:
    """Whether the formula holds, given the constraints' verdicts and activities at a point.

    Writes each clause's `shortfall`. Of each ANY it picks the first child with the least shortfall,
    and sets `is_needed` on the clauses and constraints that this choice rests on.
    """
    for c in range(len(clauses) - 1, -1, -1):  # children before parents
        clause = clauses[c]
        clause.is_needed = c == 0
        clause.shortfall = math.inf if clause.kind == ANY else 0.0
        if clause.kind == LEAF:
            constraint, rhs = goals.constraints[clause.constraint], goals.rhs[clause.constraint]
            if constraint.verdict == REJECTED:
                violation = rhs.scale * (rhs.accept_from - constraint.activity)
                clause.shortfall = max(violation, LEAST_SHORTFALL)
        for child in range(clause.first, clause.stop):
            if clause.kind == ALL:
                clause.shortfall += clauses[child].shortfall
            else:
                clause.shortfall = min(clause.shortfall, clauses[child].shortfall)
    for c in range(len(clauses)):  # parents before children
        clause = clauses[c]
        if clause.kind == LEAF:
            constraint = goals.constraints[clause.constraint]
            constraint.is_needed = clause.is_needed and not constraint.is_implied
        elif clause.is_needed:
            for child in range(clause.first, clause.stop):
                if clause.kind == ALL:
                    clauses[child].is_needed = True
                elif clauses[child].shortfall == clause.shortfall:
                    clauses[child].is_needed = True
                    break
    return clauses[0].shortfall == 0


@lean_kernel
def require_clauses(clauses: Array, goals: Goals) -> bool:
    """Find the clauses that a node requires, given each constraint's least and most activity.

    A required ALL requires all its children, and a required ANY the only child that can still hold.
    Writes `truth`, `status` and the constraints' `is_binding`. Returns False if a required clause
    cannot hold.
    """
    for c in range(len(clauses) - 1, -1, -1):  # children before parents
        clause = clauses[c]
        clause.truth = NEVER if clause.kind == ANY else ALWAYS
        if clause.kind == LEAF:
            constraint, rhs = goals.constraints[clause.constraint], goals.rhs[clause.constraint]
            may_hold = constraint.most >= rhs.reject_below
            must_hold = constraint.least >= rhs.accept_from
            if not (may_hold and must_hold):
                clause.truth = MAYBE if may_hold or must_hold else NEVER
        for child in range(clause.first, clause.stop):
            if clause.kind == ALL:
                clause.truth = min(clause.truth, clauses[child].truth)
            else:
                clause.truth = max(clause.truth, clauses[child].truth)
        if clause.status == DROPPED:
            clause.truth = NEVER
    for c in range(len(clauses)):  # parents before children
        clause = clauses[c]
        is_required = clause.status == REQUIRED
        if is_required and clause.truth == NEVER:
            return False
        if clause.kind == LEAF:
            goals.constraints[clause.constraint].is_binding = is_required and clause.truth == MAYBE
        elif is_required:
            possible = 0
            for child in range(clause.first, clause.stop):
                if clauses[child].truth != NEVER:
                    possible += 1
            for child in range(clause.first, clause.stop):
                if clause.kind == ALL or (possible == 1 and clauses[child].truth != NEVER):
                    clauses[child].status = REQUIRED
    return True


@lean_kernel
def disjunct_to_try(clauses: Array, least_shortfall: float, only_decisive: bool) -> int:
    """A child of an open ANY to branch on, or NONE.

    The ANY is the one with the greatest shortfall at the last point evaluated, if that is at least
    `least_shortfall`. The child is its possible one with the least shortfall.
    """
    chosen = NONE
    greatest = least_shortfall
    for c in range(len(clauses)):
        clause = clauses[c]
        if only_decisive and not clause.is_decisive:
            continue
        if clause.shortfall >= greatest and _is_open(clauses, clause):
            greatest = clause.shortfall
            least = math.inf
            for child in range(clause.first, clause.stop):
                if clauses[child].truth != NEVER and clauses[child].shortfall <= least:
                    chosen, least = child, clauses[child].shortfall
    return chosen


@lean_kernel
def _is_open(clauses: Array, clause: Record) -> bool:
    """Whether this is a required ANY that may still fail, with no required child."""
    if clause.kind != ANY or clause.status != REQUIRED or clause.truth != MAYBE:
        return False
    for child in range(clause.first, clause.stop):  # noqa: SIM110 (numba has no `all` for this)
        if clauses[child].status == REQUIRED:
            return False
    return True
