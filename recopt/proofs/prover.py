"""Find the steps of a proof, by a depth-first branch and bound over the checker's own cases.

Every step is given to the checker as it is written, so a proof that is returned has been checked.
"""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from recopt.deadline import Deadline
from recopt.proofs import branching, check
from recopt.proofs.leaves import compile_kernels
from recopt.proofs.narrowing import ComparisonCache, narrowing_by_cost
from recopt.proofs.pieces import CasePieces
from recopt.proofs.relaxation import CaseRelaxation, RowArrays, TreeTransfers

_DEEPEST = 2000  # splits within splits. Only the halving of real ranges goes on so long.
_TOO_CLOSE = "the bound is too close to a tie for a proof to be found"


class NoProof(Exception):
    """No proof was found. `point` is one within the limit that the statement does not rule out."""

    def __init__(self, reason: str, point: list[float] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.point = reason, point


@dataclass
class _OpenCase:
    """A case, with what was worked out for the last case around it that had a relaxation."""

    case: check.Case
    depth: int = 0
    divided: frozenset[int] = frozenset()  # the disjunctions whose cases were taken
    pieces: CasePieces | None = None
    trees: dict[int, TreeTransfers] = field(default_factory=dict)


def find_proof(row: check.Row, limit: Fraction | None, deadline: Deadline) -> list[Any]:
    """Steps that show that no allowed, accepted point costs `limit` or less.

    With None, they show that there is no such point at all. Compiling is not counted against the
    deadline.
    """
    seconds = deadline.remaining
    compile_kernels()
    row.limit = math.inf if limit is None else math.ceil(limit * check.SCALE)
    return _ProofWriter(row).write(Deadline(seconds))


class _ProofWriter:
    def __init__(self, row: check.Row) -> None:
        self._row, self._whole = row, row.whole_case()
        self._comparisons = ComparisonCache()

    @cached_property
    def _arrays(self) -> RowArrays:
        return RowArrays(self._whole, self._comparisons)

    def write(self, deadline: Deadline) -> list[Any]:
        steps: list[Any] = []
        pending = [_OpenCase(self._whole)]
        while pending:
            node = pending.pop()
            if deadline.has_passed:
                raise NoProof("the time for the proof ran out")
            is_too_deep = len(pending) + len(node.case.required) >= check.MOST_OPEN_CASES
            if is_too_deep or len(steps) == check.MOST_STEPS:
                raise NoProof("the proof would be larger than the checker takes")
            if node.depth > _DEEPEST:
                raise NoProof(_TOO_CLOSE)
            step = self._plain_step(node) or self._step_from_relaxation(node)
            steps.append(step)
            if step[0] == "cases":
                node.divided |= {step[1]}
            if step[0] != "bound":  # a bound was checked when it was chosen
                for part in reversed(check.apply_step(node.case, step)):
                    pending.append(replace(node, case=part, depth=node.depth + 1))
        return steps

    def _plain_step(self, node: _OpenCase) -> list[Any] | None:
        """A step that refutes the case, or all of its parts but one, without a bound."""
        case = node.case
        if not case.may_afford({}):
            return ["cost"]
        comparisons = []
        for k, condition in enumerate(case.required):
            if isinstance(condition, check.Less):
                comparisons.append(self._comparisons.within(condition, case))
                if not comparisons[-1].may_hold:
                    return ["false", k]
            elif k not in node.divided and not condition.may_hold(case.box):
                return ["false", k]
        for k, choice in _disjunctions(node):
            if sum(part.may_hold(case.box) for part in choice.parts) == 1:
                return ["cases", k]
        for comparison in comparisons:
            if comparison.narrowing is not None:
                return list(comparison.narrowing)
        if node.pieces is None:  # later cases are narrowed only where their relaxation asks for it
            return narrowing_by_cost(case, self._arrays.pieces.sloped)
        return None

    def _step_from_relaxation(self, node: _OpenCase) -> list[Any]:
        """A bound if one is negative, and otherwise a division of the case."""
        case = node.case
        node.pieces = (node.pieces or self._arrays.pieces).inside(case)
        if lacking := node.pieces.lacking():
            return branching.halving(lacking[0], *case.box[lacking[0]])
        relaxation = CaseRelaxation(self._arrays, case, node.pieces, node.trees)
        for step in relaxation.bound_steps():
            try:
                check.apply_step(case, step)
            except check.Failure:
                continue
            return step
        node.trees = relaxation.trees
        return self._division(node, relaxation)

    def _division(self, node: _OpenCase, relaxation: CaseRelaxation) -> list[Any]:
        if step := narrowing_by_cost(node.case, branching.moved_beyond_limit(relaxation)):
            return step
        point = branching.relaxed_point(relaxation)
        box = check.box_of(point)
        for k, choice in _disjunctions(node):
            if not branching.admits(choice, box):
                return ["cases", k]
        # A gap that no tree has a part in would come back in every part that the trees make.
        in_trees = branching.in_undecided_trees(relaxation)
        step = (
            branching.split_of_uncounted_maximum(relaxation)
            or branching.split_of_main_mixture(relaxation)
            or branching.split_of_mixture(relaxation, ~in_trees)
            or branching.split_of_conflict(relaxation)
            or branching.split_of_mixture(relaxation, np.ones_like(in_trees))
        )
        if step is not None:
            return step
        for candidate in (point, self._with_followers(point)):
            if self._is_counterexample(candidate):
                raise NoProof("a point within the limit is not ruled out", candidate)
        step = branching.split_of_fault(relaxation, point)
        if step is None:
            raise NoProof(_TOO_CLOSE)
        return step

    def _with_followers(self, point: list[float]) -> list[float]:
        """With derived values and own actions computed: a relaxation misses their last digits."""
        row, statement, point = self._row, self._row.statement, list(point)
        for i, feature in enumerate(statement.features):
            if "formula" in feature and not row.domains[i].is_stuck:
                formula = statement.expression(feature["formula"], row.old, set())
                point[i] = check.span(formula, check.box_of(point))[0]
        for i, (unexplained, tolerance) in enumerate(row.unexplained, len(statement.features)):
            own = check.span(unexplained, check.box_of(point))[0]
            point[i] = own if abs(own) > tolerance else 0.0
        return point

    def _is_counterexample(self, point: list[float]) -> bool:
        box = check.box_of(point)
        if not self._whole.may_afford(dict(enumerate(box))):
            return False
        return all(branching.admits(condition, box) for condition in self._whole.required)


def _disjunctions(node: _OpenCase) -> list[tuple[int, check.AnyOf]]:
    """The required ones whose cases have not been taken, with their positions."""
    return [
        (k, condition)
        for k, condition in enumerate(node.case.required)
        if isinstance(condition, check.AnyOf) and k not in node.divided
    ]
