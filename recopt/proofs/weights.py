"""Weigh separable functions so that their sum is least at its maximum, by a linear program."""

from typing import Any

import numpy as np

from recopt.proofs.kernels import SeparableFunctions
from recopt.tolerances import PROOF_PROGRAM_ENTRY, PROOF_PROGRAM_FEASIBILITY

_BREACH_PRICE = 1e4


class WeightProgram:
    """Mix each variable's ends so that the least of the functions is greatest.

    The duals are the weights. Rules only have to reach 0, since the two halves of an equation
    leave no slack; breaching them has a high price, so that there is always a solution.
    """

    def __init__(self) -> None:
        import highspy

        self._optimal = highspy.HighsModelStatus.kOptimal
        self._highs = highspy.Highs()
        options = {
            "output_flag": False,
            "presolve": "off",
            "primal_feasibility_tolerance": PROOF_PROGRAM_FEASIBILITY,
            "dual_feasibility_tolerance": PROOF_PROGRAM_FEASIBILITY,
            "small_matrix_value": PROOF_PROGRAM_ENTRY,
        }
        for name, value in options.items():
            self._highs.setOptionValue(name, value)

    def solve(self, functions: SeparableFunctions, is_rule: Any) -> tuple[Any, Any] | None:
        """A weight for each function, and a share for each end. None if the solver fails."""
        count, ends = functions.gain.shape
        variables = len(functions.first_end) - 1
        # The columns are the ends, the slack and the breach. A row for each variable comes last.
        columns = np.zeros((ends + 2, count + variables))
        columns[:ends, :count] = functions.gain.T
        variable = np.repeat(np.arange(variables), np.diff(functions.first_end))
        columns[np.arange(ends), count + variable] = 1
        columns[ends, :count] = np.where(is_rule, 0, -1)
        columns[ends + 1, :count] = is_rule
        cost, low, high = np.zeros(ends + 2), np.zeros(ends + 2), np.full(ends + 2, np.inf)
        cost[ends:] = -1, _BREACH_PRICE
        low[ends], high[ends] = -np.inf, 1
        row_low = np.concatenate([-functions.constant, np.ones(variables)])
        row_high = np.concatenate([np.full(count, np.inf), np.ones(variables)])

        column, row = np.nonzero(columns)
        starts = np.searchsorted(column, np.arange(ends + 2))
        highs, none = self._highs, np.zeros(0, np.int32)
        highs.clearModel()
        highs.addRows(len(row_low), row_low, row_high, 0, none, none, np.zeros(0))
        highs.addCols(ends + 2, cost, low, high, len(row), starts, row, columns[column, row])
        highs.run()
        if highs.getModelStatus() != self._optimal:
            return None
        solution = highs.getSolution()
        return np.maximum(solution.row_dual[:count], 0), np.array(solution.col_value[:ends])
