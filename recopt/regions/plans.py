"""Turn one member's action into a plan: an action for each member of a box.

Mostly each feature goes toward the member's new value, as far as its own rules and its share of the
budget allow, so that the plan keeps those by construction. The features of a `Link` or a `Wait`
are shifted as the member's are, and those of a `Together` go to the member's combination.
"""

from collections.abc import Collection, Sequence

import numpy as np

from recopt.data.derived import Derivation
from recopt.data.features import Kind
from recopt.numerics import LARGEST_VALUE, Bools, Floats, differs, tidy
from recopt.regions.box_map import FeatureMap
from recopt.regions.region import Undecided, formula_values
from recopt.regions.shares import most_charge, shares_of
from recopt.space.conditions import terms
from recopt.space.curves import Curve
from recopt.space.domains import Domain
from recopt.space.space import Space
from recopt.space.values import Box, Values
from recopt.tolerances import ROUNDING

_PARTS_OF_A_SHIFT = 16


def planned(
    space: Space,
    box: Box,
    applicant: Floats,
    point: Floats,
    budget: float | None,
    sliding: Collection[int] = (),
) -> list[FeatureMap]:
    """Courses that keep each feature's rules, the links, bundles and formulas, and the budget.

    The `sliding` features aim at the member's change, and not at its new value.
    """
    moved = differs(applicant, point)
    courses = _tied_courses(space, box, applicant, point)
    shares = shares_of(space.cost, box, courses, applicant, point, budget)
    may_act = space.links.own_actions(applicant, point) != 0
    for bundle in (list(each.features) for each in space.bundles):
        may_act[bundle] = moved[bundle].any()
    for limit in (limit for limit in space.limits if not limit.holds(may_act)):
        raise Undecided([i for bundle in limit.bundles for i in bundle])
    for i in (i for i in range(len(box)) if i not in courses and i not in space.derived):
        # A feature that the member leaves alone may still gather the others at its value.
        is_bound = i in space.coupled or any(limit.among[i] for limit in space.limits)
        way = np.sign(point[i] - applicant[i]) if is_bound or space.domains[i].step else None
        is_stuck = box[i].feature.is_stuck(point[i])
        if space.movable[i] and way != 0 and not is_stuck:
            by_term = zip(space.cost.terms, shares[:, i], strict=True)
            levels = [(term.curves[i], own) for term, own in by_term if i in term.curves]
            change = _change(space.domains[i], applicant[i], point[i]) if i in sliding else None
            courses[i] = _toward(space.domains[i], box[i], point[i], way, levels, change)
    found = [courses.get(i) or FeatureMap.at_rest(each) for i, each in enumerate(box)]
    for i, derivation in space.derived.items():
        if any(found[j].moves for j in derivation.operands):
            found[i] = _derived_course(space, derivation, box, found)
    return found


def read_as_changes(space: Space, applicant: Floats, point: Floats) -> set[int]:
    """The moved numbers whose old value or change some rule reads."""
    conditions = [each.rule for each in space.guarded_rows] + [
        r.condition for r in space.requirements
    ]
    read = (term for each in conditions for term in terms(each) if term.when != "new")  # type: ignore[arg-type]
    found = {space.schema.positions[term.name] for term in read}
    return {
        i for i in found if space.schema.features[i].is_numeric and differs(applicant, point)[i]
    }


def _tied_courses(
    space: Space, box: Box, applicant: Floats, point: Floats
) -> dict[int, FeatureMap]:
    moved, links, shifted = differs(applicant, point), space.links, set()
    groups = [(i, *(source for source, _ in pairs)) for i, pairs in links.sources.items()]
    for group in (*groups, *(wait.features for wait in space.waits)):
        shifted |= set(group) if moved[list(group)].any() else set()
    by_level = set(links.follower_tables)
    by_level |= {s for i in links.sources for s, _, term in links.into(i) if term is not None}
    gathered = {
        i for each in space.together if moved[list(each.features)].any() for i in each.features
    }
    courses = {}
    for i in sorted(shifted | gathered):
        must_be_one = i in links.features if i in gathered else i in by_level
        if box[i].count > 1 and (must_be_one or (box[i].stuck and (box[i].free or i in gathered))):
            raise Undecided([i])
        domain = space.value_domains[i]
        if i in gathered:
            old = FeatureMap.at_rest(box[i]).old
            new = np.full(old.shape, point[i])
            is_open = ~differs(old, new) | (domain.ceil(old, new) == new)
            is_open &= (old[:, :1] == old[:, 1:]) | _is_plain(domain)
        elif moved[i]:
            old = _in_parts(box[i])
            new, is_open = _shifted(domain, old, _change(domain, applicant[i], point[i]))
        else:
            continue
        if not is_open.all():
            raise Undecided([i], np.where(np.arange(len(box)) == i, old[~is_open][0], applicant))
        courses[i] = FeatureMap(box[i].feature, old, new)
    return courses


