"""Follow each column through a Pipeline's steps, back to the one feature that it comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from recopt.models.locally import locally
from recopt.models.parsed import UnreadableError
from recopt.models.wrappers import active_steps, is_kind

_AFFINE = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_MONOTONE = ("PowerTransformer", "QuantileTransformer")


@dataclass(frozen=True)
class Trace:
    """How a column depends on its feature. The shape matters only if that is a number.

    Attributes
    ----------
    is_raw, is_curved, is_stepwise
        Still the feature's own value; monotone but not affine; constant between breaks.
    opaque
        The name of a step that is the user's own code, known only by probing.
    points
        Values of the feature that are treated unlike their neighbours.
    only
        If given, the steps raise an error on every other value.
    """

    feature: int
    is_numeric: bool
    is_raw: bool = True
    is_curved: bool = False
    is_stepwise: bool = False
    opaque: str | None = None
    points: tuple[float, ...] = ()
    only: tuple[float, ...] | None = None


@locally()
def follow(steps: Sequence[Any], sample: Any, traces: list[Trace]) -> tuple[Any, list[Trace]]:
    """The output of `steps` on `sample`, and a trace for each of its columns."""
    for step in steps:
        traces = _through(step, sample, traces)
        sample = step.transform(sample)
        if sample.shape[1] != len(traces):
            raise _unreadable(step, "gives columns that cannot be matched to its inputs")
    return sample, traces


def column_of(table: Any, j: int) -> Any:
    if scipy.sparse.issparse(table):
        return table[:, [j]].toarray().ravel()
    return table.iloc[:, j].to_numpy() if isinstance(table, pd.DataFrame) else table[:, j]


def _through(step: Any, sample: Any, traces: list[Trace]) -> list[Trace]:
    if is_kind(step, "FrozenEstimator"):
        return _through(step.estimator, sample, traces)
    if is_kind(step, "Pipeline"):
        return follow(active_steps(step.steps), sample, traces)[1]
    if is_kind(step, "ColumnTransformer", "FeatureUnion"):
        return _through_branches(step, sample, traces)
    if is_kind(step, "SelectorMixin"):
        return [traces[j] for j in step.get_support(indices=True)]
    if is_kind(step, "FunctionTransformer") and step.func is None:
        return traces
    if is_kind(step, "FunctionTransformer") or not type(step).__module__.startswith("sklearn."):
        return _through_opaque(step, sample, traces)
    if is_kind(step, *_AFFINE, *_MONOTONE):
        curved = is_kind(step, *_MONOTONE) or getattr(step, "clip", False)
        return [replace(t, is_raw=False, is_curved=t.is_curved or curved) for t in traces]
    if is_kind(step, "SimpleImputer", "MissingIndicator"):
        return _through_imputer(step, traces)
    if is_kind(step, "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        return _through_encoder(step, traces)
    if is_kind(step, "Binarizer", "KBinsDiscretizer"):
        spread = getattr(step, "encode", "ordinal") != "ordinal"
        widths = step.n_bins_ if spread else [1] * len(traces)
        binned = [replace(trace, is_raw=False, is_stepwise=True) for trace in traces]
        return [trace for trace, width in zip(binned, widths, strict=True) for _ in range(width)]
    raise _unreadable(step, "does not map each column by itself")


def _through_branches(step: Any, sample: Any, traces: list[Trace]) -> list[Trace]:
    if is_kind(step, "FeatureUnion"):
        branches = [(name, inner, slice(None)) for name, inner in step.transformer_list]
    else:
        branches = step.transformers_
    result = []
    for name, inner, selection in branches:
        positions = _positions(step, selection, sample.shape[1])
        if inner == "drop" or not positions:
            continue
        part = sample.iloc[:, positions] if hasattr(sample, "iloc") else sample[:, positions]
        outputs = [traces[j] for j in positions]
        if inner != "passthrough":
            outputs = _through(inner, part, outputs)
        weighted = name in (step.transformer_weights or {})
        result += [replace(trace, is_raw=False) for trace in outputs] if weighted else outputs
    return result


def _positions(step: Any, selection: Any, width: int) -> list[int]:
    names = pd.Index(getattr(step, "feature_names_in_", range(width)))
    if isinstance(selection, slice):
        by_name = isinstance(selection.start, str) or isinstance(selection.stop, str)
        span = names.slice_indexer(selection.start, selection.stop) if by_name else selection
        return list(range(width)[span])
    if np.ndim(selection) == 0:
        raise _unreadable(step, f"passes {selection!r} as a vector; write [{selection!r}]")
    chosen = np.asarray(list(selection))
    is_positional = chosen.dtype.kind in "biu"
    return (np.arange(width)[chosen] if is_positional else names.get_indexer(chosen)).tolist()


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
    kept = list(step.get_feature_names_out())
    return [traces[names.index(name)] for name in kept[: len(kept) - len(flags)]] + flags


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


def _through_opaque(step: Any, sample: Any, traces: list[Trace]) -> list[Trace]:
    """Find by experiment which feature each output follows: shuffle one feature at a time."""
    if scipy.sparse.issparse(sample):
        raise _unreadable(step, "is the user's own code, and takes a sparse matrix")
    order = np.random.default_rng(0).permutation(sample.shape[0])
    before = step.transform(sample.copy())
    sources: list[int | None] = [None] * before.shape[1]
    for feature in dict.fromkeys(trace.feature for trace in traces):
        columns = [j for j, trace in enumerate(traces) if trace.feature == feature]
        after = step.transform(_shuffled(sample, columns, order))
        for k in range(before.shape[1]):
            if _same(column_of(after, k), column_of(before, k)):
                continue
            if not _same(column_of(after, k), column_of(before, k)[order]):
                raise _unreadable(step, "does not map each column by itself")
            sources[k] = columns[0]
    result = []
    for k, source in enumerate(sources):
        source = _source_of_constant(step, sample, before, k) if source is None else source
        related = [trace for trace in traces if trace.feature == traces[source].feature]
        points = tuple(point for trace in related for point in trace.points)
        stepwise = all(trace.is_stepwise for trace in related)
        changes = {"is_raw": False, "is_stepwise": stepwise, "points": points}
        result.append(replace(traces[source], opaque=_name(step), **changes))  # type: ignore[arg-type]
    return result


def _source_of_constant(step: Any, sample: Any, output: Any, k: int) -> int:
    """An output that never varied in the sample is matched to its input by name or by place."""
    if hasattr(output, "columns") and output.columns[k] in getattr(sample, "columns", ()):
        return list(sample.columns).index(output.columns[k])
    if output.shape[1] == sample.shape[1]:
        return k
    raise _unreadable(step, "adds a column whose source does not show in `data`")


def _shuffled(sample: Any, columns: list[int], order: Any) -> Any:
    result = sample.copy()
    for j in columns:
        if isinstance(sample, pd.DataFrame):
            result.isetitem(j, sample.iloc[order, j].set_axis(sample.index))
        else:
            result[:, j] = sample[order, j]
    return result


def _same(first: Any, second: Any) -> bool:
    return bool(pd.Series(first, dtype=object).equals(pd.Series(second, dtype=object)))


def _name(step: Any) -> str:
    function = getattr(getattr(step, "func", None), "__name__", None)
    return type(step).__name__ + (f"({function})" if function else "")


def _unreadable(step: Any, why: str) -> UnreadableError:
    return UnreadableError(f"the step {_name(step)} {why}")
