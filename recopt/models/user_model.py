"""The user's own model object, called the way it was fitted."""

import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recopt.errors import DataError, SpecError, UnsupportedError
from recopt.models.ignored import dropped_positions
from recopt.models.locally import locally
from recopt.models.torch_model import TorchModel
from recopt.models.wrappers import unwrap
from recopt.space.numbers import Floats
from recopt.space.tables import require_columns
from recopt.spec.arguments import Name, plain

# Before these, LightGBM hides its column names, and XGBoost lacks scikit-learn 1.6's tags.
_OLDEST_VERSIONS = {"lightgbm": "4.5.0", "xgboost": "2.1.4"}


class UserModel:
    """Checks a model once, then hands it DataFrames of the problem's columns in its own form.

    `columns` are those that the model takes, in its order. It never looks at the `unused` ones,
    of these and of `data`.
    """

    def __init__(self, model: Any, data: pd.DataFrame, *, data_is_labelled: bool) -> None:
        self.model, self.data_is_labelled = model, data_is_labelled
        self.is_function = not hasattr(model, "predict")
        _require_classifier(model)
        self.parts = unwrap(model)
        _require_recent_library(self.parts.estimator)
        self.classes = [0, 1] if self.is_function else _classes(model, self.parts.estimator)
        first = self.parts.steps[0] if self.parts.steps else self.parts.estimator
        self._names = _fitted_names(first)
        dropped = set(dropped_positions(first) if data_is_labelled else ())
        self.columns = _columns(first, self._names, data, data_is_labelled, dropped)
        used = {column for j, column in enumerate(self.columns) if j not in dropped}
        self.unused = frozenset({*data.columns, *self.columns} - used)
        fitted_on_array = self._names is None and hasattr(first, "n_features_in_")
        self._takes_array = not self.is_function and self._names is None
        self._takes_array &= fitted_on_array or not data_is_labelled
        self._renames = self._names is not None and not data_is_labelled
        if any(isinstance(dtype, pd.CategoricalDtype) for dtype in data.dtypes):
            self._takes_array &= not type(first).__module__.startswith(("lightgbm", "xgboost"))

    @property
    def has_probability(self) -> bool:
        return self.is_function or hasattr(self.model, "predict_proba")

    @property
    def has_decision(self) -> bool:
        return hasattr(self.model, "decision_function")

    def prepared(self, frame: pd.DataFrame) -> Any:
        if list(frame.columns) != self.columns:
            frame = frame[self.columns]
        if self._renames:
            return frame.set_axis(self._names, axis=1)
        return frame.to_numpy(copy=True) if self._takes_array else frame

    @locally()
    def transformed(self, frame: pd.DataFrame, route: Sequence[Any] | None = None) -> Any:
        """What the steps hand to the estimator, or what the functions in `route` give."""
        table = self.prepared(frame)
        for function in [step.transform for step in self.parts.steps] if route is None else route:
            table = function(table)
        return table

    @locally()
    def predict(self, inputs: Any) -> Any:
        if self.is_function:
            return (self.probability(inputs, 1) > 0.5).astype(np.int64)
        labels = np.ravel(self.model.predict(inputs))
        if len(labels) != len(inputs):
            raise UnsupportedError(
                f"The model's predict gives {len(labels):,} values for {len(inputs):,} rows, not "
                "one label a row. If it is XGBoost with a multiclass objective, fit it with "
                "objective='binary:logistic'; otherwise pass a function that gives the probability."
            )
        return labels

    @locally()
    def probability(self, inputs: Any, index: int) -> Floats:
        if not self.is_function:
            return np.asarray(self.model.predict_proba(inputs), dtype=np.float64)[:, index]
        ones = np.asarray(self.model(inputs.copy()), dtype=np.float64)
        if ones.size != len(inputs) or ((ones < 0) | (ones > 1)).any():
            raise SpecError(
                "A function used as the model must return the probability of class 1, one number "
                f"from 0 to 1 a row; for {len(inputs)} rows it gave {ones.size} values from "
                f"{np.nanmin(ones):.3g} to {np.nanmax(ones):.3g}."
            )
        return ones.ravel() if index else 1 - ones.ravel()

    @locally()
    def decision(self, inputs: Any, index: int) -> Floats:
        scores = np.ravel(self.model.decision_function(inputs)).astype(np.float64)
        return scores if index else -scores


