"""What one row can reach within a cost cutoff, as a choice of piece on each variable that can
move."""

import numpy as np

from recopt.backends.mip.choice import Choice
from recopt.backends.mip.pieces import Pieces, intervals, nearest_points
from recopt.backends.mip.program import Linear, Program
from recopt.backends.mip.row import RowDecision
from recopt.ir.terms import Moved, Shape, UnivariateTerm
from recopt.numerics import above
from recopt.space.curves import Slopes
from recopt.space.reach import reach

# Wider grids are solved as real numbers first: one step is too small an entry for a solver.
MOST_STEPS = 1_000
_MOST_STEPS_WITH_TREES = 1e7
_OPEN_SIDE = 1e3  # how many times a feature's size an open bound is searched
_TAIL = 4.0  # how many times its size a computed variable is followed toward a pole
_ENDLESS = 1e29
_FEW_VALUES = 40


class Box:
    """With a `gap`, computed values keep that share of their size away from their cells' edges.

    Attributes
    ----------
    low, high, choices
        By variable.
    beyond
        The least cost of the actions that an open bound allows and the box leaves out.
    tails
        A quotient may have no end, and no cost to set one. For each such variable and direction,
        the value that stands for itself and all those further out.
    """

    def __init__(self, program: Program, row: RowDecision, cost_cutoff: float, gap: float) -> None:
        self.program, self.row, self.cost_cutoff, self.gap = program, row, cost_cutoff, gap
        self.space, self.old, self.beyond = row.space, row.old, np.inf
        self.tails: dict[tuple[int, float], float] = {}
        old = row.features[None]
        low, high = reach(self.space, old, cost_cutoff)
        self.low, self.high = low[0], high[0]
        for i in np.flatnonzero(self.low < self.high).tolist():
            if i not in row.arithmetic and not self._is_pointwise(i):
                self._close_open_sides(i)
        for i in (i for i in self.space.derived if i in row.arithmetic):
            least, most = self.space.derived[i].enclosure(old, low, high)
            low[:, i], high[:, i] = np.maximum(low[:, i], least), np.minimum(high[:, i], most)
        self.low, self.high = (
            ends[0] for ends in row.decision.auxiliary.extended(old, low, high)[1:]
        )
        for i in row.arithmetic:
            self._fold_tails(i)
        can_move = (self.low < self.high) | (np.isnan(self.old) & (self.low <= self.high))
        self.choices = {i: self._choice(i) for i in np.flatnonzero(can_move).tolist()}
        self.features = {i: choice for i, choice in self.choices.items() if row.is_feature(i)}

    def at(self, i: int, value: float) -> Linear | None:
        """1 where a variable has this value. None if the value is only part of a piece."""
        if (choice := self.choices.get(i)) is None:
            return Linear(constant=float(np.array_equal(value, self.old[i], equal_nan=True)))
        p, pieces = choice.pieces.holding(value), choice.pieces
        if np.isnan(value) and np.isnan(pieces.low[p]):
            return choice.inside[p]
        if choice.is_convex or any(
            j == i and d * value >= d * v for (j, d), v in self.tails.items()
        ):
            return None
        if not pieces.low[p] <= value <= pieces.high[p]:
            return Linear()
        return None if p in choice.along else choice.inside[p]

    def in_tail(self, i: int, direction: float) -> Linear:
        if (i, direction) not in self.tails or i not in self.choices:
            return Linear()
        choice = self.choices[i]
        return choice.straight(1.0 * (choice.pieces.low == self.tails[i, direction]))

    def rises_past(self, term: UnivariateTerm, last: float, direction: float) -> bool:
        """Whether a term may activity anything further out than `last`, in its outermost cell."""
        activities = self.row.activity(term, np.array([last, last + direction * (abs(last) + 1)]))
        return term.shape is Shape.CURVED or bool(activities[1] > activities[0])

    def _is_pointwise(self, i: int) -> bool:
        """Whether only each cell's nearest value matters."""
        is_flat = self.row.decision.variables[i].shape is Shape.FLAT and not self.row.feeds_relu(i)
        return is_flat and (self.space.cost.is_separable or not self.row.is_feature(i))

    def _close_open_sides(self, i: int) -> None:
        old, domain, seen = self.old[i], self.row.domains[i], self.space.seen[i]
        size = _OPEN_SIDE * max(seen.scale("range"), abs(old - seen.low) if seen.size else 0.0)
        for ends, direction in ((self.low, -1.0), (self.high, 1.0)):
            if abs(ends[i]) > _ENDLESS:
                last = old + direction * size
                ends[i] = domain.floor(old, last) if direction > 0 else domain.ceil(old, last)
                if not self._is_pointless(i, ends[i], direction):
                    self.beyond = min(
                        self.beyond, float(self.space.cost.lower_curves[i](old, last))
                    )

    def _is_pointless(self, i: int, last: float, direction: float) -> bool:
        """Whether going past `last` can help no constraint."""
        row = self.row
        if row.feeds_relu(i) or not self.space.cost.is_separable or last == self.old[i]:
            return False
        cells = row.decision.variables[i].cells.locate(np.array([last, direction * np.inf]))
        helps = (
            constraint.is_product or self.rises_past(term, last, direction)
            for constraint, term in row.terms[i]
        )
        return cells[0] == cells[1] and not any(helps)

    def _fold_tails(self, i: int) -> None:
        cuts, starts = (
            self.row.refinements.cuts.get(i, ()),
            self.row.decision.variables[i].cells.starts,
        )
        sizes = np.abs(np.concatenate([[self.old[i]], list(cuts), starts]))
        size = max(sizes[sizes < _ENDLESS].max(initial=0.0), 1 / _TAIL)
        for ends, others, direction in ((self.low, self.high, -1.0), (self.high, self.low, 1.0)):
            last = max(_TAIL * size, direction * others[i])
            if direction * ends[i] > _OPEN_SIDE * last:
                ends[i] = self.tails[i, direction] = direction * last

    def _choice(self, i: int) -> Choice:
        row, old, domain = self.row, self.old[i], self.row.domains[i]
        reachable = (domain, row.decision.variables[i].cells, old, self.low[i], self.high[i])
        if self._is_pointwise(i):
            pieces = nearest_points(*reachable)
        else:
            pieces = intervals(*reachable, self._cuts(i))
        if not domain.feature.is_ordered:
            pieces = pieces.where(
                self.space.cost.lower_curves[i](old, pieces.low) <= self.cost_cutoff
            )
        if self.gap and i in row.arithmetic and row.is_feature(i):
            pieces = self._clear_of_edges(i, pieces)
        most_steps = _MOST_STEPS_WITH_TREES if row.has_trees or self.gap else MOST_STEPS
        is_convex = self._is_convex(i, pieces)
        return Choice(self.program, domain, old, pieces, most_steps=most_steps, is_convex=is_convex)

    def _cuts(self, i: int) -> list[float]:
        row, reached = self.row, (self.old[i], self.low[i], self.high[i])
        alone = [last for (j, _), last in self.tails.items() if j == i]
        alone += [0.0] * (i in row.factors)
        cuts = [*row.refinements.cuts.get(i, ()), *alone, *above(np.array(alone))]
        knots = self.space.cost.lower_curves[i].knots if row.is_feature(i) else ()
        is_bent = knots is None or len(knots) or row.is_curved(i)
        if (is_bent or i in row.factors) and row.domains[i].count(*reached) <= _FEW_VALUES:
            return [*cuts, *row.domains[i].listing(*reached)]
        if is_bent:
            seen = self.space.seen[i].values
            cuts += [*seen[:: len(seen) // 8 + 1], *seen[-1:]]
        return cuts

    def _clear_of_edges(self, i: int, pieces: Pieces) -> Pieces:
        cells, old = self.row.decision.variables[i].cells, self.old[i]
        at = np.minimum(cells.locate(pieces.low), len(cells.starts) - 1)
        start, end = np.fmax(cells.starts[at], self.low[i]), np.fmin(cells.ends[at], self.high[i])
        low = np.maximum(pieces.low, start + self.gap * np.fmax(np.abs(start), abs(old)))
        high = np.minimum(pieces.high, end - self.gap * np.fmax(np.abs(end), abs(old)))
        is_wide = pieces.low < pieces.high
        low, high = np.where(is_wide, low, pieces.low), np.where(is_wide, high, pieces.high)
        return Pieces(low, high).where(~(low > high))

    def _is_convex(self, i: int, pieces: Pieces) -> bool:
        """Whether binaries may be fractions: one real interval, straight activities, a convex
        cost."""
        row, domain = self.row, self.row.domains[i]
        if domain.is_discrete or self._is_pointwise(i) or row.is_curved(i):
            return False
        if i in row.arithmetic or any(limit.among[i] for limit in row.limits):
            return False
        for constraint, term in row.terms[i]:
            if constraint.is_product or constraint in row.turning or isinstance(term, Moved):
                return False
        floor = self.space.cost.lower_curves[i] if row.is_feature(i) else Slopes()
        has_gaps = (pieces.low[1:] > above(pieces.high[:-1].astype(domain.feature.storage))).any()
        in_one_cell = np.ptp(row.decision.variables[i].cells.locate(pieces.low)) == 0
        return isinstance(floor, Slopes) and floor.jump == 0 and in_one_cell and not has_gaps
