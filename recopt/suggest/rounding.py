"""`Round` for each amount: a size that a person would name, and that costs little."""

import math

import numpy as np

from recopt.data.features import Kind
from recopt.data.reference import Distribution
from recopt.space.space import Space
from recopt.spec.conditions import Ensure
from recopt.spec.expressions import FeatureComparison
from recopt.spec.rules import Allowed, Round, Step, Together, Transitions, Wait
from recopt.suggest.evidence import Finding, has_rule, numbers, written

_FEWEST_STEPS = 10  # across the middle half of the values, and across what the rules allow
_MOST_DECIMALS = 6


def roundings(space: Space) -> list[Finding]:
    exact = _held_to_exact_values(space)
    return [
        finding
        for i in numbers(space)
        if space.domains[i].acts
        and i not in exact
        and not has_rule(space, i, Round, Step, Allowed, Transitions, Together, Wait)
        and (finding := _rounding(space, i))
    ]


def _held_to_exact_values(space: Space) -> set[int]:
    """The features that a link or an equation may need at a value that is not round."""
    stated = (rule.condition if isinstance(rule, Ensure) else rule for rule in space.rules)
    leaves = [leaf for each in stated if hasattr(each, "leaves") for leaf in each.leaves()]
    equations = (
        each
        for each in (*leaves, *space.compared)
        if isinstance(each, FeatureComparison) and each.sense in ("==", "in")
    )
    named = {space.schema.positions[name] for each in equations for name in each.names}
    for i in reversed(space.derived):
        named.update(space.derived[i].operands if i in named else ())
    return named | set(space.links.sources)


def _rounding(space: Space, i: int) -> Finding | None:
    feature, seen, domain = space.schema.features[i], space.seen[i], space.domains[i]
    low, high = _middle_half(seen)
    room = min(high - low, domain.high - domain.low, domain.action_high - domain.action_low)
    if not room > 0:
        return None
    size = written(10.0 ** math.floor(math.log10(room / _FEWEST_STEPS) + 1e-9))
    evidence = (
        f"The middle half of its values lies between {written(low, 4)} and {written(high, 4)}."
    )
    unit = _unit(seen)
    if unit and (unit >= size or abs(math.remainder(size / unit, 1)) > 1e-9):
        size, evidence = unit, "Each of its values is a multiple of this."
    if feature.kind is Kind.INTEGER and size <= 1:
        return None
    return Finding(Round(feature.name, size), evidence)


def _middle_half(seen: Distribution) -> tuple[float, float]:
    """The quartiles. A value that most rows have, as 0 often is, counts no more than the next."""
    counts = seen.counts.copy()
    if counts.max() > seen.size / 4:
        counts[counts.argmax()] = np.sort(counts)[-2]
    shares = np.cumsum(counts) / counts.sum()
    low, high = seen.values[np.searchsorted(shares, [0.25, 0.75])].tolist()
    return (low, high) if low < high else (seen.low, seen.high)


def _unit(seen: Distribution) -> float:
    """The largest decimal of which every value is a multiple; 0 if there is none."""
    is_single = (seen.values.astype(np.float32) == seen.values).all()
    for decimals in range(_MOST_DECIMALS + 1):
        counts = seen.values * 10**decimals
        noise = np.abs(counts) * (1e-7 if is_single else 1e-14)
        if np.abs(counts).max() > 2**53:
            break
        if (np.abs(counts - np.rint(counts)) <= np.fmin(noise, 0.1)).all():
            return written(np.gcd.reduce(np.rint(counts).astype(np.int64)) / 10**decimals)
    return 0.0
