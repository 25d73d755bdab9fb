"""The ties between a node's trees and its variables: one for each predicate that a tree asks.

A tree's ties on one variable form a *chain* where each sends left all that the one before it
does, as rising thresholds do. A path that goes left at one then lies left of all later ones too,
even if it never meets them, and it pays their multipliers; likewise to the right. So it need not
pay again for what an *outer* tie of the chain, further up the path, has covered.

For example, a tree asks a < 2, a < 5 and a < 8, in any places. Going left at 5 pays the left
multipliers of 5 and 8. Going left at 2 after that pays only the one of 2.
"""

from recopt.backends.search.kernels.common import NONE
from recopt.backends.search.kernels.trees.layout import LinkingConstraints, LiveTrees, Predicates
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.compiling import inner_kernel, lean_kernel

IN_USE = -1


@lean_kernel
def copy_ties(
    predicates: Predicates, above: LinkingConstraints, live: LiveTrees, sides: Sides
) -> None:
    """Take over the ties that `sides` marks as IN_USE, and leave their new numbers there."""
    ties, records, count = live.linkings, live.linkings.records, 1
    for tree in range(len(live.trees)):
        own, first = live.trees[tree], count
        for old in range(own.first_linking, own.stop_linking):
            if sides.renumbered[old] != IN_USE:
                continue
            tie, before = records[count], records[count - 1]
            predicate = above.records[old].predicate
            tie.predicate, tie.variable = predicate, predicates.variable[predicate]
            tie.start, tie.stop = sides.left_runs[predicate].start, sides.left_runs[predicate].stop
            is_nested = (tie.start >= 0) & (tie.start <= before.start) & (before.stop <= tie.stop)
            tie.chain = before.chain if is_nested & (count > first) else count
            for side in range(2):
                ties.multiplier[2 * count + side] = above.multiplier[2 * old + side]
                ties.direction[2 * count + side] = above.direction[2 * old + side]
            sides.renumbered[old], count = count, count + 1
        own.first_linking, own.stop_linking = first, count
    records[0].chain = records[count].chain = NONE


@inner_kernel
def count_ties(live: LiveTrees) -> int:
    return live.trees[-1].stop_linking if len(live.trees) else 1


@lean_kernel
def find_outer_ties(live: LiveTrees, sides: Sides) -> None:
    """Give each edge the innermost tie of its chain whose same side the path has taken, or 0.

    A left edge pays for the ties ``tie:far``, and a right one for ``far:tie + 1``.
    """
    splits, records = live.splits, live.linkings.records
    for node in range(1, len(live.best)):
        tie = splits[node].linking = sides.renumbered[splits[node].linking]
        chain, left, right = records[tie].chain, 0, 0
        is_alone = (chain == tie) & (records[tie + 1].chain != chain)
        edge = 0 if is_alone else splits[node].entry
        while edge:
            other = splits[edge >> 1].linking
            if records[other].chain == chain:
                if edge & 1:
                    right = max(right, min(other, tie))
                else:
                    left = max(min(left or other, other), tie)
            edge = splits[edge >> 1].entry
        stop = left or tie + 1
        while not left and records[stop].chain == chain:
            stop += 1
        live.edges[2 * node].outer, live.edges[2 * node].far = left, stop
        live.edges[2 * node + 1].outer, live.edges[2 * node + 1].far = right, max(right + 1, chain)


@lean_kernel
def add_up_chains(ties: LinkingConstraints, count: int) -> None:
    """What a path pays in all for each side of each tie."""
    records, multiplier, left, right = ties.records, ties.multiplier, 0.0, 0.0
    for k in range(1, count):
        back = count - k
        left = multiplier[2 * back] + left * (records[back + 1].chain == records[back].chain)
        right = multiplier[2 * k + 1] + right * (records[k].chain != k)
        ties.total[2 * back], ties.total[2 * k + 1] = left, right


@inner_kernel
def mark_passage(live: LiveTrees, edge: int) -> None:
    """A best path takes `edge`: count that, and mark the ends of the ties that it pays for."""
    ties, side, tie = live.linkings, edge & 1, live.splits[edge >> 1].linking
    ties.passes[2 * tie + side] += 1
    ties.passes[2 * live.edges[edge].outer + side] -= 1
    ties.marks[2 * (tie + side) + side] += 1 - 2 * side
    ties.marks[2 * live.edges[edge].far + side] -= 1 - 2 * side
