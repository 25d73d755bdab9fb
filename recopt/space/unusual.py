"""The cells of a query that are unlike anything in the reference rows."""

import numpy as np

from recopt.data.features import Feature
from recopt.numerics import Bools, Floats
from recopt.space.space import Space
from recopt.spec.arguments import suggestion

_MOST_LETTERS = 200


class UsualValues:
    """For each feature, the encoded values that need no remark.

    Those are the levels that `data` or a rule has, and the numbers that are outside the range of
    `data` by no more than its width, or are inside a stated bound.
    """

    def __init__(self, space: Space) -> None:
        self._features = space.schema.features
        ends = [_usual_range(space, i) for i in range(len(self._features))]
        self._low, self._high = np.array(ends, dtype=np.float64).T

    def unusual(self, rows: Floats) -> Bools:
        """Rows by features. A missing value or a special code is never unusual."""
        outside = (rows < self._low) | (rows > self._high)
        for i in np.flatnonzero(outside.any(axis=0)).tolist():
            outside[:, i] &= ~self._features[i].is_stuck(rows[:, i])
        return outside


def remark(space: Space, i: int, value: float) -> str:
    """What is unusual about a value of feature `i`, and what to check."""
    feature, seen = space.schema.features[i], space.seen[i]
    holds = f"column {feature.name!r} holds {repr(feature.label(value))[:_MOST_LETTERS]}"
    if feature.is_numeric:
        return (
            f"{holds}, far outside the reference data, which spans {seen.low:.7g} to "
            f"{seen.high:.7g}. Check its unit."
        )
    if feature.encoding != "plain":
        return f"no column of {feature.name!r} is set, though the reference data always sets one."
    return f"{holds}, {lacked_level(feature, feature.label(value))}"


def lacked_level(feature: Feature, level: object) -> str:
    """The end of a sentence about an unknown level, with the nearest known one."""
    hint = suggestion(str(level)[:_MOST_LETTERS], feature.levels[: feature.known])
    return f"a category that the reference data lacks. {hint}"


def _usual_range(space: Space, i: int) -> tuple[float, float]:
    """The least and the greatest encoded value of feature `i` that need no remark."""
    feature, seen, domain = space.schema.features[i], space.seen[i], space.domains[i]
    if feature.is_ignored or not feature.columns or not seen.size:
        return -np.inf, np.inf
    if not feature.is_numeric:
        return 0, feature.known - 1
    width = seen.high - seen.low or max(abs(seen.high), 1.0)
    ends = [seen.low - width, seen.high + width]
    ends += [bound for bound in (domain.low, domain.high) if np.isfinite(bound)]
    return min(ends), max(ends)
