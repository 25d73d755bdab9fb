"""The share of one feature's allowed moves that get a row accepted."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from recopt.explanations.reasons.breakpoints import BreakpointFunction, BreakpointFunctions
from recopt.explanations.reasons.followers import Followers
from recopt.explanations.reasons.pieces import Pieces
from recopt.explanations.reasons.points import BaseRows
from recopt.models.structures.network import Network
from recopt.numerics import Floats, Ints, differs
from recopt.problem.compiled import Compiled

_CHUNK_CELLS = 2_000_000
_MOST_LISTED = 2_048  # where cuts cannot be relied on, so many values are tried one by one
_EVEN_PARTS = 127


def responsiveness(origins: BaseRows, i: int, rows: Ints) -> tuple[Floats, str | None]:
    """That of feature `i` for some rows of `origins`, and why it is an estimate, if it is."""
    compiled = origins.compiled
    if not compiled.space.domains[i].acts:
        return np.zeros(len(rows)), None
    moves = compiled.cached((_Moves, i), lambda: _Moves(compiled, i))
    shares, doubt = np.zeros(len(origins.rows)), None
    free = rows[~moves.followers.domain.is_stuck(origins.rows[rows, i])]
    for owner, own, sizes, doubted in moves.tried(origins, free) if len(free) else ():
        points, which = moves.followers.outcomes(origins, owner, own)
        if len(sizes := sizes[which]):
            allowed, accepted = points.verdicts(moves.followers.allows(points))
            total = partial(np.bincount, points.owner, minlength=len(shares))
            every = total(sizes * allowed)
            if not sizes.all():  # rules may leave a real feature only single values, to be counted
                sizes = np.where(every[points.owner] > 0, sizes, 1.0)
                every = total(sizes * allowed)
            np.divide(total(sizes * accepted), every, out=shares, where=every > 0)
            doubt = doubt or doubted
    return shares[rows], doubt


class _Tried(NamedTuple):
    """Own actions for a chunk of rows, how many moves each stands for, and any doubt of that."""

    owner: Ints
    own: Floats
    sizes: Floats
    doubt: str | None


class _Moves:
    """One point for each stretch of a feature's moves over which the verdict stays the same."""

    def __init__(self, compiled: Compiled, i: int) -> None:
        self.compiled, self.space, self.i = compiled, compiled.space, i
        self.followers = Followers(compiled.space, i)
        parts = (
            part for compiled_model in compiled.models for part in compiled_model.reading.parts
        )
        layers = [len(bias) for p in parts if isinstance(p, Network) for _, bias in p.layers]
        self._units, self._width = sum(layers), max([len(self.space.schema), *layers])

    @cached_property
    def gauges(self) -> BreakpointFunctions:
        return BreakpointFunctions(self.compiled, self.followers)

    def tried(self, origins: BaseRows, rows: Ints) -> Iterator[_Tried]:
        if self.followers.bundle or self.followers.domain.is_listed:
            yield from self._listed(origins, rows)
            return
        gauges = self.gauges
        count = 2 + len(gauges.edges) + sum(len(each.levels) for each in gauges.all) + self._units
        for chunk in self._chunks(rows, count + bool(gauges.doubt) * _MOST_LISTED):
            pieces, doubt = self._pieces(origins, chunk)
            yield _Tried(pieces.owner, pieces.middles[:, None], pieces.sizes, doubt)

    def _chunks(self, rows: Ints, points_a_row: int) -> list[Ints]:
        size = max(1, _CHUNK_CELLS // (points_a_row * self._width))
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def _listed(self, origins: BaseRows, rows: Ints) -> Iterator[_Tried]:
        options: dict[bytes, Floats] = {}
        starts = [origins.rows[row, self.followers.own].tobytes() for row in rows]
        for start, row in dict(zip(starts, rows, strict=True)).items():
            options[start] = self._options(origins.rows[row])
        for chunk in self._chunks(np.arange(len(rows)), max(map(len, options.values())) + 1):
            own = [options[starts[k]] for k in chunk]
            owner = rows[chunk].repeat([len(each) for each in own])
            yield _Tried(owner, np.concatenate(own), np.ones(len(owner)), None)

    def _options(self, old: Floats) -> Floats:
        """Moves by the features of the own action."""
        followers, bundle = self.followers, self.followers.bundle
        if bundle is None:
            moves = followers.domain.listing(old[self.i], -np.inf, np.inf)[:, None]
        else:
            order = [bundle.features.index(i) for i in followers.own]
            moves = bundle.destinations(self.space.domains, old)[:, order]
        return moves[differs(moves[:, 0], old[self.i])]

    def _pieces(self, origins: BaseRows, rows: Ints) -> tuple[Pieces, str | None]:
        gauges, doubt, domain = self.gauges, None, self.followers.domain
        pieces = Pieces.around(domain, origins.rows[:, self.i], rows, self._ends(origins, rows))
        if gauges.doubt:
            sizes = pieces.sizes
            total = np.bincount(pieces.owner, sizes)[pieces.owner]
            is_listed = (total <= _MOST_LISTED) & bool(domain.spacing)
            counts = np.ceil(_EVEN_PARTS * sizes / np.where(total > 0, total, 1))
            pieces = pieces.cut_evenly(np.where(is_listed, sizes, np.maximum(counts, 1)))
            doubt = None if is_listed.all() else gauges.doubt
        pieces = pieces.cut_at(gauges.edges)
        for gauge in gauges.all:
            measure = partial(self._measure, origins, gauge)
            if gauge.is_straight:
                pieces = pieces.cut_straight(measure, gauge.levels)
            else:
                pieces, is_done = pieces.cut_where(measure, gauge.levels)
                doubt = doubt if is_done else "a score stays too near its cut-off along it"
        return pieces, doubt

    def _measure(
        self, origins: BaseRows, gauge: BreakpointFunction, owner: Ints, values: Floats
    ) -> Floats:
        return gauge.measure(self.followers.points(origins, owner, values[:, None]))

    def _ends(self, origins: BaseRows, rows: Ints) -> Floats:
        """The lowest and the highest value. Where rules set none, it is that of `data`."""
        old, seen = origins.rows[rows, self.i], self.space.seen[self.i]
        lowest, highest = self.followers.domain.span(old)
        low = np.where(np.isinf(lowest), np.minimum(seen.low, old).clip(max=highest), lowest)
        high = np.where(np.isinf(highest), np.maximum(seen.high, old).clip(min=lowest), highest)
        return np.array([low, high])
