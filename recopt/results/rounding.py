"""Move verified actions to values that a person would write, and verify those.

The cheapest value lies on a threshold, such as 3859.310180664063. Its candidates are the multiples
of 100, 50, 10, 5, ... on either side of it. A local search puts combinations of them to the
verifier, and keeps the roundest that passes; the exact value is the last resort.
"""

from collections.abc import Iterator
from decimal import Decimal
from time import perf_counter
from typing import NamedTuple

import numpy as np

from recopt.data.features import Kind
from recopt.numerics import Floats
from recopt.problem.verifier import Verifier
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.tolerances import PRINTED_VALUE_SLACK

_RUNGS = 18  # two a digit
_SHARE_OF_SPREAD = 0.1  # a small change may be stretched as far as one of this share of the spread
_SHORT = 7  # digits
_MOST_SINGLY = 24  # rounding features one by one takes time that is cubic in their number
_BLOCKS = 4  # more features are rounded in so many blocks


class Roundness(NamedTuple):
    """A value may move by the share `slack` of its change. Some keep values with few digits."""

    slack: float
    keeps_short: bool


NEARLY_EXACT = Roundness(slack=PRINTED_VALUE_SLACK, keeps_short=True)
MEMORABLE = Roundness(slack=0.1, keeps_short=False)


class Rounded(NamedTuple):
    """Points that the verifier passed. The cost and the score are NaN where nothing was rounded."""

    points: Floats
    cost: Floats
    score: Floats


class _Candidate(NamedTuple):
    rung: int  # 0 is the roundest
    value: float


Choice = dict[int, _Candidate]  # by feature


def is_short(value: float) -> bool:
    """Whether a number is written in a few digits, or is an amount with cents."""
    text = repr(float(value)).lstrip("-")
    return "e" not in text and (len(text) <= _SHORT + 1 or len(text.partition(".")[2]) <= 2)


def rounded(
    verifier: Verifier,
    points: Floats,
    roundness: Roundness,
    cost_cutoff: float = np.inf,
    time_limit: float = np.inf,
) -> Rounded:
    """`points` are actions for the verifier's one row. None comes to cost more than `cost_cutoff`.

    After `time_limit` seconds, the search ends with the round that it is in.
    """
    deadline = perf_counter() + time_limit
    space, old = verifier.compiled.space, verifier.rows[0]
    result = Rounded(points.copy(), np.full(len(points), np.nan), np.full(len(points), np.nan))
    ladders = [_ladders(space, old, point, roundness) for point in points]
    chosen = {k: {i: each[-1] for i, each in own.items()} for k, own in enumerate(ladders)}
    moves = [_moves(own, old) for own in ladders]
    while trials := [(k, choice) for k in chosen for choice in _rounder(moves[k], chosen[k])]:
        owners = np.array([k for k, _ in trials])
        moved = _moved(space, old, points[owners], [choice for _, choice in trials])
        with verifier.compiled.settings.applied():  # advice is rounded when it is first read
            verdict = verifier.inspect(0, moved)
        order = np.lexsort((verdict.cost, np.array([_length(choice) for _, choice in trials])))
        order = order[verdict.passes(cost_cutoff)[order]]
        improved, first = np.unique(owners[order], return_index=True)
        best = order[first]
        result.points[improved] = moved[best]
        result.cost[improved], result.score[improved] = verdict.cost[best], verdict.score[best]
        chosen = dict(trials[at] for at in best)
        if perf_counter() > deadline:
            break
    return result


def _ladders(
    space: Space, old: Floats, new: Floats, roundness: Roundness
) -> dict[int, list[_Candidate]]:
    """The candidates of each feature that may be rounded. A rule's own steps and lists stand."""
    bundled = {i for bundle in space.bundles for i in bundle.features}
    ladders = {}
    for i in np.flatnonzero(space.links.own_actions(old, new)).tolist():
        domain = space.value_domains[i]
        is_free = not (domain.is_listed or domain.grid or space.domains[i].step or i in bundled)
        is_kept = new[i] == old[i] or (roundness.keeps_short and is_short(new[i]))
        if domain.feature.is_numeric and is_free and not is_kept:
            ladders[i] = list(_ladder(domain, float(old[i]), float(new[i]), roundness.slack))
    return ladders


def _ladder(domain: Domain, old: float, new: float, slack: float) -> Iterator[_Candidate]:
    """Values near `new`, from two significant digits on. The last is `new` itself."""
    reach = slack * max(abs(new - old), _SHARE_OF_SPREAD * domain.feature.scale)
    exact, seen = Decimal(repr(new)), set()
    unit = Decimal(10) ** (Decimal(max(abs(new), reach / 10)).adjusted() - 1)
    low, high = float(domain.ceil(old, -np.inf)), float(domain.floor(old, np.inf))
    rung = 0
    while rung < _RUNGS and exact % unit:
        below = (exact / unit).to_integral_value("ROUND_FLOOR") * unit
        for value in (float(below) + 0.0, float(below + unit) + 0.0):
            is_near = abs(value - new) <= reach and (value - old) * (new - old) > 0
            is_kind = domain.feature.kind is Kind.REAL or value % 1 == 0
            if is_near and is_kind and low <= value <= high and value not in seen:
                seen.add(value)
                yield _Candidate(rung, value)
        rung, unit = rung + 1, unit / (5 if rung % 2 else 2)
    yield _Candidate(rung if rung < _RUNGS else 2 * _RUNGS, new)


def _moves(ladders: dict[int, list[_Candidate]], old: Floats) -> list[Choice]:
    """What the local search may change at once: one feature or one block of them, or all."""
    features = list(ladders)
    rungs = range(0, _RUNGS, 2) if len(features) > 1 else ()
    whole = [{i: _onward(ladders[i], rung, old[i]) for i in features} for rung in rungs]
    if len(features) <= _MOST_SINGLY:
        parts = [{i: each} for i in features for each in ladders[i]]
    else:
        blocks = [features[first::_BLOCKS] for first in range(_BLOCKS)]
        parts = [{i: choice[i] for i in block} for block in blocks for choice in whole]
    return parts + whole


def _rounder(moves: list[Choice], now: Choice) -> Iterator[Choice]:
    """The choices that are one move from `now`, and rounder."""
    length = _length(now)
    return (choice for move in moves if _length(choice := now | move) < length)


def _onward(ladder: list[_Candidate], rung: int, old: float) -> _Candidate:
    """The first candidate from `rung` on, of those that lengthen the change if there are any."""
    *near, exact = ladder
    near = [each for each in near if each.rung >= rung] or near[-1:]
    longer = [each for each in near if abs(each.value - old) > abs(exact.value - old)]
    return (longer or ([] if exact.rung < _RUNGS else near) or [exact])[0]


def _length(choice: Choice) -> int:
    """Squares prefer two values of three digits to one of two and one of four."""
    return sum(each.rung**2 for each in choice.values())


def _moved(space: Space, old: Floats, points: Floats, choices: list[Choice]) -> Floats:
    """`points` with the chosen values, and with whatever only follows them in its place."""
    before = np.broadcast_to(old, points.shape)
    follows, points = space.links.own_actions(before, points) == 0, points.copy()
    for point, choice in zip(points, choices, strict=True):
        point[list(choice)] = [each.value for each in choice.values()]
    for i in space.links.sources:
        landed = space.links.landing(i, before, points, np.zeros(len(points)))
        points[:, i] = np.where(follows[:, i], landed, points[:, i])
    return space.derive(before, points)
