"""The product p = a b of two variables, enclosed piece by piece (McCormick, 1976).

Let A be an end of the piece that a is in, and B one of b's. Then (a - A)(b - B) has a known sign s:

    s (p - A b - B (a - A)) >= 0.

A is constant on each piece of a, so A b is linear in the parts of b that each of those pieces
takes, and likewise B (a - A). Where either piece is one value, the four constraints are exact.
Elsewhere they are off by at most a quarter of the product of the two widths.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from recopt.backends.mip.box import Box
from recopt.backends.mip.choice import Choice
from recopt.backends.mip.pieces import Pieces
from recopt.backends.mip.program import Linear, Program, Ranged, Sort, total, weighted
from recopt.ir.constraints import Constraint
from recopt.numerics import Floats

_LAST_BITS = 1e-13


def require_product(box: Box, constraint: Constraint, switch: Linear) -> None:
    program, variables = box.program, [term.variable for term in constraint.terms]
    p, a, b = (_choice(box, i) for i in variables)
    program.has_real_features = True
    if constraint in box.row.quotients:  # a = p / b
        program.require(switch + b.straight(1.0 * (b.pieces.low == 0)), high=1)
        if variables[0] not in box.choices and p.old == 0:
            program.require(switch - a.straight(1.0 * (a.pieces.low == 0)), high=0)
    if not b.along and (a.along or len(b.pieces) < len(a.pieces)):
        a, b = b, a
    result, factor, other = (each.ranged(*_ends(each)) for each in (p, a, b))
    sizes = [max(-each.least, each.most) for each in (result, factor, other)]
    size, times_b = sizes[0] + 5 * sizes[1] * sizes[2], _multiplier(program, a, other)
    switches = {sign: switch - _waivers(box, variables, sign) for sign in (1.0, -1.0)}
    for a_is_high, a_end in enumerate(_ends(a)[: 2 if a.along else 1]):
        rest = result.value - times_b(a_end)
        times_offset = _multiplier(program, b, a.ranged(*(end - a_end for end in _ends(a))))
        for b_is_high, b_end in enumerate(_ends(b)):
            sign = 1.0 if a_is_high == b_is_high else -1.0
            side = Ranged((rest - times_offset(b_end)) * sign, -size, size)
            program.require_if(switches[sign], side, box.row.rhs[constraint][0] - _LAST_BITS * size)


def _choice(box: Box, i: int) -> Choice:
    if i in box.choices:
        return box.choices[i]
    only = Pieces(box.old[[i]], box.old[[i]])
    return Choice(box.program, box.row.domains[i], box.old[i], only, most_steps=0, is_convex=False)


def _ends(choice: Choice) -> tuple[Floats, Floats]:
    return np.nan_to_num(choice.pieces.low), np.nan_to_num(choice.pieces.high)


def _multiplier(program: Program, choice: Choice, amount: Ranged) -> Callable[[Floats], Linear]:
    """From a height for each piece of `choice`, to the chosen piece's height times `amount`."""
    width = amount.most - amount.least
    if not width:
        return lambda heights: choice.straight(heights * amount.least)
    if len(choice.pieces) == 1:
        return lambda heights: amount.value * heights[0]
    shares = [program.variable(sort=Sort.REAL) for _ in choice.inside]
    for share, inside in zip(shares, choice.inside, strict=True):
        program.require(share - inside, high=0)
    program.require(total(shares) * width - amount.value, -amount.least, -amount.least)
    return lambda heights: (
        choice.straight(heights * amount.least) + weighted(heights * width, shares)
    )


def _waivers(box: Box, variables: list[int], sign: float) -> Linear:
    """At least 1 only where ``sign (p - a b)`` rises as one of the three goes on along a tail."""
    waivers = [box.in_tail(variables[0], sign)]
    for (i, j), direction in product((variables[1:], variables[:0:-1]), (1.0, -1.0)):
        if (i, direction) in box.tails:
            other, both = _choice(box, j), box.program.variable()
            is_rising = sign * direction * sum(_ends(other)) < 0
            box.program.require(both - box.in_tail(i, direction), high=0)
            box.program.require(both - other.straight(np.where(is_rising, 1.0, 0.0)), high=0)
            waivers.append(both)
    return total(waivers)
