"""A mixed decision's formula: places for the networks' over-estimates, and its cases."""

from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

from recopt.ir.constraints import (
    Conjunction,
    Constraint,
    Formula,
    all_of,
    constant,
    constraints_in,
)
from recopt.ir.decision import Decision
from recopt.ir.terms import Change


def is_mixed(decision: Decision) -> bool:
    """Whether neither set of kernels takes the decision alone."""
    has_relu = any(each.is_relu for each in decision.constraints)
    return has_relu and (_has_forest(decision.formula) or has_arithmetic(decision))


def has_arithmetic(decision: Decision) -> bool:
    """Whether a `Derived` feature can move."""
    return any(each.operation != "linear" for each in decision.auxiliary.definitions)


def with_estimate_slots(decision: Decision, formula: Formula) -> Any:
    """Follow each network's constraint by a blank one, with a term for each feature."""
    if not isinstance(formula, Constraint):
        parts = tuple(with_estimate_slots(decision, part) for part in formula.parts)
        return replace(formula, parts=parts)
    if formula.network is None or not formula.is_relu:
        return formula
    terms = tuple(Change(i, 0.0) for i in formula.network.features_read(decision.space.movable))
    return all_of(formula, replace(constant(True), terms=terms))


def cases(formula: Formula) -> list[frozenset[Constraint]]:
    """Each way to choose one part of every disjunction that has trees in it.

    A case is given by the constraints of the other parts, which are dropped: they count as failed.
    Every forest that is not dropped must then accept.
    """
    if isinstance(formula, Constraint) or not _has_forest(formula):
        return [frozenset()]
    if isinstance(formula, Conjunction):
        return [frozenset().union(*each) for each in product(*map(cases, formula.parts))]
    found = []
    for part in formula.parts:
        others = frozenset(constraints_in(formula)).difference(constraints_in(part))
        found += [others | dropped for dropped in cases(part)]
    return found


def count_cases(formula: Formula) -> int:
    """The length of `cases`, without listing them."""
    if isinstance(formula, Constraint) or not _has_forest(formula):
        return 1
    counts = map(count_cases, formula.parts)
    return prod(counts) if isinstance(formula, Conjunction) else sum(counts)


def _has_forest(formula: Formula) -> bool:
    return any(each.forest is not None for each in constraints_in(formula))
