"""The search as a tool for proofs about regions: one question at a time, against one deadline.

`row_oracle` looks for an action of one row, with slack if it can. `BoxOracle` looks for a point of
a box at which a decision holds; no row stands behind that question.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recopt.backends.base import BackendResult
from recopt.backends.coverage import are_covered
from recopt.backends.search.boxes import BoxChecker, BoxRelaxer, ends_of
from recopt.backends.search.checkers import ActionChecker, Checker
from recopt.backends.search.kernels.common import Array
from recopt.backends.search.loop import SearchRequest, SearchRun
from recopt.backends.search.pack_trees import DecisionArrays, arrays_of
from recopt.backends.search.refine import SearchRefinements
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.search.relaxers import Relaxer, RowRelaxer
from recopt.backends.threads import ThreadPool
from recopt.deadline import Deadline
from recopt.ir.constraints import Constraint
from recopt.ir.terms import Shape
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem
from recopt.problem.verifier import Owner, Verifier
from recopt.space.costs import CompiledCost, CostTerm
from recopt.space.curves import Slopes
from recopt.space.space import Space
from recopt.space.values import Box
from recopt.spec.costs import L0
from recopt.tolerances import LEAST_PLAN_SLACK, SMALL_PLAN_SLACKS

# Shares of the span of a model's scores. Bisection finds the highest that can be had.
_SLACKS = np.array([LEAST_PLAN_SLACK, *SMALL_PLAN_SLACKS, *np.geomspace(0.01, 2, 25)])
_SECONDS_A_SLACK = 0.002
_SECONDS_A_SLACK_IF_SLOPED = 0.052  # it may then take several rounds to find a point


@dataclass(frozen=True)
class ProofContext:
    """What the questions of one proof share."""

    problem: Problem
    compiled: Compiled
    budget: float | None
    pool: ThreadPool
    deadline: Deadline

    @property
    def seconds_left(self) -> float:
        return self.deadline.remaining


def free_space(compiled: Compiled, cost: CompiledCost | None = None) -> Space:
    """The problem's features under no rule but the formulas, and by default at no cost."""
    space = compiled.space

    def build() -> Space:
        free = Space(space.schema, space.data, space.seen, (), L0(), space.compared)
        free.cost = CompiledCost((CostTerm("sum", {}),), (Slopes(),) * len(space.schema))
        free.fillable = frozenset(range(len(space.schema)))
        return free

    free = copy.copy(compiled.cached("free space", build))
    if cost is not None:
        free.cost = cost
    return free


class FeasibilityOracle:
    """Asks again and again whether one row's decision has a solution, keeping what it learns.

    Any point that it finds is only a hint. Only `is_impossible` is a proof.

    Attributes
    ----------
    last_tried
        The search's latest candidate, even if the models disagreed with it.
    """

    def __init__(
        self, context: ProofContext, relaxer: Relaxer, checker: Checker, cost_cutoff: float
    ) -> None:
        self.context = context
        self.last_tried: Floats | None = None
        self._relaxer = _SlackRelaxer(relaxer)
        self._checker = checker
        self._cost_cutoff = cost_cutoff
        self._refinements = SearchRefinements()
        self._bound = 0.0

    def attempt(self, slack: float = 0.0, seconds: float = np.inf) -> Floats | None:
        """A point at which each model passes by the share `slack` of its span, if one is found."""
        request = SearchRequest(
            compiled=self.context.compiled,
            rows=self._checker.verifier.rows,
            margin=0.0,
            cost_cutoff=self._cost_cutoff,
            time_limit=min(seconds, self.context.seconds_left),
            first_witness=True,
            pool=self.context.pool,
            seconds_before=np.zeros(1),
            tightens_when_late=False,
        )
        self._relaxer.slack = slack
        result = BackendResult.blank(request.rows)
        run = SearchRun(request, self._relaxer, self._checker, result, self._refinements)
        run.solve(np.arange(1))
        self._bound = result.bound[0]
        if run.last_tried is not None:
            self.last_tried = run.last_tried
        return result.points[0] if result.found[0] else None

    @property
    def is_impossible(self) -> bool:
        """Whether the last attempt proved that there is no such point."""
        return bool(np.isinf(self._bound))

    def max_slack_point(self) -> Floats | None:
        """The point with the most slack that short attempts find."""
        variables = self._relaxer.arrays.decision.variables
        is_flat = all(variable.shape is Shape.FLAT for variable in variables)
        seconds = _SECONDS_A_SLACK if is_flat else _SECONDS_A_SLACK_IF_SLOPED
        best = None
        low, high = 0, len(_SLACKS)
        while low < high and self.context.seconds_left > 0:
            middle = (low + high) // 2
            point = self.attempt(_SLACKS[middle], seconds)
            if point is None:
                high = middle
            else:
                best = point
                low = middle + 1
        return best


