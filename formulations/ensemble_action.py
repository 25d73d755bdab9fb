"""The cheapest action for a forest, as a mixed-integer program.

With a binary y_ti for "z falls in leaf i of tree t", that leaf's box [l_ti, u_ti] and its share
v_ti of class 1:

    min   sum_j w_j |z_j - x_j|
    s.t.  sum_i y_ti = 1                                     for each tree t
          sum_i l_tij y_ti <= z_j <= sum_i u_tij y_ti        for each tree t and feature j
          sum_t sum_i v_ti y_ti >= T / 2 + epsilon           a tie goes to class 0

This is the textbook disjunction over leaves. recopt uses ordered binaries on thresholds instead,
so the two share no step. Features are whole, and epsilon must be below the smallest step in a vote.
"""

from typing import Any

import pulp

from formulations.milp import moved_point, optimum
from formulations.tree_action import leaf_boxes


def cheapest_cost(
    forest: Any, x: Any, low: Any, high: Any, weights: Any, epsilon: float = 1e-6
) -> float:
    program = pulp.LpProblem("ensemble", pulp.LpMinimize)
    z, votes = moved_point(program, x, low, high, weights), []
    for t, member in enumerate(forest.estimators_):
        leaves, lows, highs = zip(*leaf_boxes(member.tree_, low, high), strict=True)
        y = [program.add_variable(f"y{t}_{i}", 0, 1, "Integer") for i in leaves]
        program += pulp.lpSum(y) == 1
        for j in range(len(x)):
            program += z[j] >= pulp.lpDot([float(box[j]) for box in lows], y)
            program += z[j] <= pulp.lpDot([float(box[j]) for box in highs], y)
        votes.append(pulp.lpDot([float(member.tree_.value[i, 0, 1]) for i in leaves], y))
    program += pulp.lpSum(votes) >= len(votes) / 2 + epsilon
    return optimum(program)
