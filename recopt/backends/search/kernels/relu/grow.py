"""Adding a column or a line to the linear relaxation."""

import math

from recopt.backends.search.kernels.common import NONE, Array, Record
from recopt.backends.search.kernels.relu.layout import FAR, LinearRelaxation
from recopt.backends.search.kernels.relu.vectors import dot
from recopt.compiling import inner_kernel, lean_kernel


@lean_kernel
def add_column(lp: LinearRelaxation, low: float, high: float) -> int:
    """Returns the new column's index."""
    j = lp.state.column_count
    lp.state.column_count = j + 1
    lp.lower[j], lp.upper[j] = low, high
    lp.spans[j].first = lp.spans[j].stop = 0
    return j


@lean_kernel
def add_line(lp: LinearRelaxation, root: Array, form: Array, constant: float, scale: float) -> int:
    """Add ``(form v + constant) / scale``, with an open range at the `root`. Returns its index."""
    k = lp.state.line_count
    lp.state.line_count = k + 1
    width = lp.forms.shape[1]
    for j in range(width):
        lp.forms[k, j] = lp.transposed[j, k] = form[j] / scale
    for j in range(lp.state.column_count):
        if form[j] != 0:
            widen_span(lp.spans[j], k)
    line = lp.lines[k]
    line.constant = constant / scale
    line.weight = 1 / max(math.sqrt(dot(lp.forms[k], lp.forms[k], width)), 0.1)
    line.output = NONE
    line.hull_cut = NONE
    line.influence = 0.0
    line.owner = NONE
    limits = line_range(lp, root, k)
    limits.low, limits.high = -FAR, FAR
    return k


@lean_kernel
def add_cut(lp: LinearRelaxation, root: Array, form: Array, constant: float, output: int) -> int:
    """Add the line ``form v + constant - output``, for a unit's output. Returns its index."""
    k = add_line(lp, root, form, constant, 1.0)
    lp.forms[k, output] = -1.0
    lp.lines[k].owner = output
    lp.lines[k].weight = 1 / math.sqrt(1 + dot(form, form, output))
    return k


@inner_kernel
def widen_span(span: Record, k: int) -> None:
    """Make a column's span include line k, which is not before its first line."""
    if span.stop == 0:
        span.first = k
    span.stop = max(span.stop, k + 1)


@inner_kernel
def line_range(lp: LinearRelaxation, node: Array, k: int) -> Record:
    """The RANGE of line k at a node. Writing to it changes the node."""
    return node[len(lp.coordinates) + k]
