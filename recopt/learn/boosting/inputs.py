"""The columns that the trainer sees: small whole numbers, each a function of one feature's bin.

So the best points do not shift the thresholds, and nothing is rounded to float32.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recopt.data.schema import Schema
from recopt.learn.binning import Bins
from recopt.learn.kernels.layout import BINS, MISSING, BinnedRows
from recopt.numerics import Bools, Ints


class _Input(NamedTuple):
    """One entry of each of the arrays of `Inputs`."""

    feature: int
    values: Any
    level: int = -1
    direction: int = 0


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
    def of(cls, table: BinnedRows, ordinary: Bools, directions: Mapping[int, int]) -> "Inputs":
        """One input for each ordered feature, and one for each level of a category."""
        bins = np.arange(BINS)
        inputs = []
        for i, size in enumerate(table.sizes.tolist()):
            if not table.is_ordered[i]:
                levels = list(range(size - 1))
                if (table.bins[i] == MISSING).any():
                    levels.append(MISSING)
                inputs += [_Input(i, bins != level, level=level) for level in levels]
                continue
            inputs.append(_Input(i, bins, direction=directions.get(i, 0)))
            if directions.get(i) and ordinary[i].any():
                first, last = np.flatnonzero(ordinary[i])[[0, -1]]
                if first > 0 or last < size - 1:
                    # Special codes beyond the ordinary values are no part of their order, so they
                    # get an input without a direction.
                    is_ordinary = (first <= bins) & (bins <= last)
                    inputs.append(_Input(i, np.where(is_ordinary, first, bins)))
        if not inputs:
            inputs.append(_Input(0, np.zeros(BINS)))  # the trainer needs one
        return cls(
            feature=np.array([each.feature for each in inputs]),
            values=np.array([each.values for each in inputs]).astype(np.uint8),
            level=np.array([each.level for each in inputs]),
            direction=np.array([each.direction for each in inputs]),
            every_bin=np.where(bins < table.sizes[:, None], bins, MISSING),
        )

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
