"""Put a problem's policy and rules together as one decision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recopt.ir.auxiliary import AuxiliaryVariables
from recopt.ir.constraints import Constraint, Formula, all_of, any_of, constraints_in, fact
from recopt.ir.from_models.acceptance import A_BATCH, acceptance_formula
from recopt.ir.from_rules.arithmetic import add_arithmetic
from recopt.ir.from_rules.comparisons import condition_formula, rule_formula
from recopt.ir.from_rules.joint_actions import add_joint_actions
from recopt.ir.from_rules.links import add_links
from recopt.ir.sides import on_one_side
from recopt.ir.terms import Contribution, UnivariateTerm
from recopt.ir.variables import Variable, make_variable
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.compiled import Compiled
from recopt.problem.verifier import Verifier
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import FeatureComparison


@dataclass(frozen=True)
class Decision:
    """A problem as variables and a formula over them.

    An action is allowed and accepted exactly if it keeps each variable's domain, `formula`, and the
    definitions and limits of `auxiliary`.
    """

    space: Space
    variables: tuple[Variable, ...]
    formula: Formula
    auxiliary: AuxiliaryVariables

    @property
    def constraints(self) -> list[Constraint]:
        return list(constraints_in(self.formula))

    def domains(self, old: Floats) -> list[Domain]:
        """Each variable's values for one row of features."""
        return self.auxiliary.domains(old)

    def alike_rows(self, old: Floats) -> Iterator[Ints]:
        """The positions of each group of rows that have the same `domains`. Mostly there is one."""
        space = self.space
        # Only the step of a real follower depends on the row, through its sources' strides.
        if all(space.value_domains[i].is_discrete for i in space.followers):
            yield np.arange(len(old))
            return
        strides = [_strides(space.value_domains[i], old[:, i]) for i in sorted(space.linked)]
        groups = np.unique(np.column_stack(strides), axis=0, return_inverse=True)[1].ravel()
        for group in range(groups.max() + 1):
            yield np.flatnonzero(groups == group)

    def are_firm(self, verifier: Verifier, owners: Ints, points: Floats) -> Bools:
        """Which accepted points do not depend on the last bits of a matrix product.

        `owners` has the position in the verifier of each point's row. An action that moves a real
        feature must clear the model's rounding error. One on discrete features need only be
        accepted in batches of several sizes, even if that is thanks to another constraint.
        """
        firm = np.ones(len(points), dtype=bool)
        old = verifier.rows[owners]
        for constraint in self.constraints:
            if constraint.network is None:
                continue
            for k in np.flatnonzero(firm & _within_rounding(constraint, old, points)).tolist():
                is_discrete = self._moves_are_discrete(constraint, old[k], points[k])
                firm[k] = is_discrete and _passes_in_batches(verifier, int(owners[k]), points[k])
        return firm

    def _moves_are_discrete(self, constraint: Constraint, old: Floats, new: Floats) -> bool:
        """Whether each feature that one action moves in a constraint is discrete or derived."""
        moved = np.flatnonzero(differs(old, new)).tolist()
        if not constraint.is_relu:
            moved = [term.variable for term in constraint.terms if term.variable in moved]
        domains = self.domains(old)
        return all(domains[i].is_discrete or self.variables[i].is_derived for i in moved)


def _strides(domain: Domain, old: Floats) -> Floats:
    """`Domain.stride` for each of the values `old`; -1 for one that is stuck."""
    values, inverse = np.unique(old, return_inverse=True)
    strides = [
        -1.0 if is_stuck else domain.stride(value)
        for value, is_stuck in zip(values.tolist(), domain.feature.is_stuck(values), strict=True)
    ]
    return np.array(strides)[inverse]


