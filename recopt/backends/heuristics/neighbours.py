"""yNN: the share of a point's nearest reference rows that the model accepts."""

import numpy as np

from recopt.backends.heuristics.coordinates import Coordinates
from recopt.data.sampling import subsample
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled
from recopt.problem.evaluation import PolicyEvaluation

NEIGHBOURS = 5
_MOST_CELLS = 50_000_000


class _NeighbourIndex:
    """The reference rows, ready for nearest-neighbour queries, and which of them are accepted.

    Distances are Euclidean, on min-max scaled numbers and 0/1 columns for categories.
    """

    def __init__(self, compiled: Compiled) -> None:
        from sklearn.neighbors import NearestNeighbors

        self.coordinates = Coordinates.min_max(compiled.space)
        rows = subsample(
            compiled.space.data, _MOST_CELLS // len(self.coordinates), "random_in_order"
        )
        self.accepted = PolicyEvaluation.of(
            compiled, compiled.space.schema.decode(rows), rows, rows
        ).accepted
        self.index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(rows)))
        self.index.fit(self.coordinates.vectors(compiled.space, rows))


def accepted_neighbours(compiled: Compiled, points: Floats) -> Floats:
    """For each point, the share of its `NEIGHBOURS` nearest reference rows that are accepted."""
    if len(points) == 0:
        return np.zeros(0)
    known = compiled.cached("neighbours", lambda: _NeighbourIndex(compiled))
    vectors = known.coordinates.vectors(compiled.space, points)
    return known.accepted[known.index.kneighbors(vectors, return_distance=False)].mean(axis=1)
