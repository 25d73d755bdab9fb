"""Write splits on bins in the user's columns."""

import numpy as np

from recopt.data.schema import Schema
from recopt.learn.binning import Bins
from recopt.learn.kernels.layout import BINS
from recopt.learn.nodes import TreeSplits
from recopt.numerics import Bools, Ints


class SplitWriter:
    """Knows the column and the threshold of a split at each bin of each feature."""

    def __init__(self, schema: Schema, all_bins: list[Bins]) -> None:
        place = {column: j for j, column in enumerate(schema.columns)}
        self._columns = np.empty((len(schema), BINS), dtype=np.int64)
        # The bin -1 keeps the threshold -inf, which sends only missing values left.
        self._thresholds = np.full((len(schema), BINS), -np.inf)
        for i, (feature, bins) in enumerate(zip(schema.features, all_bins, strict=True)):
            count = len(bins.split_values)
            self._columns[i] = place[feature.columns[0]]
            if feature.encoding == "plain":
                self._thresholds[i, :count] = bins.split_values
                continue
            codes = bins.split_values.astype(np.int64)
            if feature.encoding == "thermometer":
                codes += 1  # "at most this level" is "the next level's column is 0"
            self._columns[i, :count] = [place[feature.levels[code]] for code in codes]
            self._thresholds[i, :count] = 0.5
        self._is_ordered = np.array([bins.is_ordered for bins in all_bins])
        self._is_one_hot = np.array([feature.encoding == "one_hot" for feature in schema.features])

    def splits(
        self, left: Ints, right: Ints, feature: Ints, split_bin: Ints, missing_left: Bools
    ) -> TreeSplits:
        """By node; a leaf has `left` -1. `split_bin` is a bin, as in the kernels' `Split`."""
        is_split = left >= 0
        # A one-hot level goes left as a bin, but its column's 1 goes right.
        swapped = self._is_one_hot[feature] & (split_bin >= 0)
        return TreeSplits(
            left=np.where(is_split, np.where(swapped, right, left), -1),
            right=np.where(is_split, np.where(swapped, left, right), -1),
            column=np.where(is_split, self._columns[feature, split_bin], -1),
            threshold=np.where(is_split, self._thresholds[feature, split_bin], np.nan),
            is_equality=is_split & ~self._is_ordered[feature] & ~self._is_one_hot[feature],
            missing_left=is_split & (missing_left != swapped),
        )
