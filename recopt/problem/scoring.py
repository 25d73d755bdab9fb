"""Score a query, and find out which rows the model refuses to score, and why."""

import numpy as np

from recopt.errors import RecoptError
from recopt.problem.judge import Judge
from recopt.space.numbers import Bools, Floats, Ints, differs
from recopt.space.schema import Faults


def score_rows(
    judge: Judge, rows: Floats, usual: Floats, faults: Faults, stop_at_first: bool
) -> tuple[Floats, Bools]:
    """Scores and acceptance of the rows without faults. `usual` is a row that the model takes."""
    scores, accepted = np.full(len(rows), np.nan), np.zeros(len(rows), dtype=bool)
    is_open = ~faults.mask
    waiting = [np.flatnonzero(is_open)]
    while waiting and not (stop_at_first and faults.reasons):
        part = waiting.pop()
        part = part[is_open[part]]
        try:
            scores[part], accepted[part] = judge.evaluate(rows[part])
            complaint = "it gives no score" if np.isnan(scores[part]).any() else None
        except RecoptError:
            raise
        except Exception as error:
            complaint = str(error).strip().split("\n")[0][:200] or type(error).__name__
        if complaint and len(part) > 1:
            waiting += np.array_split(part, 2)[::-1]
        elif complaint:
            blamed, reason = _blame(judge, rows, int(part[0]), usual, complaint)
            for position in blamed[is_open[blamed]].tolist():
                faults.note(position, reason)
            is_open[blamed] = False
    scores[~is_open], accepted[~is_open] = np.nan, False
    return scores, accepted


def _blame(
    judge: Judge, rows: Floats, position: int, usual: Floats, complaint: str
) -> tuple[Ints, str]:
    """Try each of a row's values in the usual row. All rows that share a refused one fail too."""
    row = rows[position]
    trials = np.where(np.eye(len(row), dtype=bool), row, usual)
    refused = np.flatnonzero(np.isnan(judge.evaluate_each(trials)[0]))
    if len(refused) == 0:
        return np.array([position]), f"the model cannot score it ({complaint})."
    i = int(refused[0])
    feature = judge.schema.features[i]
    return np.flatnonzero(~differs(rows[:, i], row[i])), (
        f"column {feature.name!r} holds {feature.label(row[i])!r}, which the model refuses "
        f"({complaint}). Correct the value, or leave the row out."
    )
