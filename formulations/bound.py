"""The least Lagrangian bound on "some affordable point passes all tests", as a linear program.

Sources: Misic, "Optimization of Tree Ensembles", Operations Research 2020, for the ties between
trees and axes; Guignard and Kim, "Lagrangean Decomposition", Mathematical Programming 1987.

A point takes one piece of each axis f. A *side* e is the set of pieces that one of a tree's splits
sends left, or right. A leaf lies on a side if some edge of its path has that side or a part of it.
The variables are a multiplier m_e for each side in each tree, a weight w_t for each test, and
prices p_0 for the cost and p_k for each limit on changes, all at least 0.

    minimise    sum_t w_t surplus_t + sum_i u_i + sum_f v_f + p_0 room + sum_k p_k most_k
    subject to  u_i >= w_t leaf - sum of m_e over the sides it lies on   each leaf of tree i, test t
                v_f >= sum of m_e over the sides on which the piece lies
                       + sum_t w_t table_tf(piece) - p_0 extra(piece)
                       - sum of p_k over the limits on f, unless the piece is f's origin
                sum_t w_t = 1

A negative optimum proves that there is no such point.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import count
from typing import Any, NamedTuple

import pulp

from formulations.milp import optimum


class Split(NamedTuple):
    """Each side is a Split or a leaf's value; -inf for a leaf that no point reaches."""

    axis: int
    left_pieces: Set[int]
    left: Any
    right: Any


class Requirement(NamedTuple):
    """A test: `surplus`, the trees' leaves and the pieces' `table` entries add up to 0 or more."""

    surplus: float
    trees: Sequence[Split]
    table: Mapping[int, float]


def least_bound(
    tests: Sequence[Requirement],
    extra: Sequence[Mapping[int, float]],
    room: float,
    origin: Sequence[int],
    limits: Sequence[tuple[Set[int], int]] = (),
) -> float:
    """``extra[f]`` has the cost of each piece of axis f. A limit is some axes, and its `most`."""
    program, names = pulp.LpProblem("bound"), (f"x{k}" for k in count())

    def variable(least: float | None = 0) -> Any:
        return program.add_variable(next(names), least)

    w, p_0, p = [variable() for _ in tests], variable(), [variable() for _ in limits]
    profit = {piece: -p_0 * cost for costs in extra for piece, cost in costs.items()}
    parts = [p_0 * room, pulp.lpDot(p, [most for _, most in limits])]

    def leaves(node: Any, path: tuple[frozenset[int], ...]) -> Iterator[tuple[float, Any]]:
        if isinstance(node, Split):
            left = frozenset(extra[node.axis]) & frozenset(node.left_pieces)
            yield from leaves(node.left, (*path, left))
            yield from leaves(node.right, (*path, frozenset(extra[node.axis]) - left))
        else:
            yield node, path

    def tie(tree: Split, u: Any, w_t: Any) -> None:
        m = {side: variable() for side in {e for _, path in leaves(tree, ()) for e in path}}
        for side, m_e in m.items():
            for piece in side:
                profit[piece] += m_e
        for leaf, path in leaves(tree, ()):
            if leaf > -math.inf:
                paid = pulp.lpSum(m[side] for side in m if any(e <= side for e in path))
                program.addConstraint(u >= w_t * leaf - paid)

    for w_t, test in zip(w, tests, strict=True):
        parts.append(w_t * test.surplus)
        for piece, entry in test.table.items():
            profit[piece] += w_t * entry
        for tree in test.trees:
            parts.append(u := variable(None))
            tie(tree, u, w_t)
    for f, pieces in enumerate(extra):
        parts.append(v := variable(None))
        fee = pulp.lpSum(p_k for p_k, (axes, _) in zip(p, limits, strict=True) if f in axes)
        for piece in pieces:
            program += v >= profit[piece] - fee * (piece != origin[f])
    program += pulp.lpSum(w) == 1
    program += pulp.lpSum(parts)
    return optimum(program)
