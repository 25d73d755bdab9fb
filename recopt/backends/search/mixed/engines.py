"""One box of one row, put to the tree kernels or to the network kernels."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from recopt.backends.search.calls import KernelCall, KernelInput, KernelOutput
from recopt.backends.search.kernels.common import Array
from recopt.backends.search.kernels.relu.layout import LinearRelaxation
from recopt.backends.search.mixed.box import AffordableBox, RowPieces
from recopt.backends.search.mixed.estimates import NetworkEstimator, TermSums
from recopt.backends.search.mixed.products import enclose_products
from recopt.backends.search.network_rows import NetworkRows
from recopt.backends.search.relaxation import OUT_OF_REACH, Relaxation
from recopt.numerics import Bools, Floats, Ints

_SIDES = ["reject_below", "accept_from", "nominal"]
_WORK_OF_A_TRY = 2e6  # about a tenth of a second


class Engines:
    """Both sets of kernels for a `relaxation`.

    Attributes
    ----------
    working
        A copy of the relaxation, in which each row's charges, terms and right-hand sides are
        written over for each box.
    """

    def __init__(self, relaxation: Relaxation, clock: Floats) -> None:
        assert relaxation.joint is not None
        self.relaxation = relaxation
        self.clock = clock
        self.networks = NetworkRows(relaxation)
        self.working = copy(relaxation)
        self.working.moves = relaxation.moves._replace(charges=relaxation.moves.charges.copy())
        self.working.joint = relaxation.joint._replace(entries=relaxation.joint.entries.copy())
        self.working.rhs = relaxation.rhs.copy()
        constraints = relaxation.arrays.constraints
        self.is_forest = np.array([each.forest is not None for each in constraints])
        self.is_relu = np.array([each.is_relu for each in constraints])


class RowEngines:
    """Solves boxes for the one row of `row_input`. `dropped` marks the constraints that fail.

    Attributes
    ----------
    nodes, work
        Of all calls so far.
    """

    def __init__(self, shared: Engines, row_input: KernelInput) -> None:
        self.shared = shared
        self.row_input = row_input
        self.row = int(row_input.rows[0])
        self.arrays = shared.relaxation.arrays
        self.pieces = RowPieces(shared.relaxation, self.row)
        self.nodes = 0
        self.work = 0.0
        self._estimators = {
            t: NetworkEstimator(shared.networks, self.arrays.constraints[t], self.row)
            for t in np.flatnonzero(shared.is_relu).tolist()
        }

        # Each set of kernels gets the no-goods of the constraints that it decides.
        [no_goods] = row_input.no_goods
        self._tree_no_goods = {t: own for t, own in no_goods.items() if not shared.is_relu[t]}
        self._network_no_goods = {
            t: [no_good._replace(leaves=()) for no_good in own]
            for t, own in no_goods.items()
            if not shared.is_forest[t]
        }

    def solve_networks(
        self,
        box: AffordableBox,
        dropped: Bools,
        cost_cutoff: float,
        seconds: float | None,
        any_will_do: bool = False,
    ) -> KernelOutput:
        """The optimum if the trees are taken to accept, and the products are only enclosed.

        Without `seconds` it is a quick try. That ends after a fixed amount of work, so that the
        course of a search does not depend on the machine.
        """
        networks = self.shared.networks
        self._write_box(box.pieces, dropped, waived=self.shared.is_forest)
        if self.arrays.is_factor.any():
            enclose_products(networks, self.row, self.pieces, box)
        limit = _WORK_OF_A_TRY if seconds is None else seconds
        call = self._call(networks, cost_cutoff, limit, any_will_do)
        arguments = call.arguments(slice(1))
        if seconds is None:
            arguments = tuple(map(_with_work_as_clock, arguments))
        return self._output(call, arguments)

    def solve_trees(
        self,
        box: AffordableBox,
        dropped: Bools,
        cost_cutoff: float,
        seconds: float,
        reference: tuple[Ints, Floats],
        takes_tangents: bool = False,
    ) -> KernelOutput:
        """The optimum if over-estimates stand in for the networks.

        They are tightest around `reference`, which is a point's pieces and positions. If it
        `takes_tangents` there instead, the result is no bound.
        """
        rhs = self._write_box(box.pieces, dropped, waived=self.shared.is_relu)
        for t, estimator in self._estimators.items():
            if dropped[t]:
                continue
            needed = self.shared.relaxation.rhs["reject_below"][self.row, t]
            stand_in = estimator.tangent if takes_tangents else estimator.estimate
            estimate = stand_in(box, *reference)
            slot = t + 1  # see `with_estimate_slots`
            self._write_estimate(slot, box, estimate)
            rhs[_SIDES][slot] = needed - estimate.constant[0]
            spread = np.abs(estimate.table).max()
            if spread > 0:
                rhs["scale"][slot] = 1 / spread
        return self._solve_trees(cost_cutoff, seconds, any_will_do=False)

    def check_trees(self, point: Ints, dropped: Bools) -> KernelOutput:
        """A point in these pieces that passes all but the networks, if there is one."""
        self._write_box(point, dropped, waived=self.shared.is_relu)
        return self._solve_trees(np.inf, np.inf, any_will_do=True)

    def _write_box(self, pieces: Ints, dropped: Bools, waived: Bools) -> Array:
        """Open only `pieces`, and take the `waived` constraints to hold. Returns the row's rhs."""
        relaxation, working = self.shared.relaxation, self.shared.working
        charges, rhs = working.moves.charges[self.row], working.rhs[self.row]
        charges[:] = np.inf
        charges[pieces] = relaxation.moves.charges[self.row, pieces]
        rhs[:] = relaxation.rhs[self.row]
        rhs[_SIDES][waived] = -OUT_OF_REACH
        rhs[_SIDES][dropped] = OUT_OF_REACH
        return rhs

    def _write_estimate(self, slot: int, box: AffordableBox, estimate: TermSums) -> None:
        joint, record = self.shared.working.joint, self.arrays.records[slot]
        assert joint is not None
        terms = joint.terms[record["first_term"] : record["stop_term"]]
        has_term = np.isin(box.variable, terms["variable"])
        offsets = np.zeros(len(box.first), dtype=np.int64)
        offsets[terms["variable"]] = terms["offset"]
        places = (offsets[box.variable] + box.pieces)[has_term]
        near, far = estimate.table[:, has_term, 0]
        length = box.length[has_term]
        entries = joint.entries[self.row]
        entries["base"][places] = near
        entries["slope"][places] = (far - near) / np.where(length > 0, length, np.inf)

    def _solve_trees(self, cost_cutoff: float, seconds: float, any_will_do: bool) -> KernelOutput:
        call = self._call(None, cost_cutoff, seconds, any_will_do)
        return self._output(call, call.arguments(slice(1)))

    def _call(
        self, networks: NetworkRows | None, cost_cutoff: float, seconds: float, any_will_do: bool
    ) -> KernelCall:
        kernel_input = replace(
            self.row_input,
            cost_cutoffs=np.array([cost_cutoff]),
            seconds=np.array([seconds]),
            no_goods=[self._tree_no_goods if networks is None else self._network_no_goods],
            first_witness=self.row_input.first_witness or any_will_do,
        )
        return KernelCall(self.shared.working, kernel_input, self.shared.clock, networks)

    def _output(self, call: KernelCall, arguments: tuple[Any, ...]) -> KernelOutput:
        call.kernel(*arguments)
        output = call.output(seconds=np.zeros(1))
        self.nodes += int(output.summary["nodes"][0])
        self.work += float(output.summary["work"][0])
        return output


def _with_work_as_clock(argument: Any) -> Any:
    """Make the network kernels read their own count of work where they read the time."""
    if isinstance(argument, LinearRelaxation):
        return argument._replace(clock=argument.state.base["work"])
    return argument