def row_oracle(context: ProofContext, row: Floats, cost_cutoff: float) -> FeasibilityOracle:
    """The oracle for the actions of one applicant."""
    arrays = arrays_of(context.compiled)
    relaxer = RowRelaxer.for_rows_like(row, arrays, cost_cutoff, first_witness=True)
    verifier = _DecodingVerifier(context.compiled, row)
    checker = ActionChecker(verifier, arrays.decision, cost_cutoff)
    return FeasibilityOracle(context, relaxer, checker, cost_cutoff)


class BoxOracle(FeasibilityOracle):
    """The oracle for the points of a box, under a decision in a `free_space`.

    Parameters
    ----------
    anchor
        A point of the box, from which the decision's terms count changes.
    cuts
        By feature. The cost's curves must be 0 at the anchor, and rise away from it between these.
    wants_refusal
        Whether the decision says "refused", and not "accepted". The models are asked that question
        where their readings are in doubt.
    """

    def __init__(
        self,
        context: ProofContext,
        arrays: DecisionArrays,
        box: Box,
        anchor: Floats,
        *,
        cost_cutoff: float = np.inf,
        cuts: Mapping[int, Floats] | None = None,
        wants_refusal: bool = False,
    ) -> None:
        relaxer = BoxRelaxer(arrays, box, anchor, cost_cutoff, cuts or {})
        checker = BoxChecker(_DecodingVerifier(context.compiled, anchor), wants_refusal)
        super().__init__(context, relaxer, checker, cost_cutoff)
        self.box = relaxer.box
        self.anchor = anchor

    @property
    def is_impossible(self) -> bool:
        """A proof also needs the models' allowances for rounding to hold throughout the box."""
        if not super().is_impossible:
            return False
        low, high = ends_of([values.free or values for values in self.box])
        return bool(are_covered(self.context.compiled, self.anchor[None], low, high)[0])


class _DecodingVerifier(Verifier):
    """For one row that is in no table of the user's: the models are shown decoded points."""

    def __init__(self, compiled: Compiled, row: Floats) -> None:
        super().__init__(compiled, pd.DataFrame(), row[None])  # only `shown` reads the table

    def shown(self, owner: Owner, new: Floats) -> pd.DataFrame:
        return self.compiled.space.schema.decode(new)


class _SlackRelaxer:
    """Wraps the relaxer of one row, and raises each right-hand side by `slack` of its span.

    Attempts differ only in that, so the relaxation is built again only after new cuts.
    """

    def __init__(self, inner: Relaxer) -> None:
        self.arrays = inner.arrays
        self.domains = inner.domains
        self.slack = 0.0
        self._inner = inner
        self._cut_count = 0
        self._relaxation: Relaxation | None = None
        self._stated_rhs: Array = None

    def count_pieces(self) -> int:
        return self._inner.count_pieces()

    def relax(
        self, old: Floats, cost_cutoffs: Floats, own_cuts: Mapping[int, Floats]
    ) -> Relaxation:
        cut_count = sum(cuts.size for cuts in own_cuts.values())
        if self._relaxation is None or cut_count != self._cut_count:
            self._relaxation = self._inner.relax(old, cost_cutoffs, own_cuts)
            self._stated_rhs = self._relaxation.rhs.copy()
            self._cut_count = cut_count
        raised_by = np.minimum(self.slack, self._most_slacks) * self.arrays.spans
        for name in ("reject_below", "accept_from", "nominal"):
            self._relaxation.rhs[name] = self._stated_rhs[name] + raised_by
        return self._relaxation

    @cached_property
    def _most_slacks(self) -> list[float]:
        return [self._most_slack(constraint) for constraint in self.arrays.constraints]

    def _most_slack(self, constraint: Constraint) -> float:
        """A model takes any slack. An exact comparison of real numbers needs only a little."""
        if constraint.threshold is not None or constraint.members:
            return np.inf
        reads_real = any(not self.domains[term.variable].is_discrete for term in constraint.terms)
        return LEAST_PLAN_SLACK if constraint.ask is not None and reads_real else 0.0
