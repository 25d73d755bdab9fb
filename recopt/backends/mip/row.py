"""A decision as it stands for one row, and the refinements that the rounds have made to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.pieces import Enclosure
from recopt.backends.no_good import NoGood
from recopt.ir.constraints import Conjunction, Constraint, Disjunction, Formula, constraints_in
from recopt.ir.decision import Decision
from recopt.ir.terms import Change, UnivariateTerm
from recopt.numerics import LARGEST_VALUE, Bools, Floats, above, common_unit, last_where
from recopt.space.reach import reach

_TRUE = Conjunction(())
_FALSE = Disjunction(())


class DerivedValue(NamedTuple):
    """Where its `operands` have these values, the derived feature `variable` is `result`."""

    variable: int
    operands: dict[int, float]
    result: float


@dataclass
class Refinements:
    """What each round hands to the next.

    Attributes
    ----------
    cuts
        By variable, more values at which a piece starts.
    no_goods, derived_values
        What is known about single points.
    enclosures
        A cache of the curves' enclosures, by variable, curve and piece.
    """

    cuts: dict[int, set[float]] = field(default_factory=dict)
    no_goods: list[NoGood] = field(default_factory=list)
    derived_values: list[DerivedValue] = field(default_factory=list)
    enclosures: dict[tuple[object, ...], Enclosure] = field(default_factory=dict)

    def cut(self, variable: int, cuts: Floats) -> bool:
        """Add the finite ones of these cuts. Returns whether any of them is new."""
        known = self.cuts.setdefault(variable, set())
        count = len(known)
        known.update(cuts[np.isfinite(cuts)].tolist())
        return len(known) > count


class RowDecision:
    """`features` is the old row, and `old` is the same with the auxiliary variables.

    Attributes
    ----------
    formula, constraints
        The decision's, without the constraints that always or never hold for this row.
    rhs
        Each constraint's `reject_below` and `accept_from`.
    terms
        By variable, the terms that read it, each with its constraint.
    arithmetic
        The variables that a nonlinear formula computes.
    quotients
        The product constraints that stand for a division.
    factors
        The variables that are multiplied by another variable.
    one_sided
        The constraints that hold on one side of one value of one variable, which is cut there.
    """

    def __init__(self, decision: Decision, features: Floats) -> None:
        self.decision = decision
        self.space = decision.space
        self.features = features
        as_rows = features[None]
        extended, _, _ = decision.auxiliary.extended(as_rows, as_rows, as_rows)
        self.old = extended[0]
        self.domains = decision.domains(features)
        self.limits = decision.auxiliary.limits

        self.rhs: dict[Constraint, tuple[float, float]] = {}
        self.formula = self._simplified(decision.formula)
        self.constraints = list(dict.fromkeys(constraints_in(self.formula)))
        networks = {id(each.network): each.network for each in self.constraints if each.network}
        self.networks = list(networks.values())
        self.has_trees = any(each.forest is not None for each in self.constraints)
        self.terms: list[list[tuple[Constraint, UnivariateTerm]]] = [[] for _ in self.old]
        self.factors: set[int] = set()
        for constraint in self.constraints:
            for term in constraint.terms:
                self.terms[term.variable].append((constraint, term))
            if constraint.is_product:
                self.factors.update(term.variable for term in constraint.terms[1:])

        definitions = decision.auxiliary.definitions
        self.arithmetic = {each.variable for each in definitions if each.operation != "linear"}
        self.quotients = {each.equations[0] for each in definitions if each.operation == "/"}
        if self.has_trees:  # whole numbers suit the solver for trees best
            for definition in definitions:
                if definition.operation == "linear" and not self.is_feature(definition.variable):
                    self._put_on_grid(definition.variable, definition.equations[0])

        self._reaches: dict[float, Floats] = {}
        self.refinements = Refinements()
        self.one_sided = {each for each in self.constraints if self._is_one_sided(each)}
        for constraint in self.one_sided:
            self._cut_at_boundary(constraint)

    def reach(self, cost_cutoff: float) -> Floats:
        """The features' low ends and their high ends within a cost cutoff, as a new array."""
        if cost_cutoff not in self._reaches:
            self.find_reaches([cost_cutoff])
        return self._reaches[cost_cutoff].copy()

    def find_reaches(self, cost_cutoffs: Sequence[float]) -> None:
        """Find the `reach` within several cutoffs, which takes about as long as for one."""
        rows = np.tile(self.features, (len(cost_cutoffs), 1))
        ends = np.stack(reach(self.space, rows, cost_cutoffs), axis=1)
        self._reaches.update(zip(cost_cutoffs, ends, strict=True))

    def is_feature(self, variable: int) -> bool:
        return variable < len(self.features)

    def feeds_relu(self, variable: int) -> bool:
        """Whether a network with hidden units reads this variable."""
        if not self.is_feature(variable):
            return False
        return any(not each.is_linear and each.weights(variable).any() for each in self.networks)

    def is_curved(self, variable: int) -> bool:
        """Whether a network reads this variable through a curve, such as a logarithm."""
        if not self.is_feature(variable):
            return False
        return any(network.inputs[variable].curved.any() for network in self.networks)

    def activity(self, term: UnivariateTerm, values: Floats) -> Floats:
        """The term's activity for this row, at each of these values of its variable."""
        return term.activity(self.old[None], values[None])[0]

    def _simplified(self, formula: Formula) -> Formula:
        """The formula without the parts that this row decides. Also fills in `rhs`."""
        if isinstance(formula, Constraint):
            rhs = formula.rhs(self.old[None], self.domains)
            reject_below, accept_from = float(rhs.reject_below[0]), float(rhs.accept_from[0])
            self.rhs[formula] = (reject_below, accept_from)
            if reject_below == np.inf:
                return _FALSE
            if accept_from == -np.inf:
                return _TRUE
            return formula
        undecided = []
        for part in map(self._simplified, formula.parts):
            if isinstance(part, Constraint) or part.parts:
                undecided.append(part)
            elif type(part) is not type(formula):  # false in an "and", or true in an "or"
                return part
        if len(undecided) == 1:
            return undecided[0]
        return replace(formula, parts=tuple(undecided))

    def _put_on_grid(self, variable: int, equation: Constraint) -> None:
        """Give a grid to a variable that is a sum of changes which are all on grids."""
        strides = []
        for term in equation.terms:
            if isinstance(term, Change) and term.variable != variable and term.factor:
                domain, old = self.domains[term.variable], self.old[term.variable]
                if domain.is_stuck(old):
                    continue
                # A group's 0/1 column changes by 1, however many levels the group steps over.
                stride = domain.stride(float(old)) if term.by_level is None else 1.0
                strides.append(abs(term.factor) * stride)
        if all(strides) and not self.domains[variable].is_discrete:
            self.domains[variable] = replace(self.domains[variable], step=common_unit(strides))

    def _is_one_sided(self, constraint: Constraint) -> bool:
        if constraint.ask is None or len(constraint.terms) != 1:
            return False
        (term,) = constraint.terms
        return isinstance(term, Change) and self.domains[term.variable].feature.is_numeric

    def _cut_at_boundary(self, constraint: Constraint) -> None:
        """Start a piece at the first value where a one-sided constraint changes its truth.

        A solver's tolerance would blur a strict comparison; a choice of pieces does not.
        """
        (term,) = constraint.terms
        reject_below, _ = self.rhs[constraint]

        def holds(values: Floats) -> Bools:
            return self.activity(term, values) >= reject_below

        lowest = np.array([-LARGEST_VALUE])
        at_lowest = holds(lowest)
        last = last_where(
            lambda values: holds(values) == at_lowest, lowest, LARGEST_VALUE, look_ahead=True
        )
        self.refinements.cut(term.variable, above(last[last < LARGEST_VALUE]))
