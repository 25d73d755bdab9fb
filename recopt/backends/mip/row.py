"""A decision as it stands for one row, and what the rounds of solving it have found."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.pieces import Enclosure
from recopt.ir.constraints import Conjunction, Constraint, Disjunction, Formula, constraints_in
from recopt.ir.decision import Decision
from recopt.ir.terms import Change, UnivariateTerm
from recopt.numerics import LARGEST_VALUE, Floats, above, common_unit, last_where


class NoGood(NamedTuple):
    """Where some variables have these `values`, or a forest these `leaves`, `constraint` fails.

    Without a constraint, no action has those values.
    """

    constraint: Constraint | None
    values: dict[int, float]
    leaves: tuple[int, ...] = ()


class Computed(NamedTuple):
    """Where its operands have these `values`, the derived feature `variable` is `result`."""

    variable: int
    values: dict[int, float]
    result: float


@dataclass
class Refinements:
    """Where to cut the variables, and what is known to hold at single points."""

    cuts: dict[int, set[float]] = field(default_factory=dict)
    no_goods: list[NoGood] = field(default_factory=list)
    computed: list[Computed] = field(default_factory=list)
    enclosures: dict[tuple[object, ...], Enclosure] = field(default_factory=dict)

    def cut(self, variable: int, cuts: Floats) -> bool:
        """Returns whether any of the cuts is new."""
        known = self.cuts.setdefault(variable, set())
        count = len(known)
        known.update(cuts[np.isfinite(cuts)].tolist())
        return len(known) > count


class RowDecision:
    """`features` is the old row, and `old` the same with the added variables.

    Attributes
    ----------
    formula, constraints
        The decision's, without the constraints that this row settles by itself.
    needs
        Each constraint's `reject_below` and `accept_from`.
    terms
        By variable, the terms that read it, each with its constraint.
    arithmetic, factors
        The variables that formulas compute; and those that are multiplied by another variable.
    turning
        The constraints that turn at one value of one variable, which is cut there.
    """

    def __init__(self, decision: Decision, features: Floats) -> None:
        self.decision, self.space, self.features = decision, decision.space, features
        self.old = decision.auxiliary.extended(*[features[None]] * 3)[0][0]
        self.domains, self.limits = decision.domains(features), decision.auxiliary.limits
        self.rhs: dict[Constraint, tuple[float, float]] = {}
        self.formula = self._simplified(decision.formula)
        self.constraints = list(dict.fromkeys(constraints_in(self.formula)))
        self.networks = list(
            {id(t.network): t.network for t in self.constraints if t.network}.values()
        )
        self.has_trees = any(constraint.forest is not None for constraint in self.constraints)
        self.terms: list[list[tuple[Constraint, UnivariateTerm]]] = [[] for _ in self.old]
        for constraint in self.constraints:
            for term in constraint.terms:
                self.terms[term.variable].append((constraint, term))
        definitions = decision.auxiliary.definitions
        self.arithmetic = {each.variable for each in definitions if each.operation != "linear"}
        self.quotients = {each.equations[0] for each in definitions if each.operation == "/"}
        self.factors = {
            term.variable for t in self.constraints if t.is_product for term in t.terms[1:]
        }
        for each in definitions if self.has_trees else ():
            if each.operation == "linear" and not self.is_feature(each.variable):
                self._put_on_grid(each.variable, each.equations[0])
        self.refinements = Refinements()
        self.turning = {
            constraint for constraint in self.constraints if self._turns_once(constraint)
        }
        for constraint in self.turning:
            self._cut_where_it_turns(constraint)

    def is_feature(self, variable: int) -> bool:
        return variable < len(self.features)

    def feeds_relu(self, variable: int) -> bool:
        deep = (network for network in self.networks if not network.is_linear)
        return self.is_feature(variable) and any(
            network.weights(variable).any() for network in deep
        )

    def is_curved(self, variable: int) -> bool:
        return self.is_feature(variable) and any(
            n.inputs[variable].curved.any() for n in self.networks
        )

    def activity(self, term: UnivariateTerm, values: Floats) -> Floats:
        return term.activity(self.old[None], values[None])[0]

    def _simplified(self, formula: Formula) -> Formula:
        """``Conjunction(())`` stands for true, and ``Disjunction(())`` for false."""
        if isinstance(formula, Constraint):
            rhs = formula.rhs(self.old[None], self.domains)
            reject_below, accept_from = self.rhs[formula] = (
                float(rhs.reject_below[0]),
                float(rhs.accept_from[0]),
            )
            return (
                Disjunction(())
                if reject_below == np.inf
                else Conjunction(())
                if accept_from == -np.inf
                else formula
            )
        parts = []
        for part in map(self._simplified, formula.parts):
            if isinstance(part, Constraint) or part.parts:
                parts.append(part)
            elif type(part) is not type(formula):
                return part
        return parts[0] if len(parts) == 1 else replace(formula, parts=tuple(parts))

    def _put_on_grid(self, variable: int, equation: Constraint) -> None:
        """A sum of changes on grids is on a grid, and whole numbers suit trees' solver best."""
        changes = [t for t in equation.terms if isinstance(t, Change) and t.variable != variable]
        strides = [
            abs(t.factor) * self.domains[t.variable].stride(float(self.old[t.variable]))
            for t in changes
            if t.factor and not self.domains[t.variable].is_stuck(self.old[t.variable])
        ]
        if all(strides) and not self.domains[variable].is_discrete:
            self.domains[variable] = replace(self.domains[variable], step=common_unit(strides))

    def _turns_once(self, constraint: Constraint) -> bool:
        if (
            constraint.ask is None
            or len(constraint.terms) != 1
            or not isinstance(constraint.terms[0], Change)
        ):
            return False
        return self.domains[constraint.terms[0].variable].feature.is_numeric

    def _cut_where_it_turns(self, constraint: Constraint) -> None:
        """A solver's tolerance would blur a strict comparison; a choice of pieces does not."""
        (term,), lowest = constraint.terms, np.array([-LARGEST_VALUE])

        def holds(values: Floats) -> Floats:
            return self.activity(term, values) >= self.rhs[constraint][0]  # type: ignore[return-value]

        at_first = holds(lowest)
        last = last_where(lambda values: holds(values) == at_first, lowest, LARGEST_VALUE)
        self.refinements.cut(term.variable, above(last[last < LARGEST_VALUE]))
