"""Bin each feature, and find exactly which bins each row reaches.

Binning limits where splits may be made, and nothing else: a row reaches a bin if some allowed
value in that bin is within the budget, just as an audit would find.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.data.features import NO_COLUMN_SET, Feature
from recopt.learn.boxes import FeatureReach
from recopt.learn.kernels.layout import BINS, MISSING, BinnedRows, Sample
from recopt.numerics import Bools, Floats, Ints, above, tidy
from recopt.space.space import Space

_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class Bins:
    """Bin b of an ordered feature ends at ``split_values[b]``; a category's is that level.

    One more bin holds the rest: the larger values, or the levels that no split may single out.
    """

    split_values: Floats
    is_ordered: bool

    def __len__(self) -> int:
        return len(self.split_values) + 1

    @property
    def starts(self) -> Floats:
        return np.append(-np.inf, above(self.split_values))

    @property
    def ends(self) -> Floats:
        return np.append(self.split_values, np.inf)

    def locate(self, values: Floats) -> Ints:
        found = np.searchsorted(self.split_values, values)
        if not self.is_ordered:
            found = np.where(np.isin(values, self.split_values), found, len(self.split_values))
        return np.where(np.isnan(values), MISSING, found)


def bin_rows(
    space: Space, rows: Floats, is_target: Bools, weights: Floats, cost_cutoff: float | None
) -> tuple[list[Bins], BinnedRows, Sample]:
    """The bins, and the rows in them. Without a `cost_cutoff`, a row reaches only its own bins.

    Rows that the kernels could not tell apart become one, so their order never matters.
    """
    size = len(space.schema)
    spans = np.empty((3, size, len(rows)), dtype=np.uint8)  # own, lowest and highest bins
    all_bins = []
    slot = np.full(size, -1)
    patterns: list[Any] = []
    bits = [np.empty((0, BINS // 8), dtype=np.uint8)]
    for i, feature in enumerate(space.schema.features):
        values, which = np.unique(rows[:, i], return_inverse=True)
        bins = _choose_bins(feature, values, np.bincount(which, weights).astype(float))
        own = low = high = bins.locate(values)
        if cost_cutoff is not None and space.movable[i]:
            reach = FeatureReach(space, i, cost_cutoff)
            if reach.may_have_holes(values):
                distinct, pattern = _distinct_lines(_reached_bits(reach, bins, values))
                slot[i] = len(patterns)
                patterns.append((sum(map(len, bits)) + pattern).astype(np.int32)[which])
                bits.append(distinct)
            else:
                low, high = _reached_spans(reach, bins, values)
        spans[:, i] = np.array([own, low, high], dtype=np.uint8)[:, which]
        all_bins.append(bins)
    pattern_table = np.array(patterns, dtype=np.int32).reshape(len(patterns), len(rows))
    labels = is_target.astype(np.uint8)
    first, group = _group_rows(spans, pattern_table, labels, space.movable & (slot < 0))
    sizes = np.array([len(bins) for bins in all_bins])
    own_bins, low_bins, high_bins = spans.take(first, axis=2)
    table = BinnedRows(
        bins=own_bins,
        low=low_bins,
        high=high_bins,
        slot=slot,
        pattern=pattern_table.take(first, axis=1),
        bits=np.concatenate(bits),
        is_target=labels[first],
        sizes=sizes,
        is_ordered=np.array([bins.is_ordered for bins in all_bins]),
        can_split=np.arange(BINS) < sizes[:, None] - 1,
    )
    return all_bins, table, Sample(np.bincount(group, weights), np.bincount(group).astype(np.int32))


def _choose_bins(feature: Feature, values: Floats, weights: Floats) -> Bins:
    """A bin for each value if there are few enough; otherwise bins of about equal weight."""
    values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
    if not feature.is_ordered:
        if feature.encoding == "one_hot":  # no one column says that no column is set
            has_column = values != feature.codes.get(NO_COLUMN_SET, -1)
            values, weights = values[has_column], weights[has_column]
        commonest = np.argsort(-weights, kind="stable")[: MISSING - 1]
        return Bins(np.sort(values[commonest]), is_ordered=False)
    cuts = np.arange(len(values) - 1)
    if len(values) > MISSING:
        # Special codes get bins of their own, by a cut on either side.
        special = np.flatnonzero(feature.is_stuck(values))[: MISSING // 4]
        shares = np.linspace(0, weights.sum(), MISSING - 2 * len(special) + 1)[1:-1]
        wanted = [np.searchsorted(np.cumsum(weights), shares), special - 1, special]
        cuts = np.unique(np.clip(np.concatenate(wanted), 0, len(values) - 2))
    lower, upper = values[cuts], values[cuts + 1]
    middle = tidy(lower / 2 + upper / 2, np.abs(lower))
    return Bins(np.where((lower <= middle) & (middle < upper), middle, lower), is_ordered=True)


def _reached_spans(reach: FeatureReach, bins: Bins, values: Floats) -> tuple[Ints, Ints]:
    """The lowest and the highest bin that each value reaches, by bisection over the bins."""
    starts, ends = bins.starts, bins.ends
    low = high = np.where(np.isnan(values), 0, bins.locate(values))
    for power in reversed(range(len(bins.split_values).bit_length())):
        down, up = np.maximum(low - 2**power, 0), np.minimum(high + 2**power, len(bins) - 1)
        low = np.where(reach.falls_to(values, ends[down]), down, low)
        high = np.where(reach.rises_to(values, starts[up]), up, high)
    return np.where(np.isnan(values), MISSING, low), np.where(np.isnan(values), MISSING, high)


def _reached_bits(reach: FeatureReach, bins: Bins, values: Floats) -> Any:
    """For each value, a bit for each bin that it reaches. Only a block is ever unpacked."""
    levels = np.arange(len(reach.space.schema.features[reach.feature].levels), dtype=np.float64)
    block = max(1, _BLOCK_CELLS // max(BINS, len(levels)))
    bits = np.empty((len(values), BINS // 8), dtype=np.uint8)
    for start in range(0, len(values), block):
        old = values[start : start + block]
        reached = np.zeros((len(old), BINS), dtype=bool)
        if bins.is_ordered:
            reached[:, : len(bins)] = reach.meets(old[:, None], bins.starts, bins.ends)
        else:
            which, level = np.nonzero(reach.meets(old[:, None], levels, levels))
            reached[which, bins.locate(levels)[level]] = True
        reached[np.arange(len(old)), bins.locate(old)] = True
        bits[start : start + block] = np.packbits(reached, axis=1, bitorder="little")
    return bits


def _distinct_lines(table: Any) -> tuple[Any, Ints]:
    """The distinct lines of a table of bytes, and which of them each line is."""
    first, group = _first_and_group(table)
    return table[first], group


def _group_rows(spans: Any, patterns: Any, labels: Any, spanning: Bools) -> tuple[Ints, Ints]:
    """Group the rows with equal bins, reach and label. `spanning` features reach one run of bins.

    Returns each group's first row, and each row's group.
    """
    parts = [spans[0].T, spans[1, spanning].T, spans[2, spanning].T, labels[:, None]]
    parts += [pattern.view(np.uint8).reshape(len(labels), -1) for pattern in patterns]
    return _first_and_group(np.hstack(parts))


def _first_and_group(table: Any) -> tuple[Ints, Ints]:
    """For a table of bytes: the first of each set of equal lines, and each line's set."""
    lines = np.ascontiguousarray(table).view(f"V{table.shape[1]}").ravel()
    _, first, group = np.unique(lines, return_index=True, return_inverse=True)
    return first, group
