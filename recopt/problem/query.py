"""Rows read against a problem, and scored by its models."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from recopt.data.schema import Faults
from recopt.data.writeback import as_handed
from recopt.numerics import Bools, Floats
from recopt.problem import input_warnings
from recopt.problem.compiled import Compiled, models_in
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.presumption import Presumption
from recopt.problem.scoring import score_rows
from recopt.space.agreement import stale_rows
from recopt.space.unusual import UsualValues
from recopt.space.widening import by_failures, by_missing_markers
from recopt.spec.conditions import top_level


@dataclass(frozen=True)
class Query:
    """Rows as given, as handed to the model and encoded, with the problem that has room for them.

    `refused` marks the readable rows that need an action. `evaluation` has each model's verdicts.
    """

    compiled: Compiled
    frame: pd.DataFrame
    handed: pd.DataFrame
    rows: Floats
    scores: Floats
    accepted: Bools
    faults: Faults
    refused: Bools
    evaluation: PolicyEvaluation
    presumption: Presumption | None = None

    def checks(self) -> pd.DataFrame:
        """Whether each row passes each top-level condition of the policy."""
        named = top_level(self.compiled.policy).items()
        return pd.DataFrame({k: self.evaluation.holds(part) for k, part in named}, self.frame.index)

    def parts(self) -> list[Query]:
        """The refused rows, split so that one reading holds for each part. Mostly there is one."""
        compiled, parts = self.compiled, []
        if not np.isnan(self.rows).any():
            return [self] if self.refused.any() else []
        alike = by_missing_markers(compiled.space.schema, self.handed, self.rows, self.refused)
        groups = (by_failures(schema, self._failing(), self.rows, among) for schema, among in alike)
        for schema, among in chain.from_iterable(groups):
            variant = compiled.variant(schema, compiled.settings)
            if variant is not compiled:
                variant.check_on(self.rows[among])
            parts.append(replace(self, compiled=variant, refused=among))
        return parts

    def _failing(self) -> list[int]:
        """The features that a step computes, and that are not finite in some refused row."""
        compiled, rows = self.compiled, self.rows[self.refused]
        missing = (i for i in compiled.space.derived if np.isnan(rows[:, i]).any())
        return [i for i in missing if any(i in each.reading.computed for each in compiled.models)]


def read_query(
    base: Compiled,
    table: Any,
    what: str = "X",
    *,
    strict: bool = True,
    for_actions: bool = True,
    may_presume: bool = False,
) -> Query:
    """Read and score rows. Unless `strict`, those that cannot be read are only listed.

    If it `may_presume`, the query may rest on a `Presumption`, which the caller must confirm.
    """
    frame = base.frame(table, what)
    compiled = base.widened(frame)
    space = compiled.space
    rows, faults = space.schema.read(frame, what)
    if strict:
        faults.raise_first(what)
    handed = as_handed(space.schema, frame)
    if what == "X":  # any other rows were made by recopt, or are somebody's actions
        usual = compiled.cached(UsualValues, lambda: UsualValues(space))
        input_warnings.warn_of_unusual_values(space, usual, rows[~faults.mask], what)
    input_warnings.warn_of_new_missing(space, rows, ~faults.mask, what)
    stale = stale_rows(space.schema, rows, space.data, space.movable) if for_actions else {}
    may_presume = may_presume and not faults.reasons and not stale
    if may_presume and (presumed := Presumption.of(compiled, handed, rows)):
        nobody, foreseen = faults.mask, presumed.foreseen
        query = Query(
            compiled, frame, handed, rows, foreseen.score, nobody, faults, ~nobody, foreseen
        )
        if [part.compiled for part in query.parts()] == [compiled]:
            return replace(query, presumption=presumed)
    predictions = {}

    def score(compiled_models: Iterable[CompiledModel], among: Bools) -> None:
        for compiled_model in compiled_models:
            is_alone = compiled_model.condition == base.policy
            who = "the model" if is_alone else f"the model of {compiled_model.condition.title}"
            predictions[compiled_model] = score_rows(
                compiled_model.scorer, who, space, handed, rows, among, faults, strict
            )
        if strict:
            faults.raise_first(what)

    deciding = len(models_in(base.policy, ()))
    score(compiled.models[:deciding], ~faults.mask)
    evaluation = PolicyEvaluation(compiled, rows, rows, predictions)
    accepted = evaluation.accepted & ~faults.mask
    # Any change of an operand would correct such a row, and pass for recourse.
    for position in (position for position in stale if not accepted[position]):
        faults.note(position, stale[position])
    # The model of an `Ensure` has no say about a row that needs no action.
    score(compiled.models[deciding:] if for_actions else (), ~accepted)
    if space.derived:
        input_warnings.warn_of_stale_columns(space, rows[~faults.mask], what)
    scores, refused = np.where(faults.mask, np.nan, evaluation.score), ~accepted & ~faults.mask
    query = Query(compiled, frame, handed, rows, scores, accepted, faults, refused, evaluation)
    if compiled is not base:
        compiled.check_on(rows[~faults.mask])
    return query
