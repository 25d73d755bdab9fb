"""Follow each column through a Pipeline's steps, back to the one feature that it comes from."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from recopt.models.bins import has_plain_bins
from recopt.models.branches import SideBySide, branches_of, selected
from recopt.models.known_steps import (
    COLUMNWISE,
    multiplies,
    through_bins,
    through_columnwise,
    through_products,
)
from recopt.models.locally import locally
from recopt.models.opaque_steps import through_opaque
from recopt.models.own_code import own_code
from recopt.models.separable import is_same_table
from recopt.models.traces import Path, Trace, copied, unreadable_step
from recopt.models.wrappers import active_steps, is_kind

_CONTAINERS = ("FrozenEstimator", "Pipeline", "ColumnTransformer", "FeatureUnion")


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
        return _through_sides(step, sample, traces, path)
    if multiplies(path.computed.original(step), traces):
        return through_products(step, sample, traces, path)
    if own_code(step) or (is_kind(step, "FunctionTransformer") and step.func is not None):
        return through_opaque(step, sample, traces, path)
    if is_kind(step, "FunctionTransformer"):
        return traces
    if has_plain_bins(step):
        return through_bins(step, sample, traces, path)
    if not is_kind(step, *COLUMNWISE, *_CONTAINERS):
        if type(step).__module__.startswith("sklearn.") and not is_kind(step, "PolynomialFeatures"):
            raise unreadable_step(step, "does not map each column by itself")
        return through_opaque(step, sample, traces, path)
    if is_kind(step, "FrozenEstimator"):
        return _through(step.estimator, sample, traces, path)
    if is_kind(step, "Pipeline"):
        return follow(active_steps(step.steps), sample, traces, path)[1]
    if is_kind(step, "ColumnTransformer", "FeatureUnion"):
        return _through_branches(step, sample, traces, path)
    return through_columnwise(step, traces, path)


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


def _through_sides(step: SideBySide, sample: Any, traces: list[Trace], path: Path) -> list[Trace]:
    result = []
    for positions, steps in step.branches:
        select = partial(selected, positions)
        inputs = [traces[j] for j in positions]
        result += follow(steps, select(sample), inputs, path.then(select))[1]
    return result


def _writes_into(step: Any, sample: Any) -> bool:
    handed = copied(sample)
    if not isinstance(step, str):
        step.transform(handed)
    return not is_same_table(handed, sample)
