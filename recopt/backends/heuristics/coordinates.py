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
        columns = []
        for i, (feature, seen) in enumerate(zip(space.schema.features, space.seen, strict=True)):
            if feature.is_ordered:
                columns.append((i, -1, seen.low if seen.size else 0.0, seen.scale("range")))
            else:
                columns += [(i, level, 0.0, 1.0) for level in range(max(feature.known, 1))]
        return cls(*map(np.array, zip(*columns, strict=True)))

    @classmethod
    def standard(cls, space: Space) -> Coordinates:
        """Z-scores. A category's columns are centred and doubled: a rare level stays small."""
        plain, origin, scale = cls.min_max(space), [], []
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
        """Encoded rows after a change in these coordinates. A category takes its largest column."""
        change, new = np.nan_to_num(change) * self.scale, old.copy()
        ordered = self.level < 0
        new[:, self.owner[ordered]] += change[:, ordered]
        for i, columns in self.categories.items():
            is_own = old[:, i, None] == self.level[columns]
            weights = change[:, columns] + is_own
            own = np.where(is_own.any(axis=1), (weights * is_own).sum(axis=1), 0.5)
            new[:, i] = np.where(weights.max(axis=1) > own, weights.argmax(axis=1), old[:, i])
        return new


def too_wide(space: Space) -> str | None:
    """The obstacle for methods that need these coordinates, if there are too many."""
    widths = [1 if feature.is_ordered else feature.known for feature in space.schema.features]
    if sum(widths) <= MOST_COLUMNS:
        return None
    widest = space.schema.features[int(np.argmax(widths))].name
    return (
        f"numbers and category levels make {sum(widths):,} columns ({max(widths):,} from "
        f"{widest!r}), and the limit is {MOST_COLUMNS:,}; merge rare levels"
    )


def some_rows(data: Floats, most: int, random_state: int = 0) -> Floats:
    """All rows, or a sample of `most` of them in their order."""
    if len(data) <= most:
        return data
    return data[np.sort(np.random.default_rng(random_state).choice(len(data), most, replace=False))]
