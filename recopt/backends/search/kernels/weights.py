"""The tests' weights in the bound.

Scaling all multipliers scales the bound, and at 0 it says nothing. So the *leading* weights keep
their sum: those of the tests that still have trees, and of their pools; or else that of the first
binding table. The other tables' weights are free, as prices are.
"""

import math
from typing import Any

from recopt.backends.search.kernels.joint import Joint
from recopt.backends.search.kernels.layout import DEAD, NONE, Array, Box, Goals, LiveTrees
from recopt.backends.search.kernels.pools import aim_members, height_at, mean_score
from recopt.backends.search.kernels.tables import span_of_test, table_gain
from recopt.compiling import lean_kernel

_PACE = 0.2  # the largest change of a weight's logarithm
_LIGHTEST = 1e-3


@lean_kernel
def retire_decided_tests(live: LiveTrees, tests: Array) -> bool:
    """A test with no tree left has passed or failed, and the others lead. False if one failed."""
    for t in range(len(tests)):
        tests[t].is_leading = False
    for tree in range(len(live.trees)):
        tests[live.trees[tree].test].is_leading = True
    for t in range(len(tests)):
        if not (tests[t].is_leading or (tests[t].is_binding and tests[t].pool != NONE)):
            if live.surplus[t] < 0 and tests[t].is_binding:
                return False
            live.surplus[t] = 0.0
    return True


@lean_kernel
def lead_tables(live: LiveTrees, tests: Array) -> float:
    """Give no weight to tables that do not bind. Returns the weighted span of one that leads."""
    span = 0.0
    for t in range(len(tests)):
        test = tests[t]
        if test.pool != NONE and test.is_leading:
            tests[test.pool].is_leading = tests[test.pool].is_binding
        if not test.is_binding:
            live.weights[t] = 0.0
        elif span == 0 and len(live.trees) == 0 and test.first_tree == test.stop_tree:
            live.weights[t] = max(live.weights[t], _LIGHTEST / span_of_test(test))
            test.is_leading, span = True, live.weights[t] * span_of_test(test)
    return span


@lean_kernel
def rebalance(
    live: LiveTrees, goals: Goals, joint: Any, box: Box, choice: Array, spread: float, wanted: Array
) -> None:
    """Move weight toward the leading tests on which the trees' recent paths fell short."""
    tests, needs, weights = goals.tests, goals.needs, live.weights
    total, mean, widest, new_total = 0.0, 0.0, 0.02 * spread, 0.0
    for t in range(len(weights)):
        wanted[t], tests[t].standing = (
            tests[t].is_leading * weights[t] / needs[t].scale,
            tests[t].surplus,
        )
    if joint is not None:
        _stand_in_for_members(goals, joint, box, choice, wanted)
    for t in range(len(weights)):
        total, mean = (
            total + wanted[t],
            mean + (wanted[t] * tests[t].standing if wanted[t] else 0.0),
        )
    for t in range(len(weights)):
        widest = max(widest, abs(tests[t].standing - mean / total) if wanted[t] else 0.0)
    for t in range(len(weights)):
        if wanted[t]:
            wanted[t] *= math.exp(_PACE * (mean / total - tests[t].standing) / widest)
            wanted[t] = max(wanted[t], _LIGHTEST * total)
            new_total += wanted[t]
    for t in range(len(weights)):
        wanted[t] = wanted[t] * total / new_total * needs[t].scale if wanted[t] else weights[t]
    if joint is not None:
        for t in range(len(weights)):
            if tests[t].is_leading and tests[t].first_tree == tests[t].stop_tree:
                aim_members(joint, goals, box, t, weights, wanted)
    reweigh(live, wanted)


@lean_kernel
def _stand_in_for_members(
    goals: Goals, joint: Joint, box: Box, choice: Array, wanted: Array
) -> None:
    """A pool competes as one. Once it is certain, each member has its score's range to keep."""
    tests, needs = goals.tests, goals.needs
    for t in range(len(tests)):
        if tests[t].is_leading and tests[t].first_tree == tests[t].stop_tree:
            gain = table_gain(joint, tests[t], choice)[0]
            tests[t].standing = needs[t].scale * (gain - needs[t].floor)
    for t in range(len(tests)):
        test = tests[t]
        if test.pool == NONE or not test.is_leading:
            continue
        chosen = -table_gain(joint, test, choice)[0]
        test.standing -= needs[t].scale * chosen
        if tests[test.pool].is_leading:
            made = height_at(joint, box, test, mean_score(goals, t))
            rise = made - height_at(joint, box, test, chosen)
            tests[test.pool].standing += needs[test.pool].scale * rise
            wanted[t] = 0.0


@lean_kernel
def reweigh(live: LiveTrees, wanted: Array) -> None:
    """Rescale the leaves, and the multipliers with them, to the `wanted` weights."""
    for tree in range(len(live.trees)):
        t = live.trees[tree].test
        factor = wanted[t] / live.weights[t]
        if factor == 1:
            continue
        stop = live.trees[tree + 1].root if tree + 1 < len(live.trees) else len(live.best)
        for edge in range(2 * live.trees[tree].root, 2 * stop):
            live.edges[edge].value *= factor if live.edges[edge].value > DEAD else 1.0
        for side in range(2 * live.trees[tree].first_tie, 2 * live.trees[tree].stop_tie):
            live.ties.multiplier[side] *= factor
    for t in range(len(wanted)):
        if live.surplus[t]:
            live.surplus[t] *= wanted[t] / live.weights[t]
        live.weights[t] = wanted[t]


@lean_kernel
def blend_table_drift(
    joint: Joint,
    goals: Goals,
    weights: Array,
    choice: Array,
    blend: tuple[float, float],
    drift: Array,
) -> float:
    """Mix each free table's subgradient, its surplus against its span, into `drift`.

    Returns the squared length, leaving out weights that it would push below 0.
    """
    (newest, scale), norm = blend, 0.0
    for t in range(len(drift)):
        test = goals.tests[t]
        if test.is_binding and test.first_tree == test.stop_tree and not test.is_leading:
            surplus = table_gain(joint, test, choice)[0] - goals.needs[t].floor
            drift[t] += newest * (scale * surplus / span_of_test(test) - drift[t])
            norm += drift[t] * drift[t] * (drift[t] < 0 or weights[t] > 0)
    return norm
