"""McCormick's constraints over a box, with which the network kernels take a product.

They are those of `kernels.trees.derived.enclose_products`, and go into the same four slots.
"""

from collections.abc import Iterator

import numpy as np

from recopt.backends.search.mixed.box import AffordableBox, RowPieces
from recopt.backends.search.network_rows import NetworkRows
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.numerics import Floats
from recopt.tolerances import DERIVED_VALUE_ROUNDING, LOOSE_PRODUCT_SHARE


def enclose_products(
    networks: NetworkRows, row: int, pieces: RowPieces, box: AffordableBox
) -> None:
    """Write the constraints for this box to the `row`'s entries in `networks`."""
    records = pieces.records
    has_length = records["length"] > 0
    stride = np.zeros(len(records))
    np.divide(records["last"] - records["value"], records["length"], stride, where=has_length)
    near = records["value"][box.pieces]
    ends = np.array([near, near + stride[box.pieces] * box.length])
    lows = np.nan_to_num(np.fmin.reduceat(ends.min(axis=0), box.first))
    highs = np.nan_to_num(np.fmax.reduceat(ends.max(axis=0), box.first))

    for t, (_, a, b) in _products(networks.relaxation.arrays):
        corners = [
            (lows[a], lows[b], 1.0),
            (highs[a], lows[b], -1.0),
            (lows[a], highs[b], -1.0),
            (highs[a], highs[b], 1.0),
        ]
        for total, (at_a, at_b, sign) in enumerate(corners, networks.networks.term_count + t):
            terms = [(sign, at_a * at_b), (-sign * at_b, at_a), (-sign * at_a, at_b)]
            curves = networks.curves[networks.curves["total"] == total]
            for curve, (factor, centre) in zip(curves, terms, strict=True):
                own = pieces.of(curve["variable"])
                value = np.where(np.isnan(records["value"][own]), centre, records["value"][own])
                size = np.nan_to_num(np.abs(records["last"][own])) + np.abs(value) + abs(centre)
                entries = networks.entries[row, curve["offset"] + own.start :][: len(value)]
                entries["base"] = factor * (value - centre)
                entries["base"] += DERIVED_VALUE_ROUNDING * abs(factor) * size
                entries["slope"] = factor * stride[own]


def loose_factors(arrays: DecisionArrays, values: Floats) -> list[int]:
    """The factors of each product that a point with these `values` has wrong."""
    factors = []
    for _, (p, a, b) in _products(arrays):
        if abs(values[p] - values[a] * values[b]) > LOOSE_PRODUCT_SHARE * abs(values[p]):
            factors += [a, b]
    return factors


def _products(arrays: DecisionArrays) -> Iterator[tuple[int, list[int]]]:
    """For each p = a b, its first slot among the constraints, and the variables p, a and b."""
    for t in arrays.definitions["constraint"][arrays.definitions["is_enclosed"]].tolist():
        yield t, [term.variable for term in arrays.constraints[t].terms]
