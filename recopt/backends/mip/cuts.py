"""Cuts that keep a relaxation's solution from coming back, once it has turned out too good."""

from collections.abc import Callable, Iterable

import numpy as np

from recopt.backends.mip.actions import ActionProgram
from recopt.backends.mip.box import MOST_STEPS
from recopt.backends.mip.row import Computed, NoGood
from recopt.ir.constraints import Constraint
from recopt.numerics import Floats, above, optimality_gap

_AROUND = np.array([-8, -1, 1, 8]) / 64  # of a piece's width
_PRODUCT_ERROR = 1e-10
_NARROWEST_FACTOR = 1e-7  # of its value
_FURTHEST_TAIL = 1e9  # times the old value


def cut_finer(action: ActionProgram, values: Floats, raw: Floats, cost: float) -> bool:
    """Cut around the solution wherever the relaxation was loose. Returns whether any cut is new."""
    row, cut, loose = action.row, action.row.refinements.cut, _loose_factors(action, values, raw)
    fresh, negligible = False, optimality_gap(min(cost, action.cost_cutoff, 1.0)) / 100
    for i, choice in action.box.choices.items():
        p = choice.piece(values)
        if p not in choice.along:
            continue
        value, width = raw[i], choice.pieces.high[p] - choice.pieces.low[p]
        charges = action.objective.charges.get(i, ())
        is_cheated = any(c(choice.old, value) - line.at(values) > negligible for c, line in charges)
        is_loose = i in loose and width > _NARROWEST_FACTOR * abs(value)
        if is_cheated or is_loose or (row.is_curved(i) and _is_bent(action, i, p)):
            fresh |= cut(i, value + width * _AROUND)
        if is_cheated and row.space.cost.is_max:
            _cut_at_levels(action, action.program.objective.at(values), cost)
        if p in choice.relaxed:
            half = (MOST_STEPS // 2 - 1) * choice.domain.spacing
            fresh |= cut(i, value + np.array([-half, half]))
    for (i, _), last in action.box.tails.items():
        if raw[i] == last and abs(last) < _FURTHEST_TAIL * np.fmax(abs(row.old[i]), 1.0):
            fresh |= cut(i, np.array([4 * last]))
    return fresh


def cut_off_failures(
    action: ActionProgram, values: Floats, point: Floats, ask: Callable[[Constraint], bool]
) -> bool:
    """Exclude a point from each constraint that it was meant to pass and fails. Says if that is
    new."""
    fresh = False
    for constraint in (
        constraint for constraint in action.active_constraints(values) if constraint.ask is not None
    ):
        if (forest := constraint.forest) is not None:
            leaves = tuple(forest.leaves(forest.locate(point[None]))[0].tolist())
            no_good = NoGood(constraint, {}, leaves)
        else:
            every = np.flatnonzero(action.row.space.movable).tolist()
            read = every if constraint.is_relu else [term.variable for term in constraint.terms]
            if (alone := _alone(action, point, read)) is None:
                continue
            no_good = NoGood(constraint, alone)
        if no_good not in action.row.refinements.no_goods and not ask(constraint):
            fresh = _add(action, no_good)
    return fresh


def cut_off_point(action: ActionProgram, point: Floats) -> bool:
    """Exclude a point that the verifier refused, if that can be done without excluding others."""
    row = action.row
    chosen = [i for i in np.flatnonzero(row.space.movable).tolist() if i not in row.arithmetic]
    alone = _alone(action, point, chosen)
    return alone is not None and _add(action, NoGood(None, alone))


def pin_derived(action: ActionProgram, raw: Floats, point: Floats) -> bool:
    """Tie each derived feature that the solver had wrong to its value at the point's operands."""
    row, fresh = action.row, False
    for i in (i for i in row.space.derived if i in action.box.choices and raw[i] != point[i]):
        operands = _alone(action, point, row.space.derived[i].operands)
        if operands is None or any(each[:2] == (i, operands) for each in row.refinements.computed):
            continue
        row.refinements.computed.append(Computed(i, operands, point[i]))
        _isolate(action, operands | {i: point[i]})
        fresh = True
    return fresh


def _alone(
    action: ActionProgram, point: Floats, variables: Iterable[int]
) -> dict[int, float] | None:
    """The point's values on these features, if a solver can tell each from its neighbours."""
    row, variables = action.row, list(variables)
    for i in variables:
        if i in row.arithmetic:
            if _alone(action, point, row.space.derived[i].operands) is None:
                return None
        elif not row.domains[i].is_discrete and action.box.at(i, point[i]) is None:
            return None
    return {
        i: np.nan if np.isnan(point[i]) else float(point[i]) for i in variables
    }  # one NaN: equal


def _add(action: ActionProgram, no_good: NoGood) -> bool:
    if no_good in action.row.refinements.no_goods:
        return False
    action.row.refinements.no_goods.append(no_good)
    _isolate(action, no_good.values)
    return True


def _isolate(action: ActionProgram, values: dict[int, float]) -> None:
    for i, value in values.items():
        action.row.refinements.cut(i, np.array([value, above(value)]))


def _loose_factors(action: ActionProgram, values: Floats, raw: Floats) -> set[int]:
    loose = set()
    for constraint in (
        constraint for constraint in action.active_constraints(values) if constraint.is_product
    ):
        p, a, b = (term.variable for term in constraint.terms)
        if abs(raw[p] - raw[a] * raw[b]) > _PRODUCT_ERROR * abs(raw[p]):
            loose |= {a, b}
    return loose


def _is_bent(action: ActionProgram, i: int, p: int) -> bool:
    """Whether a curve's slack on a piece shows in a first layer, however small the inputs are."""
    for network in (each for each in action.row.networks if each.inputs[i].curved.any()):
        enclosure = action.activities.enclosure(network, i, p)
        if ((enclosure.under + enclosure.over) @ np.abs(network.weights(i))).max() > 1e-10:
            return True
    return False


def _cut_at_levels(action: ActionProgram, bound: float, cost: float) -> None:
    """Under a max-type cost, cutting every feature at one level is a step of bisection."""
    top, box, row = min(cost, action.cost_cutoff), action.box, action.row
    for level in (bound, (bound + top) / 2) if np.isfinite(top) else (bound,):
        for i, choice in box.features.items():
            if choice.along and i not in row.arithmetic:
                ends = np.array([box.low[i], box.high[i]])
                reached = row.space.cost.lower_curves[i].reach(np.full(2, choice.old), level, ends)
                row.refinements.cut(i, np.array([reached[0], above(reached[1])]))
