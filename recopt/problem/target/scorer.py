"""Who is accepted, as the user's own model says."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.errors import RecoptError, SpecError, UnsupportedError
from recopt.models.calling.usable import hidden_model
from recopt.models.calling.user_model import UserModel
from recopt.numerics import Bools, Floats
from recopt.spec.target import Limited, Probability, Score, Side

_BATCH_CELLS = 4_000_000
_SHAPE = "decision_function_shape"  # an SVC may give a column for each pair of classes


class Prediction(NamedTuple):
    """Where the model raised, `failure` has its words, and the row is neither scored nor judged."""

    score: Floats
    accepted: Bools
    failure: NDArray[np.object_]

    @classmethod
    def blank(cls, count: int) -> "Prediction":
        return cls(np.full(count, np.nan), np.zeros(count, bool), np.full(count, None, object))

    def take(self, at: slice) -> "Prediction":
        return Prediction(self.score[at], self.accepted[at], self.failure[at])


class TargetScorer:
    """One model and its target judge a table of the problem's columns. It knows no encoding.

    Attributes
    ----------
    scale, indices
        Scores are the model's ``"number"``, or the ``"probability"`` or ``"decision"`` value of
        the classes `indices`. Where one of several classes is to be predicted, they are its `lead`.
    sides
        The limits of a `Probability` or a `Score`; none for labels.
    cutoff, direction
        Where acceptance begins on that scale, and whether it lies above (1) or below (-1). Of a
        band, this is the lower end.
    """

    def __init__(self, model: UserModel, target: Any) -> None:
        self.model, self.target = model, target
        self.sides: tuple[Side, ...] = target.sides if isinstance(target, Limited) else ()
        self.indices = _indices(model, target)
        self.index = self.indices[0] if self.indices else 1
        self.others = [k for k in range(len(model.classes)) if k not in self.indices]
        self.is_contest = len(model.classes) > 2 and not self.sides
        self.scale = "probability" if model.has_probability else "decision"
        self.cutoff, self.direction = (0.5 if model.has_probability else 0.0), 1.0
        if self.sides:
            self.cutoff, self.direction = self.sides[0].cutoff, self.sides[0].direction
            self.scale = "probability" if self.indices else "number"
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
        if self.sides:
            scores = self.score(frame)
            accepted = self.target.passes(scores)
        elif self.model.answers_at_once and len(frame):
            both = self._batched(self._score_and_verdict, frame, np.float64)
            scores, accepted = both[:, 0].copy(), (both[:, 1] == 1) & ~np.isnan(both[:, 0])
        else:
            scores = self.score(frame)
            accepted = self.accepts(frame) & ~np.isnan(scores)
        return scores, accepted & self.clears(scores, margin) if margin else accepted

    def clears(self, scores: Floats, margin: float) -> Bools:
        clears = self.direction * scores >= self.direction * self.cutoff + margin
        for upper in self.sides[1:]:
            clears = clears & upper.passes(scores, margin)
        return clears

    def spare(self, scores: Floats) -> Floats:
        """How far scores are inside what is accepted; negative outside."""
        spare = self.direction * (scores - self.cutoff)
        for upper in self.sides[1:]:
            spare = np.minimum(spare, upper.cutoff - scores)
        return spare

    def labels(self, frame: pd.DataFrame) -> NDArray[np.object_]:
        return self._batched(self.model.predict, frame, object)

    def lead(self, frame: pd.DataFrame, ours: Sequence[int], others: Sequence[int]) -> Floats:
        """The score of the best of `ours`, if only that and the best of `others` were classes."""
        return self._batched(lambda x: self._lead(self._by_class(x), ours, others), frame, float)

    def from_classes(self, values: Floats) -> Floats:
        """Scores, from each class's probability or decision value."""
        if self.is_contest:
            return self._lead(values, self.indices, self.others)
        return values[:, self.index] if len(self.indices) == 1 else values[:, self.indices].sum(1)

    def predict(self, frame: pd.DataFrame) -> Prediction:
        return Prediction(*self.evaluate(frame), np.full(len(frame), None, object))

    def evaluate_each(self, frame: pd.DataFrame) -> Prediction:
        """As `predict`, but the rows on which the model raises are singled out."""
        prediction = Prediction.blank(len(frame))
        try:
            prediction.score[:], prediction.accepted[:] = self.evaluate(frame)
        except Exception as error:
            prediction.failure[:] = complaint(error)
            if len(frame) > 1:
                middle = len(frame) // 2
                halves = (frame.iloc[:middle], frame.iloc[middle:])
                parts = [self.evaluate_each(half) for half in halves]
                return Prediction(*map(np.concatenate, zip(*parts, strict=True)))
        return prediction

    def _score(self, inputs: Any) -> Floats:
        if self.scale == "number":
            return self.model.number(inputs)
        if self.scale == "probability" or self.is_contest:
            return self.from_classes(self._by_class(inputs))
        if self.model.has_decision:
            return self.model.decision(inputs, self.index)
        return np.where(self._accepts(inputs), 1.0, -1.0)

    def _by_class(self, inputs: Any) -> Floats:
        model = self.model
        if self.scale == "probability":
            return model.probabilities(inputs)
        if model.has_decision and getattr(model.parts.estimator, _SHAPE, "ovr") == "ovr":
            return model.decisions(inputs)
        return (model.predict(inputs)[:, None] == np.array(model.classes, object)).astype(float)

    def _lead(self, values: Floats, ours: Sequence[int], others: Sequence[int]) -> Floats:
        best, rival = values[:, ours].max(axis=1), values[:, others].max(axis=1)
        if self.scale != "probability":
            return best - rival
        return np.divide(best, best + rival, out=np.full(len(best), 0.5), where=best + rival != 0)

    def _accepts(self, inputs: Any) -> Bools:
        if self.sides:
            return self.target.passes(self._score(inputs))
        return self._is_wanted(self.model.predict(inputs))

    def _score_and_verdict(self, inputs: Any) -> Floats:
        values, labels = self.model.probabilities_and_labels(inputs)
        return np.column_stack([self.from_classes(values), self._is_wanted(labels)])

    def _is_wanted(self, labels: Any) -> Bools:
        classes = self.model.classes
        accepted = labels == classes[self.index]
        for k in self.indices[1:]:
            accepted |= labels == classes[k]
        return accepted

    def _batched(self, ask: Any, frame: pd.DataFrame, dtype: Any) -> Any:
        """Each call gets a copy, since a step may write into its input."""
        size, answers = max(1, _BATCH_CELLS // frame.shape[1]), []
        for start in range(0, len(frame), size):
            batch = (frame if len(frame) <= size else frame.iloc[start : start + size]).copy()
            batch.index = pd.RangeIndex(len(batch))
            answers.append(ask(self.model.prepared(batch)))
        return np.concatenate(answers).astype(dtype) if answers else np.empty(0, dtype)


def _indices(model: UserModel, target: Any) -> list[int]:
    """The classes that a target names, if it suits the model."""
    if isinstance(target, Score):
        if not model.has_number:
            raise SpecError(
                f"{target!r} needs a regressor, a scorecard or a function, and {model.name} is a "
                "classifier. Use a label or Probability(...), or pass a function for the number."
            )
        return []
    if not model.classes:
        from sklearn.base import RegressorMixin

        if isinstance(model.parts.estimator, RegressorMixin):
            raise UnsupportedError(
                f"{model.name} is a regressor, so {target!r} is no target for it. Use "
                "Score(at_least=...) or another limit on its prediction."
            )
        if remedy := hidden_model(model.model):
            raise SpecError(f"The labels of {model.name} are not known: {remedy}.")
        raise SpecError(
            f"{model.name} has no classes_, so its labels are not known. Use the target Score(...) "
            "for its number; or, if it is a classifier, give it that attribute."
        )
    named = target.label if isinstance(target, Probability) else target
    labels, classes = named if isinstance(named, list) else [named], model.classes
    known = f"{', '.join(map(repr, classes[:-1]))} or {classes[-1]!r}"
    for label in labels or [labels]:
        if not pd.api.types.is_hashable(label) or label not in classes:
            raise SpecError(
                f"The target {label!r} is not a class of the model. Use {known}: the one that "
                "means accepted, or a list of those that do."
            )
    indices = sorted({classes.index(label) for label in labels})
    if len(indices) == len(classes):
        raise SpecError(f"The target {named!r} has every class. List only those that are accepted.")
    if isinstance(target, Probability) and not model.has_probability:
        raise SpecError(f"{target!r} needs predict_proba, which the model lacks. Use a label.")
    return indices


def complaint(error: Exception) -> str:
    """The first line of an error from the user's model. recopt's own are raised again."""
    if isinstance(error, RecoptError):
        raise error
    return str(error).strip().split("\n")[0][:200] or type(error).__name__
