"""Cut each variable, for each row, into the pieces that the kernels choose among."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recopt.ir.terms import Shape
from recopt.ir.variables import Variable
from recopt.models.structures.cells import Cells
from recopt.numerics import LARGEST_VALUE, Bools, Floats, Ints, above, below
from recopt.space.domains import Domain
from recopt.space.nearest import nearest_in
from recopt.space.space import Space

_BETWEEN_STEPS = 0.4987  # no grid that people write falls on this


class Pieces(NamedTuple):
    """Rows by pieces of one variable, in order. Then comes "missing", and one that is always
    closed.

    A piece runs from `value`, its end nearest to the old value, to `last`. Only a variable along
    which some term slopes has pieces of more than one value; any other needs just the nearest
    value of each cell.
    """

    start: Floats
    value: Floats
    last: Floats
    is_open: Bools
    cell: Ints
    origin: Ints
    firsts: Ints  # rows with the same old value have the same pieces: these are the distinct ones
    inverse: Ints

    def length(self, domain: Domain) -> Floats:
        width = np.where(self.is_open, np.nan_to_num(np.abs(self.last - self.value)), 0.0)
        return np.rint(width / domain.spacing) if domain.spacing else width


def fixed_pieces(variables: Sequence[Variable], old: Floats) -> list[Pieces]:
    """For variables that cannot move; `old` is rows by those."""
    value, cell = np.repeat(old.T[..., None], 2, axis=2), np.empty((*old.T.shape, 2), np.int64)
    for variable, values, own in zip(variables, old.T, cell, strict=True):
        own[:, 0], own[:, 1] = variable.cells.locate(values), len(variable.cells) - 1
    is_open, zeros = np.tile([True, False], (len(old), 1)), np.zeros(len(old), dtype=np.int64)
    pairs = zip(value, cell, strict=True)
    return [Pieces(v, v, v, is_open, c, zeros, zeros[:1], zeros) for v, c in pairs]


def flat_pieces(
    variables: Sequence[Variable], domain: Domain, old: Floats, reach: tuple[Floats, Floats]
) -> list[Pieces]:
    """A piece a cell, for flat variables whose domains are `stacked`. The arrays are rows by
    those."""
    low, high = (np.clip(end, -LARGEST_VALUE, LARGEST_VALUE) for end in reach)
    extremes = np.column_stack([np.fmin.reduce(low), np.fmax.reduce(high)])
    cells, terms = [], []
    for variable, ends in zip(variables, extremes, strict=True):
        first, last = variable.cells.starts.searchsorted(ends, side="right").tolist()
        cells.append(np.arange(first - 1, last + 2))
        cells[-1][-2:] = len(variable.cells) - 1
        terms.append(variable.intervals.take(cells[-1], axis=1))
    start, end = np.concatenate(terms, axis=1)
    cell, sizes = np.concatenate(cells), [len(each) for each in cells]
    edges = np.cumsum([0, *sizes])
    firsts = inverse = np.arange(len(old))
    if len(variables) > 1:
        ends = {name: np.repeat(getattr(domain, name), sizes) for name in ("low", "high")}
        domain = replace(domain, **ends)
        olds, low, high = (np.repeat(each, sizes, axis=1) for each in (old, low, high))
        value = nearest_in(domain, olds, start, end)
    else:
        firsts, inverse = np.unique(olds := old, return_index=True, return_inverse=True)[1:]
        inverse = inverse.ravel()
        value = nearest_in(domain, old[firsts], start, end)[inverse]
    forbidden = np.concatenate(
        [a.cells.forbidden[c] for a, c in zip(variables, cells, strict=True)]
    )
    is_open = ~forbidden & (low <= value) & (value <= high)
    rows, places = np.nonzero(value == olds)
    origin = np.where(np.isnan(old), edges[1:] - 2, edges[:-1])
    origin[rows, edges.searchsorted(places, side="right") - 1] = places
    is_open[np.arange(len(old))[:, None], origin] = True
    origin -= edges[:-1]
    start, cell = (np.broadcast_to(each, value.shape) for each in (start, cell))
    return [
        Pieces(
            start[:, a:b],
            value[:, a:b],
            value[:, a:b],
            is_open[:, a:b],
            cell[:, a:b],
            own,
            firsts,
            inverse,
        )
        for (a, b), own in zip(pairwise(edges.tolist()), origin.T, strict=True)
    ]


def sampled_pieces(
    variable: Variable, domain: Domain, old: Floats, reach: tuple[Floats, Floats], count: int
) -> Pieces:
    """About `count` pieces of one flat variable: the nearest values of as many groups of cells."""
    cells = variable.cells
    starts = cells.starts[:: -(-len(cells) // count)]
    groups = Cells(starts, np.append(starts, np.nan), np.zeros(len(starts) + 1, dtype=bool))
    [pieces] = flat_pieces([replace(variable, cells=groups)], domain, old, reach)
    cell = cells.locate(np.where(pieces.is_open, pieces.value, pieces.start))
    cell[:, -2:] = len(cells) - 1
    is_open = pieces.is_open & ~cells.forbidden[cell]
    is_open[np.arange(len(old)), pieces.origin] = True
    return pieces._replace(is_open=is_open, cell=cell)


def sloped_pieces(
    variable: Variable,
    domain: Domain,
    old: Floats,
    reach: tuple[Floats, Floats],
    cuts: Floats,
    own_cuts: Floats | None,
) -> Pieces:
    """Pieces start at the cells' edges, at `cuts`, and at each row's `own_cuts`."""
    low, high = (np.clip(end, -LARGEST_VALUE, LARGEST_VALUE) for end in reach)
    starts = np.union1d(variable.cells.starts, cuts) if len(cuts) else variable.cells.starts
    first, last = np.searchsorted(starts, [np.nanmin(low), np.nanmax(high)], side="right")
    starts, stop = starts[first - 1 : last], starts[last] if last < len(starts) else np.inf
    firsts, inverse = np.unique(old, return_index=True, return_inverse=True)[1:]
    if own_cuts is not None:
        firsts = inverse = np.arange(len(old))
    olds = old[firsts, None]
    centre = np.nan_to_num(olds)  # a ratio that is missing may become a number
    extra = [centre, above(centre)] + ([] if own_cuts is None else [own_cuts])
    start = np.column_stack([np.broadcast_to(starts, (len(olds), len(starts))), *extra])
    start = np.sort(np.clip(start, starts[0], stop), axis=1)
    value, far = _ends(domain, olds, start, stop)
    cell = variable.cells.locate(start)
    is_open = ~np.isnan(value) & ~variable.cells.forbidden[cell]
    start, value, far = (_closed_off(part, np.inf)[inverse] for part in (start, value, far))
    is_open, cell = _closed_off(is_open, False), _closed_off(cell, len(variable.cells) - 1)
    value[:, -2:] = far[:, -2:] = np.nan
    is_open = is_open[inverse] & (low[:, None] <= value) & (value <= high[:, None])
    far = np.clip(far, domain.ceil(old, low)[:, None], domain.floor(old, high)[:, None])
    origin = np.where(np.isnan(old), value.shape[1] - 2, np.argmax(value == old[:, None], axis=1))
    is_open[np.arange(len(old)), origin] = True
    return Pieces(start, value, far, is_open, cell[inverse], origin, firsts, inverse)


def _ends(domain: Domain, old: Floats, start: Floats, stop: float) -> tuple[Floats, Floats]:
    """Each piece's allowed end that is nearest to `old`, and its other one; NaN if it is empty."""
    end = below(np.column_stack([start[:, 1:], np.full(len(start), stop)]))
    lowest = domain.ceil(old, np.maximum(start, -LARGEST_VALUE))
    highest = domain.floor(old, np.minimum(end, LARGEST_VALUE))
    lowest = np.where(lowest <= highest, lowest, np.nan)
    highest = np.where(lowest <= highest, highest, np.nan)
    is_above = start > np.nan_to_num(old)
    return np.where(is_above, lowest, highest), np.where(is_above, highest, lowest)


