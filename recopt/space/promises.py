"""Write the `AssumeMonotone` rules into the features, so that a model is read under them."""

from collections.abc import Sequence
from dataclasses import replace

from recopt.data.schema import Schema
from recopt.errors import SpecError
from recopt.spec.base import Rule
from recopt.spec.rules import AssumeMonotone


def with_promises(schema: Schema, rules: Sequence[Rule]) -> Schema:
    """`schema` with each declared feature marked. The edges of several rules add up."""
    promises = [rule for rule in rules if isinstance(rule, AssumeMonotone)]
    if not promises:
        return schema
    features = list(schema.features)
    for rule in promises:
        for name in rule.names:
            i = schema.position(name, rule)
            if rule.edges and not features[i].is_numeric:
                raise SpecError(
                    f"{rule!r} gives edges, but {name!r} is no number. Each of its levels is tried "
                    f"anyway, so write AssumeMonotone({name!r})."
                )
            edges = sorted({*features[i].edges, *map(float, rule.edges)})
            features[i] = replace(features[i], is_declared=True, edges=tuple(edges))
    return Schema(tuple(features), schema.columns)
