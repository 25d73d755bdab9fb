"""What a node stores of the `Joint`, packed into one array of floats.

A snapshot has each piece's `near` and `far` in turn, and then each clause's status.
"""

from recopt.backends.search.kernels.common import DROPPED, OPEN, REQUIRED, Array
from recopt.backends.search.kernels.trees.arrays import zeros
from recopt.backends.search.kernels.trees.joint import Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, PieceBox
from recopt.compiling import kernel, lean_kernel
from recopt.tolerances import SINGLE_VALUE_TIGHTENING


@kernel
def root_snapshot(joint: Joint, box: PieceBox, origin: Array, tightening: float) -> Array:
    """The snapshot in which only the root clause is required, and all positions are allowed.

    With a `tightening`, a real derived variable must stay that share of its size away from the ends
    of its pieces. Its pieces of a single value are then closed in `box`, except for the origin.
    """
    for c in range(len(joint.clauses)):
        joint.clauses[c].status = REQUIRED if c == 0 else OPEN
    for f in range(len(joint.variables)):
        variable = joint.variables[f]
        share = tightening if variable.is_derived and not variable.is_whole else 0.0
        for p in range(box.low[f], box.high[f]):
            piece = joint.pieces[p]
            if piece.length == 0:
                piece.near = piece.far = 0.0
                if share > SINGLE_VALUE_TIGHTENING and p != origin[f]:
                    box.extra[p] = CLOSED
                continue
            # Without a least size, an end at 0, such as a vote's, would not move at all.
            least_size = min(piece.length, 1.0)
            from_near_end = share * max(abs(piece.value), least_size)
            from_far_end = share * max(abs(piece.last), least_size)
            piece.near = min(from_near_end, piece.length / 2)
            piece.far = max(piece.length - from_far_end, piece.near)
    return take_snapshot(joint)


@kernel
def take_snapshot(joint: Joint) -> Array:
    clauses, pieces = joint.clauses, joint.pieces
    snapshot = zeros(2 * len(pieces) + len(clauses))
    for p in range(len(pieces)):
        snapshot[2 * p] = pieces[p].near
        snapshot[2 * p + 1] = pieces[p].far
    for c in range(len(clauses)):
        snapshot[2 * len(pieces) + c] = clauses[c].status
    return snapshot


@lean_kernel
def restore_snapshot(joint: Joint, snapshot: Array) -> None:
    clauses, pieces = joint.clauses, joint.pieces
    for p in range(len(pieces)):
        pieces[p].near = snapshot[2 * p]
        pieces[p].far = snapshot[2 * p + 1]
    for c in range(len(clauses)):
        clauses[c].status = int(snapshot[2 * len(pieces) + c])


@kernel
def branch_on_disjunct(joint: Joint, disjunct: int) -> tuple[Array, Array]:
    """Two snapshots: one in which this child of an ANY must hold, and one in which another must."""
    joint.clauses[disjunct].status = REQUIRED
    required = take_snapshot(joint)
    joint.clauses[disjunct].status = DROPPED
    return required, take_snapshot(joint)


@kernel
def branch_on_position(joint: Joint, f: int, p: int, position: float) -> tuple[Array, Array]:
    """Two snapshots: with piece p's positions beyond `position`, and with those up to it."""
    piece = joint.pieces[p]
    near = piece.near
    if joint.variables[f].is_whole:
        end_of_lower = position - position % 1
        start_of_upper = end_of_lower + 1
    else:
        end_of_lower = start_of_upper = position
    piece.near = start_of_upper
    upper = take_snapshot(joint)
    piece.near, piece.far = near, end_of_lower
    return upper, take_snapshot(joint)
