"""Links, guarded rows and limits on changes, as rows of a program."""

from collections.abc import Mapping

import numpy as np

from recopt.programs.choice import Choice
from recopt.programs.program import ONE, Linear, Program, total, weighted
from recopt.space.joint import GuardedRow, LinearRow
from recopt.space.numbers import Floats, above, common_unit, last_where, tolerance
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
        slack = self._slack(own, float(tolerance(self.old[follower])) / 2)
        self.acts[follower] = program.variable() if domain.acts else Linear()
        least, most = min(least, 0.0), max(most, 0.0)
        program.require(own - self.acts[follower] * least, low=-slack)
        program.require(own - self.acts[follower] * most, high=slack)
        if domain.step and domain.acts:
            steps = program.variable(np.floor(least / domain.step), np.ceil(most / domain.step))
            program.require(own - steps * domain.step, -slack, slack)
        self.own[follower] = own

    def _add_row(self, guarded: GuardedRow) -> None:
        allowance = float(guarded.allowance(self.space.schema, self.old))
        if np.isinf(allowance):
            return
        side, slack = self._left_side(guarded.row)
        applies = ONE if guarded.guard is None else self._may_hold(guarded.guard)
        for sign in (1.0, -1.0) if guarded.row.is_equality else (1.0,):
            self.program.require_if(applies, side * sign, allowance + self._slack(side, slack))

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

    def _slack(self, side: Linear, allowed: float) -> float:
        """The rules' tolerance absorbs rounding on a grid; a real feature must not feed on it."""
        return allowed if self.program.is_whole(side) else allowed * 1e-4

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
            self.program.require_if(
                escapes[-1], side * -sign, -self._first_above(side * sign, slack)
            )
        holds = ONE - total(escapes)
        self.program.require(holds, low=0)
        return holds

    def _first_above(self, side: Linear, slack: float) -> float:
        """A number at or below the least value above `slack` that `side` takes."""
        unit = common_unit(side.terms.values()) if self.program.is_whole(side) else 0.0
        if unit > 100 * slack:
            first = side.constant + (np.floor((slack - side.constant) / unit) + 1) * unit
            return float(max(first - unit / 4, slack))
        low, high = self.program.range_of(side)
        return slack + self.gap * (high - low + slack * 1e9)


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
