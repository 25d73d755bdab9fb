"""Follow each column through a Pipeline's steps, back to the one feature that it comes from.

Each function here takes a step, the `sample` that it is handed and the `traces` of that sample's
columns, and returns the traces of the step's outputs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recopt.data.polars_frames import copied
from recopt.models.calling.custom_code import own_code
from recopt.models.calling.locally import locally
from recopt.models.calling.wrappers import active_steps, is_kind
from recopt.models.pipeline.branches import ColumnSelection, SideBySide, branches_of, selected
from recopt.models.pipeline.known.created import created_columns, through_created
from recopt.models.pipeline.known.effects import Nested, needs_probing, through_effects
from recopt.models.pipeline.known.numpy_functions import describe_function
from recopt.models.pipeline.known.products import multiplies, through_products
from recopt.models.pipeline.known.sklearn import describe
from recopt.models.pipeline.opaque_steps import through_opaque
from recopt.models.pipeline.separable import is_same_table
from recopt.models.pipeline.trace import Path, Trace, unreadable_step
from recopt.models.readers.parsed import UnreadableError


@locally()
def follow(
    steps: Sequence[Any], sample: Any, traces: list[Trace], path: Path
) -> tuple[Any, list[Trace]]:
    """The output of `steps` on `sample`, and a trace for each of its columns.

    Both are meaningless if the walk has stopped on the way.
    """
    walk = path.walk
    for step in steps:
        traces = _through(step, sample, traces, path)
        if walk.has_stopped:
            break
        sample = walk.known.standing_in(step, walk.rows).transform(copied(sample))
        path = path.then(step)
        if sample.shape[1] != len(traces):
            raise unreadable_step(step, "gives columns that cannot be matched to its inputs")
    return sample, traces


def _through(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    if path.walk.has_stopped:
        return []
    if isinstance(step, SideBySide):
        return _through_parts(step.branches, sample, traces, path)
    if multiplies(step, traces):
        return through_products(step, sample, traces, path)
    if created := created_columns(step, sample, traces):
        return through_created(step, created, sample, traces, path)
    if own_code(step) or path.walk.known.of(step):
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
    outputs = describe_function(step.func, step.kw_args or {}, sample)
    if outputs is None:
        return through_opaque(step, sample, traces, path)
    return through_effects(step, outputs, traces, path)


def _through_nested(
    step: Any, nested: Nested, sample: Any, traces: list[Trace], path: Path
) -> list[Trace]:
    """Follow the steps inside a library's container, or else probe it from outside."""
    trial = replace(path.walk, stages=[], unread=[], columns=[], unstated=[])
    try:
        result = _through_parts(nested.parts, sample, traces, Path(trial, path.route))
    except UnreadableError:
        return through_opaque(step, sample, traces, path)
    if trial.columns or trial.has_stopped:  # no stand-in can be put inside such a container
        return through_opaque(step, sample, traces, path)
    path.walk.stages += trial.stages
    path.walk.unread += trial.unread
    return result if nested.order is None else [result[k] for k in nested.order]


def _through_branches(step: Any, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    if is_kind(step, "FeatureUnion"):
        # Its branches share one table, so one that writes into it feeds those after it.
        earlier = step.transformer_list[:-1]
        if any(_writes_into(inner, sample) for _, inner in earlier):
            return through_opaque(step, sample, traces, path)
    result = []
    for name, inner, positions in branches_of(step, sample):
        outputs = [traces[j] for j in positions]
        if inner != "passthrough":
            branch = path.then(ColumnSelection(positions))
            outputs = _through(inner, selected(positions, sample), outputs, branch)
        weight = (step.transformer_weights or {}).get(name)
        if weight is not None:
            outputs = [trace.scaled((("*", weight),)) for trace in outputs]
        result += outputs
    return result


def _through_parts(
    parts: list[tuple[list[int], list[Any]]], sample: Any, traces: list[Trace], path: Path
) -> list[Trace]:
    """Each part is some columns, and the steps that they pass through."""
    result = []
    for positions, steps in parts:
        if positions:
            inputs = [traces[j] for j in positions]
            branch = path.then(ColumnSelection(positions))
            result += follow(steps, selected(positions, sample), inputs, branch)[1]
    return result


def _writes_into(step: Any, sample: Any) -> bool:
    """Whether a step changes the table that it is handed."""
    handed = copied(sample)
    if not isinstance(step, str):
        step.transform(handed)
    return not is_same_table(handed, sample)
