"""Put a solution into words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from recopt.problem.leeway import Leeway
from recopt.space.bundles import Waiting
from recopt.space.numbers import Bools, Floats, differs
from recopt.space.schema import Schema
from recopt.spec.arguments import Name

if TYPE_CHECKING:
    from recopt.problem.results import Solution

Leeways = dict[Name, Leeway]


class Waited(NamedTuple):
    """A wait in words, and the features that it moves."""

    words: str
    names: tuple[Name, ...]


def waited(waits: Sequence[Waiting], old: Floats, new: Floats) -> tuple[Waited, ...]:
    """The waits in one row's action."""
    found = []
    for wait in waits:
        if length := int(wait.length(old, new)):
            moved = (i for i in wait.features if differs(old[i], new[i]))
            names = tuple(wait.schema.features[i].name for i in moved)
            found.append(Waited(f"wait {wait.rule.duration(length)}", names))
    return tuple(found)


class Wording:
    """What advice needs besides the numbers. The model is asked for ranges only on demand.

    A pickle holds the ranges and leaves the model behind.
    """

    def __init__(
        self,
        labels: Mapping[Name, str],
        find: Callable[[], Leeways] | Leeways,
        waits: tuple[Waited, ...] = (),
    ) -> None:
        self.labels, self._find, self.waits = labels, find, waits

    @cached_property
    def leeways(self) -> Leeways:
        return self._find() if callable(self._find) else self._find

    def __reduce__(self) -> tuple[Any, ...]:
        return Wording, (dict(self.labels), self.leeways, self.waits)

    def __deepcopy__(self, memo: Any) -> Wording:
        return self


def advice(solution: Solution, wording: Wording) -> str:
    lines = [_headline(solution)]
    for words, old, new, remark in _steps(solution, wording):
        change = f": {old} -> {new}" if old or new else ""
        lines.append(f"  {words}{change}" + (f" ({remark})" if remark else ""))
    return "\n".join(lines + [f"  {line}" for line in _closing(solution)])


def advice_html(solution: Solution, wording: Wording) -> str:
    steps = pd.DataFrame(_steps(solution, wording), columns=["change", "from", "to", ""])
    table = [steps.set_index("change").rename_axis(None)] if len(steps) else []
    return notebook_html(_headline(solution), *table, *_closing(solution))


def notebook_html(*parts: str | pd.DataFrame) -> str:
    """Paragraphs and tables. Nothing in them is taken for markup or for mathematics."""
    with pd.option_context("display.max_colwidth", None):
        body = [
            f"<p>{escape(part)}</p>"
            if isinstance(part, str)
            else part.to_html(max_rows=60, na_rep="", float_format="{:.4g}".format)
            for part in parts
        ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(body)}</div>'


def shown(value: Any) -> str:
    """A value with every digit that it takes to type it back in."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def change_summary(
    schema: Schema, waits: Sequence[Waiting], old: Floats, new: Floats, indirect: Bools
) -> list[str]:
    """Each row's changes on one line."""
    parts: list[list[str]] = [[] for _ in range(len(old))]
    for row in range(len(old)) if waits else ():
        parts[row] += [wait.words for wait in waited(waits, old[row], new[row])]
    for i, feature in enumerate(schema.features):
        if feature.is_hidden:
            continue
        for row in np.flatnonzero(differs(old[:, i], new[:, i])).tolist():
            before, after = (shown(feature.label(values[row, i])) for values in (old, new))
            follows = " (follows)" if indirect[row, i] else ""
            parts[row].append(f"{feature.name}: {before} -> {after}{follows}")
    return ["; ".join(changes) for changes in parts]


def _steps(solution: Solution, wording: Wording) -> list[tuple[str, str, str, str]]:
    """For each change: the feature in words, its two values, and a remark. Waits come first."""

    def line(name: Name, remark: str) -> tuple[str, str, str, str]:
        old, new = solution.changes[name]
        return str(wording.labels.get(name, name)), shown(old), shown(new), remark

    steps = []
    for wait in wording.waits:
        steps += [(wait.words, "", "", ""), *(line(name, "by waiting") for name in wait.names)]
    passing = {name for wait in wording.waits for name in wait.names}
    for name in (name for name in solution.changes if name not in passing):
        remark = "follows" if name in solution.indirect else ""
        if not remark and name in wording.leeways:
            low, high, step = wording.leeways[name]
            low, high = (f'"{end}"' if isinstance(end, str) else shown(end) for end in (low, high))
            remark = f"or to between {low} and {high}"
            remark += f", in steps of {shown(step)}" if step else ""
        steps.append(line(name, remark))
    return steps


def _closing(solution: Solution) -> list[str]:
    score = f"Score: {solution.score_before:.4g} -> {solution.score_after:.4g}"
    is_scored = bool(solution.changes) and not np.isnan(solution.score_before)
    return [score] * is_scored + [f"Note: {solution.reason}"] * bool(solution.reason)


def _headline(solution: Solution) -> str:
    cost, bound = solution.cost, solution.lower_bound
    match solution.status:
        case "accepted" if np.isnan(solution.score_before):
            return "Accepted as it is."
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
