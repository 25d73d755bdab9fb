"""Every quantity on which a verdict can turn, as one feature moves and its followers with it.

A follower is *bent* if it is not a straight function of that feature.
"""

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
    """A verdict may change where one of the quantities that `measure` gives meets one of `levels`.

    `measure` returns (points, quantities, parts), and a quantity is the sum of its parts. Each part
    is monotone between the breakpoints of the functions before this one. With `is_straight`, each
    quantity is straight there.
    """

    measure: Callable[[Points], Floats]
    levels: Floats
    is_straight: bool = False


class BreakpointFunctions:
    """What to cut the moves of one number at, in order: `edges`, then the levels of each of `all`.

    `doubt` says why the verdict may still change within a piece, if it may.
    """

    def __init__(self, compiled: Compiled, followers: Followers) -> None:
        self.compiled = compiled
        self.space = compiled.space
        self.followers = followers
        self.moved = followers.moved
        self.doubt = followers.doubt
        conditions = [compiled.policy, *(each.condition for each in self.space.requirements)]
        self._compared = [
            _as_computed(each) for condition in conditions for each in comparisons(condition)
        ]
        self.edges = self._edges(self.moved[0])
        self.all = [*self._of_followers(), *self._of_comparisons(), *self._of_models()]

    def _edges(self, i: int) -> Floats:
        """The values of feature i, rising, at which a model's cell or a special case begins."""
        feature = self.space.schema.features[i]
        special = list(feature.special_codes)
        if self.followers.bent:  # a power or a ratio may turn at 0
            special.append(0.0)
        if i != self.moved[0]:  # a follower can be pushed out of its bounds
            domain = self.space.domains[i]
            special += [domain.low, domain.high, *(domain.within or ())]
        for comparison in self._compared:
            if comparison.names == (feature.name,) and feature.is_numeric:
                special += _constants(comparison)
        starts = [
            cells[i].starts for model in self.compiled.models for cells in model.reading.cells
        ]
        return np.unique(np.concatenate([_singled_out(special), *starts]))

    def _of_followers(self) -> Iterator[BreakpointFunction]:
        """Where a divisor in a follower's formula is 0, and where a follower meets its edges."""
        for k, i in enumerate(self.moved[1:], start=1):
            derivation = self.space.derived.get(i)
            if derivation is not None and "/" in derivation.expression.postfix:
                yield BreakpointFunction(partial(_divisors, derivation), _singled_out([0.0]))
            yield BreakpointFunction(partial(_value, k), self._edges(i))

    def _of_comparisons(self) -> Iterator[BreakpointFunction]:
        """Where a comparison of the policy or of a rule turns, unless `_edges` has that already."""
        schema = self.space.schema
        for comparison in self._compared:
            read = {schema.position(name, comparison) for name in comparison.names}
            moving = read.intersection(self.moved)
            if not moving or not all(schema.features[i].is_numeric for i in moving):
                continue
            constants = _constants(comparison)
            is_compound = len(comparison.names) > 1 or comparison.left.postfix or not constants
            if is_compound or comparison.left.terms[0].when != "new":
                levels = _singled_out(constants or [0.0])
                yield BreakpointFunction(partial(self._sides, comparison), levels)
        for guarded in self.space.guarded_rows:
            for row in (guarded.row, guarded.guard):
                if row is not None and set(row.moving).intersection(self.moved):
                    yield BreakpointFunction(partial(self._excess, guarded, row), above(_ZERO))

    def _sides(self, comparison: FeatureComparison, points: Points) -> Floats:
        """A comparison's left side, less its right side if that is not a constant."""

        def difference(new: Floats) -> Floats:
            left, right = sides(self.space.schema, comparison, points.old, new)
            return left - right if isinstance(comparison.right, Expression) else left

        return self._by_feature(difference, points)[:, None]

    def _excess(self, guarded: GuardedRow, row: LinearRow, points: Points) -> Floats:
        """By how much a linear constraint is broken: positive if it is. An equality has two."""
        room = row.tolerance(points.old)
        if row is guarded.row:
            room = room + guarded.allowance(self.space.schema, points.old)
        parts = self._by_feature(lambda new: row.value(points.old, new)[0], points)
        both = np.stack([parts, -parts] if row.is_equality else [parts], axis=1)
        both[..., 0] -= room[:, None]
        return both

    def _by_feature(self, linear: Callable[[Floats], Floats], points: Points) -> Floats:
        """A linear function of the new row, as (points, parts).

        The term of each bent follower is a part, and all other terms together are the last.
        """
        parts = []
        remainder = linear(points.new)
        new = points.new.copy()
        for i in self.followers.bent:
            new[:, i] = 0.0
            without_it = linear(new)
            parts.append(remainder - without_it)
            remainder = without_it
        return np.column_stack([*parts, remainder])

    def _of_models(self) -> Iterator[BreakpointFunction]:
        """The functions of every model. Sets `doubt` for a model that cannot be traced."""
        columns = {name for i in self.moved for name in self.space.schema.features[i].columns}
        for model in self.compiled.models:
            name = model.scorer.model.name
            if columns <= model.scorer.model.unused:
                continue  # its verdict cannot change, even if it is a black box
            if not isinstance(model.reading, Reading):
                self.doubt = f"{name} is a black box"
                continue
            if model.reading.unread:
                self.doubt = f"the code of the step {model.reading.unread[0].steps[0]} is not read"
            seen_layers: set[int] = set()
            for cut in cuts_in(model.criterion()):
                yield from self._of_cut(cut, name, seen_layers)

    def _of_cut(self, cut: Cut, name: str, seen_layers: set[int]) -> Iterator[BreakpointFunction]:
        """Where a ReLU unit switches, layer by layer; then where the score meets its threshold.

        Trees need no function, since they are constant between edges. The cuts of one model share
        hidden layers, so the ids of those that are done are added to `seen_layers`.
        """
        networks = [
            part
            for part in parts_of(cut.structure)
            if isinstance(part, Network) and self._is_sloped(part)
        ]
        if not networks:
            return
        for network in networks:
            is_bent = self._is_bent(network)
            if is_bent and not (network is cut.structure and network.is_linear):
                self.doubt = f"{name} is curved in that feature"
            for depth, (weights, _) in enumerate(network.layers[:-1]):
                if id(weights) not in seen_layers:
                    seen_layers.add(id(weights))
                    units = partial(_units, network, depth)
                    yield BreakpointFunction(units, _ZERO, is_straight=not is_bent)
        is_straight = networks[0] is cut.structure and not self._is_bent(networks[0])
        yield BreakpointFunction(partial(self._signed_score, cut), self._limits(cut), is_straight)

    def _limits(self, cut: Cut) -> Floats:
        """The signed scores at which a cut's verdict may change.

        These are both ends of the stretch on which rounding decides. For one network along a real
        feature, that stretch has next to no length, and the nominal threshold is enough.
        """
        threshold = cut.threshold
        if isinstance(cut.structure, Network) and not self.followers.domain.spacing:
            return np.array([threshold.nominal])
        return np.unique([threshold.reject_below, threshold.accept_from])

    def _is_sloped(self, network: Network) -> bool:
        """Whether some input of the network changes within a cell of a moved feature."""
        maps = (network.inputs[i] for i in self.moved)
        return any(each.slope.any() or each.curved.any() for each in maps)

    def _is_bent(self, network: Network) -> bool:
        """Whether the network reads a curved input or a bent follower among the moved features."""
        read = [i for i in self.moved if network.weights(i).any()]
        is_curved = any(network.inputs[i].curved.any() for i in read)
        return is_curved or bool(set(read).intersection(self.followers.bent))

    def _signed_score(self, cut: Cut, points: Points) -> Floats:
        """A cut's score, as one quantity. A bent linear model has a part for each moved input."""
        structure = cut.structure
        if isinstance(structure, Network) and structure.is_linear and self._is_bent(structure):
            staying, places, columns = points.inputs(structure)
            parts = np.hstack([staying, columns * structure.layers[0][0][places, 0]])
        else:
            parts = points.terms(structure, 0.0)
        return cut.threshold.sign * parts[:, None]


