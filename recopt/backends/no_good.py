"""A no-good cut: the record of a point that the relaxation allowed and the verifier refused."""

from typing import NamedTuple

from recopt.ir.constraints import Constraint


class NoGood(NamedTuple):
    """For one row, `constraint` fails at every point that has these `values` and these `leaves`.

    Attributes
    ----------
    constraint
        The constraint that fails. None means that no such point is an action at all.
    values
        The value of each variable that matters, by the variable's index. A missing value must be
        `numpy.nan` itself: two records with NaN are equal only if it is the same object.
    leaves
        The leaves that the point reaches in the constraint's trees, in the numbering of the
        backend that made the cut.
    """

    constraint: Constraint | None
    values: dict[int, float]
    leaves: tuple[int, ...] = ()
