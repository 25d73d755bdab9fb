"""Where any action will do, local search on a sample of the cells finds one for most rows.

A deep forest cuts a real feature into tens of thousands of cells, and pricing them all for each row
takes longer than the search.
"""

from dataclasses import replace

from recopt.backends.base import BackendResult
from recopt.backends.search.checkers import Checker
from recopt.backends.search.loop import SearchRequest, SearchRun
from recopt.backends.search.relaxers import RowRelaxer
from recopt.numerics import Ints

_MOST_CELLS = 64
_LEAST_SAVING = 4  # the sample must have this many times fewer pieces to be worth a try


def search_coarsely(
    request: SearchRequest,
    relaxer: RowRelaxer,
    checker: Checker,
    result: BackendResult,
    positions: Ints,
) -> None:
    """Write into `result` the actions that a sample of the cells gives. It proves no bound."""
    coarse = replace(relaxer, most_cells=_MOST_CELLS)
    if relaxer.count_pieces() > _LEAST_SAVING * coarse.count_pieces():
        SearchRun(request, coarse, checker, result).search_locally(positions)
