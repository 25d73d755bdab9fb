"""What skrub's steps do to each column, from their fitted attributes."""

import copy
from functools import partial
from typing import Any

import numpy as np

from recopt.models.calling.custom_code import own_code
from recopt.models.pipeline.known.effects import SAME, TEXT, ColumnEffect, Nested, Outputs, class_in

# The attribute that holds the step which does the work.
_DELEGATING = {
    "ApplyToCols": "_wrapped_transformer",
    "Cleaner": "_pipeline",
    "DropSimilar": "_dropper",
    "TableVectorizer": "_pipeline",
}
# The steps that take one column, and answer for each cell alone. GapEncoder learns as it answers.
_ON_A_COLUMN = {
    **dict.fromkeys(("Drop", "DropUninformative", "PassThrough", "ToCategorical"), SAME),
    **dict.fromkeys(("CatEncoder", "CleanCategories", "CleanNullStrings", "ToStr"), TEXT),
    **dict.fromkeys(("DatetimeEncoder", "DurationToFloat", "ToDatetime"), TEXT),
    **dict.fromkeys(("MinHashEncoder", "StringEncoder"), TEXT),
    "ToFloat": ColumnEffect("straight", gives_singles=True, function=np.float32),
}
_SATURATED = 1e12  # so far out, SquashingScaler is flat, and its square has not overflowed yet


def describe_skrub(step: Any, sample: Any) -> Outputs | Nested | None:
    """None for a step that is not known."""
    kind, every = class_in("skrub", step), list(range(sample.shape[1]))
    names = list(getattr(sample, "columns", every))
    if kind in _DELEGATING:
        return Nested([(every, [getattr(step, _DELEGATING[kind])])])
    if kind == "CheckInputDataFrame":
        return [(j, SAME) for j in every]
    if kind in ("SelectCols", "DropCols"):
        kept = step.columns_ if kind == "SelectCols" else step.kept_cols_
        return [(names.index(name), SAME) for name in kept]
    if kind == "ApplyToSubFrame":
        chosen = [names.index(name) for name in step.used_inputs_]
        others = [j for j in every if step.keep_original or j not in chosen]
        return Nested([(others, []), (chosen, [step.transformer_])])
    if kind == "ApplyToEachCol":
        return _on_each_column(step, sample)
    if kind == "SquashingScaler":
        return _squashed(step)
    if kind == "SimilarityEncoder":
        return [(j, TEXT) for j in every for _ in step.categories_[j]]
    return None


def _on_each_column(step: Any, sample: Any) -> Outputs | Nested | None:
    names = list(sample.columns)
    if len(names) == 1 and names[0] in step.transformers_ and not step.keep_original:
        return _on_one_column(step, names[0], sample)
    parts: list[tuple[list[int], list[Any]]] = []
    for j, name in enumerate(names):
        if name not in step.transformers_ or step.keep_original:
            parts.append(([j], []))
        if step.input_to_outputs_.get(name):
            parts.append(([j], [_for_one_column(step, name)]))
    return Nested(parts)


def _for_one_column(step: Any, name: str) -> Any:
    """A copy that takes this column alone, so that a step which is not known affects no other."""
    alone = copy.copy(step)
    alone.transformers_ = {name: step.transformers_[name]}
    alone.all_outputs_ = step.input_to_outputs_[name]
    alone.keep_original, alone.n_jobs = False, None
    alone.func = type(step.transformers_[name])  # messages name a step's `func`
    return alone


def _on_one_column(step: Any, name: str, sample: Any) -> Outputs | Nested | None:
    inner = step.transformers_[name]
    if not hasattr(inner, "__single_column_transformer__"):
        return Nested([([0], [inner])])
    kind = class_in("skrub", inner)
    if kind not in _ON_A_COLUMN or own_code(inner):
        return None
    is_parsed = kind == "ToFloat" and sample[name].to_numpy().dtype.kind not in "biuf"
    return [(0, TEXT if is_parsed else _ON_A_COLUMN[kind])] * len(step.all_outputs_)


def _squashed(step: Any) -> Outputs:
    """It rises until the square of the scaled value overflows, and is 0 beyond."""
    limit, outputs = step.max_absolute_value, []
    scaling: tuple[Any, Any, Any]
    for j in range(step.n_features_in_):
        if step.robust_cols_[j]:
            scaler, k = step.robust_scaler_, np.count_nonzero(step.robust_cols_[:j])
            scaling = scaler.center_[k], np.divide, scaler.scale_[k]
            spread = float(scaler.scale_[k])
        elif step.minmax_cols_[j]:
            scaler, k = step.minmax_scaler_, np.count_nonzero(step.minmax_cols_[:j])
            scaling = scaler.median_[k], np.multiply, scaler.scale_[k]
            spread = 1 / float(scaler.scale_[k])
        else:  # the column was constant, and becomes 0
            scaling, spread = (0.0, np.multiply, 0.0), 1.0
        far, function = _SATURATED * limit * spread, partial(_squash, scaling, limit)
        outputs.append((j, ColumnEffect("curved", np.array([-far, far]), function=function)))
    return outputs


def _squash(scaling: tuple[Any, Any, Any], limit: float, values: Any) -> Any:
    """The scaler works in the precision of its input, whatever that of its constants."""
    center, operation, scale = scaling
    centered = (values - center).astype(values.dtype)
    scaled = operation(centered, scale).astype(values.dtype)
    return scaled / np.sqrt(1 + (scaled / limit) ** 2)
