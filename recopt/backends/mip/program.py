"""A mixed-integer program with linear constraints and second-order cones, to be minimised."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from recopt.backends.mip.deadline import Deadline
from recopt.numerics import Floats

_SMALLEST_COEFFICIENT = 2e-9  # solvers silently drop entries below about 1e-9
_OBJECTIVE_SIZE = 1e4
_NEGLIGIBLE = 1e-200  # a step to the neighbour of 0 gives less, and scaling that up overflows


class Sort(Enum):
    REAL = auto()
    WHOLE = auto()
    IMPLIED = auto()  # whole in every solution anyway, so a solver need not branch on it


@dataclass(frozen=True)
class Linear:
    """A constant plus a coefficient for each of some variables, by number."""

    terms: dict[int, float] = field(default_factory=dict)
    constant: float = 0.0

    def __add__(self, other: Linear | float) -> Linear:
        return weighted([1.0, 1.0], [self, _linear(other)])

    def __sub__(self, other: Linear | float) -> Linear:
        return weighted([1.0, -1.0], [self, _linear(other)])

    def __mul__(self, factor: float) -> Linear:
        return weighted([factor], [self])

    def at(self, values: Floats) -> float:
        return self.constant + sum(c * float(values[v]) for v, c in self.terms.items())


ONE = Linear(constant=1.0)


def _linear(value: Linear | float) -> Linear:
    return value if isinstance(value, Linear) else Linear(constant=float(value))


def weighted(weights: Iterable[float], parts: Iterable[Linear]) -> Linear:
    terms: dict[int, float] = {}
    constant = 0.0
    for weight, part in zip(map(float, weights), parts, strict=True):
        if weight:
            constant += weight * part.constant
            for variable, coefficient in part.terms.items():
                terms[variable] = terms.get(variable, 0.0) + weight * coefficient
    # Written with `not`, so that a NaN stays and fails in the solver.
    return Linear({v: c for v, c in terms.items() if not abs(c) < _NEGLIGIBLE}, constant)


def total(parts: Iterable[Linear]) -> Linear:
    parts = list(parts)
    return weighted([1.0] * len(parts), parts)


class Ranged(NamedTuple):
    """An expression, and the ends that it keeps to wherever the binaries are whole."""

    value: Linear
    least: float
    most: float

    def times(self, factor: float) -> Ranged:
        return Ranged(self.value * factor, *sorted((self.least * factor, self.most * factor)))


class LinearConstraint(NamedTuple):
    terms: dict[int, float]
    low: float
    high: float


@dataclass
class Program:
    """Every variable has finite bounds. A cone ``(t, parts)`` says that t >= the norm of parts.

    Adding to it after its `deadline` raises `OutOfTime`.
    """

    lower: list[float] = field(default_factory=list)
    upper: list[float] = field(default_factory=list)
    sorts: list[Sort] = field(default_factory=list)
    constraints: list[LinearConstraint] = field(default_factory=list)
    cones: list[tuple[int, list[int]]] = field(default_factory=list)
    objective: Linear = field(default_factory=Linear)
    is_contradictory: bool = False
    has_real_features: bool = False
    deadline: Deadline = field(default_factory=lambda: Deadline(np.inf))

    def variable(self, low: float = 0.0, high: float = 1.0, sort: Sort = Sort.WHOLE) -> Linear:
        """A new variable; by default a binary."""
        self.deadline.left()
        self.lower.append(float(low))
        self.upper.append(float(high))
        self.sorts.append(sort)
        return Linear({len(self.sorts) - 1: 1.0})

    def require(self, expression: Linear, low: float = -np.inf, high: float = np.inf) -> None:
        self.deadline.left()
        low, high = low - expression.constant, high - expression.constant
        if low == np.inf or high == -np.inf or (not expression.terms and not low <= 0 <= high):
            self.is_contradictory = True
        elif expression.terms and (low > -np.inf or high < np.inf):
            self.constraints.append(LinearConstraint(expression.terms, low, high))

    def require_if(self, switch: Linear, expression: Ranged, need: float) -> None:
        """``expression >= need`` wherever `switch`, a whole number up to 1, is 1."""
        value, least, most = expression
        if most < need:
            self.require(switch, high=0)
        elif least < need and (switch.terms or switch.constant > 0):
            short = need - least if switch.terms else 0.0
            self.require(value - switch * short, low=need - short)

    def norm(self, parts: list[Linear], most: float) -> Linear:
        """A variable that is at least the Euclidean norm of `parts`, and at most `most`."""
        ranges = [self.range_of(part) for part in parts]
        size = min(most, float(np.linalg.norm([max(-low, high) for low, high in ranges]))) or 1.0
        length = self.variable(0, 1, Sort.REAL)
        entries: list[int] = []
        for part in parts:
            entry = self.variable(-1, 1, Sort.REAL)
            self.require(part - entry * size, 0, 0)
            entries += entry.terms
        self.cones.append((next(iter(length.terms)), entries))
        return length * size

    def range_of(self, expression: Linear) -> tuple[float, float]:
        ends = [(c * self.lower[v], c * self.upper[v]) for v, c in expression.terms.items()]
        return expression.constant + sum(map(min, ends)), expression.constant + sum(map(max, ends))

    def is_whole(self, expression: Linear) -> bool:
        return all(self.sorts[variable] is not Sort.REAL for variable in expression.terms)

    def scaled_constraints(self) -> Iterator[LinearConstraint]:
        """The constraints at unit size. Entries too small for a solver widen the sides instead."""
        for terms, low, high in self.constraints:
            size = max(map(abs, terms.values()))
            small = {v: c for v, c in terms.items() if abs(c) < _SMALLEST_COEFFICIENT * size}
            least, most = self.range_of(Linear(small)) if small else (0.0, 0.0)
            kept = {v: c / size for v, c in terms.items() if v not in small}
            # Solvers refuse huge sides, and all sides out of the terms' reach mean the same.
            far = 1.0 + sum(max(-self.lower[v], self.upper[v]) for v in kept)
            sides = ((low - most) / size, (high - least) / size)
            low, high = (s if abs(s) == np.inf else min(max(s, -far), far) for s in sides)
            yield LinearConstraint(kept, low, high)

    def scaled_objective(self) -> tuple[dict[int, float], float]:
        """The objective's terms, made large against solvers' tolerances, and the factor used."""
        factor = _OBJECTIVE_SIZE / max(map(abs, self.objective.terms.values()), default=1.0)
        return {v: c * factor for v, c in self.objective.terms.items()}, factor

    def unscaled_bound(self, bound: float, factor: float) -> float:
        """A solver's bound on the scaled objective, less what its tolerances may hide."""
        return (bound - 1e-6) / factor + self.objective.constant
