"""Whether a point passes each test, and the decision that they make up."""

from typing import Any

from recopt.backends.search.kernels.layout import DOUBTFUL, REFUSED, SURE, Array, Goals, Trees
from recopt.backends.search.kernels.logic import formula_holds
from recopt.backends.search.kernels.tables import table_gain
from recopt.backends.search.kernels.trees import tree_gain
from recopt.compiling import lean_kernel


@lean_kernel
def is_accepted(trees: Trees, goals: Goals, joint: Any, point: Array, leaves: Array) -> bool:
    """Give each test its gain and its verdict. A doubtful one counts as passed."""
    all_pass = True
    for t in range(len(goals.tests)):
        test, need, noise = goals.tests[t], goals.needs[t], 0.0
        test.gain = tree_gain(trees, test, point, leaves)
        if joint is not None:
            gain, noise = table_gain(joint, test, point)
            test.gain += gain
        if test.is_implied or test.gain - noise >= need.sure:
            test.verdict = SURE
        elif test.gain + noise < need.floor:
            test.verdict = REFUSED
        else:
            test.verdict = _close_call(trees.exact, goals, joint, t, point, leaves)
        all_pass &= test.verdict != REFUSED
    if joint is not None:
        return formula_holds(joint.clauses, goals)
    return all_pass


@lean_kernel
def _close_call(exact: Array, goals: Goals, joint: Any, t: int, point: Array, leaves: Array) -> int:
    test = goals.tests[t]
    is_exact = test.first_tree < test.stop_tree
    for tree in range(test.first_tree, test.stop_tree):
        is_exact &= exact[leaves[tree]]
    if is_exact:
        return SURE if test.gain >= goals.needs[t].exact else REFUSED
    for k in range(len(goals.refused_by)):
        is_same = goals.refused_by[k] == t
        for tree in range(test.first_tree, test.stop_tree):
            is_same &= goals.refused[k, tree] == leaves[tree]
        if joint is not None:
            for term in range(test.first_term, test.stop_term):
                f = joint.terms[term].axis
                is_same &= goals.refused[k, len(leaves) + f] == point[f]
        if is_same:
            return REFUSED
    return DOUBTFUL
