"""Best-first branch and bound over the boxes of one row's pieces.

At a node, the tree kernels find the cheapest point that the trees and the networks' over-estimates
accept, and the network kernels a point that the networks accept. If either finds none within the
cost cutoff, the node is ruled out. If the trees accept the second point too, the cutoff falls.
Otherwise the box is split between the two points, which ends at the latest when each variable has
one piece left.
"""

import heapq
import time
from dataclasses import dataclass, field, replace

import numpy as np

from recopt.backends.search.calls import KernelCall, KernelInput, KernelOutput
from recopt.backends.search.mixed.box import AffordableBox
from recopt.backends.search.mixed.engines import Engines, RowEngines
from recopt.backends.search.mixed.formula import cases
from recopt.backends.search.mixed.products import loose_factors
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.threads import ThreadPool
from recopt.numerics import Bools, Floats, Ints
from recopt.tolerances import MIXED_SEARCH_GAP

_SHARE_FOR_SEARCH = 0.95  # of a row's time; the rest is for moving an action clear of rounding
# Of the time that is left, one call of the kernels may take:
_SHARE_FOR_A_BOX = 0.5
_SHARE_FOR_THE_LAST_BOX = 0.8
_TURNS_OF_A_LONG_DIVE = 5


def run_mixed(
    relaxation: Relaxation, kernel_input: KernelInput, pool: ThreadPool, advance: bool = False
) -> KernelOutput:
    """What `run_kernels` does, for a decision that neither set of kernels takes alone."""
    engines = Engines(relaxation, pool.clock)
    answers = KernelCall(relaxation, kernel_input, pool.clock, networks=None)
    answers.prepare(pool)
    KernelCall(relaxation, kernel_input, pool.clock, engines.networks).prepare(pool)
    output = answers.output(seconds=np.zeros(len(kernel_input.rows)))  # blank so far
    arrays = relaxation.arrays
    dropped_by_case = [
        np.array([constraint in dropped for constraint in arrays.constraints])
        for dropped in cases(arrays.formula)
    ]

    def solve_row(k: int) -> None:
        started = time.perf_counter()
        row_input = replace(
            kernel_input,
            rows=kernel_input.rows[[k]],
            cost_cutoffs=kernel_input.cost_cutoffs[[k]],
            seconds=kernel_input.seconds[[k]],
            no_goods=[kernel_input.no_goods[k]],
            pieces=None if kernel_input.pieces is None else kernel_input.pieces[[k]],
        )
        search = _MixedSearch(RowEngines(engines, row_input), pool)
        search.run(dropped_by_case)
        search.write(output, k)
        output.seconds[k] = time.perf_counter() - started
        if advance:
            pool.advance(1)

    pool.map(solve_row, range(len(kernel_input.rows)))
    return output


@dataclass(order=True)
class _BoxNode:
    """A `box` in one case of the formula, in which no accepted point costs less than `bound`.

    Attributes
    ----------
    is_hard
        Whether a quick try of the network kernels did not decide it. Such nodes come last, when
        the others have brought the cost cutoff down.
    reference
        The tree kernels' latest point in this box or its parent's, as pieces and positions.
    by_networks
        The network kernels' point in the parent's box, if it lies in this one.
    """

    is_hard: bool
    bound: float
    box: Bools = field(compare=False)
    dropped: Bools = field(compare=False)
    reference: tuple[Ints, Floats] | None = field(default=None, compare=False)
    by_networks: KernelOutput | None = field(default=None, compare=False)


