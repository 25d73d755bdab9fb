"""Score a query, and find out which rows the model refuses to score, and why."""

import numpy as np
import pandas as pd

from recopt.data.dtypes import is_object
from recopt.data.schema import Faults
from recopt.data.writeback import OwnCells
from recopt.numerics import Bools, Floats, Ints, differs
from recopt.problem.target.scorer import Prediction, TargetScorer, complaint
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
    """Judge those of the rows `among` that have no faults. If `strict`, the first fault ends it."""
    scores, accepted, _ = prediction = Prediction.blank(len(rows))
    is_open = among & ~faults.mask
    waiting = [np.flatnonzero(is_open)]
    while waiting and not (strict and faults.reasons):
        part = waiting.pop()
        part = part[is_open[part]]
        shown = handed if len(part) == len(rows) else handed.iloc[part]
        try:
            scores[part], accepted[part] = scorer.evaluate(shown)
            words = "it gives no score" if np.isnan(scores[part]).any() else None
        except Exception as error:
            words = complaint(error)
        if words and len(part) > 1:
            waiting += np.array_split(part, 2)[::-1]
        elif words:
            blamed, reason = _blame(scorer, who, space, shown, rows, int(part[0]), words)
            for position in blamed[is_open[blamed]].tolist():
                faults.note(position, reason)
            is_open[blamed] = False
    scores[~is_open], accepted[~is_open] = np.nan, False
    return prediction


def _blame(
    scorer: TargetScorer,
    who: str,
    space: Space,
    shown: pd.DataFrame,
    rows: Floats,
    position: int,
    words: str,
) -> tuple[Ints, str]:
    """Try each of a row's values in a reference row. All rows that share a refused one fail too."""
    row, count = rows[position], rows.shape[1]
    trials = np.where(np.eye(count + 1, count, dtype=bool), row, space.data[0])
    frame = OwnCells(space.schema, shown, row[None]).after(np.zeros(len(trials), np.int64), trials)
    refused = np.flatnonzero(np.isnan(scorer.evaluate_each(frame).score))
    if len(refused) == 0 or refused[-1] == count:  # the last trial has none of the row's values
        return np.array([position]), f"{who} cannot score it ({words})."
    i = int(refused[0])
    feature = space.schema.features[i]
    is_gap = np.isnan(row[i]) and feature.encoding == "plain"
    value = plain(shown[feature.name].iloc[0]) if is_gap else feature.label(row[i])
    sharing = np.flatnonzero(~differs(rows[:, i], row[i]))
    if is_gap and is_object(shown[feature.name].dtype):  # the model may take other kinds of gap
        sharing = np.array([position])
    return sharing, (
        f"column {feature.name!r} holds {value!r}, which {who} refuses "
        f"({words}). Correct the value, or leave the row out."
    )
