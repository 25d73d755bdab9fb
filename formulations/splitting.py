"""The greedy splitting problem of a recourse-aware tree.

Source: Kanamori, Takagi, Kobayashi and Ike, "Learning Decision Trees and Forests with Algorithmic
Recourse", ICML 2024.

Row n has a label y_n, a weight w_n, and the set A_n of points that allowed actions within the
budget lead to, x_n among them. For a tree h,

    R(h)     = sum of w_n over the rows with h(x_n) != y_n
    Omega(h) = sum of w_n over the rows with h(x) = refuse for every x in A_n
    Phi(h)   = R(h) + lambda Omega(h) + gamma G(h)

G is the sum over the leaves of 2 p q / (p + q), for class weights p and q. The paper has gamma = 0.
A step replaces one leaf by a test and two leaves, with the test and both labels that minimise Phi
of the whole tree. Here every candidate tree is built, and Phi is computed from its definition.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Test = Callable[[pd.DataFrame], Mask]


@dataclass(frozen=True)
class Sample:
    """`points` lists all of every A_n, and `owner` the n of each. The first points are the x_n."""

    points: pd.DataFrame
    owner: NDArray[np.int64]
    is_target: Mask
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class Leaf:
    holds: Mask  # which of the points lie in it
    accepts: bool


def objective(sample: Sample, leaves: Sequence[Leaf], rate: float, gamma: float = 0.0) -> float:
    """Phi, with `rate` for lambda."""
    rows, weights = len(sample.weights), sample.weights
    accepted = np.any([leaf.holds & leaf.accepts for leaf in leaves], axis=0)
    errors = weights[accepted[:rows] != sample.is_target].sum()
    stranded = weights[~np.isin(np.arange(rows), sample.owner[accepted])].sum()
    gini = 0.0
    for leaf in leaves:
        p = weights[leaf.holds[:rows] & sample.is_target].sum()
        q = weights[leaf.holds[:rows] & ~sample.is_target].sum()
        gini += 2 * p * q / (p + q)
    return float(errors + rate * stranded + gamma * gini)


def best_split(
    sample: Sample,
    others: Sequence[Leaf],
    leaf: Leaf,
    tests: Iterable[Test],
    rate: float,
    gamma: float = 0.0,
) -> tuple[float, list[Leaf]]:
    """The least Phi from splitting `leaf`, and the two new leaves; (inf, []) if no test can."""
    best: tuple[float, list[Leaf]] = (np.inf, [])
    for test in tests:
        passes = test(sample.points)
        sides = [leaf.holds & passes, leaf.holds & ~passes]
        if all(side[: len(sample.weights)].any() for side in sides):
            for labels in product((True, False), repeat=2):
                children = list(map(Leaf, sides, labels))
                value = objective(sample, [*others, *children], rate, gamma)
                best = min(best, (value, children), key=lambda pair: pair[0])
    return best
