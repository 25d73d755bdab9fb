"""Scratch space for the kernels, which allocate nothing themselves."""

import numpy as np

from recopt.backends.search.kernels.relu import layout
from recopt.backends.search.kernels.relu.layout import LinearRelaxation, NetworkRow, NetworkScratch
from recopt.numerics import Floats

_SAVED_BASES_BYTES = 2**26
_MOST_SAVED_BASES = 64
_SPARE_DEPTH = 400  # a coordinate can be split many times


def scratch_for(
    block: NetworkRow, units: int, clock: Floats
) -> tuple[LinearRelaxation, NetworkScratch]:
    """Room for the largest relaxation that any row of the block may have, and for its search."""
    lp = _empty_relaxation(block, units, clock)
    columns = len(lp.objective)
    ranges = len(lp.coordinates) + len(lp.lines) + len(block.clauses)
    depth = 2 * ranges + _SPARE_DEPTH
    basis_shape = (layout.CONSTRAINTS + 2 * columns, columns)
    basis_bytes = 8 * np.prod(basis_shape)
    saved_bases = int(np.clip(_SAVED_BASES_BYTES // basis_bytes, 1, _MOST_SAVED_BASES))
    totals = len(block.totals) + 1
    moves = 2 * len(lp.coordinates)
    scratch = NetworkScratch(
        nodes=np.empty((depth, ranges), layout.RANGE),
        bounds=np.empty(depth),
        bases=np.empty((1 + saved_bases, *basis_shape)),
        saved_depths=np.empty(saved_bases, np.int64),
        totals=np.zeros(totals, layout.TOTAL),
        forms=np.empty((totals, columns)),
        points=np.zeros((2, len(block.variables)), layout.PLACE),
        moves=np.zeros(moves, layout.MOVE),
        breakpoints=np.zeros(2 * moves, layout.BREAKPOINT),
        estimates=np.zeros((columns + 1, 3, moves + 2)),
    )
    return lp, scratch


def _empty_relaxation(block: NetworkRow, units: int, clock: Floats) -> LinearRelaxation:
    variables, curves = block.variables, block.curves
    is_open = np.isfinite(block.pieces["charge"])
    open_pieces = np.add.reduceat(is_open, variables["first_piece"], axis=1)  # rows by variables
    segments = open_pieces.max(axis=0, initial=1)
    coordinates = int(np.where(variables["is_flat"], segments - 1, 1).sum())
    may_bend = curves[~variables["is_flat"][curves["variable"]]]

    # One more column for each bent curve, each maximum and each unit, and one for the slack.
    columns = coordinates + len(may_bend) + block.term_count + units + 1
    lines = (
        len(variables)  # at most one of a flat variable's binaries is 1
        + curves["is_max"].sum()
        + block.constraints.shape[1]
        + 3 * units  # an input, a ball cut and a hull cut
        + 1  # the cost
    )
    return LinearRelaxation(
        state=np.zeros(1, layout.LP_STATE)[0],
        coordinates=np.zeros(coordinates, layout.COORDINATE),
        envelopes=np.zeros(2 * len(may_bend), layout.ENVELOPE),
        facets=np.empty(4 * segments[may_bend["variable"]].sum(), layout.FACET),
        lines=np.zeros(lines, layout.LINE),
        forms=np.empty((lines, columns)),
        transposed=np.empty((columns, lines)),
        spans=np.zeros(columns, layout.SPAN),
        line_values=np.empty(lines),
        lower=np.empty(columns),
        upper=np.empty(columns),
        objective=np.empty(columns),
        clock=clock,
    )
