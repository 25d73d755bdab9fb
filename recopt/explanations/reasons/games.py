"""Shapley values of any score, from its values on hybrids of a row and a reference row.

A *hybrid* takes the features of a *coalition* from the row, and the others from the reference row.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from scipy.special import comb

from recopt.data.sampling import subsample
from recopt.numerics import Bools, Floats, Ints
from recopt.space.space import Space

SAMPLE_SIZE = 256
_CHUNK_CELLS = 2_000_000

ScoreFunction = Callable[[Floats], Floats]


def sampled_rows(reference: Floats, size: int) -> Floats:
    """All rows, in order, if there are at most `size`. Else a sample that is the same each time."""
    if len(reference) <= size:
        return reference
    return subsample(reference, size, "random")


class Players:
    """The user's own features behind those that a score `reads`.

    Attributes
    ----------
    computed
        The derived features that have no column. Each hybrid has its own values of them.
    operands
        The features with a column that those follow from.
    features
        The operands, and the features with a column that are read directly.
    """

    def __init__(self, space: Space, reads: Iterable[int]) -> None:
        self.space = space
        needed = set(reads)
        operands: set[int] = set()
        self.computed: list[int] = []
        for i, derivation in reversed(space.derived.items()):
            if i in needed and not derivation.feature.columns:
                self.computed.insert(0, i)
                needed.update(derivation.operands)
                operands.update(derivation.operands)
        self.features = sorted(needed - set(self.computed))
        self.operands = sorted(operands - set(self.computed))

    def compute(self, rows: Floats) -> Floats:
        """Write the computed features into `rows`, and return those. A failed formula gives NaN."""
        for i in self.computed:
            values = self.space.derived[i].computed(rows)
            rows[:, i] = np.where(np.isfinite(values), values, np.nan)
        return rows


class Game:
    """Call it with rows to get their Shapley values by feature, averaged over `reference`.

    If it `is_exact`, every coalition is scored. Otherwise the features take the row's values one
    by one in random orders, half of them the reverse of the others. All rows get the same orders.
    `score` is handed rows whose other features are those of `filler`, or anything if there is none.
    """

    def __init__(
        self,
        score: ScoreFunction,
        reference: Floats,
        players: Players,
        is_exact: bool,
        filler: Floats | None,
    ) -> None:
        self.score = score
        self.players = players
        self.filler = filler
        self.reference = sampled_rows(reference, SAMPLE_SIZE)[:, players.features]
        # Reference rows by players: when each player takes the row's value.
        self.ranks: Ints | None = None
        if not is_exact:
            width = len(players.features)
            orders_a_row = math.ceil(SAMPLE_SIZE / len(self.reference))
            self.reference = self.reference.repeat(orders_a_row, axis=0)
            ranks = np.random.default_rng(0).random(self.reference.shape).argsort(axis=1)
            ranks[1::2] = width - 1 - ranks[:-1:2]
            self.ranks = ranks

    def __call__(self, rows: Floats) -> Floats:
        features = self.players.features
        hybrids = 2 ** len(features) if self.ranks is None else len(features) + 1
        width = len(features) + 1 if self.filler is None else rows.shape[1]
        chunk_size = max(1, _CHUNK_CELLS // (hybrids * width))
        pair_count = len(rows) * len(self.reference)
        totals = np.zeros((len(rows), len(features)))
        scored = np.zeros(len(rows))
        for first in range(0, pair_count, chunk_size):
            pairs = np.arange(first, min(first + chunk_size, pair_count))
            row, other = np.divmod(pairs, len(self.reference))
            values = self._pair_values(rows[:, features][row], other, rows.shape[1])
            is_scored = np.isfinite(values).all(axis=1)  # a black box may refuse some hybrid
            np.add.at(totals, row[is_scored], values[is_scored])
            np.add.at(scored, row, is_scored)
        result = np.zeros(rows.shape)
        result[:, features] = totals / np.maximum(scored, 1)[:, None]
        return result

    def _pair_values(self, own: Floats, other: Ints, width: int) -> Floats:
        """Pairs by players: the Shapley values of `own[p]` against the reference row `other[p]`.

        `own` has only the players' features; `width` is the number of all features.
        """
        if self.ranks is None:
            coalitions, weights = _coalitions(own.shape[1])
            return self._scores(coalitions[None], own, other, width) @ weights
        steps = np.arange(own.shape[1] + 1)[:, None]
        scores = self._scores(self.ranks[other, None] < steps, own, other, width)
        return np.take_along_axis(np.diff(scores), self.ranks[other], axis=1)

    def _scores(self, coalitions: Bools, own: Floats, other: Ints, width: int) -> Floats:
        """Pairs by coalitions: the hybrids' scores. `coalitions` is (pairs or 1, n, players)."""
        rows = np.empty((len(own) * coalitions.shape[1], width), order="F")
        if self.filler is not None:
            rows[:] = self.filler
        for k, i in enumerate(self.players.features):
            ours, theirs = own[:, k, None], self.reference[other, k, None]
            rows[:, i] = np.where(coalitions[..., k], ours, theirs).ravel()
        return self.score(self.players.compute(rows)).reshape(len(own), -1)


@cache
def _coalitions(count: int) -> tuple[Bools, Floats]:
    """Coalitions by players: who is in it, and its score's weight in each Shapley value."""
    is_in = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    others = is_in.sum(axis=1, keepdims=True) - is_in
    return is_in, np.where(is_in, 1, -1) / (count * comb(count - 1, others))
