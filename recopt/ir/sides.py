"""Keep a relaxation from being on both sides of one boundary at once.

A relaxation admits equality, so on the boundary ``a - b < c`` and ``a - b >= c`` both pass, and a
policy with a cut-off for each segment would demand neither. Where a formula may need two such
constraints together, a whole-number variable says which side the point is on, and both must agree
with it.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from recopt.data.features import Kind
from recopt.ir.auxiliary import AuxiliaryVariables, plain_domain
from recopt.ir.constraints import BoundarySide, Conjunction, Constraint, Formula, all_of, at_least
from recopt.ir.terms import Steps
from recopt.models.structures.cells import Cells
from recopt.numerics import Floats
from recopt.space.conditions import sides
from recopt.spec.expressions import FeatureComparison

_SIGNS = np.array([-1.0, 0.0, 1.0])
_CELLS = Cells(np.array([-np.inf, 0.0, 1.0]), np.append(_SIGNS, np.nan), np.zeros(4, dtype=bool))


def on_one_side(auxiliary: AuxiliaryVariables, formula: Formula) -> Formula:
    """The same formula, in which constraints on one boundary cannot contradict each other."""
    contested: dict[FeatureComparison, None] = {}  # a set that keeps its order
    _sides_in(formula, contested)
    variables = {boundary: _add_side_variable(auxiliary, boundary) for boundary in contested}
    return _with_side_variables(formula, variables) if variables else formula


def _sides_in(formula: Formula, contested: dict[FeatureComparison, None]) -> set[BoundarySide]:
    """The sides that the formula's constraints ask for.

    Adds to `contested` each boundary on which two parts of a conjunction are in conflict.
    """
    if isinstance(formula, Constraint):
        return set() if formula.side is None else {formula.side}
    earlier: dict[FeatureComparison, set[BoundarySide]] = defaultdict(set)
    for part in formula.parts:
        own = _sides_in(part, contested)
        if isinstance(formula, Conjunction):
            for side in own:
                if any(_is_conflict(side, other) for other in earlier[side.boundary]):
                    contested[side.boundary] = None
        for side in own:
            earlier[side.boundary].add(side)
    return set().union(*earlier.values())


def _is_conflict(first: BoundarySide, second: BoundarySide) -> bool:
    """Whether no point passes both, though in a relaxation one on the boundary may."""
    return first.signs.isdisjoint(second.signs) and not (first.is_exact and second.is_exact)


def _add_side_variable(auxiliary: AuxiliaryVariables, boundary: FeatureComparison) -> int:
    """Add a variable for the sign of the boundary's left side less its right: -1, 0 or 1."""
    schema = auxiliary.space.schema

    def at_rest(old: Floats) -> Floats:
        old = old[:, : len(schema)]
        return np.sign(np.nan_to_num(np.subtract(*sides(schema, boundary, old, old))))

    return auxiliary.add_variable(plain_domain(Kind.INTEGER, -1, 1), at_rest)


def _with_side_variables(formula: Formula, variables: dict[FeatureComparison, int]) -> Formula:
    """`formula`, with each constraint on these boundaries also demanding its side's variable."""
    if not isinstance(formula, Constraint):
        parts = tuple(_with_side_variables(part, variables) for part in formula.parts)
        return all_of(*parts) if isinstance(formula, Conjunction) else replace(formula, parts=parts)
    side = formula.side
    if side is None or side.boundary not in variables:
        return formula
    heights = np.append(np.isin(_SIGNS, list(side.signs)), False).astype(np.float64)
    return all_of(at_least(1, Steps(variables[side.boundary], _CELLS, heights)), formula)
