"""What the tree search and the network search share: the formula, no-goods, and their answers."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from recopt.compiling import lean_kernel

Array: TypeAlias = Any
Record: TypeAlias = Any  # one element of an array whose dtype was made by `record`

# -1, True and False with a fixed type. Numba would compile a callee again for each plain literal.
NONE: Any = np.int64(-1)
YES: Any = np.bool_(True)
NO: Any = np.bool_(False)

# A constraint's verdict at a point. It is DOUBTFUL if the rounding in the user's model decides.
REJECTED, DOUBTFUL, SURE = 0, 1, 2

# A clause's kind: one constraint, all of its children, or any of them.
LEAF, ALL, ANY = 0, 1, 2

# A clause's status: what the branching down to a node has decided about it.
OPEN, REQUIRED, DROPPED = 0, 1, 2

# In a no-good, the entry of a tree or a variable that the constraint does not read.
ANYTHING = -2


def record(**fields: Any) -> np.dtype[Any]:
    """A structured dtype with these fields. Kernels read them as attributes."""
    return np.dtype(list(fields.items()), align=True)


# The formula over the constraints is an array of these: the root first, parents before children.
CLAUSE = record(
    kind=np.int64,
    constraint=np.int64,  # of a LEAF
    first=np.int64,  # the children of an ALL or an ANY are first:stop
    stop=np.int64,
    is_decisive=bool,  # an ANY that the tree search branches on before it computes a bound
    # Scratch space about the current node:
    status=np.int64,
    truth=np.int64,  # whether it holds at none, some or all of the node's points
    # Scratch space about the last point evaluated:
    shortfall=float,  # how far it is from holding; 0 exactly if it holds
    is_needed=bool,  # whether it is part of the choice of disjuncts with the least shortfall
)

# A function of one variable on one of its pieces: ``base + slope * position``.
ENTRY = record(base=float, slope=float)

RESULT = record(
    cost=float,  # of the best point; inf if none was found
    bound=float,  # no point costs less
    unproved=float,  # the least bound of the nodes that were given up because of rounding
    work=float,  # a count of operations, the same on every machine
    nodes=np.int64,
    is_late=bool,  # whether the time limit stopped the search
)


class Request(NamedTuple):
    """What is asked. For a block of rows, `cost_cutoff` and `seconds` have one entry a row."""

    cost_cutoff: Any
    seconds: Any
    gap: float  # a point counts as cheaper if it saves this share of the cost
    tightening: float  # derived values stay this share of their size inside their pieces
    first_witness: bool  # stop at the first accepted point, whatever it costs
    clock: Array  # entry 0 is the time, kept by another thread; inf means "stop"


class Results(NamedTuple):
    """The answers for a block of rows."""

    summary: Array  # a RESULT for each row
    points: Array  # rows by variables: the best point's pieces
    leaves: Array  # rows by trees: its leaves
    verdicts: Array  # rows by constraints: its verdicts; NONE for constraints it does not need


@lean_kernel
def find_no_good(
    owners: Array, no_goods: Array, constraint: int, leaves: Array, pieces: Array
) -> int:
    """The no-good by which `constraint` is known to fail at these leaves and pieces, or NONE.

    Line k of `no_goods` has a leaf for each tree and then a piece for each variable, at which the
    constraint ``owners[k]`` was in doubt and then failed. Without trees, `leaves` is empty.
    """
    for k in range(len(owners)):
        if owners[k] != constraint:
            continue
        is_same = True
        for j in range(no_goods.shape[1]):
            own = leaves[j] if j < len(leaves) else pieces[j - len(leaves)]
            if no_goods[k, j] != own and no_goods[k, j] != ANYTHING:
                is_same = False
                break
        if is_same:
            return k
    return NONE


@lean_kernel
def locate(starts: Array, first: int, stop: int, value: float) -> int:
    """The last index in first:stop whose start is at most `value`; `first` if there is none.

    `starts` rises. It may be one field of an array of records, as in ``pieces["start"]``.
    """
    while stop - first > 1:
        middle = (first + stop) // 2
        if starts[middle] <= value:
            first = middle
        else:
            stop = middle
    return first
