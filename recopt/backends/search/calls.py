"""Trips into the kernels, on the pool's threads."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array, Request, Results
from recopt.backends.search.kernels.relu.driver import solve_network_rows
from recopt.backends.search.kernels.trees.driver import solve_rows
from recopt.backends.search.kernels.trees.layout import Goals, Numbering
from recopt.backends.search.network_rows import NetworkRows
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.threads import ThreadPool
from recopt.compiling import prepare
from recopt.numerics import Bools, Floats, Ints, differs

_BLOCKS_A_THREAD = 32
_LEAST_BLOCK = 10  # with one thread, where there is no load to balance: a call costs a quick row
_GAP, _JOINT_GAP = 1e-9, 1e-7


class Refusal(NamedTuple):
    """A constraint that was in doubt at a point, and failed there.

    It fails wherever its trees have these `leaves` and the variables that it reads these `values`.
    """

    constraint: int
    leaves: tuple[int, ...]
    values: dict[int, float]


@dataclass(frozen=True)
class KernelInput:
    """About some `rows` of a relaxation. Cost cutoffs, seconds and refusals are by row.

    With a `margin`, constraints must hold beyond doubt and by that share more. That finds
    actions which survive rounding, and proves nothing. With `pieces`, only those are open.
    """

    rows: Ints
    cost_cutoffs: Floats
    seconds: Floats
    refusals: Sequence[Sequence[Refusal]]
    first_witness: bool
    margin: float | None = None
    pieces: Ints | None = None


@dataclass(frozen=True)
class KernelOutput:
    """By row of the question. `cost` and `bound` are those of the relaxation."""

    cost: Floats
    bound: Floats
    pieces: Ints
    positions: Floats | None
    values: Floats
    leaves: Ints
    doubtful: Bools
    summary: Array
    seconds: Floats


def run_kernels(
    relaxation: Relaxation, kernel_input: KernelInput, pool: ThreadPool, advance: bool
) -> KernelOutput:
    arrays, count = relaxation.arrays, len(kernel_input.rows)
    if relaxation.is_squared:
        kernel_input = replace(
            kernel_input, cost_cutoffs=np.minimum(kernel_input.cost_cutoffs, 1e150) ** 2
        )
    results = Results(
        summary=np.zeros(count, common.RESULT),
        points=relaxation.moves.origin[kernel_input.rows],
        leaves=np.zeros((count, len(arrays.trees.roots)), dtype=np.int64),
        verdicts=np.full((count, len(arrays.constraints)), common.NONE, dtype=np.int8),
    )
    results.summary["cost"], seconds = np.inf, np.zeros(count)
    networks = None if arrays.networks is None else NetworkRows(relaxation)
    positions = np.zeros(results.points.shape) if arrays.is_joint else None

    def arguments(block: slice) -> tuple[Any, ...]:
        own = Results(*(part[block] for part in results))
        given: Any = *_arguments(relaxation, kernel_input, block, positions, pool.clock), own
        return (
            given if networks is None else networks.arguments(kernel_input.rows[block], *given[3:])
        )

    def solve_block(block: slice) -> None:
        started = time.perf_counter()
        entry(*arguments(block))
        work = results.summary["work"][block] + 1
        seconds[block] = (time.perf_counter() - started) * work / work.sum()
        pool.advance(len(work) * advance)

    entry, what = solve_rows, "the search across features" if arrays.is_joint else "the tree search"
    if networks is not None:
        entry, what = solve_network_rows, "the network search"
    started = time.perf_counter()
    prepare(entry, f"{what} (about a minute)", lambda: arguments(slice(0)))
    pool.compiling += time.perf_counter() - started
    size = max(-(-count // (_BLOCKS_A_THREAD * pool.threads)), _LEAST_BLOCK * (pool.threads == 1))
    pool.map(solve_block, [slice(first, first + size) for first in range(0, count, size)])
    cost, bound = results.summary["cost"], results.summary["bound"]
    bound = bound * (1 - _JOINT_GAP * arrays.is_joint)
    cost, bound = (np.sqrt(each) if relaxation.is_squared else each for each in (cost, bound))
    values = relaxation.values_at(kernel_input.rows, results.points, positions)
    doubtful = (results.verdicts == common.DOUBTFUL) | (
        arrays.is_curve_sum & (results.verdicts > 0)
    )
    found = results.points, positions, values, results.leaves
    return KernelOutput(cost, bound, *found, doubtful, results.summary, seconds)


def _arguments(
    relaxation: Relaxation, kernel_input: KernelInput, block: slice, positions: Any, clock: Floats
) -> tuple[Any, ...]:
    arrays, rows, moves, joint = relaxation.arrays, kernel_input.rows[block], relaxation.moves, None
    trees, whole, scratch = arrays.scratch(int(relaxation.first[-1]))
    runs, cells = arrays.trees.predicates.runs, int(arrays.first_cell[-1])
    numbering = Numbering(relaxation.first, relaxation.cell[rows], runs, cells)
    moves = moves._replace(charges=moves.charges[rows], origin=moves.origin[rows])
    if kernel_input.pieces is not None:
        at = np.arange(len(rows))[:, None], kernel_input.pieces[block]
        kept = moves.charges[at]
        moves.charges[:] = np.inf
        moves.charges[at] = kept
    if (all_rows := relaxation.joint) is not None:
        shared, by_row = (
            (part.copy() for part in all_rows[:4]),
            (part[rows] for part in all_rows[4:7]),
        )
        joint = type(all_rows)(*shared, *by_row, positions[block])  # type: ignore[call-arg]
    limits = kernel_input.cost_cutoffs[block].copy(), kernel_input.seconds[block].copy()
    gap, inset = _JOINT_GAP if arrays.is_joint else _GAP, kernel_input.margin or 0.0
    request = Request(*limits, gap, inset, kernel_input.first_witness, clock)
    return (
        trees,
        whole,
        numbering,
        _goals(relaxation, kernel_input, block),
        moves,
        joint,
        request,
        scratch,
    )


def _goals(relaxation: Relaxation, kernel_input: KernelInput, block: slice) -> Goals:
    arrays, rows = relaxation.arrays, kernel_input.rows[block]
    rhs, refusals = relaxation.rhs[rows], kernel_input.refusals[block]
    for t, constraint in enumerate(arrays.constraints if kernel_input.margin is not None else ()):
        reject_below, accept_from = rhs["reject_below"][:, t], rhs["accept_from"][:, t]
        if constraint.forest is None and constraint.ask is not None:
            size = np.abs(accept_from) + (accept_from - reject_below)
            reject_below[:] = accept_from[:] = accept_from + np.where(
                reject_below < accept_from, kernel_input.margin * size, 0.0
            )
        elif kernel_input.pieces is None:
            reject_below[:] = accept_from
    lines = [
        (each.constraint, *each.leaves, *_pieces_of(relaxation, row, each.values))
        for row, own in zip(rows, refusals, strict=True)
        for each in own
    ]
    width = 1 + len(arrays.trees.roots) + len(relaxation.pieces)
    term = np.array(lines, dtype=np.int64).reshape(-1, width)
    first = np.cumsum([0, *map(len, refusals)])
    return Goals(arrays.records.copy(), rhs, term[:, 0].copy(), term[:, 1:].copy(), first)


def _pieces_of(relaxation: Relaxation, row: int, values: dict[int, float]) -> list[int]:
    """On each variable of `values`, the piece that stands for just that value; -1 if there is
    none."""
    found = [common.ANYTHING] * len(relaxation.pieces)
    for i, value in values.items():
        pieces = relaxation.pieces[i]
        matches = ~differs(pieces.value[row], value) & ~differs(pieces.last[row], value)
        matches &= pieces.is_open[row]
        found[i] = relaxation.first[i] + np.argmax(matches) if matches.any() else -1
    return found
