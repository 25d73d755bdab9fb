"""Some rows' problems as piecewise-linear ones, laid out for the kernels.

No action costs less here than it does in truth, and none activities less. Where costs and terms are
straight on every piece, which is the usual case, the two are the same.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.trees import joint, layout
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import Moves
from recopt.backends.search.lines import Spans, line_below
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.backends.search.pieces import (
    Pieces,
    fixed_pieces,
    flat_pieces,
    sampled_pieces,
    sloped_pieces,
)
from recopt.ir.constraints import Constraint, RightHandSide
from recopt.ir.terms import Shape, UnivariateTerm
from recopt.models.readers.parsed import is_dyadic
from recopt.numerics import Bools, Floats, Ints
from recopt.space.costs import CostTerm
from recopt.space.curves import Curve
from recopt.space.domains import Domain, stacked

_KINDS = {"sum": layout.SUM, "max": layout.MAX, "root": layout.ROOT}
_OUT_OF_REACH = 1e200  # stands in for an infinite need
_UNIT = 2.0**-12
_FEW_ROWS = 32  # for more, it pays to cut each variable alone, and once for each old value


class Relaxation:
    """`old`, `low` and `high` are rows by variables. `cuts` are by variable, and `own_cuts` by
    variable and row.

    A lone root is solved as the sum of its squares, which is bounded much better: `is_squared`.
    A flat variable with over `most_cells` cells gets only a sample of them; that is no relaxation.
    """

    def __init__(
        self,
        arrays: DecisionArrays,
        domains: Sequence[Domain],
        reach: tuple[Floats, Floats, Floats],
        cuts: Sequence[Floats],
        own_cuts: Mapping[int, Floats],
        most_cells: int | None = None,
    ) -> None:
        self.arrays, self.domains, (self.old, low, high) = arrays, domains, reach
        decision, terms = arrays.decision, arrays.decision.space.cost.terms
        self.is_squared = [term.combine for term in terms] == ["root"]
        self._spans: dict[int, Spans] = {}
        self._most_cells = most_cells
        can_move: Any = ((low < high) | (np.isnan(self.old) & ~np.isnan(low))).any(axis=0)
        self.pieces = self._cut(can_move, low, high, cuts, own_cuts)
        self.first = np.cumsum([0] + [each.value.shape[1] for each in self.pieces])
        self.value = np.hstack([each.value for each in self.pieces])
        self.cell = np.hstack(
            [p.cell + c for p, c in zip(self.pieces, arrays.first_cell, strict=False)]
        )
        charges = np.zeros((*self.value.shape, len(terms)))
        rates = np.zeros(charges.shape if arrays.is_joint else (0, 0, 0))
        for k, term in enumerate(terms):
            self._charge(term, can_move, charges[..., k], rates[..., k] if rates.size else rates)
        origin = np.column_stack([each.origin for each in self.pieces]) + self.first[:-1]
        charges[np.arange(len(origin))[:, None], origin] = 0.0
        charges[~np.hstack([each.is_open for each in self.pieces])] = np.inf
        for constraint in arrays.filters:
            self._filter(constraint, charges)
        kinds = [layout.SUM] if self.is_squared else [_KINDS[term.combine] for term in terms]
        limits = decision.auxiliary.limits
        among = np.array([limit.among for limit in limits], dtype=bool).reshape(-1, len(domains))
        most = np.array([limit.most for limit in limits], dtype=np.int64)
        self.moves = Moves(np.array(kinds, dtype=np.int64), charges, origin, among, most)
        self.joint = self._joint(rates) if arrays.is_joint else None
        self.rhs = self._rhs()

    def of(self, i: int) -> slice:
        return slice(self.first[i], self.first[i + 1])

    def is_wide(self, row: int, piece: int) -> bool:
        return self.joint is not None and self.joint.pieces["length"][row, piece] > 0

    def values_at(self, rows: Ints, points: Ints, positions: Floats | None) -> Floats:
        """Rows by variables: the values that the kernels' pieces and positions stand for."""
        values = self.value[rows[:, None], points]
        if self.joint is None or positions is None:
            return values
        pieces = self.joint.pieces[rows[:, None], points]
        for i in np.flatnonzero((positions > 0).any(axis=0)).tolist():
            at = np.flatnonzero(positions[:, i] > 0)
            piece, position = pieces[at, i], positions[at, i]
            moved = piece["value"] + (piece["last"] - piece["value"]) / piece["length"] * position
            moved = self.domains[i].project(self.old[rows[at], i], moved)
            moved = np.clip(moved, *np.sort([piece["value"], piece["last"]], axis=0))
            values[at, i] = np.where(position < piece["length"], moved, piece["last"])
        return values

    def _cut(
        self,
        can_move: Bools,
        low: Floats,
        high: Floats,
        cuts: Sequence[Floats],
        own_cuts: Mapping[int, Floats],
    ) -> list[Pieces]:
        variables, old, domains = self.arrays.decision.variables, self.old, self.domains
        fixed, flat = np.flatnonzero(~can_move).tolist(), []
        pieces = dict(
            zip(fixed, fixed_pieces([variables[i] for i in fixed], old[:, fixed]), strict=True)
        )
        for i in np.flatnonzero(can_move).tolist():
            if variables[i].shape is not Shape.FLAT:
                pieces[i] = self._sloped(i, (low[:, i], high[:, i]), cuts[i], own_cuts.get(i))
            elif self._most_cells is None or len(variables[i].cells) <= self._most_cells:
                flat.append(i)
            else:
                given = old[:, [i]], (low[:, [i]], high[:, [i]]), self._most_cells
                pieces[i] = sampled_pieces(variables[i], domains[i], *given)
        for among in [flat] if len(old) <= _FEW_ROWS else [[i] for i in flat]:
            for at, domain in stacked(domains, among):
                own_variables, reach = [variables[i] for i in at], (low[:, at], high[:, at])
                found = flat_pieces(own_variables, domain, old[:, at], reach)
                pieces.update(zip(at.tolist(), found, strict=True))
        return [pieces[i] for i in range(len(variables))]

    def _sloped(
        self, i: int, ends: tuple[Floats, Floats], cuts: Floats, own_cuts: Floats | None
    ) -> Pieces:
        variable, domain = self.arrays.decision.variables[i], self.domains[i]
        pieces = sloped_pieces(variable, domain, self.old[:, i], ends, cuts, own_cuts)
        if (length := pieces.length(domain)).any():
            all_fine = self.arrays.networks is not None and not self.is_squared
            self._spans[i] = Spans.of(pieces, length, own_cuts, domain.spacing > 0, all_fine)
        return pieces

    def _charge(self, term: CostTerm, can_move: Bools, charges: Floats, rates: Floats) -> None:
        """Fill in one term's rows by pieces."""
        power = 2 if term.combine == "root" else 1
        variable = np.repeat(np.arange(len(self.pieces)), np.diff(self.first))
        slopes = term.slopes(variable) if len(self.old) <= _FEW_ROWS else None
        if slopes is not None:
            with np.errstate(over="ignore"):
                charges[:] = slopes(self.old[:, variable], self.value) ** power
        for i in np.flatnonzero(can_move).tolist() if slopes is None else self._spans:
            if i not in term.curves:
                continue
            pieces, spans, curve = self.pieces[i], self._spans.get(i), term.curves[i]
            charge = partial(_charges, curve, power, self.old[:, i])
            distinct = charge(pieces.firsts, pieces.value[pieces.firsts])
            charges[:, self.of(i)] = distinct[pieces.inverse, :, 0]
            if spans is not None:
                is_straight = spans.is_straight_between(curve.knots if power == 1 else None)
                base, slope = line_below(charge, spans, is_straight)
                at = spans.rows[base >= 0], spans.places[base >= 0] + self.first[i]
                charges[at], rates[at] = base[base >= 0], np.maximum(slope[base >= 0], 0.0)

    def _filter(self, constraint: Constraint, charges: Floats) -> None:
        floor = constraint.rhs(self.old, self.domains).reject_below
        if not constraint.terms:
            charges[floor > 0] = np.inf
        for term in constraint.terms:
            activities = term.activity(self.old, self.pieces[term.variable].value)
            charges[:, self.of(term.variable)][activities < floor[:, None]] = np.inf

    def _joint(self, rates: Floats) -> Joint:
        arrays, count = self.arrays, len(self.old)
        pieces = np.zeros(self.value.shape, joint.PIECE)
        pieces["start"], pieces["value"] = np.hstack([p.start for p in self.pieces]), self.value
        pieces["last"] = self.value
        for i, spans in self._spans.items():
            at = spans.rows, spans.places + self.first[i]
            pieces["last"][at], pieces["length"][at] = spans.last, spans.length
        terms = np.zeros(len(arrays.terms), joint.TERM)
        terms["variable"] = [term.variable for term in arrays.terms]
        starts = np.cumsum([0, *np.diff(self.first)[terms["variable"]]])
        terms["offset"] = starts[:-1] - self.first[terms["variable"]]
        base, slope = np.zeros((2, count, starts[-1]))
        for term, start, stop in zip(arrays.terms, starts, starts[1:], strict=False):
            self.tabulate(term, base[:, start:stop], slope[:, start:stop])
        entries = np.empty(base.shape, common.ENTRY)
        entries["base"], entries["slope"] = base, slope
        variables = arrays.variable_records([domain.spacing > 0 for domain in self.domains])
        by_row = pieces, entries, rates, np.zeros(self.old.shape)
        return Joint(variables, terms, arrays.clauses, arrays.definitions, *by_row)

    def tabulate(self, term: UnivariateTerm, base: Floats, slope: Floats) -> None:
        """Fill in, rows by the variable's pieces, lines that the term does not exceed."""
        pieces, spans = self.pieces[term.variable], self._spans.get(term.variable)
        resting = self.old[:, term.variable, None]
        base[:] = term.activity(self.old, np.where(pieces.is_open, pieces.value, resting))
        if spans is not None and term.shape is not Shape.FLAT:
            at, same = (spans.rows, spans.places), slice(None)
            if term.is_same_for_all:
                spans, same = spans.distinct()
            is_straight = spans.is_straight_between(None) | (term.shape is Shape.STRAIGHT)
            line = line_below(lambda r, v: -term.parts(self.old[r], v), spans, is_straight)
            base[at], slope[at] = -line[0][same], -line[1][same]

    def _rhs(self) -> Array:
        arrays = self.arrays
        rhs = np.empty((len(self.old), len(arrays.constraints)), layout.RHS)
        rhs["scale"] = arrays.scales
        for t, constraint in enumerate(arrays.constraints):
            found = constraint.rhs(self.old, self.domains)
            network = None if constraint.is_relu else constraint.network
            if network is not None and network.is_exact and network.usual_error < 1e-9:
                found = self._on_lattice(t, constraint, found)
            for name, values in zip(found._fields, found, strict=True):
                rhs[name][:, t] = np.clip(values - arrays.shifts[t], -_OUT_OF_REACH, _OUT_OF_REACH)
        return rhs

    def _on_lattice(self, t: int, constraint: Constraint, rhs: RightHandSide) -> RightHandSide:
        """A linear model with short weights adds up whole inputs exactly, so a tie is no doubt."""
        assert (
            self.joint is not None
            and constraint.network is not None
            and constraint.threshold is not None
        )
        at_rest = constraint.network.raw(self.old[:, : len(self.arrays.decision.space.schema)])
        is_exact = is_dyadic(at_rest.round(11), 12) & np.isfinite(rhs.nominal)
        first_term = self.arrays.records[t]["first_term"]
        for table, term in zip(constraint.terms, self.joint.terms[first_term:], strict=False):
            span = self.of(table.variable)
            entries = self.joint.entries[
                :, term["offset"] + span.start : term["offset"] + span.stop
            ]
            is_exact &= np.abs(entries["base"]).max(axis=1) < 2.0**20
            for part in (entries["base"], entries["slope"]):
                is_exact &= is_dyadic(part.round(11), 12).all(axis=1)
            is_exact &= self.domains[table.variable].is_discrete | ~entries["slope"].any(axis=1)
        at_rest = constraint.sign * at_rest.round(11)
        first = np.ceil(constraint.threshold.nominal / _UNIT) * _UNIT - at_rest
        edge = first - _UNIT / 1024
        return RightHandSide(*np.where(is_exact, (edge, edge, first), rhs))


def _charges(curve: Curve, power: int, old: Floats, rows: Ints, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return curve(old[rows, None], values)[..., None] ** power
