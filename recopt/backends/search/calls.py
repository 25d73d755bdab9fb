"""Run the compiled kernels on some rows of a relaxation, in blocks on the pool's threads."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array, Request, Results
from recopt.backends.search.kernels.relu.driver import solve_network_rows
from recopt.backends.search.kernels.trees.driver import solve_rows
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import Goals, Moves, Numbering
from recopt.backends.search.network_rows import NetworkRows
from recopt.backends.search.refine import RowNoGoods
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.threads import ThreadPool
from recopt.compiling import prepare
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.space.row_limits import RowLimits
from recopt.tolerances import JOINT_SEARCH_GAP, TREE_SEARCH_GAP

_BLOCKS_A_THREAD = 32
_LEAST_BLOCK = 10  # with one thread, where there is no load to balance: a call costs a quick row
_NO_PIECE = -1  # in a no-good, this matches no point


@dataclass(frozen=True)
class KernelInput:
    """A question about some `rows` of a relaxation. The other arrays have an entry for each.

    Attributes
    ----------
    tightening
        If given, constraints must hold beyond doubt, and by this share more. That finds actions
        which survive rounding, and proves nothing.
    pieces
        If given, rows by variables: the only pieces that may be used.
    limits
        If given, further limits on each row's changes, over the variables.
    """

    rows: Ints
    cost_cutoffs: Floats
    seconds: Floats
    no_goods: Sequence[RowNoGoods]
    first_witness: bool
    tightening: float | None = None
    pieces: Ints | None = None
    limits: RowLimits | None = None


@dataclass(frozen=True)
class KernelOutput:
    """The relaxation's best point for each row of the question.

    Attributes
    ----------
    cost, bound
        In the relaxation. The cost is inf if no point was found.
    pieces, offsets, values
        Rows by variables: the point's piece, how far along that it lies, and its value. There are
        no offsets if every piece is a single value.
    leaves
        Rows by trees.
    doubtful
        Rows by constraints: those that the point needs, and that only the model can confirm.
    summary
        A `common.RESULT` for each row.
    """

    cost: Floats
    bound: Floats
    pieces: Ints
    offsets: Floats | None
    values: Floats
    leaves: Ints
    doubtful: Bools
    summary: Array
    seconds: Floats


def run_kernels(
    relaxation: Relaxation, kernel_input: KernelInput, pool: ThreadPool, advance: bool = False
) -> KernelOutput:
    """Answer a question. With `advance`, its rows count toward the progress bar."""
    networks = None if relaxation.arrays.networks is None else NetworkRows(relaxation)
    call = KernelCall(relaxation, kernel_input, pool.clock, networks)
    call.prepare(pool)
    seconds = np.zeros(len(kernel_input.rows))

    def solve_block(block: slice) -> None:
        started = time.perf_counter()
        for part in _with_same_limits(block, kernel_input.limits):
            call.solve(part)
        # The kernels cannot read the time, so the rows share the block's by their work.
        work = call.results.summary["work"][block] + 1
        seconds[block] = (time.perf_counter() - started) * work / work.sum()
        if advance:
            pool.advance(len(work))

    pool.map(solve_block, _blocks(len(kernel_input.rows), pool.threads))
    return call.output(seconds)


def _blocks(count: int, threads: int) -> list[slice]:
    size = math.ceil(count / (_BLOCKS_A_THREAD * threads))
    if threads == 1:
        size = max(size, _LEAST_BLOCK)
    return [slice(start, start + size) for start in range(0, count, size)]


def _with_same_limits(block: slice, limits: RowLimits | None) -> list[slice]:
    """Cut a block where its rows' limits above 0 differ. A call of the kernels has one set."""
    if limits is None:
        return [block]
    own = limits.take(block)
    most_by_variable = own.counted * own.most[..., None]
    is_new = (most_by_variable[1:] != most_by_variable[:-1]).any(axis=(1, 2))
    edges = block.start + np.array([0, *(np.flatnonzero(is_new) + 1), len(own.most)])
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


