"""Features with few values, of which the reference rows have only certain combinations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recopt.audits.guarantees import percent
from recopt.data.features import Kind
from recopt.numerics import Floats, Ints
from recopt.space.space import Space
from recopt.spec.rules import Round, Step, Together, Wait
from recopt.suggest.evidence import Finding, amounts, has_rule, names_at, sampled

_MOST_LEVELS, _MOST_NUMBERS = 1_000, 20  # the values of a category, and of a whole number
_MOST_MEMBERS = 4
_LEAST_ABSENT = 0.2  # of values paired at random, the share that no row has
_FEWEST_MISSED = 20
# The share of rows whose combination is unique estimates how often a new row has an unknown one
# (Good and Turing). Where it is high, combinations are absent for want of rows.
_MOST_UNIQUE = 0.01


def combinations(space: Space) -> list[Finding]:
    positions = [i for i in range(len(space.schema)) if _is_eligible(space, i)]
    if len(positions) < 2:
        return []
    absent = {pair: _absent(amounts(space, list(pair))) for pair in _screened(space, positions)}
    groups: dict[int, tuple[int, ...]] = {}
    shares: dict[tuple[int, ...], float] = {}
    for a, b in sorted((pair for pair in absent if absent[pair]), key=lambda pair: -absent[pair]):
        members = tuple(sorted({*groups.get(a, (a,)), *groups.get(b, (b,))}))
        if len(members) <= _MOST_MEMBERS and (share := _absent(amounts(space, list(members)))):
            groups |= dict.fromkeys(members, members)
            shares[members] = share
    return [
        Finding(
            Together(*names_at(space, members)),
            f"Drawn one by one, {percent(shares[members])} of their values would make a "
            f"combination that none of the {len(space.data):,} rows has.",
        )
        for members in sorted(set(groups.values()))
    ]


def _is_eligible(space: Space, i: int) -> bool:
    feature = space.schema.features[i]
    most = _MOST_NUMBERS if feature.is_numeric else _MOST_LEVELS
    return (
        feature.kind is not Kind.REAL
        and not feature.is_ignored
        and 1 < len(space.seen[i].values) <= most
        and i not in space.links.features
        and not has_rule(space, i, Together, Wait, Round, Step)
    )


def _screened(space: Space, positions: list[int]) -> Iterator[tuple[int, int]]:
    """Pairs that lack many combinations in a sample, which lacks all that the whole does."""
    table = amounts(space, positions, sampled(space))
    codes = np.array([pd.factorize(column)[0] for column in table.T]) + 1  # 0 is a gap
    sizes = codes.max(axis=1) + 1
    starts = np.cumsum(sizes) - sizes
    cells, width = codes + starts[:, None], sizes.sum()
    shares = np.bincount(cells.ravel(), minlength=width).astype(np.float64)
    shares[starts] = 0
    shares /= np.repeat(np.fmax(np.add.reduceat(shares, starts), 1), sizes)
    tied = [set(guarded.moving) for guarded in space.guarded_rows]
    tied += [{i, *derivation.operands} for i, derivation in space.derived.items()]
    # Two flags are left to encodings and comparisons.
    for k in (k for k, i in enumerate(positions) if len(space.seen[i].values) > 2):
        is_absent = np.ones((sizes[k], width), dtype=bool)
        is_absent[codes[k], cells] = False
        own = shares[starts[k] : starts[k] + sizes[k]]
        absent = np.add.reduceat((own @ is_absent) * shares, starts)
        for j in np.flatnonzero(absent >= _LEAST_ABSENT / 2).tolist():
            pair = positions[min(j, k)], positions[max(j, k)]
            is_first = j > k or len(space.seen[positions[j]].values) <= 2
            is_free = not any(set(pair) <= each for each in tied)
            if is_first and is_free and space.movable[list(pair)].any():
                yield pair


def _absent(table: Floats) -> float:
    """The share of independent draws whose combination no row has; 0 if that is no evidence."""
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < _FEWEST_MISSED:
        return 0.0
    keys: Ints = np.zeros(len(table), dtype=np.int64)
    chances = np.ones(len(table))
    for column in table.T:
        codes, levels = pd.factorize(column)
        keys = keys * len(levels) + codes
        chances *= np.bincount(codes)[codes] / len(table)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    absent = float(1 - chances[first].sum())
    is_clear = absent >= _LEAST_ABSENT and absent * len(table) >= _FEWEST_MISSED
    return absent if is_clear and (counts == 1).sum() <= _MOST_UNIQUE * len(table) else 0.0
