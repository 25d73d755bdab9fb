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
    Goals,
    LiveTrees,
    Moves,
    Numbering,
    PieceBox,
    SearchState,
    Trees,
)
from recopt.backends.search.kernels.trees.local_search import improve, recall_best, walk
from recopt.backends.search.kernels.trees.sides import Sides
from recopt.backends.search.kernels.trees.tuning import NEGLIGIBLE
from recopt.backends.search.kernels.trees.verdicts import is_accepted
from recopt.compiling import entry_kernel, kernel, lean_kernel
from recopt.tolerances import LEAF_SUM_NOISE

_SHARE_FOR_PROOF = 0.9  # of a row's time; if that fails, the rest goes to a lower bound
_LARGEST_CUTOFF = 1e300  # every allowed piece is within it, and no piece that is not allowed
_MOST_LEVELS = 40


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
    """Write each row's cheapest accepted point, its cost and a lower bound to `results`.

    `whole` has all the trees. Each row's root node prunes its own from them.
    """
    sides, pending = scratch
    change = zeros(moves.charges.shape[1])
    violation_decrease = zeros(moves.charges.shape[1])
    totals = zeros(len(moves.kinds))
    first_in_cell = np.empty(numbering.cells + 1, np.int64)
    for r in range(len(moves.origin)):
        if request.clock[0] == math.inf:  # the caller was interrupted
            return
        _number_runs(numbering.cell[r], numbering.runs, first_in_cell, trees.predicates.runs)
        cost_cutoff = min(request.cost_cutoff[r], _LARGEST_CUTOFF)
        row_moves = Moves(moves.kinds, moves.charges[r], moves.origin[r], moves.among, moves.most)
        box = _root_box(numbering.first_piece, row_moves, cost_cutoff)
        point = copy_of(moves.origin[r])
        result = results.summary[r]
        result.cost = result.bound = result.unproved = math.inf
        if narrow(row_moves, None, box, cost_cutoff, point) < 0:
            continue
        first, stop = goals.first_no_good[r], goals.first_no_good[r + 1]
        row_goals = Goals(
            constraints=goals.constraints,
            rhs=goals.rhs[r],
            no_good_owners=goals.no_good_owners[first:stop],
            no_goods=goals.no_goods[first:stop],
            first_no_good=goals.first_no_good[r : r + 2],
        )
        state = SearchState(
            trees=trees,
            goals=row_goals,
            moves=row_moves,
            box=box,
            movable=PieceBox(box.extra, copy_of(box.low), copy_of(box.high)),
            best=results.points[r],
            result=result,
            leaves=results.leaves[r],
            change=change,
            violation_decrease=violation_decrease,
            pending=pending,
            totals=totals,
            first_feasible=request.first_witness,
        )
        row_request = Request(
            cost_cutoff=cost_cutoff,
            seconds=request.seconds[r],
            gap=request.gap,
            tightening=request.tightening,
            first_witness=request.first_witness,
            clock=request.clock,
        )
        row_joint = joint_of_row(joint, r)
        _solve_row(state, row_joint, whole, sides, row_request, point)
        if result.cost < math.inf:
            # Evaluate the best point once more, for its leaves and its verdicts.
            recall_best(state.best, row_joint, point)
            is_accepted(state, row_joint, point)
            for t in range(len(goals.constraints)):
                constraint = goals.constraints[t]
                results.verdicts[r, t] = constraint.verdict if constraint.is_needed else NONE


