"""Constraints of the form  sum_k curve_k(score_k) >= rhs,  where each score is a sum of leaves.

Each score is a variable u_k, with the *score constraint*  leaves - u_k >= 0. Let w be the weight of
the curve sum in the bound, and w_k that of the score constraint. The variable's subproblem is then

    max_u (w curve_k(u) - w_k u),

which finds the lowest line of slope w_k / w that lies above the curve. So w_k / w should follow the
slope of the curve's concave envelope, at the score that the trees' best paths give. Where the
envelope is far above the curve, the search branches on the variable.
"""

import math

from recopt.backends.search.kernels.common import NO, NONE, Array, Record, locate
from recopt.backends.search.kernels.trees.derived import stride_of
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, DEAD, Goals, LiveTrees, PieceBox
from recopt.backends.search.kernels.trees.terms import EMPTIED, keep_at_least
from recopt.backends.search.kernels.trees.tuning import LEAST_WEIGHT_SHARE
from recopt.compiling import inner_kernel, lean_kernel
from recopt.tolerances import SCORE_RANGE_NOISE

_SLOPE_STEP = 1.09  # the largest factor by which a slope changes at once
_LONG_TAIL = 0.2  # the envelope is above the curve by this share of the curve's height
_BISECTIONS = 12
_HUGE = 1e30

# The curves rise, so a line of the first slope touches at the lowest open score, and a line of the
# second at the highest.
_VERTICAL, _FLAT = _HUGE, 0.0


@lean_kernel
def place_score(joint: Joint, box: PieceBox, f: int, score: float) -> int:
    """Give variable f the position of `score`, or the nearest there is, and return its piece."""
    p = locate(joint.pieces["start"], box.low[f], box.high[f], score)
    piece = joint.pieces[p]
    position = (score - piece.value) / stride_of(piece) if piece.length else 0.0
    joint.variables[f].position = min(max(position, 0.0), piece.length)
    return p


@lean_kernel
def height_at(joint: Joint, box: PieceBox, constraint: Record, score: float) -> float:
    """The height at `score` of a score constraint's curve. Moves the variable's position there."""
    term = joint.terms[constraint.curve_term]
    entry = joint.entries[term.offset + place_score(joint, box, term.variable, score)]
    return entry.base + entry.slope * joint.variables[term.variable].position


@lean_kernel
def rate_moves_for_score(
    joint: Joint,
    goals: Goals,
    box: PieceBox,
    t: int,
    is_found: bool,
    change: Array,
    decrease: Array,
) -> None:
    """Add to `decrease` what each move does for a curve sum through its score constraint t.

    `change` is each move's change in that score. Its effect comes on top of that through the sum's
    earlier scores, which is kept in the pieces' `profit`: that is free between two bounds.
    """
    constraint = goals.constraints[t]
    curve_sum, rhs = goals.constraints[constraint.curve_sum], goals.rhs[constraint.curve_sum]
    deficit = (rhs.reject_below if is_found else rhs.accept_from) - curve_sum.activity
    is_first = True
    for earlier in range(t):
        if goals.constraints[earlier].curve_sum == constraint.curve_sum:
            is_first = False
    here = height_at(joint, box, constraint, constraint.score)
    last_change, rise = 0.0, 0.0
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            if change[p] != last_change:  # neighbours mostly share theirs
                last_change = change[p]
                rise = height_at(joint, box, constraint, constraint.score + last_change) - here
            earlier_rise = 0.0 if is_first else joint.pieces[p].profit
            joint.pieces[p].profit = earlier_rise + rise
            before = deficit - earlier_rise
            decrease[p] += rhs.scale * (max(before, 0.0) - max(before - rise, 0.0))
    height_at(joint, box, constraint, constraint.score)  # puts the variable back


@lean_kernel
def confine_scores(live: LiveTrees, joint: Joint, constraints: Array, box: PieceBox) -> None:
    """Keep each score variable between the sums of its trees' least and greatest live leaves.

    Overwrites `live.best` and the constraints' `score`.
    """
    has_scores = False
    for t in range(len(constraints)):
        has_scores |= constraints[t].curve_sum != NONE
    if not has_scores:
        return
    for sign in (1.0, -1.0):  # bound ``sign * score`` from above
        for t in range(len(constraints)):
            constraints[t].score = sign * live.surplus[t]
        _find_greatest_leaves(live, sign)
        for tree in range(len(live.trees)):
            constraint = constraints[live.trees[tree].constraint]
            if constraint.curve_sum != NONE:
                constraint.score += live.best[live.trees[tree].root]
        for t in range(len(constraints)):
            constraint = constraints[t]
            if constraint.curve_sum != NONE and constraint.is_binding:
                f = joint.terms[constraint.curve_term].variable
                most = constraint.score / live.weights[t]
                _keep_below(joint.pieces, box, f, sign, most + SCORE_RANGE_NOISE * (1 + abs(most)))


