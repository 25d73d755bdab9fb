"""Put a solution into words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from recopt.space.numbers import Bools, Floats, differs
from recopt.space.schema import Schema

if TYPE_CHECKING:
    from recopt.problem.results import Context, Solution


def advice(solution: Solution, context: Context) -> str:
    lines = [_headline(solution)]
    for name, (old, new) in solution.changes.items():
        follows = " (follows)" if name in solution.indirect else ""
        lines.append(f"  {context.labels.get(name, name)}: {shown(old)} -> {shown(new)}{follows}")
    if solution.changes:
        lines.append(f"  Score: {solution.score_before:.4g} -> {solution.score_after:.4g}")
    if solution.reason:
        lines.append(f"  Note: {solution.reason}")
    return "\n".join(lines)


def shown(value: Any) -> str:
    """A value with every digit that it takes to type it back in."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def change_summary(schema: Schema, old: Floats, new: Floats, indirect: Bools) -> list[str]:
    """Each row's changes on one line."""
    parts: list[list[str]] = [[] for _ in range(len(old))]
    for i, feature in enumerate(schema.features):
        for row in np.flatnonzero(differs(old[:, i], new[:, i])).tolist():
            before, after = (shown(feature.label(values[row, i])) for values in (old, new))
            follows = " (follows)" if indirect[row, i] else ""
            parts[row].append(f"{feature.name}: {before} -> {after}{follows}")
    return ["; ".join(changes) for changes in parts]


def _headline(solution: Solution) -> str:
    cost, bound = solution.cost, solution.lower_bound
    match solution.status:
        case "accepted":
            return f"Accepted as it is (score {solution.score_before:.4g})."
        case "optimal":
            return f"Cheapest action (cost {cost:.4g}, proved optimal):"
        case "feasible":
            floor = f"; none costs less than {bound:.4g}" if bound > 0 else ""
            return f"An action that works (cost {cost:.4g}, not proved cheapest{floor}):"
        case "infeasible":
            within = f" within the budget of {bound:.4g}" if np.isfinite(bound) else ""
            return f"No recourse: it is proved that no allowed action{within} will do."
    floor = f" None costs less than {bound:.4g}." if bound > 0 else ""
    return f"Undecided: no action was found, and none is ruled out.{floor}"
