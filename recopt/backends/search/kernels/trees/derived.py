"""Variables that follow others: their values at a point, and the rows that enclose a product."""

import math

from recopt.backends.search.kernels.common import NO, Array, Record
from recopt.backends.search.kernels.trees.joint import ADD, LINEAR, MULTIPLY, NOISE, SUBTRACT, Joint
from recopt.backends.search.kernels.trees.layout import CLOSED, Box, Goals, Moves
from recopt.backends.search.kernels.trees.pricing import is_within
from recopt.backends.search.kernels.trees.terms import term_activity
from recopt.compiling import lean_kernel

_LAST_BITS = 5e-16


@lean_kernel
def stride_of(piece: Record) -> float:
    """The change in value for each unit of position."""
    return (piece.last - piece.value) / piece.length if piece.length else 0.0


@lean_kernel
def follow(
    joint: Joint, goals: Goals, origin: Array, box: Box, point: Array, stays_put: bool
) -> bool:
    """Put each derived variable where its definition says. False if that is no allowed value.

    Where rounding leaves a choice of pieces, the origin wins; with `stays_put`, the present piece.
    """
    is_exact = True
    for f in range(len(point) if len(joint.definitions) else 0):
        variable, piece = joint.variables[f], joint.pieces[point[f]]
        if variable.feeds and not variable.is_derived:
            variable.value = piece.value + stride_of(piece) * variable.position
            is_exact &= variable.position == 0 or (variable.is_whole and variable.value % 1 == 0)
    for d in range(len(joint.definitions)):
        definition = joint.definitions[d]
        f, variable = definition.variable, joint.variables[definition.variable]
        point_was, point[f], variable.position = point[f], origin[f], 0.0
        variable.value = joint.pieces[origin[f]].value
        trigger = definition.trigger
        if (
            term_activity(joint, goals.constraints[trigger], point)[0]
            < goals.rhs[trigger].reject_below
        ):
            if box.extra[origin[f]] == CLOSED:
                return False
            continue
        variable.value, slack = _computed(joint, goals, definition, point, is_exact)
        point[f] = point_was if stays_put else origin[f]
        for attempt in range(4):
            if _fits(joint.pieces[point[f]], variable, slack) and box.extra[point[f]] < CLOSED:
                break
            if attempt == 3:
                return False
            near_value = variable.value + slack * ((attempt + 1) % 3 - 1)
            point[f] = locate(joint.pieces, box.low[f], box.high[f], near_value)
    return True


@lean_kernel
def _computed(
    joint: Joint, goals: Goals, definition: Record, point: Array, is_exact: bool
) -> tuple[float, float]:
    """A derived value, and how far it may be off. From exact operands it is the user's own."""
    if definition.operation == LINEAR:
        activity, noise = term_activity(joint, goals.constraints[definition.constraint], point)
        need, rest = goals.rhs[definition.constraint], joint.variables[definition.variable].value
        return (
            rest + activity - need.nominal,
            need.nominal - need.reject_below + noise + _LAST_BITS * abs(rest),
        )
    left, right = joint.variables[definition.left].value, joint.variables[definition.right].value
    if definition.operation == ADD or definition.operation == SUBTRACT:
        value, size = left + right if definition.operation == ADD else left - right, abs(left)
    else:
        value, size = left * right if definition.operation == MULTIPLY else left / right, 0.0
    return value, 0.0 if is_exact else 10 * NOISE * (size + abs(value))


@lean_kernel
def _fits(piece: Record, variable: Record, slack: float) -> bool:
    """Whether the variable's value lies in the piece; if so, the variable gets its position
    there."""
    low, high, stride = min(piece.value, piece.last), max(piece.value, piece.last), stride_of(piece)
    if not (low - slack <= variable.value <= high + slack and slack < math.inf):
        return False
    position = (
        min(max((variable.value - piece.value) / stride, 0.0), piece.length) if stride else 0.0
    )
    if variable.is_whole and stride:
        position = position + 0.5 - (position + 0.5) % 1
        off = abs(piece.value + stride * position - variable.value)
        if off > slack + _LAST_BITS * abs(variable.value):
            return False
    variable.position = position
    return True


