"""Grow one tree, depth first.

A node is *open* until it is split or made a leaf. It has its *own* rows, which fall in it, and the
rows that *reach* it within the budget. A row is *exposed* at a node if it reaches no accepting node
besides that one. A row that reaches a finished accepting leaf has recourse for good, and is dropped
from every later list.
"""

from typing import Any, NamedTuple

import numpy as np

from recopt.compiling import entry_kernel, kernel, lean_kernel
from recopt.learn.kernels.histogram import add_intervals, add_own, add_patterns
from recopt.learn.kernels.layout import (
    ACCEPTS,
    BIN,
    COUNT,
    DEPTH,
    FEATURE,
    LEFT,
    MISSING_LEFT,
    OTHER,
    PARENT,
    REACH_START,
    START,
    STOP,
    TARGET,
    BinnedRows,
    GrowthSettings,
    Sample,
    Split,
    Totals,
)
from recopt.learn.kernels.reach import goes_left, mark_sides
from recopt.learn.kernels.split import sweep, unsplit

_HAS_RECOURSE = -1  # in `cover`
_MODULUS = 2**31 - 1


class GrowthScratch(NamedTuple):
    """One tree's working memory. `own` starts as its rows; `cover` and `by_pattern` as zeros."""

    nodes: Any  # nodes by NODE_FIELDS
    masses: Any  # nodes by OTHER and TARGET: the weights of their own rows
    pending: Any  # the stack of open nodes
    own: Any  # the rows, ordered so that a node's own are those from its START to its STOP
    cover: Any  # by row: how many open accepting nodes it reaches
    exposed: Any  # the rows that are exposed at the current node
    spare: Any  # holds one child's rows while a list is partitioned
    sides: Any  # see `mark_sides`
    histogram: Any
    region: Any  # see `region_bins`
    by_pattern: Any  # one number for each pattern of reached bins
    features: Any  # those that may be split on
    seed: Any  # one entry: the state of the random generator


@entry_kernel
def grow(table: BinnedRows, sample: Sample, settings: GrowthSettings, work: GrowthScratch) -> int:
    """Fill in `work.nodes` and `work.masses`, and return the number of nodes."""
    nodes, pending = work.nodes, work.pending
    # The open nodes' lists of reaching rows form a stack too. The next node's list ends at `top`.
    top = len(work.own) if settings.recourse_weight > 0 else 0
    reaching = work.own[:top].copy()
    _add_node(nodes, 0, -1, False, 0, len(work.own), 0)
    size = 1
    pending[0] = 0
    open_nodes = 1
    while open_nodes > 0:
        open_nodes -= 1
        node = pending[open_nodes]
        start = nodes[node, REACH_START]
        kept, exposed = _withdraw(reaching[start:top], nodes[node, ACCEPTS], work)
        split = _best_split(table, sample, settings, work, node, work.exposed[:exposed])
        if split.feature < 0:  # the node becomes a leaf
            nodes[node, ACCEPTS] = split.left_accepts
            if split.left_accepts:
                for k in range(start, start + kept):
                    work.cover[reaching[k]] = _HAS_RECOURSE
            top = start
            continue
        left, right = size, size + 1
        size += 2
        nodes[node, LEFT], nodes[node, FEATURE] = left, split.feature
        nodes[node, BIN], nodes[node, MISSING_LEFT] = split.bin, split.missing_left
        reaching = _with_capacity(reaching, start + 2 * kept)  # a row may reach both children
        middle = _partition_own(table, work, node, split)
        left_start, top = _partition_reaching(table, work, node, split, reaching, start, kept)
        _add_node(nodes, left, node, split.left_accepts, nodes[node, START], middle, left_start)
        _add_node(nodes, right, node, split.right_accepts, middle, nodes[node, STOP], start)
        pending[open_nodes], pending[open_nodes + 1] = right, left
        open_nodes += 2
    return size


@lean_kernel
def _add_node(
    nodes: Any, node: int, parent: int, accepts: bool, start: int, stop: int, reach_start: int
) -> None:
    nodes[node, LEFT], nodes[node, PARENT], nodes[node, ACCEPTS] = -1, parent, accepts
    nodes[node, FEATURE], nodes[node, BIN], nodes[node, MISSING_LEFT] = 0, 0, 0
    nodes[node, DEPTH] = nodes[parent, DEPTH] + 1 if parent >= 0 else 0
    nodes[node, START], nodes[node, STOP], nodes[node, REACH_START] = start, stop, reach_start


@lean_kernel
def _withdraw(rows: Any, accepts: int, work: GrowthScratch) -> tuple[int, int]:
    """Take a node out of the `cover` of the `rows` that reach it.

    Moves the rows that still lack recourse to the front of `rows`, and lists the exposed ones in
    `work.exposed`. Returns the numbers of both.
    """
    cover = work.cover
    kept = exposed = 0
    for k in range(len(rows)):
        row = rows[k]
        if cover[row] != _HAS_RECOURSE:
            cover[row] -= accepts
            rows[kept] = row
            kept += 1
            # Free of branches on purpose: the row is always written, but stays only if exposed.
            work.exposed[exposed] = row
            exposed += cover[row] == 0
    return kept, exposed


