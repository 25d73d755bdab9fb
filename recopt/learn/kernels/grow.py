"""Grow one tree, depth first.

Each open node has the rows that fall in it and the rows that reach it. `cover` counts the open
accepting nodes that a row reaches. A row that reaches a finished accepting leaf has recourse for
good, and is dropped from every later list.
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
    Sample,
    Settings,
    Split,
    Table,
    Totals,
)
from recopt.learn.kernels.reach import goes_left, mark_sides
from recopt.learn.kernels.split import sweep, unsplit

_SETTLED = -1
_MODULUS = 2**31 - 1


class Work(NamedTuple):
    """One tree's working memory. `own` starts as its rows; `cover` and `curve_sum_of` start as
    zeros."""

    nodes: Any
    masses: Any  # nodes by OTHER and TARGET
    pending: Any
    own: Any
    cover: Any
    exposed: Any
    spare: Any
    sides: Any
    histogram: Any
    region: Any
    curve_sum_of: Any
    features: Any
    seed: Any


@entry_kernel
def grow(table: Table, sample: Sample, settings: Settings, work: Work) -> int:
    """Fill in `work.nodes` and `work.masses`, and return the number of nodes."""
    nodes, pending = work.nodes, work.pending
    # The lists of reaching rows form a stack, on which the next node's list ends at `top`.
    top = len(work.own) if settings.recourse_weight > 0 else 0
    reaching = work.own[:top].copy()
    _open(nodes, 0, -1, False, 0, len(work.own), 0)
    pending[0], waiting, size = 0, 1, 1
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start = nodes[node, REACH_START]
        kept, exposed = _withdraw(reaching[start:top], nodes[node, ACCEPTS], work)
        split = _best_split(table, sample, settings, work, node, work.exposed[:exposed])
        if split.feature < 0:
            nodes[node, ACCEPTS], top = split.left_accepts, start
            for k in range(start, start + kept * split.left_accepts):
                work.cover[reaching[k]] = _SETTLED
            continue
        nodes[node, LEFT], nodes[node, FEATURE] = size, split.feature
        nodes[node, BIN], nodes[node, MISSING_LEFT] = split.bin, split.missing_left
        reaching = _with_room(reaching, start + 2 * kept)
        middle = _part_own(table, work, node, split)
        left_start, top = _part_reaching(table, work, node, split, reaching, start, kept)
        _open(nodes, size, node, split.left_accepts, nodes[node, START], middle, left_start)
        _open(nodes, size + 1, node, split.right_accepts, middle, nodes[node, STOP], start)
        pending[waiting], pending[waiting + 1] = size + 1, size
        waiting, size = waiting + 2, size + 2
    return size


@lean_kernel
def _open(
    nodes: Any, node: int, parent: int, accepts: bool, start: int, stop: int, reach_start: int
) -> None:
    nodes[node, LEFT], nodes[node, PARENT], nodes[node, ACCEPTS] = -1, parent, accepts
    nodes[node, FEATURE], nodes[node, BIN], nodes[node, MISSING_LEFT] = 0, 0, 0
    nodes[node, DEPTH] = nodes[parent, DEPTH] + 1 if parent >= 0 else 0
    nodes[node, START], nodes[node, STOP], nodes[node, REACH_START] = start, stop, reach_start


@lean_kernel
def _withdraw(rows: Any, accepts: int, work: Work) -> tuple[int, int]:
    """Take a node out of its rows' cover; count the rows still unsettled, and those exposed."""
    cover, exposed = work.cover, work.exposed
    kept = bare = 0
    for k in range(len(rows)):
        row = rows[k]
        if cover[row] != _SETTLED:
            cover[row] -= accepts
            rows[kept], exposed[bare] = row, row
            kept, bare = kept + 1, bare + (cover[row] == 0)
    return kept, bare


@lean_kernel
def _best_split(
    table: Table, sample: Sample, settings: Settings, work: Work, node: int, exposed: Any
) -> Split:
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
                work.curve_sum_of,
                histogram,
            )
        size, is_ordered = table.sizes[f], table.is_ordered[f]
        best = sweep(best, f, size, is_ordered, table.can_test[f], histogram, totals, settings)
    return best


@lean_kernel
def _node_totals(is_target: Any, sample: Sample, own: Any, exposed: Any) -> Totals:
    weight, count = sample.weight, sample.count
    other = target = rows = bare = 0.0
    for row in own:
        target += weight[row] * is_target[row]
        other += weight[row] * (1.0 - is_target[row])
        rows += count[row]
    for row in exposed:
        bare += weight[row]
    return Totals(other, target, rows, bare)


@lean_kernel
def _draw(features: Any, k: int, seed: Any) -> None:
    """Swap a random one of the features from k on into place k, by Lehmer's generator."""
    seed[0] = seed[0] * 48271 % _MODULUS
    j = k + seed[0] * (len(features) - k) // _MODULUS
    features[k], features[j] = features[j], features[k]


@lean_kernel
def _part_own(table: Table, work: Work, node: int, split: Split) -> int:
    """Put the left child's rows first, keeping their order, and return where the right's begin."""
    own, spare, bins = work.own, work.spare, table.bins[split.feature]
    is_ordered, middle, moved = table.is_ordered[split.feature], work.nodes[node, START], 0
    for k in range(middle, work.nodes[node, STOP]):
        row = own[k]
        is_left = goes_left(int(bins[row]), split.bin, split.missing_left, is_ordered)
        own[middle], spare[moved] = row, row
        middle, moved = middle + is_left, moved + 1 - is_left
    for k in range(moved):
        own[middle + k] = spare[k]
    return middle


@lean_kernel
def _part_reaching(
    table: Table, work: Work, node: int, split: Split, reaching: Any, start: int, kept: int
) -> tuple[int, int]:
    """Replace a node's list by its right child's, then its left's; return where the two end."""
    sides, spare, cover = work.sides, work.spare, work.cover
    rows = reaching[start : start + kept]
    mark_sides(table, work.nodes, node, rows, work.region, work.curve_sum_of, sides)
    lefts = rights = 0
    for k in range(kept):
        row, left, right = rows[k], sides[k] & 1, sides[k] >> 1
        cover[row] += left * split.left_accepts + right * split.right_accepts
        spare[lefts], rows[rights] = row, row
        lefts, rights = lefts + left, rights + right
    for k in range(lefts):
        reaching[start + rights + k] = spare[k]
    return start + rights, start + rights + lefts


@kernel
def _with_room(rows: Any, size: int) -> Any:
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