@lean_kernel
def locate(pieces: Array, low: int, high: int, value: float) -> int:
    """The last piece that starts at or before `value`, or else the first."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if pieces[middle].start <= value else (low, middle)
    return low


@lean_kernel
def add_followers_relief(
    joint: Joint,
    goals: Goals,
    moves: Moves,
    box: Box,
    point: Array,
    cost_cutoff: float,
    relief: Array,
) -> None:
    """Credit each move with the derived variables that it moves, and rule out moving those
    alone."""
    variables = joint.variables
    for f in range(len(point)):
        variables[f].kept_piece, variables[f].kept_position = point[f], variables[f].position
    for f in range(len(point)):
        for p in range(
            box.low[f], box.high[f] if variables[f].feeds and not variables[f].is_derived else 0
        ):
            point[f], variables[f].position = p, 0.0
            is_possible = box.extra[p] < CLOSED and follow(
                joint, goals, moves.origin, box, point, NO
            )
            if not (is_possible and is_within(moves, joint, point, cost_cutoff)):
                relief[p] = -math.inf
            for d in range(len(joint.definitions) if is_possible else 0):
                derived = joint.definitions[d].variable
                relief[p] += relief[point[derived]] * (
                    point[derived] != variables[derived].kept_piece
                )
        point[f], variables[f].position = variables[f].kept_piece, variables[f].kept_position
    for f in range(len(point)):
        point[f], variables[f].position = variables[f].kept_piece, variables[f].kept_position
        for p in range(box.low[f], box.high[f] if variables[f].is_derived else 0):
            relief[p] = -math.inf


@lean_kernel
def enclose_products(joint: Joint, constraints: Array, box: Box) -> None:
    """Write McCormick's (1976) rows for each p = a b, from the node's ranges of a and b.

    At each corner (A, B) of those ranges, (a - A)(b - B) has a known sign s, so

        s (p - A B) - s B (a - A) - s A (b - B) >= 0.

    A quotient z = x / y is the product x = z y. If either range is one value, the rows are exact.
    """
    for d in range(len(joint.definitions)):
        definition = joint.definitions[d]
        if not definition.is_enclosed:
            continue
        first = constraints[definition.constraint].first_term
        a_ends = _value_range(joint.pieces, box, joint.terms[first + 1].variable)
        b_ends = _value_range(joint.pieces, box, joint.terms[first + 2].variable)
        for corner in range(4):
            a, b = a_ends[corner % 2], b_ends[corner // 2]
            sign = 1.0 if corner % 2 == corner // 2 else -1.0
            first = constraints[definition.constraint + corner].first_term
            _write_line(joint, box, joint.terms[first], sign, a * b)
            _write_line(joint, box, joint.terms[first + 1], -sign * b, a)
            _write_line(joint, box, joint.terms[first + 2], -sign * a, b)


@lean_kernel
def _value_range(pieces: Array, box: Box, f: int) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for p in range(box.low[f], box.high[f]):
        piece = pieces[p]
        if box.extra[p] < CLOSED and not math.isnan(piece.value):
            near = piece.value + stride_of(piece) * piece.near
            far = piece.value + stride_of(piece) * piece.far
            low, high = min(low, near, far), max(high, near, far)
    return (low, high) if low <= high else (0.0, 0.0)


@lean_kernel
def _write_line(joint: Joint, box: Box, term: Record, factor: float, centre: float) -> None:
    """The term ``factor * (value - centre)``, raised by what its last bits may hide."""
    for p in range(box.low[term.variable], box.high[term.variable]):
        piece, entry = joint.pieces[p], joint.entries[term.offset + p]
        value = centre if math.isnan(piece.value) else piece.value
        hidden = _LAST_BITS * abs(factor) * (abs(value) + abs(centre))
        entry.base, entry.slope = factor * (value - centre) + hidden, factor * stride_of(piece)
