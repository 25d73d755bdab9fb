"""Score a query, and find out which rows the model cannot score, and why."""

import numpy as np
import pandas as pd

from recopt.data.dtypes import is_object
from recopt.data.schema import Faults
from recopt.data.writeback import OwnCells
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.target.failures import isolate_failures
from recopt.problem.target.scorer import Prediction, TargetScorer
from recopt.space.space import Space
from recopt.spec.arguments import plain


def score_rows(
    scorer: TargetScorer,
    who: str,
    space: Space,
    handed: pd.DataFrame,
    rows: Floats,
    among: Bools,
    faults: Faults,
    strict: bool,
) -> Prediction:
    """Score the rows marked in `among` that have no fault yet. The others get NaN.

    A row that the model cannot score is added to `faults`, in a message that calls the model
    `who`. If `strict`, the first fault ends the work, since the caller will raise it.
    """
    prediction = Prediction.blank(len(rows))
    if strict and faults.reasons:
        return prediction
    wanted = among & ~faults.mask

    def attempt(positions: Ints) -> str | None:
        shown = handed if len(positions) == len(rows) else handed.iloc[positions]
        scores, accepted, _ = scorer.predict(shown)
        prediction.score[positions] = scores
        prediction.accepted[positions] = accepted
        return "it gives no score" if np.isnan(scores).any() else None

    for (position,), message in isolate_failures(attempt, wanted):
        blamed, reason = _blame(scorer, who, space, handed, rows, int(position), message)
        for each in blamed[wanted[blamed]].tolist():
            faults.note(each, reason)
        wanted[blamed] = False
        if strict:
            break
    prediction.score[~wanted] = np.nan
    prediction.accepted[~wanted] = False
    return prediction


def _blame(
    scorer: TargetScorer,
    who: str,
    space: Space,
    handed: pd.DataFrame,
    rows: Floats,
    position: int,
    message: str,
) -> tuple[Ints, str]:
    """Why the model fails on the row at `position`, and the rows that fail for the same reason."""
    row = rows[position]
    shown = handed.iloc[[position]]
    i = _failing_feature(scorer, space, shown, row)
    if i is None:
        return np.array([position]), f"{who} cannot score it ({message})."
    feature = space.schema.features[i]
    is_missing = np.isnan(row[i]) and feature.encoding == "plain"
    value = plain(shown[feature.name].iloc[0]) if is_missing else feature.label(row[i])
    if is_missing and is_object(shown[feature.name].dtype):
        blamed = np.array([position])  # the model may take NaN and fail on None, or the reverse
    else:
        blamed = np.flatnonzero(~differs(rows[:, i], row[i]))
    return blamed, (
        f"column {feature.name!r} holds {value!r}, which {who} refuses "
        f"({message}). Correct the value, or leave the row out."
    )


def _failing_feature(
    scorer: TargetScorer, space: Space, shown: pd.DataFrame, row: Floats
) -> int | None:
    """The first feature whose value in `row` makes the model fail on a reference row too."""
    # Trial i is the reference row with feature i of `row`. The last is the reference row alone.
    trials = np.where(np.eye(len(row) + 1, len(row), dtype=bool), row, space.data[0])
    frame = OwnCells(space.schema, shown, row[None]).after(np.zeros(len(trials), np.int64), trials)
    fails = np.isnan(scorer.predict(frame, on_error="record").score)
    if fails[-1] or not fails.any():
        return None
    return int(np.argmax(fails))
