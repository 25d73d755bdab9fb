"""The arrays that the tree kernels share.

Splits are numbered from 1. Split n has the edges 2n (left) and 2n + 1 (right), so ``edge >> 1`` is
an edge's split and ``edge & 1`` its side. An edge leads to the split ``child[edge]``, or, if that
is 0, to a leaf worth ``value[edge]``. A leaf is named by the edge that leads to it.

Pieces are numbered through all variables, and each variable ends with one that is always closed.
Throughout the kernels, the index f is a variable, p a piece, and t a constraint.
"""

import math
from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import Array, Record, record

# How a cost term combines the variables' charges. The charges of a ROOT are stored squared.
SUM, MAX, ROOT = 0, 1, 2

CLOSED = math.inf  # the `extra` cost of a piece that a node may not use
DEAD = -1e30  # the value of a leaf that no accepted point within the cost cutoff falls in

# A constraint's activity is a sum of leaves or a sum of terms. Only a *score constraint* has both:
# it says that a score variable is at most its sum of leaves. See `curve_sums`.
CONSTRAINT = record(
    first_tree=np.int64,
    stop_tree=np.int64,
    first_term=np.int64,
    stop_term=np.int64,
    constant=float,
    curve_sum=np.int64,  # of a score constraint, the constraint that reads its score; else NONE
    curve_term=np.int64,  # the term of that constraint which reads it
    is_implied=bool,  # it holds wherever the derived variables have their defined values
    # Scratch space about the last point evaluated:
    score=float,  # the constant plus the leaves
    activity=float,  # the score plus the terms
    verdict=np.int64,
    is_needed=bool,  # the formula rests on it
    # Scratch space about the current node:
    is_binding=bool,  # it must hold, and may still fail
    is_leading=bool,  # its weight is among those that keep their sum; see `weights`
    least=float,  # bounds on its activity
    most=float,
    mean_surplus=float,  # a running mean over its trees' best paths, in units of `scale`
    balanced_surplus=float,  # the surplus by which `rebalance` compares it with the others
)

# A constraint's right-hand side, for one row. An activity below `reject_below` fails, and one from
# `accept_from` on holds. In between rounding decides, unless the activity was added up exactly:
# then it holds from `nominal` on. Multiplying by `scale` makes the constraints comparable.
RHS = record(reject_below=float, accept_from=float, nominal=float, scale=float)

# Indices are unsigned where they can be, which spares Numba a test for negative ones at each use.
TREE = record(root=np.uint32, constraint=np.uint32, first_linking=np.uint32, stop_linking=np.uint32)

SPLIT = record(
    predicate=np.uint32,
    linking=np.uint32,  # the linking constraint of its predicate
    above=np.uint32,  # the nearest edge on the path to it that tests the same variable, or 0
    constraint=np.uint32,
    # Copied from its LINKING, which spares a look-up on the way down a tree:
    variable=np.uint32,
    start=np.int32,
    stop=np.uint32,
)

EDGE = record(
    value=float,  # of the leaf; 0 if the edge leads to a split
    through=float,  # the most that the tree gives from this edge on, net of multipliers
    child=np.uint32,
    outer=np.uint32,  # for these two, see `linking.find_outer_linkings`
    far=np.uint32,
    is_exact=bool,  # it is a leaf, and adding its value causes no rounding
)

# The linking constraint of one predicate in one tree.
LINKING = record(
    predicate=np.uint32,
    variable=np.uint32,
    start=np.int32,  # within the node's box, it sends the pieces start:stop left; -1 if they are
    stop=np.uint32,  # not known to be one run
    chain=np.uint32,  # the first linking constraint of its chain
    stop_of_chain=np.uint32,  # written for that first one only
    is_threshold=bool,  # `start` is its variable's first piece in the box
    least_extra=float,  # the least extra cost on its dearer side
)


class Predicates(NamedTuple):
    """Predicate i sends left the pieces of ``variable[i]`` in ``runs[first[i]:first[i + 1]]``.

    Each line of `runs` is a start and a stop.
    """

    variable: Array
    first: Array
    runs: Array


