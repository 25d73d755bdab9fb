"""FACE (Poyiadzi et al., 2020): the shortest path through the data to an accepted row."""

from typing import Any, Literal

import numpy as np
import scipy.sparse

from recopt.backends.heuristics.base import Learner
from recopt.backends.heuristics.constants import SHORTEST_EDGE
from recopt.backends.heuristics.coordinates import Coordinates, too_wide
from recopt.backends.heuristics.repair import repaired
from recopt.backends.heuristics.state import HeuristicState
from recopt.data.sampling import subsample
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.spec.arguments import checked_amount, checked_choice, checked_count

_MOST_EDGES_A_ROW = 100
# A row tries its nearest goals in rounds, each twice as large as the one before.
_FIRST_GOALS = 4
_MOST_GOALS = 512


class Face(Learner):
    """Go to the accepted reference row that is nearest along a graph of neighbours.

    That row is moved onto the rules, so that immutable features keep their values. If the result
    is refused or over the budget, the next nearest is tried.

    Parameters
    ----------
    graph
        ``"knn"`` joins each row to its `k` nearest, ``"epsilon"`` to those within `epsilon`
        (the 100 nearest at most).
    epsilon
        A distance on min-max scaled features. By default, that within which 95% of the rows have
        `k` neighbours.
    max_rows
        The graph is built on a sample of at most so many reference rows.
    """

    def __init__(
        self,
        graph: Literal["knn", "epsilon"] = "knn",
        *,
        k: int = 20,
        epsilon: float | None = None,
        max_rows: int = 4_000,
    ) -> None:
        self.graph = checked_choice(graph, ("knn", "epsilon"), "graph")
        self.k = checked_count(k, "k", least=1)
        self.epsilon = None if epsilon is None else checked_amount(epsilon, "epsilon")
        self.max_rows = checked_count(max_rows, "max_rows", least=1)
        self.name = f"face_{graph}"  # type: ignore[misc]

    def obstacle(self, compiled: Compiled) -> str | None:
        return too_wide(compiled.space)

    def learn(self, compiled: Compiled, random_state: int) -> None:
        """Build the graph. Its nodes are distinct reference rows, and its edges go both ways."""
        from sklearn.neighbors import NearestNeighbors

        space = compiled.space
        self._coordinates = Coordinates.min_max(space)
        rows = subsample(space.data, self.max_rows, "random_in_order", random_state)
        vectors, first = np.unique(
            self._coordinates.vectors(space, rows), axis=0, return_index=True
        )
        count = self.k if self.graph == "knn" else max(self.k, _MOST_EDGES_A_ROW)
        self._nodes = rows[first]
        # One more, because each node is its own nearest neighbour.
        self._index = NearestNeighbors(n_neighbors=min(count + 1, len(first))).fit(vectors)
        self._radius = np.inf if self.graph == "knn" else self.epsilon
        if self._radius is None:
            lengths = self._index.kneighbors(vectors, min(self.k + 1, len(first)))[0]
            self._radius = float(np.quantile(lengths[:, -1], 0.95))
        edges = self._edges(vectors)
        self._paths = edges.maximum(edges.T)

    def search(self, state: HeuristicState) -> None:
        distance = self._distances(self._coordinates.vectors(state.space, state.old))
        distance[:, ~self._are_accepted(state)] = np.inf
        order = np.argsort(distance, axis=1, kind="stable")[:, :_MOST_GOALS]
        start = 0
        size = _FIRST_GOALS
        while start < order.shape[1] and state.has_time_for(state.unsolved):
            rows = state.unsolved
            goals = order[rows, start : start + size]
            place, rank = np.nonzero(np.isfinite(distance[rows[:, None], goals]))
            owner = rows[place]
            old = state.old[owner]
            points = repaired(state.space, old, self._nodes[goals[place, rank]])
            usable = state.space.cost(old, points) <= state.task.cost_cutoff
            usable[usable] = state.accepts(owner[usable], points[usable])
            solved, nearest = np.unique(owner[usable], return_index=True)
            state.offer(solved, points[usable][nearest])
            start += size
            size *= 2

    def _are_accepted(self, state: HeuristicState) -> Bools:
        """Which nodes are goals. An `Ensure` may read the old row, so it is left for later."""
        anyone = np.zeros(len(self._nodes), np.int64)
        if state.compiled.space.ensured:
            return state.task.verifier.evaluate(anyone, self._nodes).accepted
        return state.accepts(anyone, self._nodes)

    def _edges(self, vectors: Floats) -> Any:
        """Sparse, vectors by nodes: the lengths of the edges. The nearest node always has one."""
        lengths, ends = self._index.kneighbors(vectors)
        starts, rank = np.nonzero((lengths <= self._radius) | (np.arange(ends.shape[1]) == 0))
        places = (starts.astype(np.int32), ends[starts, rank].astype(np.int32))
        entries = (lengths[starts, rank] + SHORTEST_EDGE, places)
        return scipy.sparse.csr_array(entries, shape=(len(vectors), len(self._nodes)))

    def _distances(self, vectors: Floats) -> Floats:
        """Rows by nodes: the shortest path's length. No path goes through another query row."""
        from scipy.sparse.csgraph import dijkstra

        count = len(self._nodes)
        graph = scipy.sparse.vstack([self._paths, self._edges(vectors)], format="csr")
        graph.resize((count + len(vectors),) * 2)
        return dijkstra(graph, indices=count + np.arange(len(vectors)))[:, :count]
