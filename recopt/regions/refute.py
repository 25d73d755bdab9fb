"""Prove that nobody in a box has recourse, by one search over where any applicant could go.

Each value is charged the least that any applicant pays for it, and each rule across features is
relaxed to what some applicant is allowed. For a box of one applicant, little is lost.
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
from recopt.regions.cover import anchor_of, unbound_formulas
from recopt.regions.region import Region, Undecided, formula_values
from recopt.regions.relaxed_rules import RelaxedRules
from recopt.space.checks import breaches
from recopt.space.conditions import comparisons, holds
from recopt.space.costs import CompiledCost
from recopt.space.curves import Curve, Slopes
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.space.values import Box, Values
from recopt.tolerances import REGION_STEP_NOISE, ROUNDING

# Beyond these counts, destinations are taken as a whole interval and not one by one.
_MOST_STEPS = 256
_MOST_SHIFTED_INTERVALS = 4096


def refute(context: ProofContext, region: Region, box: Box) -> None:
    """Return if nobody in the box is accepted or has recourse. Otherwise raise `Undecided`."""
    compiled = context.compiled
    space = compiled.space
    cost_cutoff = cost_cutoff_for(context.budget)
    destinations = _destinations(space, box, cost_cutoff)
    unbound = unbound_formulas(space.schema, box)
    anchor = anchor_of(compiled, box, unbound)

    auxiliary = AuxiliaryVariables(free_space(compiled, _least_cost(space, box)))
    add_arithmetic(auxiliary, unbound)
    formulas = RelaxedRules(compiled, auxiliary, box, anchor).formulas()
    arrays = DecisionArrays(assembled(compiled, auxiliary, formulas))
    cuts = {i: _cost_breakpoints(box[i]) for i in region.underived}
    oracle = BoxOracle(context, arrays, destinations, anchor, cost_cutoff=cost_cutoff, cuts=cuts)
    oracle.attempt()
    if oracle.is_impossible:
        return

    point = oracle.last_tried
    if point is None:
        raise Undecided()
    # The relaxation has a point. Suspect the applicant who is best placed to reach it.
    starts = [_best_start(space, i, box[i], point[i]) for i in range(len(box))]
    suspect = region.nearest(box, np.array(starts))
    blamed = [i for i in unbound if box[i].free]
    if not blamed:
        blamed = _features_at_fault(space, suspect, space.derive(suspect, point))
    raise Undecided(blamed, suspect)


@dataclass(frozen=True)
class _LeastCharge(Curve):
    """A lower bound on what `curve` charges for a new value, from any of `origins`.

    It ignores the old value that it is given. With a `step`, the curve is `Slopes`, and a move is
    a whole number of steps.
    """

    curve: Curve
    origins: Values
    step: float

    def charge(self, old: Floats, new: Floats) -> Floats:
        free = self.origins.free
        is_ordered = free.feature.is_ordered
        new = np.broadcast_arrays(old, new)[1]
        is_charged = np.isfinite(new) & ~self.origins.has(new)
        if is_ordered:  # a value between two origins is left free, so that the curve is monotone
            is_charged &= (new < free.lows[0]) | (new > free.highs[-1])
        values = new[is_charged]
        charges = np.zeros(new.shape)
        if self.step:
            steps = (values - self._nearest_origin(values)) / self.step
            steps = np.sign(steps) * np.ceil(np.abs(steps) - REGION_STEP_NOISE)
            charges[is_charged] = self.curve(0.0, steps * self.step)
        elif is_ordered and self.curve.is_nested:  # a part of a move costs no more than the whole
            charges[is_charged] = self.curve(self._nearest_origin(values), values)
        elif free.is_few:
            charges[is_charged] = self.curve(free.listed[:, None], values).min(axis=0)
        return charges

    @property
    def knots(self) -> Floats | None:
        return None if self.step else self.curve.knots

    def _nearest_origin(self, values: Floats) -> Floats:
        free = self.origins.free
        return np.clip(values, free.lows[0], free.highs[-1])


def _least_cost(space: Space, box: Box) -> CompiledCost:
    """A cost of new points that is at most what any applicant of the box pays to get there."""
    terms = []
    for term in space.cost.terms:
        curves: dict[int, Curve] = {}
        for i, curve in term.curves.items():
            if box[i].free:
                step = space.value_domains[i].step if isinstance(curve, Slopes) else 0.0
                curves[i] = _LeastCharge(curve, box[i], step)
        terms.append(replace(term, curves=curves))
    return CompiledCost(tuple(terms), space.cost.lower_curves)


def _cost_breakpoints(origins: Values) -> Floats:
    """Cuts between which the least charge is 0, or rises away from the origins."""
    free = origins.free
    ends = np.append(free.lows[:1], above(free.highs[-1:]))
    special_codes = origins.stuck.between(-np.inf, np.inf).listed
    return np.concatenate([ends, special_codes, above(special_codes)])


def _destinations(space: Space, box: Box, cost_cutoff: float) -> list[Values]:
    """For each feature, a set with every value at which some applicant may stay or land."""
    reached = list(box)
    for i in np.flatnonzero(space.movable).tolist():
        if i not in space.derived and box[i].free:
            domain, curve = space.value_domains[i], space.cost.lower_curves[i]
            reached[i] = box[i] | _landings(domain, box[i].free, curve, cost_cutoff).free
    for i, derivation in space.derived.items():
        if space.movable[i]:
            domain = space.value_domains[i]
            computed = formula_values(derivation, reached)
            reached[i] = box[i] | computed.between(domain.low, domain.high)
    return reached


def _landings(domain: Domain, origins: Values, curve: Curve, cost_cutoff: float) -> Values:
    """A set with every value that one feature may move to from `origins`."""
    feature = origins.feature
    lows, highs = origins.segments()
    low, high = domain.span(lows)[0], domain.span(highs)[1]
    if feature.is_ordered and curve.is_nested and np.isfinite(cost_cutoff):
        outermost = np.array([lows[0], highs[-1]])
        affordable = curve.reach(outermost, cost_cutoff, np.array([-LARGEST_VALUE, LARGEST_VALUE]))
        low, high = np.maximum(low, affordable[0]), np.minimum(high, affordable[1])
    landings = Values.of(feature, low, high).free
    if landings and (domain.is_listed or domain.step or domain.grid):
        return _allowed_among(landings, domain, origins)
    return landings


def _allowed_among(landings: Values, domain: Domain, origins: Values) -> Values:
    """Narrow `landings` to the domain's listed values, grid or steps, where those are few."""
    feature = origins.feature
    low, high = landings.lows[0], landings.highs[-1]
    depends_on_origin = domain.step or domain.moves is not None
    if origins.is_few and depends_on_origin:
        starts = origins.segments()[0]
        if sum(domain.count(start, low, high) for start in starts) <= _MOST_STEPS * len(starts):
            listings = [domain.listing(start, low, high) for start in starts]
            return Values.of(feature, np.concatenate(listings))
    if domain.moves is not None:
        targets = [new for old, new in domain.moves.items() if origins.has(old)]
        landings &= Values.of(feature, np.concatenate([[], *targets]))
    if domain.values is not None:
        landings &= Values.of(feature, domain.values)
    if domain.grid:
        grid_only = replace(domain.landing(), low=-np.inf, high=np.inf, values=None, moves=None)
        if grid_only.count(low, low, high) <= _MOST_STEPS:
            landings &= Values.of(feature, grid_only.listing(low, low, high))
    if domain.step:
        landings &= _stepped(origins, domain.step, low, high)
    return landings


