"""The arrays of a problem that has terms, alternatives or derived variables.

A piece may hold many values. A *position* in it counts from the end that is nearest to the row's
old value: in steps on a whole variable, and in the feature's own unit on any other. Terms and costs
are straight along a piece.
"""

from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels.trees.layout import Array, record
from recopt.compiling import kernel

NOISE = 1e-13  # of a sum of term entries, against the sizes of its parts

LEAF, ALL, ANY = 0, 1, 2
OPEN, REQUIRED, DROPPED = 0, 1, 2
NEVER, MAYBE, ALWAYS = 0, 1, 2
LINEAR, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(5)

# A variable `feeds` if a derived one reads it, and `is_factor` if it is part of a product. The
# other fields are scratch space for the point in hand.
VARIABLE = record(
    is_whole=bool,
    is_derived=bool,
    feeds=bool,
    is_factor=bool,
    position=float,
    value=float,
    kept_piece=np.int64,
    kept_position=float,
    stake=float,
)

# A piece runs from `value` at position 0 to `last` at position `length`. `start` orders the pieces
# of a variable, empty ones too. The node in hand allows the positions from `near` to `far`;
# `profit` is the most that the weighted terms add there, and `tilt` their slope net of the cost's
# price.
PIECE = record(
    start=float,
    value=float,
    last=float,
    length=float,
    near=float,
    far=float,
    profit=float,
    tilt=float,
)

# A term is one variable's term in one constraint: its entry for a piece is ``entries[offset +
# piece]``. `most` is its largest within the node, and `before` the sum of that over the
# constraint's earlier terms.
TERM = record(variable=np.int64, offset=np.int64, most=float, before=float, least=float)
ENTRY = record(base=float, slope=float)

# The formula over the constraints, root first. A LEAF names a constraint; the others have the
# children first:stop. `status` and `truth` are about the node in hand, the rest about the last
# point judged.
CLAUSE = record(
    kind=np.int64,
    constraint=np.int64,
    first=np.int64,
    stop=np.int64,
    is_decisive=bool,
    status=np.int64,
    truth=np.int64,
    shortfall=float,
    is_needed=bool,
)

# `variable` is `left` and `right` under `operation`; if that is LINEAR, it is what makes
# `constraint` hold exactly. If it `is_enclosed`, the four constraints from `constraint` on are a
# product's. While the constraint `trigger` fails, the variable rests.
DEFINITION = record(
    variable=np.int64,
    operation=np.int64,
    left=np.int64,
    right=np.int64,
    constraint=np.int64,
    trigger=np.int64,
    is_enclosed=bool,
)


class Joint(NamedTuple):
    """`rates` is each cost term's slope along each piece, and `best_position` belongs to the best
    point. For a block of rows, the last four arrays have one more variable in front."""

    variables: Array
    terms: Array
    clauses: Array
    definitions: Array
    pieces: Array
    entries: Array
    rates: Array
    best_position: Array


@kernel
def joint_of_row(block: Any, r: int) -> Any:
    if block is None:
        return None
    by_row = block.pieces[r], block.entries[r], block.rates[r], block.best_position[r]
    return Joint(block.variables, block.terms, block.clauses, block.definitions, *by_row)
