"""Rows on both sides of each edge, where a reader that a user wrote is most often off."""

from collections.abc import Sequence

import numpy as np

from recopt.models.pipeline.probe import Probe
from recopt.models.structures.cells import Cells
from recopt.numerics import LARGEST_VALUE, Floats

_ROWS_AN_EDGE = 8  # a split deep in a tree shows only in some rows
_MOST_CELLS = 4_000_000


def rows_at_edges(probe: Probe, cells: Sequence[Cells]) -> Floats:
    """Reference rows in which one number is the first or the last value of one of its cells."""
    moves = []
    for i, feature in enumerate(probe.schema.features):
        if feature.is_numeric and feature.formula is None and not feature.is_ignored:
            starts = cells[i].starts[np.abs(cells[i].starts) < LARGEST_VALUE]
            values = np.union1d(starts, probe.previous_values(i, starts))
            moves.append((i, values[~cells[i].forbidden[cells[i].locate(values)]]))
    count = sum(len(values) for _, values in moves) * len(probe.schema)
    repeats = int(np.clip(_MOST_CELLS // max(count, 1), 1, _ROWS_AN_EDGE))
    rng, rows = np.random.default_rng(0), [probe.sample[:0]]
    for i, values in moves:
        moved = probe.sample[rng.integers(len(probe.sample), size=repeats * len(values))]
        moved[:, i] = np.repeat(values, repeats)
        rows.append(moved)
    return probe.schema.completed(np.vstack(rows))
