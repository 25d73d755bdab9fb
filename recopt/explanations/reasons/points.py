"""Points that differ from their rows in a few features, and what the readings say of them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from recopt.explanations.reasons.structures import walker_of
from recopt.models.mean import MeanOfFits
from recopt.models.structures.curve_sum import CurveSum, Structure
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled, models_in
from recopt.problem.query import Query
from recopt.problem.target.criterion import Criterion, Joined
from recopt.problem.verifier import Verifier
from recopt.solving.foresight import outlook
from recopt.space.conditions import holds
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import FeatureComparison


class BaseRows:
    """The refused rows of a query, with what each model makes of them as they are."""

    def __init__(self, query: Query) -> None:
        self.compiled, self.space = query.compiled, query.compiled.space
        self.verifier = Verifier(query.compiled, query.frame, query.rows)
        self.positions = np.flatnonzero(query.refused)
        self.rows = query.rows[self.positions]
        self.limits, self.goal = _limits_and_goal(query.compiled)
        self._made: dict[int, Any] = {}

    def once(self, key: object, make: Callable[[Floats], Any]) -> Any:
        """What `make` gives for the rows, kept under a part of a reading."""
        if id(key) not in self._made:
            self._made[id(key)] = make(self.rows), key  # so that its id stays taken
        return self._made[id(key)][0]


def _limits_and_goal(compiled: Compiled) -> tuple[list[Condition], Condition]:
    """The `Ensure`s that say which moves are allowed, and what a move must reach.

    One that asks more of the policy's own model, as `harden` does, belongs to the goal. As a limit
    it would leave only accepted moves, so that every share would be 0 or 1.
    """
    own = {id(each.model) for each in models_in(compiled.policy, ())}
    limits: list[Condition] = []
    goals = [compiled.policy]
    for condition in (each.condition for each in compiled.space.ensured):
        models = (each.model for each in models_in(condition, ()))
        asks_more = any(id(each) in own or isinstance(each, MeanOfFits) for each in models)
        (goals if asks_more else limits).append(condition)
    return limits, AllOf(*goals) if goals[1:] else compiled.policy


class Points:
    """Row `owner[p]` of `origins`, with `values[p]` in the features `moved`."""

    def __init__(self, origins: BaseRows, owner: Ints, moved: list[int], values: Floats) -> None:
        self.origins, self.owner, self.moved, self.values = origins, owner, moved, values
        self._raw: dict[int, tuple[Floats, object]] = {}

    @cached_property
    def old(self) -> Floats:
        return self.origins.rows[self.owner]

    @cached_property
    def new(self) -> Floats:
        new = self.old.copy()
        new[:, self.moved] = self.values
        return new

    def inputs(self, network: Network) -> tuple[Floats, list[int], Floats]:
        """What stays of the first layer's sums, and the places and values of the other inputs."""
        maps, (weights, bias) = [network.inputs[i] for i in self.moved], network.layers[0]
        places = [place for each in maps for place in each.columns]
        before = self.origins.once(network.inputs, network.columns)
        sums = self.origins.once(weights, lambda _: before @ weights + bias)
        own = before[self.owner[:, None], places]
        staying = sums.take(self.owner, axis=0) - own.dot(weights[places])
        columns = np.hstack([each(self.values[:, k]) for k, each in enumerate(maps)])
        return staying, places, columns

    def layer(self, network: Network, depth: int) -> Floats:
        """Points by units: one layer's sums, before the ReLU."""
        staying, places, columns = self.inputs(network)
        sums = staying + columns.dot(network.layers[0][0][places])
        for weights, bias in network.layers[1 : depth + 1]:
            sums = np.maximum(sums, 0) @ weights + bias
        return sums

    def raw(self, part: Forest | Network) -> Floats:
        if id(part) not in self._raw:
            if isinstance(part, Forest):
                self._raw[id(part)] = self._leaves(part), part
            else:
                self._raw[id(part)] = self.layer(part, len(part.layers))[:, 0], part
        return self._raw[id(part)][0]

    def terms(self, structure: Structure, times: float) -> Floats:
        """Points by the terms of a raw score, were a pool's off by so many `times` their errors."""
        if not isinstance(structure, CurveSum):
            return self.raw(structure)[:, None]
        terms = structure.terms
        gains = (t.sign * self.raw(t.structure) + times * t.structure.error for t in terms)
        return np.column_stack([t.curve(gain) for t, gain in zip(terms, gains, strict=True)])

    def verdicts(self, allowed: Bools) -> tuple[Bools, Bools]:
        """Which points are allowed, and which of those reach the goal, as `verify` would say.

        The models are asked where their readings leave it open. Those `allowed` at first keep
        every rule but `Ensure`.
        """
        origins, count = self.origins, len(self.owner)
        accepted, is_open = self._foreseen(origins.goal)
        ensured = np.ones(count, dtype=bool)
        for limit in origins.limits:
            kept, is_unsure = self._foreseen(limit)
            ensured, is_open = ensured & kept, is_open | is_unsure
        raises = self._are_forbidden()
        if len(at := np.flatnonzero(is_open & allowed & ~raises)):
            evaluation = origins.verifier.evaluate(origins.positions[self.owner[at]], self.new[at])
            accepted[at] = evaluation.holds(origins.goal)
            ensured[at] = np.all([evaluation.holds(limit) for limit in origins.limits], axis=0)
            raises[at] = evaluation.failure.astype(bool)
        return allowed & (ensured | raises), allowed & ensured & accepted & ~raises

    def _leaves(self, forest: Forest) -> Floats:
        walker = walker_of(self.origins.compiled, forest)
        old = self.origins.once(forest.cells, forest.locate)
        new = [forest.cells[i].locate(self.values[:, k]) for k, i in enumerate(self.moved)]
        cells = np.column_stack(new) + forest.first_cell[self.moved]
        return forest.offset + walker.sums(walker.roots, old, self.owner, self.moved, cells)

    def _foreseen(self, condition: Condition) -> tuple[Bools, Bools]:
        """Where it is sure to hold, and where the readings cannot tell."""
        compiled = self.origins.compiled

        def meets(accepts: Accepts, _: bool, is_hopeful: bool) -> Bools:
            compiled_model = compiled.model_of(accepts)
            if compiled_model.reading.unread:  # the reading was only sampled, so the model is asked
                return np.full(len(self.owner), is_hopeful)
            return self._meets(compiled_model.criterion(), is_hopeful)

        def is_true(comparison: FeatureComparison) -> Bools:
            return holds(compiled.space.schema, comparison, self.old, self.new)

        possible, sure = outlook(compiled, condition, len(self.owner), is_true, meets)
        return sure, possible & ~sure

    def _meets(self, criterion: Criterion, is_hopeful: bool) -> Bools:
        if isinstance(criterion, Joined):
            join = np.logical_and if criterion.needs_all else np.logical_or
            return join.reduce([self._meets(part, is_hopeful) for part in criterion.parts])
        threshold = criterion.threshold
        terms = self.terms(criterion.structure, threshold.sign * (1 if is_hopeful else -1))
        least = threshold.reject_below if is_hopeful else threshold.accept_from
        return threshold.sign * terms.sum(axis=1) >= least

    def _are_forbidden(self) -> Bools:
        """Where some model raises."""
        forbidden = np.zeros(len(self.owner), dtype=bool)
        for compiled_model in self.origins.compiled.models:
            for cells in () if compiled_model.reading.unread else compiled_model.reading.cells:
                for k, i in enumerate(self.moved):
                    if cells[i].forbidden[:-1].any():
                        forbidden |= cells[i].forbidden[cells[i].locate(self.values[:, k])]
        return forbidden
