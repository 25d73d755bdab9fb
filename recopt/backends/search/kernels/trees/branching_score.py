"""Which predicate to branch on: the one that rules out most of the trees' best paths, either way.

The bound stays high while the trees' best paths contradict each other. A side's *stake* is how many
of those paths, over the steps at this node, lay wholly on it; the other branch loses them all. The
product of the two stakes favours a predicate at which both branches lose many.
"""

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.trees.evaluate import side_of
from recopt.backends.search.kernels.trees.lagrangian import Subproblems
from recopt.backends.search.kernels.trees.layout import Box, LiveTrees
from recopt.backends.search.kernels.trees.linking import count_ties
from recopt.compiling import inner_kernel, lean_kernel


@inner_kernel
def left_place(tie: Record, box: Box) -> int:
    """Where a tie's left stake is kept; the right one is at ``place ^ 1``.

    Thresholds share the two places of the piece above them: below it, and from it on. Any other
    predicate has two of its own.
    """
    if tie.start == box.low[tie.variable]:
        return 2 * tie.stop
    if tie.start >= 0 and tie.stop == box.high[tie.variable]:
        return 2 * tie.start + 1
    return 2 * (len(box.extra) + tie.predicate)


@lean_kernel
def gather_stakes(live: LiveTrees, box: Box, stakes: Array) -> None:
    for k in range(1, count_ties(live)):
        place = left_place(live.linkings.records[k], box)
        stakes[place] += live.linkings.passes[2 * k]
        stakes[place ^ 1] += live.linkings.passes[2 * k + 1]
    for f in range(len(box.low)):
        for piece in range(box.low[f] + 1, box.high[f]):
            stakes[2 * piece] += stakes[2 * piece - 2]
        for piece in range(box.high[f] - 2, box.low[f], -1):
            stakes[2 * piece + 1] += stakes[2 * piece + 3]


@lean_kernel
def most_disputed(live: LiveTrees, variables: Subproblems, stakes: Array) -> tuple[int, int]:
    """A tie, and the side that its variable chose more often. The variable counts as one more tree.

    Overwrites `profit`.
    """
    low, high, up_to = variables.box.low, variables.box.high, variables.profit
    steps, chosen, side, most = 0.0, 1, 0, -1.0
    for f in range(len(low)):
        steps = 0.0
        for piece in range(low[f], high[f]):
            steps = up_to[piece] = steps + variables.visits[piece]
    for k in range(1, count_ties(live)):
        tie = live.linkings.records[k]
        left, place = _visits_on_left(tie, variables, up_to), left_place(tie, variables.box)
        merit = max(stakes[place], 0.0) + left + 0.01
        merit *= max(stakes[place ^ 1], 0.0) + steps - left + 0.01
        if merit > most:
            chosen, side, most = k, int(2 * left < steps), merit
    return chosen, side


@inner_kernel
def _visits_on_left(tie: Record, variables: Subproblems, up_to: Array) -> float:
    if tie.start >= 0:
        return up_to[tie.stop - 1] - up_to[tie.start] + variables.visits[tie.start]
    (_, first, runs), left = variables.predicates, 0.0
    for piece in range(variables.box.low[tie.variable], variables.box.high[tie.variable]):
        left += variables.visits[piece] * (side_of(first, runs, tie.predicate, piece) == 0)
    return left
