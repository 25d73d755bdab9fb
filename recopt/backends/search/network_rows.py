"""The rows of a relaxation as the network kernels read them.

Behind a curved step, such as a logarithm, a network's input lies in a *band* on each piece. Its
height within the band is one more variable, which costs nothing, and one more constraint keeps
that height within the band's width. Such a variable has two pieces: 0, and all above 0 up to 1.
"""

from typing import Any

import numpy as np

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.common import Array, Request, Results
from recopt.backends.search.kernels.relu import layout
from recopt.backends.search.kernels.relu.layout import NetworkRow
from recopt.backends.search.kernels.relu.scratch import scratch_for
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import Goals, Moves
from recopt.backends.search.network_curves import (
    TabulatedCurve,
    cost_curves,
    input_bands,
    limit_curves,
    straight_input_curves,
    term_curves,
)
from recopt.backends.search.pack_networks import as_record
from recopt.backends.search.relaxation import Relaxation
from recopt.ir.terms import Shape
from recopt.numerics import Ints, common_unit

_MOST_DISTINCT_CHARGES = 300  # among which a common step is looked for


class NetworkRows:
    """Arrays for all rows of a relaxation, from which `arguments` takes those of a block.

    The pieces of variable i are ``first[i]:first[i + 1]``. The bands' variables come last.
    """

    def __init__(self, relaxation: Relaxation) -> None:
        assert relaxation.arrays.networks is not None
        self.relaxation = relaxation
        self.networks = networks = relaxation.arrays.networks
        band_stops = relaxation.first[-1] + 2 * np.arange(1, networks.band_count + 1)
        self.first = np.append(relaxation.first, band_stops)
        self.variables = self._variables()
        costs = list(cost_curves(relaxation))
        self.pieces = self._pieces(costs)
        self.cost_step = self._cost_step()
        curves = [
            *costs,
            *term_curves(relaxation, networks.term_count),
            *limit_curves(relaxation, networks.term_count + networks.first_limit),
            *self._input_curves(),
        ]
        self.curves, self.entries = self._pack(curves)
        self.constants = networks.constants(relaxation.old)

    def arguments(
        self,
        rows: Ints,
        goals: Goals,
        moves: Moves,
        joint: Joint,
        request: Request,
        results: Results,
    ) -> tuple[Any, ...]:
        """The arguments of `solve_network_rows`, from those of the tree kernels for these rows."""
        networks = self.networks
        pieces = self.pieces[rows]
        is_closed = np.isinf(moves.charges).any(axis=2)  # has no entries for the bands' pieces
        pieces["charge"][:, : is_closed.shape[1]][is_closed] = np.inf
        block = NetworkRow(
            term_count=networks.term_count,
            is_max=networks.space.cost.is_max,
            is_squared=self.relaxation.is_squared,
            cost_step=self.cost_step,
            first_limit=networks.first_limit,
            variables=self.variables.copy(),  # each block's thread writes to its own
            pieces=pieces,
            curves=self.curves,
            entries=self.entries[rows],
            layers=networks.layers,
            weights=networks.weights,
            constants=self.constants[rows],
            constraints=self._constraints(rows, goals, moves, request.tightening),
            clauses=networks.clauses.copy(),
            no_good_owners=goals.no_good_owners,
            no_goods=goals.no_goods,
            segments=np.zeros(pieces.shape[1] + 1, layout.SEGMENT),
            totals=np.zeros(networks.total_count),
        )
        lp, scratch = scratch_for(block, networks.unit_count, request.clock)
        return block, goals.first_no_good, lp, scratch, request, results, joint.best_position

    def _variables(self) -> Array:
        variables = np.zeros(len(self.first) - 1, layout.VARIABLE)
        variables["first_piece"] = self.first[:-1]
        variables["stop_piece"] = self.first[1:]
        of_decision = self.relaxation.arrays.decision.variables
        without_bands = variables[: len(of_decision)]
        without_bands["is_flat"] = [variable.shape is Shape.FLAT for variable in of_decision]
        without_bands["is_whole"] = [domain.spacing > 0 for domain in self.relaxation.domains]
        return variables

    def _pieces(self, costs: list[TabulatedCurve]) -> Array:
        """Rows by pieces."""
        relaxation = self.relaxation
        assert relaxation.joint is not None
        pieces = np.zeros((len(relaxation.old), self.first[-1]), layout.PIECE)
        of_decision, of_bands = np.split(pieces, [relaxation.first[-1]], axis=1)

        for name in ("value", "last", "length"):
            of_decision[name] = np.nan_to_num(relaxation.joint.pieces[name])
        flat = np.flatnonzero(np.repeat(self.variables["is_flat"], np.diff(self.first)))
        of_decision["value"][:, flat] = flat  # a flat piece's index stands for its value
        of_decision["last"][:, flat] = flat
        np.put_along_axis(of_decision["is_origin"], relaxation.moves.origin, True, axis=1)
        for curve in costs:
            of_decision["charge"][:, relaxation.of(curve.variable)] += curve.base
            of_decision["rate"][:, relaxation.of(curve.variable)] += curve.slope

        at_zero, above_zero = of_bands[:, ::2], of_bands[:, 1::2]
        at_zero["is_origin"] = True
        above_zero["value"] = np.finfo(np.float64).tiny
        above_zero["last"] = 1.0
        above_zero["length"] = 1.0
        return pieces

    def _cost_step(self) -> float:
        """What every cost is a multiple of, as under `L0`, or 0. Any saving is at least that."""
        if [term.combine for term in self.networks.space.cost.terms] != ["sum"]:
            return 0.0
        is_whole = np.repeat(self.variables["is_whole"], np.diff(self.first))
        charges_for_reals = self.pieces["rate"][:, ~is_whole].any()
        amounts = np.union1d(self.pieces["charge"], self.pieces["rate"])
        if charges_for_reals or len(amounts) > _MOST_DISTINCT_CHARGES:
            return 0.0
        return common_unit(amounts[np.isfinite(amounts) & (amounts > 0)].tolist())

    def _input_curves(self) -> list[TabulatedCurve]:
        curves: list[TabulatedCurve] = []
        band = 0
        for model in self.networks.models:
            for i, totals in model.inputs.items():
                inputs = model.network.inputs[i]
                if not inputs.curved.any():
                    curves += straight_input_curves(self.relaxation, inputs, totals)
                    continue
                known = self.relaxation.input_bands
                if (i, totals) not in known:
                    known[i, totals] = list(input_bands(self.relaxation, inputs, totals))
                for lower_edge, width in known[i, totals]:
                    curves += self._band_curves(band, lower_edge, width)
                    band += 1
        return curves

    def _band_curves(
        self, band: int, lower_edge: TabulatedCurve, width: TabulatedCurve
    ) -> list[TabulatedCurve]:
        """The curves for ``input = lower_edge + height`` and ``width - height >= 0``."""
        networks = self.networks
        height_variable = len(self.relaxation.pieces) + band
        constraint_total = networks.term_count + len(networks.constraints) + band
        length = self.pieces["length"][:, self.relaxation.of(width.variable)]
        widest = np.maximum(width.base, width.base + width.slope * length).max(axis=1)
        height_slope = np.outer(widest, [0.0, 1.0])  # on the height's two pieces
        height_base = np.zeros(height_slope.shape)
        return [
            lower_edge,
            width._replace(total=constraint_total, needs_lower_envelope=False),
            TabulatedCurve(height_variable, constraint_total, height_base, -height_slope),
            TabulatedCurve(height_variable, lower_edge.total, height_base, height_slope),
        ]

    def _pack(self, curves: list[TabulatedCurve]) -> tuple[Array, Array]:
        """The CURVE records, and the entries of all curves side by side for each row."""
        starts = np.cumsum([0, *(curve.base.shape[1] for curve in curves)])
        entries = np.empty((len(self.pieces), starts[-1]), common.ENTRY)
        records = []
        for curve, start, stop in zip(curves, starts[:-1], starts[1:], strict=True):
            entries["base"][:, start:stop] = curve.base
            entries["slope"][:, start:stop] = curve.slope
            offset = start - self.first[curve.variable]
            records.append(as_record(layout.CURVE, {**curve._asdict(), "offset": offset}))
        return np.array(records, layout.CURVE), entries

    def _constraints(self, rows: Ints, goals: Goals, moves: Moves, tightening: float) -> Array:
        """Rows by constraints: the decision's own, then the bands', then the limits on changes."""
        networks = self.networks
        constraints = np.zeros(
            (len(rows), networks.first_limit + len(moves.most)), layout.CONSTRAINT
        )
        constraints["scale"] = 1.0
        constraints["reject_below"][:, networks.first_limit :] = -moves.most

        own = constraints[:, : len(networks.constraints)]
        own["reject_below"] = goals.rhs["reject_below"]
        own["scale"] = goals.rhs["scale"]
        is_never_in_doubt = [constraint.ask is None for constraint in networks.constraints]
        own["accept_from"] = np.where(is_never_in_doubt, -np.inf, goals.rhs["accept_from"])
        own["has_network"] = [constraint.is_relu for constraint in networks.constraints]
        if tightening > 0:
            self._tighten(own, rows, tightening)
        return constraints

    def _tighten(self, constraints: Array, rows: Ints, tightening: float) -> None:
        """Allow no tolerance where rounding may decide, and ask more of the networks.

        A network must pass by that share of the old row's distance to its threshold.
        """
        stated = self.relaxation.rhs[rows]
        constraints["is_tightened"] = stated["reject_below"] < stated["accept_from"]
        for t, constraint in enumerate(self.networks.constraints):
            if constraint.network is not None and constraint.is_relu:
                old_activity = constraint.sign * constraint.network.raw(self.relaxation.old[rows])
                distance = np.abs(constraints["reject_below"][:, t] - old_activity)
                constraints["reject_below"][:, t] += tightening * distance
