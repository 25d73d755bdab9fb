"""One-against-rest and one-against-one. With two classes, each holds a single model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

from recopt.models.agreement import on_scale, predicts
from recopt.models.calling.custom_code import own_code_within
from recopt.models.calling.wrappers import unwrap
from recopt.models.readers.parsed import Blend, Parsed, UnreadableError
from recopt.models.readers.registry import reader_of, register_reader
from recopt.models.readers.sklearn_blends import picking
from recopt.models.structures.responses import MORE_LIKELY, Cutoff, Response
from recopt.numerics import Floats


def steps_of_member(model: Any, inputs: Any) -> list[Any]:
    """One-against-one makes an array of its input first."""
    if len(model.estimators_) > 1:
        return []
    steps = unwrap(model.estimators_[0]).steps
    if isinstance(model, OneVsOneClassifier):
        return [picking(np.arange(inputs.shape[1]), inputs), *steps]
    return steps


def read_one_against_rest(model: Any, inputs: Any) -> Parsed:
    """It gives its member's scores, but has a cut-off of its own."""
    parsed, response = _member(model, inputs)
    cutoff = Cutoff("decision", 1, 0.0) if hasattr(model, "decision_function") else MORE_LIKELY
    return replace(parsed, response=replace(response, cutoff=cutoff))


def read_one_against_one(model: Any, inputs: Any) -> Parsed:
    """Its decision function is the member's vote, plus its score squeezed to below a third."""
    parsed, inner = _member(model, inputs)
    scale = "decision" if hasattr(model.estimators_[0], "decision_function") else "probability"

    def decision(raw: Floats) -> Floats:
        vote = predicts(inner, inner.cutoff, raw) == bool(inner.cutoff.index_)
        score = on_scale(inner, scale, 1, raw)
        return vote + score / (3 * (np.abs(score) + 1))

    if inner.cutoff.scale != "raw" and inner.cutoff != MORE_LIKELY:
        raise UnreadableError("OneVsOneClassifier's member has a threshold of its own; pass that")
    return replace(parsed, response=replace(inner, decision=decision, number=None))


def _member(model: Any, inputs: Any) -> tuple[Parsed, Response]:
    name, member = type(model).__name__, model.estimators_[0]
    if len(model.estimators_) > 1:
        raise UnreadableError(
            f"{name} is read only with two classes; fit the estimator in it by itself"
        )
    parts = unwrap(member)
    for part in (*parts.peeled, parts.estimator):
        if found := own_code_within(part):
            raise UnreadableError(found)
    reader, inner = reader_of(parts.estimator), type(parts.estimator).__name__
    if not is_classifier(member) or not reader or not reader.read or reader.steps:
        raise UnreadableError(f"{name}'s member, {inner}, is no classifier that is read there")
    parsed = reader.read(parts.estimator, inputs)
    if isinstance(parsed, Blend) and (parts.steps or isinstance(model, OneVsOneClassifier)):
        raise UnreadableError(f"{name}'s member is a blend; pass its estimators_[0] instead")
    response = parts.response(parsed.response)
    assert isinstance(response, Response)
    return parsed, response


register_reader(OneVsRestClassifier, read_one_against_rest, steps=steps_of_member)
register_reader(OneVsOneClassifier, read_one_against_one, steps=steps_of_member)
