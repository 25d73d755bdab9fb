"""Encoded rows as vectors: a scaled column for each ordered feature, 0/1 columns for a category."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recopt.numerics import Bools, Floats, Ints
from recopt.space.space import Space
from recopt.storage.pickling import stored

MOST_COLUMNS = 5_000


@stored
@dataclass(frozen=True)
class Coordinates:
    """Column c belongs to the feature `owner[c]`, and holds ``(value - origin[c]) / scale[c]``.

    The value is the feature's own where `level[c]` is -1, and else whether it is at that level.
    """

    owner: Ints
    level: Ints
    origin: Floats
    scale: Floats

    @classmethod
    def min_max(cls, space: Space) -> Coordinates:
        """Coordinates in which the reference rows lie between 0 and 1."""
        columns = []
        for i, (feature, seen) in enumerate(zip(space.schema.features, space.seen, strict=True)):
            if feature.is_ordered:
                columns.append((i, -1, seen.low if seen.size else 0.0, seen.scale("range")))
            else:
                columns += [(i, level, 0.0, 1.0) for level in range(max(feature.known, 1))]
        owner, levels, origin, scale = map(np.array, zip(*columns, strict=True))
        return cls(owner, levels, origin, scale)

    @classmethod
    def standard(cls, space: Space) -> Coordinates:
        """Z-scores. A category's columns are centred and doubled: a rare level stays small."""
        plain = cls.min_max(space)
        origin, scale = [], []
        for i, level in zip(plain.owner.tolist(), plain.level.tolist(), strict=True):
            seen = space.seen[i]
            values = seen.values if level < 0 else seen.values == level
            origin.append(values @ seen.counts / max(seen.size, 1))
            scale.append(seen.scale("std") if level < 0 else 0.5)
        return cls(plain.owner, plain.level, np.array(origin), np.array(scale))

    def __len__(self) -> int:
        return len(self.owner)

    @cached_property
    def categories(self) -> dict[int, slice]:
        """The columns of each unordered feature."""
        features = np.unique(self.owner[self.level >= 0]).tolist()
        return {i: slice(*np.searchsorted(self.owner, [i, i + 1]).tolist()) for i in features}

    def present(self, space: Space, rows: Floats) -> Bools:
        """Rows by columns: where the value is neither missing nor special."""
        stuck = [feature.is_stuck(rows[:, i]) for i, feature in enumerate(space.schema.features)]
        return ~np.column_stack(stuck)[:, self.owner]

    def vectors(self, space: Space, rows: Floats) -> Floats:
        """The rows in these coordinates. A missing or special value lies at the origin."""
        values = rows[:, self.owner]
        values = np.where(self.level < 0, values, values == self.level)
        return np.where(self.present(space, rows), (values - self.origin) / self.scale, 0.0)

    def moved(self, old: Floats, change: Floats) -> Floats:
        """The encoded rows `old` after a `change`, rows by columns, in these coordinates.

        A category switches to the level whose column is largest, if that beats its own level's.
        """
        change = np.nan_to_num(change) * self.scale
        new = old.copy()
        is_ordered = self.level < 0
        new[:, self.owner[is_ordered]] += change[:, is_ordered]
        for i, columns in self.categories.items():
            is_own = old[:, i, None] == self.level[columns]
            weights = change[:, columns] + is_own
            # A level that has no column gives way to any that passes one half.
            own = np.where(is_own.any(axis=1), (weights * is_own).sum(axis=1), 0.5)
            new[:, i] = np.where(weights.max(axis=1) > own, weights.argmax(axis=1), old[:, i])
        return new


def too_wide(space: Space) -> str | None:
    """Why methods that need these coordinates cannot be used, if there would be too many."""
    widths = [1 if feature.is_ordered else feature.known for feature in space.schema.features]
    if sum(widths) <= MOST_COLUMNS:
        return None
    widest = space.schema.features[int(np.argmax(widths))].name
    return (
        f"numbers and category levels make {sum(widths):,} columns ({max(widths):,} from "
        f"{widest!r}), and the limit is {MOST_COLUMNS:,}; merge rare levels"
    )