class _MixedSearch:
    """The search for one row.

    Attributes
    ----------
    cost_cutoff
        That of the row's input, or just below the cost of the `best` point so far.
    unproved
        The least bound of the nodes that are neither open nor ruled out.
    """

    def __init__(self, engines: RowEngines, pool: ThreadPool) -> None:
        self.engines = engines
        self.pieces = engines.pieces
        self.pool = pool
        self.row_input = engines.row_input
        self.deadline = pool.now() + _SHARE_FOR_SEARCH * self.row_input.seconds[0]
        self.cost_cutoff = float(self.row_input.cost_cutoffs[0])
        self.best: KernelOutput | None = None
        self.unproved = np.inf
        self.open_nodes: list[_BoxNode] = []
        self.is_late = False
        self.dives = 0

    def run(self, dropped_by_case: list[Bools]) -> None:
        whole = np.isfinite(self.pieces.charge)
        if self.row_input.pieces is not None:
            whole &= self.pieces.only(self.row_input.pieces[0])
        for dropped in dropped_by_case:  # even without time, the kernels' local search runs
            if self._has_witness or self.pool.is_stopped:
                self.unproved = 0.0
                return
            self._process(_BoxNode(False, 0.0, whole, dropped))
        while self.open_nodes and not self._has_witness:
            if self.pool.now() >= self.deadline:
                self.is_late = True
                return
            self._process(heapq.heappop(self.open_nodes))

    def write(self, output: KernelOutput, k: int) -> None:
        """Make the result row k of `output`."""
        bounds = [self.unproved]
        bounds += [node.bound for node in self.open_nodes if not self._is_ruled_out(node.bound)]
        if self.best is not None:
            bounds.append(max(self.cost_cutoff, 0.0))
            for name in ("cost", "pieces", "offsets", "values", "leaves", "doubtful"):
                getattr(output, name)[k] = getattr(self.best, name)[0]
        output.bound[k] = 0.0 if self.pool.is_stopped else min(bounds)
        output.summary["nodes"][k] = self.engines.nodes
        output.summary["work"][k] = self.engines.work
        output.summary["is_late"][k] = self.is_late

    @property
    def _has_witness(self) -> bool:
        return self.row_input.first_witness and self.best is not None

    @property
    def _seconds(self) -> float:
        """For one call of the kernels."""
        share = _SHARE_FOR_A_BOX if self.open_nodes else _SHARE_FOR_THE_LAST_BOX
        return share * (self.deadline - self.pool.now())

    def _is_ruled_out(self, bound: float) -> bool:
        return bound == np.inf or bound > self.cost_cutoff

    def _affordable(self, box: Bools) -> AffordableBox | None:
        return None if self.cost_cutoff < 0 else self.pieces.affordable(box, self.cost_cutoff)

    def _process(self, node: _BoxNode) -> None:
        """Bound the node and look for points in it. Open its children, unless that finishes it."""
        box = self._affordable(node.box)
        if box is None or self._is_ruled_out(node.bound):
            return
        nearest = box.pieces[box.nearest], np.zeros(len(box.nearest))
        by_trees = self.engines.solve_trees(
            box, node.dropped, self.cost_cutoff, self._seconds, node.reference or nearest
        )
        node.bound = max(node.bound, by_trees.bound[0])
        if _has_point(by_trees) and not node.is_hard:
            node.reference = _reference(by_trees)
            self._dive(node, by_trees)
        box = self._affordable(node.box)
        if box is None or self._is_ruled_out(node.bound):
            return
        if self._has_witness:
            self.unproved = min(self.unproved, node.bound)
            return

        by_networks, is_accepted = self._solve_networks(node, box)
        if self._is_ruled_out(node.bound):
            return
        is_late = _is_late(by_networks)
        is_refused = _has_point(by_networks) and not is_accepted
        if is_late:
            needs_split = is_refused or node.is_hard
        else:
            # A derived value is a real number to the network kernels, so they give up on a tie
            # that the tree kernels decide in a smaller box.
            needs_split = is_refused or (
                self.engines.arrays.has_arithmetic and not self._has_witness
            )
        if needs_split and self._branch(node, box, by_trees, by_networks):
            return
        if is_late or (is_refused and _is_late(by_trees)):
            heapq.heappush(self.open_nodes, replace(node, is_hard=True))
        else:  # only rounding, or the wish for just any action, keeps its bound this low
            self.unproved = min(self.unproved, node.bound)

    def _solve_networks(self, node: _BoxNode, box: AffordableBox) -> tuple[KernelOutput, bool]:
        """The network kernels' answer for a node, and whether the trees accept its point.

        Any point within the cutoff that the trees refuse is reason enough to split the box, and
        is far easier to find than the optimum.
        """
        if node.by_networks is not None and node.by_networks.cost[0] <= self.cost_cutoff:
            return node.by_networks, False
        for any_will_do in (True, False):
            seconds = self._seconds if node.is_hard else None
            by_networks = self.engines.solve_networks(
                box, node.dropped, self.cost_cutoff, seconds, any_will_do
            )
            node.bound = max(node.bound, by_networks.bound[0])
            is_accepted = self._offer(node, by_networks)
            if not is_accepted or self._has_witness or self.cost_cutoff < 0:
                break
        return by_networks, is_accepted

    def _dive(self, node: _BoxNode, by_trees: KernelOutput) -> None:
        """Go on from the trees' point until the networks accept. Often the trees still do.

        A long dive then solves the trees beside the networks' tangents there, and goes on from
        that point, several times. Once an action is known, long dives become ever rarer.
        """
        self.dives += 1
        is_long = self.best is None or self.dives.bit_count() == 1
        for _ in range(_TURNS_OF_A_LONG_DIVE):
            point = by_trees.pieces[0]
            box = self._affordable(node.box & self.pieces.beyond(point))
            if box is None:
                return
            by_networks = self.engines.solve_networks(box, node.dropped, self.cost_cutoff, None)
            self._offer(node, by_networks)
            box = self._affordable(node.box)
            if box is None or self._has_witness or not is_long:
                return
            reference = _reference(by_networks if _has_point(by_networks) else by_trees)
            by_trees = self.engines.solve_trees(
                box, node.dropped, self.cost_cutoff, self._seconds, reference, takes_tangents=True
            )
            if not _has_point(by_trees) or (by_trees.pieces[0] == point).all():
                return

    def _offer(self, node: _BoxNode, by_networks: KernelOutput) -> bool:
        """Make the networks' point the best one if the trees accept it. Returns whether they do.

        A point with a wrong product counts only once its factors have one piece left. The caller
        then cuts those finer.
        """
        if not _has_point(by_networks) or self._factors_to_split(node, by_networks):
            return False
        by_trees = self.engines.check_trees(by_networks.pieces[0], node.dropped)
        if not _has_point(by_trees):
            return False
        of_trees = by_trees.doubtful & self._has_true_cells(by_networks)
        doubtful = np.where(self.engines.shared.is_forest, of_trees, by_networks.doubtful)
        self.best = replace(by_networks, leaves=by_trees.leaves, doubtful=doubtful)
        cost = float(by_networks.cost[0])
        self.cost_cutoff = cost * (1 - MIXED_SEARCH_GAP) if cost > 0 else -1.0
        return True

    def _has_true_cells(self, output: KernelOutput) -> bool:
        """Whether each derived feature's computed value is in the cell of its relaxed one.

        If not, the model's verdict on the point says nothing about the relaxed point's leaves.
        """
        decision = self.engines.arrays.decision
        count = len(decision.space.schema)
        old = self.engines.shared.relaxation.old[[self.engines.row], :count]
        relaxed = output.values[:, :count]
        computed = decision.space.derive(old, relaxed.copy())
        cells = {i: decision.variables[i].cells for i in decision.space.derived}
        return all(
            own.locate(computed[0, i]) == own.locate(relaxed[0, i]) for i, own in cells.items()
        )

    def _factors_to_split(self, node: _BoxNode, output: KernelOutput) -> list[int]:
        """The factors of the products that a point has wrong, if they have several pieces."""
        factors = loose_factors(self.engines.arrays, output.values[0])
        return [i for i in factors if node.box[self.pieces.of(i)].sum() > 1]

    def _branch(
        self, node: _BoxNode, box: AffordableBox, by_trees: KernelOutput, by_networks: KernelOutput
    ) -> bool:
        """Open two children of the node. Returns False if there is nothing to split."""
        nearest = box.pieces[box.nearest]
        of_trees = by_trees.pieces[0] if _has_point(by_trees) else nearest
        of_networks = by_networks.pieces[0] if _has_point(by_networks) else nearest
        factors = self._factors_to_split(node, by_networks) if _has_point(by_networks) else []
        counts = np.bincount(box.variable)
        if factors:
            cut = self._cut_of_factor(node.box, factors)
        elif (of_trees != of_networks).any():
            cut = self._cut_between(of_trees, of_networks)
        elif counts.max() > 1:
            widest = box.pieces[box.variable == counts.argmax()]
            cut = int(widest[len(widest) // 2])
        else:
            return False

        # In a smaller box, the enclosure of a product may exclude the point.
        is_inherited = _has_point(by_networks) and not self.engines.arrays.has_arithmetic
        own = self.pieces.of(self.pieces.variable[cut])
        for closed in (slice(own.start, cut), slice(cut, own.stop)):
            child = replace(node, is_hard=False, box=node.box.copy(), by_networks=None)
            child.box[closed] = False
            if is_inherited and child.box[of_networks].all():
                child.by_networks = by_networks
            heapq.heappush(self.open_nodes, child)
        return True

    def _cut_of_factor(self, box: Bools, factors: list[int]) -> int:
        """The middle piece of the factor that has the most."""
        by_factor = [np.flatnonzero(box & (self.pieces.variable == i)) for i in factors]
        pieces = max(by_factor, key=len)
        return int(pieces[len(pieces) // 2])

    def _cut_between(self, of_trees: Ints, of_networks: Ints) -> int:
        """The first piece above a cut between two points, where their charges differ most."""
        charge, cell = self.pieces.charge, self.pieces.cell
        differs = cell[of_trees] != cell[of_networks]
        if not differs.any():
            differs = of_trees != of_networks
        difference = np.abs(charge[of_trees] - charge[of_networks])
        i = np.argmax(np.where(differs, difference, -1.0))
        return int(of_trees[i] + of_networks[i] + 1) // 2


def _reference(output: KernelOutput) -> tuple[Ints, Floats]:
    assert output.offsets is not None
    return output.pieces[0], output.offsets[0]


def _is_late(output: KernelOutput) -> bool:
    return bool(output.summary["is_late"][0])


def _has_point(output: KernelOutput) -> bool:
    return bool(np.isfinite(output.cost[0]))
