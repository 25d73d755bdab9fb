"""The arrays that the network kernels share.

A row's problem is a list of *totals*: the cost terms, then the constraints' activities, then the
networks' inputs and hidden units. Each starts from a constant. A *curve* adds one variable's part
to one total, and is straight along each of the variable's pieces. A *layer* adds weighted totals to
later ones.

In the linear relaxation, a *form* is a coefficient for each column, and a *line* is a form plus a
constant, with a range that it must keep to.

Throughout the kernels, the index i is a variable, s a segment, t a total or a constraint, j a
column, and k a coordinate or a line.
"""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.common import Array, Record, record

FAR = 1e30  # stands in for infinity, where arithmetic must stay finite

# ---- The problem ----

VARIABLE = record(
    first_piece=np.int64,
    stop_piece=np.int64,
    is_flat=bool,  # each of its pieces is one value, and the piece's index stands for that value
    is_whole=bool,  # it is on a grid, so positions along its pieces are whole numbers
    # About the current cost cutoff:
    first_segment=np.int64,
    stop_segment=np.int64,
    nearest=np.int64,  # the old value's segment if that is allowed, and else the cheapest
    first_coordinate=np.int64,
    stop_coordinate=np.int64,
)

# A piece runs from `value` at position 0 to `last` at position `length`. There, all cost terms
# together charge ``charge + rate * position``, or its square. A closed piece's charge is inf.
PIECE = record(value=float, last=float, length=float, charge=float, rate=float, is_origin=bool)

# The part of a piece that is within the cost cutoff.
SEGMENT = record(
    piece=np.int64,
    low=float,
    high=float,
    step=float,  # between its values; 0 on a continuum
    anchor=float,  # the piece's value at position 0, which is its cheapest
    position_scale=float,  # a value's position is ``(value - anchor) * position_scale``
)

CURVE = record(
    variable=np.int64,
    total=np.int64,
    offset=np.int64,  # its ENTRY for a piece is ``entries[offset + piece]``
    # A relaxation bounds a cost from below, an activity from above, and an input both ways.
    needs_lower_envelope=bool,
    needs_upper_envelope=bool,
    is_max=bool,  # its total is the largest of its curves, not their sum
    is_squared=bool,  # it is the square of its entries, which are distances from the old value
)

LAYER = record(
    first_input=np.int64,  # a total
    input_count=np.int64,
    first_output=np.int64,  # a total
    output_count=np.int64,
    offset=np.int64,  # ``weights[offset:]`` starts with its matrix, inputs by outputs
    reads_units=bool,  # its inputs pass through a ReLU first
    makes_units=bool,  # its outputs are hidden units, not a constraint's activity
)

CONSTRAINT = record(
    reject_below=float,  # a lower activity fails
    accept_from=float,  # an activity from here on holds; in between, rounding decides
    scale=float,  # multiplies its shortfall, so that constraints can be compared
    is_tightened=bool,  # it must hold without any tolerance
    has_network=bool,
    # About the current relaxation:
    line=np.int64,
    noise=float,  # the most that rounding changes its activity by
    tolerance=float,  # how far short of `reject_below` a linear program's point may fall
)

# A point is an array of these, one for each variable. `piece` is scratch space.
PLACE = record(segment=np.int64, value=float, piece=np.int64)


class NetworkRow(NamedTuple):
    """One row's problem, and scratch space for evaluating its points."""

    term_count: int  # of the cost; these are the first totals
    is_max: bool  # the cost is one maximum, so the points within a cutoff form a box
    is_squared: bool  # the cost is a sum of squares
    cost_step: float  # every cost is a multiple of this; 0 if there is no such number
    first_limit: int  # the constraints from here on limit the changes, and are not in the formula
    variables: Array
    pieces: Array
    curves: Array
    entries: Array
    layers: Array
    weights: Array
    constants: Array  # by total
    constraints: Array
    clauses: Array
    no_good_owners: Array  # see `find_no_good`
    no_goods: Array
    segments: Array  # scratch space: the segments within the current cost cutoff
    totals: Array  # scratch space: the totals at the last point evaluated


class NetworkIncumbent(NamedTuple):
    """The cheapest accepted point so far, and what a better one must do."""

    result: Record  # a RESULT, which has its cost
    pieces: Array  # by variable
    positions: Array  # by variable
    verdicts: Array  # by constraint
    cost_cutoff: float  # no point may cost more
    gap: float  # a better point must save this share of the cost
    cost_step: float


# ---- The linear relaxation ----

# All columns lie within [-1, 1]. The first ones are *coordinates*, which say where the point is. A
# variable has one, which is ``(value - origin) / scale``. A flat variable has instead a binary one
# for each of its segments except the nearest.
COORDINATE = record(
    first=np.int64,  # its values are those of the segments first:stop
    stop=np.int64,
    origin=float,
    scale=float,
    chooses=np.int64,  # of a binary one, the segment that 1 stands for; else NONE
    cost_envelope=np.int64,  # the envelope of its summed cost, if that is bent; else NONE
    is_v_shaped=bool,  # that cost's column is 0 at the origin, and straight to either side
    slope_up=float,  # of the V; neither is negative
    slope_down=float,
    start=float,  # where its moves start from, at the current node
)

