"""The arrays that the network kernels share.

A row's problem is a list of *totals*: the cost terms, then the constraints' activities, then the
networks' input columns and hidden units. Each starts from its value at rest. A *curve* adds one
variable's part to one total, and is straight along each piece. A *layer* adds weighted totals to
later ones.
"""

from typing import NamedTuple

import numpy as np

from recopt.backends.search.kernels.trees.layout import Array, Record, record

LAST_BIT = 2.3e-16
TOLERANCE = 1e-11  # by how much a point may break a constraint of unit size
FAR = 1e30
LEAF, ALL, ANY = 0, 1, 2

# The pieces of a flat variable are single values, which are their own numbers. The other fields are
# about the cost cutoff in hand: `nearest` is the cheapest segment, and the old value's if that is
# open.
VARIABLE = record(
    first_piece=np.int64,
    stop_piece=np.int64,
    is_flat=bool,
    is_whole=bool,
    first_segment=np.int64,
    stop_segment=np.int64,
    nearest=np.int64,
    first_coordinate=np.int64,
    stop_coordinate=np.int64,
)

# A piece runs from `value` at position 0 to `last` at position `length`. There, all cost terms
# together charge ``charge + rate * position``, or its square. A closed piece's charge is inf.
PIECE = record(value=float, last=float, length=float, charge=float, rate=float, is_origin=bool)

# The part of a piece that is within the cost cutoff: the values from `low` to `high`, `step` apart
# (0 on a continuum). A value's position is ``(value - anchor) * pace``.
SEGMENT = record(piece=np.int64, low=float, high=float, step=float, anchor=float, pace=float)

# Its entry for a piece is ``entries[offset + piece]``. The relaxation must stay `above` a cost,
# `below` an activity, and both for a network's input. With `is_max`, its total is the largest
# curve. One that `is_squared` is the square of its entries, which are then a distance from the old
# value.
CURVE = record(
    variable=np.int64,
    total=np.int64,
    offset=np.int64,
    above=bool,
    below=bool,
    is_max=bool,
    is_squared=bool,
)
ENTRY = record(base=float, slope=float)

# `weights[offset:]` has a line of `outputs` weights for each input. Units pass through a ReLU.
LAYER = record(
    first_input=np.int64,
    inputs=np.int64,
    first_output=np.int64,
    outputs=np.int64,
    offset=np.int64,
    reads_units=bool,
    makes_units=bool,
)

# An activity below `reject_below` fails, and one from `accept_from` on holds. A constraint that
# `is_inset` must hold without any tolerance. The rest is about the relaxation in hand: its line,
# the rounding `noise` in the activity, and how far short of `reject_below` a linear program's point
# may fall.
CONSTRAINT = record(
    reject_below=float,
    accept_from=float,
    scale=float,
    is_inset=bool,
    has_network=bool,
    line=np.int64,
    noise=float,
    tolerance=float,
)

# The formula, root first. A LEAF names a constraint; the others have the children first:stop.
CLAUSE = record(
    kind=np.int64,
    constraint=np.int64,
    first=np.int64,
    stop=np.int64,
    is_required=bool,
    shortfall=float,
)

PLACE = record(segment=np.int64, value=float)  # of a point, on one variable


class Row(NamedTuple):
    """One row's problem, and scratch space for its points.

    The cost `is_box` if it is one maximum, and `is_squared` if it is a sum of squares. It is a
    multiple of `cost_step`, which may be 0. The constraints from `first_limit` on are
    `MaxChanges`, which the formula does not name. Line k of `refused` has the pieces at which
    the constraint ``refused_by[k]`` was asked about and failed.
    """

    terms: int
    is_box: bool
    is_squared: bool
    cost_step: float
    first_limit: int
    variables: Array
    pieces: Array
    curves: Array
    entries: Array
    layers: Array
    weights: Array
    rest: Array
    constraints: Array
    clauses: Array
    refused_by: Array
    refused: Array
    segments: Array
    totals: Array


class Best(NamedTuple):
    """The cheapest point so far: a RESULT, and its pieces, positions and constraints' verdicts.

    The next must cost at most `cost_cutoff`, and save the share `gap`. Costs are multiples of
    `step`.
    """

    result: Record
    pieces: Array
    positions: Array
    verdicts: Array
    cost_cutoff: float
    gap: float
    step: float


# The relaxation's LP variables all lie within [-1, 1]. The first are *coordinates*, each of which
# is ``(value - origin) / scale`` for a value in the segments first:stop. A variable has one; a flat
# variable has instead a 0 or 1 for each segment but its nearest, which it `chooses`. If its summed
# cost is bent, `charge` is the envelope of that.
COORDINATE = record(
    first=np.int64, stop=np.int64, origin=float, scale=float, chooses=np.int64, charge=np.int64
)

# ``sign * lp_variable`` is at least each of the facets first:stop: the lower hull of ``sign * curve
# / scale``, for the coordinate's values from `low` to `high`. Where `lean` is not 0, the curve is
# the parabola ``(offset + lean * coordinate) ** 2`` instead, and its one facet is made as needed.
ENVELOPE = record(
    curve=np.int64,
    coordinate=np.int64,
    lp_variable=np.int64,
    sign=float,
    scale=float,
    offset=float,
    lean=float,
    low=float,
    high=float,
    first=np.int64,
    stop=np.int64,
)
FACET = record(start=float, end=float, slope=float, height=float)

# A line is `constant` plus a form in the LP variables, and its breaches count by `weight`. If it is
# a unit's input, that unit's output is the LP variable `output`, and `is_capped` if it has a ball
# cut. The line of that cut has the same LP variable as its `owner`. A required constraint's must
# reach `need`.
LINE = record(
    constant=float,
    weight=float,
    output=np.int64,
    is_capped=bool,
    influence=float,
    owner=np.int64,
    need=float,
)

# A total is `constant` plus a form, to within `error`. A unit's lies between `low` and `high`.
SUM = record(constant=float, error=float, low=float, high=float)

# How many of each there are. The cost is at least ``cost_unit * objective + cost_base``. A
# point may lie `sag` below a parabola.
SIZE = record(
    coordinates=np.int64,
    lp_variables=np.int64,
    envelopes=np.int64,
    lines=np.int64,
    cost_line=np.int64,
    cost_unit=float,
    cost_base=float,
    by_margin=bool,
    sag=float,
    work=float,
    deadline=float,
)


class Model(NamedTuple):
    """The relaxation. `forms` is lines by LP variables, and `transposed` the same the other way.

    `lower` and `upper` bound the LP variables at the node in hand, and `levels` are the lines'
    values at the point in hand. `clock` holds the time.
    """

    size: Record
    coordinates: Array
    envelopes: Array
    facets: Array
    lines: Array
    forms: Array
    transposed: Array
    levels: Array
    lower: Array
    upper: Array
    objective: Array
    clock: Array


# A node is a range for each coordinate's value, then for each line, then for the children of each
# clause, of which one must hold. Each part has room for as many as the model has.
RANGE = record(low=float, high=float)

# A basis is one term, so that it is easily kept: these lines, then the constraints, then their
# inverse. The lines from CUT on are scratch space.
SIDES, SIZES, OWNERS, DUALS, VALUES, CUT, RATES, FORM, FACTORS, RESIDUAL, CONSTRAINTS = range(11)


class Memory(NamedTuple):
    """Scratch space: the stack of `nodes` with their parents' `bounds`, and `bases` kept for the
    depths in `kept`; the totals' `sums` and their `forms`; and two `points`."""

    nodes: Array
    bounds: Array
    bases: Array
    kept: Array
    sums: Array
    forms: Array
    points: Array
