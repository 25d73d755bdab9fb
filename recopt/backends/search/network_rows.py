"""The rows of a relaxation as the network kernels read them.

Behind a curved step, a network's input column lies in a band on each piece. Its height within the
band is one more variable, which is free, and one more constraint keeps that within the band's
width.
"""

from typing import Any

import numpy as np

from recopt.backends.search.kernels.relu import layout
from recopt.backends.search.kernels.relu.layout import Row
from recopt.backends.search.kernels.relu.scratch import scratch_for
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import Array, Goals, Moves, Request, Results
from recopt.backends.search.network_curves import Curve, column_curves, cost_curves, term_curves
from recopt.backends.search.relaxation import Relaxation
from recopt.ir.terms import Shape
from recopt.numerics import Ints, common_unit

_MOST_AMOUNTS = 300


class NetworkRows:
    def __init__(self, relaxation: Relaxation) -> None:
        assert relaxation.arrays.networks is not None
        self.relaxation, self.networks = relaxation, relaxation.arrays.networks
        bands, costs = self.networks.bands, list(cost_curves(relaxation))
        self.first = np.append(relaxation.first, relaxation.first[-1] + 2 * np.arange(1, bands + 1))
        self.variables = self._variables()
        self.pieces = self._pieces(costs)
        self.cost_step = self._cost_step()
        curves = [
            *costs,
            *term_curves(relaxation, self.networks.first_limit),
            *self._input_curves(),
        ]
        self.curves, self.entries = self._laid_out(curves)
        self.rest = self.networks.at_rest(relaxation.old)

    def arguments(
        self,
        rows: Ints,
        goals: Goals,
        moves: Moves,
        joint: Joint,
        request: Request,
        _: Any,
        results: Results,
    ) -> tuple[Any, ...]:
        """For `solve_network_rows`, from what the tree kernels would get for these rows."""
        networks, pieces = self.networks, self.pieces[rows]
        pieces["charge"][:, : moves.charges.shape[1]][np.isinf(moves.charges).any(axis=2)] = np.inf
        row = Row(
            terms=networks.terms,
            is_box=networks.space.cost.is_max,
            is_squared=self.relaxation.is_squared,
            cost_step=self.cost_step,
            first_limit=networks.first_limit,
            variables=self.variables.copy(),
            pieces=pieces,
            curves=self.curves,
            entries=self.entries[rows],
            layers=networks.layers,
            weights=networks.weights,
            rest=self.rest[rows],
            constraints=self._constraints(rows, goals, moves, request.tightening),
            clauses=networks.clauses.copy(),
            refused_by=goals.no_good_owners,
            refused=goals.no_goods,
            segments=np.zeros(pieces.shape[1] + 1, layout.SEGMENT),
            totals=np.zeros(networks.totals),
        )
        model, memory = scratch_for(row, networks.units, request.clock)
        return row, goals.first_no_good, model, memory, request, results, joint.best_position

    def _variables(self) -> Array:
        own, variables = (
            self.relaxation.arrays.decision.variables,
            np.zeros(len(self.first) - 1, layout.VARIABLE),
        )
        variables["first_piece"], variables["stop_piece"] = self.first[:-1], self.first[1:]
        variables["is_flat"][: len(own)] = [variable.shape is Shape.FLAT for variable in own]
        variables["is_whole"][: len(own)] = [
            domain.spacing > 0 for domain in self.relaxation.domains
        ]
        return variables

    def _pieces(self, costs: list[Curve]) -> Array:
        relaxation = self.relaxation
        assert relaxation.joint is not None
        pieces = np.zeros((len(relaxation.old), self.first[-1]), layout.PIECE)
        own, heights = np.split(pieces, [relaxation.first[-1]], axis=1)
        for name in ("value", "last", "length"):
            own[name] = np.nan_to_num(relaxation.joint.pieces[name])
        flat = np.flatnonzero(np.repeat(self.variables["is_flat"], np.diff(self.first)))
        own["value"][:, flat] = own["last"][:, flat] = flat
        np.put_along_axis(own["is_origin"], relaxation.moves.origin, True, axis=1)
        for curve in costs:
            own["charge"][:, relaxation.of(curve.variable)] += curve.base
            own["rate"][:, relaxation.of(curve.variable)] += curve.slope
        heights["is_origin"][:, ::2] = True
        heights[["value", "last", "length"]][:, 1::2] = np.finfo(np.float64).tiny, 1.0, 1.0
        return pieces

    def _cost_step(self) -> float:
        """What every cost is a multiple of, as under `L0`; a better action saves at least that."""
        if [term.combine for term in self.networks.space.cost.terms] != ["sum"]:
            return 0.0
        is_whole = np.repeat(self.variables["is_whole"], np.diff(self.first))
        amounts = np.union1d(self.pieces["charge"], self.pieces["rate"])
        if self.pieces["rate"][:, ~is_whole].any() or len(amounts) > _MOST_AMOUNTS:
            return 0.0
        return common_unit(amounts[np.isfinite(amounts) & (amounts > 0)].tolist())

    def _input_curves(self) -> list[Curve]:
        relaxation, networks, curves = self.relaxation, self.networks, []
        variable, constraint = len(relaxation.pieces), networks.terms + len(networks.constraints)
        for network, columns, _ in networks.trunks:
            for i, totals in columns.items():
                for curve, width in column_curves(relaxation, network.inputs[i], totals):
                    curves.append(curve)
                    if width is None:
                        continue
                    length = self.pieces["length"][:, relaxation.of(i)]
                    widest = np.maximum(width.base, width.base + width.slope * length).max(axis=1)
                    rise = np.outer(widest, [0.0, 1.0])
                    curves.append(width._replace(total=constraint, above=False))
                    curves += [
                        Curve(variable, constraint, 0 * rise, -rise),
                        Curve(variable, curve.total, 0 * rise, rise),
                    ]
                    variable, constraint = variable + 1, constraint + 1
        return curves

    def _laid_out(self, curves: list[Curve]) -> tuple[Array, Array]:
        starts = np.cumsum([0, *(curve.base.shape[1] for curve in curves)])
        entries, records = np.empty((len(self.pieces), starts[-1]), layout.ENTRY), []
        for curve, start, stop in zip(curves, starts, starts[1:], strict=False):
            entries["base"][:, start:stop], entries["slope"][:, start:stop] = (
                curve.base,
                curve.slope,
            )
            records.append(
                (curve.variable, curve.total, start - self.first[curve.variable], *curve[4:])
            )
        return np.array(records, layout.CURVE), entries

    def _constraints(self, rows: Ints, goals: Goals, moves: Moves, margin: float) -> Array:
        networks, stated = self.networks, self.relaxation.rhs[rows]
        constraints = np.zeros(
            (len(rows), networks.first_limit + len(moves.most)), layout.CONSTRAINT
        )
        own, constraints["scale"] = constraints[:, : len(networks.constraints)], 1.0
        own["reject_below"], own["scale"] = goals.rhs["reject_below"], goals.rhs["scale"]
        own["accept_from"] = np.where(
            [t.ask is None for t in networks.constraints], -np.inf, goals.rhs["accept_from"]
        )
        own["is_inset"] = (margin > 0) & (stated["reject_below"] < stated["accept_from"])
        own["has_network"] = [constraint.is_relu for constraint in networks.constraints]
        for t, constraint in enumerate(networks.constraints if margin else ()):
            if (
                constraint.network is not None and constraint.is_relu
            ):  # a margin is a share of the way to go
                way = own["reject_below"][:, t] - constraint.sign * constraint.network.raw(
                    self.relaxation.old[rows]
                )
                own["reject_below"][:, t] += margin * np.abs(way)
        constraints["reject_below"][:, networks.first_limit :] = -moves.most
        return constraints
