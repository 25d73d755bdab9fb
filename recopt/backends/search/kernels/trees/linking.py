"""The linking constraints between trees and variables: one for each predicate of each tree.

Each has two sides, and says "if the tree's leaf lies on this side, so does the point".

A tree's linking constraints on one variable form a *chain* where each sends left all that the one
before it does, as rising thresholds do. A path that goes left at one then lies left of all later
ones too, even if it never meets them, and it pays their multipliers; likewise to the right. It need
not pay again for what an *outer* one of the chain, further up the path, has covered.

For example, a tree asks a < 2, a < 5 and a < 8, in any places. Going left at 5 pays the left
multipliers of 5 and 8. Going left at 2 after that pays only the one of 2.
"""

from recopt.backends.search.kernels.common import NONE
from recopt.backends.search.kernels.trees.layout import LinkingConstraints, LiveTrees, Predicates
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.compiling import inner_kernel, lean_kernel

IN_USE = -1  # in `Sides.renumbered`: the next copy has a split with this linking constraint


@lean_kernel
def copy_linkings(
    predicates: Predicates, parent: LinkingConstraints, live: LiveTrees, sides: Sides
) -> None:
    """Copy the parent's linking constraints that are IN_USE to `live`, and find their chains.

    Their new numbers are left in `sides.renumbered`.
    """
    linkings, records = live.linkings, live.linkings.records
    count = 1
    for tree in range(len(live.trees)):
        own = live.trees[tree]
        first = count
        for old in range(own.first_linking, own.stop_linking):
            if sides.renumbered[old] != IN_USE:
                continue
            new, before = records[count], records[count - 1]
            predicate = parent.records[old].predicate
            new.predicate, new.variable = predicate, predicates.variable[predicate]
            new.start, new.stop = sides.left_runs[predicate].start, sides.left_runs[predicate].stop
            # Free of branches on purpose. Pieces are numbered through all variables, so nested
            # runs belong to the same one.
            is_nested = (new.start >= 0) & (new.start <= before.start) & (before.stop <= new.stop)
            new.chain = before.chain if is_nested & (count > first) else count
            for side in range(2):
                linkings.multiplier[2 * count + side] = parent.multiplier[2 * old + side]
                linkings.direction[2 * count + side] = parent.direction[2 * old + side]
            sides.renumbered[old] = count
            count += 1
        own.first_linking, own.stop_linking = first, count
    records[0].chain = records[count].chain = NONE  # so that no chain runs past either end


@inner_kernel
def stop_of_linkings(live: LiveTrees) -> int:
    """The linking constraints in use are ``1:stop_of_linkings(live)``."""
    return live.trees[-1].stop_linking if len(live.trees) else 1


@lean_kernel
def find_outer_linkings(live: LiveTrees, sides: Sides) -> None:
    """Renumber each split's linking constraint k, and write `outer` and `far` of its two edges.

    `outer` is the nearest one to k in its chain whose same side the path has already taken, or 0.
    If that one implies k's side, it is k itself. The left edge then pays for ``k:far``, and the
    right edge for ``far:k + 1``.
    """
    splits, records = live.splits, live.linkings.records
    for node in range(1, len(live.best)):
        k = sides.renumbered[splits[node].linking]
        splits[node].linking = k
        chain = records[k].chain
        outer_left, outer_right = 0, 0
        is_alone = (chain == k) & (records[k + 1].chain != chain)
        if not is_alone:
            edge = splits[node].entry
            while edge:  # up to the root
                other = splits[edge >> 1].linking
                if records[other].chain == chain:
                    if edge & 1:
                        outer_right = max(outer_right, min(other, k))
                    elif outer_left == 0:
                        outer_left = max(other, k)
                    else:
                        outer_left = min(outer_left, max(other, k))
                edge = splits[edge >> 1].entry
        far_left = outer_left
        if outer_left == 0:  # the left edge pays up to the end of the chain
            far_left = k + 1
            while records[far_left].chain == chain:
                far_left += 1
        left, right = live.edges[2 * node], live.edges[2 * node + 1]
        left.outer, left.far = outer_left, far_left
        right.outer, right.far = outer_right, max(outer_right + 1, chain)


@lean_kernel
def add_up_chains(linkings: LinkingConstraints, stop: int) -> None:
    """Write each side's `total`: the sum of the multipliers that lying on that side implies.

    Left sides add up from the end of their chain, and right sides from its start.
    """
    records, multiplier = linkings.records, linkings.multiplier
    left, right = 0.0, 0.0
    for k in range(1, stop):
        back = stop - k
        # Free of branches on purpose: multiplying by False restarts a sum at a new chain.
        left = multiplier[2 * back] + left * (records[back + 1].chain == records[back].chain)
        right = multiplier[2 * k + 1] + right * (records[k].chain != k)
        linkings.total[2 * back] = left
        linkings.total[2 * k + 1] = right


@inner_kernel
def mark_edge(live: LiveTrees, edge: int) -> None:
    """Record that a best path takes `edge`, in `passes` and in `marks`.

    `marks` gets +1 at the first linking constraint that the edge pays for, and -1 after the last.
    """
    linkings = live.linkings
    side, k = edge & 1, live.splits[edge >> 1].linking
    linkings.passes[2 * k + side] += 1
    linkings.passes[2 * live.edges[edge].outer + side] -= 1  # that is no longer the innermost
    # Free of branches on purpose. On the left this marks k:far, and on the right far:k + 1.
    sign = 1 - 2 * side
    linkings.marks[2 * (k + side) + side] += sign
    linkings.marks[2 * live.edges[edge].far + side] -= sign
