"""Points that differ from their rows in a few features, and what the readings say of them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from recopt.backends.coverage import covered_distance, distance_from_data, factors_at
from recopt.explanations.reasons.structures import walker_of
from recopt.models.mean import MeanOfFits
from recopt.models.structures.curve_sum import CurveSum, Structure
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.classify import classify_condition
from recopt.problem.compiled import Compiled, models_in
from recopt.problem.query import Query
from recopt.problem.target.criterion import Classification
from recopt.problem.verifier import Verifier
from recopt.space.conditions import holds
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf
from recopt.spec.expressions import FeatureComparison


class BaseRows:
    """The refused rows of a query, with what each model makes of them as they are."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.compiled = query.compiled
        self.space = query.compiled.space
        self.verifier = Verifier(query.compiled, query.frame, query.rows)
        self.positions = np.flatnonzero(query.refused)
        self.rows = query.rows[self.positions]
        self.limits, self.goal = _limits_and_goal(query.compiled)
        self._made: dict[int, Any] = {}

    def once(self, key: object, make: Callable[[Floats], Any]) -> Any:
        """``make(rows)``, computed once for each `key`, such as a part of a reading."""
        if id(key) not in self._made:
            # The key is stored too, so that no other object can get its id.
            self._made[id(key)] = make(self.rows), key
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
        if asks_more:
            goals.append(condition)
        else:
            limits.append(condition)
    return limits, AllOf(*goals) if len(goals) > 1 else compiled.policy


