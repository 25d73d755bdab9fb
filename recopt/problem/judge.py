"""Who is accepted, as the user's own model says."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.errors import RecoptError, SpecError
from recopt.models.user_model import UserModel
from recopt.space.numbers import Bools, Floats
from recopt.space.schema import Schema
from recopt.spec.arguments import plain
from recopt.spec.target import Probability

_BATCH_CELLS = 4_000_000


class Judge:
    """Scores encoded rows with the user's own model object, never with a reading of it.

    Attributes
    ----------
    scale, index
        Scores are the ``"probability"`` or the ``"decision"`` value of the class `index`.
    cutoff, direction
        Where acceptance begins on that scale, and whether it lies above (1) or below (-1).
    """

    def __init__(self, model: UserModel, schema: Schema, target: Any) -> None:
        self.model, self.schema, self.target = model, schema, target
        label = target.label if isinstance(target, Probability) else plain(target)
        if not pd.api.types.is_hashable(label) or label not in model.classes:
            first, second = model.classes
            raise SpecError(
                f"The target {label!r} is not a class of the model. Use {first!r} or {second!r}: "
                "the one that means accepted."
            )
        self.index = model.classes.index(label)
        self.scale = "probability" if model.has_probability else "decision"
        self.cutoff, self.direction = (0.5 if model.has_probability else 0.0), 1.0
        if isinstance(target, Probability):
            if not model.has_probability:
                raise SpecError(
                    f"{target!r} needs predict_proba, which the model lacks. Use a label."
                )
            self.cutoff, self.direction = target.cutoff, 1.0 if target.higher_is_better else -1.0
        elif (given := model.parts.cutoff) is not None:
            other = 1 - given.value if given.scale == "probability" else -given.value
            self.scale, self.cutoff = (
                given.scale,
                given.value if given.index_ == self.index else other,
            )

    def score(self, rows: Floats) -> Floats:
        return self._batched(self._score, rows, np.float64)

    def accepts(self, rows: Floats, margin: float = 0.0) -> Bools:
        if margin:
            return self.evaluate(rows, margin)[1]
        return self._batched(self._accepts, rows, np.bool_)

    def evaluate(self, rows: Floats, margin: float = 0.0) -> tuple[Floats, Bools]:
        """Scores, and which rows are accepted with `margin` to spare."""
        scores = self.score(rows)
        if isinstance(self.target, Probability):
            accepted = self.target.passes(scores)
        else:
            accepted = self.accepts(rows) & ~np.isnan(scores)
        return scores, accepted & self.clears(scores, margin) if margin else accepted

    def clears(self, scores: Floats, margin: float) -> Bools:
        return self.direction * scores >= self.direction * self.cutoff + margin

    def evaluate_each(self, rows: Floats, margin: float = 0.0) -> tuple[Floats, Bools]:
        """As `evaluate`, but a row on which the model raises is refused, with a score of NaN."""
        try:
            return self.evaluate(rows, margin)
        except RecoptError:
            raise
        except Exception:
            if len(rows) == 1:
                return np.full(1, np.nan), np.zeros(1, dtype=bool)
        halves = [self.evaluate_each(half, margin) for half in np.array_split(rows, 2)]
        return np.concatenate([h[0] for h in halves]), np.concatenate([h[1] for h in halves])

    def _score(self, inputs: Any) -> Floats:
        if self.scale == "probability":
            return self.model.probability(inputs, self.index)
        if self.model.has_decision:
            return self.model.decision(inputs, self.index)
        return np.where(self._accepts(inputs), 1.0, -1.0)

    def _accepts(self, inputs: Any) -> Bools:
        if isinstance(self.target, Probability):
            return self.target.passes(self._score(inputs))
        return self.model.predict(inputs) == self.model.classes[self.index]

    def _batched(self, ask: Any, rows: Floats, dtype: Any) -> Any:
        size = max(1, _BATCH_CELLS // len(self.schema.columns))
        batches = (rows[start : start + size] for start in range(0, len(rows), size))
        answers = [ask(self.model.prepared(self.schema.decode(batch))) for batch in batches]
        return np.concatenate(answers).astype(dtype) if answers else np.empty(0, dtype)
