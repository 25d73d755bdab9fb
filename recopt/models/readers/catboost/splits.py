"""Each of CatBoost's splits as a small tree of one-column tests, with the leaves 0 and 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recopt.models.readers.catboost.counters import Counts, known_hashes
from recopt.models.readers.catboost.export import Hashes
from recopt.models.readers.parsed import Lookup, UnreadableError, single_edge
from recopt.models.readers.tables import SlotEdges, SlotNode, TableAxis, tree_of_table
from recopt.numerics import Floats, Ints, above

_OVERFLOW = 2.0**128 - 2.0**103  # the first double that becomes infinite as a float32
_LIKELY_CODES = range(-1_000, 3_000)


class CatBoostSplits:
    """The splits of an exported model. `columns` has the input column of each of its features.

    A category's slots are: unseen, and then its known hashes in order.
    """

    def __init__(self, dump: dict[str, Any], columns: Sequence[int]) -> None:
        info = dump["features_info"]
        numbers = {each["feature_index"]: each for each in info.get("float_features", ())}
        categories = {each["feature_index"]: each for each in info.get("categorical_features", ())}
        self._number_at = {k: columns[each["flat_feature_index"]] for k, each in numbers.items()}
        self._category_at = {k: columns[c["flat_feature_index"]] for k, c in categories.items()}
        self._borders = {
            k: np.array(each.get("borders") or [], np.float32) for k, each in numbers.items()
        }
        self.slot_edges = {
            self._number_at[k]: _slot_edges(self._borders[k], each) for k, each in numbers.items()
        }
        ctrs = info.get("ctrs", ())
        _require_one_table_each(ctrs)
        self._tables = {
            name: Counts(elements, dump["ctr_data"][name])
            for name, elements in {ctr["identifier"]: ctr["elements"] for ctr in ctrs}.items()
        }
        listed = {
            k: np.unique(np.array(c.get("values") or [], np.int64)) for k, c in categories.items()
        }
        self._hashes = known_hashes(list(self._tables.values()), listed)
        self._lines: dict[str, Ints] = {}
        self._trees: dict[int, SlotNode] = {}
        # Splits are numbered through the borders of numbers, the one-hot values, and then these.
        first = sum(map(len, self._borders.values())) + sum(map(len, listed.values()))
        self._ctr_of = dict(enumerate((ctr for ctr in ctrs for _ in ctr["borders"]), first))

    def tree(self, split: dict[str, Any]) -> SlotNode:
        index = split["split_index"]
        if index not in self._trees:
            if split["split_type"] == "OnlineCtr":
                self._trees[index] = self._of_ctr(self._ctr_of[index], split["border"])
            else:
                self._trees[index] = tree_of_table(np.arange(2), [self._bit(split)])
        return self._trees[index]

    def slots(self) -> dict[int, int]:
        """How many slots each column has."""
        numbers = {j: len(scale.edges) + 1 for j, scale in self.slot_edges.items()}
        return numbers | {j: len(self._hashes[k]) + 1 for k, j in self._category_at.items()}

    def lookups(self) -> dict[int, Lookup]:
        hashes = Hashes()
        return {j: _lookup(self._hashes[k], hashes) for k, j in self._category_at.items()}

    def _of_ctr(self, ctr: dict[str, Any], border: float) -> SlotNode:
        """The tree that tells whether a CTR is above a border."""
        name, table = ctr["identifier"], self._tables[ctr["identifier"]]
        if name not in self._lines:
            self._lines[name] = table.lines(self._hashes)
        axes = [
            self._levels(table.categories[k]) if k in table.categories else self._bit(element)
            for k, element in enumerate(table.elements)
        ]
        is_above = table.values(ctr) > np.float32(border)
        return tree_of_table(is_above[self._lines[name]].astype(np.int64), axes)

    def _levels(self, k: int) -> TableAxis:
        return TableAxis(
            self._category_at[k], np.arange(len(self._hashes[k]) + 1), is_ordered=False
        )

    def _bit(self, test: dict[str, Any]) -> TableAxis:
        """Whether a number is above a border, or a category has one value."""
        if "border" in test:
            k = test["float_feature_index"]
            bits = np.append(False, self._borders[k] >= np.float32(test["border"]))
            return TableAxis(self._number_at[k], bits.astype(np.int64), is_ordered=True)
        k = test["cat_feature_index"]
        bits = np.append(False, self._hashes[k] == test["value"])
        return TableAxis(self._category_at[k], bits.astype(np.int64), is_ordered=False)


def _require_one_table_each(ctrs: Sequence[dict[str, Any]]) -> None:
    """A sum of models may keep each one's table of counts, but its export has only one of them."""
    kinds = {repr({**ctr, "borders": None}) for ctr in ctrs}
    if len(kinds) < len(ctrs):
        raise UnreadableError(
            "CatBoost exports only one of the tables that sum_models keeps under "
            "ctr_merge_policy='KeepAllTables'; merge them with 'IntersectingCountersAverage'"
        )


def _slot_edges(borders: Any, feature: dict[str, Any]) -> SlotEdges:
    """A value is cast to float32, and goes right if it is above the border."""
    with np.errstate(over="ignore"):
        edges = np.minimum(single_edge(above(borders)), _OVERFLOW)
    return SlotEdges(edges, not feature["has_nans"] or feature["nan_value_treatment"] != "AsTrue")


def _lookup(known: Ints, hashes: Hashes) -> Lookup:
    slots: dict[int | None, int] = {each: slot for slot, each in enumerate(known.tolist(), 1)}

    def codes(labels: Sequence[Any]) -> Floats:
        found = hashes(labels) if slots else [None] * len(labels)
        return np.array([slots.get(each, np.nan) for each in found], dtype=np.float64)

    numbers = np.array(_LIKELY_CODES)[~np.isnan(codes(_LIKELY_CODES))]
    return Lookup(codes, len(slots), numbers.tolist())
