"""Send rows of cells down trees."""

from typing import Any, NamedTuple

from recopt.compiling import entry_kernel, lean_kernel


class Nodes(NamedTuple):
    """The arrays of a `Forest`, with the feature and the runs of cells by node. A leaf has -1."""

    feature: Any
    left: Any
    right: Any
    value: Any
    first_run: Any
    last_run: Any
    run_start: Any
    run_stop: Any


@lean_kernel
def child(nodes: Nodes, node: int, cell: int) -> int:
    for run in range(nodes.first_run[node], nodes.last_run[node]):
        if nodes.run_start[run] <= cell < nodes.run_stop[run]:
            return nodes.left[node]
    return nodes.right[node]


@entry_kernel
def add_leaves(
    nodes: Nodes, roots: Any, old: Any, owner: Any, column: Any, new: Any, sums: Any
) -> None:
    """Add to `sums[p]` the leaves of row `old[owner[p]]`, with ``new[p, column[f]]`` for each
    feature f that has a `column`. Neighbours with one owner share the way to the first such split.
    """
    start = 0
    while start < len(owner):
        stop, row, shared = start + 1, owner[start], 0.0
        while stop < len(owner) and owner[stop] == row:
            stop += 1
        for root in roots:
            fork = root
            while nodes.feature[fork] >= 0 and column[nodes.feature[fork]] < 0:
                fork = child(nodes, fork, old[row, nodes.feature[fork]])
            if nodes.feature[fork] < 0:
                shared += nodes.value[fork]
                continue
            for p in range(start, stop):
                node = fork
                while nodes.feature[node] >= 0:
                    f = nodes.feature[node]
                    node = child(nodes, node, old[row, f] if column[f] < 0 else new[p, column[f]])
                sums[p] += nodes.value[node]
        for p in range(start, stop):
            sums[p] += shared
        start = stop
