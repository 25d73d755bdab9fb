"""The quick step of an exact route: a verified action from local search, and no bound."""

import time
from dataclasses import replace

import numpy as np

from recopt.backends.base import Backend, Task, unreadable
from recopt.backends.heuristics.front import search_fronts
from recopt.backends.heuristics.state import HeuristicState
from recopt.ir.decision import decision_of
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats, Ints
from recopt.problem.compiled import Compiled

_TIME_SHARE = 0.25  # the most that it takes of the time limit
_CHUNK_CELLS = 256  # rows times features that are searched together
# A solver settles a problem with smaller models in less time than the quick step takes.
_MANY_TREE_NODES = 500
_MANY_UNITS = 20


def needs_action_first(backend: Backend, compiled: Compiled) -> bool:
    """Whether a backend may be slow to find an action, and should start from a verified one."""
    return backend.slow_to_first_action and _has_large_models(compiled)


def _has_large_models(compiled: Compiled) -> bool:
    parts = compiled.reading_parts
    tree_nodes = sum(len(part.value) for part in parts if isinstance(part, Forest))
    networks = [part for part in parts if isinstance(part, Network)]
    units = sum(len(bias) for network in networks for _, bias in network.layers[:-1])
    return tree_nodes > _MANY_TREE_NODES or units > _MANY_UNITS


def find_quickly(task: Task, at: Ints) -> None:
    """Put into `task.known` the actions that local search finds for the rows `at`, if cheaper."""
    known = task.known
    options = replace(task.options, time_limit=_TIME_SHARE * task.time_limit)
    hurried = replace(task, options=options)
    size = max(1, _CHUNK_CELLS // task.rows.shape[1])

    def search_chunk(start: int) -> None:
        started = time.perf_counter()
        chunk = at[start : start + size]
        state = HeuristicState(hurried.take(chunk))
        if (state.low < state.high).any():
            search_fronts(state)
        is_found = np.isfinite(state.cost)
        _adopt_verified(state.task, task, chunk, np.flatnonzero(is_found), state.points[is_found])
        known.seconds[chunk] += (time.perf_counter() - started) / len(chunk)

    task.pool.map(search_chunk, range(0, len(at), size))


def _adopt_verified(part: Task, task: Task, chunk: Ints, found: Ints, points: Floats) -> None:
    """Keep those `points` of the rows `found` of `part` that pass as an exact backend's must.

    `part` has the task's rows `chunk`.
    """
    verification = part.verifier.inspect(found, points)
    passes = verification.passes(task.cost_cutoff) & (verification.cost < part.known.cost[found])
    if passes.any() and unreadable(task.compiled) is None:
        decision = decision_of(task.compiled, task.margin)
        passes[passes] = decision.are_firm(part.verifier, found[passes], points[passes])
    task.known.adopt(chunk[found], points, verification, passes)
    task.known.candidates[chunk[found[passes]]] = points[passes]
