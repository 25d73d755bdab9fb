"""Follow each column through a Pipeline's steps, back to the one feature that it comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.models.bins import bin_breaks, binned_columns, has_plain_bins
from recopt.models.branches import SideBySide, branches_of, selected
from recopt.models.computed import Computed
from recopt.models.formulas import about_mixed
from recopt.models.locally import locally
from recopt.models.own_code import own_code
from recopt.models.parsed import UnreadableError
from recopt.models.products import Arithmetic, Factor, product_features, scaler_arithmetic
from recopt.models.separable import CONSTANT, MIXED, is_same_table, sources
from recopt.models.wrappers import SCALERS, active_steps, is_kind
from recopt.space.numbers import Floats, above

_MONOTONE = ("PowerTransformer", "QuantileTransformer")
_IMPUTERS = ("SimpleImputer", "MissingIndicator")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_BINNERS = ("Binarizer", "KBinsDiscretizer")
_CONTAINERS = ("FrozenEstimator", "Pipeline", "ColumnTransformer", "FeatureUnion")
_KNOWN = (*SCALERS, *_MONOTONE, *_IMPUTERS, *_ENCODERS, *_BINNERS, *_CONTAINERS, "SelectorMixin")


@dataclass(frozen=True)
class Trace:
    """How a column depends on its feature. The shape matters only if that is a number.

    Attributes
    ----------
    is_raw, is_curved, is_stepwise
        Still the feature's own value; monotone but not affine; constant between breaks.
    opaque
        The names of the steps on the way that are the user's own code, known only by probing.
    points
        Values of the feature that are treated unlike their neighbours.
    only
        If given, the steps raise an error on every other value.
    arithmetic
        What scalers and weights have done to it.
    """

    feature: int
    is_numeric: bool
    is_raw: bool = True
    is_curved: bool = False
    is_stepwise: bool = False
    opaque: tuple[str, ...] = ()
    points: tuple[float, ...] = ()
    only: tuple[float, ...] | None = None
    arithmetic: Arithmetic = ()

    def scaled(self, arithmetic: Arithmetic) -> "Trace":
        return replace(self, is_raw=False, arithmetic=self.arithmetic + arithmetic)


@dataclass(frozen=True)
class Stage:
    """A known step that does not see the features as they are, and where it tells values apart.

    Attributes
    ----------
    route, traces
        The functions that lead from the model's input to the step's, and what arrives there.
    breaks
        By input column, the values at which the step's fitted attributes say that it changes.
    """

    step: Any
    route: tuple[Callable[[Any], Any], ...]
    traces: list[Trace]
    breaks: dict[int, Floats]


@dataclass(frozen=True)
class Path:
    """The `route` to a step, and the `stages` that the whole walk has met so far.

    `computed` knows the rows behind the sample, and gathers the outputs that are derived features.
    """

    computed: Computed
    route: tuple[Callable[[Any], Any], ...] = ()
    stages: list[Stage] = field(default_factory=list)

    def then(self, function: Callable[[Any], Any]) -> "Path":
        return replace(self, route=(*self.route, function))


@locally()
def follow(
    steps: Sequence[Any], sample: Any, traces: list[Trace], path: Path
) -> tuple[Any, list[Trace]]:
    """The output of `steps` on `sample`, and a trace for each of its columns."""
    for step in steps:
        traces = _through(step, sample, traces, path)
        sample, path = step.transform(_copy(sample)), path.then(step.transform)
        if sample.shape[1] != len(traces):
            raise _unreadable(step, "gives columns that cannot be matched to its inputs")
    return sample, traces


def column_of(table: Any, j: int) -> Any:
    if scipy.sparse.issparse(table):
        return table[:, [j]].toarray().ravel()
    return table.iloc[:, j].to_numpy() if isinstance(table, pd.DataFrame) else table[:, j]


def _through(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    if isinstance(step, SideBySide):
        return _through_sides(step, sample, traces, path)
    if _multiplies(path.computed.original(step), traces):
        return _through_products(step, sample, traces, path)
    if own_code(step) or (is_kind(step, "FunctionTransformer") and step.func is not None):
        return _through_opaque(step, sample, traces, path)
    if is_kind(step, "FunctionTransformer"):
        return traces
    if has_plain_bins(step):
        return _through_bins(step, sample, traces, path)
    if not is_kind(step, *_KNOWN):
        if type(step).__module__.startswith("sklearn.") and not is_kind(step, "PolynomialFeatures"):
            raise _unreadable(step, "does not map each column by itself")
        return _through_opaque(step, sample, traces, path)
    if is_kind(step, "FrozenEstimator"):
        return _through(step.estimator, sample, traces, path)
    if is_kind(step, "Pipeline"):
        return follow(active_steps(step.steps), sample, traces, path)[1]
    if is_kind(step, "ColumnTransformer", "FeatureUnion"):
        return _through_branches(step, sample, traces, path)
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


def _through_branches(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    earlier = step.transformer_list[:-1] if is_kind(step, "FeatureUnion") else ()
    if any(_writes_into(inner, sample) for _, inner in earlier):
        return _through_opaque(step, sample, traces, path)  # one branch feeds the next
    result = []
    for name, inner, positions in branches_of(step, sample):
        select = partial(selected, positions)
        outputs = [traces[j] for j in positions]
        if inner != "passthrough":
            outputs = _through(inner, select(sample), outputs, path.then(select))
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            outputs = [trace.scaled((("*", weight),)) for trace in outputs]
        result += outputs
    return result


def _through_sides(step: SideBySide, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    result = []
    for positions, steps in step.branches:
        select = partial(selected, positions)
        inputs = [traces[j] for j in positions]
        result += follow(steps, select(sample), inputs, path.then(select))[1]
    return result


def _through_bins(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    binnings = binned_columns(step, sample)
    if breaks := {j: bin_breaks(each) for j, each in binnings.items() if traces[j].is_numeric}:
        path.stages.append(Stage(step, path.route, traces, breaks))
    return [replace(traces[j], is_raw=False, is_stepwise=True) for j in binnings]


def _multiplies(step: Any, traces: list[Trace]) -> bool:
    """Behind the user's own code, products are probed like any other computed column."""
    is_plain = is_kind(step, "PolynomialFeatures") and not own_code(step)
    return is_plain and not any(trace.opaque for trace in traces)


