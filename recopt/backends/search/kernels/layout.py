"""The arrays that the kernels share.

Split n has the edges 2n (left) and 2n + 1 (right). An edge leads to the split ``child[edge]``, or,
if that is 0, to a leaf worth ``value[edge]``.
"""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any

SUM, MAX, ROOT = 0, 1, 2
DEAD = -1e30  # the value of a leaf that no accepted point within the ceiling falls in


class Model(NamedTuple):
    """The whole forest. Conditions and cells are as in `recopt.models.forest.Forest`."""

    roots: Array
    condition: Array
    child: Array
    value: Array
    exact: Array
    constant: float
    feature: Array
    first_run: Array
    run_start: Array
    run_stop: Array
    first_cell: Array


class Goal(NamedTuple):
    """A `Threshold`, and the leaves of the points that the model itself has refused."""

    floor: float
    sure: float
    exact: float
    refused: Array


class Limits(NamedTuple):
    among: Array
    most: Array


class Request(NamedTuple):
    ceiling: float
    first_witness: bool
    seconds: float
    most_work: float
    clock: Array


class Row(NamedTuple):
    """One row's costs: `charges` by cell and term (inf where not allowed), and each term's kind."""

    kinds: Array
    charges: Array
    origin: Array
    among: Array
    most: Array


class Best(NamedTuple):
    """The cheapest accepted point so far; `cost` and `work` have one entry."""

    point: Array
    cost: Array
    work: Array


class Domain(NamedTuple):
    """The cells still open at a node. Those of feature f lie in ``low[f]:high[f]``.

    `extra` is what a cell adds to the summed cost beyond its feature's cheapest, inf if closed.
    """

    extra: Array
    low: Array
    high: Array


class Live(NamedTuple):
    """The part of the forest that a node can still reach, parents before children.

    Within the node's domain, split n sends the cells ``start[n]:stop[n]`` left; `start` is -1 if
    it takes several runs to say. `toll` is what a tree pays for taking an edge, and `best` the
    most that it can make below a split, net of tolls.
    """

    roots: Array
    condition: Array
    feature: Array
    start: Array
    stop: Array
    child: Array
    value: Array
    toll: Array
    best: Array
    constant: float
