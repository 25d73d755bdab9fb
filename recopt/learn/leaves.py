"""Which leaves of a single tree each row reaches within a budget."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from recopt.errors import UnsupportedError
from recopt.learn.boxes import FeatureReach
from recopt.learn.cover_program import Cover
from recopt.models.structures.cells import Cells
from recopt.models.structures.forest import Forest
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.tolerances import RISK_ROUNDING

_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class LeafReach:
    """The rows that reach no accepting leaf, and the refusing leaves that they reach.

    Attributes
    ----------
    stranded, refusing
        Positions of rows, and numbers of nodes.
    reached
        A sparse 0/1 matrix of the one by the other.
    """

    stranded: Ints
    refusing: Ints
    reached: scipy.sparse.csr_array

    def risk(self, weights: Floats, flipped: Ints) -> float:
        """The weighted share of all rows that have no recourse, once `flipped` leaves accept."""
        helped = self.reached @ np.isin(self.refusing, flipped).astype(np.float64) > 0
        return float(weights[self.stranded[~helped]].sum() / weights.sum())

    def cover(self, costs: Floats, weights: Floats, max_risk: float) -> Cover:
        """Relabeling as a set cover, given the cost of flipping each node."""
        spare = max_risk * weights.sum() * (1 + RISK_ROUNDING)
        return Cover.of(self.reached, weights[self.stranded], costs[self.refusing], spare)


def flip_costs(leaves: Ints, is_target: Bools, weights: Floats, nodes: int) -> Floats:
    """The errors that each node would add by accepting its rows instead of refusing them."""
    return np.bincount(leaves, np.where(is_target, -weights, weights), nodes).astype(float)


def forest_of(compiled: Compiled) -> Forest:
    """The reading of a problem's one tree."""
    forest = compiled.models[0].forest
    if forest is None:
        why = getattr(compiled.models[0].reading, "reason", "it is not a tree")
        raise UnsupportedError(f"The tree cannot be read: {why}.")
    return forest


def reach_leaves(compiled: Compiled, accepts: Bools, rows: Floats, cost_cutoff: float) -> LeafReach:
    """Send the refused rows down every branch that they reach. `accepts` is by node."""
    forest = forest_of(compiled)
    covered = accepts[forest.leaves(forest.locate(rows))[:, 0]]
    features = [
        _CellReach(FeatureReach(compiled.space, i, cost_cutoff), cells, rows[:, i])
        for i, cells in enumerate(forest.cells)
    ]
    refusing = np.flatnonzero((forest.condition < 0) & ~accepts)
    visitors = dict.fromkeys(refusing.tolist(), np.empty(0, dtype=np.int64))
    # Each entry: a node, the rows that reach it, and by feature the cells that lead there.
    pending: list[tuple[int, Ints, dict[int, Bools]]] = [(0, np.flatnonzero(~covered), {})]
    while pending:
        node, here, regions = pending.pop()
        here = here[~covered[here]]
        condition = forest.condition[node]
        if condition < 0 and accepts[node]:
            covered[here] = True
        elif condition < 0:
            visitors[node] = here
        elif len(here):
            i = int(forest.feature[condition])
            cells = np.arange(forest.first_cell[i], forest.first_cell[i + 1])
            is_left = forest.goes_left(np.full(len(cells), condition), cells)
            for child, side in ((forest.left[node], is_left), (forest.right[node], ~is_left)):
                region = regions.get(i, ~forest.cells[i].forbidden) & side
                pending.append((child, features[i].reaching(here, region), regions | {i: region}))
    return LeafReach(np.flatnonzero(~covered), refusing, _reach_matrix(visitors, covered))


def _reach_matrix(visitors: dict[int, Ints], covered: Bools) -> scipy.sparse.csr_array:
    """The rows that are not `covered` by the leaves of `visitors`: 1 where the row is listed."""
    line_of_row = np.cumsum(~covered) - 1
    columns = [line_of_row[rows[~covered[rows]]] for rows in visitors.values()]
    indices = np.concatenate([np.empty(0, dtype=np.int64), *columns])
    starts = np.cumsum([0, *map(len, columns)])
    shape = (np.count_nonzero(~covered), len(visitors))
    return scipy.sparse.csc_array((np.ones(len(indices)), indices, starts), shape=shape).tocsr()


class _CellReach:
    """Which of a tree's cells on one feature the rows can reach. Equal values are asked once."""

    def __init__(self, reach: FeatureReach, cells: Cells, column: Floats) -> None:
        self.reach = reach
        self.starts, self.ends = cells.starts, cells.ends
        self.values, self.which = np.unique(column, return_inverse=True)
        self.own_cell = cells.locate(self.values)
        self.feature = reach.space.schema.features[reach.feature]

    def reaching(self, rows: Ints, region: Bools) -> Ints:
        """Those of `rows` that reach one of the cells in `region`."""
        which = self.which[rows]
        reaches = region[self.own_cell[which]]
        if self.reach.space.movable[self.reach.feature] and not reaches.all():
            asked, asker = np.unique(which[~reaches], return_inverse=True)
            reaches[~reaches] = self._enters(self.values[asked], region[:-1])[asker]
        return rows[reaches]

    def _enters(self, old: Floats, region: Bools) -> Bools:
        """Which of the values `old` can move into the region, asked a block at a time."""
        if self.feature.is_ordered:
            # Each run of cells in the region is one interval.
            steps = np.diff(region.astype(np.int8), prepend=0, append=0)
            starts, ends = self.starts[steps[:-1] > 0], self.ends[steps[1:] < 0]
        else:
            levels = np.arange(len(self.feature.levels), dtype=np.float64)
            starts = ends = levels[region[np.searchsorted(self.starts, levels, side="right") - 1]]
        blocks = np.array_split(old[:, None], len(old) * len(starts) // _BLOCK_CELLS + 1)
        return np.concatenate([self.reach.meets(each, starts, ends).any(axis=1) for each in blocks])
