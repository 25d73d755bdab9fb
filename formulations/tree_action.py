"""The cheapest action for one tree.

Each leaf i is a box r_i with a label. For a cost that grows with each feature's distance,

    min over leaves i labelled 1 of  c(x, nearest point to x of r_i within [low, high]).

Source: Kanamori, Takagi, Kobayashi and Ike, "Learning Decision Trees and Forests with Algorithmic
Recourse" (ICML 2024), where a row "reaches" a leaf. Here features are whole and the cost is a
weighted L1 distance.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np


def leaf_boxes(tree: Any, low: Any, high: Any, node: int = 0) -> Iterator[tuple[int, Any, Any]]:
    """Each leaf of a scikit-learn tree that holds a whole point of [low, high], with its box."""
    if (low > high).any():
        return
    if tree.children_left[node] < 0:
        yield node, low, high
        return
    j, last_left = tree.feature[node], np.floor(tree.threshold[node])
    left_high, right_low = high.copy(), low.copy()
    left_high[j], right_low[j] = min(high[j], last_left), max(low[j], last_left + 1)
    yield from leaf_boxes(tree, low, left_high, tree.children_left[node])
    yield from leaf_boxes(tree, right_low, high, tree.children_right[node])


def cheapest_cost(model: Any, x: Any, low: Any, high: Any, weights: Any) -> float:
    costs = [
        weights @ np.abs(np.clip(x, box_low, box_high) - x)
        for leaf, box_low, box_high in leaf_boxes(model.tree_, low, high)
        if model.tree_.value[leaf, 0].argmax() == 1
    ]
    return float(min(costs, default=np.inf))
