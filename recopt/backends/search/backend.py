"""The `search` backend: batches rows into the compiled branch and bound."""

import numpy as np

from recopt.backends.base import Backend, BackendResult, Task, unreadable
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.space.reach import reach

_MOST_SLOPED = 300  # its linear programs are dense
_MOST_VARIABLES = 1_500  # likewise, for ReLU networks


class Search(Backend):
    """Exact for trees, linear models and ReLU networks, alone or in a policy."""

    name = "search"
    exact = True

    def obstacle(self, compiled: Compiled) -> str | None:
        if (why := unreadable(compiled)) is not None:
            return why
        space = compiled.space
        networks = [p for m in compiled.models for p in m.reading.parts if isinstance(p, Network)]
        if _deep(compiled) and (why := _beside_units(compiled)):
            return f"it does not take a ReLU network {why}"
        if not space.cost.is_separable:
            return "it does not take Mahalanobis"
        amounts = [
            d.feature.is_numeric and len(s.values) > 2
            for d, s in zip(space.domains, space.seen, strict=True)
        ]
        if networks and (space.movable & amounts).sum() > _MOST_SLOPED:
            return f"it takes linear models and networks with up to {_MOST_SLOPED} movable amounts"
        return None

    def row_obstacle(self, compiled: Compiled, rows: Floats, cost_cutoff: float) -> str | None:
        if _deep(compiled) and np.isinf(reach(compiled.space, rows, cost_cutoff)).any():
            return "it does not take a ReLU network with an open bound; give Bounds or a budget"
        return None

    def run(self, task: Task) -> BackendResult:
        from recopt.backends.search.rows import search_rows  # imports numba

        return search_rows(task)


def region_obstacle(compiled: Compiled) -> str | None:
    """Proofs about regions read a model's trees and terms, and a ReLU network has neither."""
    why = "it proves nothing about a region under a ReLU network" if _deep(compiled) else None
    return why or Search().obstacle(compiled)


def _deep(compiled: Compiled) -> list[Network]:
    """One ReLU network for each model that is such. A model's raw scores share their units."""
    parts = (part for compiled_model in compiled.models for part in compiled_model.reading.parts)
    deep = (part for part in parts if isinstance(part, Network) and not part.is_linear)
    return list({id(network.inputs): network for network in deep}.values())


def _variables(network: Network, movable: Bools) -> int:
    columns = sum(len(network.weights(i)) for i in network.features_read(movable))
    return columns + sum(len(bias) for _, bias in network.layers[:-1])


def _beside_units(compiled: Compiled) -> str | None:
    """What the network kernels cannot take."""
    space, parts = compiled.space, [p for m in compiled.models for p in m.reading.parts]
    if not all(isinstance(part, Network) for part in parts):
        return "beside trees"
    if any(compiled_model.has_curve_sum for compiled_model in compiled.models):
        return "within a softmax, a calibrated mean or a vote"
    if any(space.movable[i] for i in space.derived):
        return "with Derived"
    if not space.cost.is_linear and len(space.cost.terms) > 1:
        return "under L2 plus another cost"
    if sum(_variables(network, space.movable) for network in _deep(compiled)) > _MOST_VARIABLES:
        return f"with more than {_MOST_VARIABLES:,} units and inputs that can move"
    return None
