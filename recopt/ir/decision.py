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
from recopt.ir.from_rules.bundles import add_bundles
from recopt.ir.from_rules.comparisons import condition_formula, rule_formula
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
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import FeatureComparison, If


@dataclass(frozen=True)
class Decision:
    """An action is allowed and accepted exactly if it keeps each variable's domain, `formula`,
    and the definitions and limits of `auxiliary`."""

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
        """Groups of rows that have the same `domains`. Mostly there is one."""
        space = self.space
        if all(space.value_domains[i].is_discrete for i in space.links.sources):
            yield np.arange(len(old))
            return
        marks = []
        for i in sorted(space.links.features):
            domain, (values, inverse) = (
                space.value_domains[i],
                np.unique(old[:, i], return_inverse=True),
            )
            is_stuck = domain.feature.is_stuck(values)
            strides = [
                -1.0 if stuck else domain.stride(v)
                for v, stuck in zip(values.tolist(), is_stuck, strict=True)
            ]
            marks.append(np.array(strides)[inverse])
        groups = np.unique(np.column_stack(marks), axis=0, return_inverse=True)[1].ravel()
        yield from (np.flatnonzero(groups == group) for group in range(groups.max() + 1))

    def are_firm(self, verifier: Verifier, owners: Ints, points: Floats) -> Bools:
        """Which accepted points do not hang on the last bits of a matrix product.

        On a real feature an action must clear the model's rounding error. On grids it is enough
        that it is accepted in batches of several sizes, be it thanks to another constraint.
        """
        firm, old = np.ones(len(points), dtype=bool), verifier.rows[owners]
        for constraint in (
            constraint for constraint in self.constraints if constraint.network is not None
        ):
            assert constraint.network is not None
            activity = constraint.sign * constraint.network.raw(points)
            activity -= (
                constraint.sign * constraint.network.raw(old)
                if constraint.network.is_linear
                else 0.0
            )
            rhs = constraint.rhs(old, ())
            for k in np.flatnonzero(
                firm & (rhs.reject_below <= activity) & (activity < rhs.accept_from)
            ).tolist():
                moved = np.flatnonzero(differs(old[k], points[k])).tolist()
                moved = (
                    moved
                    if constraint.is_relu
                    else [t.variable for t in constraint.terms if t.variable in moved]
                )
                domains = self.domains(old[k])
                on_grids = all(
                    domains[i].is_discrete or self.variables[i].is_derived for i in moved
                )
                batches = (np.tile(points[k], (size, 1)) for size in (1, A_BATCH))
                verdicts = (verifier.inspect(int(owners[k]), batch) for batch in batches)
                firm[k] = on_grids and all(verdict.passes().all() for verdict in verdicts)
        return firm


def decision_of(compiled: Compiled, margin: float = 0.0) -> Decision:
    """Every model of the problem must be read."""
    return compiled.cached(("decision", margin), lambda: _decision(compiled, margin))


def _decision(compiled: Compiled, margin: float) -> Decision:
    space, auxiliary = compiled.space, AuxiliaryVariables(compiled.space)
    for add in (add_bundles, add_links, add_arithmetic):  # each reads those before it
        add(auxiliary)
    parts = [formula_of(compiled.policy, partial(leaf_formula, compiled, auxiliary, margin=margin))]
    for required in space.requirements:
        formula = formula_of(required.condition, partial(leaf_formula, compiled, auxiliary))
        parts.append(
            formula if not required.is_waivable else any_of(fact(required.waived), formula)
        )
    parts += [rule_formula(space, guarded) for guarded in space.guarded_rows]
    return assembled(compiled, auxiliary, parts)


def assembled(
    compiled: Compiled, auxiliary: AuxiliaryVariables, parts: Sequence[Formula]
) -> Decision:
    """The decision that all `parts` hold, in the space of `auxiliary`."""
    formula = all_of(on_one_side(auxiliary, all_of(*parts)), *auxiliary.formulas)
    return Decision(
        auxiliary.space,
        _variables(compiled, auxiliary, [*constraints_in(formula)]),
        formula,
        auxiliary,
    )


def leaf_formula(
    compiled: Compiled,
    auxiliary: AuxiliaryVariables,
    leaf: Accepts | FeatureComparison,
    negated: bool,
    margin: float = 0.0,
) -> Formula:
    if isinstance(leaf, Accepts):
        return acceptance_formula(compiled, auxiliary, leaf, margin, negated)
    return condition_formula(auxiliary.space, leaf, negated)


def formula_of(
    condition: Condition, leaf: Callable[[Any, bool], Formula], negated: bool = False
) -> Formula:
    """The condition or its negation, with every negation pushed down into `leaf(each, negated)`."""

    def inner(part: Condition, negated: bool) -> Formula:
        return formula_of(part, leaf, negated)

    if isinstance(condition, Accepts | FeatureComparison):
        return leaf(condition, negated)
    if not isinstance(condition, If):
        parts = (inner(part, negated) for part in condition.parts)
        return all_of(*parts) if isinstance(condition, AllOf) != negated else any_of(*parts)
    if negated:
        return all_of(inner(condition.condition, False), inner(condition.then, True))
    # Where the guard is cheap to state twice, the two ways exclude each other. Without that, a
    # model for each of k segments would make 2^k cases.
    is_cheap = not any(isinstance(leaf, Accepts) for leaf in condition.condition.leaves())
    guard = [inner(condition.condition, False)] if is_cheap else []
    return any_of(inner(condition.condition, True), all_of(*guard, inner(condition.then, False)))


def _variables(
    compiled: Compiled, auxiliary: AuxiliaryVariables, constraints: Sequence[Constraint]
) -> tuple[Variable, ...]:
    terms: list[list[UnivariateTerm]] = [[] for _ in auxiliary.value_domains]
    for term in (term for constraint in constraints for term in constraint.terms):
        terms[term.variable].append(term)
    for network in (
        constraint.network
        for constraint in constraints
        if constraint.network and constraint.is_relu
    ):
        for i in network.features_read(compiled.space.movable):
            terms[i].append(Contribution(i, network, 1.0))  # for its shape alone
    models = [cells for compiled_model in compiled.models for cells in compiled_model.reading.cells]
    derived = {definition.variable for definition in auxiliary.definitions}
    return tuple(
        make_variable(
            domain, [cells[i] for cells in models if i < len(cells)], terms[i], i in derived
        )
        for i, domain in enumerate(auxiliary.value_domains)
    )
