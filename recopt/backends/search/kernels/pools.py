"""Tests of the form  sum_k curve_k(score_k) >= floor,  where a score is a sum of leaves.

Each score is an axis u_k, tied to its trees by the *member* test ``leaves - u_k >= 0``. In the
bound, that axis's subproblem is  max_u (w curve_k(u) - w_k u):  the line of slope w_k / w that lies
above the curve. So a member's weight should follow the slope of the curve's concave envelope, at
the score that its trees are making. Where the envelope is far above the curve, the axis is split.
"""

import math

from recopt.backends.search.kernels.derived import locate, stride_of
from recopt.backends.search.kernels.joint import Joint
from recopt.backends.search.kernels.layout import (
    CLOSED,
    DEAD,
    NO,
    NONE,
    Array,
    Box,
    Goals,
    LiveTrees,
    Record,
)
from recopt.backends.search.kernels.tables import EMPTIED, keep_at_least
from recopt.compiling import lean_kernel

_SCORE_NOISE = 1e-10
_STEP = 1.3  # the most that a slope changes at once
_LIGHTEST = 1e-3  # of the members' weights together
_WORTH_A_BRANCH = 0.3  # of the bound


@lean_kernel
def place_score(joint: Joint, box: Box, f: int, score: float) -> int:
    """Give axis f the position of `score`, or the nearest there is, and return its piece."""
    p = locate(joint.pieces, box.low[f], box.high[f], score)
    piece = joint.pieces[p]
    position = (score - piece.value) / stride_of(piece) if piece.length else 0.0
    joint.axes[f].position = min(max(position, 0.0), piece.length)
    return p


@lean_kernel
def height_at(joint: Joint, box: Box, member: Record, score: float) -> float:
    term = joint.terms[member.pool_term]
    entry = joint.entries[term.offset + place_score(joint, box, term.axis, score)]
    return entry.base + entry.slope * joint.axes[term.axis].position


@lean_kernel
def add_member_relief(
    joint: Joint, goals: Goals, box: Box, t: int, has_arrived: bool, change: Array, relief: Array
) -> None:
    """Count what each move does to one member's curve, on top of what it does to those before.

    That sum is kept in the pieces' `profit`, which is free between two bounds.
    """
    member, need = goals.tests[t], goals.needs[goals.tests[t].pool]
    lack = (need.floor if has_arrived else need.sure) - goals.tests[member.pool].gain
    is_first = True
    for earlier in range(t):
        is_first &= goals.tests[earlier].pool != member.pool
    here, last, rise = height_at(joint, box, member, member.score), 0.0, 0.0
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            if change[p] != last:
                last = change[p]
                rise = height_at(joint, box, member, member.score + last) - here
            before = 0.0 if is_first else joint.pieces[p].profit
            joint.pieces[p].profit = before + rise
            relief[p] += need.scale * (max(lack - before, 0.0) - max(lack - before - rise, 0.0))
    height_at(joint, box, member, member.score)  # which puts the axis back


@lean_kernel
def confine_scores(live: LiveTrees, joint: Joint, tests: Array, box: Box) -> None:
    """Keep each score between the sums of its trees' least and greatest leaves. Uses `best`."""
    for sign in (1.0, -1.0):
        for t in range(len(tests)):
            tests[t].score = sign * live.surplus[t]
        for tree in range(len(live.trees)):
            test, root = tests[live.trees[tree].test], live.trees[tree].root
            stop = live.trees[tree + 1].root if tree + 1 < len(live.trees) else len(live.best)
            for node in range(stop - 1 if test.pool != NONE else -1, root - 1, -1):
                most = DEAD
                for edge in range(2 * node, 2 * node + 2):
                    if live.value[edge] > DEAD:
                        most = max(most, sign * live.value[edge] + live.best[live.child[edge]])
                live.best[node] = most
            test.score += live.best[root]
        for t in range(len(tests)):
            if tests[t].pool != NONE and tests[t].is_binding:
                f, most = joint.terms[tests[t].pool_term].axis, tests[t].score / live.weights[t]
                _keep_below(joint.pieces, box, f, sign, most + _SCORE_NOISE * (1 + abs(most)))


@lean_kernel
def _keep_below(pieces: Array, box: Box, f: int, sign: float, most: float) -> None:
    for p in range(box.low[f], box.high[f]):
        base, slope = -sign * pieces[p].value, -sign * stride_of(pieces[p])
        if keep_at_least(pieces[p], NO, base, slope, -most) == EMPTIED:
            box.extra[p] = CLOSED


