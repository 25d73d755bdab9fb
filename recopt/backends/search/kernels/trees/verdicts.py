"""Whether a point passes each constraint, and the decision that they make up."""

from typing import Any

from recopt.backends.search.kernels.common import ANYTHING, DOUBTFUL, NONE, REJECTED, SURE, Array
from recopt.backends.search.kernels.trees.curve_sums import place_score
from recopt.backends.search.kernels.trees.evaluate import tree_activity
from recopt.backends.search.kernels.trees.layout import Goals, SearchState
from recopt.backends.search.kernels.trees.logic import formula_holds
from recopt.backends.search.kernels.trees.terms import term_activity
from recopt.compiling import lean_kernel


@lean_kernel
def is_accepted(walker: SearchState, joint: Any, point: Array) -> bool:
    """Give each constraint its activity and its verdict, and put pools' scores in the point.

    A doubtful constraint counts as passed.
    """
    goals, leaves, all_pass = walker.goals, walker.leaves, True
    for t in range(len(goals.constraints)):
        constraint, need, noise = goals.constraints[t], goals.rhs[t], 0.0
        constraint.activity = constraint.score = tree_activity(
            walker.trees, constraint, point, leaves
        )
        if joint is not None:
            if constraint.curve_sum != NONE:
                f = joint.terms[constraint.curve_term].variable
                point[f] = place_score(joint, walker.box, f, constraint.score)
            activity, noise = term_activity(joint, constraint, point)
            constraint.activity += activity
        if constraint.is_implied:
            constraint.verdict = SURE
        elif constraint.activity + noise < need.reject_below or _was_refused(
            goals, t, leaves, point
        ):
            constraint.verdict = REJECTED
        elif constraint.activity - noise >= need.accept_from:
            constraint.verdict = SURE
        else:
            is_exact = constraint.first_tree < constraint.stop_tree
            for tree in range(constraint.first_tree, constraint.stop_tree):
                is_exact &= walker.trees.exact[leaves[tree]]
            constraint.verdict = (
                (SURE if constraint.activity >= need.nominal else REJECTED)
                if is_exact
                else DOUBTFUL
            )
        all_pass &= constraint.verdict != REJECTED
    if joint is not None:
        return formula_holds(joint.clauses, goals)
    return all_pass


@lean_kernel
def _was_refused(goals: Goals, t: int, leaves: Array, point: Array) -> bool:
    for k in range(len(goals.no_good_owners)):
        is_same = goals.no_good_owners[k] == t
        for j in range(goals.no_goods.shape[1] if is_same else 0):
            here = leaves[j] if j < len(leaves) else point[j - len(leaves)]
            is_same &= goals.no_goods[k, j] == here or goals.no_goods[k, j] == ANYTHING
        if is_same:
            return True
    return False
