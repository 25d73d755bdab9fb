"""Columns that are computed from others, as `Derived` rules."""

import numpy as np

from recopt.space.space import Space
from recopt.spec.expressions import FeatureComparison, new
from recopt.spec.rules import Derived, JointActionRule, Link
from recopt.suggest.evidence import FEWEST_ROWS, MOST_BROKEN, Finding, kept_by, names_at, numbers
from recopt.suggest.fit import Fit
from recopt.suggest.products import products
from recopt.suggest.sums import sums


def formulas(space: Space) -> list[Finding]:
    """A finding for each column that is a sum of others, or else a product or a quotient."""
    free = [i for i in numbers(space) if i not in space.derived]
    if len(free) < 2 or len(space.data) < FEWEST_ROWS:
        return []
    fits = {fit.target: fit for fit in sums(space, free)}
    for fit in products(space, numbers(space)):
        if fit.target not in space.derived:
            fits.setdefault(fit.target, fit)
    return [_finding(space, fit) for fit in fits.values() if not _is_stated(space, fit)]


def _is_stated(space: Space, fit: Fit) -> bool:
    """Whether a rule of the problem links these features already."""
    involved = set(names_at(space, (fit.target, *fit.operands)))
    return any(
        involved <= set(rule.names)
        for rule in space.rules_about[fit.target]
        if isinstance(rule, Derived | Link | JointActionRule)
        or (isinstance(rule, FeatureComparison) and rule.sense == "==")
    )


def _finding(space: Space, fit: Fit) -> Finding:
    """`Derived` if the formula holds in every row; else an equation if it can be one; else a
    remark.

    An equation tolerates a few rows that break it and allows rules on the column's own actions, so
    it is also the fallback for `Derived`. But it must be linear, and hold without rounding.
    """
    name = space.schema.features[fit.target].name
    rule = Derived(name, fit.expression)
    rows = kept_by(fit.rows - fit.misses, fit.rows)
    is_exact = fit.expression.is_linear and fit.inexact <= MOST_BROKEN * fit.rows
    is_needed = np.any(space.movable[[fit.target, *fit.operands]])
    equation = new(name) == fit.expression if is_exact and is_needed else None
    if not fit.misses:
        return Finding(rule, f"The column equals this in {rows}, to its precision.", equation)
    if equation is not None:
        return Finding(equation, f"Holds in {rows}. Derived would need all.")
    return Finding(
        None,
        f"{rule!r} holds in {rows}. Correct the other {fit.misses:,}, and it can be stated.",
    )
