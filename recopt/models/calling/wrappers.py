"""Peel Pipelines, searches, thresholds and calibration off an estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from recopt.errors import SpecError
from recopt.models.calling.custom_code import own_code
from recopt.models.calling.torch_model import TorchModel
from recopt.models.readers.parsed import UnreadableError
from recopt.models.structures.calibration import calibrated
from recopt.models.structures.responses import Cutoff, Multiclass, Response


@dataclass
class Unwrapped:
    """The transformers that a row passes, the estimator, and its output wrappers, inmost first.

    `peeled` has every wrapper that was taken off on the way, outermost first.
    """

    estimator: Any
    steps: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    peeled: list[Any] = field(default_factory=list)

    @property
    def cutoff(self) -> Cutoff | None:
        """The threshold that the outermost wrapper or else the estimator sets, if it sets one."""
        if not self.outputs:
            return own_threshold(self.estimator)
        return _threshold_of(self.outputs[-1]) if is_kind(self.outputs[-1], *_THRESHOLDS) else None

    def response(self, inner: Response | Multiclass) -> Response | Multiclass:
        """The response of the whole model, given the estimator's own."""
        for wrapper in self.outputs:
            if isinstance(inner, Multiclass):
                raise UnreadableError(
                    f"{type(wrapper).__name__} rescales each of several classes by all the others"
                )
            if is_kind(wrapper, *_THRESHOLDS):
                inner = replace(inner, cutoff=_threshold_of(wrapper))
            else:
                inner = calibrated(wrapper, inner)
        return inner


SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
HOLDERS = {
    "Pipeline": "steps",
    "ColumnTransformer": "transformers_",
    "FeatureUnion": "transformer_list",
}
_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def is_kind(thing: Any, *names: str, library: str = "sklearn") -> bool:
    """Whether `thing` is an instance of a class of `library` with one of these names."""
    classes = type(thing).__mro__
    return any(c.__name__ in names and c.__module__.startswith(f"{library}.") for c in classes)


def unwrap(model: Any) -> Unwrapped:
    """Take wrappers off a model, from the outside in, until a plain estimator is left."""
    if is_kind(model, "CVBooster", library="lightgbm"):  # which claims to have any attribute
        raise SpecError(
            "A CVBooster holds a model for each fold, and has no one answer for a row. Pass one of "
            "its `boosters`, or a model trained on all rows. Their mean can be passed as a "
            "function, which is a black box: lambda X: numpy.mean(folds.predict(X), axis=0)."
        )
    parts = Unwrapped(model)
    while True:
        current = parts.estimator
        if is_kind(current, "FrozenEstimator"):
            parts.estimator = current.estimator
        elif is_kind(current, "Pipeline"):
            parts.steps += active_steps(current.steps[:-1])
            parts.estimator = current.steps[-1][1]
        elif _is_search(current):
            if not hasattr(current, "best_estimator_"):
                raise SpecError("The search has no best estimator. Fit it, with refit=True.")
            parts.estimator = current.best_estimator_
        elif is_kind(current, "RFE") and hasattr(current, "estimator_"):
            parts.steps.append(current)  # it selects columns, and hands them to its estimator
            parts.estimator = current.estimator_
        elif is_kind(current, *_THRESHOLDS):
            parts.outputs.insert(0, current)
            parts.estimator = getattr(current, "estimator_", current.estimator)
        elif len(getattr(current, "calibrated_classifiers_", ())) == 1:
            parts.outputs.insert(0, current)
            parts.estimator = current.calibrated_classifiers_[0].estimator
        elif isinstance(current, TorchModel) and current.preprocess is not None:
            parts.steps.append(current.preprocess)
            parts.estimator = TorchModel(current.module, output=current.output)
        else:
            return parts
        parts.peeled.append(current)


def _is_search(model: Any) -> bool:
    is_optuna = is_kind(model, "OptunaSearchCV", library="optuna_integration")
    return is_optuna or is_kind(model, "BaseSearchCV")


def active_steps(steps: list[tuple[str, Any]]) -> list[Any]:
    """The steps of a Pipeline that act at prediction time; samplers do not."""
    real = [step for _, step in steps if step is not None and not isinstance(step, str)]
    return [
        step for step in real if hasattr(step, "transform") or not hasattr(step, "fit_resample")
    ]


def steps_within(steps: Sequence[Any]) -> Iterator[Any]:
    """The steps that do the work, at any depth. A container with code of its own is one."""
    for step in steps:
        held = next((name for kind, name in HOLDERS.items() if is_kind(step, kind)), None)
        if (held is None and not is_kind(step, "FrozenEstimator")) or own_code(step):
            yield step
        elif held is None:
            yield from steps_within([step.estimator])
        else:
            # A ColumnTransformer lists each branch's columns too, and never runs one with none.
            parts = [
                (name, inner)
                for name, inner, *columns in getattr(step, held)
                if not columns or np.size(columns[0])
            ]
            yield from steps_within(active_steps(parts))


def own_threshold(estimator: Any) -> Cutoff | None:
    """That of recopt's booster, of one-against-one, or of `set_probability_threshold`."""
    if is_kind(estimator, "RecourseBoostingClassifier", library="recopt"):
        return estimator._cutoff() if hasattr(estimator, "cutoff_") else None
    if is_kind(estimator, "OneVsOneClassifier") and len(estimator.estimators_) == 1:
        by_probability = not hasattr(estimator.estimators_[0], "decision_function")
        return Cutoff("decision", 1, 0.5) if by_probability else None
    has_one = hasattr(estimator, "get_probability_threshold") and hasattr(estimator, "get_metadata")
    value = estimator.get_probability_threshold() if has_one else 0.5
    return None if value == 0.5 else Cutoff("probability", 1, value)


def _threshold_of(wrapper: Any) -> Cutoff:
    estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    on_probability = wrapper.response_method == "predict_proba" or (
        wrapper.response_method == "auto" and hasattr(estimator, "predict_proba")
    )
    scale: Literal["probability", "decision"] = "probability" if on_probability else "decision"
    if hasattr(wrapper, "best_threshold_"):
        value = wrapper.best_threshold_
        # The tuner keeps its positive label only in its scorer.
        label = getattr(getattr(wrapper, "_curve_scorer", None), "_kwargs", {}).get("pos_label")
    else:
        value, label = wrapper.threshold, wrapper.pos_label
        value = (0.5 if on_probability else 0.0) if value == "auto" else value
    index = 1 if label is None else list(estimator.classes_).index(label)
    return Cutoff(scale, index, float(value), inclusive=True)
