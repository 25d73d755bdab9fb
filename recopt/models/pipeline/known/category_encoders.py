"""What the steps of category_encoders do to each column, from their fitted attributes."""

from typing import Any

import pandas as pd

from recopt.models.pipeline.known.effects import (
    SAME,
    TEXT,
    ColumnEffect,
    Nested,
    Outputs,
    class_in,
    lookup,
    names_in,
)

# Each of these looks a column's values up in a table.
_ENCODERS = (
    *("BackwardDifferenceEncoder", "BaseNEncoder", "BinaryEncoder", "CatBoostEncoder"),
    *("CountEncoder", "CountTargetEncoder", "GLMMEncoder", "GrayEncoder", "HelmertEncoder"),
    *("JamesSteinEncoder", "LeaveOneOutEncoder", "MEstimateEncoder", "OneHotEncoder"),
    *("OrdinalEncoder", "PolynomialEncoder", "QuantileEncoder", "RankHotEncoder", "SumEncoder"),
    *("TargetEncoder", "WOEEncoder"),
)


def describe_category_encoders(step: Any, sample: Any) -> Outputs | Nested | None:
    """None for a step that is not known."""
    kind = class_in("category_encoders", step)
    if kind == "NestedCVWrapper":
        return Nested([(list(range(sample.shape[1])), [step.feature_encoder])])
    if kind == "SummaryEncoder":
        encoder = step.encoder_list[0]
        made = {
            name: [step._get_col_name(name, quantile) for quantile in step.quantiles]
            for name in encoder.cols
        }
    elif kind == "HashingEncoder" and len(step.cols) == 1:  # it adds several columns together
        encoder, made = step, {step.cols[0]: [f"col_{k}" for k in range(step.n_components)]}
    elif kind in _ENCODERS:
        encoder, made = step, _made_columns(step)
    else:
        return None
    has_own_policy = callable(encoder.handle_unknown) or callable(encoder.handle_missing)
    if has_own_policy or getattr(encoder, "composite_members_", None):
        return None
    by_name: dict[Any, tuple[int, ColumnEffect]] = {}
    for j, name in enumerate(names_in(sample, encoder)):
        effect = _effect(encoder, name) if name in encoder.cols else SAME
        for output in made.get(name, [name]):
            if output in by_name:
                return None
            by_name[output] = j, effect
    output = step.transform(sample)
    names = list(output.columns if hasattr(output, "columns") else step.feature_names_out_)
    if not set(names) <= by_name.keys():
        return None
    return [by_name[name] for name in names]


def _tables(mapping: Any) -> dict[Any, Any]:
    """An encoder keeps its tables by column, or in a list with the column beside each."""
    if isinstance(mapping, dict):
        return mapping
    if mapping is None:
        return {}
    return {entry["col"]: entry["mapping"] for entry in mapping}


def _made_columns(encoder: Any) -> dict[Any, list[Any]]:
    """The names of each column's outputs, where they are not its own name."""
    if not hasattr(encoder, "ordinal_encoder"):  # then a table's columns are sums and counts
        return {}
    tables = _tables(encoder.mapping).items()
    return {name: list(table.columns) for name, table in tables if isinstance(table, pd.DataFrame)}


def _effect(encoder: Any, name: Any) -> ColumnEffect:
    """On numbers, each value that was seen in fitting is a level of its own."""
    first = getattr(encoder, "ordinal_encoder", None) or encoder
    if (table := _tables(first.mapping).get(name)) is None:
        return TEXT
    known = list(table if isinstance(table, dict) else table.index)
    for merged in ("min_group_lumping_", "_min_group_categories"):  # rare values, taken as one
        known += list(getattr(encoder, merged, {}).get(name, {}))
    policy = encoder.handle_unknown
    policy = policy.get(name) if isinstance(policy, dict) else policy
    return lookup(known, is_strict=policy == "error")
