"""The `search` backend: batches rows into the compiled branch and bound."""

import numpy as np

from recopt.backends.base import Backend, BackendResult, Task, unreadable
from recopt.backends.search.mixed.formula import count_cases
from recopt.ir.decision import decision_of
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.space.reach import reach
from recopt.space.space import Space

# The kernels' linear programs are dense, which limits their size.
_MOST_AMOUNTS = 300
_MOST_RELU_VARIABLES = 1_500
_MOST_CASES = 1_000  # each is searched by itself


class Search(Backend):
    """Exact for trees, linear models and ReLU networks, alone or in a policy."""

    name = "search"
    exact = True

    def obstacle(self, compiled: Compiled) -> str | None:
        why = unreadable(compiled)
        if why is not None:
            return why
        if _relu_networks(compiled):
            why = _relu_obstacle(compiled)
            if why is not None:
                return f"it does not take a ReLU network {why}"
        space = compiled.space
        if not space.cost.is_separable:
            return "it does not take Mahalanobis"
        has_network = any(isinstance(part, Network) for part in compiled.reading_parts)
        if has_network and _count_movable_amounts(space) > _MOST_AMOUNTS:
            return f"it takes linear models and networks with up to {_MOST_AMOUNTS} movable amounts"
        return None

    def row_obstacle(self, compiled: Compiled, rows: Floats, cost_cutoff: float) -> str | None:
        if not _relu_networks(compiled):
            return None
        low, high = reach(compiled.space, rows, cost_cutoff)
        if np.isinf([low, high]).any():
            return "it does not take a ReLU network with an open bound; give Bounds or a budget"
        auxiliary = decision_of(compiled).auxiliary
        results = [each.variable for each in auxiliary.definitions if each.operation != "linear"]
        old, low, high = (each[:, results] for each in auxiliary.extended(rows, low, high))
        if np.isinf([low, high]).any() or (np.isnan(old) & ~np.isnan(low)).any():
            return (
                "it does not take a ReLU network with a Derived formula that is unbounded, "
                "or that may go from missing to a value"
            )
        return None

    def takes_row_limits(self, compiled: Compiled) -> bool:
        return not _relu_networks(compiled)  # their kernels lay out the limits once for all rows

    def run(self, task: Task) -> BackendResult:
        # These import numba.
        from recopt.backends.search.checkers import ActionChecker
        from recopt.backends.search.coarse import search_coarsely
        from recopt.backends.search.loop import SearchRequest, SearchRun
        from recopt.backends.search.pack_trees import arrays_of
        from recopt.backends.search.relaxers import RowRelaxer

        arrays = arrays_of(task.compiled, task.margin)
        limits = None
        if task.limits is not None:
            limits = arrays.decision.auxiliary.over_variables(task.limits)
        request = SearchRequest(
            compiled=task.compiled,
            rows=task.rows,
            margin=task.margin,
            cost_cutoff=task.cost_cutoff,
            time_limit=task.time_limit,
            first_witness=task.first_witness,
            pool=task.pool,
            seconds_before=task.known.seconds,
            limits=limits,
        )
        checker = ActionChecker(task.verifier, arrays.decision, task.cost_cutoff)
        result = BackendResult.blank(task.rows)
        for positions in arrays.decision.alike_rows(task.rows):  # groups with the same domains
            relaxer = RowRelaxer.for_rows_like(
                task.rows[positions[0]], arrays, task.cost_cutoff, task.first_witness
            )
            run = SearchRun(request, relaxer, checker, result)
            known = positions[task.known.found[positions]]
            run.keep(known, task.known.points[known])
            if task.first_witness:
                search_coarsely(request, relaxer, checker, result, positions)
                positions = positions[~result.found[positions]]
            run.solve(positions)
        return result


def region_obstacle(compiled: Compiled) -> str | None:
    """What keeps the search from proofs about regions, which need a model's trees or terms."""
    if _relu_networks(compiled):
        return "it proves nothing about a region under a ReLU network"
    return Search().obstacle(compiled)


def _relu_networks(compiled: Compiled) -> list[Network]:
    """One network for each model that has hidden units. Its raw scores share those units."""
    by_inputs = {
        id(part.inputs): part
        for part in compiled.reading_parts
        if isinstance(part, Network) and not part.is_linear
    }
    return list(by_inputs.values())


def _count_movable_amounts(space: Space) -> int:
    """An amount is a numeric feature with more than two values in the data."""
    is_amount = [
        feature.is_numeric and len(seen.values) > 2
        for feature, seen in zip(space.schema.features, space.seen, strict=True)
    ]
    return int((space.movable & is_amount).sum())


def _count_variables(network: Network, movable: Bools) -> int:
    """The inputs that can move, and the hidden units."""
    inputs = sum(len(network.weights(i)) for i in network.features_read(movable))
    return inputs + sum(len(bias) for _, bias in network.layers[:-1])


def _relu_obstacle(compiled: Compiled) -> str | None:
    """What the network kernels cannot take, as the end of a sentence; or None."""
    space = compiled.space
    if any(model.has_curve_sum for model in compiled.models):
        return "within or beside a softmax, a calibrated mean or a vote"
    if not space.cost.is_linear and len(space.cost.terms) > 1:
        return "under L2 plus another cost"
    size = sum(_count_variables(network, space.movable) for network in _relu_networks(compiled))
    if size > _MOST_RELU_VARIABLES:
        return f"with more than {_MOST_RELU_VARIABLES:,} units and inputs that can move"
    if count_cases(decision_of(compiled).formula) > _MOST_CASES:
        return f"beside trees that can be chosen among in more than {_MOST_CASES:,} ways"
    return None
