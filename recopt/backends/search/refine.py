"""What rows learn between rounds: where to cut their pieces finer, and which points to exclude."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from recopt.backends.no_good import NoGood
from recopt.backends.search.relaxation import Relaxation
from recopt.ir.decision import Decision
from recopt.ir.terms import Shape
from recopt.numerics import Floats, Ints, above
from recopt.space.curves import Slopes
from recopt.space.reach import reach
from recopt.tolerances import NARROWEST_SEARCH_PIECE

# As shares of a piece's width: cuts spread over all of it, and cuts on both sides of the optimum.
_EVEN_SHARES = np.arange(9) / 8
_NEAR_SHARES = np.outer([-1, 1], 8.0 ** -np.arange(2, 4)).ravel()
_KNOTS_A_SIDE = 24
_LEVELS = 17  # of a maximum, evenly spread from the bound to the best cost
_OPEN_WIDTH = 1e6  # a piece that is this many times wider than its value runs to an open bound
_POWERS_OF_TEN = np.outer([-1, 1], 10.0 ** np.arange(31)).ravel()

# One row's no-goods, by their constraint's index in `DecisionArrays.constraints`.
RowNoGoods: TypeAlias = dict[int, list[NoGood]]


@dataclass
class SearchRefinements:
    """By the row's position: its own `cuts` on each variable, and its `no_goods`."""

    cuts: dict[int, dict[int, Floats]] = field(default_factory=dict)
    no_goods: dict[int, RowNoGoods] = field(default_factory=dict)

    def add_cuts(self, position: int, cuts: dict[int, Floats]) -> bool:
        """Add some cuts, by variable, for one row. Returns whether any is new."""
        known = self.cuts.setdefault(position, {})
        is_any_new = False
        for i, more in cuts.items():
            before = known.get(i, np.empty(0))
            known[i] = np.union1d(before, more)
            is_any_new |= len(known[i]) > len(before)
        return is_any_new

    def cuts_by_variable(self, positions: Ints) -> dict[int, Floats]:
        """For each variable that any of these rows has cut: rows by cuts, padded with inf."""
        by_row = [self.cuts.get(position, {}) for position in positions.tolist()]
        padded = {}
        for i in {i for cuts in by_row for i in cuts}:
            lines = [cuts.get(i, ()) for cuts in by_row]
            padded[i] = np.full((len(lines), max(map(len, lines))), np.inf)
            for k, line in enumerate(lines):
                padded[i][k, : len(line)] = line
        return padded


def finer_cuts(relaxation: Relaxation, row: int, pieces: Ints, values: Floats) -> dict[int, Floats]:
    """By variable, cuts in the optimum's piece if the cost or a term is bent there.

    `pieces` and `values` are the optimum of one `row` of the relaxation.
    """
    joint = relaxation.joint
    if joint is None:
        return {}
    cuts = {}
    for i in np.flatnonzero(joint.pieces["length"][row, pieces]).tolist():
        piece = joint.pieces[row, pieces[i]]
        low, high = sorted((piece["value"], piece["last"]))
        knots, is_cost_curved = _bends_of_cost(relaxation, i, low, high)
        is_curved = is_cost_curved or _has_curved_term(relaxation, row, i, low, high)
        is_narrow = high - low <= NARROWEST_SEARCH_PIECE * abs(values[i])
        if is_narrow or not (is_curved or len(knots)):
            continue
        nearest = int(np.searchsorted(knots, values[i]))
        found = [
            np.array([low, above(high)]),
            knots[max(nearest - _KNOTS_A_SIDE, 0) : nearest + _KNOTS_A_SIDE],
        ]
        if is_curved or len(knots) > _KNOTS_A_SIDE:
            found.append(low + (high - low) * _EVEN_SHARES)
            found.append(values[i] + (high - low) * _NEAR_SHARES)
        if high - low > _OPEN_WIDTH * (abs(piece["value"]) + 1):
            found.append(piece["value"] + _POWERS_OF_TEN)
        candidates = np.concatenate(found)
        cuts[i] = candidates[(low <= candidates) & (candidates <= above(high))]
    return cuts


def level_cuts(
    decision: Decision, rows: Floats, lowest: Floats, highest: Floats
) -> list[dict[int, Floats]]:
    """For each row, by variable: cuts where a bent charge is between `lowest` and `highest`.

    This is for a cost that is one maximum. Its optimum takes every useful variable to the same
    level, so cutting only those that one optimum moved leaves the others as cheap as before.
    """
    space = decision.space
    [term] = space.cost.terms
    highest = np.where(np.isfinite(highest), np.maximum(highest, lowest), lowest)
    levels = np.linspace(lowest, highest, _LEVELS, axis=1)
    ends = reach(space, np.repeat(rows, _LEVELS, axis=0), levels.ravel())
    low, high = (each.reshape(len(rows), _LEVELS, -1) for each in ends)
    found: list[dict[int, Floats]] = [{} for _ in rows]
    for i, curve in term.curves.items():
        is_flat = decision.variables[i].shape is Shape.FLAT
        if is_flat or isinstance(curve, Slopes) or not space.movable[i]:
            continue
        for k, cuts in enumerate(found):
            sides = [_cuts_along(edges, curve.knots) for edges in (low[k, :, i], high[k, :, i])]
            cuts[i] = np.concatenate(sides)
    return found


def _cuts_along(edges: Floats, knots: Floats | None) -> Floats:
    """The knots from the first of some edges to the last, if those are few; else the edges."""
    edges = edges[np.isfinite(edges)]
    if knots is None or len(edges) == 0:
        return edges
    first, stop = np.searchsorted(knots, [edges.min(), edges.max()])
    around = knots[max(first - 1, 0) : stop + 1]
    return around if len(around) <= _KNOTS_A_SIDE else edges


def _bends_of_cost(relaxation: Relaxation, i: int, low: float, high: float) -> tuple[Floats, bool]:
    """The knots of variable i's charges inside a piece, and whether one is curved between them."""
    arrays = relaxation.arrays
    inner_knots = [np.empty(0)]
    is_curved = False
    for term in arrays.decision.space.cost.terms:
        if i not in term.curves:
            continue
        # The charges of a root are squared. Only the network kernels take squares as they are.
        if term.combine == "root" and arrays.networks is None:
            is_curved = True
            continue
        knots = term.curves[i].knots
        if knots is None:
            is_curved = True
        else:
            inner_knots.append(knots[(low < knots) & (knots < high)])
    return np.unique(np.concatenate(inner_knots)), is_curved


def _has_curved_term(relaxation: Relaxation, row: int, i: int, low: float, high: float) -> bool:
    """Whether a curved term of variable i changes along a piece.

    A vote is constant beside its step. Cuts there would gain nothing, and would leave pieces too
    short to keep an action clear of the step.
    """
    arrays = relaxation.arrays
    if arrays.is_factor[i]:
        return True
    if arrays.decision.variables[i].shape is not Shape.CURVED:
        return False
    if arrays.networks is not None:  # a network's curved inputs are not among the terms
        return True
    ends, old = np.array([[low, high]]), relaxation.old[[row]]
    curved = (term for term in arrays.terms if term.variable == i and term.shape is Shape.CURVED)
    return any(np.ptp(term.parts(old, ends), axis=1).any() for term in curved)


def isolating_cuts(values: Floats, variables: list[int]) -> dict[int, Floats]:
    """Cuts that give each of these variables' values a piece of its own."""
    return {
        i: np.array([values[i], above(values[i])]) for i in variables if not np.isnan(values[i])
    }
