"""Adding a LP variable or a line to the model."""

import math

from recopt.backends.search.kernels.relu.layout import FAR, Model
from recopt.backends.search.kernels.relu.simplex import dot
from recopt.backends.search.kernels.trees.layout import NONE, Array
from recopt.compiling import lean_kernel


@lean_kernel
def add_lp_variable(model: Model, low: float, high: float) -> int:
    i = model.size.lp_variables
    model.lower[i], model.upper[i], model.size.lp_variables = low, high, i + 1
    return i


@lean_kernel
def add_line(model: Model, root: Array, form: Array, constant: float, scale: float) -> int:
    """The form and the constant, divided by `scale`, with no limits yet."""
    k, room = model.size.lines, model.forms.shape[1]
    model.size.lines, line, own = k + 1, model.lines[k], root[len(model.coordinates) + k]
    for i in range(room):
        model.forms[k, i] = model.transposed[i, k] = form[i] / scale
    line.constant, line.output, line.influence = constant / scale, NONE, 0.0
    line.owner, line.is_capped = NONE, False
    line.weight = 1 / max(math.sqrt(dot(model.forms[k], model.forms[k], room)), 0.1)
    own.low, own.high = -FAR, FAR
    return k
