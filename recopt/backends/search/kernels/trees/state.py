"""A node's share of the joint arrays, packed into one: each clause's status, each piece's ends."""

from recopt.backends.search.kernels.common import DROPPED, OPEN, REQUIRED, Array
from recopt.backends.search.kernels.trees.arrays import zeros
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, Box
from recopt.compiling import kernel, lean_kernel

_HAIR = 1e-9  # up to this inset, a single value is still worth a try


@kernel
def starting_state(joint: Joint, box: Box, origin: Array, inset: float) -> Array:
    """With an `inset`, a derived real keeps clear of its pieces' ends, and so of single values."""
    for c in range(len(joint.clauses)):
        joint.clauses[c].status = OPEN if c else REQUIRED
    for f in range(len(joint.variables)):
        share = inset * (joint.variables[f].is_derived and not joint.variables[f].is_whole)
        for p in range(box.low[f], box.high[f]):
            piece = joint.pieces[p]
            if share and piece.length == 0 and p != origin[f] and inset > _HAIR:
                box.extra[p] = CLOSED
            least = min(piece.length, 1.0)  # or an end at 0, such as a vote's, would get no inset
            near, far = (share * max(abs(piece.value), least), share * max(abs(piece.last), least))
            piece.near = min(near, piece.length / 2) if piece.length else 0.0
            piece.far = max(piece.length - far, piece.near) if piece.length else 0.0
    return saved(joint)


@kernel
def saved(joint: Joint) -> Array:
    clauses, pieces = joint.clauses, joint.pieces
    state = zeros(2 * len(pieces) + len(clauses))
    for p in range(len(pieces)):
        state[2 * p], state[2 * p + 1] = pieces[p].near, pieces[p].far
    for c in range(len(clauses)):
        state[2 * len(pieces) + c] = clauses[c].status
    return state


@lean_kernel
def restore(joint: Joint, state: Array) -> None:
    clauses, pieces = joint.clauses, joint.pieces
    for p in range(len(pieces)):
        pieces[p].near, pieces[p].far = state[2 * p], state[2 * p + 1]
    for c in range(len(clauses)):
        clauses[c].status = int(state[2 * len(pieces) + c])


@kernel
def parted_on_disjunct(joint: Joint, disjunct: int) -> tuple[Array, Array]:
    """The states in which a child of an ANY must hold, and in which another must."""
    joint.clauses[disjunct].status = REQUIRED
    first = saved(joint)
    joint.clauses[disjunct].status = DROPPED
    return first, saved(joint)


@kernel
def parted_at(joint: Joint, f: int, p: int, at: float) -> tuple[Array, Array]:
    """The states with the positions in piece p from `at` on, and with those up to it."""
    piece, is_whole = joint.pieces[p], joint.variables[f].is_whole
    near, last = piece.near, at - at % 1 * is_whole
    piece.near = last + is_whole
    first = saved(joint)
    piece.near, piece.far = near, last
    return first, saved(joint)
