"""Prove that nobody in a box has recourse, by one search over where any member could go.

Each value is charged the least that any member pays for it, and each rule across features is
loosened to what some member is allowed. For a box of one member, little is lost.
"""

from dataclasses import dataclass, replace

import numpy as np

from recopt.backends.search.oracle import BoxOracle, ProofContext, free_space
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.ir.auxiliary import AuxiliaryVariables
from recopt.ir.decision import assembled
from recopt.ir.from_rules.arithmetic import add_arithmetic
from recopt.numerics import LARGEST_VALUE, Floats, above, cost_cutoff_for, differs
from recopt.regions.box_map import reads_old
from recopt.regions.cover import anchor_of, untied_formulas
from recopt.regions.region import Region, Undecided, formula_values
from recopt.regions.relaxed_rules import RelaxedRules
from recopt.space.checks import breaches
from recopt.space.conditions import comparisons, holds
from recopt.space.costs import CompiledCost
from recopt.space.curves import Curve, Slopes
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.space.values import Box, Values
from recopt.tolerances import ROUNDING

_MOST_STEPS, _STEP_NOISE = 256, 0.01


@dataclass(frozen=True)
class _Least(Curve):
    """The least that `curve` charges any of `origins`, whatever the old value.

    With a `step`, the curve is `Slopes`, and a move is a whole number of steps.
    """

    curve: Curve
    origins: Values
    step: float

    def charge(self, old: Floats, new: Floats) -> Floats:
        free, new = self.origins.free, np.broadcast_arrays(old, new)[1]
        is_ordered, is_asked = free.feature.is_ordered, np.isfinite(new) & ~self.origins.has(new)
        if is_ordered:
            is_asked &= (new < free.lows[0]) | (new > free.highs[-1])
        values, charges = new[is_asked], np.zeros(new.shape)
        if self.step:
            steps = (values - np.clip(values, free.lows[0], free.highs[-1])) / self.step
            steps = np.sign(steps) * np.ceil(np.abs(steps) - _STEP_NOISE)
            charges[is_asked] = self.curve(0.0, steps * self.step)
        elif is_ordered and self.curve.is_nested:
            charges[is_asked] = self.curve(np.clip(values, free.lows[0], free.highs[-1]), values)
        elif free.is_few:
            charges[is_asked] = self.curve(free.listed[:, None], values).min(axis=0)
        return charges

    @property
    def knots(self) -> Floats | None:
        return None if self.step else self.curve.knots


def refute(shared: ProofContext, region: Region, box: Box) -> None:
    """Returns only with a proof. Otherwise it raises a `Undecided`."""
    compiled, space, most = shared.compiled, shared.compiled.space, cost_cutoff_for(shared.budget)
    reached = _destinations(space, box, most)
    untied = untied_formulas(space.schema, box)
    anchor = anchor_of(compiled, box, untied)
    auxiliary = AuxiliaryVariables(free_space(compiled, _least_cost(space, box)))
    add_arithmetic(auxiliary, untied)
    formulas = RelaxedRules(compiled, auxiliary, box, anchor).formulas()
    cuts = {i: _edges(box[i]) for i in region.own}
    arrays = DecisionArrays(assembled(compiled, auxiliary, formulas))
    oracle = BoxOracle(shared, arrays, reached, anchor, cost_cutoff=most, cuts=cuts)
    oracle.attempt()
    if oracle.is_impossible:
        return
    if (point := oracle.last_tried) is None:
        raise Undecided()
    starts = [_best_start(space, i, box[i], point[i]) for i in range(len(box))]
    suspect = region.nearest(box, np.array(starts))
    mixed = [i for i in untied if box[i].free]
    raise Undecided(mixed or _at_fault(space, suspect, space.derive(suspect, point)), suspect)


def _least_cost(space: Space, box: Box) -> CompiledCost:
    def least(curves: dict[int, Curve]) -> dict[int, Curve]:
        steps = {i: space.value_domains[i].step * isinstance(c, Slopes) for i, c in curves.items()}
        return {i: _Least(curve, box[i], steps[i]) for i, curve in curves.items() if box[i].free}

    terms = tuple(replace(term, curves=least(term.curves)) for term in space.cost.terms)
    return CompiledCost(terms, space.cost.lower_curves)


