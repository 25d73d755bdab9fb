"""Solve a block of rows: a first action by descent, then branch and bound under cost cutoffs."""

import math

from recopt.backends.search.kernels.common import Array, Request, Results
from recopt.backends.search.kernels.relu.branch import (
    FINISHED,
    IMPROVED,
    SearchLimits,
    branch_and_bound,
)
from recopt.backends.search.kernels.relu.layout import (
    LinearRelaxation,
    NetworkIncumbent,
    NetworkRow,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.local_search import descend
from recopt.backends.search.kernels.relu.points import cutoff_to_improve
from recopt.backends.search.kernels.relu.segments import open_segments
from recopt.compiling import entry_kernel, lean_kernel
from recopt.tolerances import HIGHEST_COST_FACTOR

_SHARE_FOR_PROOF = 0.85  # of a row's time; after that, only the lower bound is raised
_SHARE_FOR_SEARCH = 0.95  # the rest is for moving an action clear of rounding
_NODES_AT_FIRST = 5_000.0  # for going straight for the proof
_WORTH_A_RESTART = 0.7  # an action this share of the cutoff is worth a new, tighter relaxation
_LARGEST_COST = 1e300


@entry_kernel
def solve_network_rows(
    block: NetworkRow,
    first_no_good: Array,
    lp: LinearRelaxation,
    scratch: NetworkScratch,
    request: Request,
    results: Results,
    positions: Array,
) -> None:
    """Solve each row, and write to `results` and to `positions` (rows by variables).

    In `block`, the pieces, entries, constants and constraints have a first dimension for the rows.
    The no-goods of row r are ``first_no_good[r]:first_no_good[r + 1]``.
    """
    for r in range(len(positions)):
        if lp.clock[0] == math.inf:  # interrupted
            return
        first, stop = first_no_good[r], first_no_good[r + 1]
        row = NetworkRow(
            term_count=block.term_count,
            is_max=block.is_max,
            is_squared=block.is_squared,
            cost_step=block.cost_step,
            first_limit=block.first_limit,
            variables=block.variables,
            pieces=block.pieces[r],
            curves=block.curves,
            entries=block.entries[r],
            layers=block.layers,
            weights=block.weights,
            constants=block.constants[r],
            constraints=block.constraints[r],
            clauses=block.clauses,
            no_good_owners=block.no_good_owners[first:stop],
            no_goods=block.no_goods[first:stop],
            segments=block.segments,
            totals=block.totals,
        )
        result = results.summary[r]
        result.cost = result.bound = result.unproved = math.inf
        incumbent = NetworkIncumbent(
            result=result,
            pieces=results.points[r],
            positions=positions[r],
            verdicts=results.verdicts[r],
            cost_cutoff=min(request.cost_cutoff[r], _LARGEST_COST),
            gap=request.gap,
            cost_step=row.cost_step,
        )
        lp.state.work = 0.0
        if open_segments(row, incumbent.cost_cutoff):
            _solve_row(row, lp, scratch, incumbent, request.seconds[r], request.first_witness)
        result.work = lp.state.work


@lean_kernel
def _solve_row(
    row: NetworkRow,
    lp: LinearRelaxation,
    scratch: NetworkScratch,
    incumbent: NetworkIncumbent,
    seconds: float,
    first_witness: bool,
) -> None:
    """Search under cost cutoffs until the lower bound meets the incumbent, or time runs out.

    Each cutoff lies a `share` of the way from the bound to the incumbent. The first search goes
    all the way. If that is hard, lower cutoffs come first: they give tighter bounds on the units,
    so a cheaper action is sooner found, and a row that runs out of time still has a bound.
    """
    state, result = lp.state, incumbent.result
    started = lp.clock[0]
    descend(row, scratch.points, incumbent, lp.clock, started + seconds)
    highest_cost = _highest_cost(row)
    state.deadline = started + _SHARE_FOR_PROOF * seconds
    bound = 0.0
    share = 1.0
    most_nodes = _NODES_AT_FIRST
    improvements_in_a_run = 0
    has_given_up_proof = False
    while bound < result.cost:
        if first_witness and result.cost < math.inf:
            break
        top = min(cutoff_to_improve(incumbent), highest_cost)
        cutoff = bound + share * (top - bound) if share < 1 else top
        cost_limits_nothing = cutoff == highest_cost and result.cost == math.inf
        state.maximises_slack = row.is_max or cost_limits_nothing
        any_will_do = state.maximises_slack or first_witness
        good_enough = cutoff if any_will_do else _WORTH_A_RESTART * cutoff
        scratch.bounds[0] = bound
        limits = SearchLimits(cutoff, good_enough, most_nodes)
        outcome = branch_and_bound(row, lp, scratch, incumbent, limits)

        improvements_in_a_run = improvements_in_a_run + 1 if outcome == IMPROVED else 0
        if outcome == FINISHED:
            is_proved = cutoff == top or result.cost <= cutoff
            bound = result.cost if is_proved else cutoff
            if not has_given_up_proof:
                share += 0.25
        elif outcome == IMPROVED:
            if row.is_max and improvements_in_a_run > 3:  # they may be tiny, so bisect instead
                share = min(share, 0.5)
        elif lp.clock[0] < state.deadline:  # it ran out of nodes
            share = 0.5
            most_nodes = math.inf
        elif not has_given_up_proof:
            has_given_up_proof = True
            share = 1 / 3
            state.deadline = started + _SHARE_FOR_SEARCH * seconds
        else:
            result.is_late = True
            break
    result.bound = min(bound, result.unproved)


@lean_kernel
def _highest_cost(row: NetworkRow) -> float:
    """A cost that no action exceeds: the sum of each variable's highest charge."""
    total = 0.0
    for variable in row.variables:
        highest = 0.0
        for p in range(variable.first_piece, variable.stop_piece):
            piece = row.pieces[p]
            if piece.charge < math.inf:
                highest = max(highest, piece.charge + piece.rate * piece.length)
        total += highest**2 if row.is_squared else highest
    return min(total * HIGHEST_COST_FACTOR, _LARGEST_COST)
