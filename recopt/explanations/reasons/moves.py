"""The moves of one feature, as stretches over which the verdict stays the same."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from recopt.explanations.reasons.breakpoints import BreakpointFunction, BreakpointFunctions
from recopt.explanations.reasons.followers import Followers
from recopt.explanations.reasons.pieces import MovePieces
from recopt.explanations.reasons.points import BaseRows
from recopt.models.structures.network import Network
from recopt.numerics import Floats, Ints, differs
from recopt.problem.compiled import Compiled

_CHUNK_CELLS = 2_000_000
# Where the breakpoints are in doubt, up to so many values on a grid are tried one by one.
# A feature with more is cut into about `_EVEN_PARTS` parts, and the result is an estimate.
_MOST_LISTED = 2_048
_EVEN_PARTS = 127
NEAR_CUT_OFF = "a score stays too near its cut-off along it"


class TrialMoves(NamedTuple):
    """Moves for a chunk of rows. Move k gives row `owner[k]` the values `own[k]`.

    It stands for `sizes[k]` moves, or for that length of a real feature. `doubt` says why those may
    not all have its verdict, if they may not.
    """

    owner: Ints
    own: Floats
    sizes: Floats
    doubt: str | None


class FeatureMoves:
    """One point for each stretch of a feature's moves over which the verdict stays the same."""

    def __init__(self, compiled: Compiled, i: int) -> None:
        self.compiled = compiled
        self.space = compiled.space
        self.i = i
        self.followers = Followers(compiled.space, i)
        networks = [part for part in compiled.reading_parts if isinstance(part, Network)]
        layer_sizes = [len(bias) for network in networks for _, bias in network.layers]
        # These two only size the chunks of rows.
        self._units = sum(layer_sizes)
        self._width = max([len(self.space.schema), *layer_sizes])

    @cached_property
    def breakpoints(self) -> BreakpointFunctions:
        return BreakpointFunctions(self.compiled, self.followers)

    @cached_property
    def pieces_a_row(self) -> int:
        """About how many pieces the breakpoints cut one row's moves into."""
        levels = sum(len(each.levels) for each in self.breakpoints.all)
        return 2 + len(self.breakpoints.edges) + levels + self._units

    def tried(self, base: BaseRows, rows: Ints) -> Iterator[TrialMoves]:
        """The moves to try for `rows`, in chunks that are small enough to score at once."""
        if self.followers.joint_action or self.followers.domain.is_listed:
            yield from self.listed(base, rows)
            return
        count = self.pieces_a_row
        if self.breakpoints.doubt:
            count += _MOST_LISTED
        for chunk in self.chunks(rows, count):
            pieces, doubt = self._pieces(base, chunk)
            yield TrialMoves(pieces.owner, pieces.middles[:, None], pieces.sizes, doubt)

    def chunks(self, rows: Ints, points_a_row: int) -> list[Ints]:
        """`rows`, in parts that are small enough to score at once."""
        size = max(1, _CHUNK_CELLS // (points_a_row * self._width))
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def listed(self, base: BaseRows, rows: Ints) -> Iterator[TrialMoves]:
        """Every allowed move, one by one. Rows that start from the same values share one list."""
        options: dict[bytes, Floats] = {}
        starts = [base.rows[row, self.followers.own].tobytes() for row in rows]
        for start, row in dict(zip(starts, rows, strict=True)).items():
            options[start] = self._options(base.rows[row])
        for chunk in self.chunks(np.arange(len(rows)), max(map(len, options.values())) + 1):
            own = [options[starts[k]] for k in chunk]
            owner = rows[chunk].repeat([len(each) for each in own])
            yield TrialMoves(owner, np.concatenate(own), np.ones(len(owner)), None)

    def _options(self, old: Floats) -> Floats:
        """The allowed moves of one row that change feature i: moves by `followers.own`."""
        action = self.followers.joint_action
        if action is None:
            moves = self.followers.domain.listing(old[self.i], -np.inf, np.inf)[:, None]
        else:
            order = [action.features.index(i) for i in self.followers.own]
            moves = action.destinations(self.space.domains, old)[:, order]
        return moves[differs(moves[:, 0], old[self.i])]

    def _pieces(self, base: BaseRows, rows: Ints) -> tuple[MovePieces, str | None]:
        """The moves of `rows`, cut at every breakpoint; and why some may be missed, if they may."""
        breakpoints = self.breakpoints
        domain = self.followers.domain
        doubt = None
        pieces = MovePieces.around(domain, base.rows[:, self.i], rows, self._ends(base, rows))
        if breakpoints.doubt:
            sizes = pieces.sizes
            total = np.bincount(pieces.owner, sizes)[pieces.owner]
            is_listed = (total <= _MOST_LISTED) & bool(domain.spacing)
            counts = np.ceil(_EVEN_PARTS * sizes / np.where(total > 0, total, 1))
            pieces = pieces.cut_evenly(np.where(is_listed, sizes, np.maximum(counts, 1)))
            doubt = None if is_listed.all() else breakpoints.doubt
        pieces, is_traced = self.cut(base, pieces)
        return pieces, doubt if is_traced else NEAR_CUT_OFF

    def cut(self, base: BaseRows, pieces: MovePieces) -> tuple[MovePieces, bool]:
        """`pieces`, cut at the breakpoints; and whether all of those were found."""
        is_traced = True
        pieces = pieces.cut_at(self.breakpoints.edges)
        for function in self.breakpoints.all:
            measure = partial(self._measure, base, function)
            if function.is_straight:
                pieces = pieces.cut_straight(measure, function.levels)
            else:
                pieces, is_done = pieces.cut_where(measure, function.levels)
                is_traced &= is_done
        return pieces, is_traced

    def _measure(
        self, base: BaseRows, function: BreakpointFunction, owner: Ints, values: Floats
    ) -> Floats:
        return function.measure(self.followers.points(base, owner, values[:, None]))

    def _ends(self, base: BaseRows, rows: Ints) -> Floats:
        """The lowest and the highest value. Where rules set none, it is that of `data`."""
        old = base.rows[rows, self.i]
        seen = self.space.seen[self.i]
        lowest, highest = self.followers.domain.span(old)
        low = np.where(np.isinf(lowest), np.minimum(seen.low, old).clip(max=highest), lowest)
        high = np.where(np.isinf(highest), np.maximum(seen.high, old).clip(min=lowest), highest)
        return np.array([low, high])
