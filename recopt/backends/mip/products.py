"""The product p = a b of two variables, enclosed piece by piece (McCormick, 1976).

Let A be an end of the piece that a is in, and B one of b's. Then (a - A)(b - B) has a known sign s:

    s (p - A b - B (a - A)) >= 0.

A is constant on each piece of a, so A b is linear in the parts of b that each of those pieces
takes, and likewise B (a - A). Where either piece is one value, the four constraints are exact.
Elsewhere they are off by at most a quarter of the product of the two widths.
"""

from collections.abc import Callable

import numpy as np

from recopt.backends.mip.box import ReachableBox
from recopt.backends.mip.pieces import Intervals
from recopt.backends.mip.program import ColumnType, Linear, Program, Ranged, total, weighted
from recopt.backends.mip.variables import PieceChoice
from recopt.ir.constraints import Constraint
from recopt.numerics import Floats
from recopt.tolerances import MCCORMICK_NOISE


def require_product(box: ReachableBox, constraint: Constraint, switch: Linear) -> None:
    """Where `switch` is 1, require the first term's variable to be the product of the others'."""
    program = box.program
    variables = [term.variable for term in constraint.terms]
    p, a, b = (_choice_of(box, i) for i in variables)
    program.has_real_features = True
    if constraint in box.row.quotients:  # it stands for a = p / b
        program.require(switch + b.indicator(b.pieces.low == 0), high=1)
        if variables[0] not in box.choices and p.old == 0:
            program.require(switch - a.indicator(a.pieces.low == 0), high=0)
    # If a takes only single values, one of its ends is enough. So prefer such a factor for a.
    if not b.along and (a.along or len(b.pieces) < len(a.pieces)):
        a, b = b, a

    p_value, a_value, b_value = (choice.ranged(*_ends(choice)) for choice in (p, a, b))
    size = _magnitude(p_value) + 5 * _magnitude(a_value) * _magnitude(b_value)  # bounds each side
    rhs = box.row.rhs[constraint][0] - MCCORMICK_NOISE * size
    times_b = _multiplier(program, a, b_value)
    switches = {sign: switch - _waivers(box, variables, sign) for sign in (1.0, -1.0)}

    a_low, a_high = _ends(a)
    b_low, b_high = _ends(b)
    a_ends = [(a_low, 1.0)]  # each end A, with the sign of a - A
    if a.along:
        a_ends.append((a_high, -1.0))
    for a_end, a_sign in a_ends:
        p_less_end_times_b = p_value.value - times_b(a_end)
        times_offset = _multiplier(program, b, a.ranged(a_low - a_end, a_high - a_end))
        for b_end, b_sign in ((b_low, 1.0), (b_high, -1.0)):
            sign = a_sign * b_sign
            side = (p_less_end_times_b - times_offset(b_end)) * sign
            program.require_if(switches[sign], Ranged(side, -size, size), rhs)


def _choice_of(box: ReachableBox, i: int) -> PieceChoice:
    """A variable that cannot move gets a choice of one piece, which adds no column."""
    if i in box.choices:
        return box.choices[i]
    only_old = Intervals.of_points(box.old[[i]])
    domain = box.row.domains[i]
    return PieceChoice(box.program, domain, box.old[i], only_old, most_steps=0, is_convex=False)


def _ends(choice: PieceChoice) -> tuple[Floats, Floats]:
    """The low and the high ends of the pieces. A missing value counts as 0."""
    return np.nan_to_num(choice.pieces.low), np.nan_to_num(choice.pieces.high)


def _magnitude(expression: Ranged) -> float:
    return max(-expression.least, expression.most)


def _multiplier(
    program: Program, choice: PieceChoice, amount: Ranged
) -> Callable[[Floats], Linear]:
    """A function that takes a number for each piece, and gives the chosen one's times `amount`.

    For that, `amount` is split into a share for each piece, which is 0 unless it is chosen.
    """
    width = amount.most - amount.least
    if not width:
        return lambda numbers: choice.piecewise(numbers * amount.least)
    if len(choice.pieces) == 1:
        return lambda numbers: amount.value * numbers[0]
    shares = [program.add_column(kind=ColumnType.REAL) for _ in choice.inside]
    for share, inside in zip(shares, choice.inside, strict=True):
        program.require(share - inside, high=0)
    program.require(total(shares) * width - amount.value, -amount.least, -amount.least)

    def times_amount(numbers: Floats) -> Linear:
        return choice.piecewise(numbers * amount.least) + weighted(numbers * width, shares)

    return times_amount


def _waivers(box: ReachableBox, variables: list[int], sign: float) -> Linear:
    """At least 1 only where ``sign (p - a b)`` rises as one of the three goes on along a tail."""
    p, a, b = variables
    waivers = [box.tail_indicator(p, sign)]
    for factor, other_factor in ((a, b), (b, a)):
        for direction in (1.0, -1.0):
            if (factor, direction) not in box.tails:
                continue
            other = _choice_of(box, other_factor)
            low, high = _ends(other)
            is_rising = sign * direction * (low + high) < 0  # by piece of the other factor
            waiver = box.program.add_column()
            box.program.require(waiver - box.tail_indicator(factor, direction), high=0)
            box.program.require(waiver - other.indicator(is_rising), high=0)
            waivers.append(waiver)
    return total(waivers)
