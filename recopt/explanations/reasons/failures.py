"""Which conditions of a policy each row fails, and which model's features are to explain it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recopt.numerics import Bools
from recopt.problem.query import Query
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf, top_level
from recopt.spec.expressions import If


@dataclass(frozen=True)
class Failure:
    """One model of the policy, or a part of it that asks no model.

    Attributes
    ----------
    place
        Where it stands in the policy.
    name, is_named
        What it is called, and whether the user chose that, for it or for a condition around it.
    guards
        The conditions of the `If`s that it stands in.
    applies, fails
        By row: whether those hold; whether it fails, and every condition around it too.
    """

    place: tuple[int, ...]
    condition: Condition
    name: str
    is_named: bool
    guards: tuple[Condition, ...]
    applies: Bools
    fails: Bools

    @property
    def accepts(self) -> Accepts:
        assert isinstance(self.condition, Accepts)
        return self.condition


def failures(query: Query) -> tuple[list[tuple[Failure, Bools]], list[tuple[Failure, Bools]]]:
    """The conditions to state by name, and the models to explain by features, each with its rows.

    Shortfalls of two models cannot be ranked together, so a row has at most one of the second kind.
    """
    found = _all_failures(query)
    models = [each for each in found if isinstance(each.condition, Accepts)]
    nobody = np.zeros(len(query.rows), dtype=bool)
    stated = {each.place: each.fails for each in found}
    explained = {model.place: nobody for model in models}
    has_main_model = nobody
    is_explained = nobody
    # A row's main model is the first of the policy, or else the first guarded one that applies.
    for model in models:
        if model is not models[0] and not model.guards:
            continue
        is_main = model.applies & ~has_main_model
        has_main_model = has_main_model | is_main
        explained[model.place] = is_main & model.fails
        is_explained = is_explained | explained[model.place]
        for other in models:  # an unnamed second cut-off on the same score adds nothing
            is_repeat = other.accepts.model is model.accepts.model and not other.is_named
            if other is model or is_repeat:
                stated[other.place] = stated[other.place] & ~explained[model.place]
    # The remaining rows get the features of the first unnamed model that they fail.
    for model in models:
        if not model.is_named:
            explained[model.place] = explained[model.place] | (model.fails & ~is_explained)
            is_explained = is_explained | model.fails
    return (
        [(each, stated[each.place]) for each in found],
        [(model, explained[model.place]) for model in models],
    )


def _all_failures(query: Query) -> list[Failure]:
    """Every model of the policy, and every largest part that has none, in the policy's order."""
    everyone = np.ones(len(query.rows), dtype=bool)
    found: list[Failure] = []
    for k, (name, part) in enumerate(top_level(query.compiled.policy).items()):
        top = Failure(
            place=(k,),
            condition=part,
            name=name,
            is_named=part.label is not None,
            guards=(),
            applies=everyone,
            fails=query.refused,
        )
        found += _within(top, query)
    return found


def _within(outer: Failure, query: Query) -> Iterator[Failure]:
    """Split `outer` into its parts, if it asks a model or is an unnamed `AllOf`.

    `outer.fails` comes in as the rows that fail the conditions around it.
    """
    condition = outer.condition
    outer = replace(outer, fails=outer.fails & ~query.evaluation.holds(condition))
    is_list = isinstance(condition, AllOf) and not outer.is_named
    if not condition.parts or not (is_list or _is_scored(condition)):
        yield outer
        return
    parts = condition.parts
    if isinstance(condition, If):
        applies = outer.applies & query.evaluation.holds(condition.condition)
        outer = replace(outer, guards=(*outer.guards, condition.condition), applies=applies)
        parts = (condition.then,)
    for k, part in enumerate(parts):
        inherits_name = part.label is None and (outer.is_named or isinstance(condition, If))
        inner = replace(
            outer,
            place=(*outer.place, k),
            condition=part,
            name=outer.name if inherits_name else part.title,
            is_named=outer.is_named or bool(part.label),
        )
        yield from _within(inner, query)


def _is_scored(condition: Condition) -> bool:
    """Whether it asks that some model accept. One that only guards an `If` does not count."""
    parts = (condition.then,) if isinstance(condition, If) else condition.parts
    return isinstance(condition, Accepts) or any(map(_is_scored, parts))