class KernelCall:
    """The kernels' arguments for one question, and the arrays that they write the answer to.

    A block is a slice of the question's rows. It gets its own copy of all scratch space, so that
    blocks can run at the same time. With `networks` the call is to the network kernels.
    """

    def __init__(
        self,
        relaxation: Relaxation,
        kernel_input: KernelInput,
        clock: Floats,
        networks: NetworkRows | None,
    ) -> None:
        arrays = relaxation.arrays
        self.relaxation = relaxation
        self.arrays = arrays
        self.input = kernel_input
        self.clock = clock
        self.cost_cutoffs = relaxation.in_kernel_units(kernel_input.cost_cutoffs)
        count = len(kernel_input.rows)
        self.results = Results(
            summary=np.zeros(count, common.RESULT),
            points=relaxation.moves.origin[kernel_input.rows],
            leaves=np.zeros((count, len(arrays.trees.roots)), dtype=np.int64),
            verdicts=np.full((count, len(arrays.constraints)), common.NONE, dtype=np.int8),
        )
        self.results.summary["cost"] = np.inf
        self.offsets = np.zeros(self.results.points.shape) if arrays.is_joint else None
        self.networks = networks
        self.kernel: Any = solve_rows if networks is None else solve_network_rows

    def prepare(self, pool: ThreadPool) -> None:
        """Load or compile the kernels. No row is charged for that time."""
        if self.networks is not None:
            name = "the network search"
        elif self.arrays.is_joint:
            name = "the search across features"
        else:
            name = "the tree search"
        started = time.perf_counter()
        prepare(self.kernel, f"{name} (about half a minute)", lambda: self.arguments(slice(0)))
        pool.compiling += time.perf_counter() - started

    def solve(self, block: slice) -> None:
        self.kernel(*self.arguments(block))

    def arguments(self, block: slice) -> tuple[Any, ...]:
        """For `solve_rows`, or for `solve_network_rows` if there is a ReLU network."""
        relaxation, arrays = self.relaxation, self.arrays
        rows = self.input.rows[block]
        goals = self._goals(block)
        moves = self._moves(block)
        joint = self._joint(block)
        request = Request(
            cost_cutoff=self.cost_cutoffs[block].copy(),
            seconds=self.input.seconds[block].copy(),
            gap=JOINT_SEARCH_GAP if arrays.is_joint else TREE_SEARCH_GAP,
            tightening=self.input.tightening or 0.0,
            first_witness=self.input.first_witness,
            clock=self.clock,
        )
        results = Results._make(array[block] for array in self.results)
        if self.networks is not None:
            assert joint is not None
            return self.networks.arguments(rows, goals, moves, joint, request, results)
        trees, whole, scratch = arrays.scratch(int(relaxation.first[-1]))
        numbering = Numbering(
            first_piece=relaxation.first,
            cell=relaxation.cell[rows],
            runs=arrays.trees.predicates.runs,
            cells=int(arrays.first_cell[-1]),
        )
        return trees, whole, numbering, goals, moves, joint, request, scratch, results

    def output(self, seconds: Floats) -> KernelOutput:
        results = self.results
        cost, bound = results.summary["cost"], results.summary["bound"]
        if self.arrays.is_joint:
            bound = bound * (1 - JOINT_SEARCH_GAP)
        if self.relaxation.is_squared:
            cost, bound = np.sqrt(cost), np.sqrt(bound)
        seems_to_hold = results.verdicts > common.REJECTED
        doubtful = results.verdicts == common.DOUBTFUL
        doubtful |= seems_to_hold & self.arrays.is_always_doubtful
        return KernelOutput(
            cost=cost,
            bound=bound,
            pieces=results.points,
            offsets=self.offsets,
            values=self.relaxation.values_at(self.input.rows, results.points, self.offsets),
            leaves=results.leaves,
            doubtful=doubtful,
            summary=results.summary,
            seconds=seconds,
        )

    def _moves(self, block: slice) -> Moves:
        moves, rows = self.relaxation.moves, self.input.rows[block]
        charges = moves.charges[rows]
        if self.input.pieces is not None:
            allowed = np.arange(len(rows))[:, None], self.input.pieces[block]
            kept = charges[allowed]
            charges[:] = np.inf
            charges[allowed] = kept
        moves = moves._replace(charges=charges, origin=moves.origin[rows])
        if self.input.limits is None or len(rows) == 0:
            return moves
        return self._within(moves, self.input.limits.take(block))

    def _within(self, moves: Moves, limits: RowLimits) -> Moves:
        """The moves of a block under its rows' own limits. Those above 0 are alike in all."""
        is_closed = np.repeat(limits.frozen, np.diff(self.relaxation.first), axis=1)
        np.put_along_axis(is_closed, moves.origin, False, axis=1)
        moves.charges[is_closed] = np.inf
        is_used = limits.counted[0].any(axis=1)
        return moves._replace(
            among=np.vstack([moves.among, limits.among[0, is_used]]),
            most=np.append(moves.most, limits.most[0, is_used]),
        )

    def _joint(self, block: slice) -> Joint | None:
        joint, rows = self.relaxation.joint, self.input.rows[block]
        if joint is None or self.offsets is None:
            return None
        return Joint(
            variables=joint.variables.copy(),
            terms=joint.terms.copy(),
            clauses=joint.clauses.copy(),
            definitions=joint.definitions.copy(),
            pieces=joint.pieces[rows],
            entries=joint.entries[rows],
            rates=joint.rates[rows],
            best_position=self.offsets[block],
        )

    def _goals(self, block: slice) -> Goals:
        rows = self.input.rows[block]
        rhs = self.relaxation.rhs[rows]
        if self.input.tightening is not None:
            self._tighten(rhs, self.input.tightening)
        owners, lines, first_no_good = [], [], [0]
        for row, by_constraint in zip(rows, self.input.no_goods[block], strict=True):
            for t, no_goods in by_constraint.items():
                for no_good in no_goods:
                    owners.append(t)
                    lines.append([*no_good.leaves, *self._pieces_at(row, no_good.values)])
            first_no_good.append(len(lines))
        tree_count = len(self.arrays.trees.roots) if self.networks is None else 0
        width = tree_count + len(self.relaxation.pieces)
        return Goals(
            constraints=self.arrays.records.copy(),
            rhs=rhs,
            no_good_owners=np.array(owners, dtype=np.int64),
            no_goods=np.array(lines, dtype=np.int64).reshape(-1, width),
            first_no_good=np.array(first_no_good, dtype=np.int64),
        )

    def _tighten(self, rhs: Array, tightening: float) -> None:
        """Raise `rhs`, rows by constraints, so that nothing in doubt counts as holding."""
        for t, constraint in enumerate(self.arrays.constraints):
            reject_below, accept_from = rhs["reject_below"][:, t], rhs["accept_from"][:, t]
            if constraint.forest is None and constraint.ask is not None:
                # An optimum sits right on such a constraint, where rounding may push it over.
                size = np.abs(accept_from) + (accept_from - reject_below)
                accept_from += np.where(reject_below < accept_from, tightening * size, 0.0)
                reject_below[:] = accept_from
            elif self.input.pieces is None:  # on given pieces, the trees' scores cannot change
                reject_below[:] = accept_from

    def _pieces_at(self, row: int, values: dict[int, float]) -> list[int]:
        """By variable, the piece that has just its entry of `values`; ANYTHING for the others."""
        relaxation = self.relaxation
        found = [common.ANYTHING] * len(relaxation.pieces)
        for i, value in values.items():
            pieces = relaxation.pieces[i]
            matches = ~differs(pieces.value[row], value) & ~differs(pieces.last[row], value)
            matches &= pieces.is_open[row]
            found[i] = relaxation.first[i] + np.argmax(matches) if matches.any() else _NO_PIECE
        return found