def _through_products(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    computed = path.computed

    def factor(j: int) -> Factor:
        trace = traces[j]
        if not trace.is_numeric or trace.is_curved or trace.is_stepwise or trace.points:
            name = computed.space.schema.features[trace.feature].name
            raise _unreadable(
                step, f"multiplies a column that is not the number {name!r}, as it is or rescaled"
            )
        return Factor(trace.feature, trace.arithmetic)

    if scipy.sparse.issparse(sample):
        raise _unreadable(step, "takes a sparse matrix")
    products = product_features(step, computed.space, factor)
    if computed.original(step) is step:
        computed.add_products(step, path.route, step.transform(_copy(sample)), products)
    constant = replace(traces[0], is_raw=False, is_stepwise=True)
    kept = [traces[powers.argmax()] if powers.any() else constant for powers in step.powers_]
    return [Trace(products[k], True) if k in products else each for k, each in enumerate(kept)]


def _copy(table: Any) -> Any:
    """A step may write into what it is handed."""
    return table.copy() if hasattr(table, "copy") else table


def _writes_into(step: Any, sample: Any) -> bool:
    handed = _copy(sample)
    if not isinstance(step, str):
        step.transform(handed)
    return not is_same_table(handed, sample)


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
        raise _unreadable(step, "looks for single values in a column that was rescaled before")
    return replace(trace, points=trace.points + points)


def _through_opaque(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    """Find by experiment which feature each output follows."""
    if scipy.sparse.issparse(sample):
        raise _unreadable(step, "is known only by probing, and takes a sparse matrix")
    output = step.transform(_copy(sample))
    try:
        found = sources(step.transform, sample, [trace.feature for trace in traces])
    except Exception as error:
        raise _unreadable(step, f"fails on new combinations of values ({error})") from error
    derived = path.computed.among(step, _name(step), path.route, output, found)
    if mixed := [k for k in np.flatnonzero(found == MIXED).tolist() if k not in derived]:
        features = [trace.feature for trace in traces]
        remedy = about_mixed(step, _name(step), sample, features, mixed, path.computed)
        raise _unreadable(step, f"does not map each column by itself: {remedy}")
    by_feature: dict[int, list[Trace]] = {}
    for trace in traces:
        by_feature.setdefault(trace.feature, []).append(trace)
    result = []
    for k, feature in enumerate(found.tolist()):
        if k in derived:
            result.append(Trace(derived[k], is_numeric=True))
            continue
        if feature == CONSTANT:
            feature = traces[_source_of_constant(step, sample, output, k)].feature
        related = by_feature[feature]
        earlier = (name for trace in related for name in trace.opaque)
        result.append(
            replace(
                related[0],
                is_raw=False,
                is_stepwise=all(trace.is_stepwise for trace in related),
                opaque=tuple(dict.fromkeys([*earlier, _name(step)])),
                points=tuple(point for trace in related for point in trace.points),
            )
        )
    return result


def _source_of_constant(step: Any, sample: Any, output: Any, k: int) -> int:
    """An output that never varied in the sample is matched to its input by name or by place."""
    if hasattr(output, "columns") and output.columns[k] in getattr(sample, "columns", ()):
        return list(sample.columns).index(output.columns[k])
    if output.shape[1] == sample.shape[1] or (k == 0 and is_kind(step, "PolynomialFeatures")):
        return k
    raise _unreadable(step, "adds a column whose source does not show in `data`")


def _name(step: Any) -> str:
    function = getattr(getattr(step, "func", step), "__name__", None)
    return type(step).__name__ + (f"({function})" if function else "")


def _unreadable(step: Any, why: str) -> UnreadableError:
    return UnreadableError(f"the step {_name(step)} {why}")