@lean_kernel
def _find_greatest_leaves(live: LiveTrees, sign: float) -> None:
    """Write to `best` the greatest ``sign * leaf`` below each split, DEAD leaves aside."""
    for node in range(1, len(live.best)):  # children before parents
        most = DEAD
        for side in range(2):
            edge = live.edges[2 * node + side]
            if edge.value > DEAD:
                most = max(most, sign * edge.value + live.best[edge.child])
        live.best[node] = most


@lean_kernel
def _keep_below(pieces: Array, box: PieceBox, f: int, sign: float, most: float) -> None:
    """Keep the values of variable f with ``sign * value <= most``."""
    for p in range(box.low[f], box.high[f]):
        base, slope = -sign * pieces[p].value, -sign * stride_of(pieces[p])
        if keep_at_least(pieces[p], NO, base, slope, -most) == EMPTIED:
            box.extra[p] = CLOSED


@lean_kernel
def adjust_score_weights(
    joint: Joint, goals: Goals, box: PieceBox, curve_sum: int, weights: Array, wanted: Array
) -> None:
    """Write `wanted` weights for a curve sum's score constraints, nearer to the envelopes' slopes.

    They and the curve sum's own are then rescaled, so that the score constraints keep their share.
    If the trees give more than the curve sum needs, the slopes are taken at lower scores, where it
    would just hold: a line that touches further up can rule nothing out.
    """
    constraints = goals.constraints

    # Bisect for the shift: by how much all scores may drop before the curve sum fails.
    without_curves = constraints[curve_sum].balanced_surplus / goals.rhs[curve_sum].scale
    shift, too_far = 0.0, 0.0
    for t in range(curve_sum):  # score constraints stand before their curve sum
        if _is_leading_score(constraints[t], curve_sum):
            score = mean_score(goals, t)
            without_curves -= height_at(joint, box, constraints[t], score)
            too_far = max(too_far, score - _tangent(joint, box, constraints[t], _VERTICAL)[0])
    for _ in range(_BISECTIONS):
        middle = (shift + too_far) / 2
        surplus = without_curves
        for t in range(curve_sum):
            if _is_leading_score(constraints[t], curve_sum):
                surplus += height_at(joint, box, constraints[t], mean_score(goals, t) - middle)
        if surplus > 0:
            shift = middle
        else:
            too_far = middle

    old_total, new_total = 0.0, 0.0
    for t in range(curve_sum):
        if _is_leading_score(constraints[t], curve_sum):
            slope = weights[t] / weights[curve_sum]
            score = mean_score(goals, t) - shift
            wanted[t] = wanted[curve_sum] * _next_slope(joint, box, constraints[t], score, slope)
            old_total += slope * wanted[curve_sum]
            new_total += wanted[t]
    for t in range(curve_sum):
        if _is_leading_score(constraints[t], curve_sum):
            wanted[t] = max(wanted[t] * old_total / new_total, LEAST_WEIGHT_SHARE * old_total)
    wanted[curve_sum] = max(wanted[curve_sum] * old_total / new_total, 0.0)


@inner_kernel
def _is_leading_score(constraint: Record, curve_sum: int) -> bool:
    return constraint.curve_sum == curve_sum and constraint.is_leading


@lean_kernel
def mean_score(goals: Goals, t: int) -> float:
    """The running mean of the score that constraint t's best paths give."""
    return goals.constraints[t].mean_surplus / goals.rhs[t].scale


@lean_kernel
def _next_slope(
    joint: Joint, box: PieceBox, constraint: Record, score: float, slope: float
) -> float:
    """`slope`, moved by at most one step toward that of the envelope at `score`."""
    lowest = _tangent(joint, box, constraint, _VERTICAL)[0]
    highest = _tangent(joint, box, constraint, _FLAT)[0]
    wanted = _envelope_slope(joint, box, constraint, min(max(score, lowest), highest), slope)
    if score < lowest:  # the range's end is a constraint of its own, which needs more weight
        wanted = max(wanted, slope * _SLOPE_STEP)
    elif score > highest:
        wanted = min(wanted, slope / _SLOPE_STEP)
    return min(max(wanted, slope / _SLOPE_STEP), slope * _SLOPE_STEP)


