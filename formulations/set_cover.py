"""Relabeling a tree, as weighted partial set cover.

Source: Kanamori, Takagi, Kobayashi and Ike, "Learning Decision Trees and Forests with Algorithmic
Recourse", ICML 2024, Proposition 2.

Row n reaches the leaves L_n within the budget. Flipping the refusing leaf i adds c_i errors: its
rows of the other class, less its rows of the target class. With z_i = 1 for each accepting leaf,

    minimise    sum of c_i z_i over the refusing leaves
    subject to  u_n <= sum of z_i over i in L_n        row n has recourse
                sum of u_n >= (1 - delta) N
                z_i, u_n in {0, 1}

Here every set of refusing leaves is tried. To let any leaf flip, start with all refusing.
"""

from collections.abc import Mapping, Sequence, Set
from itertools import combinations


def cheapest_flips(
    reaches: Sequence[Set[int]], accepting: Set[int], costs: Mapping[int, float], delta: float
) -> tuple[float, tuple[int, ...]]:
    """The least cost and its leaves. `costs` has an entry for each refusing leaf."""
    feasible = []
    for size in range(len(costs) + 1):
        for flipped in combinations(costs, size):
            stranded = sum(leaves.isdisjoint({*accepting, *flipped}) for leaves in reaches)
            if stranded / len(reaches) <= delta:
                feasible.append((sum(costs[leaf] for leaf in flipped), flipped))
    return min(feasible)
