"""A mixed-integer program with linear constraints and second-order cones, to be minimised."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from recopt.deadline import Deadline
from recopt.numerics import Floats
from recopt.tolerances import (
    NEGLIGIBLE_COEFFICIENT,
    SMALLEST_SOLVER_COEFFICIENT,
    SOLVER_BOUND_ERROR,
)

_OBJECTIVE_SIZE = 1e4  # the largest coefficient of a scaled objective


class ColumnType(Enum):
    REAL = auto()
    WHOLE = auto()
    IMPLIED = auto()  # whole in every solution anyway, so a solver need not branch on it


@dataclass(frozen=True)
class Linear:
    """A linear expression. `terms` maps the index of a column to its coefficient."""

    terms: dict[int, float] = field(default_factory=dict)
    constant: float = 0.0

    def __add__(self, other: Linear | float) -> Linear:
        return weighted([1.0, 1.0], [self, _as_linear(other)])

    def __sub__(self, other: Linear | float) -> Linear:
        return weighted([1.0, -1.0], [self, _as_linear(other)])

    def __mul__(self, factor: float) -> Linear:
        return weighted([factor], [self])

    def at(self, solution: Floats) -> float:
        """The expression's value, given a value for each column."""
        products = (weight * float(solution[column]) for column, weight in self.terms.items())
        return self.constant + sum(products)


ONE = Linear(constant=1.0)


def _as_linear(value: Linear | float) -> Linear:
    return value if isinstance(value, Linear) else Linear(constant=float(value))


def weighted(weights: Iterable[float], parts: Iterable[Linear]) -> Linear:
    """The weighted sum of some expressions."""
    terms: dict[int, float] = {}
    constant = 0.0
    for weight, part in zip(map(float, weights), parts, strict=True):
        if weight:
            constant += weight * part.constant
            for column, coefficient in part.terms.items():
                terms[column] = terms.get(column, 0.0) + weight * coefficient
    # Written with `not`, so that a NaN stays and fails in the solver.
    kept = {
        column: coefficient
        for column, coefficient in terms.items()
        if not abs(coefficient) < NEGLIGIBLE_COEFFICIENT
    }
    return Linear(kept, constant)


def total(parts: Iterable[Linear]) -> Linear:
    """The sum of some expressions."""
    parts = list(parts)
    return weighted([1.0] * len(parts), parts)


class Ranged(NamedTuple):
    """An expression, with bounds that hold wherever the binary columns are 0 or 1."""

    value: Linear
    least: float
    most: float

    def times(self, factor: float) -> Ranged:
        least, most = sorted((self.least * factor, self.most * factor))
        return Ranged(self.value * factor, least, most)


class LinearConstraint(NamedTuple):
    """``low <= sum(coefficient * column) <= high``."""

    terms: dict[int, float]
    low: float
    high: float


