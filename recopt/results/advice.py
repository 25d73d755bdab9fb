"""Put a solution into words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from html import escape
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from recopt.data.schema import Schema
from recopt.numerics import Bools, Floats, differs
from recopt.problem.verifier import Verifier
from recopt.results.numerals import abridged, shown, value_in_words
from recopt.results.ranges import AcceptedRange, leeways
from recopt.results.rounding import NEARLY_EXACT, rounded
from recopt.space.bundles import Waiting
from recopt.spec.arguments import Name
from recopt.spec.label import Label, Labels, label_of
from recopt.storage.pickling import stored

Leeways = dict[Name, AcceptedRange]
Changes = dict[Name, tuple[Any, Any]]


@stored
class Printed(NamedTuple):
    """An action in the values that are printed, with what holds for those very values."""

    changes: Changes
    cost: float
    score: float
    leeways: Leeways


class Outcome(Protocol):
    """What advice reads of an answer."""

    @property
    def status(self) -> str: ...
    @property
    def cost(self) -> float: ...
    @property
    def lower_bound(self) -> float: ...
    @property
    def changes(self) -> Changes: ...
    @property
    def indirect(self) -> tuple[Name, ...]: ...
    @property
    def score_before(self) -> float: ...
    @property
    def score_after(self) -> float: ...
    @property
    def reason(self) -> str | None: ...


class Step(NamedTuple):
    words: str
    old: str = ""
    new: str = ""
    remark: str = ""

    def __str__(self) -> str:
        change = f": {self.old} -> {self.new}" if self.old or self.new else ""
        return self.words + change + (f" ({self.remark})" if self.remark else "")


@stored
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


def changes_between(schema: Schema, old: Floats, new: Floats) -> Changes:
    moved = ((schema.features[i], i) for i in np.flatnonzero(differs(old, new)))
    return {f.name: (f.label(old[i]), f.label(new[i])) for f, i in moved if not f.is_hidden}


def in_round_values(
    verifier: Verifier, new: Floats, cost_cutoff: float, has_ranges: bool
) -> Printed | None:
    """The action `new` for the verifier's one row in fewer digits; None if it has none to lose."""
    (point,), (cost,), (score,) = rounded(verifier, new[None], NEARLY_EXACT, cost_cutoff)
    if np.isnan(cost):
        return None
    changes = changes_between(verifier.compiled.space.schema, verifier.rows[0], point)
    return Printed(
        changes, float(cost), float(score), leeways(verifier, point) if has_ranges else {}
    )


@stored
class Wording:
    """What advice needs besides the numbers: ranges, and the action in round values.

    The model is asked for those only on demand. A pickle holds them and leaves the model behind.
    """

    def __init__(
        self,
        labels: Labels,
        find: Callable[[], Leeways] | Leeways,
        waits: tuple[Waited, ...] = (),
        round_off: Callable[[], Printed | None] | Printed | None = None,
    ) -> None:
        self.labels, self._find, self.waits, self._round_off = labels, find, waits, round_off

    @cached_property
    def leeways(self) -> Leeways:
        return self._find() if callable(self._find) else self._find

    @cached_property
    def rounded(self) -> Printed | None:
        return self._round_off() if callable(self._round_off) else self._round_off

    def __getstate__(self) -> dict[str, Any]:
        return {
            "labels": dict(self.labels),
            "find": self.leeways,
            "waits": self.waits,
            "round_off": self.rounded,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Wording.__init__(self, **state)

    def __deepcopy__(self, memo: Any) -> Wording:
        return self


def advice(solution: Outcome, wording: Wording) -> str:
    lines = [*_steps(solution, wording), *_closing(solution, wording)]
    return "\n".join([_headline(solution), *(f"  {line}" for line in lines)])


def advice_on_one_line(solution: Outcome, wording: Wording) -> str:
    """The changes alone, without their ranges."""
    return "; ".join(map(str, _steps(solution, wording, with_ranges=False)))


def advice_html(solution: Outcome, wording: Wording) -> str:
    steps = pd.DataFrame(_steps(solution, wording), columns=["change", "from", "to", ""])
    table = [steps.set_index("change").rename_axis(None)] if len(steps) else []
    return notebook_html(_headline(solution), *table, *_closing(solution, wording))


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
            start, end = (feature.label(values[row, i]) for values in (old, new))
            short = abridged(end, start) if feature.formula else end  # nobody types a derived value
            before = shown(abridged(start, short) if feature.formula else start)
            after = shown(end) if short is end else f"about {shown(short)}"
            follows = " (follows)" if indirect[row, i] else ""
            parts[row].append(f"{feature.name}: {before} -> {after}{follows}")
    return ["; ".join(changes) for changes in parts]


def _steps(solution: Outcome, wording: Wording, with_ranges: bool = True) -> list[Step]:
    """Waits come first. A value to move to is exact; one that only follows may be "about"."""
    changes = (wording.rounded or solution).changes

    def step(name: Name, remark: str, is_chosen: bool) -> Step:
        label, (old, new) = label_of(wording.labels, name), changes[name]
        short = new if is_chosen else abridged(new, old)
        before, after = (value_in_words(label, each) for each in (abridged(old, short), short))
        return Step(label.text, before, after if short is new else f"about {after}", remark)

    steps = []
    for wait in wording.waits:
        steps += [Step(wait.words), *(step(name, "by waiting", False) for name in wait.names)]
    passing = {name for wait in wording.waits for name in wait.names}
    for name in (name for name in changes if name not in passing):
        if name in solution.indirect:
            steps.append(step(name, "follows", False))
        elif with_ranges and (leeway := (wording.rounded or wording).leeways.get(name)):
            steps.append(step(name, _range(label_of(wording.labels, name), leeway), True))
        else:
            steps.append(step(name, "", True))
    return steps


def _range(label: Label, leeway: AcceptedRange) -> str:
    def end(value: Any) -> str:
        is_text = isinstance(value, str) or label.words_for(value) is not None
        return f'"{value_in_words(label, value)}"' if is_text else value_in_words(label, value)

    steps = f", in steps of {label.with_unit(shown(leeway.step))}" if leeway.step else ""
    return f"or to between {end(leeway.low)} and {end(leeway.high)}{steps}"


def _closing(solution: Outcome, wording: Wording) -> list[str]:
    lines, printed = [], wording.rounded
    if solution.changes and not np.isnan(solution.score_before):
        after = printed.score if printed else solution.score_after
        lines.append(f"Score: {solution.score_before:.4g} -> {after:.4g}")
    if printed and f"{printed.cost:.4g}" != f"{solution.cost:.4g}":
        lines.append(f"In these rounded values, it costs {printed.cost:.4g}.")
    return lines + [f"Note: {solution.reason}"] * bool(solution.reason)


def _headline(solution: Outcome) -> str:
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
