"""The columns that the trainer sees: small whole numbers, each a function of one feature's bin.

So the best points do not shift the thresholds, and nothing is rounded to float32.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.data.schema import Schema
from recopt.learn.binning import Bins
from recopt.learn.kernels.layout import BINS, MISSING, Table
from recopt.numerics import Bools, Ints


@dataclass(frozen=True)
class Inputs:
    """Arrays by input, but for the last.

    Attributes
    ----------
    feature, values
        The feature that it is made from, and its value for each bin of that.
    level
        If it marks one bin of a category (with 0, and the others with 1): that bin. Else -1.
    direction
        1 or -1 if the score may only rise or fall with it; else 0.
    every_bin
        Features by rows: a small table in which each feature has each of its bins.
    """

    feature: Ints
    values: Any
    level: Ints
    direction: Ints
    every_bin: Any

    @classmethod
    def of(cls, table: Table, ordinary: Bools, directions: Mapping[int, int]) -> "Inputs":
        bins, parts = np.arange(BINS), []
        for i, size in enumerate(table.sizes.tolist()):
            if not table.is_ordered[i]:
                levels = [*range(size - 1), *[MISSING] * bool((table.bins[i] == MISSING).any())]
                parts += [(i, bins != level, level, 0) for level in levels]
                continue
            parts.append((i, bins, -1, directions.get(i, 0)))
            first, last = np.flatnonzero(ordinary[i])[[0, -1]] if ordinary[i].any() else (0, size)
            if directions.get(i) and (first > 0 or last < size - 1):
                # Special codes beyond the ordinary values are no part of their order.
                parts.append((i, np.where((first <= bins) & (bins <= last), first, bins), -1, 0))
        constant = (0, np.zeros(BINS), -1, 0)  # the trainer needs some input
        feature, values, level, direction = map(np.array, zip(*parts or [constant], strict=True))
        every_bin = np.where(bins < table.sizes[:, None], bins, MISSING)
        return cls(feature, values.astype(np.uint8), level, direction, every_bin)

    def matrix(self, bins: Any) -> Any:
        """Rows by inputs, from features by rows. A missing value is `MISSING`."""
        columns = [
            values.take(bins[i]) for i, values in zip(self.feature, self.values, strict=True)
        ]
        return np.stack(columns, axis=1)


def ordinary_bins(schema: Schema, all_bins: list[Bins]) -> Bools:
    """Features by bins: which hold neither missing values nor special codes."""
    ordinary = np.arange(BINS) < np.array([len(bins) for bins in all_bins])[:, None]
    for i, (feature, bins) in enumerate(zip(schema.features, all_bins, strict=True)):
        ordinary[i, bins.locate(feature.special_codes)] = False
    return ordinary