def _closed_off(part: Any, fill: float) -> Any:
    return np.hstack([part, np.full((len(part), 2), fill, dtype=part.dtype)])


def fixed_cuts(
    space: Space, variable: Variable, domain: Domain, i: int, most_values: int, quantiles: int
) -> Floats:
    """Where to cut a variable for every row, besides at its cells' edges.

    Few values get a piece each. Otherwise some quantiles give local search places to go, and keep
    a bent cost near its chords.
    """
    if variable.shape is Shape.FLAT:
        return np.empty(0)
    alone = [domain.feature.special_codes]
    if domain.is_listed:
        moves = (domain.moves or {}).values()
        return np.concatenate([*alone, *moves, *[domain.values] * (domain.values is not None)])
    seen = space.seen[i].values if i < len(space.seen) else np.empty(0)
    ends = np.array([domain.low, domain.high, *seen[:1], *seen[-1:]])
    ends = ends[np.isfinite(ends)]
    cuts = [*alone, above(alone[0])]
    if len(ends) and np.ptp(ends) <= most_values * domain.spacing > 0:
        steps = np.arange(np.ptp(ends) / domain.spacing + 2) - _BETWEEN_STEPS
        return np.concatenate([*cuts, ends.min() + steps * domain.spacing])
    return np.concatenate([*cuts, seen[:: len(seen) // quantiles + 1], seen[-1:], above(seen[:1])])
