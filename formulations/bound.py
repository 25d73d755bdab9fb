"""The least Lagrangian bound on "some affordable point passes all tests", as a linear program.

Sources: Misic, "Optimization of Tree Ensembles", Operations Research 2020, for the ties between
trees and axes; Guignard and Kim, "Lagrangean Decomposition", Mathematical Programming 1987.

A point takes one piece of each axis f. The variables are a multiplier m_e for each edge, a weight
w_t for each test, and prices p_0 for the cost and p_k for each limit on changes, all at least 0.

    minimise    sum_t w_t surplus_t + sum_i u_i + sum_f v_f + p_0 room + sum_k p_k most_k
    subject to  u_i >= w_t leaf - sum of m_e on the path to it      each leaf of tree i, in test t
                v_f >= sum of m_e over the edges on whose side the piece lies
                       + sum_t w_t table_tf(piece) - p_0 extra(piece)
                       - sum of p_k over the limits on f, unless the piece is f's origin
                sum_t w_t = 1

A negative optimum proves that there is no such point.
"""

import math
from collections.abc import Mapping, Sequence, Set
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

    def follow(node: Any, u: Any, w_t: Any, paid: Any) -> None:
        if isinstance(node, Split):
            m_left, m_right = variable(), variable()
            for piece in extra[node.axis]:
                profit[piece] += m_left if piece in node.left_pieces else m_right
            follow(node.left, u, w_t, paid + m_left)
            follow(node.right, u, w_t, paid + m_right)
        elif node > -math.inf:
            program.addConstraint(u >= w_t * node - paid)

    for w_t, test in zip(w, tests, strict=True):
        parts.append(w_t * test.surplus)
        for piece, entry in test.table.items():
            profit[piece] += w_t * entry
        for tree in test.trees:
            parts.append(u := variable(None))
            follow(tree, u, w_t, 0)
    for f, pieces in enumerate(extra):
        parts.append(v := variable(None))
        fee = pulp.lpSum(p_k for p_k, (axes, _) in zip(p, limits, strict=True) if f in axes)
        for piece in pieces:
            program += v >= profit[piece] - fee * (piece != origin[f])
    program += pulp.lpSum(w) == 1
    program += pulp.lpSum(parts)
    return optimum(program)
