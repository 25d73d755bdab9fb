"""Scratch space for the kernels, which allocate nothing themselves."""

import numpy as np

from recopt.backends.search.kernels.relu import layout
from recopt.backends.search.kernels.relu.layout import Memory, Model, Row
from recopt.numerics import Floats

_KEPT_BYTES = 2**26  # for the bases of the nodes that wait
_MOST_KEPT = 64
_SPARE_DEPTH = 400


def scratch_for(row: Row, units: int, clock: Floats) -> tuple[Model, Memory]:
    """Room for the largest model that any of the rows may have."""
    is_open = np.isfinite(row.pieces["charge"])
    counts = np.add.reduceat(is_open, row.variables["first_piece"], axis=1).max(axis=0, initial=1)
    coordinates = int(np.where(row.variables["is_flat"], counts - 1, 1).sum())
    sloped = row.curves[~row.variables["is_flat"][row.curves["variable"]]]
    n = coordinates + len(sloped) + row.terms + units + 1
    lines = (
        len(row.variables) + row.curves["is_max"].sum() + row.constraints.shape[1] + 2 * units + 1
    )
    model = Model(
        size=np.zeros(1, layout.SIZE)[0],
        coordinates=np.zeros(coordinates, layout.COORDINATE),
        envelopes=np.zeros(2 * len(sloped), layout.ENVELOPE),
        facets=np.empty(4 * counts[sloped["variable"]].sum(), layout.FACET),
        lines=np.zeros(lines, layout.LINE),
        forms=np.empty((lines, n)),
        transposed=np.empty((n, lines)),
        levels=np.empty(lines),
        lower=np.empty(n),
        upper=np.empty(n),
        objective=np.empty(n),
        clock=clock,
    )
    ranges, basis = coordinates + lines + len(row.clauses), (layout.CONSTRAINTS + 2 * n, n)
    depth, kept = (
        2 * ranges + _SPARE_DEPTH,
        int(np.clip(_KEPT_BYTES // (8 * np.prod(basis)), 1, _MOST_KEPT)),
    )
    return model, Memory(
        nodes=np.empty((depth, ranges), layout.RANGE),
        bounds=np.empty(depth),
        bases=np.empty((1 + kept, *basis)),
        kept=np.empty(kept, np.int64),
        sums=np.zeros(len(row.totals) + 1, layout.SUM),
        forms=np.empty((len(row.totals) + 1, n)),
        points=np.zeros((2, len(row.variables)), layout.PLACE),
    )
