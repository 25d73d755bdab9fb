"""Terms: what one variable adds to a constraint's activity."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from recopt.models.structures.cells import Cells
from recopt.models.structures.network import Network
from recopt.numerics import Floats, differs
from recopt.space.domains import Domain


class Shape(IntEnum):
    """How a term runs within one cell of its variable, on one side of the old value."""

    FLAT = 0
    STRAIGHT = 1
    CURVED = 2  # a sum of monotone parts


@dataclass(frozen=True, eq=False)
class UnivariateTerm(ABC):
    """A function of one variable's new value, which may also depend on the old row."""

    variable: int

    @property
    def shape(self) -> Shape:
        return Shape.FLAT

    @property
    def edges(self) -> Floats:
        """The values at which its cells begin."""
        return np.empty(0)

    @property
    def is_same_for_all(self) -> bool:
        """Whether a curved term is the same for every row, and so cheap to enclose finely."""
        return False

    def is_flat_on(self, domain: Domain) -> bool:
        return self.shape is Shape.FLAT or not domain.feature.is_numeric

    @abstractmethod
    def activity(self, old: Floats, values: Floats) -> Floats:
        """The term at each of `values`, rows by candidates. `old` is rows by variables."""

    def parts(self, old: Floats, values: Floats) -> Floats:
        """The activity split into monotone parts that add up to it: rows by values by parts."""
        return self.activity(old, values)[..., None]


@dataclass(frozen=True, eq=False)
class Scaled(UnivariateTerm):
    """A term that is `factor` times something, and so is negated by negating `factor`."""

    factor: float


@dataclass(frozen=True, eq=False)
class Change(Scaled):
    """`factor` times the change in the value, or in `by_level` at it. Missing counts as 0."""

    by_level: Floats | None = None

    @property
    def shape(self) -> Shape:
        return Shape.STRAIGHT

    def activity(self, old: Floats, values: Floats) -> Floats:
        before, after = np.nan_to_num(old[:, self.variable, None]), np.nan_to_num(values)
        if self.by_level is not None:
            before = self.by_level[before.astype(np.int64)]
            after = self.by_level[after.astype(np.int64)]
        return self.factor * (after - before)


@dataclass(frozen=True, eq=False)
class Moved(Scaled):
    """`factor` wherever the value is not the old one."""

    @property
    def shape(self) -> Shape:
        return Shape.STRAIGHT  # the old value must be a piece by itself

    def activity(self, old: Floats, values: Floats) -> Floats:
        return np.where(differs(old[:, self.variable, None], values), self.factor, 0.0)


@dataclass(frozen=True, eq=False)
class Steps(UnivariateTerm):
    """One of `heights` for each of `cells`, whatever the row."""

    cells: Cells
    heights: Floats

    @property
    def edges(self) -> Floats:
        return self.cells.starts

    def activity(self, old: Floats, values: Floats) -> Floats:
        return self.heights[self.cells.locate(values)]


@dataclass(frozen=True, eq=False)
class Contribution(UnivariateTerm):
    """`sign` times the change in what one feature adds to a linear model's raw score."""

    network: Network
    sign: float

    @property
    def shape(self) -> Shape:
        inputs = self.network.inputs[self.variable]
        if inputs.curved.any():
            return Shape.CURVED
        return Shape.STRAIGHT if inputs.slope.any() else Shape.FLAT

    def activity(self, old: Floats, values: Floats) -> Floats:
        both = np.column_stack([old[:, self.variable], values])
        added = self.network.contribution(self.variable, both.ravel()).reshape(both.shape)
        return self.sign * (added[:, 1:] - added[:, :1])

    def parts(self, old: Floats, values: Floats) -> Floats:
        both = np.column_stack([old[:, self.variable], values])
        columns = self.network.inputs[self.variable](both.ravel()).reshape(*both.shape, -1)
        changes = columns[:, 1:] - columns[:, :1]
        return self.sign * changes * self.network.weights(self.variable)[:, 0]
