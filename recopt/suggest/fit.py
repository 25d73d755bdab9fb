"""How well a formula gives a column, by the standard that `Derived` is held to."""

from functools import cached_property

import numpy as np

from recopt.numerics import tolerance
from recopt.space.agreement import precision
from recopt.space.space import Space
from recopt.spec.expressions import Expression
from recopt.suggest.evidence import FEWEST_ROWS, MOST_BROKEN, written

DIGITS = range(1, 7)  # a constant is tried with this many significant digits, the fewest first


class Fit:
    """How well `expression` gives the column of the feature at `target`.

    Attributes
    ----------
    operands
        The positions of the features in `expression`.
    rows
        The number of rows in which both the column and the formula have a value.
    inexact, misses
        Of those, how many differ at all, and how many by more than the column is rounded.
    undefined
        The number of further rows, in which the column has a value but the formula divides by 0.
    """

    def __init__(self, space: Space, target: int, expression: Expression) -> None:
        self.target = target
        self.expression = expression
        feature = space.schema.features[target]
        positions = space.schema.positions
        self.operands = tuple(dict.fromkeys(positions[term.name] for term in expression.terms))
        stored = space.data[:, target]
        with np.errstate(all="ignore"):
            computed = expression.evaluate(lambda term: space.data[:, positions[term.name]])
        is_given = ~feature.is_stuck(stored) & ~np.isnan(space.data[:, self.operands]).any(axis=1)
        is_compared = is_given & np.isfinite(computed)
        errors = np.abs(stored - computed)[is_compared]
        stored = stored[is_compared]
        rounding = precision(stored, space.seen[target].values, feature.scale)
        self.rows = len(stored)
        self.undefined = int((is_given & ~is_compared).sum())
        self.inexact = int((errors > tolerance(stored, scale=feature.scale)).sum())
        self.misses = int((errors > rounding).sum())

    @cached_property
    def holds(self) -> bool:
        """Whether enough rows were compared, and nearly all of them agree."""
        return self.rows >= FEWEST_ROWS and self.misses <= MOST_BROKEN * self.rows


def scaled(expression: Expression, factor: float, digits: int) -> Expression:
    """`expression` times a positive `factor`, cut to that many significant `digits`.

    It is written as a division where a whole divisor is as accurate: x / 12, not 0.083 * x.
    """
    multiplier = written(factor, digits)
    divisor = written(1 / factor, digits)
    is_as_accurate = abs(divisor * factor - 1) <= abs(multiplier / factor - 1) + 1e-9
    if isinstance(divisor, int) and divisor > 1 and is_as_accurate:
        return expression / divisor
    return expression if multiplier == 1 else multiplier * expression
