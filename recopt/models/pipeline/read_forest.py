"""Carry a parsed tree ensemble back to the user's own features."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.models.pipeline.cells import Reversals, find_cells, safe_samples
from recopt.models.pipeline.probe import Probe, numbers_in
from recopt.models.pipeline.trace import column_of
from recopt.models.readers.parsed import Lookup, Tree, TreeModel, UnreadableError, is_dyadic
from recopt.models.structures.cells import Cells
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.spec.arguments import plain

_LARGEST_SINGLE = float(np.finfo(np.float32).max)


def read_forests(model: TreeModel, probe: Probe) -> tuple[tuple[Forest, ...], Reversals]:
    """A forest for each raw score. They differ only in their values, offsets and errors."""
    if not model.trees:
        raise UnreadableError("the ensemble has no trees")
    nodes, roots = _joined(model)
    splits = _ColumnSplits(model, nodes, probe)
    cells, reversals = find_cells(probe, splits.view, splits.seeds())
    table = probe.outputs(safe_samples(probe, cells))
    first_cell = np.concatenate([[0], np.cumsum([len(each) for each in cells])])
    condition = np.full(len(nodes.left), -1, dtype=np.int32)
    features: list[int] = []
    runs = [np.empty((0, 3), dtype=np.int64)]
    for j, at in splits.nodes_of.items():
        i = probe.traces[j].feature
        seen = splits.seen(table, j, len(cells[i]))
        splits.require_all_found(j, seen)
        distinct, column_runs = _conditions(nodes, at, seen)
        condition[at] = len(features) + distinct
        runs.append(column_runs + np.array([len(features), first_cell[i], first_cell[i]]))
        features += [i] * (distinct.max() + 1)
    owner, start, stop = np.concatenate(runs).T.astype(np.int32, order="C")
    assert nodes.exact is not None
    offsets = np.broadcast_to(model.offset, nodes.value.shape[1]).tolist()
    shape = Forest(
        cells=[splits.with_refusals(table, i, each) for i, each in enumerate(cells)],
        roots=roots.astype(np.int32),
        condition=condition,
        left=nodes.left.astype(np.int32),
        right=nodes.right.astype(np.int32),
        value=nodes.value,
        exact=nodes.exact & is_dyadic(np.array(offsets)).all(),
        feature=np.array(features, dtype=np.int32),
        first_run=np.searchsorted(owner, np.arange(len(features) + 1)).astype(np.int32),
        run_start=start,
        run_stop=stop,
        offset=0.0,
        error=0.0,
    )
    forests = []
    for value, offset in zip(np.ascontiguousarray(nodes.value.T), offsets, strict=True):
        error = _rounding_error(model, value, offset, roots)
        forests.append(replace(shape, value=value, offset=offset, error=error))
    return tuple(forests), reversals


class SplitInputs:
    """Holds the `cells` of a forest to what the steps really give; see `unread.ReadInputs`."""

    def __init__(self, model: TreeModel, probe: Probe, cells: list[Cells]) -> None:
        self.cells, self._splits = cells, _ColumnSplits(model, _joined(model)[0], probe)
        samples = safe_samples(probe, cells)
        table = probe.outputs(samples)
        self._views = {i: self._splits.view(table, i, len(own)) for i, own in samples.items()}

    def agrees(self, table: Any, i: int, values: Floats) -> Bools:
        if i not in self._views:  # no input comes from it
            return np.ones(len(values), dtype=bool)
        read = self._views[i][self.cells[i].locate(values)]
        return np.asarray(~differs(self._splits.view(table, i, len(values)), read).any(axis=1))

    def refuses(self, table: Any, i: int, size: int) -> Bools:
        return self._splits.refuses(table, i, size)

    def is_curved(self, i: int) -> bool:
        return False

    def is_monotone(self, i: int, values: Floats) -> bool:
        return True


def _joined(model: TreeModel) -> tuple[Tree, Ints]:
    """All trees in one set of arrays, with a column of values for each raw score.

    Nodes that pruning left unreachable become empty leaves.
    """
    trees = model.trees
    roots = np.cumsum([0] + [len(tree.left) for tree in trees])[:-1]
    shift = np.repeat(roots, [len(tree.left) for tree in trees])

    def join(name: str) -> Any:
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_split, left, right = join("left") >= 0, join("left") + shift, join("right") + shift
    reached, frontier = np.zeros(len(left), dtype=bool), roots
    while len(frontier):
        reached[frontier] = True
        frontier = frontier[is_split[frontier]]
        frontier = np.concatenate([left[frontier], right[frontier]])
    exact = [np.zeros(len(t.left), dtype=bool) if t.exact is None else t.exact for t in trees]
    starts = zip(roots.tolist(), trees, strict=True)
    codes = {root + node: each for root, tree in starts for node, each in tree.left_codes.items()}
    count = max(tree.value.shape[1] if tree.value.ndim > 1 else tree.output + 1 for tree in trees)
    value = np.zeros((len(left), max(count, np.size(model.offset))))
    for root, tree in zip(roots, trees, strict=True):
        outputs = slice(None) if tree.value.ndim > 1 else tree.output
        value[root : root + len(tree.left), outputs] = tree.value
    nodes = Tree(
        left=np.where(is_split & reached, left, -1),
        right=right,
        column=join("column"),
        edge=join("edge"),
        missing_left=join("missing_left"),
        value=np.where((~is_split & reached)[:, None], value, 0.0),
        left_codes=codes,
        exact=np.concatenate(exact),
    )
    return nodes, roots


def _rounding_error(model: TreeModel, value: Floats, offset: float, roots: Ints) -> float:
    """Each addition is off by at most half an epsilon of its result, whatever their order."""
    sizes = np.maximum.reduceat(np.abs(value), roots)
    return float((np.count_nonzero(sizes) / 2 + 4) * model.epsilon * (abs(offset) + sizes.sum()))


class _ColumnSplits:
    """What the splits can tell apart in each of the estimator's input columns."""

    def __init__(self, model: TreeModel, nodes: Tree, probe: Probe) -> None:
        self.model, self.probe = model, probe
        drops_zeros = model.absent_is_missing and scipy.sparse.issparse(probe.inputs)
        self.pivots = sorted({model.pivot, 0.0}) if drops_zeros else [model.pivot]
        splits = np.flatnonzero(nodes.left >= 0)
        groups = pd.Series(splits).groupby(nodes.column[splits]).indices
        self.nodes_of: dict[int, Ints] = {int(j): splits[at] for j, at in groups.items()}
        self.edges: dict[int, Floats] = {}
        self.codes: dict[int, Floats] = {}
        for j, at in self.nodes_of.items():
            if at[0] in nodes.left_codes:
                self.codes[j] = np.unique(np.concatenate(_code_lists(nodes, at)[0]))
            else:
                self.edges[j] = np.unique(nodes.edge[at])

    def seen(self, table: Any, j: int, size: int) -> Floats:
        """Column j as the splits compare it."""
        if j in self.model.categories:
            cells, known = column_of(table, j)[:size], self.model.categories[j]
            positions, labels = pd.factorize(cells)
            codes = _codes(known, [plain(label) for label in labels])
            values = np.array([*codes, np.nan])[positions]
            if not isinstance(known, Lookup) and None in known:  # a level, unlike NaN
                values[np.array([cell is None for cell in cells], dtype=bool)] = known[None]
            if j not in self.edges:  # else the codes are compared as any numbers are
                return values
        else:
            values = self._handed(table, j, size)
        return values if self.model.adjust is None else self.model.adjust(j, values)

    def view(self, table: Any, i: int, size: int) -> Floats:
        """Numbers that are equal for two values of a feature only if no split parts them."""
        parts = [np.zeros(size)]
        for j in self.probe.columns_of[i]:
            values = self.seen(table, j, size)
            if self.probe.traces[j].is_stepwise:
                parts.append(values)
            elif j in self.codes:
                parts.append(np.where(np.isin(values, self.codes[j]), values, values * 0 - 1))
            else:
                rank = np.searchsorted(self.edges.get(j, []), values, side="right")
                parts += [np.where(np.isnan(values), np.nan, rank), self._refused(values)]
            if self.model.adjust is not None and j in self.edges and j not in self.model.categories:
                # Otherwise a pivot that is read as missing could hide between two equal views.
                with np.errstate(invalid="ignore"):
                    parts.append(np.sign(self._handed(table, j, size)[:, None] - self.pivots))
        return np.column_stack(parts)

    def seeds(self) -> dict[int, Floats]:
        """Where edges lie if the steps leave a column alone; there, bisection has nothing to do."""
        seeds: dict[int, list[Any]] = {}
        for j in self.nodes_of:
            trace = self.probe.traces[j]
            found = seeds.setdefault(trace.feature, [[]])
            if (j in self.codes or j in self.model.categories) and trace.is_numeric:
                found += [self.probe.space.seen[trace.feature].values, self.codes.get(j, [])]
                known = self.model.categories.get(j, {})
                labels = known.numbers if isinstance(known, Lookup) else known
                found.append([label for label in labels if not isinstance(label, str)])
            elif trace.is_raw and trace.is_numeric:
                found += [self.edges[j], self.pivots]
        return {i: np.concatenate(found).astype(np.float64) for i, found in seeds.items()}

    def require_all_found(self, j: int, seen: Floats) -> None:
        """A single value that is looked up could hide between the values that were tried."""
        lookup, trace = self.model.categories.get(j), self.probe.traces[j]
        if not isinstance(lookup, Lookup) or not trace.is_numeric or trace.is_stepwise:
            return
        if self.probe.listed_values(trace.feature) is None and set(
            range(1, lookup.known + 1)
        ) - set(seen):
            name = self.probe.schema.features[trace.feature].name
            raise UnreadableError(
                f"the model takes the number {name!r} as a category, and knows values of it that "
                f"`data` lacks; add them to `data`, or add the rule Categorical({name!r})"
            )

    def with_refusals(self, table: Any, i: int, cells: Cells) -> Cells:
        return replace(cells, forbidden=cells.forbidden | self.refuses(table, i, len(cells)))

    def refuses(self, table: Any, i: int, size: int) -> Bools:
        refused = np.zeros(size, dtype=bool)
        for j in self.probe.columns_of[i]:
            refused |= self._refused(self.seen(table, j, size))
        return refused

    def _handed(self, table: Any, j: int, size: int) -> Floats:
        return numbers_in(table, j, size, np.nan if self.model.absent_is_missing else 0.0)

    def _refused(self, values: Floats) -> Bools:
        if self.model.accepts_infinity:
            return np.zeros(len(values), dtype=bool)
        refused = np.abs(values) > _LARGEST_SINGLE
        return refused if self.model.accepts_missing else refused | np.isnan(values)