@lean_kernel
def _envelope_slope(
    joint: Joint, box: PieceBox, constraint: Record, score: float, guess: float
) -> float:
    """The slope of the concave envelope at `score`, sought within a factor of 30 of `guess`."""
    low, high = guess / 30, guess * 30
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        is_too_flat = _tangent(joint, box, constraint, middle)[0] > score
        if is_too_flat:
            low = middle
        else:
            high = middle
    return high


@lean_kernel
def _tangent(joint: Joint, box: PieceBox, constraint: Record, slope: float) -> tuple[float, float]:
    """The lowest line of this slope above the curve's open pieces.

    Returns the highest score at which it touches the curve, and its height at score 0.
    """
    term = joint.terms[constraint.curve_term]
    touches_at, intercept = 0.0, -math.inf
    for p in range(box.low[term.variable], box.high[term.variable]):
        piece, entry = joint.pieces[p], joint.entries[term.offset + p]
        if box.extra[p] < CLOSED:
            stride = stride_of(piece)
            position = piece.far if entry.slope > slope * stride else piece.near
            score = piece.value + stride * position
            own_intercept = entry.base + entry.slope * position - slope * score
            if own_intercept >= intercept:
                touches_at, intercept = score, own_intercept
    return touches_at, intercept


@lean_kernel
def score_to_branch_on(
    joint: Joint, goals: Goals, root_box: PieceBox, box: PieceBox, weights: Array, bound: float
) -> tuple[int, int]:
    """A score variable whose envelope is too far above its curve, and a piece to cut before.

    A long lower tail is cut off at once, so that no subtree has to do it again. Otherwise branching
    pays only if the envelopes' weighted excess over the curves, at the mean scores, is more than
    `bound`. The score with the greatest excess is then chosen. Returns NONE if there is no choice.
    """
    chosen, greatest, total = NONE, 0.0, 0.0
    for t in range(len(goals.constraints)):
        constraint = goals.constraints[t]
        if constraint.curve_sum == NONE or not constraint.is_leading:
            continue
        if not goals.constraints[constraint.curve_sum].is_binding:
            continue
        slope = weights[t] / weights[constraint.curve_sum]
        lowest = _tangent(joint, box, constraint, _VERTICAL)[0]
        tail_excess, cut = _greatest_excess(joint, box, constraint, lowest, slope)
        top = height_at(joint, root_box, constraint, _HUGE)
        bottom = height_at(joint, root_box, constraint, -_HUGE)
        if tail_excess > _LONG_TAIL * (top - bottom):
            return joint.terms[constraint.curve_term].variable, cut
        score = mean_score(goals, t)
        if lowest < score < _tangent(joint, box, constraint, _FLAT)[0]:
            slope = _envelope_slope(joint, box, constraint, score, slope)
            envelope = _tangent(joint, box, constraint, slope)[1] + slope * score
            height = height_at(joint, box, constraint, score)
            excess = weights[constraint.curve_sum] * (envelope - height)
            total += excess
            if excess > greatest:
                chosen, greatest = t, excess
    if chosen == NONE or total <= bound:
        return NONE, NONE
    constraint = goals.constraints[chosen]
    slope = weights[chosen] / weights[constraint.curve_sum]
    cut = _greatest_excess(joint, box, constraint, mean_score(goals, chosen), slope)[1]
    if cut == NONE:
        return NONE, NONE
    return joint.terms[constraint.curve_term].variable, cut


@lean_kernel
def _greatest_excess(
    joint: Joint, box: PieceBox, constraint: Record, score: float, guess: float
) -> tuple[float, int]:
    """How far the envelope's straight stretch over `score` gets above the curve, at a piece's end.

    Also returns the piece after that end, or NONE. `guess` is as for `_envelope_slope`.
    """
    term = joint.terms[constraint.curve_term]
    slope = _envelope_slope(joint, box, constraint, score, guess)
    start, intercept = _tangent(joint, box, constraint, slope)
    stop = _tangent(joint, box, constraint, 0.99 * slope)[0]  # a flatter line touches the far end
    greatest, cut = 0.0, NONE
    for p in range(box.low[term.variable], box.high[term.variable] - 1):
        piece, entry = joint.pieces[p], joint.entries[term.offset + p]
        position = piece.far if stride_of(piece) > 0 else piece.near
        end = piece.value + stride_of(piece) * position
        excess = intercept + slope * end - (entry.base + entry.slope * position)
        if box.extra[p] < CLOSED and start <= end < stop and excess > greatest:
            greatest, cut = excess, p + 1
    return greatest, cut
