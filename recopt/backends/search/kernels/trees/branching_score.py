"""Choose the predicate to branch on: the one whose branches both rule out many best paths.

The bound stays high while the trees' best paths contradict each other. So for each side of each
predicate, count the best paths, over all subgradient steps at this node, that lay wholly on that
side. The branch for the other side loses them all. A predicate's score is the product of its two
counts. It is raised for a predicate whose dearer side takes up much of the room, since that branch
also puts many leaves out of reach.
"""

import math

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.trees.evaluate import side_of
from recopt.backends.search.kernels.trees.lagrangian import Subproblems
from recopt.backends.search.kernels.trees.layout import LiveTrees, PieceBox
from recopt.backends.search.kernels.trees.linking import stop_of_linkings
from recopt.compiling import inner_kernel, lean_kernel


@inner_kernel
def left_slot(linking: Record, box: PieceBox) -> int:
    """The index of the count for a predicate's left side. That of its right side is ``slot ^ 1``.

    Predicates that cut a variable in two just before piece p share the slots 2p (below p) and
    2p + 1 (from p on). Any other predicate has two slots of its own, after those of the pieces.
    """
    if linking.start == box.low[linking.variable]:
        return 2 * linking.stop
    if linking.start >= 0 and linking.stop == box.high[linking.variable]:
        return 2 * linking.start + 1
    return 2 * (len(box.extra) + linking.predicate)


@lean_kernel
def count_paths(live: LiveTrees, box: PieceBox, counts: Array) -> None:
    """Add to each slot of `counts` the number of best paths that lay wholly on its side."""
    for k in range(1, stop_of_linkings(live)):
        slot = left_slot(live.linkings.records[k], box)
        counts[slot] += live.linkings.passes[2 * k]
        counts[slot ^ 1] += live.linkings.passes[2 * k + 1]
    # A path below one cut is also below all higher cuts, and likewise above.
    for f in range(len(box.low)):
        for piece in range(box.low[f] + 1, box.high[f]):
            counts[2 * piece] += counts[2 * piece - 2]
        for piece in range(box.high[f] - 2, box.low[f], -1):
            counts[2 * piece + 1] += counts[2 * piece + 3]


@lean_kernel
def best_scoring(live: LiveTrees, subproblems: Subproblems, counts: Array) -> tuple[int, int]:
    """The linking constraint with the highest score, and the side that its variable chose more.

    The variable's own choices count like the paths of one more tree. Overwrites `profit`.
    """
    box = subproblems.box
    visits_up_to = subproblems.profit
    steps = 0.0  # every variable was visited once in each subgradient step
    for f in range(len(box.low)):
        steps = 0.0
        for piece in range(box.low[f], box.high[f]):
            steps += subproblems.visits[piece]
            visits_up_to[piece] = steps
    chosen, side, highest = 1, 0, -1.0
    for k in range(1, stop_of_linkings(live)):
        linking = live.linkings.records[k]
        on_left = _visits_on_left(linking, subproblems, visits_up_to)
        slot = left_slot(linking, box)
        # With the 0.01, a side that has no path does not wipe out the other side's count.
        left_count = max(counts[slot], 0.0) + on_left + 0.01
        right_count = max(counts[slot ^ 1], 0.0) + steps - on_left + 0.01
        share_of_room = linking.least_extra / subproblems.room if subproblems.room > 0 else 0.0
        score = left_count * right_count * math.sqrt(0.02 + share_of_room)
        if score > highest:
            chosen, highest = k, score
            side = 1 if 2 * on_left < steps else 0
    return chosen, side


@inner_kernel
def _visits_on_left(linking: Record, subproblems: Subproblems, visits_up_to: Array) -> float:
    """How often the variable chose a piece that the predicate sends left."""
    visits = subproblems.visits
    if linking.start >= 0:
        return visits_up_to[linking.stop - 1] - visits_up_to[linking.start] + visits[linking.start]
    predicates, box = subproblems.predicates, subproblems.box
    total = 0.0
    for piece in range(box.low[linking.variable], box.high[linking.variable]):
        is_left = side_of(predicates.first, predicates.runs, linking.predicate, piece) == 0
        total += visits[piece] if is_left else 0.0
    return total
