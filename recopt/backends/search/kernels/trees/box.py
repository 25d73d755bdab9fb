"""Narrow a node's open pieces by the cost cutoff and the limits on changes."""

import math
from typing import Any

from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.trees.arrays import copy_of, zeros
from recopt.backends.search.kernels.trees.evaluate import side_of
from recopt.backends.search.kernels.trees.layout import (
    CLOSED,
    MAX,
    ROOT,
    SUM,
    Moves,
    PieceBox,
    Predicates,
)
from recopt.backends.search.kernels.trees.pricing import accumulate, cost_with, term_cost
from recopt.backends.search.kernels.trees.terms import keep_at_least
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import CUTOFF_ROUNDING


@kernel
def copy_box(box: PieceBox) -> PieceBox:
    return PieceBox(copy_of(box.extra), copy_of(box.low), copy_of(box.high))


@lean_kernel
def keep_side(predicates: Predicates, box: PieceBox, predicate: int, side: int) -> None:
    """Close the pieces that the predicate does not send to `side` (0 is left, 1 is right)."""
    f = predicates.variable[predicate]
    for piece in range(box.low[f], box.high[f]):
        if side_of(predicates.first, predicates.runs, predicate, piece) != side:
            box.extra[piece] = CLOSED


@lean_kernel
def keep_span(box: PieceBox, f: int, start: int, stop: int) -> None:
    """Close variable f's pieces outside start:stop."""
    for piece in range(box.low[f], box.high[f]):
        if not start <= piece < stop:
            box.extra[piece] = CLOSED


@kernel
def narrow(moves: Moves, joint: Any, box: PieceBox, cost_cutoff: float, nearest: Array) -> float:
    """Close each piece that is too dear even if all other variables take their least charges.

    Updates `box`, and puts each variable's cheapest open piece in `nearest`. Returns the *room*:
    the cost cutoff less the least possible cost. That is negative if the box has no point within
    the cost cutoff and the limits.
    """
    terms = len(moves.kinds)
    least = zeros(len(nearest) * terms)
    totals = zeros(terms)
    others = zeros(terms)
    if not _apply_limits(moves, box):
        return -1.0
    cost = _least_cost(moves, box, nearest, least, totals)
    if cost > cost_cutoff:
        return -1.0
    for f in range(len(nearest)):
        for k in range(terms):
            # A maximum may keep f's own least charge, since each piece of f charges at least that.
            own = 0.0 if moves.kinds[k] == MAX else least[f * terms + k]
            others[k] = max(totals[k] - own, 0.0)
        if not _close_dear_pieces(moves, box, f, others, least[f * terms], cost_cutoff):
            return -1.0
        if joint is not None:
            _shorten_dear_pieces(moves, joint, box, f, others, cost_cutoff)
    return cost_cutoff - cost


@lean_kernel
def _apply_limits(moves: Moves, box: PieceBox) -> bool:
    """Where the variables that must move use up a limit, fix its other variables at their origins.

    Returns False if they exceed a limit.
    """
    origin = moves.origin
    for limit in range(len(moves.most)):
        forced = 0
        for f in range(len(origin)):
            if moves.among[limit, f] and box.extra[origin[f]] == CLOSED:
                forced += 1
        if forced > moves.most[limit]:
            return False
        if forced == moves.most[limit]:
            for f in range(len(origin)):
                if moves.among[limit, f] and box.extra[origin[f]] < CLOSED:
                    keep_span(box, f, origin[f], origin[f] + 1)
    return True


@lean_kernel
def _least_cost(moves: Moves, box: PieceBox, nearest: Array, least: Array, totals: Array) -> float:
    """A lower bound on the cost within the box.

    Writes variable f's cheapest piece to ``nearest[f]``, its least charge under cost term k to
    ``least[f * terms + k]``, and the term's total of those to ``totals[k]``, which must start at 0.
    """
    terms = len(moves.kinds)
    for f in range(len(nearest)):
        cheapest = math.inf
        for k in range(terms):
            least[f * terms + k] = math.inf
        for piece in range(box.low[f], box.high[f]):
            if box.extra[piece] < CLOSED:
                total = -1.0 if piece == moves.origin[f] else 0.0  # the origin beats free pieces
                for k in range(terms):
                    least[f * terms + k] = min(least[f * terms + k], moves.charges[piece, k])
                    total += moves.charges[piece, k]
                if total < cheapest:
                    cheapest, nearest[f] = total, piece
        for k in range(terms):
            totals[k] = accumulate(moves.kinds[k], totals[k], least[f * terms + k])
    cost = 0.0
    for k in range(terms):
        cost += term_cost(moves.kinds[k], totals[k])
    return cost


@lean_kernel
def _close_dear_pieces(
    moves: Moves, box: PieceBox, f: int, others: Array, cheapest: float, cost_cutoff: float
) -> bool:
    """Update `extra`, `low` and `high` for variable f. Returns False if no piece stays open.

    `others` are the cost terms' totals over the other variables, and `cheapest` is f's least charge
    under the first term.
    """
    extra = box.extra
    low, high = box.high[f], box.low[f]  # an empty range, which grows to cover the open pieces
    for piece in range(box.low[f], box.high[f]):
        if extra[piece] == CLOSED:
            continue
        if cost_with(moves.kinds, others, moves.charges, piece) > cost_cutoff:
            extra[piece] = CLOSED
        else:
            extra[piece] = moves.charges[piece, 0] - cheapest if moves.kinds[0] == SUM else 0.0
            low, high = min(low, piece), piece + 1
    box.low[f], box.high[f] = low, high
    return low < high


@lean_kernel
def _shorten_dear_pieces(
    moves: Moves, joint: Any, box: PieceBox, f: int, others: Array, cost_cutoff: float
) -> None:
    """End each wide piece of variable f where one cost term alone would reach the cost cutoff."""
    is_whole = joint.variables[f].is_whole
    for p in range(box.low[f], box.high[f]):
        piece = joint.pieces[p]
        if box.extra[p] == CLOSED or piece.near == piece.far:
            continue
        cost_at_near = cost_with(moves.kinds, others, moves.charges, p)
        room = cost_cutoff * (1 + CUTOFF_ROUNDING) - cost_at_near
        for k in range(len(others)):
            kind, charge, rate = moves.kinds[k], moves.charges[p, k], joint.rates[p, k]
            total = accumulate(kind, others[k], charge)
            most_total = (math.sqrt(total) + room) ** 2 if kind == ROOT else total + room
            most_rise = most_total - (charge if kind == MAX else total)
            # This keeps the positions with  rate * (position - near) <= most_rise.
            keep_at_least(piece, is_whole, rate * piece.near, -rate, -most_rise)
