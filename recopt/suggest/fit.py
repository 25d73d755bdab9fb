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
    """`expression` against the column at `target`.

    Of the `rows` in which both have a value, `inexact` differ, and `misses` differ by more than
    the column is rounded. In `holes` more, the column has a value though the formula divides by 0.
    """

    def __init__(self, space: Space, target: int, expression: Expression) -> None:
        feature, places = space.schema.features[target], space.schema.positions
        self.target, self.expression = target, expression
        self.operands = tuple(dict.fromkeys(places[term.name] for term in expression.terms))
        stored = space.data[:, target]
        with np.errstate(all="ignore"):
            computed = expression.evaluate(lambda term: space.data[:, places[term.name]])
        is_given = ~feature.is_stuck(stored) & ~np.isnan(space.data[:, self.operands]).any(axis=1)
        is_known = is_given & np.isfinite(computed)
        stored, errors = stored[is_known], np.abs(stored - computed)[is_known]
        self.rows, self.holes = len(stored), int((is_given & ~is_known).sum())
        self.inexact = int((errors > tolerance(stored, scale=feature.scale)).sum())
        self.misses = int(
            (errors > precision(stored, space.seen[target].values, feature.scale)).sum()
        )

    @cached_property
    def holds(self) -> bool:
        return self.rows >= FEWEST_ROWS and self.misses <= MOST_BROKEN * self.rows


def scaled(expression: Expression, factor: float, digits: int) -> Expression:
    """`expression` times a positive `factor` that is cut to `digits`, or whose inverse is."""
    times, over = written(factor, digits), written(1 / factor, digits)
    if (
        over > 1
        and isinstance(over, int)
        and abs(over * factor - 1) <= abs(times / factor - 1) + 1e-9
    ):
        return expression / over
    return expression if times == 1 else times * expression
