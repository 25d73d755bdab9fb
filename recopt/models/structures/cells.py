"""A feature's values, cut into the intervals on which a model treats them alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recopt.numerics import Bools, Floats, Ints, below


@dataclass(frozen=True)
class Cells:
    """Consecutive intervals that cover a feature, and after them one cell for a missing value.

    Attributes
    ----------
    starts
        The first value of each interval, rising from minus infinity.
    samples
        A value in each cell. It is one longer than `starts`, and ends with NaN.
    forbidden
        By cell, whether the model raises an error on its values.
    """

    starts: Floats
    samples: Floats
    forbidden: Bools

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def ends(self) -> Floats:
        """The last value of each interval."""
        return np.append(below(self.starts[1:]), np.inf)

    def locate(self, values: Any) -> Ints:
        """The number of the cell that each value lies in."""
        found = np.searchsorted(self.starts, values, side="right") - 1
        return np.where(np.isnan(values), len(self.starts), found)


def merged_cells(read: Sequence[Cells], edges: Iterable[Floats] = ()) -> Cells:
    """One feature, cut wherever one of `read` is and at `edges`. What any forbids is forbidden."""
    starts = np.unique(np.concatenate([[-np.inf], *edges, *(cells.starts for cells in read)]))
    samples = np.append(starts, np.nan)
    forbidden = np.zeros(len(samples), dtype=bool)
    for cells in read:
        forbidden |= cells.forbidden[cells.locate(samples)]
    return Cells(starts, samples, forbidden)
