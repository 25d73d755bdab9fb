"""Some rows' problems as piecewise-linear ones, laid out for the kernels.

No action costs more here than it does in truth, and none has less activity. Where costs and terms
are straight on every piece, which is the usual case, the two problems are the same.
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
from recopt.backends.search.lines import WidePieces, line_below
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.backends.search.pieces import VariablePieces, VariableRanges
from recopt.ir.constraints import Constraint, RightHandSide
from recopt.ir.terms import Shape, UnivariateTerm
from recopt.models.readers.parsed import is_dyadic
from recopt.numerics import Bools, Floats, Ints
from recopt.space.costs import CostTerm
from recopt.space.curves import Curve
from recopt.space.domains import Domain
from recopt.tolerances import LATTICE_BITS, LATTICE_CLEARANCE, LATTICE_SCORE_ERROR

_KINDS = {"sum": layout.SUM, "max": layout.MAX, "root": layout.ROOT}
OUT_OF_REACH = 1e200  # stands in for an infinite right-hand side
_LARGEST_TO_SQUARE = 1e150
_FEW_ROWS = 32  # for more, it pays to charge each variable alone, and once for each old value

# A score is on the lattice if it is a moderate multiple of the unit, apart from our own rounding.
_LATTICE_UNIT = 2.0**-LATTICE_BITS
_LATTICE_DIGITS = 11
_LARGEST_ON_LATTICE = 2.0**20


class Relaxation:
    """The relaxation of some rows, whose variables have been cut into `pieces`.

    Attributes
    ----------
    old
        Rows by variables.
    first
        The pieces of all variables are numbered through. Variable i's start at ``first[i]``.
    value, cell
        Rows by those pieces: the value nearest to the old one, and the cell.
    is_squared
        Whether the cost is a lone root. Then the kernels minimize the sum of the squares, which
        they can bound much better.
    moves, joint, rhs
        The kernels' arrays for all the rows. `joint` is None for trees that must all accept.
    input_bands
        Those that `NetworkRows` has made, by feature and totals. They take many calls of a
        Pipeline's steps, and each tightened question about this relaxation needs them again.
    """

    def __init__(
        self,
        arrays: DecisionArrays,
        domains: Sequence[Domain],
        ranges: VariableRanges,
        pieces: list[VariablePieces],
        own_cuts: Mapping[int, Floats],
    ) -> None:
        self.arrays = arrays
        self.domains = domains
        self.old = ranges.old
        self.pieces = pieces
        self.first = np.cumsum([0] + [each.value.shape[1] for each in pieces])
        self.value = np.hstack([each.value for each in pieces])
        self.cell = np.hstack([each.cell + arrays.first_cell[i] for i, each in enumerate(pieces)])
        cost_terms = arrays.decision.space.cost.terms
        self.is_squared = [term.combine for term in cost_terms] == ["root"]
        self._moving: list[int] = np.flatnonzero(ranges.can_move).tolist()
        self._wide = self._wide_pieces(own_cuts)

        charges = np.zeros((*self.value.shape, len(cost_terms)))
        rates = np.zeros(charges.shape) if arrays.is_joint else None
        for k, term in enumerate(cost_terms):
            self._charge(term, charges[..., k], None if rates is None else rates[..., k])
        self.moves = self._moves(charges)
        self.joint = None if rates is None else self._joint(rates)
        self.rhs = self._rhs()
        self.input_bands: dict[tuple[int, range], list[Any]] = {}

    def of(self, i: int) -> slice:
        """The numbers of variable i's pieces."""
        return slice(self.first[i], self.first[i + 1])

    def is_wide(self, row: int, piece: int) -> bool:
        """Whether a piece has more than one value."""
        return self.joint is not None and self.joint.pieces["length"][row, piece] > 0

    def in_kernel_units(self, cost: Any) -> Any:
        """A cost as the kernels count it: its square if the relaxation `is_squared`."""
        if self.is_squared:
            return np.minimum(cost, _LARGEST_TO_SQUARE) ** 2
        return cost

    def values_at(self, rows: Ints, points: Ints, offsets: Floats | None) -> Floats:
        """The values that pieces, and offsets along them, stand for. All are rows by variables."""
        values = self.value[rows[:, None], points]
        if self.joint is None or offsets is None:
            return values
        pieces = self.joint.pieces[rows[:, None], points]
        for i in np.flatnonzero((offsets > 0).any(axis=0)).tolist():
            inside = np.flatnonzero(offsets[:, i] > 0)
            piece, offset = pieces[inside, i], offsets[inside, i]
            near, far, length = piece["value"], piece["last"], piece["length"]
            moved = near + (far - near) / length * offset
            moved = self.domains[i].project(self.old[rows[inside], i], moved)
            moved = np.clip(moved, np.minimum(near, far), np.maximum(near, far))
            values[inside, i] = np.where(offset < length, moved, far)
        return values

    def tabulate(self, term: UnivariateTerm, base: Floats, slope: Floats) -> None:
        """Write to `base` and `slope`, rows by its variable's pieces, lines above a term."""
        pieces = self.pieces[term.variable]
        resting = self.old[:, term.variable, None]
        base[:] = term.activity(self.old, np.where(pieces.is_open, pieces.value, resting))
        wide = self._wide.get(term.variable)
        if wide is None or term.shape is Shape.FLAT:
            return

        def negated(rows: Ints, values: Floats) -> Floats:
            return -term.parts(self.old[rows], values)

        distinct, inverse = wide.distinct() if term.is_same_for_all else (wide, slice(None))
        is_straight = distinct.is_straight_between(None) | (term.shape is Shape.STRAIGHT)
        negated_base, negated_slope = line_below(negated, distinct, is_straight)
        base[wide.rows, wide.places] = -negated_base[inverse]
        slope[wide.rows, wide.places] = -negated_slope[inverse]

    def _wide_pieces(self, own_cuts: Mapping[int, Floats]) -> dict[int, WidePieces]:
        """By variable, for those that have any."""
        are_all_fine = self.arrays.networks is not None and not self.is_squared
        found = {}
        for i in self._moving:
            if self.arrays.decision.variables[i].shape is Shape.FLAT:
                continue
            pieces, domain = self.pieces[i], self.domains[i]
            length = pieces.length(domain)
            if length.any():
                is_whole = domain.spacing > 0
                found[i] = WidePieces.of(pieces, length, own_cuts.get(i), is_whole, are_all_fine)
        return found

    def _charge(self, term: CostTerm, charges: Floats, rates: Floats | None) -> None:
        """Write to `charges` and `rates`, rows by pieces, lines below one cost term's curves."""
        power = 2 if term.combine == "root" else 1
        variable_of_piece = np.repeat(np.arange(len(self.pieces)), np.diff(self.first))
        slopes = term.slopes(variable_of_piece) if len(self.old) <= _FEW_ROWS else None
        if slopes is None:
            one_by_one = self._moving
        else:  # one call serves every piece of a single value
            with np.errstate(over="ignore"):
                charges[:] = slopes(self.old[:, variable_of_piece], self.value) ** power
            one_by_one = list(self._wide)

        for i in one_by_one:
            if i not in term.curves:
                continue
            pieces, curve = self.pieces[i], term.curves[i]
            charge = partial(_charges, curve, power, self.old[:, i])
            distinct = charge(pieces.distinct_rows, pieces.value[pieces.distinct_rows])
            charges[:, self.of(i)] = distinct[pieces.inverse, :, 0]
            wide = self._wide.get(i)
            if wide is None or rates is None:
                continue
            knots = curve.knots if power == 1 else None
            base, slope = line_below(charge, wide, wide.is_straight_between(knots))
            # Where a line starts below 0, the charge of the piece's nearest value is kept instead.
            is_usable = base >= 0
            usable = wide.rows[is_usable], wide.places[is_usable] + self.first[i]
            charges[usable] = base[is_usable]
            rates[usable] = np.maximum(slope[is_usable], 0.0)

    def _moves(self, charges: Floats) -> Moves:
        """Complete `charges`: staying is free, and a piece that is not allowed costs inf."""
        decision = self.arrays.decision
        origin = np.column_stack([each.origin for each in self.pieces]) + self.first[:-1]
        charges[np.arange(len(origin))[:, None], origin] = 0.0
        charges[~np.hstack([each.is_open for each in self.pieces])] = np.inf
        for constraint in self.arrays.filters:
            self._close_failing_pieces(constraint, charges)
        kinds = [_KINDS[term.combine] for term in decision.space.cost.terms]
        if self.is_squared:
            kinds = [layout.SUM]
        limits = decision.auxiliary.limits
        among = np.array([limit.among for limit in limits], dtype=bool)
        return Moves(
            kinds=np.array(kinds, dtype=np.int64),
            charges=charges,
            origin=origin,
            among=among.reshape(-1, len(self.domains)),
            most=np.array([limit.most for limit in limits], dtype=np.int64),
        )

    def _close_failing_pieces(self, constraint: Constraint, charges: Floats) -> None:
        """For a constraint that reads at most one variable."""
        needed = constraint.rhs(self.old, self.domains).reject_below
        if not constraint.terms:
            charges[needed > 0] = np.inf
        for term in constraint.terms:
            activities = term.activity(self.old, self.pieces[term.variable].value)
            charges[:, self.of(term.variable)][activities < needed[:, None]] = np.inf

    def _joint(self, rates: Floats) -> Joint:
        arrays = self.arrays
        pieces = np.zeros(self.value.shape, joint.PIECE)
        pieces["start"] = np.hstack([each.start for each in self.pieces])
        pieces["value"] = self.value
        pieces["last"] = self.value
        for i, wide in self._wide.items():
            places = wide.rows, wide.places + self.first[i]
            pieces["last"][places] = wide.last
            pieces["length"][places] = wide.length

        # Each term has an entry for every piece of its variable, and the terms lie end to end.
        terms = np.zeros(len(arrays.terms), joint.TERM)
        terms["variable"] = [term.variable for term in arrays.terms]
        first_entry = np.cumsum([0, *np.diff(self.first)[terms["variable"]]])
        terms["offset"] = first_entry[:-1] - self.first[terms["variable"]]
        base, slope = np.zeros((2, len(self.old), first_entry[-1]))
        for k, term in enumerate(arrays.terms):
            own = slice(first_entry[k], first_entry[k + 1])
            self.tabulate(term, base[:, own], slope[:, own])
        entries = np.empty(base.shape, common.ENTRY)
        entries["base"] = base
        entries["slope"] = slope
        return Joint(
            variables=arrays.variable_records([domain.spacing > 0 for domain in self.domains]),
            terms=terms,
            clauses=arrays.clauses,
            definitions=arrays.definitions,
            pieces=pieces,
            entries=entries,
            rates=rates,
            best_position=np.zeros(self.old.shape),
        )

    def _rhs(self) -> Array:
        """The right-hand sides, rows by constraints."""
        arrays = self.arrays
        rhs = np.empty((len(self.old), len(arrays.constraints)), layout.RHS)
        rhs["scale"] = arrays.scales
        for t, constraint in enumerate(arrays.constraints):
            stated = constraint.rhs(self.old, self.domains)
            linear = None if constraint.is_relu else constraint.network
            if linear is not None and linear.is_exact and linear.usual_error < LATTICE_SCORE_ERROR:
                stated = self._without_doubt_on_lattice(t, stated)
            for name, values in stated._asdict().items():
                rhs[name][:, t] = np.clip(values - arrays.shifts[t], -OUT_OF_REACH, OUT_OF_REACH)
        return rhs

    def _without_doubt_on_lattice(self, t: int, rhs: RightHandSide) -> RightHandSide:
        """Sharpen the right-hand side of a linear model, for rows whose scores are on a lattice.

        A model with short weights adds up whole inputs exactly, so a score at the threshold is in
        no doubt.
        """
        constraint = self.arrays.constraints[t]
        assert constraint.network is not None and constraint.threshold is not None
        features = self.old[:, : len(self.arrays.decision.space.schema)]
        at_rest = constraint.network.raw(features)
        is_exact = _is_on_lattice(at_rest) & np.isfinite(rhs.nominal) & self._moves_on_lattice(t)
        first_passing = np.ceil(constraint.threshold.nominal / _LATTICE_UNIT) * _LATTICE_UNIT
        needed = first_passing - constraint.sign * at_rest.round(_LATTICE_DIGITS)
        just_below = needed - _LATTICE_UNIT * LATTICE_CLEARANCE  # the kernels' own sums may round
        return RightHandSide(
            reject_below=np.where(is_exact, just_below, rhs.reject_below),
            accept_from=np.where(is_exact, just_below, rhs.accept_from),
            nominal=np.where(is_exact, needed, rhs.nominal),
        )

    def _moves_on_lattice(self, t: int) -> Bools:
        """By row, whether each term of constraint t takes only values on the lattice."""
        assert self.joint is not None
        record = self.arrays.records[t]
        is_exact = np.ones(len(self.old), dtype=bool)
        for term in self.joint.terms[record["first_term"] : record["stop_term"]]:
            i, offset = term["variable"], term["offset"]
            entries = self.joint.entries[:, offset + self.first[i] : offset + self.first[i + 1]]
            base, slope = entries["base"], entries["slope"]
            is_exact &= np.abs(base).max(axis=1) < _LARGEST_ON_LATTICE
            is_exact &= _is_on_lattice(base).all(axis=1) & _is_on_lattice(slope).all(axis=1)
            if not self.domains[i].is_discrete:
                is_exact &= ~slope.any(axis=1)
        return is_exact


def _is_on_lattice(values: Floats) -> Bools:
    return is_dyadic(values.round(_LATTICE_DIGITS), LATTICE_BITS)


def _charges(curve: Curve, power: int, old: Floats, rows: Ints, values: Floats) -> Floats:
    """A curve's charges as `MonotoneParts`, of which there is just one."""
    with np.errstate(over="ignore"):
        return curve(old[rows, None], values)[..., None] ** power
