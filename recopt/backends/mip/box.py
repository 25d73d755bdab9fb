"""The range that each variable can reach within a cost cutoff, and a choice of piece in it."""

import numpy as np

from recopt.backends.mip.pieces import Intervals, allowed_intervals, nearest_points
from recopt.backends.mip.program import Linear, Program
from recopt.backends.mip.row import RowDecision
from recopt.backends.mip.variables import PieceChoice
from recopt.data.sampling import subsample
from recopt.ir.terms import Moved, Shape, UnivariateTerm
from recopt.numerics import above
from recopt.space.curves import Slopes

# Wider grids are solved as real numbers first: one step is too small an entry for a solver.
MOST_STEPS = 1_000
_MOST_STEPS_WITH_TREES = 1e7
_OPEN_SIDE = 1e3  # how many times a feature's size an open bound is searched
_TAIL = 4.0  # how many times its size a computed variable is followed toward a pole
_ENDLESS = 1e29  # a larger end of a range counts as infinite
_FEW_VALUES = 40  # up to here, each value under a bent curve is a piece of its own


class ReachableBox:
    """Adds to `program` the columns of every variable that can move.

    With a `tightening`, computed features keep that share of their size away from the edges of
    their cells.

    Attributes
    ----------
    low, high
        The range of each variable.
    choices, features
        The choice for each variable that can move; and the same for the features alone.
    least_cost_outside
        A program needs finite bounds, so the box leaves out the far part of an open range. This is
        the least cost of any useful action that was left out.
    tails
        A quotient may have no end, and no cost to set one. For each such variable and direction
        (1 or -1), this has the value that stands for itself and all those further out.
    """

    def __init__(
        self, program: Program, row: RowDecision, cost_cutoff: float, tightening: float
    ) -> None:
        self.program = program
        self.row = row
        self.cost_cutoff = cost_cutoff
        self.tightening = tightening
        self.space = row.space
        self.old = row.old
        self.least_cost_outside = np.inf
        self.tails: dict[tuple[int, float], float] = {}

        self.low, self.high = row.reach(cost_cutoff)
        for i in np.flatnonzero(self.low < self.high).tolist():
            if i not in row.arithmetic and not self._is_pointwise(i):
                self._close_open_sides(i)
        self._bound_computed_variables()
        for i in row.arithmetic:
            self._add_tails(i)

        can_be_filled = np.isnan(self.old) & (self.low <= self.high)
        can_move = (self.low < self.high) | can_be_filled
        self.choices = {i: self._add_choice(i) for i in np.flatnonzero(can_move).tolist()}
        self.features = {i: choice for i, choice in self.choices.items() if row.is_feature(i)}

    def indicator(self, i: int, value: float) -> Linear | None:
        """An expression that is 1 where variable i has this value, and 0 elsewhere.

        Returns None if there is none, because the value is only a part of its piece.
        """
        choice = self.choices.get(i)
        if choice is None:
            return Linear(constant=float(np.array_equal(value, self.old[i], equal_nan=True)))
        pieces = choice.pieces
        piece = pieces.locate(value)
        if np.isnan(value) and np.isnan(pieces.low[piece]):
            return choice.inside[piece]
        if choice.is_convex or self._is_in_tail(i, value):
            return None
        if not pieces.low[piece] <= value <= pieces.high[piece]:
            return Linear()
        if piece in choice.along:
            return None
        return choice.inside[piece]

    def tail_indicator(self, i: int, direction: float) -> Linear:
        """An expression that is 1 where variable i is in its tail in this direction."""
        if (i, direction) not in self.tails or i not in self.choices:
            return Linear()
        choice = self.choices[i]
        return choice.indicator(choice.pieces.low == self.tails[i, direction])

    def rises_past(self, term: UnivariateTerm, last: float, direction: float) -> bool:
        """Whether a term's activity may rise beyond the value `last` of its outermost cell."""
        further = last + direction * (abs(last) + 1)
        at_last, at_further = self.row.activity(term, np.array([last, further]))
        return term.shape is Shape.CURVED or bool(at_further > at_last)

    def _is_in_tail(self, i: int, value: float) -> bool:
        return any(
            variable == i and direction * value >= direction * last
            for (variable, direction), last in self.tails.items()
        )

    def _is_pointwise(self, i: int) -> bool:
        """Whether only each cell's nearest value matters."""
        is_flat = self.row.decision.variables[i].shape is Shape.FLAT and not self.row.feeds_relu(i)
        return is_flat and (self.space.cost.is_separable or not self.row.is_feature(i))

    def _close_open_sides(self, i: int) -> None:
        """Give a feature finite ends, and note what the values beyond them would cost."""
        old, domain, seen = self.old[i], self.row.domains[i], self.space.seen[i]
        distance_to_data = abs(old - seen.low) if seen.size else 0.0
        size = _OPEN_SIDE * max(seen.scale("range"), distance_to_data)
        for ends, direction in ((self.low, -1.0), (self.high, 1.0)):
            if abs(ends[i]) > _ENDLESS:
                last = old + direction * size
                ends[i] = domain.floor(old, last) if direction > 0 else domain.ceil(old, last)
                if self._may_help_beyond(i, ends[i], direction):
                    cost = float(self.space.cost.lower_curves[i](old, last))
                    self.least_cost_outside = min(self.least_cost_outside, cost)

    def _may_help_beyond(self, i: int, last: float, direction: float) -> bool:
        """Whether moving feature i past the value `last` may help to satisfy a constraint."""
        row = self.row
        if row.feeds_relu(i) or not self.space.cost.is_separable or last == self.old[i]:
            return True
        cells = row.decision.variables[i].cells
        last_cell, outermost_cell = cells.locate(np.array([last, direction * np.inf]))
        if last_cell != outermost_cell:
            return True
        return any(
            constraint.is_product or self.rises_past(term, last, direction)
            for constraint, term in row.terms[i]
        )

    def _bound_computed_variables(self) -> None:
        """Narrow the derived features to their formulas' ranges, and add the auxiliary ranges."""
        old, low, high = self.row.features[None], self.low[None], self.high[None]
        for i, derived in self.space.derived.items():
            if i in self.row.arithmetic:
                least, most = derived.enclosure(old, low, high)
                low[:, i] = np.maximum(low[:, i], least)
                high[:, i] = np.minimum(high[:, i], most)
        _, low, high = self.row.decision.auxiliary.extended(old, low, high)
        self.low, self.high = low[0], high[0]

    def _add_tails(self, i: int) -> None:
        """Cut off each side of a computed variable that goes far beyond its values of interest."""
        cuts = self.row.refinements.cuts.get(i, ())
        cell_starts = self.row.decision.variables[i].cells.starts
        sizes = np.abs(np.concatenate([[self.old[i]], list(cuts), cell_starts]))
        size = max(sizes[sizes < _ENDLESS].max(initial=0.0), 1 / _TAIL)
        old, domain = self.old[i], self.row.domains[i]
        for ends, opposite, direction in ((self.low, self.high, -1.0), (self.high, self.low, 1.0)):
            start = direction * max(_TAIL * size, direction * opposite[i])
            # Only an allowed value gets a piece, and without one the whole tail would be lost.
            last = float(domain.ceil(old, start) if direction > 0 else domain.floor(old, start))
            if direction * ends[i] > _OPEN_SIDE * abs(last):
                ends[i] = self.tails[i, direction] = last

    def _add_choice(self, i: int) -> PieceChoice:
        row = self.row
        old, domain, cells = self.old[i], row.domains[i], row.decision.variables[i].cells
        if self._is_pointwise(i):
            pieces = nearest_points(domain, cells, old, self.low[i], self.high[i])
        else:
            pieces = allowed_intervals(domain, cells, old, self.low[i], self.high[i], self._cuts(i))
        if not domain.feature.is_ordered:
            charges = self.space.cost.lower_curves[i](old, pieces.low)
            pieces = pieces.where(charges <= self.cost_cutoff)
        if self.tightening and i in row.arithmetic and row.is_feature(i):
            pieces = self._clear_of_edges(i, pieces)
        return PieceChoice(
            self.program,
            domain,
            old,
            pieces,
            most_steps=_MOST_STEPS_WITH_TREES if row.has_trees or self.tightening else MOST_STEPS,
            is_convex=self._is_convex(i, pieces),
        )

    def _cuts(self, i: int) -> list[float]:
        """The values at which a new piece of variable i starts, besides the edges of its cells."""
        row, domain = self.row, self.row.domains[i]
        old, low, high = self.old[i], self.low[i], self.high[i]
        isolated = [last for (variable, _), last in self.tails.items() if variable == i]
        if i in row.factors:
            isolated.append(0.0)
        cuts = [*row.refinements.cuts.get(i, ()), *isolated, *above(np.array(isolated))]
        knots = self.space.cost.lower_curves[i].knots if row.is_feature(i) else ()
        is_bent = knots is None or len(knots) > 0 or row.is_curved(i)
        if (is_bent or i in row.factors) and domain.count(old, low, high) <= _FEW_VALUES:
            return [*cuts, *domain.listing(old, low, high)]
        if is_bent:
            seen = self.space.seen[i].values
            octiles = subsample(seen, 8)
            cuts += [*octiles, *seen[-1:]]
        return cuts

    def _clear_of_edges(self, i: int, pieces: Intervals) -> Intervals:
        """Draw the wide pieces back from the edges of their cells, by the tightening."""
        cells, old = self.row.decision.variables[i].cells, self.old[i]
        cell = np.minimum(cells.locate(pieces.low), len(cells.starts) - 1)
        start = np.fmax(cells.starts[cell], self.low[i])
        end = np.fmin(cells.ends[cell], self.high[i])
        low = np.maximum(pieces.low, start + self.tightening * np.fmax(np.abs(start), abs(old)))
        high = np.minimum(pieces.high, end - self.tightening * np.fmax(np.abs(end), abs(old)))
        is_wide = pieces.low < pieces.high
        low = np.where(is_wide, low, pieces.low)
        high = np.where(is_wide, high, pieces.high)
        return Intervals(low, high).where(~(low > high))  # keeps a missing value

    def _is_convex(self, i: int, pieces: Intervals) -> bool:
        """Whether the variable needs no binaries.

        It must range over one real interval, with linear activities and a convex cost.
        """
        row, domain = self.row, self.row.domains[i]
        if domain.is_discrete or self._is_pointwise(i) or row.is_curved(i):
            return False
        if i in row.arithmetic or any(limit.among[i] for limit in row.limits):
            return False
        for constraint, term in row.terms[i]:
            if constraint.is_product or constraint in row.one_sided or isinstance(term, Moved):
                return False
        curve = self.space.cost.lower_curves[i] if row.is_feature(i) else Slopes()
        has_convex_cost = isinstance(curve, Slopes) and curve.jump == 0
        has_holes = (pieces.low[1:] > above(pieces.high[:-1].astype(domain.feature.storage))).any()
        in_one_cell = np.ptp(row.decision.variables[i].cells.locate(pieces.low)) == 0
        return has_convex_cost and in_one_cell and not has_holes