@kernel
def _solve_row(
    state: SearchState,
    joint: Any,
    whole: LiveTrees,
    sides: Sides,
    request: Request,
    nearest: Array,
) -> None:
    """Find one row's best point and a lower bound, and write them to `state`.

    The first search runs under the row's own cost cutoff, and is a proof if it finishes. If it runs
    out of time, further searches run under lower cutoffs, the *levels*. Each that finishes raises
    the bound to its level.
    """
    started = request.clock[0]
    result, cost_cutoff = state.result, request.cost_cutoff
    _set_root_surplus(whole, state.goals)
    point = copy_of(nearest)
    dearest = _first_action(state, joint, whole, nearest, point, cost_cutoff, request)
    row_trees = whole
    if result.cost < math.inf and not request.first_witness:
        row_trees = improve(state, joint, whole, sides, point, request.gap)
    bound = 0.0
    level = cost_cutoff
    time_share = _SHARE_FOR_PROOF
    for _ in range(_MOST_LEVELS):
        if request.first_witness and result.cost < math.inf:
            break
        deadline = started + time_share * request.seconds
        if search(state, joint, row_trees, sides, request, level, deadline):
            bound = result.cost if level == cost_cutoff else min(level, result.cost)
        elif time_share == 1:
            break
        if bound == result.cost:
            result.is_late = False
            break
        level = bound + (min(result.cost, cost_cutoff, dearest) - bound) / 3
        time_share = 1.0
    result.bound = min(bound, result.unproved)


@lean_kernel
def _set_root_surplus(whole: LiveTrees, goals: Goals) -> None:
    """Start each constraint's `surplus` at its constant less its right-hand side, rounded up."""
    for t in range(len(whole.surplus)):
        constraint, rhs = goals.constraints[t], goals.rhs[t].reject_below
        if constraint.first_term < constraint.stop_term and constraint.curve_sum == NONE:
            whole.surplus[t] = 0.0  # `price_terms` accounts for this right-hand side
        else:
            rounding = LEAF_SUM_NOISE * (1 + min(abs(rhs), 1e12))
            whole.surplus[t] = whole.weights[t] * (constraint.constant - rhs + rounding)


@lean_kernel
def _number_runs(cell_of: Array, cell_runs: Array, first_in_cell: Array, runs: Array) -> None:
    """Restate the predicates' runs of cells as `runs` of one row's pieces.

    `cell_of` has each piece's cell, and `first_in_cell` is scratch space.
    """
    piece = 0
    for cell in range(len(first_in_cell)):
        while piece < len(cell_of) and cell_of[piece] < cell:
            piece += 1
        first_in_cell[cell] = piece
    for run in range(len(runs)):
        runs[run, 0] = first_in_cell[cell_runs[run, 0]]
        runs[run, 1] = first_in_cell[cell_runs[run, 1]]


@kernel
def _root_box(first_piece: Array, moves: Moves, cost_cutoff: float) -> PieceBox:
    """The box of all pieces that have no charge above the cost cutoff."""
    box = PieceBox(zeros(len(moves.charges)), copy_of(first_piece[:-1]), copy_of(first_piece[1:]))
    for piece in range(len(moves.charges)):
        for k in range(len(moves.kinds)):
            if moves.charges[piece, k] > cost_cutoff:
                box.extra[piece] = CLOSED
    return box


@lean_kernel
def _first_action(
    state: SearchState,
    joint: Any,
    whole: LiveTrees,
    nearest: Array,
    point: Array,
    cost_cutoff: float,
    request: Request,
) -> float:
    """Look for an accepted point by local search from `nearest`. `point` is scratch space.

    The first attempt weighs each move against its cost, and the second all but ignores the cost.
    Returns the highest charge of any open piece, huge ones aside, as a scale for costs.
    """
    moves = state.moves
    dearest = NEGLIGIBLE
    for piece in range(len(moves.charges)):
        if state.box.extra[piece] < CLOSED:
            for k in range(len(moves.kinds)):
                if moves.charges[piece, k] < 1e12:
                    dearest = max(dearest, moves.charges[piece, k])
    is_one_maximum = moves.kinds[0] == MAX and len(moves.kinds) == 1
    all_affordable = cost_cutoff == _LARGEST_CUTOFF or is_one_maximum
    for minds_cost in (True, False):
        if minds_cost and request.first_witness and all_affordable:
            continue
        copy_into(point, nearest)
        if joint is not None:
            for f in range(len(point)):
                joint.variables[f].position = 0.0
        damping = dearest * (0.002 if minds_cost else 1000.0)
        if walk(state, joint, whole, point, cost_cutoff, damping, NONE):
            break
    return dearest
