"""Follow each column through a Pipeline's steps, back to the one feature that it comes from."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from recopt.data.polars_frames import copied
from recopt.models.calling.custom_code import own_code
from recopt.models.calling.locally import locally
from recopt.models.calling.wrappers import active_steps, is_kind
from recopt.models.pipeline.branches import SideBySide, branches_of, selected
from recopt.models.pipeline.known.created import created_columns, through_created
from recopt.models.pipeline.known.effects import Nested, needs_probing, through_effects
from recopt.models.pipeline.known.numpy_functions import describe_function
from recopt.models.pipeline.known.sklearn import describe, multiplies, through_products
from recopt.models.pipeline.opaque_steps import through_opaque
from recopt.models.pipeline.separable import is_same_table
from recopt.models.pipeline.trace import Path, Trace, unreadable_step
from recopt.models.readers.parsed import UnreadableError


@locally()
def follow(
    steps: Sequence[Any], sample: Any, traces: list[Trace], path: Path
) -> tuple[Any, list[Trace]]:
    """The output of `steps` on `sample`, and a trace for each of its columns."""
    for step in steps:
        traces = _through(step, sample, traces, path)
        sample, path = step.transform(copied(sample)), path.then(step.transform)
        if sample.shape[1] != len(traces):
            raise unreadable_step(step, "gives columns that cannot be matched to its inputs")
    return sample, traces


def _through(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    if isinstance(step, SideBySide):
        return _through_parts(step.branches, sample, traces, path)
    if multiplies(path.computed.original(step), traces):
        return through_products(step, sample, traces, path)
    if created := created_columns(path.computed.original(step), sample, traces):
        return through_created(step, created, sample, traces, path)
    if own_code(step):
        return through_opaque(step, sample, traces, path)
    if is_kind(step, "FunctionTransformer"):
        return _through_function(step, sample, traces, path)
    if is_kind(step, "FrozenEstimator"):
        return _through(step.estimator, sample, traces, path)
    if is_kind(step, "Pipeline"):
        return follow(active_steps(step.steps), sample, traces, path)[1]
    if is_kind(step, "ColumnTransformer", "FeatureUnion"):
        return _through_branches(step, sample, traces, path)
    described = describe(step, sample)
    if isinstance(described, Nested):
        return _through_nested(step, described, sample, traces, path)
    if described is not None and not needs_probing(described, traces):
        return through_effects(step, described, traces, path)
    if type(step).__module__.startswith("sklearn.") and not is_kind(step, "PolynomialFeatures"):
        raise unreadable_step(step, "does not map each column by itself")
    return through_opaque(step, sample, traces, path)


def _through_function(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    if step.func is None:
        return traces
    if (outputs := describe_function(step.func, step.kw_args or {}, sample)) is None:
        return through_opaque(step, sample, traces, path)
    return through_effects(step, outputs, traces, path)


def _through_nested(
    step: Any, nested: Nested, sample: Any, traces: list[Trace], path: Path
) -> list[Trace]:
    stages, unread, computed = len(path.stages), len(path.unread), len(path.computed.columns)
    with suppress(UnreadableError):
        result = _through_parts(nested.parts, sample, traces, path)
        if len(path.computed.columns) == computed:
            return result if nested.order is None else [result[k] for k in nested.order]
    # Nothing can stand in for a step inside it, so one that mixes columns is probed from outside.
    del path.stages[stages:], path.unread[unread:], path.computed.columns[computed:]
    return through_opaque(step, sample, traces, path)


def _through_branches(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    earlier = step.transformer_list[:-1] if is_kind(step, "FeatureUnion") else ()
    if any(_writes_into(inner, sample) for _, inner in earlier):
        return through_opaque(step, sample, traces, path)  # one branch feeds the next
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


def _through_parts(
    parts: list[tuple[list[int], list[Any]]], sample: Any, traces: list[Trace], path: Path
) -> list[Trace]:
    result = []
    for positions, steps in parts:
        if not positions:
            continue
        select = partial(selected, positions)
        inputs = [traces[j] for j in positions]
        result += follow(steps, select(sample), inputs, path.then(select))[1]
    return result


def _writes_into(step: Any, sample: Any) -> bool:
    handed = copied(sample)
    if not isinstance(step, str):
        step.transform(handed)
    return not is_same_table(handed, sample)
