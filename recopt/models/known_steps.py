"""What each step that recopt knows by its class does to the traces of its columns."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse

from recopt.models.bins import bin_breaks, binned_columns
from recopt.models.own_code import own_code
from recopt.models.products import Factor, product_features, scaler_arithmetic
from recopt.models.traces import Path, Stage, Trace, copied, unreadable_step
from recopt.models.wrappers import SCALERS, is_kind
from recopt.space.numbers import Floats, above

_MONOTONE = ("PowerTransformer", "QuantileTransformer")
_IMPUTERS = ("SimpleImputer", "MissingIndicator")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_BINNERS = ("Binarizer", "KBinsDiscretizer")
COLUMNWISE = (*SCALERS, *_MONOTONE, *_IMPUTERS, *_ENCODERS, *_BINNERS, "SelectorMixin")


def through_columnwise(step: Any, traces: list[Trace], path: Path) -> list[Trace]:
    breaks = {j: _breaks(step, j, trace) for j, trace in enumerate(traces) if trace.is_numeric}
    if kept := {j: values for j, values in breaks.items() if values is not None}:
        path.stages.append(Stage(step, path.route, traces, kept))
    if is_kind(step, "SelectorMixin"):
        return [traces[j] for j in step.get_support(indices=True)]
    if is_kind(step, *SCALERS) and not getattr(step, "clip", False):
        return [trace.scaled(scaler_arithmetic(step, j)) for j, trace in enumerate(traces)]
    if is_kind(step, *SCALERS, *_MONOTONE):
        return [replace(trace, is_raw=False, is_curved=True) for trace in traces]
    if is_kind(step, *_IMPUTERS):
        return _through_imputer(step, traces)
    if is_kind(step, *_ENCODERS):
        return _through_encoder(step, traces)
    spread = getattr(step, "encode", "ordinal") != "ordinal"
    widths = step.n_bins_ if spread else [1] * len(traces)
    binned = [replace(trace, is_raw=False, is_stepwise=True) for trace in traces]
    return [trace for trace, width in zip(binned, widths, strict=True) for _ in range(width)]


def _breaks(step: Any, j: int, trace: Trace) -> Floats | None:
    """Where a known step changes its way with column j; None if that needs no looking for."""
    is_unknown = bool(trace.opaque) and not trace.is_stepwise
    if is_kind(step, "KBinsDiscretizer"):
        edges = np.asarray(step.bin_edges_[j][1:-1], dtype=np.float64)
        # With its middle too, a bin is found however the step rounds at its edges.
        return np.union1d(edges, edges[:-1] / 2 + edges[1:] / 2)
    if is_kind(step, *_ENCODERS):
        is_strict = getattr(step, "handle_unknown", None) == "error"
        if step.categories_[j].dtype.kind not in "iuf":
            return None
        if not (is_unknown or (is_strict and trace.is_stepwise)):
            return None
        singled_out = step.categories_[j].astype(np.float64)
    elif not is_unknown:
        return None
    else:  # the user's code may give an infinity, as a logarithm does, which most steps refuse
        code = step.missing_values if is_kind(step, *_IMPUTERS) else None
        singled_out = np.array([code] if isinstance(code, Real) else [], dtype=np.float64)
    singled_out = singled_out[np.isfinite(singled_out)]
    return np.union1d(singled_out, above(singled_out))


def through_bins(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    binnings = binned_columns(step, sample)
    if breaks := {j: bin_breaks(each) for j, each in binnings.items() if traces[j].is_numeric}:
        path.stages.append(Stage(step, path.route, traces, breaks))
    return [replace(traces[j], is_raw=False, is_stepwise=True) for j in binnings]


def multiplies(step: Any, traces: list[Trace]) -> bool:
    """Behind the user's own code, products are probed like any other computed column."""
    is_plain = is_kind(step, "PolynomialFeatures") and not own_code(step)
    return is_plain and not any(trace.opaque for trace in traces)


def through_products(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    computed = path.computed

    def factor(j: int) -> Factor:
        trace = traces[j]
        if not trace.is_numeric or trace.is_curved or trace.is_stepwise or trace.points:
            name = computed.space.schema.features[trace.feature].name
            raise unreadable_step(
                step, f"multiplies a column that is not the number {name!r}, as it is or rescaled"
            )
        return Factor(trace.feature, trace.arithmetic)

    if scipy.sparse.issparse(sample):
        raise unreadable_step(step, "takes a sparse matrix")
    products = product_features(step, computed.space, factor)
    if computed.original(step) is step:
        computed.add_products(step, path.route, step.transform(copied(sample)), products)
    constant = replace(traces[0], is_raw=False, is_stepwise=True)
    kept = [traces[powers.argmax()] if powers.any() else constant for powers in step.powers_]
    return [Trace(products[k], True) if k in products else each for k, each in enumerate(kept)]


def _through_imputer(step: Any, traces: list[Trace]) -> list[Trace]:
    code = step.missing_values
    if isinstance(code, Real) and not np.isnan(float(code)):
        traces = [_with_points(step, trace, (float(code),)) for trace in traces]
    indicator = step if is_kind(step, "MissingIndicator") else step.indicator_
    flagged = [] if indicator is None else [traces[j] for j in indicator.features_]
    flags = [replace(trace, is_raw=False, is_stepwise=True) for trace in flagged]
    if indicator is step:
        return flags
    names = list(getattr(step, "feature_names_in_", [f"x{j}" for j in range(len(traces))]))
    kept, by_name = list(step.get_feature_names_out()), dict(zip(names, traces, strict=True))
    return [by_name[name] for name in kept[: len(kept) - len(flags)]] + flags


def _through_encoder(step: Any, traces: list[Trace]) -> list[Trace]:
    result = []
    for j, trace in enumerate(traces):
        categories = step.categories_[j]
        if trace.is_numeric and not trace.is_stepwise:
            known = tuple(float(c) for c in categories if isinstance(c, Real) and c == c)
            is_strict = getattr(step, "handle_unknown", None) == "error" and trace.is_raw
            only = known + trace.points if is_strict else trace.only
            trace = replace(_with_points(step, trace, known), only=only)
        width = 1
        if is_kind(step, "OneHotEncoder"):
            rare = getattr(step, "infrequent_categories_", [None] * len(traces))[j]
            dropped = step.drop_idx_ is not None and step.drop_idx_[j] is not None
            width = len(categories) - (0 if rare is None else len(rare) - 1) - dropped
        result += [replace(trace, is_raw=False, is_stepwise=True)] * width
    return result


def _with_points(step: Any, trace: Trace, points: tuple[float, ...]) -> Trace:
    if trace.is_numeric and not (trace.is_raw or trace.is_stepwise or trace.opaque):
        raise unreadable_step(step, "looks for single values in a column that was rescaled before")
    return replace(trace, points=trace.points + points)
