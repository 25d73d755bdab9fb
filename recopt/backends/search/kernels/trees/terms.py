"""Constraints that are sums of terms: their activity at a point, and their part in the bound."""

import math

from recopt.backends.search.kernels.common import Array, Record
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import SUM, Goals, PieceBox
from recopt.compiling import lean_kernel
from recopt.tolerances import TERM_SUM_NOISE

# What `keep_at_least` did to a piece. It counts as SHORTENED below this share of its length.
KEPT, SHORTENED, EMPTIED = 0, 1, 2
_SHORTENED_BELOW = 0.9


@lean_kernel
def term_activity(joint: Joint, constraint: Record, point: Array) -> tuple[float, float]:
    """The sum of a constraint's terms at the variables' positions, and a bound on its rounding."""
    activity, size = 0.0, 0.0
    for k in range(constraint.first_term, constraint.stop_term):
        term = joint.terms[k]
        entry = joint.entries[term.offset + point[term.variable]]
        rise = entry.slope * joint.variables[term.variable].position
        activity = activity + entry.base + rise
        size = size + abs(entry.base) + abs(rise)
    return activity, TERM_SUM_NOISE * size


@lean_kernel
def keep_at_least(piece: Record, is_whole: bool, base: float, slope: float, least: float) -> int:
    """Narrow a piece's `near` and `far` to the positions with ``base + slope * position >= least``.

    Rounding errs toward keeping positions. Returns KEPT, SHORTENED or EMPTIED. An EMPTIED piece is
    left as it was, for the caller to close.
    """
    least -= TERM_SUM_NOISE * (abs(least) + abs(base))
    at_near, at_far = base + slope * piece.near, base + slope * piece.far
    if not min(at_near, at_far) < least:  # written so that NaN keeps the piece
        return KEPT
    if max(at_near, at_far) < least:
        return EMPTIED
    old_length = piece.far - piece.near
    crossing = min(max((least - base) / slope, piece.near), piece.far)
    if slope > 0:
        piece.near = crossing + (-crossing % 1) if is_whole else crossing  # rounded up
    else:
        piece.far = crossing - crossing % 1 if is_whole else crossing  # rounded down
    return SHORTENED if piece.far - piece.near < _SHORTENED_BELOW * old_length else KEPT


@lean_kernel
def price_terms(
    joint: Joint, goals: Goals, box: PieceBox, weights: Array, cost_price: float, kinds: Array
) -> float:
    """Write each piece's `reduced_slope` and `profit`, rounded up.

    The profit is the most that the weighted terms add at any allowed position, less the priced cost
    of going there from the near end. Returns the weighted right-hand sides of the constraints
    without trees, rounded down.
    """
    pieces = joint.pieces
    is_summed = kinds[0] == SUM  # only then does the bound price the cost
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            pieces[p].profit = 0.0
            pieces[p].reduced_slope = -cost_price * joint.rates[p, 0] if is_summed else 0.0
    weighted_rhs = 0.0
    for t in range(len(weights)):
        constraint, weight = goals.constraints[t], weights[t]
        if weight == 0:
            continue
        if constraint.first_tree == constraint.stop_tree:
            rhs = goals.rhs[t].reject_below
            weighted_rhs += weight * (rhs - TERM_SUM_NOISE * abs(rhs))
        for k in range(constraint.first_term, constraint.stop_term):
            f, offset = joint.terms[k].variable, joint.terms[k].offset
            for p in range(box.low[f], box.high[f]):
                entry = joint.entries[offset + p]
                base = entry.base + TERM_SUM_NOISE * abs(entry.base)
                slope = entry.slope + TERM_SUM_NOISE * abs(entry.slope)
                pieces[p].profit += weight * (base + slope * pieces[p].near)
                pieces[p].reduced_slope += weight * slope
    for f in range(len(box.low)):
        for p in range(box.low[f], box.high[f]):
            pieces[p].profit += max(pieces[p].reduced_slope, 0.0) * (pieces[p].far - pieces[p].near)
    return weighted_rhs


@lean_kernel
def take_best_positions(joint: Joint, choice: Array) -> float:
    """Put each variable at the end of its chosen piece that has the greater profit.

    Returns what that adds to the first cost term, beyond the near ends.
    """
    added = 0.0
    for f in range(len(choice)):
        piece = joint.pieces[choice[f]]
        joint.variables[f].position = piece.far if piece.reduced_slope > 0 else piece.near
        added += joint.rates[choice[f], 0] * (joint.variables[f].position - piece.near)
    return added


@lean_kernel
def rate_moves_for_terms(
    joint: Joint,
    constraint: Record,
    box: PieceBox,
    point: Array,
    deficit: float,
    scale: float,
    decrease: Array,
) -> None:
    """Add to `decrease` how much a move to each piece's position 0 lowers the violation.

    `deficit` is the constraint's right-hand side less its activity at the point.
    """
    for k in range(constraint.first_term, constraint.stop_term):
        f, offset = joint.terms[k].variable, joint.terms[k].offset
        entry = joint.entries[offset + point[f]]
        here = entry.base + entry.slope * joint.variables[f].position
        for p in range(box.low[f], box.high[f]):
            after = deficit - (joint.entries[offset + p].base - here)
            decrease[p] += scale * (max(deficit, 0.0) - max(after, 0.0))


@lean_kernel
def activity_range(constraint: Record) -> float:
    """How much a constraint's activity varies in the node, as a scale; 1 if that is 0 or inf."""
    width = constraint.most - constraint.least
    return width if 0 < width < math.inf else 1.0
