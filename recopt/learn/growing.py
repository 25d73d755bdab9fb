"""Grow trees on binned rows."""

from typing import Any

import numpy as np

from recopt.compiling import prepare
from recopt.learn.binning import bin_rows
from recopt.learn.kernels import layout
from recopt.learn.kernels.grow import GrowthScratch, grow, merge_twins
from recopt.learn.kernels.layout import BINS, GrowthSettings, Sample
from recopt.learn.nodes import Nodes
from recopt.learn.writing import SplitWriter
from recopt.numerics import Bools, Floats, Ints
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
        cost_cutoff: float,
        settings: GrowthSettings,
        features: Ints,
    ) -> None:
        self.settings, self.features, self.target_index = settings, features, target_index
        used: Any = slice(None) if weights.all() else weights > 0
        reach = cost_cutoff if settings.recourse_weight > 0 else None
        bins, self.table, self.sample = bin_rows(
            space, space.data[used], is_target[used], weights[used], reach
        )
        self._writer = SplitWriter(space.schema, bins)
        prepare(
            grow,
            "the tree learner",
            lambda: (self.table, self.sample, settings, self._scratch(self.sample, 1)),
        )

    def grow(self, sample: Sample, seed: int, *, merge: bool) -> Nodes:
        """One tree. `seed` is from 1 to 2**31 - 2. `merge` joins sibling leaves of one label."""
        work = self._scratch(sample, seed)
        size = grow(self.table, sample, self.settings, work)
        if merge:
            merge_twins(work.nodes[:size])
        return self._written(work.nodes[:size], work.masses[:size])

    def _scratch(self, sample: Sample, seed: int) -> GrowthScratch:
        own = np.flatnonzero(sample.count).astype(np.uint32)
        most_nodes = min(2 * len(own), 2 ** (min(self.settings.max_depth, 40) + 1))
        return GrowthScratch(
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
            by_pattern=np.zeros(len(self.table.bits)),
            features=self.features.copy(),
            seed=np.array([seed], dtype=np.int64),
        )

    def _written(self, grown: Ints, masses: Floats) -> Nodes:
        """The kernels' table of nodes as a tree in the user's columns, less the merged leaves."""
        kept = grown[:, layout.DEPTH] >= 0
        new_number = np.cumsum(kept) - 1
        nodes, masses = grown[kept].T.copy(), masses[kept]
        left = np.where(nodes[layout.LEFT] >= 0, new_number[nodes[layout.LEFT]], -1)
        splits = self._writer.splits(
            left=left,
            right=left + 1,
            feature=nodes[layout.FEATURE],
            split_bin=nodes[layout.BIN],
            missing_left=nodes[layout.MISSING_LEFT] == 1,
        )
        return Nodes(
            **vars(splits),
            label=np.where(nodes[layout.ACCEPTS], self.target_index, 1 - self.target_index),
            weights=masses if self.target_index == 1 else masses[:, ::-1].copy(),
            depth=nodes[layout.DEPTH].copy(),
        )
