"""The tests' weights in the bound.

Scaling all multipliers scales the bound, and at 0 it says nothing. So the *leading* weights keep
their sum: those of the tests that still have trees, or else that of the first binding table. The
other tables' weights are free, as prices are.
"""

import math

from recopt.backends.search.kernels.joint import Joint
from recopt.backends.search.kernels.layout import DEAD, NONE, Array, Goals, LiveTrees
from recopt.backends.search.kernels.tables import span_of_test, table_gain
from recopt.compiling import lean_kernel

_PACE = 0.15  # the largest change of a weight's logarithm
_LIGHTEST = 1e-3


@lean_kernel
def retire_decided_tests(live: LiveTrees, tests: Array) -> bool:
    """A test with no tree left has passed or failed. False if one has failed."""
    tree = 0
    for t in range(len(tests)):
        first = tree
        while tree < len(live.trees) and live.trees[tree].test == t:
            tree += 1
        if tree == first:
            if live.surplus[t] < 0 and tests[t].is_binding:
                return False
            live.surplus[t] = 0.0
    return True


@lean_kernel
def lead_table(live: LiveTrees, tests: Array) -> int:
    """Give no weight to tables that do not bind. Returns the table that leads, or NONE."""
    leader = NONE
    for t in range(len(tests)):
        if tests[t].first_tree < tests[t].stop_tree:
            continue
        if not tests[t].is_binding:
            live.weights[t] = 0.0
        elif leader == NONE and len(live.trees) == 0:
            leader, live.weights[t] = t, max(live.weights[t], _LIGHTEST / span_of_test(tests[t]))
    return leader


@lean_kernel
def rebalance(live: LiveTrees, goals: Goals, spread: float, wanted: Array) -> None:
    """Move weight toward the tests on which the trees' recent paths fell short."""
    tests, needs, weights = goals.tests, goals.needs, live.weights
    total, mean, widest, new_total, last = 0.0, 0.0, 0.02 * spread, 0.0, NONE
    for t in range(len(weights)):
        wanted[t] = 0.0
    for tree in range(len(live.trees)):
        t = live.trees[tree].test
        if t != last:
            wanted[t], last = weights[t] / needs[t].scale, t
            total, mean = total + wanted[t], mean + wanted[t] * tests[t].surplus
    for t in range(len(weights)):
        widest = max(widest, abs(tests[t].surplus - mean / total) * (wanted[t] > 0))
    for t in range(len(weights)):
        if wanted[t] > 0:
            wanted[t] *= math.exp(_PACE * (mean / total - tests[t].surplus) / widest)
            wanted[t] = max(wanted[t], _LIGHTEST * total)
            new_total += wanted[t]
    for t in range(len(weights)):
        wanted[t] = wanted[t] * total / new_total * needs[t].scale if wanted[t] else weights[t]
    reweigh(live, wanted)


@lean_kernel
def reweigh(live: LiveTrees, wanted: Array) -> None:
    """Rescale the leaves, and the multipliers with them, to the `wanted` weights."""
    for tree in range(len(live.trees)):
        t = live.trees[tree].test
        factor = wanted[t] / live.weights[t]
        stop = live.trees[tree + 1].root if tree + 1 < len(live.trees) else len(live.best)
        for edge in range(2 * live.trees[tree].root, 2 * stop if factor != 1 else 0):
            live.value[edge] *= factor if live.value[edge] > DEAD else 1.0
            live.multiplier[edge] *= factor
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
    leader: int,
    blend: tuple[float, float],
    drift: Array,
) -> float:
    """Mix each free table's subgradient, its surplus against its span, into `drift`.

    Returns the squared length, leaving out weights that it would push below 0.
    """
    (newest, scale), norm = blend, 0.0
    for t in range(len(drift)):
        test = goals.tests[t]
        if test.is_binding and test.first_tree == test.stop_tree and t != leader:
            surplus = table_gain(joint, test, choice)[0] - goals.needs[t].floor
            drift[t] += newest * (scale * surplus / span_of_test(test) - drift[t])
            norm += drift[t] * drift[t] * (drift[t] < 0 or weights[t] > 0)
    return norm
