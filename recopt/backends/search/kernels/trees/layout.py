"""The arrays that the kernels share.

Split n has the edges 2n (left) and 2n + 1 (right). An edge leads to the split ``child[edge]``, or,
if that is 0, to a leaf worth ``value[edge]``. Pieces are numbered through all variables, and
each variable ends with one that is always closed.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any
Record: TypeAlias = Any

SUM, MAX, ROOT = 0, 1, 2  # how a cost term combines its charges; those of a root come squared
REFUSED, DOUBTFUL, SURE = 0, 1, 2
CLOSED = math.inf
ANYTHING = -2  # in a refusal, for a tree or a variable that had no part in it
DEAD = -1e30  # the value of a leaf that no accepted point within the cost cutoff falls in

# Typed, or numba would compile each callee again for the literal.
NONE: Any = np.int64(-1)
YES: Any = np.bool_(True)
NO: Any = np.bool_(False)


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# A constraint owns a span of trees or a span of terms. Only a member of a `pool` has both, and that
# constraint's term `pool_term` reads its score. A constraint that `is_implied` holds wherever the
# derived variables are at their values. The other fields are scratch space: from `score` to
# `is_needed` about the last point judged, and the rest about the node in hand.
CONSTRAINT = record(
    first_tree=np.int64,
    stop_tree=np.int64,
    first_term=np.int64,
    stop_term=np.int64,
    constant=float,
    pool=np.int64,
    pool_term=np.int64,
    is_implied=bool,
    score=float,
    activity=float,
    verdict=np.int64,
    is_needed=bool,
    is_binding=bool,
    is_leading=bool,
    least=float,
    most=float,
    surplus=float,
    standing=float,
)

# An activity below `reject_below` fails and one from `accept_from` on holds. In between rounding
# decides, unless the activity was added up exactly: then it holds from `exact` on. `scale` makes
# constraints comparable.
GOAL = record(reject_below=float, accept_from=float, nominal=float, scale=float)

# `unproved` is the least bound of the nodes that were given up to rounding.
RESULT = record(cost=float, bound=float, unproved=float, work=float, nodes=np.int64, is_late=bool)

TREE = record(root=np.int32, constraint=np.int32, first_tie=np.int32, stop_tie=np.int32)

# `entry` is the edge that leads to a split.
SPLIT = record(predicate=np.int32, variable=np.int32, tie=np.int32, entry=np.int32)

# `through` is the most that a tree makes from this edge on, net of multipliers. For `outer` and
# `far`, see `ties`. Only a leaf `is_exact`, if adding it causes no rounding.
EDGE = record(
    value=float, through=float, child=np.int32, outer=np.int32, far=np.int32, is_exact=bool
)

# Within the node's box, a tie sends the pieces start:stop left; `start` is -1 if that takes several
# runs to say. `chain` is the first tie of its chain.
TIE = record(predicate=np.int32, variable=np.int32, start=np.int32, stop=np.int32, chain=np.int32)


class Predicates(NamedTuple):
    """Predicate p sends left the pieces of ``variable[p]`` in ``runs[first[p]:first[p + 1]]``."""

    variable: Array
    first: Array
    runs: Array


class Trees(NamedTuple):
    """The trees of all constraints, constraint by constraint. A sum of `exact` leaves has no
    rounding error."""

    roots: Array
    predicate: Array
    child: Array
    value: Array
    exact: Array
    predicates: Predicates


class Goals(NamedTuple):
    """The constraints, what each must reach, and the doubtful cases that were asked about and
    failed.

    Line k of `refused` has such a point's leaves and then its pieces; ``refused_by[k]`` is the
    constraint. For a block of rows, `rhs` has one more variable in front, and row r owns the lines
    ``first_refusal[r]:first_refusal[r + 1]``.
    """

    constraints: Array
    rhs: Array
    refused_by: Array
    refused: Array
    first_refusal: Array


class Moves(NamedTuple):
    """What a row may do: the least `charges` by piece and cost term, inf where it is not allowed.

    `kinds` says how each term combines. At most ``most[k]`` variables of ``among[k]`` may leave
    their `origin`. For a block of rows, `charges` and `origin` have one more variable in front.
    """

    kinds: Array
    charges: Array
    origin: Array
    among: Array
    most: Array


class Numbering(NamedTuple):
    """Variable f has the pieces ``first_piece[f]:first_piece[f + 1]``, and `cell` has, by row, the
    cell that each lies in. `runs` are those of the predicates, in cells."""

    first_piece: Array
    cell: Array
    runs: Array
    cells: int


class Request(NamedTuple):
    """What is asked. For a block of rows, `cost_cutoff` and `seconds` have one entry a row.

    An action counts as cheaper if it saves the share `gap`. Derived values keep the share `inset`
    clear of their pieces' ends. `clock` holds the time.
    """

    cost_cutoff: Any
    seconds: Any
    gap: float
    inset: float
    first_witness: bool
    clock: Array


class Results(NamedTuple):
    """By row: a RESULT, the best point, its leaves, and each constraint's verdict (NONE: not
    needed)."""

    summary: Array
    points: Array
    leaves: Array
    verdicts: Array


class Box(NamedTuple):
    """The pieces still open at a node. Those of variable f lie in ``low[f]:high[f]``.

    `extra` is what a piece adds to the summed cost beyond its variable's cheapest, or CLOSED.
    """

    extra: Array
    low: Array
    high: Array


class LinkingConstraints(NamedTuple):
    """The TIE `records`, tree by tree and from 1 on. Tie k has the sides 2k (left) and 2k + 1.

    Attributes
    ----------
    multiplier, drift
        By side: its multiplier, and a running mean of that multiplier's subgradients.
    total
        The sum of the multipliers of this side and of those in its chain that contain it.
    passes
        How many best paths at this node had this side as the innermost of its chain.
    marks
        Scratch space: steps that add up to 1 on the sides that the latest best paths pay.
    """

    records: Array
    multiplier: Array
    drift: Array
    total: Array
    passes: Array
    marks: Array


class LiveTrees(NamedTuple):
    """The part of the trees that a node can still reach, tree by tree, parents before children.

    Leaves, and each constraint's `surplus` (its decided trees less its floor), come multiplied
    by the constraint's weight. `best` is the most that a tree makes below a split, net of
    multipliers.
    """

    trees: Array
    splits: Array
    edges: Array
    best: Array
    ties: LinkingConstraints
    weights: Array
    surplus: Array


class SearchState(NamedTuple):
    """One row's search: what it reads, its `best` point and its RESULT so far, and scratch space.

    `box` has all the pieces that the row may use. A walker `is_hasty` if any action will do.
    """

    trees: Trees
    goals: Goals
    moves: Moves
    box: Box
    best: Array
    result: Record
    leaves: Array
    change: Array
    relief: Array
    stack: Array
    totals: Array
    is_hasty: bool
