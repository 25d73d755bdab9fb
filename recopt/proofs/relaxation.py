"""The checker's `Bound` in doubles, and the search for weights and transfers that make it negative.

The room under the cost's limit and each required condition give a separable function that is at
least 0 at a counterexample. Trees are made separable by transfers, which subgradient steps choose.
Where those steps are not exact enough, a linear program then weighs the functions.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recopt.proofs import check, kernels
from recopt.proofs.kernels import FlatLeaves, SeparableFunctions
from recopt.proofs.leaves import ModelArrays, affordable, edges_of
from recopt.proofs.narrowing import ComparisonCache, variables_of
from recopt.proofs.pieces import CasePieces, OpenEnds
from recopt.proofs.weights import WeightProgram

COST = -1  # stands for the cost where a condition's position is expected
_ROUNDINGS, _REFINEMENT = 14, 2.5  # how many scales are tried, and the ratio between them
_LEAST_ROOM = 0.02  # as a share of a function's spread, when it is scaled for subgradient steps


def simple_conditions(condition: check.Condition) -> Iterator[check.Condition]:
    if isinstance(condition, check.AllOf):
        for part in condition.parts:
            yield from simple_conditions(part)
    else:
        yield condition


class RowArrays:
    """What all cases of one proof share."""

    def __init__(self, case: check.Case, comparisons: ComparisonCache) -> None:
        conditions = list(simple_conditions(check.AllOf(*case.required)))
        models = {each.model for each in conditions if isinstance(each, check.Passes)}
        edges: dict[int, set[float]] = defaultdict(set)
        sloped: set[int] = set()
        for model in models:
            for i, edge in edges_of(model, case):
                edges[i].add(edge)
            sloped |= {i for i, _, lines in model.terms if any(slope for _, slope in lines)}
        for each in conditions:
            if isinstance(each, check.Less):
                sloped |= variables_of(each.left) | variables_of(each.right)
        self.pieces = CasePieces(case, edges, sloped)
        self.models = {model: ModelArrays(model, self.pieces) for model in models}
        self.old = np.array(case.row.old)
        self.comparisons = comparisons

    @cached_property
    def program(self) -> WeightProgram:
        return WeightProgram()


@dataclass
class TreeTransfers:
    """The trees of one condition in one case. A part of the case starts from these."""

    leaves: FlatLeaves
    multipliers: Any  # by link and side
    prices: dict[int, float]  # by the position of a condition, or `COST`
    leaf_shares: Any = None  # how often the subgradient steps chose each leaf

    def within(self, pieces: CasePieces) -> "TreeTransfers":
        leaves = affordable(self.leaves, pieces)
        kept = np.searchsorted(self.leaves.link_id, leaves.link_id)
        return replace(self, leaves=leaves, multipliers=self.multipliers[kept], leaf_shares=None)


class CaseRelaxation:
    """Function f stands for the condition at ``positions[f]``, without its trees.

    Its gains are shifted so that each variable's best is 0, which makes `constant` its maximum.
    After `bound_steps` has yielded in vain, `shares` is the relaxed solution, by end.
    """

    def __init__(
        self,
        arrays: RowArrays,
        case: check.Case,
        pieces: CasePieces,
        inherited: dict[int, TreeTransfers],
    ) -> None:
        self.arrays, self.case, self.pieces, self.ends = arrays, case, pieces, OpenEnds(pieces)
        self.trees: dict[int, TreeTransfers] = {}  # by the position of the condition
        self._has_slopes = False
        found = list(self._functions(inherited))
        gain = np.array([each[2] for each in found]).reshape(len(found), len(self.ends.value))
        best = np.maximum.reduceat(gain, self.ends.first[:-1], axis=1)
        constant = np.array([each[1] for each in found]) + best.sum(axis=1)
        gain -= best[:, self.ends.variable]
        spread = self._spreads(gain)
        has_trees = np.array([each[0] in self.trees for each in found], dtype=bool)
        matters = has_trees | (constant < spread)
        self.positions = [each[0] for each, kept in zip(found, matters, strict=True) if kept]
        self.constant, self.gain, self.spread = constant[matters], gain[matters], spread[matters]
        self.shares = np.zeros(len(self.ends.value))
        self.weighted_gain: Any = None  # with the trees, if the linear program gave the shares
        self.gap = 0.0  # how far that program's bound is above 0, in the same units
        self.price = 0.0  # what a unit of cost counts in those units
        self.importance = dict.fromkeys(self.trees, 1.0)

    def _spreads(self, gain: Any) -> Any:
        return -np.minimum.reduceat(gain, self.ends.first[:-1], axis=1).sum(axis=1)

    # The functions

    def _functions(self, inherited: dict[int, TreeTransfers]) -> Iterator[tuple[int, float, Any]]:
        """Each one's position, constant, and gain by end."""
        pieces, ends = self.pieces, self.ends
        if pieces.limit < math.inf and pieces.are_sums.any():
            yield COST, pieces.limit - pieces.totals[~pieces.are_sums].sum(), -ends.summed
        strictest: dict[tuple[check.Model, int], int] = {}
        required = self.case.required
        for k, condition in enumerate(required):
            if isinstance(condition, check.Passes):
                rival = required[strictest.setdefault((condition.model, condition.sign), k)]
                if condition.fails_below > rival.fails_below:
                    strictest[condition.model, condition.sign] = k
            elif isinstance(condition, check.FewChanges):
                yield k, *self._changes_left(condition)
            elif isinstance(condition, check.Less):
                comparison = self.arrays.comparisons.within(condition, self.case)
                if comparison.may_fail and comparison.line is not None:
                    by_variable, constant = comparison.line
                    slopes = np.zeros(len(self.case.box))
                    slopes[list(by_variable)] = list(by_variable.values())
                    self._has_slopes = True
                    yield k, constant, slopes[ends.variable] * ends.finite_value
        for k in strictest.values():
            yield k, *self._surplus(k, inherited.get(k))

    def _changes_left(self, condition: check.FewChanges) -> tuple[float, Any]:
        box, old = self.case.box, condition.old
        left, share = condition.most, np.zeros(len(box))
        for group in condition.groups:
            if all(box[i][0] <= old[i] <= box[i][1] for i in group):
                for i in group:
                    share[i] += 1 / len(group)
            else:
                left -= 1
        has_changed = self.ends.value != self.arrays.old[self.ends.variable]
        return left, -share[self.ends.variable] * has_changed

    def _surplus(self, k: int, inherited: TreeTransfers | None) -> tuple[float, Any]:
        condition, ends = self.case.required[k], self.ends
        model = self.arrays.models[condition.model]
        if condition.model.trees:
            if inherited is None:
                multipliers = np.zeros((len(model.leaves.link_id), 2))
                inherited = TreeTransfers(model.leaves, multipliers, {})
            self.trees[k] = inherited.within(self.pieces)
        slope = model.slope[ends.piece]
        self._has_slopes |= bool(slope.any())
        constant = float(condition.sign * condition.model.offset - condition.fails_below)
        return constant, condition.sign * (model.height[ends.piece] + slope * ends.finite_value)

    def _trees_bound(self, k: int, weight: float, sizes: Any) -> tuple[float, Any]:
        """The constant and the gains that stand in for a condition's trees, under transfers."""
        multipliers = np.maximum(sizes[:, None] * (-1.0, 1.0), 0)
        leaves, signed = self.trees[k].leaves, float(weight * self.case.required[k].sign)
        constant, earned = kernels.trees_bound(leaves, signed, multipliers, self.pieces.variable)
        return constant, earned[self.ends.piece]

    def _sizes(self, k: int) -> Any:
        return self.trees[k].multipliers[:, 1] - self.trees[k].multipliers[:, 0]

    # The weights

    def bound_steps(self) -> Iterator[list[Any]]:
        """Steps whose bound is negative in doubles. The later ones take longer to find."""
        for k, trees in self.trees.items():
            if not np.diff(trees.leaves.first_leaf).all():  # a tree has no affordable leaf
                yield ["bound", 0, [[k, 0, []]]]
                trees.leaves = self.arrays.models[self.case.required[k].model].leaves
                trees.multipliers = np.zeros((len(trees.leaves.link_id), 2))
        undecided = [k for k, trees in self.trees.items() if len(trees.multipliers)]
        for f, k in enumerate(self.positions):
            if k not in self.trees and self.constant[f] < 0:
                yield from self._rounded(np.eye(len(self.positions))[f])
        for k in undecided:
            bound, weights = self._descend(k)
            if bound < 0:
                yield from self._rounded(weights)
        if self._has_slopes or len(self.trees) != 1 or not undecided:
            weights = self._weigh()
            if weights is not None:
                yield from self._rounded(weights)

    def _descend(self, k: int) -> tuple[float, Any]:
        """Choose one condition's transfers, and prices for the functions that have no trees."""
        trees, ends = self.trees[k], self.ends
        others = [f for f, position in enumerate(self.positions) if position not in self.trees]
        used = [self.positions.index(k), *others]
        # A price acts on all trees at once, so its function is scaled up to match.
        room = np.maximum(np.abs(self.constant[used]), _LEAST_ROOM * self.spread[used])
        factor = np.ones(len(used))
        factor[1:] = math.sqrt(len(trees.leaves.first_leaf) / 4 + 1) / room[1:]
        constant, gain = factor * self.constant[used], factor[:, None] * self.gain[used]
        prices = np.array([1.0, *(trees.prices.get(self.positions[f], 0.0) for f in others)])
        prices /= factor
        bound, trees.leaf_shares, self.shares = kernels.lower_bound_by_steps(
            trees.leaves,
            float(self.case.required[k].sign),
            SeparableFunctions(constant, gain, ends.first, ends.piece),
            self.pieces.variable,
            trees.multipliers,
            prices,
        )
        weights = np.zeros(len(self.positions))
        weights[used] = prices * factor
        trees.prices = dict(zip(self.positions, weights.tolist(), strict=True))
        return bound, weights

    def _weigh(self) -> Any:
        """The best weights for the present transfers. None if the solver fails."""
        constant, gain, ends = self.constant.copy(), self.gain.copy(), self.ends
        for k in self.trees:
            f = self.positions.index(k)
            added, earned = self._trees_bound(k, 1.0, self._sizes(k))
            best = np.maximum.reduceat(gain[f] + earned, ends.first[:-1])
            constant[f] += added + best.sum()
            gain[f] += earned - best[ends.variable]
        scale = np.maximum(self._spreads(gain), np.abs(constant))
        scale[scale == 0] = 1
        functions = SeparableFunctions(
            constant / scale, gain / scale[:, None], ends.first, ends.piece
        )
        required = self.case.required
        is_rule = [k != COST and not isinstance(required[k], check.Passes) for k in self.positions]
        solution = self.arrays.program.solve(functions, np.array(is_rule, dtype=bool))
        if solution is None:
            return None
        weights, self.shares = solution
        self.weighted_gain = weights[:, None] * functions.gain
        self.gap = float(weights @ (functions.constant + functions.gain @ self.shares))
        if COST in self.positions:
            self.price = float((weights / scale)[self.positions.index(COST)])
        self.importance = {k: weights[self.positions.index(k)] for k in self.trees}
        return weights / scale

    def _value(self, weights: Any, sizes: dict[int, Any]) -> float:
        total, gain = weights @ self.constant, weights @ self.gain
        for k, each in sizes.items():
            added, earned = self._trees_bound(k, weights[self.positions.index(k)], each)
            total, gain = total + added, gain + earned
        return float(total + np.maximum.reduceat(gain, self.ends.first[:-1]).sum())

    def _rounded(self, weights: Any) -> Iterator[list[Any]]:
        """The step in the smallest whole numbers that keep its bound negative, if there is one."""
        sizes = {
            k: weight * self._sizes(k)
            for k, weight in zip(self.positions, weights, strict=True)
            if k in self.trees and weight > 0
        }
        depth = -self._value(weights, sizes)
        if not depth > 0:
            return
        # A function with a wide spread needs a finer weight. The transfers then end in zeros.
        unit = 10.0 ** int(math.log10(max(self.spread[weights > 0].max(), 2) / 2))
        scale = unit / depth / _REFINEMENT
        for _ in range(_ROUNDINGS):
            whole_weights = np.rint(scale * weights)
            whole_sizes = {k: unit * np.rint(scale / unit * each) for k, each in sizes.items()}
            if self._value(whole_weights, whole_sizes) < -0.01 * scale * depth:
                yield self._step(whole_weights, whole_sizes)
                return
            scale *= _REFINEMENT

    def _step(self, weights: Any, sizes: dict[int, Any]) -> list[Any]:
        price, weighted = 0, []
        for k, weight in zip(self.positions, map(int, weights), strict=True):
            if k == COST:
                price = weight
            elif k in sizes:
                model = self.arrays.models[self.case.required[k].model]
                weighted.append(
                    [k, weight, model.transfers(self.trees[k].leaves.link_id, sizes[k])]
                )
            elif weight:
                weighted.append([k, weight, []])
        return ["bound", price, weighted]
