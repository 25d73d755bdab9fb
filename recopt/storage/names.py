"""The name under which each class is stored. It lasts, wherever the class moves to."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

# The lasting name of each internal class. A public class is stored under its public name.
INTERNAL = {
    "accepted range": "recopt.problem.leeway.Leeway",
    "answers": "recopt.problem.answers.Answers",
    "autoencoders": "recopt.backends.dear.autoencoder.Autoencoders",
    "comparison": "recopt.spec.expressions.Comparison",
    "coordinates": "recopt.backends.heuristics.coordinates.Coordinates",
    "cost sum": "recopt.spec.costs.CostSum",
    "dataset": "recopt.datasets.german.Dataset",
    "derivation": "recopt.space.derived.Derivation",
    "expression": "recopt.spec.expressions.Expression",
    "expression term": "recopt.spec.expressions.Term",
    "feature": "recopt.space.features.Feature",
    "feature kind": "recopt.space.features.Kind",
    "finding": "recopt.analysis.suggest.evidence.Finding",
    "groups": "recopt.analysis.auditing.grouping.Groups",
    "marginals": "recopt.learn.tables.Marginals",
    "mean of fits": "recopt.models.mean.MeanOfFits",
    "mechanism": "recopt.backends.dear.mechanism.Mechanism",
    "network stack": "recopt.backends.heuristics.autograd.training.Stack",
    "options": "recopt.solving.options.Options",
    "outcomes": "recopt.analysis.auditing.figures.Outcomes",
    "polars form": "recopt.space.polars_frames.PolarsForm",
    "printed action": "recopt.problem.advice.Printed",
    "range": "recopt.analysis.guarantees.Range",
    "recourse scorer": "recopt.learn.scoring.RecourseScorer",
    "saved audit": "recopt.analysis.saved.SavedAudit",
    "schema": "recopt.space.schema.Schema",
    "score tree": "recopt.learn.nodes.ScoreTree",
    "training": "recopt.backends.dear.settings.Training",
    "tree nodes": "recopt.learn.nodes.Nodes",
    "wait": "recopt.problem.advice.Waited",
    "weighted cost": "recopt.spec.costs.WeightedCost",
    "wording": "recopt.problem.advice.Wording",
}


def stored_class(name: str) -> Any:
    return resolve_name(INTERNAL.get(name, f"recopt.{name}"))


@cache
def lasting_name(kind: Any) -> str | None:
    """What a class is stored as. None if it is neither public nor listed in `INTERNAL`."""
    if not kind.__module__.startswith("recopt."):
        return None
    for name, path in INTERNAL.items():
        if path == f"{kind.__module__}.{kind.__name__}":
            return name
    for package in ("", "backends."):
        if getattr(resolve_name(f"recopt.{package}".rstrip(".")), kind.__name__, None) is kind:
            return package + kind.__name__
    return None
