"""A fitted tree in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.learn.nodes import Nodes
from recopt.spec.arguments import checked_count


@dataclass(frozen=True)
class TreeWords:
    """A tree as text. The side of missing values is named only for the `columns_with_missing`."""

    nodes: Nodes
    names: Sequence[str]
    levels: Mapping[int, tuple[Any, ...]]
    columns_with_missing: frozenset[int]
    classes: Sequence[str]
    target_index: int
    flipped: frozenset[int]

    def text(self, max_depth: int | None) -> str:
        depth = np.inf if max_depth is None else checked_count(max_depth, "max_depth")
        lines, pending = [], [(0, "")]
        while pending:
            node, condition = pending.pop()
            indent = "|   " * (self.nodes.depth[node] - 1)
            if self.nodes.left[node] < 0 or self.nodes.depth[node] >= depth:
                outcome = f"{self.outcome(node)} ({self.tally(node)})"
                lines.append(f"{indent}{condition}: {outcome}" if node else outcome)
                continue
            if node != 0:
                lines.append(indent + condition)
            pending.append((self.nodes.right[node], self.condition(node, left=False)))
            pending.append((self.nodes.left[node], self.condition(node, left=True)))
        return "\n".join(lines)

    def condition(self, node: int, *, left: bool) -> str:
        """What sends a row to one child of `node`. Thresholds are printed in full."""
        column, threshold = int(self.nodes.column[node]), float(self.nodes.threshold[node])
        if threshold == -np.inf:
            return f"{self.names[column]} is {'missing' if left else 'not missing'}"
        left_sign, right_sign = ("==", "!=") if self.nodes.is_equality[node] else ("<=", ">")
        value = repr(threshold).removesuffix(".0")
        if column in self.levels:
            value = repr(self.levels[column][int(threshold)])
        takes_missing = (
            column in self.columns_with_missing and self.nodes.missing_left[node] == left
        )
        text = f"{self.names[column]} {left_sign if left else right_sign} {value}"
        return f"{text} or missing" if takes_missing else text

    def outcome(self, node: int) -> str:
        """A leaf's class, or how much of the tree lies below another node."""
        if self.nodes.left[node] < 0:
            name = self.classes[self.nodes.label[node]]
            return f"{name}, flipped" if node in self.flipped else name
        leaves, below = 0, np.array([node])
        while len(below):
            splits = below[self.nodes.left[below] >= 0]
            leaves += len(below) - len(splits)
            below = np.concatenate([self.nodes.left[splits], self.nodes.right[splits]])
        return f"... {leaves:,} leaves"

    def tally(self, node: int) -> str:
        pairs = zip(self.nodes.weights[node], self.classes, strict=True)
        return ", ".join(f"{name}: {weight:.7g}" for weight, name in pairs)
