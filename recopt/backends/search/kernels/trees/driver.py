"""Solve a block of rows: a first action by local search, then the proof."""

import math
from typing import Any

import numpy as np

from recopt.backends.search.kernels.common import NONE, Array, Request, Results
from recopt.backends.search.kernels.trees.arrays import copy_into, copy_of, zeros
from recopt.backends.search.kernels.trees.box import narrow
from recopt.backends.search.kernels.trees.branch import search
from recopt.backends.search.kernels.trees.joint import joint_of_row
from recopt.backends.search.kernels.trees.layout import (
    CLOSED,
    MAX,
    Box,
    Goals,
    LiveTrees,
    Moves,
    Numbering,
    SearchState,
    Trees,
)
from recopt.backends.search.kernels.trees.local_search import improve, recall_best, walk
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.compiling import entry_kernel, kernel, lean_kernel

_SHARE_FOR_PROOF = 0.9  # of a row's time; if that fails, the rest goes to a lower bound
_LARGEST = 1e300  # a cost cutoff that every allowed piece is within, and no other
_MOST_LEVELS = 40
_BOUND_NOISE = 1e-11


@entry_kernel
def solve_rows(
    trees: Trees,
    whole: LiveTrees,
    numbering: Numbering,
    goals: Goals,
    moves: Moves,
    joint: Any,
    request: Request,
    scratch: tuple[Sides, Array],
    results: Results,
) -> None:
    """`whole` has all trees, as the parent of each row's first node."""
    sides, stack = scratch
    change, relief = zeros(moves.charges.shape[1]), zeros(moves.charges.shape[1])
    totals, first_in = zeros(len(moves.kinds)), np.empty(numbering.cells + 1, np.int64)
    for r in range(len(moves.origin)):
        if request.clock[0] == math.inf:
            return
        _number_runs(numbering.cell[r], numbering.runs, first_in, trees.predicates.runs)
        cost_cutoff, lines = min(request.cost_cutoff[r], _LARGEST), goals.first_no_good[r : r + 2]
        refusals = goals.no_good_owners[lines[0] : lines[1]], goals.no_goods[lines[0] : lines[1]]
        own_goals = Goals(goals.constraints, goals.rhs[r], refusals[0], refusals[1], lines)
        own_moves = Moves(moves.kinds, moves.charges[r], moves.origin[r], moves.among, moves.most)
        box, point = (
            _open_pieces(numbering.first_piece, own_moves, cost_cutoff),
            copy_of(moves.origin[r]),
        )
        best, result, leaves = results.points[r], results.summary[r], results.leaves[r]
        result.cost = result.bound = result.unproved = math.inf
        if narrow(own_moves, None, box, cost_cutoff, point) < 0:
            continue
        rest = leaves, change, relief, stack, totals, request.first_witness
        walker = SearchState(trees, own_goals, own_moves, box, best, result, *rest)
        own_joint, asked = (
            joint_of_row(joint, r),
            Request(cost_cutoff, request.seconds[r], *request[2:]),
        )
        _solve_row(walker, own_joint, whole, sides, asked, point)
        if result.cost < math.inf:
            recall_best(best, own_joint, point)
            is_accepted(walker, own_joint, point)
            for t in range(len(goals.constraints)):
                constraint = goals.constraints[t]
                results.verdicts[r, t] = constraint.verdict if constraint.is_needed else NONE


@kernel
def _solve_row(
    walker: SearchState,
    joint: Any,
    whole: LiveTrees,
    sides: Sides,
    request: Request,
    nearest: Array,
) -> None:
    """Try for the proof. Failing that, prove ever higher levels out of reach, for a bound."""
    started, result, cost_cutoff = request.clock[0], walker.result, request.cost_cutoff
    for t in range(len(whole.surplus)):
        constraint, floor = walker.goals.constraints[t], walker.goals.rhs[t].reject_below
        surplus = constraint.constant - floor + _BOUND_NOISE * (1 + min(abs(floor), 1e12))
        is_term = (
            constraint.first_term < constraint.stop_term and constraint.curve_sum == NONE
        )  # priced with its floor
        whole.surplus[t] = 0.0 if is_term else whole.weights[t] * surplus
    dearest = _first_action(walker, joint, nearest, copy_of(nearest), cost_cutoff, request)
    bound, level, share = 0.0, cost_cutoff, _SHARE_FOR_PROOF
    for _ in range(_MOST_LEVELS):
        if request.first_witness and result.cost < math.inf:
            break
        part = Request(level, share * request.seconds, *request[2:])
        if search(walker, joint, whole, sides, part, started + part.seconds):
            bound = result.cost if level == cost_cutoff else min(level, result.cost)
        elif share == 1:
            break
        if bound == result.cost:
            result.is_late = False
            break
        level, share = bound + (min(result.cost, cost_cutoff, dearest) - bound) / 3, 1.0
    result.bound = min(bound, result.unproved)


@lean_kernel
def _number_runs(cell_of: Array, cell_runs: Array, first_in: Array, runs: Array) -> None:
    """Restate the predicates' runs of cells as runs of this row's pieces."""
    piece = 0
    for cell in range(len(first_in)):
        while piece < len(cell_of) and cell_of[piece] < cell:
            piece += 1
        first_in[cell] = piece
    for run in range(len(runs)):
        runs[run, 0], runs[run, 1] = first_in[cell_runs[run, 0]], first_in[cell_runs[run, 1]]


@kernel
def _open_pieces(first_piece: Array, moves: Moves, cost_cutoff: float) -> Box:
    box = Box(zeros(len(moves.charges)), copy_of(first_piece[:-1]), copy_of(first_piece[1:]))
    for piece in range(len(moves.charges)):
        for k in range(len(moves.kinds)):
            if moves.charges[piece, k] > cost_cutoff:
                box.extra[piece] = CLOSED
    return box


@lean_kernel
def _first_action(
    walker: SearchState,
    joint: Any,
    nearest: Array,
    point: Array,
    cost_cutoff: float,
    request: Request,
) -> float:
    """Climb with an eye on the cost; where that fails or does not matter, by activity alone.

    Returns the highest charge of any open piece.
    """
    moves, dearest = walker.moves, 1e-12
    for piece in range(len(moves.charges)):
        for k in range(len(moves.kinds) if walker.box.extra[piece] < CLOSED else 0):
            dearest = max(dearest, moves.charges[piece, k] * (moves.charges[piece, k] < 1e12))
    is_box = cost_cutoff == _LARGEST or (moves.kinds[0] == MAX and len(moves.kinds) == 1)
    for attempt in range(int(request.first_witness and is_box), 2):
        copy_into(point, nearest)
        if joint is not None:
            for f in range(len(point)):
                joint.variables[f].position = 0.0
        if walk(walker, joint, point, cost_cutoff, dearest * (1000 if attempt else 0.002), NONE):
            if not request.first_witness:
                improve(walker, joint, point, request.gap)
            break
    return dearest
