"""Every quantity on which a verdict can turn, as one feature moves and its followers with it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from recopt.data.derived import Derivation
from recopt.explanations.reasons.followers import Followers
from recopt.explanations.reasons.points import Points
from recopt.models.read import Reading
from recopt.models.structures.curve_sum import parts_of
from recopt.models.structures.network import Network
from recopt.numerics import Floats, above
from recopt.problem.compiled import Compiled
from recopt.problem.target.criterion import Cut, cuts_in
from recopt.space.conditions import comparisons, sides
from recopt.space.joint import GuardedRow, LinearRow
from recopt.spec.expressions import OPERATIONS, Expression, FeatureComparison

_ZERO = np.zeros(1)


class BreakpointFunction(NamedTuple):
    """`measure` gives points by quantities by parts. Each part is monotone between the cuts of the
    gauges before it. A verdict may change where a quantity, the sum of its parts, meets a level."""

    measure: Callable[[Points], Floats]
    levels: Floats
    is_straight: bool = False


class BreakpointFunctions:
    """What to cut the moves of one number at, in order: `edges`, then the levels of each of `all`.

    `doubt` says why the verdict may still change within a piece, if it may.
    """

    def __init__(self, compiled: Compiled, followers: Followers) -> None:
        self.compiled, self.followers, self.moved = compiled, followers, followers.moved
        self.space, self.doubt = compiled.space, followers.doubt
        conditions = [compiled.policy, *(each.condition for each in self.space.requirements)]
        self._compared = [each for condition in conditions for each in comparisons(condition)]
        self.edges = self._edges(self.moved[0])
        self.all = [*self._of_followers(), *self._of_comparisons(), *self._of_models()]

    def _edges(self, i: int) -> Floats:
        """Where a cell of some model begins, or a value stands apart."""
        feature, domain = self.space.schema.features[i], self.space.domains[i]
        apart = [*feature.special_codes, *([0.0] if self.followers.bent else [])]
        apart += [] if i == self.moved[0] else [domain.low, domain.high]
        for each in self._compared:
            if each.names == (feature.name,) and feature.is_numeric:
                apart += _constants(each)
        cells = (
            cells[i]
            for compiled_model in self.compiled.models
            for cells in compiled_model.reading.cells
        )
        return np.unique(np.concatenate([_singled_out(apart), *(each.starts for each in cells)]))

    def _of_followers(self) -> Iterator[BreakpointFunction]:
        for k, i in enumerate(self.moved[1:], start=1):
            derivation = self.space.derived.get(i)
            if derivation is not None and "/" in derivation.expression.postfix:
                yield BreakpointFunction(partial(_divisors, derivation), _singled_out([0.0]))
            yield BreakpointFunction(partial(_value, k), self._edges(i))

    def _of_comparisons(self) -> Iterator[BreakpointFunction]:
        schema = self.space.schema
        for each in self._compared:
            read = {schema.position(name, each) for name in each.names}.intersection(self.moved)
            if not read or not all(schema.features[i].is_numeric for i in read):
                continue
            if len(each.names) > 1 or each.left.postfix or not _constants(each):
                yield BreakpointFunction(
                    partial(self._sides, each), _singled_out(_constants(each) or [0.0])
                )
            elif each.left.terms[0].when != "new":
                yield BreakpointFunction(partial(self._sides, each), _singled_out(_constants(each)))
        for guarded in self.space.guarded_rows:
            for row in (guarded.row, guarded.guard):
                if row is not None and set(row.moving).intersection(self.moved):
                    yield BreakpointFunction(partial(self._excess, guarded, row), above(_ZERO))

    def _sides(self, comparison: FeatureComparison, points: Points) -> Floats:
        def difference(new: Floats) -> Floats:
            left, right = sides(self.space.schema, comparison, points.old, new)
            return left - right if isinstance(comparison.right, Expression) else left

        return self._by_feature(difference, points)[:, None]

    def _excess(self, guarded: GuardedRow, row: LinearRow, points: Points) -> Floats:
        room = row.tolerance(points.old)
        if row is guarded.row:
            room = room + guarded.allowance(self.space.schema, points.old)
        parts = self._by_feature(lambda new: row.value(points.old, new)[0], points)
        both = np.stack([parts, -parts] if row.is_equality else [parts], axis=1)
        both[..., 0] -= room[:, None]
        return both

    def _by_feature(self, linear: Callable[[Floats], Floats], points: Points) -> Floats:
        """A linear function of the new row, with the term of each bent follower as a part."""
        parts, new = [linear(points.new)], points.new.copy()
        for i in self.followers.bent:
            new[:, i] = 0.0
            rest = linear(new)
            parts[-1:] = [parts[-1] - rest, rest]
        return np.column_stack(parts)

    def _of_models(self) -> Iterator[BreakpointFunction]:
        for compiled_model in self.compiled.models:
            if not isinstance(compiled_model.reading, Reading):
                self.doubt = f"{compiled_model.scorer.model.name} is a black box"
                continue
            if compiled_model.reading.unread:
                self.doubt = (
                    f"the code of the step {compiled_model.reading.unread[0].steps[0]} is not read"
                )
            seen: set[int] = set()
            for cut in cuts_in(compiled_model.criterion()):
                parts = (part for part in parts_of(cut.structure) if isinstance(part, Network))
                networks = list(filter(self._is_sloped, parts))
                for network in networks:
                    is_bent = self._is_bent(network)
                    if is_bent and not (network is cut.structure and network.is_linear):
                        self.doubt = f"{compiled_model.scorer.model.name} is curved in that feature"
                    for depth, (weights, _) in enumerate(network.layers[:-1]):
                        if id(weights) not in seen:
                            yield BreakpointFunction(
                                partial(_units, network, depth), _ZERO, not is_bent
                            )
                        seen.add(id(weights))
                if networks:
                    is_straight = networks[0] is cut.structure and not is_bent
                    yield BreakpointFunction(
                        partial(self._gain, cut), self._limits(cut), is_straight
                    )

    def _limits(self, cut: Cut) -> Floats:
        """The stretch on which rounding decides is set apart, unless it has next to no length."""
        threshold = cut.threshold
        if isinstance(cut.structure, Network) and not self.followers.domain.spacing:
            return np.array([threshold.nominal])
        return np.unique([threshold.reject_below, threshold.accept_from])

    def _is_sloped(self, network: Network) -> bool:
        maps = (network.inputs[i] for i in self.moved)
        return any(each.slope.any() or each.curved.any() for each in maps)

    def _is_bent(self, network: Network) -> bool:
        read = [i for i in self.moved if network.weights(i).any()]
        is_curved = any(network.inputs[i].curved.any() for i in read)
        return is_curved or bool(set(read).intersection(self.followers.bent))

    def _gain(self, cut: Cut, points: Points) -> Floats:
        structure = cut.structure
        if isinstance(structure, Network) and structure.is_linear and self._is_bent(structure):
            staying, places, columns = points.inputs(structure)
            parts = np.hstack([staying, columns * structure.layers[0][0][places, 0]])
        else:
            parts = points.terms(structure, 0.0)
        return cut.threshold.sign * parts[:, None]


def _constants(comparison: FeatureComparison) -> list[float]:
    if isinstance(comparison.right, Expression):
        return []
    return list(comparison.right) if comparison.sense == "in" else [comparison.right]


def _singled_out(values: list[float]) -> Floats:
    exact = np.array(values, dtype=np.float64)
    return np.unique(np.append(exact, above(exact)))


def _value(k: int, points: Points) -> Floats:
    return points.values[:, k, None, None]


def _units(network: Network, depth: int, points: Points) -> Floats:
    return points.layer(network, depth)[..., None]


def _divisors(derivation: Derivation, points: Points) -> Floats:
    found = []

    def divide(dividend: Floats, divisor: Floats) -> Floats:
        found.append(np.broadcast_to(divisor, len(points.owner)))
        return np.divide(dividend, divisor)

    with np.errstate(all="ignore"):
        derivation.expression.evaluate(
            lambda term: points.new[:, derivation.places[term.name]], OPERATIONS | {"/": divide}
        )
    return np.column_stack(found)[..., None]
