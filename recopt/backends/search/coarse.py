"""Where any action will do, local search on a sample of the cells finds one for most rows.

A deep forest cuts a real feature into tens of thousands of cells, and pricing them all for each row
takes longer than the search.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recopt.backends.search.loop import SearchRun
from recopt.backends.search.relaxation import Relaxation
from recopt.ir.terms import Shape
from recopt.numerics import Bools, Floats, Ints
from recopt.space.reach import reach

_MOST_CELLS = 64
_LEAST_SAVING = 4


class CoarseHeuristic(SearchRun):
    """It finds actions, and leaves the bounds alone."""

    @property
    def is_worthwhile(self) -> bool:
        return super().count_pieces() > _LEAST_SAVING * self.count_pieces()

    def count_pieces(self) -> int:
        flat = (
            len(variable.cells)
            for variable in self.decision.variables
            if variable.shape is Shape.FLAT
        )
        return super().count_pieces() - sum(max(cells - _MOST_CELLS, 0) for cells in flat)

    def _lay_out(
        self, old: Floats, cost_cutoffs: Floats, own_cuts: Mapping[int, Floats]
    ) -> Relaxation:
        ends = self.decision.auxiliary.extended(old, *reach(self.space, old, cost_cutoffs))
        return Relaxation(self.arrays, self.domains, ends, self.cuts, own_cuts, _MOST_CELLS)

    def _round(self, rows: Ints, number: int) -> Bools:
        relaxation, kernel_input = (
            self._relaxation(rows),
            self._kernel_input(rows, np.arange(len(rows))),
        )
        output = self._ask(relaxation, rows, replace(kernel_input, seconds=np.zeros(len(rows))))
        self._keep_sure(relaxation, rows, output)
        self.task.pool.advance(int(self.result.found[rows].sum()))
        return np.zeros(len(rows), dtype=bool)
