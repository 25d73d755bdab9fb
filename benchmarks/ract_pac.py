"""How often the true risk exceeds max_risk, with and without pac_confidence:
python -m benchmarks.ract_pac

Features are uniform on the unit cube and a budget is a cube around the row, so the true risk is
the volume outside the accepting leaves once widened by the budget. It is computed, not sampled.
"""

import argparse
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import recopt as ro

BUDGET, MAX_RISK, CONFIDENCE = 0.1, 0.25, 0.95
COLUMNS, REACH = ["age", "income", "debt"], np.array([0, BUDGET, BUDGET])
RULES = [ro.Immutable("age"), ro.Bounds("income", 0, 1), ro.Bounds("debt", 0, 1)]


def simulated(seed: int, rows: int) -> tuple[pd.DataFrame, Any]:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, 3)), columns=COLUMNS)
    score = (X - 0.5) @ rng.normal(size=3) + rng.uniform(0.1, 0.5) * rng.normal(size=rows)
    return X, score > score.quantile(rng.uniform(0.35, 0.6))


def true_risk(tree: Any) -> float:
    nodes, boxes, pending = tree.tree_, [], [(0, np.zeros(3), np.ones(3))]
    while pending:
        node, low, high = pending.pop()
        if not nodes.is_leaf[node]:
            is_cut, cut = np.arange(3) == nodes.column[node], nodes.threshold[node]
            pending.append((nodes.left[node], low, np.where(is_cut, cut, high)))
            pending.append((nodes.right[node], np.where(is_cut, cut, low), high))
        elif nodes.label[node]:
            boxes.append(np.clip([low - REACH, high + REACH], 0, 1))
    edges = [np.unique([0, 1, *(end for box in boxes for end in box[:, j])]) for j in range(3)]
    middles = np.array(list(product(*((e[1:] + e[:-1]) / 2 for e in edges))))
    volumes = np.prod(list(product(*map(np.diff, edges))), axis=1)
    for low, high in boxes:
        volumes[((low < middles) & (middles < high)).all(axis=1)] = 0
    return float(volumes.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--rows", type=int, default=2000)
    given = parser.parse_args()
    tree = ro.RecourseTreeClassifier(
        rules=RULES, cost=ro.LInf(scale=None), budget=BUDGET, recourse_weight=0, max_risk=MAX_RISK
    )
    tree.set_params(criterion="gini", max_depth=5)
    for confidence in (CONFIDENCE, None):
        risks, errors, flipped = [], [], 0
        for seed in range(given.sets):
            X, y = simulated(seed, given.rows)
            tree.set_params(pac_confidence=confidence, random_state=seed).fit(X, y)
            risks.append(true_risk(tree))
            errors.append(1 - tree.score(X, y))
            flipped += len(tree.flipped_) > 0
        print(
            f"pac_confidence={confidence}: true risk above {MAX_RISK} in "
            f"{np.sum(np.array(risks) > MAX_RISK)} of {given.sets} data sets ({flipped} needed "
            f"flips); mean {np.mean(risks):.3f}, largest {max(risks):.3f}; "
            f"mean error {np.mean(errors):.3f}"
        )


if __name__ == "__main__":
    main()
