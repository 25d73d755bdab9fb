"""Rows read against a problem, and scored by its models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.data.schema import Faults
from recopt.data.writeback import as_handed
from recopt.numerics import Bools, Floats
from recopt.problem import input_warnings
from recopt.problem.compiled import Compiled, models_in
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.evaluation import PolicyEvaluation, add_predictions
from recopt.problem.scoring import score_rows
from recopt.problem.target.scorer import Prediction
from recopt.space.agreement import stale_rows
from recopt.space.row_limits import RowLimits
from recopt.space.unusual import UsualValues
from recopt.space.widening import by_failures, by_missing_markers
from recopt.spec.conditions import top_level


@dataclass(frozen=True)
class Query:
    """The user's rows, read and scored.

    Attributes
    ----------
    compiled
        The variant of the problem whose schema can encode these rows.
    frame, handed, rows
        The rows as given, in the dtypes that the models are handed, and encoded.
    faults
        The rows that cannot be read or scored. They are neither `accepted` nor `refused`.
    refused
        The rows that need an action.
    evaluation
        What each model says about the rows as they are.
    is_checked
        Whether the models' readings are already known to be faithful on these rows.
    limits
        Further limits on each row's changes, if any. See `LimitedSolver`.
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
    is_checked: bool = False
    limits: RowLimits | None = None

    @property
    def tier(self) -> NDArray[np.object_]:
        """The name of each row's best tier. None unless it is `accepted` and a tier holds."""
        best = self.evaluation.tier
        best[~self.accepted] = None
        return best

    def checks(self) -> pd.DataFrame:
        """Whether each row passes each top-level condition of the policy."""
        conditions = top_level(self.compiled.policy)
        columns = {name: self.evaluation.holds(each) for name, each in conditions.items()}
        return pd.DataFrame(columns, self.frame.index)

    def parts(self) -> list[Query]:
        """Copies of the query that divide the `refused` rows, so that one reading fits each part.

        Mostly there is one part. There are more if rows mark a missing value in different ways, or
        differ in which of a Pipeline's computed features are not finite.
        """
        if not np.isnan(self.rows).any():
            return [self] if self.refused.any() else []
        compiled = self.compiled
        parts = []
        marked = by_missing_markers(compiled.space.schema, self.handed, self.rows, self.refused)
        for marked_schema, marked_alike in marked:
            failing = self._failing_features()
            for schema, among in by_failures(marked_schema, failing, self.rows, marked_alike):
                variant = compiled.variant(schema, compiled.settings)
                if variant is not compiled:
                    variant.check_on(self.rows[among])
                parts.append(replace(self, compiled=variant, refused=among))
        return parts

    def _failing_features(self) -> list[int]:
        """The features that a step computes, and that are not finite in some refused row."""
        models = self.compiled.models
        rows = self.rows[self.refused]
        missing = [i for i in self.compiled.space.derived if np.isnan(rows[:, i]).any()]
        return [i for i in missing if any(i in model.reading.computed for model in models)]


def read_query(
    base: Compiled,
    table: Any,
    what: str = "X",
    *,
    strict: bool = True,
    for_actions: bool = True,
    scored: Query | None = None,
) -> Query:
    """Encode and score the rows of `table`, which messages call `what`.

    A row that cannot be read or scored raises if `strict`, and is otherwise listed in the query's
    `faults`. Unless the rows are read `for_actions`, only the policy is evaluated.

    `scored` is the same table, read without faults under another policy of the same models. What
    those said there is not asked again.
    """
    frame = base.frame(table, what)
    compiled = base.widened(frame)
    space = compiled.space
    rows, faults = space.schema.read(frame, what)
    if strict:
        faults.raise_first(what)
    handed = as_handed(space.schema, frame)
    if what == "X":  # any other rows were made by recopt, or are somebody's actions
        usual = compiled.original.cached(UsualValues, lambda: UsualValues(compiled.original.space))
        input_warnings.warn_of_unusual_values(space, usual, rows[~faults.mask], what)
    input_warnings.warn_of_new_missing(space, rows, ~faults.mask, what)
    predictions: dict[CompiledModel, Prediction] = {}
    known: dict[CompiledModel, Prediction] = {}
    if scored is not None and scored.handed.dtypes.equals(handed.dtypes):
        in_policy = map(scored.compiled.model_of, models_in(scored.compiled.policy, ()))
        known = {model: scored.evaluation.predictions[model] for model in in_policy}

    def score(models: Sequence[CompiledModel], among: Bools) -> None:
        def predict(model: CompiledModel) -> Prediction:
            who = base.model_in_words(model.condition)
            return score_rows(model.scorer, who, space, handed, rows, among, faults, strict)

        add_predictions(known, models, predict)
        predictions.update({model: known[model] for model in models})
        if strict:
            faults.raise_first(what)

    models_in_policy = len(models_in(base.policy, ()))
    score(compiled.models[:models_in_policy], ~faults.mask)
    evaluation = PolicyEvaluation(compiled, rows, rows, predictions)
    accepted = evaluation.accepted & ~faults.mask
    if for_actions:
        # In a stale row, a derived column disagrees with its operands. Any change of an operand
        # would correct it, and pass for recourse.
        for position, reason in stale_rows(space.schema, rows, space.data, space.movable).items():
            if not accepted[position]:
                faults.note(position, reason)
        # The model of an `Ensure` has no say about a row that needs no action.
        score(compiled.models[models_in_policy:], ~accepted)
    readable = ~faults.mask
    if space.derived:
        input_warnings.warn_of_stale_columns(space, rows[readable], what)
    if compiled is not base:
        compiled.check_on(rows[readable])
    return Query(
        compiled=compiled,
        frame=frame,
        handed=handed,
        rows=rows,
        scores=np.where(readable, evaluation.score, np.nan),
        accepted=accepted,
        faults=faults,
        refused=readable & ~accepted,
        evaluation=evaluation,
    )
