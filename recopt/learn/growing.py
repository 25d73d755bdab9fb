"""Grow trees on binned rows, and write their splits in the user's columns."""

from typing import Any

import numpy as np

from recopt.compiling import prepare
from recopt.learn.binning import Bins, bin_rows
from recopt.learn.kernels import layout
from recopt.learn.kernels.grow import Work, grow, merge_twins
from recopt.learn.kernels.layout import BINS, Sample, Settings
from recopt.learn.nodes import Nodes
from recopt.space.numbers import Bools, Floats, Ints
from recopt.space.schema import Schema
from recopt.space.space import Space


class Grower:
    """Bins the rows of `space` once, and then grows any number of trees on them, on any thread.

    Attributes
    ----------
    sample
        All the rows, with their own weights.
    """

    def __init__(
        self,
        space: Space,
        is_target: Bools,
        weights: Floats,
        *,
        target_index: int,
        ceiling: float,
        settings: Settings,
        features: Ints,
    ) -> None:
        self.settings, self.features, self.target_index = settings, features, target_index
        used: Any = slice(None) if weights.all() else weights > 0
        reach = ceiling if settings.recourse_weight > 0 else None
        rows = space.data[used], is_target[used], weights[used]
        bins, self.table, self.sample = bin_rows(space, *rows, reach)
        self._columns, self._thresholds = _written_tests(space.schema, bins)
        encodings = np.array([feature.encoding for feature in space.schema.features])
        self._is_one_hot = encodings == "one_hot"
        prepare(grow, "the tree learner", lambda: self._arguments(self.sample, 1))

    def grow(self, sample: Sample, seed: int, *, merge: bool) -> Nodes:
        """One tree. `seed` is from 1 to 2**31 - 2. With `merge`, twin leaves become one."""
        *given, work = self._arguments(sample, seed)
        size = grow(*given, work)
        if merge:
            merge_twins(work.nodes[:size])
        return self._written(work.nodes[:size], work.masses[:size])

    def _arguments(self, sample: Sample, seed: int) -> tuple[Any, ...]:
        own = np.flatnonzero(sample.count).astype(np.uint32)
        most_nodes = min(2 * len(own), 2 ** (min(self.settings.max_depth, 40) + 1))
        work = Work(
            nodes=np.empty((most_nodes, layout.NODE_FIELDS), dtype=np.int64),
            masses=np.empty((most_nodes, 2)),
            pending=np.empty(min(len(own), self.settings.max_depth) + 2, dtype=np.int64),
            own=own,
            cover=np.zeros(len(sample.count), dtype=np.int32),
            exposed=np.empty_like(own),
            spare=np.empty_like(own),
            sides=np.empty(len(own), dtype=np.uint8),
            histogram=np.empty((BINS, layout.CLOSES + 1)),
            region=np.empty(BINS, dtype=np.int64),
            pooled=np.zeros(len(self.table.bits)),
            features=self.features.copy(),
            seed=np.array([seed], dtype=np.int64),
        )
        return self.table, sample, self.settings, work

    def _written(self, grown: Ints, masses: Floats) -> Nodes:
        kept = grown[:, layout.DEPTH] >= 0
        number, nodes, masses = np.cumsum(kept) - 1, grown[kept].T.copy(), masses[kept]
        is_split = nodes[layout.LEFT] >= 0
        feature, tested = nodes[layout.FEATURE], nodes[layout.BIN]
        # A one-hot level goes left in the kernel, but its column's 1 goes right.
        swapped = self._is_one_hot[feature] & (tested >= 0)
        first = number[nodes[layout.LEFT]]
        return Nodes(
            left=np.where(is_split, first + swapped, -1),
            right=np.where(is_split, first + ~swapped, -1),
            column=np.where(is_split, self._columns[feature, tested], -1),
            threshold=np.where(is_split, self._thresholds[feature, tested], np.nan),
            is_equality=is_split & ~self.table.is_ordered[feature] & ~self._is_one_hot[feature],
            missing_left=is_split & ((nodes[layout.MISSING_LEFT] == 1) != swapped),
            label=np.where(nodes[layout.ACCEPTS], self.target_index, 1 - self.target_index),
            weights=masses if self.target_index else masses[:, ::-1].copy(),
            depth=nodes[layout.DEPTH].copy(),
        )


def _written_tests(schema: Schema, all_bins: list[Bins]) -> tuple[Ints, Floats]:
    """Features by bins: the column and threshold of each split. The last sends no value left."""
    place = {column: j for j, column in enumerate(schema.columns)}
    columns = np.empty((len(schema), BINS), dtype=np.int64)
    thresholds = np.full((len(schema), BINS), -np.inf)
    for i, (feature, bins) in enumerate(zip(schema.features, all_bins, strict=True)):
        columns[i], tests = place[feature.columns[0]], slice(len(bins.tests))
        thresholds[i, tests] = bins.tests if feature.encoding == "plain" else 0.5
        if feature.encoding != "plain":
            codes = bins.tests.astype(np.int64) + (feature.encoding == "thermometer")
            columns[i, tests] = [place[feature.levels[code]] for code in codes]
    return columns, thresholds
