"""Where to cut the pieces finer, once a relaxation's optimum has turned out too good."""

import numpy as np

from recopt.backends.search.relaxation import Relaxation
from recopt.ir.terms import Shape
from recopt.numerics import Floats, Ints, above

_EVEN = np.arange(9) / 8
_NEARER = np.outer([-1, 1], 8.0 ** -np.arange(2, 4)).ravel()
_KNOTS_A_SIDE = 24
_NARROWEST = 1e-11  # of the value


def finer_cuts(relaxation: Relaxation, row: int, pieces: Ints, values: Floats) -> dict[int, Floats]:
    """Cuts in each chosen piece on which the cost or a term is bent."""
    decision, joint, cuts = relaxation.arrays.decision, relaxation.joint, {}
    if joint is None:
        return {}
    is_lined = relaxation.arrays.networks is None  # the network kernels take squares as they are
    for i in np.flatnonzero(joint.pieces["length"][row, pieces]).tolist():
        piece, value = joint.pieces[row, pieces[i]], values[i]
        low, high = sorted((piece["value"], piece["last"]))
        terms = [term for term in decision.space.cost.terms if i in term.curves]
        knots = [None if t.combine == "root" and is_lined else t.curves[i].knots for t in terms]
        inner = np.unique(
            np.concatenate([[], *(k[(low < k) & (k < high)] for k in knots if k is not None)])
        )
        is_curved = decision.variables[i].shape is Shape.CURVED
        if is_curved and is_lined:
            is_curved = not _is_level(relaxation, row, i, low, high)
        is_curved = is_curved or any(k is None for k in knots)
        if not (is_curved or len(inner)) or high - low <= _NARROWEST * abs(value):
            continue
        at = int(np.searchsorted(inner, value))
        found = [
            inner[max(at - _KNOTS_A_SIDE, 0) : at + _KNOTS_A_SIDE],
            np.array([low, above(high)]),
        ]
        if is_curved or len(inner) > _KNOTS_A_SIDE:
            found += [low + (high - low) * _EVEN, value + (high - low) * _NEARER]
        if high - low > 1e6 * (abs(piece["value"]) + 1):  # an open bound
            found.append(piece["value"] + np.outer([-1, 1], 10.0 ** np.arange(31)).ravel())
        together = np.concatenate(found)
        cuts[i] = together[(low <= together) & (together <= above(high))]
    return cuts


def _is_level(relaxation: Relaxation, row: int, i: int, low: float, high: float) -> bool:
    """Whether a variable's curved terms are constant on a piece, as a vote is beside its step.

    Cuts there would activity nothing, and leave pieces too short to keep an action clear of the
    step.
    """
    ends, old = np.array([[low, high]]), relaxation.old[[row]]
    curved = (t for t in relaxation.arrays.terms if t.variable == i and t.shape is Shape.CURVED)
    return not any(np.ptp(term.parts(old, ends), axis=1).any() for term in curved)


def isolating_cuts(values: Floats, variables: list[int]) -> dict[int, Floats]:
    return {
        i: np.array([values[i], above(values[i])]) for i in variables if not np.isnan(values[i])
    }