def _toward(
    domain: Domain,
    values: Values,
    target: float,
    way: float | None,
    levels: Sequence[tuple[Curve, Floats]],
    change: Floats | None,
) -> FeatureMap:
    """Only those move for whom the target lies that `way`, if one is given. With a `change`, each
    has a target of its own."""
    old, resting = FeatureMap.at_rest(values.free).old, FeatureMap.at_rest(values.stuck)
    is_shift = domain.step > 0 or change is not None
    if not values.free.is_few:
        sides = (side for side in values.free.halves(target) if side)
        old = np.vstack([_in_parts(s) if is_shift else FeatureMap.at_rest(s).old for s in sides])
    rises = old[:, 0] < target if change is None else np.full(len(old), change > 0)
    start, is_wide = np.where(rises, old[:, 0], old[:, 1]), old[:, 0] < old[:, 1]
    goal = np.full(len(old), target) if change is None else tidy(start + change, np.abs(start))
    if not domain.feature.is_ordered:
        goal = np.where(domain.ceil(start, goal) == goal, goal, start)
    else:
        if domain.step:  # a step past the target is better than none
            past = np.where(rises, domain.ceil(start, goal), domain.floor(start, goal))
            goal = np.where(np.isfinite(past), past, goal)
        for curve, (aim, _) in levels:
            if (over := curve(start, goal) > aim).any():
                goal[over] = curve.reach(start[over], aim, goal[over])
        goal = np.where(rises, domain.floor(start, goal), domain.ceil(start, goal))
        goal = goal if way is None else np.where(rises == (way > 0), goal, start)
    new, is_open = np.column_stack([goal, goal]), ~is_wide | _is_plain(domain)
    if is_shift and is_wide.any():
        new, at_ends = _shifted(domain, old, _change(domain, start, goal)[:, None])
        is_open = at_ends[:, 0] & at_ends[:, 1]
    elif is_wide.any():  # those who are past the goal already stay
        turn = np.clip(goal, old[:, 0], old[:, 1])
        ahead = np.sort([turn, np.where(rises, old[:, 1], old[:, 0])], axis=0).T
        ahead = ahead[ahead[:, 0] < ahead[:, 1]]
        resting += FeatureMap(values.feature, ahead, ahead)
        old = np.sort([start, turn], axis=0).T
    for curve, (_, most) in levels:
        is_open &= most_charge(curve, old, new) <= most
    return FeatureMap(values.feature, old, np.where(is_open[:, None], new, old)) + resting


def _is_plain(domain: Domain) -> bool:
    """Whether a value that may be reached from afar may be reached from nearer too."""
    return domain.moves is None and not domain.step


def _in_parts(values: Values) -> Floats:
    """Segments by their ends; short ones, so that the cost of a shift has a close bound."""
    if values.is_few:
        return FeatureMap.at_rest(values).old
    edges = np.linspace(values.lows[0], values.highs[-1], _PARTS_OF_A_SHIFT + 1)[1:-1]
    lows = np.union1d(values.lows, values.ceil(edges))
    lasts = values.floor(np.append(np.nextafter(lows[1:], -np.inf), np.inf))
    return np.column_stack([lows, lasts])


def _change(domain: Domain, old: Floats, new: Floats) -> Floats:
    change = tidy(new - old, np.abs(old))
    return np.rint(change / domain.step) * domain.step if domain.step else change


def _shifted(domain: Domain, old: Floats, change: Floats) -> tuple[Floats, Bools]:
    """The segments' new ends, and at which of those the shift is allowed."""
    wished = tidy(old + change, np.abs(old))
    new = domain.project(old, wished)
    noise = ROUNDING * (np.abs(old) + np.abs(change)) * (domain.feature.kind is Kind.REAL)
    is_open = np.abs(new - wished) <= noise
    is_even = not (domain.is_listed or domain.grid or domain.single)
    codes = domain.feature.special_codes
    meets_code = ((new[:, :1] <= codes) & (codes <= new[:, 1:])).any(axis=1, keepdims=True)
    return new, is_open & ((old[:, :1] == old[:, 1:]) | (is_even & ~meets_code))


def _derived_course(
    space: Space, derivation: Derivation, box: Box, courses: Sequence[FeatureMap]
) -> FeatureMap:
    """Any start may lead to any end. Where an operand is missing, it stays missing."""
    i, domain = derivation.position, space.value_domains[derivation.position]
    images = [each.image for each in courses]
    if (image := _recomputed(derivation, images)) is None:
        return courses[i]
    has_missing = any(images[j].has_missing for j in derivation.operands)
    is_usable = bool(image) and not (len(image.stuck.lows) or len(box[i].stuck.lows))
    if image.has_missing:  # only those who lack a value already may end without one
        is_usable, has_missing = is_usable and not len(box[i].lows), True
    low, high = max(domain.low, -LARGEST_VALUE / 2), min(domain.high, LARGEST_VALUE / 2)
    if not is_usable or (image.lows < low).any() or (image.highs > high).any():
        raise Undecided([i])
    starts = np.append(box[i].lows[:1], box[i].highs[-1:])
    starts = np.append(starts, [np.nan] * box[i].has_missing)
    new = np.column_stack([image.lows, image.highs])
    old = np.repeat(starts, len(new))[:, None] + np.zeros(2)
    course = FeatureMap(image.feature, old, np.tile(new, (len(starts), 1)))
    return course + FeatureMap.at_rest(Values.of(image.feature, [], has_missing=has_missing))


def _recomputed(derivation: Derivation, images: Box) -> Values | None:
    """A formula's values for those who lack no operand for good; None if there is nobody."""
    sets = list(images)
    for j in derivation.operands:
        parent = derivation.parents.get(j)
        values = _recomputed(parent, images) if parent else images[j].between(-np.inf, np.inf)
        if values is None or not (values or parent):
            return None
        sets[j] = images[j] if values.has_missing else images[j].between(-np.inf, np.inf)
    return formula_values(derivation, sets)