def _edges(origins: Values) -> Floats:
    """Between these, the least charge is 0 or rises away from the origins."""
    free = origins.free
    codes = origins.stuck.between(-np.inf, np.inf).listed
    ends = np.append(free.lows[:1], above(free.highs[-1:]))
    return np.concatenate([ends, codes, above(codes)])


def _destinations(space: Space, box: Box, most: float) -> list[Values]:
    """Sets that hold wherever any member may stay or go."""
    reached = list(box)
    for i in np.flatnonzero(space.movable).tolist():
        if i not in space.derived and box[i].free:
            domain, curve = space.value_domains[i], space.cost.lower_curves[i]
            reached[i] = box[i] | _landings(domain, box[i].free, curve, most).free
    for i, derivation in space.derived.items():
        domain = space.value_domains[i]
        if space.movable[i]:
            reached[i] = box[i] | formula_values(derivation, reached).between(
                domain.low, domain.high
            )
    return reached


def _landings(domain: Domain, origins: Values, curve: Curve, most: float) -> Values:
    feature, (lows, highs) = origins.feature, origins.segments()
    low, high = domain.span(lows)[0], domain.span(highs)[1]
    if feature.is_ordered and curve.is_nested and np.isfinite(most):
        outermost = np.array([lows[0], highs[-1]])
        far = curve.reach(outermost, most, np.array([-LARGEST_VALUE, LARGEST_VALUE]))
        low, high = np.maximum(low, far[0]), np.minimum(high, far[1])
    landings = Values.of(feature, low, high).free
    if not landings or not (domain.is_listed or domain.step or domain.grid):
        return landings
    ends = landings.lows[0], landings.highs[-1]
    is_listed = origins.is_few and (domain.step or domain.moves is not None)
    if is_listed and sum(domain.count(x, *ends) for x in lows) <= _MOST_STEPS * len(lows):
        return Values.of(feature, np.concatenate([domain.listing(x, *ends) for x in lows]))
    if domain.moves is not None:
        moves = [new for old, new in domain.moves.items() if origins.has(old)]
        landings &= Values.of(feature, np.concatenate([[], *moves]))
    if domain.values is not None:
        landings &= Values.of(feature, domain.values)
    if domain.grid:
        anywhere = replace(domain.landing(), low=-np.inf, high=np.inf, values=None, moves=None)
        if anywhere.count(ends[0], *ends) <= _MOST_STEPS:
            landings &= Values.of(feature, anywhere.listing(ends[0], *ends))
    return landings & _stepped(origins, domain.step, ends) if domain.step else landings


def _stepped(origins: Values, step: float, ends: tuple[float, float]) -> Values:
    """The origins, shifted by every number of steps that leads to between `ends`."""
    lows, highs = origins.lows, origins.highs
    first, last = np.floor((ends[0] - highs[-1]) / step), np.ceil((ends[1] - lows[0]) / step)
    if (last - first) * len(lows) > 16 * _MOST_STEPS:
        return Values.of(origins.feature, *ends)
    shifts = step * np.arange(first, last + 1)[:, None]
    noise = ROUNDING * (np.abs(shifts) + np.maximum(np.abs(lows), np.abs(highs)))
    return Values.of(origins.feature, lows + shifts - noise, highs + shifts + noise)


def _best_start(space: Space, i: int, origins: Values, value: float) -> float:
    """The one from which `value` is allowed, if there is one, and cheapest."""
    if origins.has(value) or not origins.free or i in space.derived:
        return value
    starts = np.union1d(*origins.free.segments())
    if step := space.value_domains[i].step:
        starts = np.union1d(
            starts, origins.free.nearest(value - step * np.rint((value - starts) / step))
        )
    is_barred = space.value_domains[i].ceil(starts, value) != value
    return starts[np.lexsort([space.cost.lower_curves[i](starts, value), is_barred])[0]]


def _at_fault(space: Space, suspect: Floats, point: Floats) -> list[int]:
    """The features of the rules that keep the suspect from the point; else those that it moves."""
    broken = (rule for rule, is_broken in breaches(space, suspect, point[None]) if is_broken[0])
    ensured = (each for required in space.ensured for each in comparisons(required.condition))
    unmet = (c for c in ensured if reads_old(c) and not holds(space.schema, c, suspect, point))
    read = [space.schema.positions[name] for rule in (*broken, *unmet) for name in rule.names]
    return read or np.flatnonzero(differs(suspect, point)).tolist()
