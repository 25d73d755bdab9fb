"""Raw scores of forests, networks and curve sums, and the features that they read."""

from typing import TYPE_CHECKING

import numpy as np

from recopt.models.structures.curve_sum import Structure, parts_of
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled

if TYPE_CHECKING:
    from recopt.explanations.reasons.forests import ForestWalker


def walker_of(compiled: Compiled, forest: Forest) -> "ForestWalker":
    from recopt.explanations.reasons.forests import ForestWalker  # numba is slow to import

    # The walker refers to the forest, so no other object can get that id.
    return compiled.cached((ForestWalker, id(forest)), lambda: ForestWalker(forest))


def raw(compiled: Compiled, structure: Structure, rows: Floats) -> Floats:
    """The raw score of each encoded row, with forests walked in compiled code."""
    if isinstance(structure, Forest):
        return walker_of(compiled, structure).raw(rows)
    if isinstance(structure, Network):
        return structure.raw(rows)
    return np.sum(
        [term.curve(term.sign * raw(compiled, term.structure, rows)) for term in structure.terms],
        axis=0,
    )


def features_in(structure: Structure) -> set[int]:
    """The features that some tree splits on, or that have a weight in some network."""
    read: set[int] = set()
    for part in parts_of(structure):
        if isinstance(part, Forest):
            read.update(part.feature.tolist())
        else:
            read.update(i for i in range(len(part.inputs)) if part.weights(i).any())
    return read
