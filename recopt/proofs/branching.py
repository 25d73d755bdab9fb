"""Choose where to split a case that its relaxation does not refute."""

import math
from bisect import bisect_right
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from recopt.proofs import check
from recopt.proofs.narrowing import BoxedComparison
from recopt.proofs.relaxation import CaseRelaxation
from recopt.tolerances import PROOF_MIXING_NOISE

_LEAST_CONFLICT = 0.1  # a cut's score below this is the noise of the subgradient steps
_LEAST_IMPORTANCE = 0.05  # of trees that the linear program gives no weight
_MAIN_SHARE = 1 / 3  # of the gap: a mixture that gains so much is split before any tree's conflict


def admits(condition: check.Condition, point: list[check.Range]) -> bool:
    """Whether the statement leaves it open that a box of one point meets a condition."""
    if isinstance(condition, check.AllOf):
        join = any if isinstance(condition, check.AnyOf) else all
        return join(admits(part, point) for part in condition.parts)
    if isinstance(condition, check.Passes):
        summands = condition.model.summands(point) or ()
        if condition.sign * math.fsum(summands) < condition.fails_below:
            return False
    return condition.may_hold(point)


def _mixed(relaxation: CaseRelaxation) -> dict[int, Any]:
    """The variables that the linear program divides among several ends, and those ends."""
    if relaxation.weighted_gain is None:
        return {}
    used = np.flatnonzero(relaxation.shares > PROOF_MIXING_NOISE)
    variable = relaxation.ends.variable[used]
    return {int(i): used[variable == i] for i in np.flatnonzero(np.bincount(variable) > 1)}


def _mean(relaxation: CaseRelaxation, used: Any) -> float:
    values = relaxation.ends.value[used]
    mean = np.average(values, weights=relaxation.shares[used])
    return float(min(max(mean, values[0]), values[-1]))


def relaxed_point(relaxation: CaseRelaxation) -> list[float]:
    """Each variable's mean in the relaxed solution if that is allowed, else its likeliest end."""
    ends, row = relaxation.ends, relaxation.case.row
    by_share = np.lexsort((relaxation.shares, ends.variable))
    point = ends.value[by_share[ends.first[1:] - 1]].tolist()
    for i, used in _mixed(relaxation).items():
        mean = _mean(relaxation, used)
        if i in relaxation.pieces.sloped and row.charges(i, (mean, mean)) is not None:
            point[i] = mean
    return point


def moved_beyond_limit(relaxation: CaseRelaxation) -> set[int]:
    """The sloped variables of which the relaxed solution uses an end that costs too much."""
    case, ends, used = relaxation.case, relaxation.ends, _sloped_ends_used(relaxation)
    moves = zip(ends.variable[used].tolist(), ends.value[used].tolist(), strict=True)
    return {i for i, value in moves if not case.may_afford({i: (value, value)})}


def split_of_uncounted_maximum(relaxation: CaseRelaxation) -> list[Any] | None:
    """A split of a sloped variable, if much of the gap is cost that the bound does not count.

    The bound counts a maximum at its least in the box, however far the relaxed solution goes.
    """
    ends, pieces, row = relaxation.ends, relaxation.pieces, relaxation.case.row
    chosen, most = None, max(_MAIN_SHARE * relaxation.gap, PROOF_MIXING_NOISE)
    for end in _sloped_ends_used(relaxation):
        i, value = int(ends.variable[end]), float(ends.value[end])
        found = row.charges(i, (value, value))
        if found is None:
            continue
        uncounted = 0.0
        for (term, _), charge in zip(row.statement.curves[i], found[1], strict=True):
            if not pieces.are_sums[term]:
                uncounted += max(charge / check.SCALE - pieces.totals[term], 0)
        gain = relaxation.price * relaxation.shares[end] * uncounted
        nearest = min(max(row.old[i], pieces.box[i][0]), pieces.box[i][1])
        if gain > most and nearest != value:
            chosen, most = halving(i, min(nearest, value), max(nearest, value)), gain
    return chosen


def _sloped_ends_used(relaxation: CaseRelaxation) -> Any:
    is_sloped = relaxation.pieces.is_sloped[relaxation.ends.piece]
    return np.flatnonzero(is_sloped & (relaxation.shares > PROOF_MIXING_NOISE))


