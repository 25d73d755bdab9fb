"""The variants that `levers` tries by itself: looser cut-offs, and a knock-out less."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from recopt.audits.levers.strictness import allows_all_of
from recopt.data.sampling import subsample
from recopt.models.files.base import model_name
from recopt.problem.compiled_model import CompiledModel
from recopt.problem.cutoffs import PolicyCutoff, cutoffs_of, with_cutoffs
from recopt.problem.problem import Problem, with_policy
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts, AllOf, AnyOf
from recopt.spec.tiers import Tiers

_STEPS_OF_A_SOLE_CUTOFF = 5
_STEPS_OF_EACH_OF_SEVERAL = 3
_STEPS_A_DEVIATION = 4
_SCORED_ROWS = 500


class _ScoreLimit(NamedTuple):
    """One limit on a score, as all the cut-offs that state it, and its ever looser values."""

    copies: list[PolicyCutoff]
    values: list[float]


class Loosenings:
    """The looser forms of a problem's policy.

    Attributes
    ----------
    variants
        Each variant with a name that says what it changes. Two names may be the same.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        limits_by_score = _limits_by_score(problem)
        self._limits = [limit for limits in limits_by_score for limit in limits]
        self.variants = [
            (name, with_policy(problem, with_cutoffs(problem.policy, values)))
            for limits in limits_by_score
            for name, values in _moves(limits)
        ]
        self._droppable = []  # the knock-outs without which the action space stays as it is
        for knock_out in dict.fromkeys(_knock_outs(problem.policy)):
            rest = _without(problem.policy, knock_out)
            if rest is not None:
                variant = with_policy(problem, rest)
                self.variants.append((f"without {knock_out.title}", variant))
                if allows_all_of(variant, problem):
                    self._droppable.append(knock_out)

    def relaxations(self) -> list[Problem]:
        """The problem with all loosened at once, and then with all but one of the limits."""
        limits = self._limits
        count = len(limits) + len(self._droppable)
        found = [self._loosest(limits)] if count > 1 else []
        if count > 2:
            found += [self._loosest(limits[:k] + limits[k + 1 :]) for k in range(len(limits))]
        return [with_policy(self._problem, policy) for policy in found]

    def quick_relaxations(self) -> list[Problem]:
        """The loosest policy and the problem's own, without their choices among models' cut-offs.

        Such a choice, as among tiers, takes much of a search's time, and most proofs need none.
        """
        policies = dict.fromkeys([self._loosest(self._limits), self._problem.policy])
        cores = (_without_choices(policy) for policy in policies)
        return [with_policy(self._problem, core) for core in cores if core is not None]

    def _loosest(self, limits: list[_ScoreLimit]) -> Condition:
        policy = with_cutoffs(self._problem.policy, _at_step(limits, -1))
        for knock_out in self._droppable:
            rest = _without(policy, knock_out)
            if rest is not None:
                policy = rest
        return policy


def _without_choices(policy: Condition) -> Condition | None:
    """`policy` without the choices that involve a model; None if none goes or no model stays."""
    parts = list(policy.conjuncts())
    kept = [part for part in parts if isinstance(part, Accepts) or not _asks_a_model(part)]
    if len(kept) == len(parts) or not any(map(_asks_a_model, kept)):
        return None
    return AllOf(*kept)


def _asks_a_model(condition: Condition) -> bool:
    return any(isinstance(leaf, Accepts) for leaf in condition.leaves())


def _moves(limits: list[_ScoreLimit]) -> Iterator[tuple[str, dict[PolicyCutoff, float]]]:
    """Each step of each limit on one score, and then of all those limits together."""
    for limit in limits:
        first = limit.copies[0]
        move = f"cut-off {first.value:.10g} to" if _decides(first) else "probability at least"
        for step, value in enumerate(limit.values):
            yield f"{_name(limit.copies)} {move} {value:.10g}", _at_step([limit], step)
    # One limit often stands behind another, so that only moving both lets anyone in.
    if len(limits) > 1:
        names = {_name(limit.copies) for limit in limits}
        name = names.pop() if len(names) == 1 else model_name(limits[0].copies[0].accepts.model)
        for step in range(len(limits[0].values)):
            listed = ", ".join(f"{limit.values[step]:.10g}" for limit in limits)
            yield f"{name} cut-offs to {listed}", _at_step(limits, step)


def _at_step(limits: list[_ScoreLimit], step: int) -> dict[PolicyCutoff, float]:
    return {copy: limit.values[step] for limit in limits for copy in limit.copies}


