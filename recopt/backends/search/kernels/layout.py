"""The arrays that the kernels share.

Split n has the edges 2n (left) and 2n + 1 (right). An edge leads to the split ``child[edge]``, or,
if that is 0, to a leaf worth ``value[edge]``.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any

SUM, MAX, ROOT = 0, 1, 2
NONE: Any = np.int64(-1)  # typed, or numba would compile each callee again for the literal
DEAD = -1e30  # the value of a leaf that no accepted point within the ceiling falls in


class Conditions(NamedTuple):
    """Condition c sends left the cells of ``feature[c]`` in ``runs[first[c]:first[c + 1]]``."""

    feature: Array
    first: Array
    runs: Array


class Model(NamedTuple):
    """The whole forest. Feature f has the cells ``first_cell[f]:first_cell[f + 1]``."""

    roots: Array
    condition: Array
    child: Array
    value: Array
    exact: Array
    constant: float
    conditions: Conditions
    first_cell: Array


class Goal(NamedTuple):
    """A `Threshold`, and the leaves of the points that the model itself has refused."""

    floor: float
    sure: float
    exact: float
    refused: Array


class Request(NamedTuple):
    ceiling: float
    first_witness: bool
    seconds: float
    most_work: float
    clock: Array


class Row(NamedTuple):
    """A row: `charges` by cell and cost term, inf where a cell is not allowed.

    `kinds` says how each term combines. At most ``most[k]`` features of ``among[k]`` may leave
    their `origin`. For a block of rows, `charges` and `origin` have one more axis in front.
    """

    kinds: Array
    charges: Array
    origin: Array
    among: Array
    most: Array


class Results(NamedTuple):
    """By row: the best point, its cost, a lower bound, the work done, and, where rounding may
    refuse the point, a flag and its leaves."""

    points: Array
    costs: Array
    bounds: Array
    work: Array
    doubtful: Array
    leaves: Array


class Domain(NamedTuple):
    """The cells still open at a node. Those of feature f lie in ``low[f]:high[f]``.

    `extra` is what a cell adds to the summed cost beyond its feature's cheapest, inf if closed.
    """

    extra: Array
    low: Array
    high: Array


CONDITION, FEATURE, START, STOP, ENTRY = range(5)


class Live(NamedTuple):
    """The part of the forest that a node can still reach, parents before children.

    A line of `splits` has the split's CONDITION and FEATURE, the edge that is its ENTRY, and the
    cells START:STOP that it sends left within the node's domain (START is -1 if it takes several
    runs to say). `toll` is what a tree pays for taking an edge, and `best` the most that it can
    make below a split, net of tolls.
    """

    roots: Array
    splits: Array
    child: Array
    value: Array
    toll: Array
    best: Array
    constant: float