class Points:
    """Point p is row `owner[p]` of `base`, with `values[p]` in the features `moved`.

    Scores are found from those of the rows, by working out only what the moved features change.
    """

    def __init__(self, base: BaseRows, owner: Ints, moved: list[int], values: Floats) -> None:
        self.base = base
        self.owner = owner
        self.moved = moved
        self.values = values
        self._raw: dict[int, tuple[Floats, object]] = {}

    @cached_property
    def old(self) -> Floats:
        return self.base.rows[self.owner]

    @cached_property
    def new(self) -> Floats:
        new = self.old.copy()
        new[:, self.moved] = self.values
        return new

    @cached_property
    def allowance_factors(self) -> Floats:
        """By point, what the models' allowances for rounding must be multiplied by; mostly 1."""
        base = self.base
        factors = np.ones(len(self.owner))
        covered = covered_distance(base.compiled)
        if np.isinf(covered):
            return factors
        of_rows = base.once(distance_from_data, partial(distance_from_data, base.space))
        of_moves = distance_from_data(base.space, self.values, self.moved)
        is_outside = np.maximum(of_rows[self.owner], of_moves) > covered
        if is_outside.any():
            outside = Points(base, self.owner[is_outside], self.moved, self.values[is_outside])
            factors[is_outside] = factors_at(base.compiled, outside.new)
        return factors

    def inputs(self, network: Network) -> tuple[Floats, list[int], Floats]:
        """Split a network's first layer into what stays and what moves.

        Returns that layer's sums without the moved features, (points, units); the positions of
        those features' inputs; and the values of those inputs, (points, positions).
        """
        maps = [network.inputs[i] for i in self.moved]
        places = [place for each in maps for place in each.columns]
        columns = np.hstack([each(self.values[:, k]) for k, each in enumerate(maps)])
        return self._staying(network), places, columns

    def layer(self, network: Network, depth: int) -> Floats:
        """Points by units: one layer's sums, before the ReLU."""
        sums = self._staying(network)
        for k, i in enumerate(self.moved):
            sums += self._contribution(network, i, self.values[:, k])
        for weights, bias in network.layers[1 : depth + 1]:
            sums = np.maximum(sums, 0) @ weights + bias
        return sums

    def raw(self, part: Forest | Network) -> Floats:
        """Each point's raw score by one forest or network."""
        if id(part) not in self._raw:
            if isinstance(part, Forest):
                scores = self._forest_scores(part)
            else:
                scores = self.layer(part, len(part.layers))[:, 0]
            self._raw[id(part)] = scores, part  # with the part, so that its id stays taken
        return self._raw[id(part)][0]

    def terms(self, structure: Structure, errors: Floats | float) -> Floats:
        """Points by terms of a raw score. Only a curve sum has more than one term.

        The argument of each of its curves is shifted by `errors` times the bound on its error.
        """
        if not isinstance(structure, CurveSum):
            return self.raw(structure)[:, None]
        heights = [
            term.curve(term.sign * self.raw(term.structure) + errors * term.structure.error)
            for term in structure.terms
        ]
        return np.column_stack(heights)

    def verdicts(self, allowed: Bools) -> tuple[Bools, Bools]:
        """Which points are allowed, and which of those reach the goal, as `verify` would say.

        `allowed` says which keep every rule but `Ensure`. The models are asked only where their
        readings leave the answer open. A point on which a model raises is allowed, and refused.
        """
        base = self.base
        possible, accepted = self._classify(base.goal)
        is_open = possible & ~accepted
        ensured = np.ones(len(self.owner), dtype=bool)
        for limit in base.limits:
            possible, sure = self._classify(limit)
            ensured &= sure
            is_open |= possible & ~sure
        raises = ~self._are_scorable()
        at = np.flatnonzero(is_open & allowed & ~raises)
        if len(at):
            evaluation = base.verifier.evaluate(base.positions[self.owner[at]], self.new[at])
            accepted[at] = evaluation.holds(base.goal)
            ensured[at] = np.all([evaluation.holds(limit) for limit in base.limits], axis=0)
            raises[at] = evaluation.failure.astype(bool)
        return allowed & (ensured | raises), allowed & ensured & accepted & ~raises

    def _staying(self, network: Network) -> Floats:
        """Points by units: the first layer's sums without the moved features."""
        weights, bias = network.layers[0]
        before = self.base.once(network.inputs, network.columns)
        sums = self.base.once(weights, lambda _: before @ weights + bias)
        staying = sums.take(self.owner, axis=0)
        for i in self.moved:
            if network.inputs[i].is_flat:
                staying -= self._contribution(network, i, self.base.rows[self.owner, i])
            else:  # the rows' inputs are known, and a curved map would call the steps again
                own = before[self.owner[:, None], network.inputs[i].columns]
                staying -= own.dot(network.weights(i))
        return staying

    def _contribution(self, network: Network, i: int, values: Floats) -> Floats:
        """Values by units: what feature i adds to the first layer."""
        input_map = network.inputs[i]
        if not input_map.is_flat:
            return input_map(values).dot(network.weights(i))
        # A category may have thousands of inputs, so they are weighted once for each level.
        by_feature = self.base.once(network.layers[0], lambda _: {})
        if i not in by_feature:
            by_feature[i] = input_map.base @ network.weights(i)
        return by_feature[i][input_map.cells.locate(values)]

    def _forest_scores(self, forest: Forest) -> Floats:
        walker = walker_of(self.base.compiled, forest)
        old = self.base.once(forest.cells, forest.locate)
        new = [forest.cells[i].locate(self.values[:, k]) for k, i in enumerate(self.moved)]
        cells = np.column_stack(new) + forest.first_cell[self.moved]
        return forest.offset + walker.sums(walker.roots, old, self.owner, self.moved, cells)

    def _classify(self, condition: Condition) -> Classification:
        """By the readings alone, at which points a condition may hold, and at which it must."""
        compiled = self.base.compiled
        count = len(self.owner)

        def classify_model(accepts: Accepts, _negated: bool) -> Classification:
            model = compiled.model_of(accepts)
            if model.reading.unread:  # the reading was only sampled, so the model must be asked
                return Classification(possible=np.ones(count, bool), sure=np.zeros(count, bool))
            return model.criterion().classify(self._raw_range)

        def comparison_holds(comparison: FeatureComparison) -> Bools:
            return holds(compiled.space.schema, comparison, self.old, self.new)

        return classify_condition(compiled, condition, count, comparison_holds, classify_model)

    def _raw_range(self, structure: Structure) -> tuple[Floats, Floats]:
        """The lowest and the highest raw score that each point may have."""
        if isinstance(structure, Forest):
            return self.raw(structure), self.raw(structure)
        factors = self.allowance_factors
        if isinstance(structure, Network):
            further = (factors - 1) * structure.error  # the threshold allows for the error once
            return self.raw(structure) - further, self.raw(structure) + further
        lowest, highest = self.terms(structure, -factors), self.terms(structure, factors)
        return lowest.sum(axis=1), highest.sum(axis=1)

    def _are_scorable(self) -> Bools:
        """The points on which no model is known to raise."""
        is_scorable = np.ones(len(self.owner), dtype=bool)
        for model in self.base.compiled.models:
            if not model.reading.unread:
                is_scorable &= model.is_scorable(self.values, self.moved)
        return is_scorable
