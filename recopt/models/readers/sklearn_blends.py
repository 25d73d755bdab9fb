"""scikit-learn's models that blend others: calibration over folds, voting, stacking and bagging."""

import copy
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import BaseDecisionTree

from recopt.models.calling.custom_code import own_code_within
from recopt.models.calling.wrappers import unwrap
from recopt.models.pipeline.mixing import affine_map
from recopt.models.readers.parsed import (
    Blend,
    BlendMember,
    DenseModel,
    Output,
    Parsed,
    UnreadableError,
    composed,
)
from recopt.models.readers.registry import reader_of, register_reader
from recopt.models.readers.sklearn_trees import read_averaged
from recopt.models.structures.responses import MEAN
from recopt.numerics import Ints

_OUTPUTS: dict[str, Output] = {"predict_proba": "probability", "decision_function": "decision"}


def read_calibrated(model: Any, _: Any) -> Blend:
    """The mean over the folds, each of which is a calibrated model by itself."""
    _require_two_classes(model)
    folds, members = model.calibrated_classifiers_, []
    for fold in folds:
        alone = copy.copy(model)
        alone.calibrated_classifiers_ = [fold]
        members.append(BlendMember(alone, "probability", 1 / len(folds)))
    return Blend(members, MEAN)


def read_voting(model: Any, _: Any) -> Blend:
    _require_two_classes(model)
    given = np.ones(len(model.estimators)) if model.weights is None else model.weights
    weights = [w for w, (_, each) in zip(given, model.estimators, strict=True) if each != "drop"]
    output: Output = "number"
    if is_classifier(model):
        output = "probability" if model.voting == "soft" else "vote"
    shares = np.divide(weights, sum(weights)).tolist()
    pairs = zip(model.estimators_, shares, strict=True)
    return Blend([BlendMember(member, output, share) for member, share in pairs], MEAN)


def read_stacking(model: Any, _: Any) -> Blend:
    _require_two_classes(model)
    top, name = unwrap(model.final_estimator_), type(model).__name__
    final = top.estimator
    if model.passthrough:
        raise UnreadableError(f"{name} hands the features to its final step too (passthrough=True)")
    members = [each for each in model.estimators_ if each != "drop"]
    methods = [each for each in model.stack_method_ if each != "drop"]
    before = affine_map(top.steps, len(members))
    reader = reader_of(final)
    parsed = None
    if reader and reader.read and not reader.steps:
        parsed = reader.read(final, before.bias[None])  # any one row will do as a sample
    if not isinstance(parsed, DenseModel) or len(parsed.layers) > 1 or hasattr(final, "kernel"):
        raise UnreadableError(f"{name}'s final step, {type(final).__name__}, is not linear")
    for part in (*top.peeled, final):
        if found := own_code_within(part):
            raise UnreadableError(found)
    weights, bias = composed((before.weights, before.bias), parsed.layers[0])
    default: Output = "vote" if is_classifier(model) else "number"
    weighted = [
        BlendMember(member, _OUTPUTS.get(method, default), weight)
        for member, method, weight in zip(members, methods, weights[:, 0].tolist(), strict=True)
    ]
    return Blend(weighted, top.response(parsed.response), float(bias[0]))


def read_bagging(model: Any, inputs: Any) -> Parsed:
    members = model.estimators_
    if all(isinstance(member, BaseDecisionTree) for member in members):
        return read_averaged(model, inputs)
    _require_two_classes(model)
    output: Output = "number"
    if is_classifier(model):
        output = "probability" if hasattr(members[0], "predict_proba") else "vote"
    # Bagging makes one array of all columns before it picks, which settles their common dtype.
    everything, weighted = np.arange(inputs.shape[1]), []
    matrix = picking(everything, inputs).transform(inputs)
    for member, columns in zip(members, model.estimators_features_, strict=True):
        picked = make_pipeline(picking(everything, inputs), picking(columns, matrix), member)
        weighted.append(BlendMember(picked, output, 1 / len(members)))
    return Blend(weighted, MEAN)


def picking(columns: Ints, table: Any) -> Any:
    """A step that gives some columns as an array, or as a sparse matrix if `table` is one."""
    pick = make_column_transformer(("passthrough", columns.tolist()))
    pick.set_output(transform="default").fit(table).sparse_output_ = scipy.sparse.issparse(table)
    return pick


def _require_two_classes(model: Any) -> None:
    if len(getattr(model, "classes_", ())) > 2:
        raise UnreadableError(f"{type(model).__name__} is read only with two classes")


register_reader(CalibratedClassifierCV, read_calibrated)
register_reader((ensemble.VotingClassifier, ensemble.VotingRegressor), read_voting)
register_reader((ensemble.StackingClassifier, ensemble.StackingRegressor), read_stacking)
register_reader((ensemble.BaggingClassifier, ensemble.BaggingRegressor), read_bagging)
