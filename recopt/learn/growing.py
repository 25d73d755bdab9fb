"""Grow trees on binned rows."""

from typing import Any

import numpy as np

from recopt.compiling import prepare
from recopt.learn.binning import bin_rows
from recopt.learn.kernels import layout
from recopt.learn.kernels.grow import Work, grow, merge_twins
from recopt.learn.kernels.layout import BINS, Sample, Settings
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
        settings: Settings,
        features: Ints,
    ) -> None:
        self.settings, self.features, self.target_index = settings, features, target_index
        used: Any = slice(None) if weights.all() else weights > 0
        reach = cost_cutoff if settings.recourse_weight > 0 else None
        rows = space.data[used], is_target[used], weights[used]
        bins, self.table, self.sample = bin_rows(space, *rows, reach)
        self._writer = SplitWriter(space.schema, bins)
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
            curve_sum_of=np.zeros(len(self.table.bits)),
            features=self.features.copy(),
            seed=np.array([seed], dtype=np.int64),
        )
        return self.table, sample, self.settings, work

    def _written(self, grown: Ints, masses: Floats) -> Nodes:
        kept = grown[:, layout.DEPTH] >= 0
        number, nodes, masses = np.cumsum(kept) - 1, grown[kept].T.copy(), masses[kept]
        left = np.where(nodes[layout.LEFT] >= 0, number[nodes[layout.LEFT]], -1)
        tests = nodes[layout.FEATURE], nodes[layout.BIN], nodes[layout.MISSING_LEFT] == 1
        return Nodes(
            **vars(self._writer.splits(left, left + 1, *tests)),
            label=np.where(nodes[layout.ACCEPTS], self.target_index, 1 - self.target_index),
            weights=masses if self.target_index else masses[:, ::-1].copy(),
            depth=nodes[layout.DEPTH].copy(),
        )
