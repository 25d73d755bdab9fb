"""The special codes that a model states itself, for each column that it is handed as it is."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from recopt.models.calling.user_model import UserModel
from recopt.models.calling.wrappers import active_steps, is_kind, unwrap
from recopt.spec.arguments import Name, plain

_IMPUTERS = ("_BaseImputer", "MissingIndicator")
_COMPUTED = object()  # in place of a name: a column that no longer holds the user's values

Codes = dict[Name, set[Any]]


def declared_codes(model: UserModel) -> Codes:
    """optbinning's `special_codes`, XGBoost's `missing` and an imputer's `missing_values`."""
    found: Codes = {}
    _in_model(model.model, list(model.columns), found)
    found.pop(_COMPUTED, None)
    return {name: codes for name, codes in found.items() if codes}


def _in_model(model: Any, names: list[Any], found: Codes) -> None:
    parts = unwrap(model)
    names = _through_steps(parts.steps, names, found)
    estimator = parts.estimator
    if is_kind(estimator, "Scorecard", library="optbinning"):
        _in_bins(estimator.binning_process_, names, found)
    elif is_kind(estimator, "XGBModel", library="xgboost"):
        _add_marker(estimator.missing, names, found)
    for member in _members(estimator):
        _in_model(member, names, found)


def _members(estimator: Any) -> Iterator[Any]:
    """The models inside a blend that are each handed all of its columns."""
    if is_kind(estimator, "_BaseVoting", "_BaseStacking"):
        yield from estimator.estimators_
    elif is_kind(estimator, "CalibratedClassifierCV"):
        yield from (each.estimator for each in estimator.calibrated_classifiers_)


def _through_steps(steps: list[Any], names: list[Any], found: Codes) -> list[Any]:
    """The user's column behind each output, as far as that is known. Codes go into `found`."""
    for step in steps:
        if not names:
            break
        names = _through(step, names, found)
    return names


def _through(step: Any, names: list[Any], found: Codes) -> list[Any]:
    """As `_through_steps`, for one step. It is empty if no output holds the user's values."""
    if isinstance(step, str):
        return names if step == "passthrough" else []
    if is_kind(step, "FunctionTransformer") and step.func is None:
        return names
    if is_kind(step, "FrozenEstimator"):
        return _through(step.estimator, names, found)
    if is_kind(step, "Pipeline"):
        return _through_steps(active_steps(step.steps), names, found)
    names = _padded(names, getattr(step, "n_features_in_", len(names)))
    if is_kind(step, "ColumnTransformer"):
        return _through_columns(step, names, found)
    if is_kind(step, "SelectorMixin"):
        return [names[j] for j in step.get_support(indices=True)]
    if is_kind(step, "FeatureUnion"):
        for _, inner in step.transformer_list:
            _through(inner, names, found)
    elif is_kind(step, "BinningProcess", library="optbinning"):
        _in_bins(step, names, found)
    elif is_kind(step, *_IMPUTERS):
        _add_marker(step.missing_values, names, found)
        if is_kind(step, "SimpleImputer") and not pd.isna(step.statistics_).any():
            return names  # no column is dropped, and every value that is present stays
    return []


def _through_columns(step: Any, names: list[Any], found: Codes) -> list[Any]:
    from sklearn.utils import _safe_indexing

    positions = pd.DataFrame([range(len(names))], columns=getattr(step, "feature_names_in_", None))
    outputs: list[Any] = []
    for label, inner, selection in step.transformers_:
        span = step.output_indices_.get(label, slice(0, 0))
        if span.stop > span.start:
            chosen = np.ravel(_safe_indexing(positions, selection, axis=1))
            passed = _through(inner, [names[j] for j in chosen], found)
            outputs += _padded(passed, span.stop - span.start)
    return outputs


def _padded(names: list[Any], width: int) -> list[Any]:
    return names[:width] + [_COMPUTED] * (width - len(names))


def _in_bins(process: Any, names: list[Any], found: Codes) -> None:
    variables = list(process.variable_names)
    by_position = dict(zip(variables, names, strict=False))
    goes_by_name = set(variables) <= set(names)
    for variable in process.get_support(names=True).tolist():
        name = variable if goes_by_name else by_position.get(variable, _COMPUTED)
        codes = process.get_binned_variable(variable).special_codes
        groups = codes.values() if isinstance(codes, dict) else [codes]
        for group in groups:
            values = map(plain, np.ravel(np.array(group, dtype=object)))
            usable = (value for value in values if isinstance(value, str) or _is_finite(value))
            found.setdefault(name, set()).update(usable)


def _add_marker(marker: Any, names: list[Any], found: Codes) -> None:
    """A marker of 0 is no code: it is how sparse tables are written, and 0 is still an amount."""
    marker = plain(marker)
    if _is_finite(marker) and marker != 0:
        for name in names:
            found.setdefault(name, set()).add(marker)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)))
