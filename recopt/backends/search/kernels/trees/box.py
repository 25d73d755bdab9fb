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
    Box,
    Moves,
    Predicates,
)
from recopt.backends.search.kernels.trees.pricing import accumulate, cost_with, finished
from recopt.backends.search.kernels.trees.terms import keep_at_least
from recopt.compiling import kernel, lean_kernel


@kernel
def copied(box: Box) -> Box:
    return Box(copy_of(box.extra), copy_of(box.low), copy_of(box.high))


@lean_kernel
def keep_side(predicates: Predicates, box: Box, predicate: int, side: int) -> None:
    f = predicates.variable[predicate]
    for piece in range(box.low[f], box.high[f]):
        if side_of(predicates.first, predicates.runs, predicate, piece) != side:
            box.extra[piece] = CLOSED


@lean_kernel
def keep_span(box: Box, f: int, start: int, stop: int) -> None:
    for piece in range(box.low[f], box.high[f]):
        if not start <= piece < stop:
            box.extra[piece] = CLOSED


@kernel
def narrow(moves: Moves, joint: Any, box: Box, cost_cutoff: float, nearest: Array) -> float:
    """Close what is out of reach, and put the cheapest open pieces in `nearest`.

    Returns what is left of the cost cutoff after the least possible cost; negative if nothing is
    open.
    """
    terms = len(moves.kinds)
    least, totals, others = zeros(len(nearest) * terms), zeros(terms), zeros(terms)
    if not _apply_limits(moves, box):
        return -1.0
    cost = _least_cost(moves, box, nearest, least, totals)
    if cost > cost_cutoff:
        return -1.0
    for f in range(len(nearest)):
        for k in range(terms):  # a maximum keeps its own variable's least, which does no harm
            others[k] = max(totals[k] - least[f * terms + k] * (moves.kinds[k] != MAX), 0.0)
        if not _close_dear_pieces(moves, box, f, others, least[f * terms], cost_cutoff):
            return -1.0
        if joint is not None:
            _shorten_dear_pieces(moves, joint, box, f, others, cost_cutoff)
    return cost_cutoff - cost


@lean_kernel
def _apply_limits(moves: Moves, box: Box) -> bool:
    """Once a limit is used up by variables that must move, the others stay."""
    origin = moves.origin
    for limit in range(len(moves.most)):
        forced = 0
        for f in range(len(origin)):
            forced += moves.among[limit, f] and box.extra[origin[f]] == CLOSED
        if forced > moves.most[limit]:
            return False
        for f in range(len(origin) if forced == moves.most[limit] else 0):
            if moves.among[limit, f] and box.extra[origin[f]] < CLOSED:
                keep_span(box, f, origin[f], origin[f] + 1)
    return True


@lean_kernel
def _least_cost(moves: Moves, box: Box, nearest: Array, least: Array, totals: Array) -> float:
    """Fill in each variable's least charge under each term, and each term's total of those."""
    terms, cost = len(moves.kinds), 0.0
    for f in range(len(nearest)):
        cheapest = math.inf
        for k in range(terms):
            least[f * terms + k] = math.inf
        for piece in range(box.low[f], box.high[f]):
            total = -1.0 * (piece == moves.origin[f]) if box.extra[piece] < CLOSED else CLOSED
            for k in range(terms if total < CLOSED else 0):
                least[f * terms + k] = min(least[f * terms + k], moves.charges[piece, k])
                total += moves.charges[piece, k]
            if total < cheapest:
                cheapest, nearest[f] = total, piece
        for k in range(terms):
            totals[k] = accumulate(moves.kinds[k], totals[k], least[f * terms + k])
    for k in range(terms):
        cost += finished(moves.kinds[k], totals[k])
    return cost


@lean_kernel
def _close_dear_pieces(
    moves: Moves, box: Box, f: int, others: Array, cheapest: float, cost_cutoff: float
) -> bool:
    """Price one variable's pieces, and shrink its range to those left open. False if none is."""
    extra, low, high = box.extra, box.high[f], box.low[f]
    for piece in range(box.low[f], box.high[f]):
        if (
            extra[piece] == CLOSED
            or cost_with(moves.kinds, others, moves.charges, piece) > cost_cutoff
        ):
            extra[piece] = CLOSED
        else:
            extra[piece] = moves.charges[piece, 0] - cheapest if moves.kinds[0] == SUM else 0.0
            low, high = min(low, piece), piece + 1
    box.low[f], box.high[f] = low, high
    return low < high


@lean_kernel
def _shorten_dear_pieces(
    moves: Moves, joint: Any, box: Box, f: int, others: Array, cost_cutoff: float
) -> None:
    """End each wide piece where one cost term alone would use up what is left of the cost
    cutoff."""
    for p in range(box.low[f], box.high[f]):
        piece = joint.pieces[p]
        if box.extra[p] == CLOSED or piece.near == piece.far:
            continue
        left = cost_cutoff * (1 + 1e-15) - cost_with(moves.kinds, others, moves.charges, p)
        for k in range(len(others)):
            kind, charge, rate = moves.kinds[k], moves.charges[p, k], joint.rates[p, k]
            total = accumulate(kind, others[k], charge)
            most = (math.sqrt(total) + left) ** 2 if kind == ROOT else total + left
            rise = most - (charge if kind == MAX else total)
            keep_at_least(piece, joint.variables[f].is_whole, rate * piece.near, -rate, -rise)
