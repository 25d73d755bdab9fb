"""Each constraint as a linear inequality: on its terms, its trees or its network."""

from functools import partial
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.box import Box
from recopt.backends.mip.networks import network_score
from recopt.backends.mip.objective import Objective
from recopt.backends.mip.pieces import Enclosure, enclose
from recopt.backends.mip.program import Linear, Ranged, total
from recopt.backends.mip.trees import TreeLeaves
from recopt.ir.constraints import Constraint
from recopt.ir.terms import Change, Shape, UnivariateTerm
from recopt.models.readers.parsed import is_dyadic
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import common_unit

_INPUT_SAMPLES = 1_025
_MOST_UNITS = 1e9
_UNIT_NOISE = 1e-12


class Inequality(NamedTuple):
    activity: Ranged
    need: float


class Activities:
    """A model that several constraints read is encoded once.

    Without a gap in the `box`, an inequality holds wherever its constraint may. With one, it
    holds only where rounding cannot fail the constraint.
    """

    def __init__(self, box: Box, objective: Objective) -> None:
        self.box, self.objective, self.row, self.program = box, objective, box.row, box.program
        self._trees: dict[int, TreeLeaves] = {}
        self._scores: dict[int, Ranged] = {}

    def inequality(self, constraint: Constraint) -> Inequality:
        if constraint.network is not None:
            return self._of_network(constraint, constraint.network)
        reject_below, accept_from = self.row.rhs[constraint]
        if constraint.forest is not None:
            return Inequality(
                self.trees(constraint.forest).activity(constraint.sign),
                accept_from if self.box.gap else reject_below,
            )
        choice = (
            self.box.choices.get(constraint.terms[0].variable)
            if constraint in self.row.turning
            else None
        )
        if choice is not None and not self.box.gap:
            ends = (
                self.row.activity(constraint.terms[0], end)
                for end in (choice.pieces.low, choice.pieces.high)
            )
            return Inequality(
                choice.ranged(np.where(np.maximum(*ends) < reject_below, 0.0, 1.0)), 1.0
            )
        return self._of_terms(constraint, reject_below, accept_from)

    def trees(self, forest: Forest) -> TreeLeaves:
        if id(forest) not in self._trees:
            box, row = self.box, self.row
            floors = {i: self.objective.summed_floor(i) for i in box.features}
            self._trees[id(forest)] = TreeLeaves(
                self.program,
                forest,
                row.features,
                box.features,
                floors,
                box.cost_cutoff,
                row.limits,
            )
        return self._trees[id(forest)]

    def enclosure(self, network: Network, i: int, p: int) -> Enclosure:
        """Enclose a network's curved input columns on one piece."""
        choice, known = self.box.choices[i], self.row.refinements.enclosures
        piece = (choice.pieces.low[p], choice.pieces.high[p])
        if (key := (i, id(network), piece)) not in known:
            inputs = network.inputs[i]
            known[key] = enclose(inputs, choice.domain, choice.old, piece, None, _INPUT_SAMPLES)
        return known[key]

    def _of_network(self, constraint: Constraint, network: Network) -> Inequality:
        program, box, threshold = self.program, self.box, constraint.threshold
        assert threshold is not None
        if id(network) not in self._scores:
            self._scores[id(network)] = network_score(
                program, network, self.row.features, box.features, partial(self.enclosure, network)
            )
        activity = self._scores[id(network)].times(constraint.sign)
        numbers = np.array([activity.value.constant, *activity.value.terms.values()]).round(12)
        if network.is_exact and program.is_whole(activity.value) and is_dyadic(numbers, 12).all():
            unit = np.gcd.reduce((numbers[1:] * 2**12).astype(np.int64), initial=0) / 2**12
            if np.abs(numbers).sum() * 2**12 < 2**23 / (unit or 1) or network.usual_error < 1e-9:
                threshold = threshold.on_lattice(numbers[0], unit or 1.0)
        size = max(map(abs, activity.value.terms.values()), default=0.0)
        return Inequality(
            activity, threshold.accept_from + box.gap * size if box.gap else threshold.reject_below
        )

    def _of_terms(
        self, constraint: Constraint, reject_below: float, accept_from: float
    ) -> Inequality:
        """Solvers go wrong on sums that are whole but for a tolerance, so those are made whole."""
        values, lows, highs = zip(
            *map(self._of_term, constraint.terms), (Linear(), 0, 0), strict=True
        )
        activity, least, most = total(values), sum(lows), sum(highs)
        is_tight = bool(self.box.gap) and constraint.ask is not None
        unit = common_unit(set(activity.terms.values())) if self.program.is_whole(activity) else 0.0
        if not unit or max(map(abs, activity.terms.values())) > _MOST_UNITS * unit:
            need = accept_from + self.box.gap * (most - least) if is_tight else reject_below
            return Inequality(Ranged(activity, least, most), need)
        whole = Linear({v: float(round(c / unit)) for v, c in activity.terms.items()})
        noise = _UNIT_NOISE * (abs(reject_below) + abs(activity.constant))
        least, most, need = (
            (each - activity.constant) / unit
            for each in (least, most, accept_from if is_tight else reject_below - noise)
        )
        return Inequality(Ranged(whole, round(least), round(most)), float(np.ceil(need)))

    def _of_term(self, term: UnivariateTerm) -> Ranged:
        assert term.shape is not Shape.CURVED  # only a network's inputs are
        if (choice := self.box.choices.get(term.variable)) is None:
            at_rest = float(self.row.activity(term, self.row.old[[term.variable]])[0])
            return Ranged(Linear(constant=at_rest), at_rest, at_rest)
        activity = choice.ranged(
            *(self.row.activity(term, end) for end in (choice.pieces.low, choice.pieces.high))
        )
        if isinstance(term, Change) and term.by_level is None:
            return activity._replace(value=choice.change * term.factor)
        return activity