@lean_kernel
def aim_members(
    joint: Joint, goals: Goals, box: Box, pool: int, weights: Array, wanted: Array
) -> None:
    """Move the members' weights toward their envelopes' slopes, and keep their sum.

    While the trees make more than the pool needs, the slopes are taken lower down, where it would
    just hold: a line that touches further up can rule nothing out.
    """
    tests, needs, low, high = goals.tests, goals.needs, 0.0, 0.0
    spare = tests[pool].standing / needs[pool].scale
    for t in range(pool):
        if tests[t].pool == pool and tests[t].is_leading:
            spare -= height_at(joint, box, tests[t], mean_score(goals, t))
            high = max(high, mean_score(goals, t) - _touching(joint, box, tests[t], 1e30)[0])
    for _ in range(12):
        middle, total = (low + high) / 2, spare
        for t in range(pool):
            if tests[t].pool == pool and tests[t].is_leading:
                total += height_at(joint, box, tests[t], mean_score(goals, t) - middle)
        low, high = (middle, high) if total > 0 else (low, middle)
    before, after = 0.0, 0.0
    for t in range(pool):
        if tests[t].pool == pool and tests[t].is_leading:
            slope = weights[t] / weights[pool]
            wanted[t] = wanted[pool] * _next_slope(
                joint, box, tests[t], mean_score(goals, t) - low, slope, needs[t].b
            )
            before, after = before + slope * wanted[pool], after + wanted[t]
    for t in range(pool + 1):
        if t == pool or (tests[t].pool == pool and tests[t].is_leading):
            wanted[t] = max(wanted[t] * before / after, _LIGHTEST * before * (t != pool))


@lean_kernel
def mean_score(goals: Goals, t: int) -> float:
    """That of a member's recent paths."""
    return goals.tests[t].surplus / goals.needs[t].scale


@lean_kernel
def _next_slope(
    joint: Joint, box: Box, member: Record, score: float, slope: float, step: float
) -> float:
    lowest, highest = _touching(joint, box, member, 1e30)[0], _touching(joint, box, member, 0.0)[0]
    wanted = _envelope_slope(joint, box, member, min(max(score, lowest), highest), slope)
    if score < lowest:  # the range's end is a constraint of its own, which needs more weight
        wanted = max(wanted, slope * step)
    elif score > highest:
        wanted = min(wanted, slope / step)
    return min(max(wanted, slope / step), slope * step)


@lean_kernel
def _envelope_slope(joint: Joint, box: Box, member: Record, score: float, guess: float) -> float:
    """By bisection, within a factor of 30 of the guess."""
    low, high = guess / 30, guess * 30
    for _ in range(12):
        middle = math.sqrt(low * high)
        is_too_flat = _touching(joint, box, member, middle)[0] > score
        low, high = (middle, high) if is_too_flat else (low, middle)
    return high


@lean_kernel
def _touching(joint: Joint, box: Box, member: Record, slope: float) -> tuple[float, float]:
    """Where the lowest line of this slope above the curve touches it, and its height at 0."""
    term, touching, most = joint.terms[member.pool_term], 0.0, -math.inf
    for p in range(box.low[term.axis], box.high[term.axis]):
        piece, entry = joint.pieces[p], joint.entries[term.offset + p]
        if box.extra[p] < CLOSED:
            stride = stride_of(piece)
            position = piece.far if entry.slope > slope * stride else piece.near
            score = piece.value + stride * position
            height = entry.base + entry.slope * position - slope * score
            if height >= most:
                touching, most = score, height
    return touching, most


@lean_kernel
def loosest_score(
    joint: Joint, goals: Goals, box: Box, weights: Array, bound: float
) -> tuple[int, int]:
    """If the curves' envelopes hold the bound up: the worst score's axis, and a piece to cut at."""
    chosen, cut, widest, total = NONE, NONE, 0.0, 0.0
    for t in range(len(goals.tests)):
        test, score = goals.tests[t], mean_score(goals, t)
        if test.pool == NONE or not (test.is_leading and goals.tests[test.pool].is_binding):
            continue
        f = joint.terms[test.pool_term].axis
        p = place_score(joint, box, f, score)
        if box.low[f] < p < box.high[f] - 1 and box.extra[p] < CLOSED:
            slope = _envelope_slope(joint, box, test, score, weights[t] / weights[test.pool])
            above = _touching(joint, box, test, slope)[1] + slope * score
            gap = weights[test.pool] * (above - height_at(joint, box, test, score))
            total += gap
            if gap > widest:
                chosen, cut, widest = f, p, gap
    return (chosen, cut) if total > goals.needs[0].a * bound else (NONE, NONE)