def _codes(known: Mapping[Any, float] | Lookup, labels: list[Any]) -> Any:
    return known.codes(labels) if isinstance(known, Lookup) else [_code(known, v) for v in labels]


def _code(codes: Any, label: Any) -> float:
    try:
        return codes[label]
    except KeyError:
        return np.nan


def _code_lists(nodes: Tree, at: Ints) -> tuple[list[Floats], Ints]:
    """The arrays of codes at some nodes, which may share them, and which one each node has."""
    lists = [nodes.left_codes[node] for node in at.tolist()]
    _, firsts, which = np.unique(list(map(id, lists)), return_index=True, return_inverse=True)
    return [lists[k] for k in firsts], which


def _conditions(nodes: Tree, at: Ints, values: Floats) -> tuple[Ints, Ints]:
    """Number one column's distinct splits, and list their (split, start, stop) runs of cells."""
    if at[0] in nodes.left_codes:
        lists, which = _code_lists(nodes, at)
        kinds, which = np.unique(2 * which + nodes.missing_left[at], return_inverse=True)
        tests = [np.isin(values, lists[kind // 2]) for kind in kinds]
        masks = np.where(np.isnan(values), kinds[:, None] % 2 == 1, tests)
        masks, distinct = np.unique(masks, axis=0, return_inverse=True)
        steps = np.diff(masks.astype(np.int8), prepend=0, append=0)
        owner, start = np.nonzero(steps > 0)
        return distinct[which], np.column_stack([owner, start, np.nonzero(steps < 0)[1]])
    pairs = np.minimum(nodes.edge[at], np.finfo(np.float64).max) + 1j * nodes.missing_left[at]
    pairs, distinct = np.unique(pairs, return_inverse=True)
    spans = [_left_run(values, *s, pairs.real, pairs.imag > 0) for s in _monotone_stretches(values)]
    start, stop = (np.column_stack(part).ravel() for part in zip(*spans, strict=True))
    runs = np.column_stack([np.repeat(np.arange(len(pairs)), len(spans)), start, stop])
    return distinct, _merged(runs[start < stop])


def _monotone_stretches(values: Floats) -> list[tuple[int, int]]:
    """Split the cells into stretches that only rise, only fall or are all missing."""
    with np.errstate(invalid="ignore"):
        direction = np.nan_to_num(np.sign(np.diff(values)))
    moves = np.flatnonzero(direction)
    turns = moves[1:][direction[moves[1:]] != direction[moves[:-1]]]
    gaps = np.flatnonzero(np.diff(np.isnan(values)))
    return list(pairwise([0, *(np.union1d(turns, gaps) + 1).tolist(), len(values)]))


def _left_run(
    values: Floats, start: int, stop: int, edges: Floats, missing_left: Bools
) -> tuple[Ints, Ints]:
    stretch, starts = values[start:stop], np.full(len(edges), start)
    if np.isnan(stretch[0]):
        return starts, np.where(missing_left, stop, start)
    if stretch[0] <= stretch[-1]:
        return starts, start + np.searchsorted(stretch, edges)
    return stop - np.searchsorted(stretch[::-1], edges), np.full(len(edges), stop)


def _merged(runs: Ints) -> Ints:
    if len(runs) == 0:
        return runs
    continues = (runs[1:, 0] == runs[:-1, 0]) & (runs[1:, 1] == runs[:-1, 2])
    return np.column_stack(
        [runs[np.append(True, ~continues), :2], runs[np.append(~continues, True), 2]]
    )
