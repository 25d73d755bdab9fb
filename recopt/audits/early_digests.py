"""The model's digest in the records of 0.1.0 and 0.2.0, and how much it tells.

It was taken from the arrays of the reading. `_arrays` must keep giving those arrays as they were
laid out then, whatever becomes of `Forest` and `Network`; the records in tests/release check that.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit

from recopt.audits.digests import digest, number_bytes
from recopt.data.sampling import subsample
from recopt.models.calling.wrappers import is_kind, steps_within, unwrap
from recopt.models.read import Reading
from recopt.models.structures.curve_sum import CurveSum
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.target.criterion import cuts_in
from recopt.space.space import Space

_SAMPLE_ROWS = 200
# Before a network, steps were digested by their output on a sample. That settles only these.
_SETTLED_BY_A_SAMPLE = ("StandardScaler", "RobustScaler", "OneHotEncoder", "PolynomialFeatures")
# The last bit of a logarithm, a power or a matrix product depends on the processor's instructions.
_VARY_BY_PROCESSOR = ("FunctionTransformer", "PowerTransformer", "QuantileTransformer", "PCA")


def early_digest(
    compiled: Compiled, compiled_models: list[CompiledModel], were_unread: list[bool]
) -> str:
    """The digest that 0.2.0 would have given these models, which are in the policy's order.

    `were_unread` marks those that it took for black boxes, even if they are read now.
    """
    digests = [
        digest(map(number_bytes, _inputs(compiled_model, compiled.space, was_unread)))
        for compiled_model, was_unread in zip(compiled_models, were_unread, strict=True)
    ]
    return digests[0] if len(digests) == 1 else digest(map(str.encode, digests))


def is_settled(compiled_model: CompiledModel) -> bool:
    """Whether a model with the same early digest must give the same answers."""
    reading = compiled_model.reading
    if not isinstance(reading, Reading) or reading.probed or reading.unread:
        return False
    curve_sums = [each for each in reading.structures if isinstance(each, CurveSum)]
    if any(term.knots is not None for curve_sum in curve_sums for term in curve_sum.terms):
        return False  # an isotonic curve may bend between the rows of the sample
    if all(isinstance(part, Forest) for part in reading.parts):
        return True
    return all(is_kind(step, *_SETTLED_BY_A_SAMPLE) for step in _steps(compiled_model))


def varies_by_processor(compiled_model: CompiledModel) -> bool:
    """Whether the reading of the same model may have another early digest on another machine."""
    reading = compiled_model.reading
    if not isinstance(reading, Reading):
        return False
    steps = _steps(compiled_model)
    return bool(reading.probed) or any(is_kind(step, *_VARY_BY_PROCESSOR) for step in steps)


def _steps(compiled_model: CompiledModel) -> list[Any]:
    """The steps before a model's estimators, except those that pass their input through."""
    steps = (step for each in _fits(compiled_model.condition.model) for step in unwrap(each).steps)
    return [step for step in steps_within(list(steps)) if not _passes_through(step)]


def _passes_through(step: Any) -> bool:
    return is_kind(step, "FunctionTransformer") and step.func is None


def _inputs(compiled_model: CompiledModel, space: Space, was_unread: bool) -> Iterator[Any]:
    """The arrays that went into one model's digest, in their order."""
    reading = compiled_model.reading
    sample = _sample(space.data)
    if was_unread or not isinstance(reading, Reading):
        yield compiled_model.scorer.score(space.schema.decode(sample))
        return
    offsets = _stated_offsets(compiled_model.condition.model)
    for part in reading.parts:
        yield from _arrays(part, sample, offsets)
    for cut in cuts_in(compiled_model.criterion()):
        yield [cut.threshold.sign, np.float32(cut.threshold.nominal)]
        if isinstance(cut.structure, CurveSum):
            yield cut.structure.raw(sample).astype(np.float32)


def _arrays(part: Forest | Network, sample: Floats, offsets: dict[float, float]) -> list[Any]:
    if isinstance(part, Network):
        return [*(array for layer in part.layers for array in layer), part.columns(sample)]
    arrays = [part.roots, part.condition, part.left, part.right, part.value]
    arrays += [part.feature, part.first_run, part.run_start, part.run_stop]
    offset = offsets.get(part.offset, part.offset)
    return [*arrays, [offset], *(cells.starts for cells in part.cells)]


def _sample(data: Floats) -> Floats:
    """The reference rows that those releases probed a model on."""
    chosen = subsample(np.arange(len(data)), _SAMPLE_ROWS, "random")
    extremes = [pick(data, axis=0) for pick in (np.argmin, np.argmax)]
    return data[np.union1d(chosen, np.concatenate(extremes))]


def _stated_offsets(model: Any) -> dict[float, float]:
    """For each XGBoost fit, a map from the offset that is read now to the one that was digested.

    XGBoost rounds its first log-odds to float32, and the digest took them before that.
    """
    offsets = {}
    for fit in _fits(model):
        booster = unwrap(fit).estimator
        if is_kind(booster, "XGBModel", library="xgboost"):
            booster = booster.get_booster()
        if is_kind(booster, "Booster", library="xgboost"):
            from recopt.models.readers.xgboost import LOGISTIC, single_logit

            learner = json.loads(booster.save_config())["learner"]
            if learner["objective"]["name"] in LOGISTIC:
                stated = learner["learner_model_param"]["base_score"].strip("[]")
                share = float(np.float32(stated))
                offsets[single_logit(share)] = float(logit(share))
    return offsets


def _fits(model: Any) -> Iterator[Any]:
    """A model, and at any depth those that it blends."""
    yield model
    estimator = unwrap(model).estimator
    members = [fold.estimator for fold in getattr(estimator, "calibrated_classifiers_", ())]
    members += [*getattr(estimator, "estimators_", ()), *getattr(estimator, "models", ())]
    for member in members:
        yield from _fits(member)
