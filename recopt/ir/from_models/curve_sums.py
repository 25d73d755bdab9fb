"""A cut-off on a sum of curves of several raw scores: a softmax, a calibrated mean, a vote.

Each score becomes a variable, which a constraint ties to its model, and the cut-off a constraint on
terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from recopt.ir.auxiliary import AuxiliaryVariables, Definition, plain_domain
from recopt.ir.constraints import Constraint, Formula, RightHandSide, all_of, fact
from recopt.ir.terms import Change, Contribution, Shape, UnivariateTerm
from recopt.models.structures.curve_sum import CurveTerm
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats, above, last_where
from recopt.problem.verifier import Verifier
from recopt.space.domains import Domain

_WIDEST = 1e15
_HEIGHTS = np.concatenate(
    [np.arange(1, 40) / 40, 0.5 ** np.arange(6, 12), 1 - 0.5 ** np.arange(6, 12)]
)
_MOST_KNOTS = 100


@dataclass(frozen=True, eq=False)
class _Height(UnivariateTerm):
    """A term's curve at its score, were that as high as rounding can make it."""

    term: CurveTerm

    @property
    def shape(self) -> Shape:
        return Shape.CURVED

    @property
    def is_same_for_all(self) -> bool:
        return True

    @property
    def edges(self) -> Floats:
        """A step must fall on an edge to the last bit: no line over it is near the curve."""
        lowest, highest = self._at(np.array([-_WIDEST, _WIDEST]))
        heights, knots = lowest + (highest - lowest) * _HEIGHTS, self.term.knots
        passed = last_where(
            lambda raw: self._at(raw) < heights, np.full(len(heights), -_WIDEST), _WIDEST
        )
        knots = np.empty(0) if knots is None else knots[:: len(knots) // _MOST_KNOTS + 1]
        return np.concatenate([above(passed), knots - self.term.structure.error])

    def activity(self, old: Floats, values: Floats) -> Floats:
        return self._at(values)

    def _at(self, values: Floats) -> Floats:
        raw = np.clip(np.nan_to_num(values) + self.term.structure.error, -_WIDEST, _WIDEST)
        return self.term.height(raw.ravel(), 1.0).reshape(values.shape)


def curve_sum_formula(
    auxiliary: AuxiliaryVariables,
    terms: Sequence[CurveTerm],
    reject_below: float,
    accept_from: float,
    ask: Callable[[Verifier, int, Floats], bool],
) -> Formula:
    """The model refuses every sum of `terms` below `reject_below`, and accepts from
    `accept_from` on."""
    members: list[Constraint] = []
    heights = []
    for term in terms:
        if isinstance(term.structure, Network):
            members += _linear_member(auxiliary, term.structure, term.sign)
        elif (term.structure.condition >= 0).any():
            members.append(_tree_member(auxiliary, term.structure, term.sign))
        else:
            raw = term.sign * (term.structure.offset + term.structure.value.sum())
            height = float(term.height(np.array([raw + term.structure.error]), 1.0)[0])
            reject_below, accept_from = reject_below - height, accept_from - height
            continue
        heights.append(_Height(members[-1].terms[0].variable, term))
    limits = np.array([reject_below, max(accept_from, above(reject_below)), reject_below])

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        return RightHandSide(*np.repeat(limits[:, None], len(old), axis=1))

    return all_of(*members, Constraint(rhs, tuple(heights), ask=ask, members=tuple(members)))


def _at_zero(old: Floats, _: Sequence[Domain]) -> RightHandSide:
    return RightHandSide(*np.zeros((3, len(old))))


def _tree_member(auxiliary: AuxiliaryVariables, forest: Forest, sign: float) -> Constraint:
    value = np.where(forest.condition < 0, sign * forest.value, np.nan)
    ends = (extreme.reduceat(value, forest.roots).sum() for extreme in (np.fmin, np.fmax))
    low, high = (sign * forest.offset + end for end in ends)
    score = auxiliary.add_variable(plain_domain(low=low - 1, high=high + 1))
    return Constraint(_at_zero, (Change(score, -1.0),), forest, sign=sign, is_implied=True)


def _linear_member(
    auxiliary: AuxiliaryVariables, network: Network, sign: float
) -> list[Constraint]:
    """A ReLU network stands as it is, for the backends to decline."""
    space = auxiliary.space
    score = auxiliary.add_variable(
        plain_domain(), lambda old: sign * network.raw(old[:, : len(space.schema)])
    )
    if not network.is_linear:
        return [Constraint(_at_zero, (Change(score, -1.0),), network=network, sign=sign)]
    read = network.features_read(space.movable)

    def side(way: float) -> Constraint:
        terms = (Change(score, -way), *(Contribution(i, network, way * sign) for i in read))
        return Constraint(_at_zero, terms, is_implied=True)

    equations = (side(1.0), side(-1.0))
    always = fact(lambda old: np.ones(len(old), dtype=bool))
    auxiliary.definitions.append(Definition(score, "linear", equations, always))
    return list(equations)
