"""The flat arrays that the kernels work on."""

from typing import Any, NamedTuple

MISSING = 255  # the bin of missing values; the others are 0 to 254
BINS = 256

# The columns of a histogram. For an ordered feature, OPENS and CLOSES hold the exposed weight
# whose reach begins and ends in a bin; for a category, that which reaches it, and only it.
OTHER, TARGET, COUNT, OPENS, CLOSES = range(5)

# The columns of the table of nodes. A leaf has LEFT -1; the right child is LEFT + 1. START:STOP are
# the node's own rows, and the rows that reach it are listed from REACH_START on; see `grow`.
LEFT, FEATURE, BIN, MISSING_LEFT, ACCEPTS, PARENT, DEPTH, START, STOP, REACH_START = range(10)
NODE_FIELDS = 10


class BinnedRows(NamedTuple):
    """Binned rows, features by rows, and the bins that each row can reach within the budget.

    A row reaches the bins from `low` to `high`. Where a feature's reach has holes, it reaches only
    those set in ``bits[pattern[slot[feature], row]]``; other features have the slot -1.
    """

    bins: Any
    low: Any
    high: Any
    slot: Any
    pattern: Any
    bits: Any
    is_target: Any
    sizes: Any  # each feature's number of bins, besides MISSING
    is_ordered: Any
    can_split: Any  # features by bins: whether a split may be made there


class Sample(NamedTuple):
    """The weight of each row of a table, and how many of the user's rows it stands for."""

    weight: Any
    count: Any


class GrowthSettings(NamedTuple):
    recourse_weight: float
    gini_weight: float
    least_chi_square: float  # of a split that leaves the objective as it is; inf for none
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int


class Totals(NamedTuple):
    """The weights of a node's own rows by class, their number, and the exposed weight."""

    other: float
    target: float
    rows: float
    exposed: float


class Split(NamedTuple):
    """Left go the bins up to `bin` of an ordered feature, or that one bin of a category.

    With the bin -1, only missing values go left. With the feature -1, there is no split.
    """

    objective: float
    gini: float
    feature: int
    bin: int
    missing_left: bool
    left_accepts: bool
    right_accepts: bool
