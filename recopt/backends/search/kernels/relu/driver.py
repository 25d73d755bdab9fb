"""Solve a block of rows: a first action by descent, then searches under cost cutoffs."""

import math

from recopt.backends.search.kernels.relu.branch import FINISHED, IMPROVED, Aim, search
from recopt.backends.search.kernels.relu.layout import Best, Memory, Model, Row
from recopt.backends.search.kernels.relu.local_search import descend
from recopt.backends.search.kernels.relu.points import worth_having
from recopt.backends.search.kernels.relu.segments import open_segments
from recopt.backends.search.kernels.trees.layout import Array, Request, Results
from recopt.compiling import entry_kernel, lean_kernel

_SHARE_FOR_PROOF = 0.85  # of a row's time; if that fails, a lower bound is raised
_SHARE_FOR_SEARCH = 0.95  # the rest is for moving an action clear of rounding
_NODES_AT_FIRST = 5_000.0
_WORTH_A_RESTART = 0.7  # of the cost cutoff that the relaxation was made for
_LARGEST = 1e300


@entry_kernel
def solve_network_rows(
    block: Row,
    first_refusal: Array,
    model: Model,
    memory: Memory,
    request: Request,
    results: Results,
    positions: Array,
) -> None:
    """In `block`, the pieces, entries, totals at rest and constraints have one more variable in
    front."""
    for r in range(len(positions)):
        if model.clock[0] == math.inf:
            return
        first, stop = first_refusal[r], first_refusal[r + 1]
        row = Row(
            block.terms,
            block.is_box,
            block.is_squared,
            block.cost_step,
            block.first_limit,
            block.variables,
            block.pieces[r],
            block.curves,
            block.entries[r],
            block.layers,
            block.weights,
            block.rest[r],
            block.constraints[r],
            block.clauses,
            block.refused_by[first:stop],
            block.refused[first:stop],
            block.segments,
            block.totals,
        )
        cost_cutoff, result = min(request.cost_cutoff[r], _LARGEST), results.summary[r]
        found = results.points[r], positions[r], results.verdicts[r]
        best = Best(result, found[0], found[1], found[2], cost_cutoff, request.gap, row.cost_step)
        result.cost = result.bound = result.unproved = math.inf
        model.size.work = 0.0
        if open_segments(row, cost_cutoff):
            _solve_row(row, model, memory, best, request.seconds[r], request.first_witness)
        result.work = model.size.work


@lean_kernel
def _solve_row(
    row: Row, model: Model, memory: Memory, best: Best, seconds: float, first_witness: bool
) -> None:
    """Go for the proof at once. If that is hard, prove lower levels out of reach first.

    Their bounds on the units are tighter, so a cheaper action is sooner found there, and a row
    that runs out of time has a bound. Under a maximum, levels also end a run of small activities.
    """
    size, result, started = model.size, best.result, model.clock[0]
    descend(row, memory.points, best, model.clock, started + seconds)
    dearest, is_late = _dearest(row), False
    bound, share, most_nodes, improvements = 0.0, 1.0, _NODES_AT_FIRST, 0
    size.deadline = started + _SHARE_FOR_PROOF * seconds
    while bound < result.cost and not (first_witness and result.cost < math.inf):
        top = min(worth_having(best), dearest)
        level = bound + share * (top - bound) if share < 1 else top
        size.by_margin = row.is_box or (level == dearest and result.cost == math.inf)
        enough = level if size.by_margin or first_witness else _WORTH_A_RESTART * level
        memory.bounds[0] = bound
        outcome = search(row, model, memory, best, Aim(level, enough, most_nodes))
        improvements = improvements + 1 if outcome == IMPROVED else 0
        if outcome == FINISHED:
            bound = result.cost if level == top or result.cost <= level else level
            share = share if is_late else share + 0.25
        elif outcome == IMPROVED:
            share = min(share, 0.5) if row.is_box and improvements > 3 else share
        elif model.clock[0] < size.deadline:
            share, most_nodes = 0.5, math.inf
        elif not is_late:
            is_late, share, size.deadline = True, 1 / 3, started + _SHARE_FOR_SEARCH * seconds
        else:
            result.is_late = True
            break
    result.bound = min(bound, result.unproved)


@lean_kernel
def _dearest(row: Row) -> float:
    """A cost that no action exceeds."""
    total = 0.0
    for variable in row.variables:
        most = 0.0
        for p in range(variable.first_piece, variable.stop_piece):
            piece = row.pieces[p]
            if piece.charge < math.inf:
                most = max(most, piece.charge + piece.rate * piece.length)
        total += most**2 if row.is_squared else most
    return min(total * (1 + 1e-9), _LARGEST)
