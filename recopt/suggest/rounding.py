"""`Round` for each amount: a size that a person would name, and that costs little."""

import math

import numpy as np

from recopt.data.features import Kind
from recopt.data.reference import Distribution
from recopt.numerics import LARGEST_INTEGER
from recopt.space.space import Space
from recopt.spec.base import Condition
from recopt.spec.conditions import Ensure
from recopt.spec.expressions import FeatureComparison
from recopt.spec.label import Labels
from recopt.spec.rules import Allowed, JointActionRule, Round, Step, Transitions
from recopt.suggest.evidence import Finding, has_rule, numbers, written
from recopt.suggest.meanings import Measure, meaning_of
from recopt.tolerances import FLOAT32_DECIMAL_NOISE, FLOAT64_DECIMAL_NOISE

_FEWEST_STEPS = 10  # across the middle half of the values, and across what the rules allow
_MOST_DECIMALS = 6


def roundings(space: Space, labels: Labels) -> list[Finding]:
    """A `Round` for each amount that can be acted on, and whose values no rule restricts yet."""
    exact = _held_to_exact_values(space)
    found = []
    for i in numbers(space):
        is_restricted = has_rule(space, i, Round, Step, Allowed, Transitions, JointActionRule)
        is_time = meaning_of(space.schema.features[i], labels).measure is Measure.ELAPSED_TIME
        if space.domains[i].acts and i not in exact and not is_restricted and not is_time:
            finding = _rounding(space, i)
            if finding is not None:
                found.append(finding)
    return found


def _held_to_exact_values(space: Space) -> set[int]:
    """The features that a link or an equation may need at a value that is not round."""
    leaves: list[Condition] = list(space.compared)
    for rule in space.rules:
        stated = rule.condition if isinstance(rule, Ensure) else rule
        if hasattr(stated, "leaves"):
            leaves += stated.leaves()
    exact: set[int] = set()
    for leaf in leaves:
        if isinstance(leaf, FeatureComparison) and leaf.sense in ("==", "in"):
            exact.update(space.schema.positions[name] for name in leaf.names)
    for i in reversed(space.derived):  # results before their operands, so that chains are followed
        if i in exact:
            exact.update(space.derived[i].operands)
    return exact | set(space.followers)


def _rounding(space: Space, i: int) -> Finding | None:
    """Round to the largest power of ten that leaves enough steps, or to the values' own unit."""
    feature = space.schema.features[i]
    seen = space.seen[i]
    domain = space.domains[i]
    low, high = _middle_half(seen)
    room = min(high - low, domain.high - domain.low, domain.action_high - domain.action_low)
    if not room > 0:
        return None
    size = written(10.0 ** math.floor(math.log10(room / _FEWEST_STEPS) + 1e-9))
    evidence = (
        f"The middle half of its values lies between {written(low, 4)} and {written(high, 4)}."
    )
    unit = _unit(seen)
    if unit:
        is_multiple = abs(math.remainder(size / unit, 1)) <= 1e-9
        if unit >= size or not is_multiple:
            size = unit
            evidence = "Each of its values is a multiple of this."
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
    relative_error = FLOAT32_DECIMAL_NOISE if is_single else FLOAT64_DECIMAL_NOISE
    for decimals in range(_MOST_DECIMALS + 1):
        shifted = seen.values * 10**decimals
        if np.abs(shifted).max() > LARGEST_INTEGER:  # every such double is whole
            break
        whole = np.rint(shifted)
        if (np.abs(shifted - whole) <= np.fmin(np.abs(shifted) * relative_error, 0.1)).all():
            return written(np.gcd.reduce(whole.astype(np.int64)) / 10**decimals)
    return 0.0
