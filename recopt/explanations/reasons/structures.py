"""Raw scores of forests, networks and pools, and what they read."""

from typing import TYPE_CHECKING

import numpy as np

from recopt.models.structures.curve_sum import Structure, parts_of
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Floats
from recopt.problem.compiled import Compiled

if TYPE_CHECKING:
    from recopt.explanations.reasons.forests import Trees


def trees_of(compiled: Compiled, forest: Forest) -> "Trees":
    from recopt.explanations.reasons.forests import Trees  # numba is slow to import

    return compiled.cached((Trees, id(forest)), lambda: Trees(forest))  # which keeps that id taken


def raw(compiled: Compiled, structure: Structure, rows: Floats) -> Floats:
    if isinstance(structure, Forest):
        return trees_of(compiled, structure).raw(rows)
    if isinstance(structure, Network):
        return structure.raw(rows)
    terms = [t.curve(t.sign * raw(compiled, t.structure, rows)) for t in structure.terms]
    return np.sum(terms, axis=0)


def features_in(structure: Structure) -> set[int]:
    read: set[int] = set()
    for part in parts_of(structure):
        if isinstance(part, Forest):
            read.update(part.feature.tolist())
        else:
            read.update(i for i in range(len(part.inputs)) if part.weights(i).any())
    return read