def split_of_main_mixture(relaxation: CaseRelaxation) -> list[Any] | None:
    """A split of a mixture, if the gap is due more to it than to the trees' conflicts.

    Where a linear model or a rule sets the cost, the gap comes from fractions of whole steps. The
    trees still have conflicts there, but splitting those leaves the gap in every part.
    """
    every = np.ones(len(relaxation.case.box), dtype=bool)
    if not any(relaxation.importance.values()):
        return split_of_mixture(relaxation, every)
    return split_of_mixture(relaxation, every, _MAIN_SHARE * relaxation.gap)


def split_of_mixture(
    relaxation: CaseRelaxation, among: Any, least_gain: float = 0.0
) -> list[Any] | None:
    """A split of the variable, `among` some, that gains most by being divided among ends."""
    ends, pieces, row = relaxation.ends, relaxation.pieces, relaxation.case.row
    chosen, most = None, max(least_gain, PROOF_MIXING_NOISE)
    for i, used in _mixed(relaxation).items():
        if not among[i]:
            continue
        gain, mean = relaxation.weighted_gain, _mean(relaxation, used)
        mixture = gain[:, used] @ relaxation.shares[used]
        own = slice(ends.first[i], ends.first[i + 1])
        values = ends.value[own]
        lowest, highest = ends.value[used[0]], ends.value[used[-1]]
        edge = max(mean, math.nextafter(lowest, math.inf))
        if i in pieces.sloped and row.charges(i, (mean, mean)) is not None:
            at_mean = [np.interp(mean, values, each) for each in gain[:, own]]
            loss = np.maximum(mixture - at_mean, 0).sum()
            starts = [pieces.starts[piece] for piece in ends.piece[used[0] : used[-1] + 1]]
            steps = [start for start in starts if lowest < start <= highest]
            if lowest <= row.old[i] <= highest:  # the cost or a count of changes may jump there
                edge = _toward(row.old[i], lowest if lowest < row.old[i] else highest)
            elif steps:
                edge = min(steps, key=lambda start: abs(start - mean))
        else:
            losses = np.maximum(mixture[:, None] - gain[:, used], 0).sum(axis=0)
            loss = losses.min() + 2 * PROOF_MIXING_NOISE
            if i not in pieces.sloped:
                above = min(int(np.searchsorted(values, edge)), len(values) - 1)
                edge = pieces.starts[ends.piece[own][above]]
        if loss > most:
            chosen, most = ["split", i, float(edge)], loss
    return chosen


def in_undecided_trees(relaxation: CaseRelaxation) -> Any:
    """By variable, whether some tree's leaf still depends on it."""
    is_read = np.zeros(len(relaxation.case.box), dtype=bool)
    for trees in relaxation.trees.values():
        is_read[relaxation.pieces.variable[trees.leaves.link_piece]] = True
    return is_read


def split_of_conflict(relaxation: CaseRelaxation) -> list[Any] | None:
    """The cut whose poorer side holds the most of the chosen leaves.

    Each side of the split then loses the other's leaves. A variable's own choices count like the
    leaves of one more tree.
    """
    pieces, count = relaxation.pieces, len(relaxation.pieces.starts)
    undecided = {k: trees for k, trees in relaxation.trees.items() if trees.leaf_shares is not None}
    if not undecided:
        return None
    starting = np.bincount(relaxation.ends.piece, relaxation.shares, count)
    ending = starting.copy()
    importance = {k: relaxation.importance[k] + _LEAST_IMPORTANCE for k in undecided}
    for k, trees in undecided.items():
        shares = np.repeat(trees.leaf_shares, np.diff(trees.leaves.first_limit))
        shares *= importance[k] / max(importance.values())
        starting += np.bincount(trees.leaves.reach[:, 0], shares, count)
        ending += np.bincount(trees.leaves.reach[:, 1], shares, count)

    def below_and_above(by_piece: Any) -> tuple[Any, Any]:
        """Its sums over a variable's pieces below each one, and from that one on."""
        before = np.concatenate([[0.0], np.cumsum(by_piece)])
        at_first = before[pieces.first]
        return before[:-1] - at_first[pieces.variable], at_first[pieces.variable + 1] - before[:-1]

    score = np.minimum(below_and_above(ending)[0], below_and_above(starting)[1])
    open_below, open_above = below_and_above(pieces.is_open)
    score[(open_below == 0) | (open_above == 0)] = 0
    piece = int(score.argmax())
    if score[piece] < _LEAST_CONFLICT:
        return None
    return ["split", int(pieces.variable[piece]), pieces.starts[piece]]