def _as_computed(comparison: FeatureComparison) -> FeatureComparison:
    """The comparison on the same boundary whose arithmetic and constants decide this one."""
    while comparison.wording is not None:
        comparison = comparison.wording.comparison
    return comparison


def _constants(comparison: FeatureComparison) -> list[float]:
    """The numbers on a comparison's right side; none if that is an expression."""
    if isinstance(comparison.right, Expression):
        return []
    return list(comparison.right) if comparison.sense == "in" else [comparison.right]


def _singled_out(values: list[float]) -> Floats:
    """Edges that give each of `values` a piece to itself: the value, and the next float."""
    exact = np.array(values, dtype=np.float64)
    return np.unique(np.append(exact, above(exact)))


def _value(k: int, points: Points) -> Floats:
    return points.values[:, k, None, None]


def _units(network: Network, depth: int, points: Points) -> Floats:
    return points.layer(network, depth)[..., None]


def _divisors(derivation: Derivation, points: Points) -> Floats:
    """The value of each divisor in a derived feature's formula, as a quantity."""
    found = []

    def divide(dividend: Floats, divisor: Floats) -> Floats:
        found.append(np.broadcast_to(divisor, len(points.owner)))
        return np.divide(dividend, divisor)

    with np.errstate(all="ignore"):
        derivation.expression.evaluate(
            lambda term: points.new[:, derivation.places[term.name]], OPERATIONS | {"/": divide}
        )
    return np.column_stack(found)[..., None]
