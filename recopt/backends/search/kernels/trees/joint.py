"""The arrays of a problem that has terms, alternatives or derived variables.

A piece may hold many values. A *position* in it counts from the end that is nearest to the row's
old value: in steps on a whole variable, and in the feature's own unit on any other. Terms and costs
are linear in the position.
"""

from typing import Any, NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import Array, record
from recopt.compiling import kernel

# A clause's truth within a node. The order matters: an ALL takes the least, an ANY the greatest.
NEVER, MAYBE, ALWAYS = 0, 1, 2

# The operation that defines a derived variable.
LINEAR, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(5)

VARIABLE = record(
    is_whole=bool,
    is_derived=bool,
    feeds=bool,  # a derived variable reads it
    is_factor=bool,  # it may be part of a product
    # Scratch space:
    position=float,  # of the current point, within its piece
    value=float,  # of the current point; kept only for derived variables and those that feed them
    kept_piece=np.int64,  # these two hold a point while others are tried
    kept_position=float,
    branching_score=float,
)

PIECE = record(
    start=float,  # orders the pieces of a variable, empty ones too
    value=float,  # at position 0
    last=float,  # the value at position `length`
    length=float,
    # Scratch space about the current node:
    near=float,  # it allows the positions from `near` to `far`
    far=float,
    profit=float,  # the most that the weighted terms add at those positions
    reduced_slope=float,  # the slope of the weighted terms, less that of the priced cost
)

# One variable's part in one constraint. Its ENTRY for piece p is ``entries[offset + p]``. `least`
# and `most` bound it within the current node, and `before` is the most that the constraint's
# constant and earlier terms add up to.
TERM = record(variable=np.int64, offset=np.int64, most=float, before=float, least=float)

# `variable` is `left` and `right` under `operation`; if that is LINEAR, it is what makes
# `constraint` hold with equality. If it `is_enclosed`, the four constraints from `constraint` on
# are McCormick's for a product. While the constraint `trigger` fails, it keeps its old value.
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
    """For a block of rows, the last four arrays have a first dimension for the rows."""

    variables: Array
    terms: Array
    clauses: Array
    definitions: Array
    pieces: Array
    entries: Array
    rates: Array  # pieces by cost terms: the charge for each unit of position
    best_position: Array  # by variable: the position of the best point


@kernel
def joint_of_row(block: Any, r: int) -> Any:
    """Row r's part of a block's `Joint`, or None if the block has none."""
    if block is None:
        return None
    return Joint(
        variables=block.variables,
        terms=block.terms,
        clauses=block.clauses,
        definitions=block.definitions,
        pieces=block.pieces[r],
        entries=block.entries[r],
        rates=block.rates[r],
        best_position=block.best_position[r],
    )