def split_of_fault(relaxation: CaseRelaxation, point: list[float]) -> list[Any] | None:
    """A split that tightens the relaxation where it misses why its point is no counterexample."""
    case, box = relaxation.case, check.box_of(point)
    if not case.may_afford(dict(enumerate(box))):
        step = _split_of_cost(relaxation, point)
        if step is not None:
            return step
    for condition in case.required:
        if isinstance(condition, check.AnyOf) or admits(condition, box):
            continue
        if isinstance(condition, check.Passes):
            step = _split_of_model(condition.model, case.box, point)
        elif isinstance(condition, check.FewChanges):
            step = _split_of_changes(condition, case.box, point)
        else:
            comparison = relaxation.arrays.comparisons.within(condition, case)
            step = _split_of_comparison(comparison, case.box)
        if step is not None:
            return step
    return None


def _toward(start: float, goal: float) -> float:
    """The edge that parts `start` from all values on the side of `goal`."""
    return math.nextafter(start, math.inf) if goal > start else start


def halving(i: int, low: float, high: float) -> list[Any]:
    return ["split", i, min(max((low + high) / 2, math.nextafter(low, math.inf)), high)]


def _split_of_cost(relaxation: CaseRelaxation, point: list[float]) -> list[Any] | None:
    """The bound counts a maximum, and a curve that is not straight, at its least in the box.

    Subgradient steps can also favour a point that costs too much, and show no conflict.
    """
    case, pieces, row = relaxation.case, relaxation.pieces, relaxation.case.row
    missed = np.zeros(len(point))
    for i, value in enumerate(point):
        found = row.charges(i, (value, value))
        if found is None:
            return halving(i, *case.box[i])
        for (term, curve), charge in zip(row.statement.curves[i], found[1], strict=True):
            if not pieces.are_sums[term]:
                missed[i] += max(charge / check.SCALE - pieces.totals[term], 0)
            elif i not in pieces.sloped or not isinstance(curve, check.Slopes):
                missed[i] += max(charge / check.SCALE - pieces.least[i, term], 0)
    i = int(missed.argmax())
    nearest = min(max(row.old[i], case.box[i][0]), case.box[i][1])
    if missed[i] == 0 or nearest == point[i]:
        return None
    if i in pieces.sloped:
        return halving(i, min(nearest, point[i]), max(nearest, point[i]))
    return ["split", i, _toward(point[i], nearest)]


def _split_of_model(
    model: check.Model, box: list[check.Range], point: list[float]
) -> list[Any] | None:
    """A step toward a box on which the model adds up the same numbers as at the point."""

    def parting(i: int, edges: list[float]) -> list[Any] | None:
        k = bisect_right(edges, point[i])
        for edge in edges[max(k - 1, 0) : k + 1]:
            if box[i][0] < edge <= box[i][1]:
                return ["split", i, edge]
        return None

    for node in model.trees:
        while not isinstance(node, float):
            i, edges, children = node
            if step := parting(i, edges):
                return step
            node = children[bisect_right(edges, point[i])]
    for i, edges, lines in model.terms:
        if step := parting(i, edges):
            return step
        if lines[bisect_right(edges, point[i])][1] and box[i][0] < box[i][1]:
            return halving(i, *box[i])
    return None


def _split_of_changes(
    condition: check.FewChanges, box: list[check.Range], point: list[float]
) -> list[Any] | None:
    for group in condition.groups:
        for i in group:
            old = condition.old[i]
            if point[i] != old and box[i][0] <= old <= box[i][1]:
                return ["split", i, _toward(old, point[i])]
    return None


def _split_of_comparison(comparison: BoxedComparison, box: list[check.Range]) -> list[Any] | None:
    """Halve the variable whose halving brings the comparison closest to its line."""

    def error_after(i: int) -> tuple[Any, float]:
        (low, high), halved = box[i], list(box)
        error: Any = 0
        for half in ((low, (low + high) / 2), ((low + high) / 2, high)):
            halved[i], radius = half, Fraction(check.LARGEST)
            with suppress(check.Failure):  # it is unbounded there
                radius = comparison.exact_line(halved)[2]
            error += radius
        return error, low - high

    if not comparison.free:
        return None
    i = min(comparison.free, key=error_after)
    return halving(i, *box[i])
