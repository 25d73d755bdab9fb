"""Trace the columns of a step that is the user's own code, and so is known only by probing."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from recopt.data.polars_frames import copied
from recopt.models.calling.wrappers import is_kind
from recopt.models.pipeline.formulas import about_mixed
from recopt.models.pipeline.separable import CONSTANT, MIXED, sources
from recopt.models.pipeline.trace import Path, Stage, Trace, step_name, unreadable_step


def through_opaque(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    """Find by experiment which feature each output follows."""
    if scipy.sparse.issparse(sample):
        raise unreadable_step(step, "is known only by probing, and takes a sparse matrix")
    if not _meets_only_bins(traces):
        path.unread.append(Stage(step, path.route, traces, {}))
    output = step.transform(copied(sample))
    try:
        found = sources(step.transform, sample, [trace.feature for trace in traces])
    except Exception as error:
        raise unreadable_step(step, f"fails on new combinations of values ({error})") from error
    derived = path.computed.among(step, step_name(step), path.route, output, found)
    if mixed := [k for k in np.flatnonzero(found == MIXED).tolist() if k not in derived]:
        features = [trace.feature for trace in traces]
        remedy = about_mixed(step, step_name(step), sample, features, mixed, path.computed)
        raise unreadable_step(step, f"does not map each column by itself: {remedy}")
    by_feature: dict[int, list[Trace]] = {}
    for trace in traces:
        by_feature.setdefault(trace.feature, []).append(trace)
    result = []
    for k, feature in enumerate(found.tolist()):
        if k in derived:
            result.append(Trace(derived[k], is_numeric=True))
            continue
        if feature == CONSTANT:
            source = 0 if len(by_feature) == 1 else _source_of_constant(step, sample, output, k)
            feature = traces[source].feature
        related = by_feature[feature]
        earlier = (name for trace in related for name in trace.opaque)
        result.append(
            replace(
                related[0],
                is_raw=False,
                is_stepwise=all(trace.is_stepwise for trace in related),
                opaque=tuple(dict.fromkeys([*earlier, step_name(step)])),
                points=tuple(point for trace in related for point in trace.points),
            )
        )
    return result


def _meets_only_bins(traces: list[Trace]) -> bool:
    """Whether a step is handed just the known bins of one number. The reading tries them all."""
    is_binned = all(t.is_numeric and t.is_stepwise and not t.opaque for t in traces)
    return is_binned and len({trace.feature for trace in traces}) == 1


def _source_of_constant(step: Any, sample: Any, output: Any, k: int) -> int:
    """An output that never varied in the sample is matched to its input by name or by place."""
    if hasattr(output, "columns") and output.columns[k] in getattr(sample, "columns", ()):
        return list(sample.columns).index(output.columns[k])
    if output.shape[1] == sample.shape[1] or (k == 0 and is_kind(step, "PolynomialFeatures")):
        return k
    raise unreadable_step(step, "adds a column whose source does not show in `data`")
