"""What feature-engine's steps do to each column, from their fitted attributes."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.models.calling.wrappers import is_kind
from recopt.models.pipeline.known.effects import (
    SAME,
    TEXT,
    ColumnEffect,
    Nested,
    Outputs,
    class_in,
    finite_numbers,
    lookup,
    names_in,
)
from recopt.numerics import above, below

_DISCRETISERS = (
    "ArbitraryDiscretiser",
    "DecisionTreeDiscretiser",
    "EqualFrequencyDiscretiser",
    "EqualWidthDiscretiser",
    "GeometricWidthDiscretiser",
)
_ENCODERS = (
    "CountFrequencyEncoder",
    "DecisionTreeEncoder",
    "MeanEncoder",
    "OrdinalEncoder",
    "RareLabelEncoder",
    "WoEEncoder",
)
_IMPUTERS = ("ArbitraryNumberImputer", "CategoricalImputer", "EndTailImputer", "MeanMedianImputer")
_CAPPERS = ("ArbitraryOutlierCapper", "Winsorizer")
# Each is monotone between these inputs, at which it turns or its domain ends.
_CURVES = {
    "ArcSinhTransformer": (),
    "ArcsinTransformer": (0.0, 1.0),
    "BoxCoxTransformer": (0.0,),
    "LogTransformer": (0.0,),
    "PowerTransformer": (0.0,),
    "ReciprocalTransformer": (0.0,),
    "YeoJohnsonTransformer": (),
}
_OVERFLOWING = (
    "BoxCoxTransformer",
    "PowerTransformer",
    "ReciprocalTransformer",
    "YeoJohnsonTransformer",
)


def describe_feature_engine(step: Any, sample: Any) -> Outputs | Nested | None:
    """None for a step that is not known."""
    kind = class_in("feature_engine", step)
    if kind is None or not hasattr(step, "feature_names_in_"):
        return None
    if kind == "SklearnTransformerWrapper":
        return _wrapped(step, sample) if isinstance(sample, pd.DataFrame) else None
    if (named := _named_outputs(step, kind, sample)) is None:
        return None
    position = {name: j for j, name in enumerate(names_in(sample, step))}
    return [(position[name], effect) for name, effect in named]


def _named_outputs(step: Any, kind: str, sample: Any) -> list[tuple[Any, ColumnEffect]] | None:
    """Each output's input, by name. The steps put their inputs in the order of fitting."""
    names = list(step.feature_names_in_)
    if is_kind(step, "BaseSelector", library="feature_engine"):
        return [(name, SAME) for name in names if name not in step.features_to_drop_]
    if kind == "MatchVariables":
        return [(name, SAME) for name in names] if _only_reorders(step, sample) else None
    chosen = list(getattr(step, "variables_", ()))
    if kind == "AddMissingIndicator":
        return [(name, SAME) for name in names] + [(name, ColumnEffect("flat")) for name in chosen]
    if kind in ("OneHotEncoder", "StringSimilarityEncoder"):
        outputs = [(name, SAME) for name in names if name not in chosen]
        for name in chosen:
            levels = step.encoder_dict_[name]
            outputs += [(name, lookup(levels) if kind == "OneHotEncoder" else TEXT)] * len(levels)
        return outputs
    effects = {name: effect for name in chosen if (effect := _in_place(step, kind, name))}
    if not chosen or len(effects) < len(chosen):
        return None
    outputs = [(name, effects.get(name, SAME)) for name in names]
    if kind == "Winsorizer" and step.add_indicators:
        for name in chosen:
            flag = ColumnEffect("flat", effects[name].breaks)
            outputs += [(name, flag)] * (2 if step.tail == "both" else 1)
    return outputs


def _in_place(step: Any, kind: str, name: Any) -> ColumnEffect | None:
    """The effect of a step that replaces the column `name`."""
    if kind in _IMPUTERS:
        return SAME
    if kind in _DISCRETISERS:
        return _bins(step.binner_dict_[name])
    if kind in _ENCODERS:
        is_strict = getattr(step, "unseen", None) == "raise"
        return lookup(step.encoder_dict_[name], is_strict=is_strict)
    if kind == "MatchCategories":
        return lookup(step.category_dict_[name], is_strict=step.missing_values == "raise")
    if kind in _CAPPERS:
        caps = step.left_tail_caps_.get(name), step.right_tail_caps_.get(name)
        return ColumnEffect("straight", finite_numbers(caps))
    if kind == "MeanNormalizationScaler":
        arithmetic = ("-", float(step.mean_[name])), ("/", float(step.range_[name]))
        return ColumnEffect("affine", arithmetic=arithmetic)
    if kind == "LogCpTransformer":
        shift = step.C_[name] if isinstance(step.C_, dict) else step.C_
        return ColumnEffect("curved", finite_numbers([-shift]))
    if kind in _CURVES:
        return ColumnEffect(
            "curved", finite_numbers(_CURVES[kind]), may_give_missing=kind in _OVERFLOWING
        )
    return None


def _bins(binner: Any) -> ColumnEffect:
    """`binner` is a list of edges, or a search over trees that predict from the column."""
    if not hasattr(binner, "best_estimator_"):
        is_open = binner[0] == -np.inf and binner[-1] == np.inf
        edges = finite_numbers(binner)
        # The first bin holds its lower edge too, so the value below that is the last one outside.
        breaks = edges if is_open else np.union1d(edges, below(edges[:1]))
        return ColumnEffect("flat", breaks, may_give_missing=not is_open)
    # A tree rounds to float32, so each of its bins holds a float32 beside a threshold.
    tree = binner.best_estimator_.tree_
    thresholds = tree.threshold[tree.feature >= 0]
    singles = thresholds.astype(np.float32)
    return ColumnEffect("flat", np.unique(np.concatenate([thresholds, singles, above(singles)])))


def _only_reorders(step: Any, sample: Any) -> bool:
    """Whether `MatchVariables` has no column to add, and no number to cast to another type."""
    if not set(step.feature_names_in_) <= set(getattr(sample, "columns", ())):
        return False
    fitted = step.dtype_dict_ if step.match_dtypes else {}
    numbers = [name for name in fitted if pd.api.types.is_numeric_dtype(sample[name])]
    return all(fitted[name] in (sample[name].dtype, np.float64) for name in numbers)


def _wrapped(step: Any, sample: pd.DataFrame) -> Nested:
    """The outputs of scikit-learn's step replace its inputs, or follow the other columns."""
    names, chosen, inner = list(step.feature_names_in_), list(step.variables_), step.transformer_
    others = [name for name in names if name not in chosen]

    def at(some: list[Any]) -> list[int]:
        return sample.columns.get_indexer(some).tolist()

    if hasattr(step, "features_to_drop_"):
        return Nested([(at([name for name in names if name not in step.features_to_drop_]), [])])
    parts = [(at(others), []), (at(chosen), [inner])]
    if is_kind(inner, "OneHotEncoder", "PolynomialFeatures"):
        return Nested(parts)
    return Nested(parts, order=pd.Index(others + chosen).get_indexer(names).tolist())
