"""Cut one variable's range into pieces on which cost and activities are straight, or nearly."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from recopt.models.structures.cells import Cells
from recopt.numerics import Bools, Floats, above, below
from recopt.space.domains import Domain
from recopt.space.nearest import nearest_in

_MOST_EXACT_SAMPLES = 2_000


@dataclass(frozen=True)
class Intervals:
    """One variable's pieces: disjoint intervals in order, whose ends are allowed values.

    The old value is a piece of its own. If it is missing, that piece comes last.
    """

    low: Floats
    high: Floats

    @classmethod
    def of_points(cls, values: Floats) -> Intervals:
        return cls(values, values)

    def __len__(self) -> int:
        return len(self.low)

    def locate(self, value: float) -> int:
        """The index of the piece that contains `value`, or else of the last one before it."""
        return max(int(np.searchsorted(self.low, value, side="right")) - 1, 0)

    def where(self, keep: Bools) -> Intervals:
        return Intervals(self.low[keep], self.high[keep])


def nearest_points(domain: Domain, cells: Cells, old: float, low: float, high: float) -> Intervals:
    """Each cell's allowed value that is nearest to `old`, if it is within [low, high].

    No other value matters where every activity is constant on each cell.
    """
    values = nearest_in(domain, np.array(old), cells.starts, cells.ends)
    values = values[~cells.forbidden[:-1] & (low <= values) & (values <= high)]
    return Intervals.of_points(np.union1d(values, [old]))


def allowed_intervals(
    domain: Domain, cells: Cells, old: float, low: float, high: float, cuts: Iterable[float]
) -> Intervals:
    """All allowed values in [low, high], in pieces that start at the cells' edges and at `cuts`."""
    if domain.is_listed:
        pieces = Intervals.of_points(domain.listing(old, low, high))
    else:
        isolated = np.append(domain.feature.special_codes, old)
        starts = np.concatenate([cells.starts, isolated, above(isolated), list(cuts)])
        starts = np.union1d(starts[(low < starts) & (starts <= high)], [low])
        ends = np.append(below(starts[1:]), high)
        pieces = Intervals(domain.ceil(old, starts), domain.floor(old, ends))
        pieces = pieces.where(pieces.low <= pieces.high)
    pieces = pieces.where(~cells.forbidden[cells.locate(pieces.low)] | (pieces.low == old))
    if np.isnan(old):
        return Intervals(np.append(pieces.low, old), np.append(pieces.high, old))
    return pieces


@dataclass(frozen=True)
class Enclosure:
    """On a piece, a function lies at most `under` below its chord and at most `over` above it.

    Each has an entry for each of the function's outputs.
    """

    under: Floats
    over: Floats


def enclose(
    function: Callable[[Floats], Floats],
    domain: Domain,
    old: float,
    ends: tuple[float, float],
    knots: Floats | None,
    samples: int,
) -> Enclosure:
    """Enclose a function that is monotone between `ends`, and straight between `knots` if given.

    It is evaluated at every allowed value if those are few, else at the knots, and else at
    `samples` evenly spaced values.
    """
    low, high = ends
    is_sampled = False
    if domain.count(old, low, high) <= min(4 * samples, _MOST_EXACT_SAMPLES):
        grid = domain.listing(old, low, high)
    elif knots is not None:
        grid = np.concatenate([[low], knots[(low < knots) & (knots < high)], [high]])
    else:
        grid = np.unique(domain.project(old, np.linspace(low, high, samples)))
        is_sampled = True
    heights = function(grid).reshape(len(grid), -1)
    chord = heights[0] + (heights[-1] - heights[0]) * ((grid - low) / (high - low))[:, None]
    if is_sampled:  # between two samples, a monotone function can be as far out as either
        deviations = np.vstack([heights[1:] - chord[:-1], heights[:-1] - chord[1:]])
    else:
        deviations = heights - chord
    return Enclosure(
        under=np.maximum(-deviations.min(axis=0), 0), over=np.maximum(deviations.max(axis=0), 0)
    )
