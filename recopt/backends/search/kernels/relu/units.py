"""A network's layers in the relaxation.

Each unit's input is bounded by two linear programs over what is there so far, the cost cutoff
included. So the bounds are those over the cost's ball, which is far smaller than its box. A unit
whose sign is then known needs no column. Any other gets a line for its input and a column for its
output.
"""

from recopt.backends.search.kernels.common import NONE, Array, Record
from recopt.backends.search.kernels.relu.balls import ball_cut
from recopt.backends.search.kernels.relu.cuts import minimise
from recopt.backends.search.kernels.relu.grow import (
    add_column,
    add_cut,
    add_line,
    line_range,
    widen_span,
)
from recopt.backends.search.kernels.relu.layout import (
    FORM,
    LinearRelaxation,
    NetworkRow,
    NetworkScratch,
)
from recopt.backends.search.kernels.relu.simplex import restart
from recopt.backends.search.kernels.relu.tighten import interval_bounds
from recopt.backends.search.kernels.relu.vectors import add_multiple, clear, l1_norm, set_multiple
from recopt.compiling import lean_kernel
from recopt.tolerances import ROUNDING_ERROR


@lean_kernel
def add_layer(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, layer: Record
) -> None:
    """Add the layer's inputs to its outputs' totals. A unit's total then stands for its output."""
    totals, forms = scratch.totals, scratch.forms
    n = lp.state.column_count
    first, stop = layer.first_output, layer.first_output + layer.output_count
    for k in range(layer.input_count):
        source, source_form = totals[layer.first_input + k], forms[layer.first_input + k]
        size = abs(source.constant) + l1_norm(source_form, n)
        source_error = source.error + (layer.input_count + 4) * ROUNDING_ERROR * size
        for t in range(first, stop):
            weight = row.weights[layer.offset + k * layer.output_count + t - first]
            totals[t].constant += weight * source.constant
            totals[t].error += abs(weight) * source_error
            totals[t].error += ROUNDING_ERROR * abs(totals[t].constant)
            add_multiple(forms[t], weight, source_form, n)
    if not layer.makes_units:
        return

    # All units are bounded before any is added, which keeps those linear programs small.
    for t in range(first, stop):
        _bound_unit(row, lp, scratch, totals[t], forms[t])
    takes_ball_cuts = lp.state.has_bent_cost and not (layer.reads_units or row.is_squared)
    for t in range(first, stop):
        line = _add_unit(lp, scratch.nodes[0], totals[t], forms[t])
        if line == NONE:
            continue
        lp.lines[line].reads_units = layer.reads_units
        if takes_ball_cuts:
            _add_ball_cut(row, lp, scratch, line)


@lean_kernel
def _bound_unit(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, unit: Record, form: Array
) -> None:
    """Write bounds on a unit's input to `unit`. The work stops as soon as its sign is proved."""
    n = lp.state.column_count
    basis = scratch.bases[0]
    objective = basis[FORM]
    unit.low, unit.high = interval_bounds(lp, form, unit.constant)
    scale = l1_norm(form, n)
    likely_sign = 1.0 if unit.constant > 0 else -1.0
    for sign in (likely_sign, -likely_sign):  # minimise ``sign * input``
        if unit.low < 0 < unit.high and scale > 0:
            set_multiple(objective, sign / scale, form, n)
            restart(basis, n, objective, lp.lower, lp.upper)
            at_zero = -sign * unit.constant / scale  # the objective where the input is 0
            least = minimise(row.segments, lp, scratch.nodes[0], basis, objective, at_zero)
            end = sign * scale * min(least - at_zero, 0.0)
            if sign > 0:
                unit.low = max(unit.low, end)
            else:
                unit.high = min(unit.high, end)
    unit.error += 16 * ROUNDING_ERROR * (scale + abs(unit.constant))


@lean_kernel
def _add_unit(lp: LinearRelaxation, root: Array, unit: Record, form: Array) -> int:
    """Turn `unit` and its `form` from the unit's input into its output.

    Returns the line of its input, or NONE if its sign is known.
    """
    if unit.low >= 0:  # always on
        return NONE
    if not unit.high > 0:  # always off
        clear(form, lp.state.column_count)
        unit.constant = 0.0
        return NONE
    scale = max(unit.high, -unit.low)
    k = add_line(lp, root, form, unit.constant, scale)
    limits = line_range(lp, root, k)
    limits.low, limits.high = unit.low / scale, unit.high / scale
    output = add_column(lp, 0.0, limits.high)
    lp.lines[k].output = output
    clear(form, lp.state.column_count)
    form[output] = scale
    unit.constant = 0.0
    return k


@lean_kernel
def _add_ball_cut(
    row: NetworkRow, lp: LinearRelaxation, scratch: NetworkScratch, line: int
) -> None:
    """Add ``form v + constant - output >= 0`` for the unit whose input is `line`, if possible."""
    root, spare_form = scratch.nodes[0], scratch.forms[-1]
    cutoff = line_range(lp, root, lp.state.cost_line).high
    constant = ball_cut(row, lp, line, cutoff, spare_form)
    if constant >= 0:
        k = add_cut(lp, root, spare_form, constant, lp.lines[line].output)
        line_range(lp, root, k).low = 0.0
    clear(spare_form, lp.state.column_count)


@lean_kernel
def add_hull_cuts(lp: LinearRelaxation, root: Array, zeros: Array) -> None:
    """Add a line for `tighten_units` to fill, for each unit whose output may be of help."""
    line_count = lp.state.line_count
    for k in range(line_count):
        output = lp.lines[k].output
        if output == NONE:
            continue
        may_help = False
        for later in range(k + 1, line_count):
            weight = lp.forms[later, output]
            if weight > 0 or (weight < 0 and lp.lines[later].output != NONE):
                may_help = True
        if may_help:
            lp.lines[k].hull_cut = add_cut(lp, root, zeros, 0.0, output)
            for j in range(lp.state.first_unit_column):
                widen_span(lp.spans[j], lp.lines[k].hull_cut)


@lean_kernel
def compute_influences(row: NetworkRow, lp: LinearRelaxation) -> None:
    """Write each unit's `influence`, from the constraints back through the absolute weights."""
    for constraint in row.constraints:
        lp.lines[constraint.line].influence = 1.0
    for k in range(lp.state.line_count - 1, -1, -1):
        line = lp.lines[k]
        if line.output == NONE:
            continue
        for later in range(k + 1, lp.state.line_count):
            line.influence += abs(lp.forms[later, line.output]) * lp.lines[later].influence