def _within_rounding(constraint: Constraint, old: Floats, points: Floats) -> Bools:
    """At which points rounding decides whether the constraint of a network holds."""
    network = constraint.network
    assert network is not None
    activity = constraint.sign * network.raw(points)
    if network.is_linear:  # its terms count from the old row
        activity -= constraint.sign * network.raw(old)
    rhs = constraint.rhs(old, ())
    return (rhs.reject_below <= activity) & (activity < rhs.accept_from)


def _passes_in_batches(verifier: Verifier, owner: int, point: Floats) -> bool:
    batches = (np.tile(point, (size, 1)) for size in (1, A_BATCH))
    return all(verifier.inspect(owner, batch).passes().all() for batch in batches)


def decision_of(compiled: Compiled, margin: float = 0.0) -> Decision:
    """The problem's decision under the user's `margin`, cached. Every model must be read."""
    return compiled.cached(("decision", margin), lambda: _decision(compiled, margin))


def _decision(compiled: Compiled, margin: float) -> Decision:
    space = compiled.space
    auxiliary = AuxiliaryVariables(space)
    # In this order each derived variable is defined after those that it reads.
    add_joint_actions(auxiliary)
    add_links(auxiliary)
    add_arithmetic(auxiliary)
    parts = [formula_of(compiled.policy, partial(leaf_formula, compiled, auxiliary, margin=margin))]
    for required in space.requirements:
        formula = formula_of(required.condition, partial(leaf_formula, compiled, auxiliary))
        if required.is_waivable:
            formula = any_of(fact(required.waived), formula)
        parts.append(formula)
    parts += [rule_formula(space, guarded) for guarded in space.guarded_rows]
    return assembled(compiled, auxiliary, parts)


def assembled(
    compiled: Compiled, auxiliary: AuxiliaryVariables, parts: Sequence[Formula]
) -> Decision:
    """The decision that all `parts` hold, in the space of `auxiliary`."""
    formula = all_of(on_one_side(auxiliary, all_of(*parts)), *auxiliary.formulas)
    variables = _variables(compiled, auxiliary, list(constraints_in(formula)))
    return Decision(auxiliary.space, variables, formula, auxiliary)


def leaf_formula(
    compiled: Compiled,
    auxiliary: AuxiliaryVariables,
    leaf: Accepts | FeatureComparison,
    negated: bool,
    margin: float = 0.0,
) -> Formula:
    """The formula that says that one leaf of a condition holds, or with `negated` fails."""
    if isinstance(leaf, Accepts):
        return acceptance_formula(compiled, auxiliary, leaf, margin, negated)
    return condition_formula(auxiliary.space, leaf, negated)


def formula_of(
    condition: Condition, leaf: Callable[[Any, bool], Formula], negated: bool = False
) -> Formula:
    """The condition or its negation, with every negation pushed down into `leaf(each, negated)`."""
    # If the two cases of an `If` overlapped, a model for each of k segments would make 2^k cases.
    return condition.fold(
        leaf, lambda parts: all_of(*parts), lambda parts: any_of(*parts), negated, disjoint=True
    )


def _variables(
    compiled: Compiled, auxiliary: AuxiliaryVariables, constraints: Sequence[Constraint]
) -> tuple[Variable, ...]:
    """Each variable, cut at the edges of the models' cells and of its terms in `constraints`."""
    terms: list[list[UnivariateTerm]] = [[] for _ in auxiliary.value_domains]
    for constraint in constraints:
        for term in constraint.terms:
            terms[term.variable].append(term)
        if constraint.network is not None and constraint.is_relu:
            for i in constraint.network.features_read(compiled.space.movable):
                terms[i].append(Contribution(i, constraint.network, 1.0))  # for its shape alone
    cells_by_model = [cells for model in compiled.models for cells in model.reading.cells]
    derived = {definition.variable for definition in auxiliary.definitions}
    variables = []
    for i, domain in enumerate(auxiliary.value_domains):
        read = [cells[i] for cells in cells_by_model if i < len(cells)]
        variables.append(make_variable(domain, read, terms[i], is_derived=i in derived))
    return tuple(variables)