@lean_kernel
def _best_split(
    table: BinnedRows,
    sample: Sample,
    settings: GrowthSettings,
    work: GrowthScratch,
    node: int,
    exposed: Any,
) -> Split:
    """The node's best split, or else its best label as a leaf. Also writes its `masses`."""
    nodes, histogram, features = work.nodes, work.histogram, work.features
    own = work.own[nodes[node, START] : nodes[node, STOP]]
    totals = _node_totals(table.is_target, sample, own, exposed)
    work.masses[node, OTHER], work.masses[node, TARGET] = totals.other, totals.target
    best = unsplit(totals, settings)
    is_small = totals.rows < max(settings.min_samples_split, 2 * settings.min_samples_leaf)
    if is_small or nodes[node, DEPTH] >= settings.max_depth or best.objective == 0:
        return best
    tried = 0
    for k in range(len(features)):
        if tried >= settings.max_features and best.feature >= 0:
            break  # as in scikit-learn, more features are drawn until one gives a split
        if settings.max_features < len(features):
            _draw(features, k, work.seed)
        f = features[k]
        add_own(table, sample, f, own, histogram)
        if histogram[table.bins[f, own[0]], COUNT] == totals.rows:
            continue  # a feature that is constant here does not count as tried
        tried += 1
        if table.slot[f] < 0:
            add_intervals(table, sample.weight, f, exposed, histogram)
        elif len(exposed):
            add_patterns(
                table,
                sample.weight,
                f,
                exposed,
                nodes,
                node,
                work.region,
                work.by_pattern,
                histogram,
            )
        size, is_ordered = table.sizes[f], table.is_ordered[f]
        best = sweep(best, f, size, is_ordered, table.can_split[f], histogram, totals, settings)
    return best


@lean_kernel
def _node_totals(is_target: Any, sample: Sample, own: Any, exposed: Any) -> Totals:
    weight, count = sample.weight, sample.count
    other = target = rows = exposed_weight = 0.0
    for row in own:
        target += weight[row] * is_target[row]
        other += weight[row] * (1.0 - is_target[row])
        rows += count[row]
    for row in exposed:
        exposed_weight += weight[row]
    return Totals(other, target, rows, exposed_weight)


@lean_kernel
def _draw(features: Any, k: int, seed: Any) -> None:
    """Swap a random one of the features from k on into place k, by Lehmer's generator."""
    seed[0] = seed[0] * 48271 % _MODULUS
    j = k + seed[0] * (len(features) - k) // _MODULUS
    features[k], features[j] = features[j], features[k]


@lean_kernel
def _partition_own(table: BinnedRows, work: GrowthScratch, node: int, split: Split) -> int:
    """Put the left child's rows first, keeping their order, and return where the right's begin."""
    own, spare, bins = work.own, work.spare, table.bins[split.feature]
    is_ordered = table.is_ordered[split.feature]
    middle = work.nodes[node, START]
    moved = 0
    for k in range(middle, work.nodes[node, STOP]):
        row = own[k]
        is_left = goes_left(int(bins[row]), split.bin, split.missing_left, is_ordered)
        # Free of branches on purpose: the row is written to both lists, and only one advances.
        own[middle], spare[moved] = row, row
        middle += is_left
        moved += 1 - is_left
    for k in range(moved):
        own[middle + k] = spare[k]
    return middle


@lean_kernel
def _partition_reaching(
    table: BinnedRows,
    work: GrowthScratch,
    node: int,
    split: Split,
    reaching: Any,
    start: int,
    kept: int,
) -> tuple[int, int]:
    """Replace a node's list by its right child's, then its left's; return where the two end."""
    sides, spare, cover = work.sides, work.spare, work.cover
    rows = reaching[start : start + kept]
    mark_sides(table, work.nodes, node, rows, work.region, work.by_pattern, sides)
    lefts = rights = 0
    for k in range(kept):
        row = rows[k]
        left, right = sides[k] & 1, sides[k] >> 1  # each is 1 if the row reaches that child
        # Free of branches on purpose, as in `_partition_own`.
        cover[row] += left * split.left_accepts + right * split.right_accepts
        spare[lefts], rows[rights] = row, row
        lefts += left
        rights += right
    for k in range(lefts):
        reaching[start + rights + k] = spare[k]
    return start + rights, start + rights + lefts


@kernel
def _with_capacity(rows: Any, size: int) -> Any:
    """`rows`, or a longer copy if it has fewer than `size` entries."""
    if size <= len(rows):
        return rows
    larger = np.empty(2 * size, dtype=rows.dtype)
    for k in range(len(rows)):
        larger[k] = rows[k]
    return larger


@entry_kernel
def merge_twins(nodes: Any) -> None:
    """Undo the splits that ended in one label on both sides; the dropped nodes get the depth -1."""
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        are_leaves = left >= 0 and nodes[left, LEFT] < 0 and nodes[left + 1, LEFT] < 0
        if are_leaves and nodes[left, ACCEPTS] == nodes[left + 1, ACCEPTS]:
            nodes[node, LEFT], nodes[node, ACCEPTS] = -1, nodes[left, ACCEPTS]
            nodes[left, DEPTH] = nodes[left + 1, DEPTH] = -1
