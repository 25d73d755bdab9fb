"""A *routing* leads from a row to its result by branches on predicates, which may join again.

A result is any hashable value, and None stands for no result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

from recopt.models.files.pmml.logic import FALSE, TRUE, UNKNOWN, Predicate, Verdict

Routing: TypeAlias = Any  # a `PredicateBranch`, a `Deferred` or a result


@dataclass(eq=False, slots=True)
class PredicateBranch:
    predicate: Predicate
    if_true: Routing
    if_false: Routing
    if_unknown: Routing

    def taken(self, verdict: Verdict) -> Routing:
        if verdict is UNKNOWN:
            return self.if_unknown
        return self.if_false if verdict is FALSE else self.if_true


@dataclass(eq=False)
class Deferred:
    """A routing that is made only if a row can get there, since most of a product cannot."""

    make: Callable[[], Routing]

    @cached_property
    def routing(self) -> Routing:
        return self.make()


def first_true(options: Sequence[tuple[Predicate, Routing]], otherwise: Routing) -> Routing:
    """The routing of the first predicate that is true."""
    return first_true_or_unknown(options, otherwise, otherwise)


def first_true_or_unknown(
    options: Sequence[tuple[Predicate, Routing]], if_all_false: Routing, if_some_unknown: Routing
) -> Routing:
    """As `first_true`, with two routings for when none is true."""
    # From the last option back: the rest of the way, and the same once a predicate was unknown.
    rest, rest_in_doubt = if_all_false, if_some_unknown
    for predicate, routing in reversed(options):
        if predicate is TRUE:
            rest = rest_in_doubt = routing
        elif predicate is FALSE:
            continue
        elif rest is rest_in_doubt:
            rest = rest_in_doubt = PredicateBranch(predicate, routing, rest, rest)
        else:
            rest = PredicateBranch(predicate, routing, rest, rest_in_doubt)
            rest_in_doubt = PredicateBranch(predicate, routing, rest_in_doubt, rest_in_doubt)
    return rest


def followed_by(routing: Routing, onward: Callable[[Any], Routing]) -> Routing:
    """`routing`, with ``onward(result)`` in place of each result."""
    made: dict[Routing, Deferred] = {}  # so that what was joined stays joined

    def deferred(step: Routing) -> Deferred:
        if step not in made:
            made[step] = Deferred(partial(make, step))
        return made[step]

    def make(step: Routing) -> Routing:
        if isinstance(step, Deferred):
            return deferred(step.routing)
        if not isinstance(step, PredicateBranch):
            return onward(step)
        ways = (step.if_true, step.if_false, step.if_unknown)
        return PredicateBranch(step.predicate, *map(deferred, ways))

    return deferred(routing)


def jointly(routings: Sequence[Routing], combine: Callable[[tuple[Any, ...]], Any]) -> Routing:
    """One routing to what `combine` makes of all their results. It may be as large as a product."""

    def after(results: tuple[Any, ...]) -> Routing:
        if len(results) == len(routings):
            return combine(results)
        return followed_by(routings[len(results)], lambda result: after((*results, result)))

    return after(())