def _require_classifier(model: Any) -> None:
    kind = type(model)
    if isinstance(model, type):
        raise SpecError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    if any(base.__module__.startswith("torch.nn") for base in kind.__mro__):
        raise SpecError("Wrap a torch module: TorchModel(module, output='logit' or 'probability').")
    if kind.__name__ == "Booster":
        raise UnsupportedError("Pass the XGBClassifier or LGBMClassifier, not its bare Booster.")
    if not hasattr(model, "predict") and not callable(model):
        raise SpecError(f"model must be a fitted classifier or a function, not {kind.__name__}.")


def _require_recent_library(estimator: Any) -> None:
    for library in {base.__module__.split(".")[0] for base in type(estimator).__mro__}:
        if oldest := _OLDEST_VERSIONS.get(library):
            found = sys.modules[library].__version__
            if _release(found) < _release(oldest):
                raise UnsupportedError(
                    f"{library} {found} is too old: recopt needs {oldest} or newer. Upgrade it "
                    f'with: pip install "{library}>={oldest}"'
                )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _classes(model: Any, estimator: Any) -> list[Any]:
    from sklearn.base import BaseEstimator, OutlierMixin, is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(estimator).__name__
    if isinstance(estimator, BaseEstimator):
        if is_regressor(estimator):
            raise UnsupportedError(f"{name} is a regressor. Pass a binary classifier.")
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            raise SpecError(f"The {name} is not fitted. Call its fit method first.") from None
    if isinstance(estimator, OutlierMixin):
        return [-1, 1]  # an outlier, and an ordinary row
    classes = getattr(model, "classes_", getattr(estimator, "classes_", None))
    if classes is None:
        raise SpecError(
            f"{name} has no classes_, so its labels are not known. Give it that attribute, which a "
            "fitted classifier has, or pass a function that gives the probability of class 1."
        )
    if any(np.ndim(label) for label in classes):
        raise UnsupportedError(f"The {name} has several outputs. Pass a binary classifier.")
    if len(classes) != 2:
        raise UnsupportedError(
            f"The {name} is multiclass ({len(classes)} classes), and recopt needs two. Fit the "
            "target against the rest, or pass a function that gives its probability."
            if len(classes) > 2
            else f"The {name} was fitted on one class only. Fit it on both outcomes."
        )
    return [plain(label) for label in classes]


def _fitted_names(first: Any) -> list[Name] | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = None if isinstance(first, TorchModel) else getattr(first, "feature_names_in_", None)
    if names is None or list(names) == [f"Column_{i}" for i in range(len(names))]:
        return None
    return [plain(name) for name in names]


def _columns(
    first: Any,
    names: list[Name] | None,
    data: pd.DataFrame,
    data_is_labelled: bool,
    dropped: set[int],
) -> list[Name]:
    if names is not None and data_is_labelled:
        # Libraries store names as text, and LightGBM writes spaces as underscores.
        spelled = {str(c).replace(" ", "_"): c for c in data.columns}
        spelled |= {str(column): column for column in data.columns}
        columns = [spelled.get(str(name), name) for name in names]
        require_columns(data, [c for j, c in enumerate(columns) if j not in dropped], "`data`")
        return columns
    expected = getattr(first, "n_features_in_", data.shape[1])
    if expected != data.shape[1]:
        raise DataError(
            f"`data` has {data.shape[1]} columns, but the model was fitted on {expected}. "
            "Pass the columns that it was fitted on, in their order, without the label."
        )
    return list(data.columns)
