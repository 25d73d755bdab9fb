"""Each constraint as a linear inequality: on its terms, its trees or its network."""

from functools import partial
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.box import ReachableBox
from recopt.backends.mip.networks import network_score
from recopt.backends.mip.objective import Objective
from recopt.backends.mip.pieces import Enclosure, enclose
from recopt.backends.mip.program import Linear, Ranged, total
from recopt.backends.mip.splits import AffordableSplits
from recopt.backends.mip.trees import TreeLeaves
from recopt.backends.mip.variables import PieceChoice
from recopt.ir.constraints import Constraint
from recopt.ir.terms import Change, Shape, UnivariateTerm
from recopt.models.readers.parsed import is_dyadic
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats, common_unit
from recopt.problem.target.threshold import Threshold
from recopt.tolerances import LATTICE_BITS, LATTICE_SCORE_ERROR, WHOLE_SIDE_NOISE

_INPUT_SAMPLES = 1_025  # of a curved input, on each piece
_MOST_UNITS = 1e9  # the largest coefficient that is made a whole number
_FLOAT32_EXACT = 2**23  # float32 adds whole numbers exactly up to here


class Inequality(NamedTuple):
    """``activity >= rhs``."""

    activity: Ranged
    rhs: float


class Activities:
    """Turns constraints into inequalities. A model that several of them read is encoded once.

    In a relaxation, an inequality holds wherever its constraint may hold. If the `box` has a
    tightening, it holds only where rounding cannot fail the constraint.
    """

    def __init__(self, box: ReachableBox, objective: Objective) -> None:
        self.box = box
        self.objective = objective
        self.row = box.row
        self.program = box.program
        self._trees: dict[int, TreeLeaves] = {}
        self._scores: dict[int, Ranged] = {}

    def inequality(self, constraint: Constraint) -> Inequality:
        if constraint.network is not None:
            return self._of_network(constraint, constraint.network)
        reject_below, accept_from = self.row.rhs[constraint]
        if constraint.forest is not None:
            activity = self.trees(constraint.forest).activity(constraint.sign)
            return Inequality(activity, accept_from if self.box.tightening else reject_below)
        if constraint in self.row.one_sided and not self.box.tightening:
            term = constraint.terms[0]
            if term.variable in self.box.choices:
                return self._of_pieces(term, self.box.choices[term.variable], reject_below)
        return self._of_terms(constraint, reject_below, accept_from)

    def trees(self, forest: Forest) -> TreeLeaves:
        """The columns for a forest's leaves, which are added on first use."""
        if id(forest) not in self._trees:
            splits = AffordableSplits(
                forest,
                old=self.row.features,
                choices=self.box.features,
                least_charges={i: self.objective.least_charges(i) for i in self.box.features},
                cost_cutoff=self.box.cost_cutoff,
                limits=self.row.limits,
            )
            self._trees[id(forest)] = TreeLeaves(self.program, splits)
        return self._trees[id(forest)]

    def enclosure(self, network: Network, i: int, piece: int) -> Enclosure:
        """Enclose the network's curved inputs from feature i, on one of its pieces."""
        choice = self.box.choices[i]
        ends = (choice.pieces.low[piece], choice.pieces.high[piece])
        known = self.row.refinements.enclosures
        key = (i, id(network), ends)
        if key not in known:
            inputs = network.inputs[i]
            known[key] = enclose(inputs, choice.domain, choice.old, ends, None, _INPUT_SAMPLES)
        return known[key]

    def _of_network(self, constraint: Constraint, network: Network) -> Inequality:
        assert constraint.threshold is not None
        if id(network) not in self._scores:
            enclosure = partial(self.enclosure, network)
            self._scores[id(network)] = network_score(
                self.program, network, self.row.features, self.box.features, enclosure
            )
        activity = self._scores[id(network)].times(constraint.sign)
        threshold = self._on_lattice(constraint.threshold, network, activity.value)
        if not self.box.tightening:
            return Inequality(activity, threshold.reject_below)
        size = max(map(abs, activity.value.terms.values()), default=0.0)
        return Inequality(activity, threshold.accept_from + self.box.tightening * size)

    def _on_lattice(self, threshold: Threshold, network: Network, score: Linear) -> Threshold:
        """A sharper threshold, if the model computes only evenly spaced scores, and exactly."""
        numbers = np.array([score.constant, *score.terms.values()]).round(12)
        is_whole = network.is_exact and self.program.is_whole(score)
        if not (is_whole and is_dyadic(numbers, LATTICE_BITS).all()):
            return threshold
        scale = 2**LATTICE_BITS
        divisor = np.gcd.reduce((numbers[1:] * scale).astype(np.int64), initial=0)
        unit = divisor / scale or 1.0
        adds_exactly = np.abs(numbers).sum() * scale < _FLOAT32_EXACT / unit
        if adds_exactly or network.usual_error < LATTICE_SCORE_ERROR:
            return threshold.on_lattice(numbers[0], unit)
        return threshold

    def _of_pieces(
        self, term: UnivariateTerm, choice: PieceChoice, reject_below: float
    ) -> Inequality:
        """A one-sided constraint, as the choice of a piece on which it can hold."""
        fails = np.maximum(*self._at_ends(term, choice)) < reject_below
        return Inequality(choice.ranged(np.where(fails, 0.0, 1.0)), 1.0)

    def _of_terms(
        self, constraint: Constraint, reject_below: float, accept_from: float
    ) -> Inequality:
        parts = [self._of_term(term) for term in constraint.terms]
        activity = total(part.value for part in parts)
        least = sum(part.least for part in parts)
        most = sum(part.most for part in parts)
        is_tightened = bool(self.box.tightening) and constraint.ask is not None

        unit = self._common_unit(activity)
        if not unit:
            rhs = reject_below
            if is_tightened:
                rhs = accept_from + self.box.tightening * (most - least)
            return Inequality(Ranged(activity, least, most), rhs)

        # Solvers go wrong on sums that are whole but for a tolerance, so those are made whole.
        def in_units(amount: float) -> float:
            return (amount - activity.constant) / unit

        noise = WHOLE_SIDE_NOISE * (abs(reject_below) + abs(activity.constant))
        rhs = accept_from if is_tightened else reject_below - noise
        terms = {column: float(round(weight / unit)) for column, weight in activity.terms.items()}
        whole = Ranged(Linear(terms), round(in_units(least)), round(in_units(most)))
        return Inequality(whole, float(np.ceil(in_units(rhs))))

    def _common_unit(self, activity: Linear) -> float:
        """A step of which the activity moves by whole multiples; 0 if there is no useful one."""
        if not self.program.is_whole(activity):
            return 0.0
        unit = common_unit(set(activity.terms.values()))
        if not unit or max(map(abs, activity.terms.values())) > _MOST_UNITS * unit:
            return 0.0
        return unit

    def _of_term(self, term: UnivariateTerm) -> Ranged:
        assert term.shape is not Shape.CURVED  # only a network's inputs are
        choice = self.box.choices.get(term.variable)
        if choice is None:
            fixed = float(self.row.activity(term, self.row.old[[term.variable]])[0])
            return Ranged(Linear(constant=fixed), fixed, fixed)
        activity = choice.ranged(*self._at_ends(term, choice))
        if isinstance(term, Change) and term.by_level is None:
            return activity._replace(value=choice.change * term.factor)  # has less rounding noise
        return activity

    def _at_ends(self, term: UnivariateTerm, choice: PieceChoice) -> tuple[Floats, Floats]:
        """The term's activity at the low and at the high end of each piece."""
        pieces = choice.pieces
        return self.row.activity(term, pieces.low), self.row.activity(term, pieces.high)
