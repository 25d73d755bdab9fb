"""Refine a relaxation, so that a solution that has turned out too good does not come back.

Each public function adds to the row's `Refinements`, which the next program is built from, and
returns whether it added anything new. A `solution` has a value for each column, `values` has one
for each variable, and a `point` has one for each feature.
"""

from collections.abc import Callable, Iterable

import numpy as np

from recopt.backends.mip.actions import ActionProgram
from recopt.backends.mip.box import MOST_STEPS
from recopt.backends.mip.row import DerivedValue
from recopt.backends.no_good import NoGood
from recopt.ir.constraints import Constraint
from recopt.numerics import Floats, above, optimality_gap
from recopt.tolerances import LOOSE_ENCLOSURE, LOOSE_PRODUCT_SHARE, NARROWEST_FACTOR_PIECE

_AROUND = np.array([-8, -1, 1, 8]) / 64  # where to cut around a value, in widths of its piece
_FURTHEST_TAIL = 1e9  # times the old value


def cut_finer(action: ActionProgram, solution: Floats, values: Floats, best_cost: float) -> bool:
    """Cut the pieces around the solution, wherever the relaxation was loose there."""
    row, refinements = action.row, action.row.refinements
    loose_factors = _loose_factors(action, solution, values)
    negligible = optimality_gap(min(best_cost, action.cost_cutoff, 1.0)) / 100
    is_new = False
    for i, choice in action.box.choices.items():
        piece = choice.piece(solution)
        if piece not in choice.along:
            continue
        value = values[i]
        width = choice.pieces.high[piece] - choice.pieces.low[piece]
        is_undercharged = any(
            curve(choice.old, value) - charged.at(solution) > negligible
            for curve, charged in action.objective.charges.get(i, ())
        )
        is_loose_factor = i in loose_factors and width > NARROWEST_FACTOR_PIECE * abs(value)
        if is_undercharged or is_loose_factor or _is_loose_input(action, i, piece):
            is_new |= refinements.cut(i, value + width * _AROUND)
        if is_undercharged and row.space.cost.is_max:
            _cut_at_levels(action, action.program.objective.at(solution), best_cost)
        if piece in choice.relaxed:  # make a piece that is narrow enough to count its steps
            half = (MOST_STEPS // 2 - 1) * choice.domain.spacing
            is_new |= refinements.cut(i, value + np.array([-half, half]))
    for (i, _), last in action.box.tails.items():
        if values[i] == last and abs(last) < _FURTHEST_TAIL * np.fmax(abs(row.old[i]), 1.0):
            is_new |= refinements.cut(i, np.array([4 * last]))  # moves the tail further out
    return is_new


def cut_off_failures(
    action: ActionProgram, solution: Floats, point: Floats, holds: Callable[[Constraint], bool]
) -> bool:
    """Add a no-good for each constraint that the solution switched on and the point fails.

    `holds` asks the model itself about the point.
    """
    is_new = False
    for constraint in action.active_constraints(solution):
        if constraint.ask is None:
            continue
        no_good = _no_good_for(action, constraint, point)
        if no_good is None or no_good in action.row.refinements.no_goods:
            continue
        if not holds(constraint):
            is_new = _add_no_good(action, no_good)
    return is_new


def cut_off_point(action: ActionProgram, point: Floats) -> bool:
    """Exclude a point that the verifier refused, if that can be done without excluding others."""
    row = action.row
    chosen = [i for i in np.flatnonzero(row.space.movable).tolist() if i not in row.arithmetic]
    values = _isolable_values(action, point, chosen)
    return values is not None and _add_no_good(action, NoGood(None, values))


def pin_derived(action: ActionProgram, values: Floats, point: Floats) -> bool:
    """Fix each derived feature that the solver had wrong to its value at the point's operands."""
    row, known = action.row, action.row.refinements.derived_values
    is_new = False
    for i, derived in row.space.derived.items():
        if i not in action.box.choices or values[i] == point[i]:
            continue
        operands = _isolable_values(action, point, derived.operands)
        if operands is None:
            continue
        if any(each.variable == i and each.operands == operands for each in known):
            continue
        known.append(DerivedValue(i, operands, point[i]))
        _isolate(action, operands | {i: point[i]})
        is_new = True
    return is_new


def _no_good_for(action: ActionProgram, constraint: Constraint, point: Floats) -> NoGood | None:
    """The point as the constraint sees it. None if a program could not exclude just that."""
    forest = constraint.forest
    if forest is not None:
        leaves = forest.leaves(forest.locate(point[None]))[0]
        return NoGood(constraint, {}, tuple(leaves.tolist()))
    if constraint.is_relu:
        read = np.flatnonzero(action.row.space.movable).tolist()
    else:
        read = [term.variable for term in constraint.terms]
    values = _isolable_values(action, point, read)
    return None if values is None else NoGood(constraint, values)


def _isolable_values(
    action: ActionProgram, point: Floats, variables: Iterable[int]
) -> dict[int, float] | None:
    """The point's values on these features; None if a solver cannot tell one from those near it."""
    row = action.row
    values = {}
    for i in variables:
        if i in row.arithmetic:
            if _isolable_values(action, point, row.space.derived[i].operands) is None:
                return None
        elif not row.domains[i].is_discrete and action.box.indicator(i, point[i]) is None:
            return None
        # Always the same NaN object, so that two dictionaries with a missing value compare equal.
        values[i] = np.nan if np.isnan(point[i]) else float(point[i])
    return values


def _add_no_good(action: ActionProgram, no_good: NoGood) -> bool:
    if no_good in action.row.refinements.no_goods:
        return False
    action.row.refinements.no_goods.append(no_good)
    _isolate(action, no_good.values)
    return True


def _isolate(action: ActionProgram, values: dict[int, float]) -> None:
    """Make each value a piece of its own, so that the next program has an indicator for it."""
    for i, value in values.items():
        action.row.refinements.cut(i, np.array([value, above(value)]))


def _loose_factors(action: ActionProgram, solution: Floats, values: Floats) -> set[int]:
    """The variables that are factors of a product which the solution has wrong."""
    loose = set()
    for constraint in action.active_constraints(solution):
        if constraint.is_product:
            product, left, right = (term.variable for term in constraint.terms)
            error = abs(values[product] - values[left] * values[right])
            if error > LOOSE_PRODUCT_SHARE * abs(values[product]):
                loose |= {left, right}
    return loose


def _is_loose_input(action: ActionProgram, i: int, piece: int) -> bool:
    """Whether the enclosure of a curved input on this piece leaves a first-layer unit in doubt."""
    if not action.row.is_feature(i):
        return False
    for network in action.row.networks:
        if network.inputs[i].curved.any():
            enclosure = action.activities.enclosure(network, i, piece)
            doubt = (enclosure.under + enclosure.over) @ np.abs(network.weights(i))
            if doubt.max() > LOOSE_ENCLOSURE:
                return True
    return False


def _cut_at_levels(action: ActionProgram, bound: float, best_cost: float) -> None:
    """Cut every feature where its charge reaches the bound, and halfway up to the best cost.

    Under a cost that is a maximum, that is a step of bisection on the cost.
    """
    box, row = action.box, action.row
    levels = [bound]
    top = min(best_cost, action.cost_cutoff)
    if np.isfinite(top):
        levels.append((bound + top) / 2)
    for level in levels:
        for i, choice in box.features.items():
            if choice.along and i not in row.arithmetic:
                curve = row.space.cost.lower_curves[i]
                ends = np.array([box.low[i], box.high[i]])
                lowest, highest = curve.reach(np.full(2, choice.old), level, ends)
                row.refinements.cut(i, np.array([lowest, above(highest)]))
