"""`what_if`: the verdict on values that someone tries for themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.columns import arrays_of
from recopt.data.schema import Faults
from recopt.data.writeback import OwnCells
from recopt.errors import DataError
from recopt.numerics import Bools, Floats
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.narrowing import entries_of
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.query import Query
from recopt.problem.trying import changed_row
from recopt.problem.verify import broken_rules, changed_though_ignored
from recopt.report.vocabulary import vocabulary_for
from recopt.report.what_if_words import broken_texts, failed_texts, follows
from recopt.results.plain_json import jsonable
from recopt.spec.arguments import plain
from recopt.spec.base import Rule
from recopt.spec.conditions import top_level


@dataclass(frozen=True, eq=False)
class WhatIf:
    """The result of `what_if`.

    Attributes
    ----------
    accepted, tier
        The policy's verdict on `point`, whether or not the rules allow it.
    failed
        The conditions that keep `point` from being accepted, as `Problem.checks` names them.
    allowed, broken
        Whether the move to `point` keeps every rule, and the rules that it breaks, as in `verify`.
    """

    accepted: bool
    failed: list[str]
    tier: str | None
    allowed: bool
    broken: list[Rule]
    _problem: Problem = field(repr=False)
    _evaluation: PolicyEvaluation = field(repr=False)
    _shown: pd.DataFrame = field(repr=False)
    _is_given: Bools = field(repr=False)
    _row: pd.DataFrame = field(repr=False)
    _unread: dict[Any, Any] = field(repr=False)  # the changes to columns that nothing reads
    _tried: Floats = field(repr=False)  # the encoded point, with those changes too

    @cached_property
    def point(self) -> pd.Series:
        """The row with the changes, and with all that follows from them."""
        own = [column for column in self._shown.columns if column in self._row.columns]
        arrays = arrays_of(self._shown)
        cells = {column: plain(arrays[column][0]) for column in own} | self._unread
        return pd.Series(cells, dtype=object, name=self._row.index[0])

    def to_dict(self, *, language: str = "en") -> dict[str, Any]:
        """Plain JSON. `failed_texts`, `broken_texts` and `follows` are for the applicant to read.

        They are in `language`, and tell nothing of a model, a score or a cost.
        """
        problem = self._problem
        vocabulary = vocabulary_for(problem, language)
        space = self._evaluation.compiled.space
        old, new = self._evaluation.old[0], self._evaluation.new[0]
        return {
            "point": {str(name): jsonable(value) for name, value in self.point.items()},
            "accepted": self.accepted,
            "failed": list(self.failed),
            "tier": self.tier,
            "allowed": self.allowed,
            "broken": [repr(rule) for rule in self.broken],
            "failed_texts": failed_texts(problem, self._as_query(), vocabulary),
            "broken_texts": broken_texts(space, old, self._tried, self.broken, vocabulary),
            "follows": follows(space, old, new, self._is_given, vocabulary),
        }

    def _as_query(self) -> Query:
        """The point as an application of its own, without asking the models again."""
        evaluation = self._evaluation
        accepted = np.array([self.accepted])
        return Query(
            compiled=evaluation.compiled,
            frame=self._shown,
            handed=self._shown,
            rows=evaluation.new,
            scores=evaluation.score,
            accepted=accepted,
            faults=Faults(self._shown.index),
            refused=~accepted,
            evaluation=evaluation,
        )


def what_if(
    problem: Problem, row: Any, changes: Mapping[Any, Any], *, wait: int | None = None
) -> WhatIf:
    """The verdict on `row` with some values changed, and whether the rules allow that move.

    Features that are not named follow: by `Derived`, by a `Link`, as the other members of a wait,
    or to the nearest combination that a joint rule has. A wrong name or value raises `FieldError`.

    Parameters
    ----------
    changes
        ``{name: new value}``. A group of dummies takes a level, or the 0 or 1 of its columns.
    wait
        How long to wait, in the unit of the rules.
    """
    frame = checked_problem(problem).compiled.frame(row, "`row`")
    if len(frame) != 1:
        raise DataError(f"what_if takes one row, not {len(frame):,}. Pass X.iloc[i], or loop.")
    compiled = problem.compiled.widened(frame)
    schema = compiled.space.schema
    old = schema.encode(frame, "`row`")
    given = entries_of(changes, "changes", "{name: new value}")
    changed, is_given = changed_row(compiled.space, old[0], given, wait)
    new = changed[None]
    shown = OwnCells(schema, frame, old, hand=True).after(np.zeros(1, np.int64), new)
    evaluation = PolicyEvaluation.of_verdicts(compiled, shown, old, new)
    if failure := evaluation.failure[0]:
        raise DataError(f"The model fails on this point ({failure}). Try other values.")
    accepted = evaluation.accepted
    unread = {
        name: value for name, value in given if schema.features[schema.positions[name]].is_ignored
    }
    tried = new
    breaks_in_cells = []
    if unread:
        cells = frame.copy()
        for name, value in unread.items():
            cells[name] = [value]
        is_ignored = [feature.is_ignored for feature in schema.features]
        tried = np.where(is_ignored, schema.encode(cells), new)
        breaks_in_cells = changed_though_ignored(compiled.space, old, tried, cells)
    (broken,) = broken_rules(
        compiled.space, old, new, evaluation, accepted, np.ones(1, bool), breaks_in_cells
    )
    failed = []
    if not accepted[0]:
        conditions = compiled.cached(top_level, lambda: top_level(compiled.policy))
        failed = [name for name, each in conditions.items() if not evaluation.holds(each)[0]]
    return WhatIf(
        accepted=bool(accepted[0]),
        failed=failed,
        tier=evaluation.tier[0],
        allowed=not broken,
        broken=broken,
        _problem=problem,
        _evaluation=evaluation,
        _shown=shown,
        _is_given=is_given,
        _row=frame,
        _unread=unread,
        _tried=tried[0],
    )