# A bent curve gets a column for ``curve / scale``. ``sign * column`` must be at least each of the
# facets first:stop, which are the lower convex hull of ``sign * curve / scale`` over the
# coordinate's values from `low` to `high`. If `curvature_root` is not 0, the curve is the parabola
# ``(offset + curvature_root * coordinate) ** 2``, and its one facet is made anew for each point.
ENVELOPE = record(
    curve=np.int64,
    coordinate=np.int64,
    column=np.int64,
    sign=float,
    scale=float,
    offset=float,
    curvature_root=float,
    low=float,
    high=float,
    first=np.int64,
    stop=np.int64,
)

# ``height + slope * x``, which touches the hull for a coordinate x from `start` to `end`.
FACET = record(start=float, end=float, slope=float, height=float)

LINE = record(
    constant=float,
    weight=float,  # multiplies its violation, so that lines can be compared
    output=np.int64,  # if it is a unit's input, the column of that unit's output; else NONE
    reads_units=bool,  # of a unit's input: it is not in the first layer
    hull_cut=np.int64,  # of a unit's input: its hull cut's line; NONE if its output only harms
    influence=float,  # of a unit's input: the most that the output can do to the constraints
    owner=np.int64,  # if it is a ball cut or a hull cut, the column that it bounds; else NONE
    rhs=float,  # if it is a constraint's activity, what it must reach where that is required
)

# A column's entries in `transposed` are 0 outside the lines first:stop.
SPAN = record(first=np.int64, stop=np.int64)

# A total is `constant` plus a form, to within `error`. A unit's lies between `low` and `high`.
TOTAL = record(constant=float, error=float, low=float, high=float)

LP_STATE = record(
    coordinate_count=np.int64,
    column_count=np.int64,
    envelope_count=np.int64,
    line_count=np.int64,
    first_unit_column=np.int64,
    has_bent_cost=bool,  # some coordinate's cost is neither straight nor a V
    move_count=np.int64,  # at the current node
    room=float,  # what the moves may add to the objective
    unspent=float,  # what their amounts leave of that
    move_error=float,  # the most that an estimate is off by, as a share of its absolute numbers
    cost_line=np.int64,  # the line that keeps the cost within its cutoff
    cost_unit=float,  # the cost is at least ``cost_unit * objective + cost_base``
    cost_base=float,
    maximises_slack=bool,  # the objective is the networks' slack instead of the cost
    cut_tolerance=float,  # how far a point may lie below a parabola before it is cut off
    work=float,
    deadline=float,
)


class LinearRelaxation(NamedTuple):
    """The arrays have room for the largest relaxation; `state` says how much is in use."""

    state: Record  # an LP_STATE
    coordinates: Array
    envelopes: Array
    facets: Array
    lines: Array
    forms: Array  # lines by columns
    transposed: Array  # the same, columns by lines, but without a cut's -1 for its owner
    spans: Array  # by column, a SPAN
    line_values: Array  # at the last point that was checked for violations
    lower: Array  # bounds on the columns at the current node
    upper: Array
    objective: Array
    clock: Array  # entry 0 is the time


# ---- The branch and bound ----

# A node is an array of these, in three parts: a range for each coordinate's value, one for each
# line, and for each clause the range of children of which one must hold. The parts are as long as
# the arrays `coordinates`, `lines` and `clauses`.
RANGE = record(low=float, high=float)

# A coordinate is its `start` plus ``direction * amount`` for each of its moves. In the columns, an
# amount is ``of_coordinate * (coordinate - start) + of_cost * cost_column``.
MOVE = record(
    coordinate=np.int64,
    direction=float,
    length=float,
    rate=float,  # what each unit of the amount adds to the objective, at least
    amount=float,  # at the point that hull cuts are made for
    of_coordinate=float,
    cost_column=np.int64,
    of_cost=float,
)

# Where a hull's slope in its share drops, if the move's gain has the sign of `signed_length`.
BREAKPOINT = record(share=float, move=np.int64, signed_length=float)

# A basis of n constraints ``A v >= b`` is one matrix, so that it is easily copied. Its rows are:
SIDES = 0  # b
SIZES = 1  # the sum of each constraint's absolute numbers, for bounding rounding errors
OWNERS = 2  # for each constraint, the column whose relaxation it belongs to, or NONE
DUALS = 3
VALUES = 4  # the point v
CUT = 5  # scratch space: a constraint that is about to enter
RATES = 6  # scratch space: see `compute_rates`
FORM = 7  # scratch space: a form that is being bounded
FACTORS = 8  # scratch space: multipliers for the constraints
RESIDUAL = 9  # scratch space: see `proved_bound`
CONSTRAINTS = 10  # A starts here. Its inverse starts as many rows later as the matrix is wide.

# An estimate has a coefficient for each move, a constant, and the sum of those numbers' sizes.
# A column has these:
ABOVE = 0  # an estimate that it never exceeds
NEGATED = 1  # one that its negative never exceeds
BLAME = 2  # of a unit's output: for each move, its part in how far ABOVE is too high


class NetworkScratch(NamedTuple):
    """Scratch space for building a relaxation and searching it."""

    nodes: Array  # the depth-first stack: depths by ranges
    bounds: Array  # by depth, a lower bound on the node's cost
    bases: Array  # the basis in use, and then the saved ones
    saved_depths: Array  # for each saved basis, the depth of the node that it is for
    totals: Array  # a TOTAL for each total, and one spare
    forms: Array  # the forms of these, totals by columns
    points: Array  # two points
    moves: Array  # of the current node
    breakpoints: Array  # two for each move, in the order of their shares
    estimates: Array  # by column, and one spare: ABOVE, NEGATED and BLAME
