"""Links, guarded rows and limits on changes, as rows of a program."""

from collections.abc import Mapping

import numpy as np

from recopt.programs.choice import Choice
from recopt.programs.program import ONE, Linear, Program, total, weighted
from recopt.space.joint import GuardedRow, LinearRow
from recopt.space.numbers import Floats, above, common_unit, last_where
from recopt.space.reach import own_reach
from recopt.space.space import Space


class JointRules:
    """Adds one row's joint rules to a program.

    A guard over real features cannot be *strictly* false in a program. With a `gap` of 0 it may
    count as false at its boundary, which is a relaxation; a `gap` above 0 tightens.
    """

    def __init__(
        self, program: Program, space: Space, old: Floats, choices: Mapping[int, Choice], gap: float
    ) -> None:
        self.program, self.space, self.old, self.choices, self.gap = (
            program,
            space,
            old,
            choices,
            gap,
        )
        self.acts = {i: choice.moves for i, choice in choices.items()}
        self.own: dict[int, Linear] = {}

    def add(self, low: Floats, high: Floats) -> None:
        for follower in self.space.links.sources:
            if not self.space.schema.features[follower].is_stuck(self.old[follower]):
                self._add_link(follower, *own_reach(self.space, follower, self.old, low, high))
        for guarded in self.space.rows:
            self._add_row(guarded)
        for limit in self.space.limits:
            counted = (acts for i, acts in self.acts.items() if limit.among[i])
            self.program.require(total(counted), high=limit.most)

    def _change(self, i: int) -> Linear:
        return self.choices[i].change if i in self.choices else Linear()

    def _add_link(self, follower: int, least: float, most: float) -> None:
        program, domain = self.program, self.space.domains[follower]
        sources, rates = zip(*self.space.links.sources[follower], strict=True)
        own = self._change(follower) - weighted(rates, map(self._change, sources))
        slack = float(self.space.links.tolerance(follower, self.old, self.old))
        acts = self.acts[follower] = program.variable() if domain.acts else Linear()
        for sign, limit in ((1.0, domain.action_high), (-1.0, -domain.action_low)):
            self._require_if(ONE - acts, own * sign, 0.0, slack)
            self._require_if(acts, own * sign, limit, slack)
        if domain.step and domain.acts:
            ends = np.floor(min(least, 0) / domain.step), np.ceil(max(most, 0) / domain.step)
            off_step = own - program.variable(*ends) * domain.step
            for sign in (1.0, -1.0):
                self._require_if(ONE, off_step * sign, 0.0, slack)
        self.own[follower] = own

    def _add_row(self, guarded: GuardedRow) -> None:
        allowance = float(guarded.allowance(self.space.schema, self.old))
        if np.isinf(allowance):
            return
        side, slack = self._left_side(guarded.row)
        applies = ONE if guarded.guard is None else self._may_hold(guarded.guard)
        for sign in (1.0, -1.0) if guarded.row.is_equality else (1.0,):
            self._require_if(applies, side * sign, allowance, slack)

    def _require_if(self, switch: Linear, side: Linear, most: float, slack: float) -> None:
        """``side <= most`` to the rules' tolerance `slack`, wherever `switch` is 1.

        Solvers' presolves go wrong on rows that are whole but for a tolerance, so a row on a grid
        is made exactly whole. The tolerance is there for rounding; a real feature gets none.
        """
        if not side.terms:
            most += slack
        elif self.program.is_whole(side):
            side, unit, constant = self._in_units(side)
            most = np.floor((most + slack - constant) / unit) if unit else most + slack - constant
        self.program.require_if(switch, side, most)

    def _in_units(self, side: Linear) -> tuple[Linear, float, float]:
        """The terms as whole multiples of a unit (0 if there is none), and the constant."""
        unit = common_unit(side.terms.values()) if self.program.is_whole(side) else 0.0
        terms = {v: float(round(c / unit)) if unit else c for v, c in side.terms.items()}
        return Linear(terms), unit, side.constant

    def _left_side(self, row: LinearRow) -> tuple[Linear, float]:
        at_rest, slack = row.value(self.old, self.old)
        parts = [Linear(constant=float(at_rest))]
        for term in row.terms:
            choice = self.choices.get(term.feature)
            if choice is None or term.when == "old":
                continue
            if term.table is None:
                parts.append(choice.change * term.coefficient)
            else:
                parts.append(choice.straight(term.at(choice.pieces.low) - term.at(choice.old)))
        return total(parts), float(slack)

    def _may_hold(self, guard: LinearRow) -> Linear:
        """A 0/1 expression that is 1 whenever the guard holds."""
        moving = [i for i in guard.moving if i in self.choices]
        if not moving:
            return Linear(constant=float(guard.holds(self.old, self.old)))
        if len(moving) == 1:  # its pieces were cut where the guard turns
            choice = self.choices[moving[0]]
            points = _with_values(self.old, moving[0], choice.pieces.low)
            return choice.straight(guard.holds(self.old, points).astype(np.float64))
        side, slack = self._left_side(guard)
        escapes = []
        for sign in (1.0, -1.0) if guard.is_equality else (1.0,):
            escapes.append(self.program.variable())
            self._require_above(escapes[-1], side * sign, slack)
        holds = ONE - total(escapes)
        self.program.require(holds, low=0)
        return holds

    def _require_above(self, switch: Linear, side: Linear, slack: float) -> None:
        """``side > slack`` wherever `switch` is 1: exactly on a grid, else as `gap` says."""
        terms, unit, constant = self._in_units(side)
        if unit:
            least = np.floor((slack - constant) / unit) + 1
        else:
            low, high = self.program.range_of(side)
            least = (slack + self.gap * (high - low + slack * 1e9) if self.gap else 0.0) - constant
        self.program.require_if(switch, terms * -1, -least)


def guard_cuts(space: Space, i: int, old: Floats, low: Floats, high: Floats) -> list[float]:
    """The values of feature i at which a guard that reads only it turns true or false."""
    cuts = []
    for guard in (guarded.guard for guarded in space.rows if guarded.guard is not None):
        if i not in guard.moving or guard.unreadable(space.schema, old):
            continue
        if not space.schema.features[i].is_numeric:
            continue

        def side(values: Floats, guard: LinearRow = guard) -> Floats:
            value, slack = guard.value(old, _with_values(old, i, values))
            return (value > slack).astype(np.float64) - (value < -slack) * guard.is_equality

        start = low[i]
        for _ in range(2):
            at_start = side(np.array([start]))
            start = above(last_where(lambda v, s=at_start: side(v) == s, start, high[i]))[0]  # type: ignore[misc]
            cuts.append(float(start))
            start = min(start, high[i])
    return cuts


def _with_values(old: Floats, i: int, values: Floats) -> Floats:
    points = np.tile(old, (len(values), 1))
    points[:, i] = values
    return points
