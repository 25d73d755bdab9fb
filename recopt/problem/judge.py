"""Who is accepted, as the user's own model says."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.errors import RecoptError, SpecError
from recopt.models.user_model import UserModel
from recopt.space.numbers import Bools, Floats
from recopt.spec.arguments import plain
from recopt.spec.target import Probability

_BATCH_CELLS = 4_000_000


class Judgement(NamedTuple):
    """Where the model raised, `failure` has its words, and the row is neither scored nor judged."""

    score: Floats
    accepted: Bools
    failure: NDArray[np.object_]

    @classmethod
    def blank(cls, count: int) -> "Judgement":
        return cls(np.full(count, np.nan), np.zeros(count, bool), np.full(count, None, object))


class Judge:
    """One model and its target judge a table of the problem's columns. It knows no encoding.

    Attributes
    ----------
    scale, index
        Scores are the ``"probability"`` or the ``"decision"`` value of the class `index`.
    cutoff, direction
        Where acceptance begins on that scale, and whether it lies above (1) or below (-1).
    """

    def __init__(self, model: UserModel, target: Any) -> None:
        self.model, self.target = model, target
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

    def score(self, frame: pd.DataFrame) -> Floats:
        return self._batched(self._score, frame, np.float64)

    def accepts(self, frame: pd.DataFrame, margin: float = 0.0) -> Bools:
        if margin:
            return self.evaluate(frame, margin)[1]
        return self._batched(self._accepts, frame, np.bool_)

    def evaluate(self, frame: pd.DataFrame, margin: float = 0.0) -> tuple[Floats, Bools]:
        """Scores, and which rows are accepted with `margin` to spare."""
        scores = self.score(frame)
        if isinstance(self.target, Probability):
            accepted = self.target.passes(scores)
        else:
            accepted = self.accepts(frame) & ~np.isnan(scores)
        return scores, accepted & self.clears(scores, margin) if margin else accepted

    def clears(self, scores: Floats, margin: float) -> Bools:
        return self.direction * scores >= self.direction * self.cutoff + margin

    def judgement(self, frame: pd.DataFrame) -> Judgement:
        return Judgement(*self.evaluate(frame), np.full(len(frame), None, object))

    def evaluate_each(self, frame: pd.DataFrame) -> Judgement:
        """As `judgement`, but the rows on which the model raises are singled out."""
        judged = Judgement.blank(len(frame))
        try:
            judged.score[:], judged.accepted[:] = self.evaluate(frame)
        except Exception as error:
            judged.failure[:] = complaint(error)
            if len(frame) > 1:
                middle = len(frame) // 2
                halves = (frame.iloc[:middle], frame.iloc[middle:])
                parts = [self.evaluate_each(half) for half in halves]
                return Judgement(*map(np.concatenate, zip(*parts, strict=True)))
        return judged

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

    def _batched(self, ask: Any, frame: pd.DataFrame, dtype: Any) -> Any:
        """Each call gets a copy, since a step may write into its input."""
        size, answers = max(1, _BATCH_CELLS // frame.shape[1]), []
        for start in range(0, len(frame), size):
            batch = (frame if len(frame) <= size else frame.iloc[start : start + size]).copy()
            batch.index = pd.RangeIndex(len(batch))
            answers.append(ask(self.model.prepared(batch)))
        return np.concatenate(answers).astype(dtype) if answers else np.empty(0, dtype)


def complaint(error: Exception) -> str:
    """The first line of an error from the user's model. recopt's own are raised again."""
    if isinstance(error, RecoptError):
        raise error
    return str(error).strip().split("\n")[0][:200] or type(error).__name__
