"""Constraints of the form  sum_k curve_k(score_k) >= floor,  where a score is a sum of leaves.

Each score is a variable u_k, tied to its trees by the *member* constraint ``leaves - u_k >= 0``. In
the bound, that variable's subproblem is  max_u (w curve_k(u) - w_k u):  the line of slope w_k / w
that lies above the curve. So a member's weight should follow the slope of the curve's concave
envelope, at the score that its trees are making. Where the envelope is far above the curve, the
variable is split.
"""

import math

from recopt.backends.search.kernels.common import NO, NONE, Array, Record
from recopt.backends.search.kernels.trees.derived import locate, stride_of
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, DEAD, Box, Goals, LiveTrees
from recopt.backends.search.kernels.trees.terms import EMPTIED, keep_at_least
from recopt.compiling import lean_kernel

_SCORE_NOISE = 1e-10
_STEP = 1.09  # the most that a slope changes at once
_LIGHTEST = 1e-3  # of the members' weights together
_LONG_TAIL = 0.2  # a gap of this share of a curve's height


@lean_kernel
def place_score(joint: Joint, box: Box, f: int, score: float) -> int:
    """Give variable f the position of `score`, or the nearest there is, and return its piece."""
    p = locate(joint.pieces, box.low[f], box.high[f], score)
    piece = joint.pieces[p]
    position = (score - piece.value) / stride_of(piece) if piece.length else 0.0
    joint.variables[f].position = min(max(position, 0.0), piece.length)
    return p


@lean_kernel
def height_at(joint: Joint, box: Box, member: Record, score: float) -> float:
    term = joint.terms[member.curve_term]
    entry = joint.entries[term.offset + place_score(joint, box, term.variable, score)]
    return entry.base + entry.slope * joint.variables[term.variable].position


@lean_kernel
def add_member_relief(
    joint: Joint, goals: Goals, box: Box, t: int, has_arrived: bool, change: Array, relief: Array
) -> None:
    """Count what each move does to one member's curve, on top of what it does to those before.

    That sum is kept in the pieces' `profit`, which is free between two bounds.
    """
    member, need = goals.constraints[t], goals.rhs[goals.constraints[t].curve_sum]
    lack = (need.reject_below if has_arrived else need.accept_from) - goals.constraints[
        member.curve_sum
    ].activity
    is_first = True
    for earlier in range(t):
        is_first &= goals.constraints[earlier].curve_sum != member.curve_sum
    here, last, rise = height_at(joint, box, member, member.score), 0.0, 0.0
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            if change[p] != last:
                last = change[p]
                rise = height_at(joint, box, member, member.score + last) - here
            before = 0.0 if is_first else joint.pieces[p].profit
            joint.pieces[p].profit = before + rise
            relief[p] += need.scale * (max(lack - before, 0.0) - max(lack - before - rise, 0.0))
    height_at(joint, box, member, member.score)  # which puts the variable back


@lean_kernel
def confine_scores(live: LiveTrees, joint: Joint, constraints: Array, box: Box) -> None:
    """Keep each score between the sums of its trees' least and greatest leaves. Uses `best`."""
    for sign in (1.0, -1.0):
        for t in range(len(constraints)):
            constraints[t].score = sign * live.surplus[t]
        for tree in range(len(live.trees)):
            constraint, root = constraints[live.trees[tree].constraint], live.trees[tree].root
            stop = live.trees[tree + 1].root if tree + 1 < len(live.trees) else len(live.best)
            for node in range(stop - 1 if constraint.curve_sum != NONE else -1, root - 1, -1):
                most = DEAD
                for side in range(2):
                    edge = live.edges[2 * node + side]
                    if edge.value > DEAD:
                        most = max(most, sign * edge.value + live.best[edge.child])
                live.best[node] = most
            constraint.score += live.best[root]
        for t in range(len(constraints)):
            if constraints[t].curve_sum != NONE and constraints[t].is_binding:
                f, most = (
                    joint.terms[constraints[t].curve_term].variable,
                    constraints[t].score / live.weights[t],
                )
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
    constraints, rhs, low, high = goals.constraints, goals.rhs, 0.0, 0.0
    spare = constraints[pool].balanced_surplus / rhs[pool].scale
    for t in range(pool):
        if constraints[t].curve_sum == pool and constraints[t].is_leading:
            spare -= height_at(joint, box, constraints[t], mean_score(goals, t))
            high = max(high, mean_score(goals, t) - _touching(joint, box, constraints[t], 1e30)[0])
    for _ in range(12):
        middle, total = (low + high) / 2, spare
        for t in range(pool):
            if constraints[t].curve_sum == pool and constraints[t].is_leading:
                total += height_at(joint, box, constraints[t], mean_score(goals, t) - middle)
        low, high = (middle, high) if total > 0 else (low, middle)
    before, after = 0.0, 0.0
    for t in range(pool):
        if constraints[t].curve_sum == pool and constraints[t].is_leading:
            slope = weights[t] / weights[pool]
            wanted[t] = wanted[pool] * _next_slope(
                joint, box, constraints[t], mean_score(goals, t) - low, slope
            )
            before, after = before + slope * wanted[pool], after + wanted[t]
    for t in range(pool + 1):
        if t == pool or (constraints[t].curve_sum == pool and constraints[t].is_leading):
            wanted[t] = max(wanted[t] * before / after, _LIGHTEST * before * (t != pool))


