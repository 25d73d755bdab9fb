"""Draw a tree from left to right, a line of the page for each leaf."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt

from recopt.errors import SpecError
from recopt.learn.describe import TreeWords
from recopt.spec.arguments import checked_count

_MOST_ENDS = 512
_ACCEPTS, _REFUSES, _SPLITS = "#cfe3f5", "#f8dcc0", "#f2f2f2"


def draw_tree(words: TreeWords, max_depth: int, ax: Any = None) -> Any:
    """Draw the tree down to `max_depth`, and return the Axes. An *end* shows no children."""
    nodes = words.nodes
    depth = min(checked_count(max_depth, "max_depth"), int(nodes.depth.max()))
    order = _in_preorder(words, depth)
    ends = [node for node, _ in order if nodes.left[node] < 0 or nodes.depth[node] == depth]
    if len(ends) > _MOST_ENDS:
        raise SpecError(
            f"Down to max_depth={max_depth} the tree has {len(ends):,} ends, and at most "
            f"{_MOST_ENDS} can be drawn. Lower max_depth, or use to_text()."
        )
    if ax is None:
        size = (2.3 * (depth + 1), 0.75 * len(ends) + 0.3)
        _, ax = plt.subplots(figsize=size, layout="constrained")
    height = {node: float(line) for line, node in enumerate(ends)}
    # Children come first, since a split is drawn halfway between its two.
    for node, condition in reversed(order):
        x = nodes.depth[node]
        lines = textwrap.wrap(condition, 30)
        if node in height:
            lines.append(f"→ {words.outcome(node)}")
        else:
            up, down = height[nodes.left[node]], height[nodes.right[node]]
            height[node] = (up + down) / 2
            ax.plot([x, x + 0.5], [height[node]] * 2, color="0.6", lw=1)
            ax.plot([x + 1, x + 0.5, x + 0.5, x + 1], [up, up, down, down], color="0.6", lw=1)
        box = {"boxstyle": "round", "facecolor": _colour(words, node), "edgecolor": "0.6"}
        text = "\n".join([*lines, words.tally(node)])
        ax.text(x, height[node], text, ha="center", va="center", size=8, bbox=box, parse_math=False)
    ax.set(xlim=(-0.5, depth + 0.5), ylim=(len(ends) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _in_preorder(words: TreeWords, depth: int) -> list[tuple[int, str]]:
    """The nodes down to `depth`, parents first, each with the condition that leads to it."""
    nodes = words.nodes
    order = []
    pending = [(0, "all rows")]
    while pending:
        node, condition = pending.pop()
        order.append((node, condition))
        if nodes.left[node] >= 0 and nodes.depth[node] < depth:
            pending.append((nodes.right[node], words.condition(node, left=False)))
            pending.append((nodes.left[node], words.condition(node, left=True)))
    return order


def _colour(words: TreeWords, node: int) -> str:
    if words.nodes.left[node] >= 0:
        return _SPLITS
    return _ACCEPTS if words.nodes.label[node] == words.target_index else _REFUSES