@dataclass
class Program:
    """Adding to a program after its `deadline` raises `OutOfTime`.

    Attributes
    ----------
    lower, upper, column_types
        By column. Every bound is finite.
    cones
        Each ``(length, entries)`` says that the column `length` is at least the Euclidean norm of
        the columns `entries`.
    is_contradictory
        Whether a constraint was required that can never hold.
    has_real_features
        Whether some real columns are more than bookkeeping, which makes CP-SAT a poor choice.
    has_trees
        Whether some tree can reach more than one leaf. Solvers have settings of their own for that.
    """

    lower: list[float] = field(default_factory=list)
    upper: list[float] = field(default_factory=list)
    column_types: list[ColumnType] = field(default_factory=list)
    constraints: list[LinearConstraint] = field(default_factory=list)
    cones: list[tuple[int, list[int]]] = field(default_factory=list)
    objective: Linear = field(default_factory=Linear)
    is_contradictory: bool = False
    has_real_features: bool = False
    has_trees: bool = False
    deadline: Deadline = field(default_factory=lambda: Deadline(np.inf))

    def add_column(
        self, low: float = 0.0, high: float = 1.0, kind: ColumnType = ColumnType.WHOLE
    ) -> Linear:
        """Add a column, by default a binary one, and return it as an expression."""
        self.deadline.left()
        self.lower.append(float(low))
        self.upper.append(float(high))
        self.column_types.append(kind)
        return Linear({len(self.column_types) - 1: 1.0})

    def require(self, expression: Linear, low: float = -np.inf, high: float = np.inf) -> None:
        """Require ``low <= expression <= high``."""
        self.deadline.left()
        low, high = low - expression.constant, high - expression.constant
        if low == np.inf or high == -np.inf:
            self.is_contradictory = True
        elif not expression.terms:
            if not low <= 0 <= high:
                self.is_contradictory = True
        elif low > -np.inf or high < np.inf:
            self.constraints.append(LinearConstraint(expression.terms, low, high))

    def require_if(self, switch: Linear, expression: Ranged, rhs: float) -> None:
        """Require ``expression >= rhs`` wherever `switch`, a whole number up to 1, is 1."""
        value, least, most = expression
        if most < rhs:
            self.require(switch, high=0)
        elif least < rhs and (switch.terms or switch.constant > 0):
            big_m = rhs - least if switch.terms else 0.0
            self.require(value - switch * big_m, low=rhs - big_m)

    def norm(self, parts: list[Linear], most: float) -> Linear:
        """A new expression that is at least the Euclidean norm of `parts`, and at most `most`."""
        ranges = [self.range_of(part) for part in parts]
        largest_norm = float(np.linalg.norm([max(-low, high) for low, high in ranges]))
        size = min(most, largest_norm) or 1.0  # the cone's own columns have unit size
        length = self.add_column(0, 1, ColumnType.REAL)
        entries: list[int] = []
        for part in parts:
            entry = self.add_column(-1, 1, ColumnType.REAL)
            self.require(part - entry * size, 0, 0)
            entries.extend(entry.terms)
        (length_column,) = length.terms
        self.cones.append((length_column, entries))
        return length * size

    def range_of(self, expression: Linear) -> tuple[float, float]:
        """The least and the most that an expression can be within the columns' bounds."""
        ends = [
            (coefficient * self.lower[column], coefficient * self.upper[column])
            for column, coefficient in expression.terms.items()
        ]
        return expression.constant + sum(map(min, ends)), expression.constant + sum(map(max, ends))

    def is_whole(self, expression: Linear) -> bool:
        """Whether all of an expression's columns take whole values."""
        return all(self.column_types[column] is not ColumnType.REAL for column in expression.terms)

    def scaled_constraints(self) -> Iterator[LinearConstraint]:
        """The constraints, each divided by its largest coefficient.

        A coefficient that is too small for a solver is dropped, and the sides are widened by all
        that it could have added.
        """
        for terms, low, high in self.constraints:
            size = max(map(abs, terms.values()))
            kept, dropped = {}, {}
            for column, coefficient in terms.items():
                if abs(coefficient) < SMALLEST_SOLVER_COEFFICIENT * size:
                    dropped[column] = coefficient
                else:
                    kept[column] = coefficient / size
            least, most = self.range_of(Linear(dropped)) if dropped else (0.0, 0.0)
            # Solvers refuse huge sides, and all sides out of the terms' reach mean the same.
            far = 1.0 + sum(max(-self.lower[column], self.upper[column]) for column in kept)
            low = _clip_if_finite((low - most) / size, far)
            high = _clip_if_finite((high - least) / size, far)
            yield LinearConstraint(kept, low, high)

    def scaled_objective(self) -> tuple[dict[int, float], float]:
        """The objective's terms, made large against solvers' tolerances, and the factor used."""
        terms = self.objective.terms
        factor = _OBJECTIVE_SIZE / max(map(abs, terms.values()), default=1.0)
        return {column: coefficient * factor for column, coefficient in terms.items()}, factor

    def unscaled_bound(self, bound: float, factor: float) -> float:
        """A bound on the objective, from a solver's bound on the scaled objective."""
        return (bound - SOLVER_BOUND_ERROR) / factor + self.objective.constant


def _clip_if_finite(side: float, limit: float) -> float:
    return side if abs(side) == np.inf else min(max(side, -limit), limit)
