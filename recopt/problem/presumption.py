"""Search first and ask once: a call of a model costs as much for one row as for dozens."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recopt.models.agreement import on_scale
from recopt.models.read import Reading
from recopt.models.structures.responses import Response
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.evaluation import PolicyEvaluation
from recopt.problem.target.scorer import Prediction

_MOST_ROWS = 8
_SCORE_NOISE = 1e-4


class Presumption:
    """The readings say that some rows are all refused, and the models have yet to.

    The verifier shows them the rows along with the first actions, and leaves what they said in
    `heard`. Nothing that rests on a presumption may be returned before it is `confirmed`.
    """

    def __init__(self, foreseen: PolicyEvaluation, handed: pd.DataFrame) -> None:
        self.foreseen, self.handed = foreseen, handed
        self.heard: dict[CompiledModel, Prediction] | None = None

    @classmethod
    def of(cls, compiled: Compiled, handed: pd.DataFrame, rows: Floats) -> Presumption | None:
        predictions = {}
        for compiled_model in compiled.models:
            if (
                not 0 < len(rows) <= _MOST_ROWS
                or (prediction := _foreseen(compiled_model, rows)) is None
            ):
                return None
            predictions[compiled_model] = prediction
        foreseen = PolicyEvaluation(compiled, rows, rows, predictions)
        if (
            not predictions
            or foreseen.accepted.any()
            or any(each.has_changed for each in predictions)
        ):
            return None
        return cls(foreseen, handed)

    def awaits(self, compiled: Compiled, rows: Floats) -> bool:
        """Whether a verifier for these rows should put them to the models."""
        is_ours = compiled is self.foreseen.compiled and len(rows) == len(self.foreseen.old)
        return is_ours and self.heard is None

    def confirmed(self) -> PolicyEvaluation | None:
        """What the models say, if they refuse every row and score it as their readings do."""
        compiled, rows = self.foreseen.compiled, self.foreseen.old
        predictions = (
            self.heard or PolicyEvaluation.of(compiled, self.handed, rows, rows).predictions
        )
        for compiled_model, prediction in predictions.items():
            read = self.foreseen.predictions[compiled_model].score
            if not (np.abs(prediction.score - read) <= _SCORE_NOISE * (1 + np.abs(read))).all():
                return None
        evaluation = PolicyEvaluation(compiled, rows, rows, predictions)
        return None if evaluation.accepted.any() else evaluation


def _foreseen(compiled_model: CompiledModel, rows: Floats) -> Prediction | None:
    """Only for trees, whose scores do not hang on the other rows of a call even in the last bit."""
    if not compiled_model.is_read or (forest := compiled_model.forest) is None:
        return None
    reading, scorer = compiled_model.reading, compiled_model.scorer
    assert isinstance(reading, Reading)
    response = reading.response
    if reading.probed or reading.probes or not isinstance(response, Response):
        return None
    cells = forest.locate(rows)
    if getattr(response, scorer.scale) is None or forest.forbidden[cells].any():
        return None
    raw, threshold = forest.raw_in(cells), compiled_model.threshold()
    score = on_scale(response, scorer.scale, scorer.index, raw)
    return Prediction(
        score, threshold.sign * raw >= threshold.reject_below, np.full(len(rows), None)
    )
