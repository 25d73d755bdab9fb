"""CatBoost's CTRs: statistics of the target, looked up by a key made of one or more features.

An *element* of a key is the hash of a category, or the bit of a split. A key is linear in its
elements modulo 2**64, so the hashes that a model knows can be worked out from its keys.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Ints

_MULTIPLIER, _MODULUS = 0x4906BA494954CB65, 2**64
_VACANT = -1  # the key of an unused line of a table
_MOST_COMBINATIONS = 5_000_000

REMEDY = "fit it with max_ctr_complexity=1"


class Counts:
    """One table: for each key, what training counted. Keys are signed, and wrap around."""

    def __init__(self, elements: list[dict[str, Any]], table: dict[str, Any]) -> None:
        self.elements, self.denominator = elements, table["counter_denominator"]
        lines = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
        keys = np.array([int(key) for key in lines[:, 0]], dtype=np.uint64).view(np.int64)
        self.keys, at = np.unique(keys[keys != _VACANT], return_index=True)
        self.counts = lines[keys != _VACANT, 1:][at].astype(np.float64)
        self.categories = {
            k: element["cat_feature_index"]
            for k, element in enumerate(elements)
            if element["combination_element"] == "cat_feature_value"
        }

    def lines(self, hashes: dict[int, Ints]) -> Ints:
        """The line of each combination of elements, or -1. A category's first place is unseen."""
        keys = self._keys(self._choices(hashes))
        lines = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        lines[self.keys[lines] != keys] = -1
        padding = [(1, 0) if k in self.categories else (0, 0) for k in range(keys.ndim)]
        return np.pad(lines, padding, constant_values=-1)

    def unexplained(self, hashes: dict[int, Ints]) -> Ints:
        """The keys that no combination of the known `hashes` makes."""
        return self.keys[~np.isin(self.keys, self._keys(self._choices(hashes)))]

    def solved_for(self, k: int, keys: Ints, hashes: dict[int, Ints]) -> Ints:
        """The hashes of element k that make some of `keys`, with known values of the others."""
        choices = self._choices(hashes)
        choices[k] = np.zeros(1, np.int64)
        inverse = _signed(pow(self._factor(k), -1, _MODULUS))
        wanted, others = keys * inverse, np.sort(self._keys(choices).ravel() * inverse)
        if len(others) == 0:
            return others
        # Divided by its factor, a key is within 32 bits of what the other elements add to it.
        found = (
            wanted - others[np.searchsorted(others, wanted - 2**31 + 1).clip(max=len(others) - 1)]
        )
        return found[found == found.astype(np.int32)]

    def values(self, ctr: dict[str, Any]) -> Any:
        """What a CTR's borders are compared with: for each line, and last for an absent key."""
        counts = np.vstack([self.counts, np.zeros(self.counts.shape[1])])
        border, total = ctr["target_border_idx"], counts.sum(axis=1)
        match ctr["ctr_type"]:
            case "Borders":
                good = counts[:, border + 1 :].sum(axis=1)
            case "Buckets":
                good = counts[:, border]
            case "Counter" | "FeatureFreq":
                good, total = counts[:, 0], np.full(len(counts), self.denominator)
            case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
                good, total = counts.T
            case other:
                raise UnreadableError(f"CatBoost's CTR type {other!r} is not known")
        names = ("prior_numerator", "prior_denomerator", "shift", "scale")  # the library's spelling
        numerator, denominator, shift, scale = (np.float32(ctr[name]) for name in names)
        with np.errstate(all="ignore"):
            share = (good.astype(np.float32) + numerator) / (total.astype(np.float32) + denominator)
        return (share + shift) * scale

    def _choices(self, hashes: dict[int, Ints]) -> list[Ints]:
        places = range(len(self.elements))
        return [
            hashes[self.categories[k]] if k in self.categories else np.arange(2) for k in places
        ]

    def _factor(self, k: int) -> int:
        """Each element in turn makes ``key = M * (key + M * element)``."""
        return pow(_MULTIPLIER, len(self.elements) - k + 1, _MODULUS)

    def _keys(self, choices: Sequence[Ints]) -> Any:
        """The key of every combination of `choices`, with an axis for each element."""
        if (size := math.prod(map(len, choices))) > _MOST_COMBINATIONS:
            raise UnreadableError(f"CatBoost splits on {size:,} combinations of levels; {REMEDY}")
        return sum(each * _signed(self._factor(k)) for k, each in enumerate(np.ix_(*choices)))


def known_hashes(tables: Sequence[Counts], listed: dict[int, Ints]) -> dict[int, Ints]:
    """By category, the hashes that are `listed` and all that are behind the tables' keys.

    CatBoost combines what a tree has used already with one more category, so the tables can be
    solved one after another.
    """
    hashes, waiting = dict(listed), sorted(tables, key=lambda table: len(table.categories))
    while waiting:
        before, unsolved = sum(map(len, hashes.values())), []
        for table in waiting:
            keys = table.unexplained(hashes)
            for k, category in table.categories.items():
                if len(keys):
                    found = table.solved_for(k, keys, hashes)
                    hashes[category] = np.union1d(hashes[category], found)
                    keys = table.unexplained(hashes)
            if len(keys):
                unsolved.append(table)
        if unsolved and sum(map(len, hashes.values())) == before:
            raise UnreadableError(f"CatBoost combines levels that it does not list; {REMEDY}")
        waiting = unsolved
    return hashes


def _signed(number: int) -> np.int64:
    return np.uint64(number).view(np.int64)