def _stepped(origins: Values, step: float, low: float, high: float) -> Values:
    """The origins, shifted by every number of steps that may lead into [low, high]."""
    lows, highs = origins.lows, origins.highs
    fewest = np.floor((low - highs[-1]) / step)
    most = np.ceil((high - lows[0]) / step)
    if (most - fewest) * len(lows) > _MOST_SHIFTED_INTERVALS:
        return Values.of(origins.feature, low, high)
    shifts = step * np.arange(fewest, most + 1)[:, None]
    noise = ROUNDING * (np.abs(shifts) + np.maximum(np.abs(lows), np.abs(highs)))
    return Values.of(origins.feature, lows + shifts - noise, highs + shifts + noise)


def _best_start(space: Space, i: int, origins: Values, value: float) -> float:
    """The origin from which `value` is cheapest; if possible, one from which it is allowed."""
    if origins.has(value) or not origins.free or i in space.derived:
        return value
    domain = space.value_domains[i]
    starts = np.union1d(*origins.free.segments())
    if domain.step:
        whole_steps_away = value - domain.step * np.rint((value - starts) / domain.step)
        starts = np.union1d(starts, origins.free.nearest(whole_steps_away))
    is_barred = domain.ceil(starts, value) != value
    charges = space.cost.lower_curves[i](starts, value)
    return starts[np.lexsort([charges, is_barred])[0]]


def _features_at_fault(space: Space, suspect: Floats, point: Floats) -> list[int]:
    """The features of the rules that keep the suspect from the point; else those that differ."""
    names = []
    for rule, is_broken in breaches(space, suspect, point[None]):
        if is_broken[0]:
            names += list(rule.names)
    for required in space.ensured:
        for comparison in comparisons(required.condition):
            if reads_old(comparison) and not holds(space.schema, comparison, suspect, point):
                names += list(comparison.names)
    if names:
        return [space.schema.positions[name] for name in names]
    return np.flatnonzero(differs(suspect, point)).tolist()
