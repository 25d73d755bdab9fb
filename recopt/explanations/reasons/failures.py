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
    """One model of the policy, or a part of it that judges by no model.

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
    everyone = np.ones(len(query.rows), dtype=bool)
    found: list[Failure] = []
    for k, (name, part) in enumerate(top_level(query.compiled.policy).items()):
        top = Failure((k,), part, name, part.label is not None, (), everyone, query.refused)
        found += _within(top, query)
    models = [each for each in found if isinstance(each.condition, Accepts)]
    stated, explained = {each.place: each.fails for each in found}, {}
    has_score, is_explained = ~everyone, ~everyone
    for model in models:
        is_score = model.applies & ~has_score & (model is models[0] or bool(model.guards))
        has_score, explained[model.place] = has_score | is_score, is_score & model.fails
        is_explained = is_explained | explained[model.place]
        for other in models:  # an unnamed second cut-off on the same score adds nothing
            is_echo = other.accepts.model is model.accepts.model and not other.is_named
            if other is model or is_echo:
                stated[other.place] = stated[other.place] & ~explained[model.place]
    for model in (each for each in models if not each.is_named):
        explained[model.place] = explained[model.place] | (model.fails & ~is_explained)
        is_explained = is_explained | model.fails
    return [(f, stated[f.place]) for f in found], [(m, explained[m.place]) for m in models]


def _within(outer: Failure, query: Query) -> Iterator[Failure]:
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
        inherits = part.label is None and (outer.is_named or isinstance(condition, If))
        name, is_named = outer.name if inherits else part.title, outer.is_named or bool(part.label)
        inner = replace(outer, place=(*outer.place, k), condition=part)
        yield from _within(replace(inner, name=name, is_named=is_named), query)


def _is_scored(condition: Condition) -> bool:
    """Whether it asks that some model accept. One that only guards an `If` does not count."""
    parts = (condition.then,) if isinstance(condition, If) else condition.parts
    return isinstance(condition, Accepts) or any(map(_is_scored, parts))
