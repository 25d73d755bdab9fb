"""Variables: the features, and after them the auxiliary variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recopt.ir.terms import Shape, UnivariateTerm
from recopt.models.structures.cells import Cells, merged_cells
from recopt.numerics import Floats, below
from recopt.space.domains import Domain


@dataclass(frozen=True)
class Variable:
    """On each of `cells`, every tree is constant and no term is more bent than `shape`.

    A cell is forbidden if any model raises on it. A derived variable has no action of its own.
    """

    domain: Domain
    cells: Cells
    shape: Shape
    is_derived: bool

    @cached_property
    def intervals(self) -> Floats:
        """Two rows: each cell's least value, and its greatest. The cell for "missing" is empty."""
        ends = below(np.append(self.cells.starts[1:], np.inf))
        return np.array([np.append(self.cells.starts, np.inf), np.append(ends, -np.inf)])


def make_variable(
    domain: Domain, read: Sequence[Cells], terms: Sequence[UnivariateTerm], is_derived: bool
) -> Variable:
    """A variable that is cut wherever a model or one of its `terms` has an edge.

    `read` has the variable's cells under each model.
    """
    feature = domain.feature
    edges = [term.edges for term in terms]
    shape = max((term.shape for term in terms), default=Shape.FLAT)
    if terms and not feature.is_numeric:
        # With a cell for each level, every term is constant on each cell.
        shape = Shape.FLAT
        edges = [np.arange(1.0, len(feature.levels))]
    elif is_derived:
        shape = max(shape, Shape.STRAIGHT)
    return Variable(domain, merged_cells(read, edges), shape, is_derived)
