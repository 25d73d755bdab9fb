"""The linking constraints between trees and variables: one for each predicate of each tree.

Each has two sides, and says "if the tree's leaf lies on this side, so does the point".

A tree's linking constraints on one variable form a *chain* where each sends left all that the one
before it does, as rising thresholds do. A path that goes left at one then lies left of all later
ones too, even if it never meets them, and it pays their multipliers; likewise to the right. It need
not pay again for what an *outer* one of the chain, further up the path, has covered.

For example, a tree asks a < 2, a < 5 and a < 8, in any places. Going left at 5 pays the left
multipliers of 5 and 8. Going left at 2 after that pays only the one of 2.
"""

from recopt.backends.search.kernels.trees.layout import LiveTrees, PieceBox
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.compiling import inner_kernel, lean_kernel

IN_USE = -1  # in `Sides.renumbered`: the next copy has a split with this linking constraint


@lean_kernel
def copy_linkings(parent: LiveTrees, live: LiveTrees, box: PieceBox, sides: Sides) -> None:
    """Copy the parent's linking constraints that are IN_USE to `live`, and find their chains.

    Their new numbers are left in `sides.renumbered`.
    """
    source = live.queue  # by new number: the old one
    stop = 1
    for old in range(1, stop_of_linkings(parent)):
        source[stop] = old
        stop += sides.renumbered[old] == IN_USE  # free of branches on purpose

    inherited, linkings, records = parent.linkings, live.linkings, live.linkings.records
    records[0].start = records[0].stop = records[0].chain = 0
    k = 1
    for tree in range(len(live.trees)):
        own = live.trees[tree]
        first = k
        while k < stop and source[k] < own.stop_linking:
            old, new, before = source[k], records[k], records[k - 1]
            predicate = inherited.records[old].predicate
            new.predicate, new.variable = predicate, inherited.records[old].variable
            new.start, new.stop = sides.left_runs[predicate].start, sides.left_runs[predicate].stop
            new.is_threshold = new.start == box.low[new.variable]
            new.least_extra = max(
                sides.least_extra[2 * predicate], sides.least_extra[2 * predicate + 1]
            )
            # Free of branches on purpose. Pieces are numbered through all variables, so nested
            # runs belong to the same one.
            is_nested = (new.start >= 0) & (new.start <= before.start) & (before.stop <= new.stop)
            continues = is_nested & (k > first)
            new.chain = k - (k - before.chain) * continues
            records[new.chain].stop_of_chain = k + 1
            for side in range(2):
                linkings.multiplier[2 * k + side] = inherited.multiplier[2 * old + side]
                linkings.direction[2 * k + side] = inherited.direction[2 * old + side]
            sides.renumbered[old] = k
            k += 1
        own.first_linking, own.stop_linking = first, k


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
    for node in range(len(splits) - 1, 0, -1):  # each split after those above it
        k = sides.renumbered[splits[node].linking]
        splits[node].linking, splits[node].variable = k, records[k].variable
        splits[node].start, splits[node].stop = records[k].start, records[k].stop
        chain = records[k].chain
        stop_of_chain = records[chain].stop_of_chain
        nearest_left, nearest_right = stop_of_chain, 0
        edge = splits[node].above
        while edge:
            other = splits[edge >> 1].linking
            is_in_chain, went_right = records[other].chain == chain, (edge & 1) == 1
            nearest_left = min(
                nearest_left, other if is_in_chain & (not went_right) else stop_of_chain
            )
            nearest_right = max(nearest_right, other if is_in_chain & went_right else 0)
            edge = splits[edge >> 1].above
        left, right = live.edges[2 * node], live.edges[2 * node + 1]
        left.far = max(nearest_left, k)
        left.outer = left.far if nearest_left < stop_of_chain else 0
        right.outer = min(nearest_right, k)
        right.far = max(right.outer + 1, chain)


@inner_kernel
def mark_edge(live: LiveTrees, edge: int) -> None:
    """Record that a best path takes `edge`, in `passes` and in `marks`.

    `marks` gets +1 at the near end of the linking constraints that the edge pays for, and -1 at the
    far end. On the left those are k:far, and on the right far:k + 1.
    """
    linkings = live.linkings
    side, k = edge & 1, live.splits[edge >> 1].linking
    linkings.passes[2 * k + side] += 1
    linkings.passes[2 * live.edges[edge].outer + side] -= 1  # that is no longer the innermost
    linkings.marks[2 * (k + side) + side] += 1
    linkings.marks[2 * live.edges[edge].far + side] -= 1