def _limits_by_score(problem: Problem) -> list[list[_ScoreLimit]]:
    by_score = _copies_by_score(problem)
    is_sole = sum(map(len, by_score)) == 1
    steps = _STEPS_OF_A_SOLE_CUTOFF if is_sole else _STEPS_OF_EACH_OF_SEVERAL
    found = []
    for stated in by_score:
        spread = _spread_of_scores(problem, stated[0][0].model)
        limits = (
            _ScoreLimit(copies, _looser_values(copies[0], spread, steps)) for copies in stated
        )
        found.append([limit for limit in limits if limit.values])
    return found


def _copies_by_score(problem: Problem) -> list[list[list[PolicyCutoff]]]:
    """For each score, its distinct limits; each as the cut-offs that state it, under any name."""
    found: dict[object, dict[object, list[PolicyCutoff]]] = {}
    for cutoff in cutoffs_of(problem.compiled):
        score = id(cutoff.accepts.model), tuple(cutoff.model.scorer.indices)
        limit = cutoff.value, cutoff.looser
        found.setdefault(score, {}).setdefault(limit, []).append(cutoff)
    return [list(limits.values()) for limits in found.values()]


def _spread_of_scores(problem: Problem, model: CompiledModel) -> float:
    """The standard deviation among reference rows, so that the steps are the same for any X."""
    space = problem.compiled.space
    sample = space.schema.decode(subsample(space.data, _SCORED_ROWS))
    scores = model.scorer.predict(sample, on_error="record").score
    scores = scores[np.isfinite(scores)]
    return float(scores.std()) if len(scores) else 0.0


def _looser_values(cutoff: PolicyCutoff, spread: float, steps: int) -> list[float]:
    """The next multiples of a round step. A probability stops short of accepting everyone."""
    start = cutoff.value
    if cutoff.model.scorer.is_multiclass_label and not cutoff.negated:
        start = 1 / len(cutoff.model.scorer.model.classes)  # a predicted class has at least that
    if spread == 0:  # all scores are the same, so only the cut-off tells their scale
        spread = abs(start) if start != 0 else 1.0
    width = spread / _STEPS_A_DEVIATION
    if cutoff.is_probability:
        room = 1 - start if cutoff.looser > 0 else start
        width = min(width, room / (steps + 1))
    if width <= 0:
        return []
    # Decimals keep 0.1 + 0.2 from becoming 0.30000000000000004.
    step = _round_number_below(width) * int(cutoff.looser)
    last_passed = math.floor(Decimal(repr(float(start))) / step)
    # Adding 0.0 turns -0.0 into 0.0.
    return [float((last_passed + k) * step) + 0.0 for k in range(1, steps + 1)]


def _round_number_below(width: float) -> Decimal:
    """The largest of 1, 2, 5, 10, 20 ... and 0.5, 0.2, 0.1 ... that is at most `width`."""
    exact = Decimal(f"{width:.6g}")
    candidates = (Decimal(digit).scaleb(exact.adjusted()) for digit in (5, 2, 1))
    return next(each for each in candidates if each <= exact)


def _decides(cutoff: PolicyCutoff) -> bool:
    """Whether its value is where acceptance begins today. Some labels have no such probability."""
    scorer = cutoff.model.scorer
    return not scorer.is_multiclass_label and scorer.scale != "decision"


def _name(copies: Sequence[PolicyCutoff]) -> str:
    labels = (each.accepts.label for each in copies if each.accepts.label)
    return next(labels, model_name(copies[0].accepts.model))


def _knock_outs(condition: Condition) -> Iterator[Condition]:
    """The parts of an `AllOf` that ask no model. A tier's own terms are none."""
    if isinstance(condition, Tiers) or not isinstance(condition, AllOf | AnyOf):
        return
    for part in condition.parts:
        is_mere_list = isinstance(part, AllOf) and part.label is None
        if _asks_a_model(part) or is_mere_list:
            yield from _knock_outs(part)
        elif isinstance(condition, AllOf) and not isinstance(part, Tiers):
            yield part


def _without(condition: Condition, knock_out: Condition) -> Condition | None:
    """`condition` where `knock_out` is not asked; None if it then always holds."""
    if isinstance(condition, Tiers) or not isinstance(condition, AllOf | AnyOf):
        return condition
    parts = [
        None if isinstance(condition, AllOf) and part == knock_out else _without(part, knock_out)
        for part in condition.parts
    ]
    left = [part for part in parts if part is not None]
    if not left or (isinstance(condition, AnyOf) and len(left) < len(parts)):
        return None
    return type(condition)(*left).named_like(condition)
