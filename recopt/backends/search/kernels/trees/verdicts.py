"""Whether a point passes each constraint, and the formula over them."""

from typing import Any

from recopt.backends.search.kernels.common import (
    DOUBTFUL,
    NONE,
    REJECTED,
    SURE,
    Array,
    find_no_good,
)
from recopt.backends.search.kernels.trees.curve_sums import place_score
from recopt.backends.search.kernels.trees.evaluate import tree_activity
from recopt.backends.search.kernels.trees.layout import SearchState
from recopt.backends.search.kernels.trees.logic import formula_holds
from recopt.backends.search.kernels.trees.terms import term_activity
from recopt.compiling import lean_kernel


@lean_kernel
def is_accepted(state: SearchState, joint: Any, point: Array) -> bool:
    """Whether the formula holds at the point, where a doubtful constraint counts as passed.

    Writes each constraint's `score`, `activity` and `verdict`, and the point's leaves. It also
    moves the point's score variables to their sums of leaves.
    """
    goals, leaves = state.goals, state.leaves
    all_pass = True
    for t in range(len(goals.constraints)):
        constraint, rhs = goals.constraints[t], goals.rhs[t]
        constraint.score = tree_activity(state.trees, constraint, point, leaves)
        constraint.activity = constraint.score
        noise = 0.0
        if joint is not None:
            if constraint.curve_sum != NONE:
                f = joint.terms[constraint.curve_term].variable
                point[f] = place_score(joint, state.box, f, constraint.score)
            from_terms, noise = term_activity(joint, constraint, point)
            constraint.activity += from_terms

        if constraint.is_implied:
            constraint.verdict = SURE
        elif constraint.activity + noise < rhs.reject_below or (
            find_no_good(goals.no_good_owners, goals.no_goods, t, leaves, point) != NONE
        ):
            constraint.verdict = REJECTED
        elif constraint.activity - noise >= rhs.accept_from:
            constraint.verdict = SURE
        else:
            # Rounding decides, unless the activity is a sum of exact leaves.
            is_exact = constraint.first_tree < constraint.stop_tree
            for tree in range(constraint.first_tree, constraint.stop_tree):
                is_exact &= state.trees.exact[leaves[tree]]
            if is_exact:
                constraint.verdict = SURE if constraint.activity >= rhs.nominal else REJECTED
            else:
                constraint.verdict = DOUBTFUL
        all_pass &= constraint.verdict != REJECTED
    if joint is not None:
        return formula_holds(joint.clauses, goals)
    return all_pass
