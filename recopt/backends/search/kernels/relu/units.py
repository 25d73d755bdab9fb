"""A network's layers in the relaxation.

Each unit's input is bounded by two linear programs over what is there so far, the cost cutoff on
the cost included. So the bounds are those over the cost's ball, which is far smaller than its
box. A unit whose sign is then known needs no LP variable, and any other gets a LP variable and a
line.
"""

from recopt.backends.search.kernels.relu.balls import ball_cut
from recopt.backends.search.kernels.relu.cuts import minimise
from recopt.backends.search.kernels.relu.grow import add_line, add_lp_variable
from recopt.backends.search.kernels.relu.layout import FORM, LAST_BIT, Memory, Model, Row
from recopt.backends.search.kernels.relu.simplex import (
    add_multiple,
    clear,
    magnitude,
    restart,
    set_multiple,
)
from recopt.backends.search.kernels.relu.tighten import interval
from recopt.backends.search.kernels.trees.layout import NONE, Array, Record
from recopt.compiling import lean_kernel


@lean_kernel
def add_layer(row: Row, model: Model, memory: Memory, layer: Record) -> None:
    """Once a unit is added, its total stands for its output."""
    sums, forms, n = memory.sums, memory.forms, model.size.lp_variables
    first, stop = layer.first_output, layer.first_output + layer.outputs
    for i in range(layer.inputs):
        given, form = sums[layer.first_input + i], forms[layer.first_input + i]
        size = abs(given.constant) + magnitude(form, n)
        for t in range(first, stop):
            weight = row.weights[layer.offset + i * layer.outputs + t - first]
            sums[t].constant += weight * given.constant
            sums[t].error += abs(weight) * (given.error + (layer.inputs + 4) * LAST_BIT * size)
            sums[t].error += LAST_BIT * abs(sums[t].constant)
            add_multiple(forms[t], weight, form, n)
    for t in range(first, stop if layer.makes_units else first):
        _bound_unit(row, model, memory, sums[t], forms[t])
    for t in range(first, stop if layer.makes_units else first):
        line = _add_unit(model, memory.nodes[0], sums[t], forms[t])
        if line != NONE and not (layer.reads_units or row.is_squared or model.size.by_margin):
            _add_ball_cut(row, model, memory, line)


@lean_kernel
def _add_ball_cut(row: Row, model: Model, memory: Memory, line: int) -> None:
    ranges, form = memory.nodes[0, len(model.coordinates) :], memory.forms[len(memory.sums) - 1]
    constant = ball_cut(row, model, line, ranges[model.size.cost_line].high, form)
    if constant >= 0:
        form[model.lines[line].output] = -1.0
        k = add_line(model, memory.nodes[0], form, constant, 1.0)
        model.lines[k].owner, ranges[k].low = model.lines[line].output, 0.0
        model.lines[line].is_capped = True
    clear(form, model.size.lp_variables)


@lean_kernel
def _bound_unit(row: Row, model: Model, memory: Memory, unit: Record, form: Array) -> None:
    """Each program stops as soon as it has proved the unit's sign."""
    n, basis = model.size.lp_variables, memory.bases[0]
    unit.low, unit.high = interval(model, form, unit.constant)
    scale, objective = magnitude(form, n), basis[FORM]
    for way in (1.0, -1.0) if unit.constant > 0 else (-1.0, 1.0):
        if unit.low < 0 < unit.high and scale > 0:
            set_multiple(objective, way / scale, form, n)
            restart(basis, n, objective, model.lower, model.upper)
            cap = -way * unit.constant / scale
            least = minimise(row.segments, model, memory.nodes[0], basis, objective, cap)
            end = way * scale * min(least - cap, 0.0)
            if way > 0:
                unit.low = max(unit.low, end)
            else:
                unit.high = min(unit.high, end)
    unit.error += 16 * LAST_BIT * (scale + abs(unit.constant))


@lean_kernel
def _add_unit(model: Model, root: Array, unit: Record, form: Array) -> int:
    """Returns the line of its input, or NONE if its sign is known."""
    if unit.low >= 0:
        return NONE
    scale, k, output = max(unit.high, -unit.low), NONE, NONE
    if unit.high > 0:
        k = add_line(model, root, form, unit.constant, scale)
        own = root[len(model.coordinates) + k]
        own.low, own.high = unit.low / scale, unit.high / scale
        output = model.lines[k].output = add_lp_variable(model, 0.0, own.high)
    clear(form, model.size.lp_variables)
    unit.constant = 0.0
    if output != NONE:
        form[output] = scale
    return k


@lean_kernel
def weigh_units(row: Row, model: Model) -> None:
    """Each unit's `influence`: the most that its output can do to the constraints' lines."""
    for constraint in row.constraints:
        model.lines[constraint.line].influence = 1.0
    for k in range(model.size.lines - 1, -1, -1):
        line = model.lines[k]
        for later in range(k + 1, model.size.lines if line.output != NONE else 0):
            line.influence += abs(model.forms[later, line.output]) * model.lines[later].influence
