"""Shapley values of any score, from its values on hybrids of a row and a reference row."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from scipy.special import comb

from recopt.numerics import Bools, Floats, Ints
from recopt.space.space import Space

SAMPLE = 256
_CHUNK_CELLS = 2_000_000

Score = Callable[[Floats], Floats]


def sample(reference: Floats, size: int) -> Floats:
    """All rows, or else the same `size` of them each time."""
    if len(reference) <= size:
        return reference
    return reference[np.random.default_rng(0).choice(len(reference), size, replace=False)]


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
        self.space, needed = space, set(reads)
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
        """Put the computed features in place."""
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
        score: Score,
        reference: Floats,
        players: Players,
        is_exact: bool,
        filler: Floats | None,
    ) -> None:
        self.score, self.players, self.filler = score, players, filler
        self.reference = sample(reference, SAMPLE)[:, players.features]
        self.ranks: Ints | None = None
        if not is_exact:
            count, width = len(self.reference), len(players.features)
            self.reference = self.reference.repeat(-(-SAMPLE // count), axis=0)
            ranks = np.random.default_rng(0).random(self.reference.shape).argsort(axis=1)
            ranks[1::2] = width - 1 - ranks[:-1:2]
            self.ranks = ranks

    def __call__(self, rows: Floats) -> Floats:
        features, count = self.players.features, len(self.reference)
        hybrids = 2 ** len(features) if self.ranks is None else len(features) + 1
        width = len(features) + 1 if self.filler is None else rows.shape[1]
        size = max(1, _CHUNK_CELLS // (hybrids * width))
        totals, scored = np.zeros((len(rows), len(features))), np.zeros(len(rows))
        for first in range(0, len(rows) * count, size):
            x, r = np.divmod(np.arange(first, min(first + size, len(rows) * count)), count)
            values = self._pair_values(rows[:, features][x], r, rows.shape[1])
            is_scored = np.isfinite(values).all(axis=1)  # a black box may refuse some hybrid
            np.add.at(totals, x[is_scored], values[is_scored])
            np.add.at(scored, x, is_scored)
        result = np.zeros(rows.shape)
        result[:, features] = totals / np.maximum(scored, 1)[:, None]
        return result

    def _pair_values(self, own: Floats, r: Ints, width: int) -> Floats:
        if self.ranks is None:
            coalitions, weights = _coalitions(own.shape[1])
            return self._scores(coalitions[None], own, r, width) @ weights
        steps = np.arange(own.shape[1] + 1)[:, None]
        scores = self._scores(self.ranks[r, None] < steps, own, r, width)
        return np.take_along_axis(np.diff(scores), self.ranks[r], axis=1)

    def _scores(self, coalitions: Bools, own: Floats, r: Ints, width: int) -> Floats:
        """Pairs by coalitions."""
        rows = np.empty((len(own) * coalitions.shape[1], width), order="F")
        if self.filler is not None:
            rows[:] = self.filler
        for k, i in enumerate(self.players.features):
            ours, theirs = own[:, k, None], self.reference[r, k, None]
            rows[:, i] = np.where(coalitions[..., k], ours, theirs).ravel()
        return self.score(self.players.compute(rows)).reshape(len(own), -1)


@cache
def _coalitions(count: int) -> tuple[Bools, Floats]:
    """Every coalition, and the weight of its score in each player's Shapley value."""
    compiled_models = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    others = compiled_models.sum(axis=1, keepdims=True) - compiled_models
    return compiled_models, np.where(compiled_models, 1, -1) / (count * comb(count - 1, others))
