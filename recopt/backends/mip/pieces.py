"""Cut one variable's reach into pieces on which cost and activities are straight, or nearly."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from recopt.models.structures.cells import Cells
from recopt.numerics import Floats, above, below
from recopt.space.domains import Domain
from recopt.space.nearest import nearest_in

_MOST_EXACT_SAMPLES = 2_000


@dataclass(frozen=True)
class Pieces:
    """Disjoint intervals in order, whose ends are allowed values. The old value is one alone.

    If it is missing, it comes last.
    """

    low: Floats
    high: Floats

    def __len__(self) -> int:
        return len(self.low)

    def holding(self, value: float) -> int:
        """The piece that holds `value`, or else the last one before it."""
        return max(int(np.searchsorted(self.low, value, side="right")) - 1, 0)

    def where(self, keep: object) -> "Pieces":
        return Pieces(self.low[keep], self.high[keep])  # type: ignore[call-overload]


def nearest_points(domain: Domain, cells: Cells, old: float, low: float, high: float) -> Pieces:
    """Where every activity is flat on each cell, only each cell's nearest value matters."""
    values = nearest_in(domain, np.array(old), cells.starts, cells.ends)
    values = values[~cells.forbidden[:-1] & (low <= values) & (values <= high)]
    return Pieces(*[np.union1d(values, [old])] * 2)


def intervals(
    domain: Domain, cells: Cells, old: float, low: float, high: float, cuts: Iterable[float]
) -> Pieces:
    """All allowed values in [low, high], in pieces that start at the cells' edges and at `cuts`."""
    if domain.is_listed:
        pieces = Pieces(*[domain.listing(old, low, high)] * 2)
    else:
        alone = np.append(domain.feature.special_codes, old)
        starts = np.concatenate([cells.starts, alone, above(alone), list(cuts)])
        starts = np.union1d(starts[(low < starts) & (starts <= high)], [low])
        ends = np.append(below(starts[1:]), high)
        pieces = Pieces(domain.ceil(old, starts), domain.floor(old, ends))
        pieces = pieces.where(pieces.low <= pieces.high)
    pieces = pieces.where(~cells.forbidden[cells.locate(pieces.low)] | (pieces.low == old))
    if np.isnan(old):
        return Pieces(np.append(pieces.low, old), np.append(pieces.high, old))
    return pieces


@dataclass(frozen=True)
class Enclosure:
    """On a piece, a function lies within `under` below and `over` above the line from `start`,
    which rises by `rise` to the piece's other end. Each has one entry a column."""

    start: Floats
    rise: Floats
    under: Floats
    over: Floats


def enclose(
    function: Callable[[Floats], Floats],
    domain: Domain,
    old: float,
    piece: tuple[float, float],
    knots: Floats | None,
    samples: int,
) -> Enclosure:
    """Enclose a function that is monotone on the piece, and straight between `knots` if given."""
    low, high = piece
    is_exact = True
    if domain.count(old, low, high) <= min(4 * samples, _MOST_EXACT_SAMPLES):
        grid = domain.listing(old, low, high)
    elif knots is not None:
        grid = np.concatenate([[low], knots[(low < knots) & (knots < high)], [high]])
    else:
        grid, is_exact = np.unique(domain.project(old, np.linspace(low, high, samples))), False
    values = function(grid).reshape(len(grid), -1)
    rise = values[-1] - values[0]
    line = values[0] + rise * ((grid - low) / (high - low))[:, None]
    gaps = values - line
    if not is_exact:  # between two samples, a monotone function can be as far out as either
        gaps = np.vstack([values[1:] - line[:-1], values[:-1] - line[1:]])
    return Enclosure(values[0], rise, np.maximum(-gaps.min(0), 0), np.maximum(gaps.max(0), 0))