@lean_kernel
def mean_score(goals: Goals, t: int) -> float:
    """That of a member's recent paths."""
    return goals.constraints[t].mean_surplus / goals.rhs[t].scale


@lean_kernel
def _next_slope(joint: Joint, box: Box, member: Record, score: float, slope: float) -> float:
    lowest, highest = _touching(joint, box, member, 1e30)[0], _touching(joint, box, member, 0.0)[0]
    wanted = _envelope_slope(joint, box, member, min(max(score, lowest), highest), slope)
    if score < lowest:  # the range's end is a constraint of its own, which needs more weight
        wanted = max(wanted, slope * _STEP)
    elif score > highest:
        wanted = min(wanted, slope / _STEP)
    return min(max(wanted, slope / _STEP), slope * _STEP)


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
    term, touching, most = joint.terms[member.curve_term], 0.0, -math.inf
    for p in range(box.low[term.variable], box.high[term.variable]):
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
    joint: Joint, goals: Goals, whole: Box, box: Box, weights: Array, bound: float
) -> tuple[int, int]:
    """The variable of a score whose envelope is too loose, and a piece to cut it at; or NONE.

    A long lower tail is cut off at once, so that no subtree has to do it again. After that, the
    gaps at the scores that the trees are making must explain the bound.
    """
    chosen, widest, total = NONE, 0.0, 0.0
    for t in range(len(goals.constraints)):
        constraint, score = goals.constraints[t], mean_score(goals, t)
        if constraint.curve_sum == NONE or not (
            constraint.is_leading and goals.constraints[constraint.curve_sum].is_binding
        ):
            continue
        slope, lowest = (
            weights[t] / weights[constraint.curve_sum],
            _touching(joint, box, constraint, 1e30)[0],
        )
        depth, cut = _deepest_gap(joint, box, constraint, lowest, slope)
        height = height_at(joint, whole, constraint, 1e30) - height_at(
            joint, whole, constraint, -1e30
        )
        if depth > _LONG_TAIL * height:
            return joint.terms[constraint.curve_term].variable, cut
        if lowest < score < _touching(joint, box, constraint, 0.0)[0]:
            slope = _envelope_slope(joint, box, constraint, score, slope)
            above = _touching(joint, box, constraint, slope)[1] + slope * score
            gap = weights[constraint.curve_sum] * (above - height_at(joint, box, constraint, score))
            total += gap
            if gap > widest:
                chosen, widest = t, gap
    if chosen == NONE or total <= bound:
        return NONE, NONE
    constraint, slope = (
        goals.constraints[chosen],
        weights[chosen] / weights[goals.constraints[chosen].curve_sum],
    )
    cut = _deepest_gap(joint, box, constraint, mean_score(goals, chosen), slope)[1]
    return NONE if cut == NONE else joint.terms[constraint.curve_term].variable, cut


@lean_kernel
def _deepest_gap(
    joint: Joint, box: Box, member: Record, score: float, guess: float
) -> tuple[float, int]:
    """Along the envelope's edge above `score`: its furthest from the curve, and the piece after."""
    term, slope = joint.terms[member.curve_term], _envelope_slope(joint, box, member, score, guess)
    (start, line), stop = (
        _touching(joint, box, member, slope),
        _touching(joint, box, member, 0.99 * slope)[0],
    )
    depth, cut = 0.0, NONE
    for p in range(box.low[term.variable], box.high[term.variable] - 1):
        piece, entry = joint.pieces[p], joint.entries[term.offset + p]
        position = piece.far if stride_of(piece) > 0 else piece.near
        end = piece.value + stride_of(piece) * position
        gap = line + slope * end - (entry.base + entry.slope * position)
        if box.extra[p] < CLOSED and start <= end < stop and gap > depth:
            depth, cut = gap, p + 1
    return depth, cut