class Trees(NamedTuple):
    """The trees of all constraints, constraint by constraint."""

    roots: Array  # by tree
    predicate: Array  # by split
    child: Array  # by edge
    value: Array  # by edge
    exact: Array  # by edge: a sum of such leaves has no rounding error
    predicates: Predicates


class Goals(NamedTuple):
    """The constraints, what each must reach, and the no-goods (see `common.find_no_good`).

    For a block of rows, `rhs` is rows by constraints, and row r has the no-goods
    ``first_no_good[r]:first_no_good[r + 1]``.
    """

    constraints: Array
    rhs: Array
    no_good_owners: Array
    no_goods: Array
    first_no_good: Array


class Moves(NamedTuple):
    """What a row may do, and at what cost.

    For a block of rows, `charges` and `origin` have a first dimension for the rows.
    """

    kinds: Array  # by cost term: SUM, MAX or ROOT
    charges: Array  # pieces by cost terms: the least charge on the piece; inf if it is not allowed
    origin: Array  # by variable: the piece of the row's old value
    among: Array  # limits by variables: whether a change of the variable counts against the limit
    most: Array  # by limit: how many of those variables may leave their origin


class Numbering(NamedTuple):
    """How pieces, which differ by row, relate to the trees' cells, which do not."""

    first_piece: Array  # variable f has the pieces first_piece[f]:first_piece[f + 1]
    cell: Array  # rows by pieces: the cell that the piece lies in
    runs: Array  # those of the predicates, in cells
    cells: int


class PieceBox(NamedTuple):
    """The pieces still open at a node. Those of variable f lie in ``low[f]:high[f]``.

    `extra` is CLOSED for a closed piece. For an open one, it is what the piece adds to the first
    cost term beyond its variable's cheapest open piece, or 0 if that term is not a SUM.
    """

    extra: Array
    low: Array
    high: Array


class LinkingConstraints(NamedTuple):
    """The LINKING `records`, tree by tree and from 1 on.

    Record k has the sides 2k (left) and 2k + 1 (right). The other arrays are by side.

    Attributes
    ----------
    multiplier, direction
        The Lagrange multiplier, and a running mean of its subgradients.
    total
        The sum of the multipliers of this same side of all earlier records.
    passes
        How many best paths at this node had this side as the innermost of its chain.
    marks
        Scratch space. On the sides that the latest best paths pay for, its running sum is 1 (left)
        or -1 (right).
    """

    records: Array
    multiplier: Array
    direction: Array
    total: Array
    passes: Array
    marks: Array


class LiveTrees(NamedTuple):
    """The part of the trees that a node can still reach.

    In a copy made by `prune`, each split comes after those below it, and the trees are interleaved.
    The leaves and `surplus` are stored multiplied by their constraint's weight.
    """

    trees: Array
    splits: Array
    edges: Array
    best: Array  # by split: the most that the tree gives below it, net of multipliers; best[0] = 0
    linkings: LinkingConstraints
    weights: Array  # by constraint
    surplus: Array  # by constraint: its trees that are down to one leaf, less its right-hand side
    queue: Array  # scratch space with room for all splits; see `evaluate.queue_roots`


class SearchState(NamedTuple):
    """One row's search: what it reads, its best point so far, and scratch space."""

    trees: Trees
    goals: Goals
    moves: Moves
    box: PieceBox  # all the pieces that the row may use
    movable: PieceBox  # the part of that in which local search rates its next move
    best: Array  # by variable: the best point's piece
    result: Record  # a RESULT
    leaves: Array  # by tree: the leaf of the last point evaluated
    change: Array  # by piece: what a move there does to one constraint's activity
    violation_decrease: Array  # by piece: what a move there does for all constraints
    pending: Array  # for `evaluate.sweep`
    totals: Array  # by cost term
    first_feasible: bool  # any accepted point will do
