"""The program for one row's cheapest action. It is a relaxation unless it is given a `gap`."""

import numpy as np

from recopt.backends.mip.activities import Activities
from recopt.backends.mip.box import Box
from recopt.backends.mip.deadline import Deadline
from recopt.backends.mip.formula import FormulaConstraints
from recopt.backends.mip.objective import Objective
from recopt.backends.mip.program import ONE, Linear, Program, total
from recopt.backends.mip.row import NoGood, RowDecision
from recopt.ir.constraints import Constraint
from recopt.ir.terms import Change
from recopt.numerics import Floats, optimality_gap, tidy


class ActionProgram:
    """Actions for one row that cost at most `cost_cutoff`.

    With a `gap` above 0, each constraint that rounding can decide must be passed by that share
    of its range. Such a program finds actions that survive rounding, and proves nothing.
    """

    def __init__(
        self,
        row: RowDecision,
        cost_cutoff: float,
        *,
        gap: float = 0.0,
        minimise: bool = True,
        deadline: Deadline | None = None,
    ) -> None:
        self.row, self.cost_cutoff, self.gap = row, cost_cutoff, gap
        self.program = program = Program(deadline=deadline or Deadline(np.inf))
        self.box = box = Box(program, row, cost_cutoff, gap)
        for limit in row.limits:
            moves = (choice.moves for i, choice in box.choices.items() if limit.among[i])
            program.require(total(moves), high=limit.most)
        self.objective = Objective(program, row.space, box.features, row.refinements.enclosures)
        if minimise or not (row.space.cost.is_max or np.isinf(cost_cutoff)):
            # A solver may call a program infeasible if all its solutions lie on a constraint.
            most = cost_cutoff if gap else cost_cutoff + optimality_gap(cost_cutoff) / 4
            cost = self.objective.build(most)
            program.require(cost, high=most)
            program.objective = cost if minimise else Linear()
        self.activities = Activities(box, self.objective)
        self._formula = FormulaConstraints(self.activities)
        self._formula.require(row.formula, ONE)
        for no_good in row.refinements.no_goods:
            self._exclude(no_good)
        for variable, values, result in row.refinements.computed:
            if (is_result := box.at(variable, result)) is not None:
                self._forbid([*(box.at(*each) for each in values.items()), ONE - is_result])

    def active_constraints(self, values: Floats) -> list[Constraint]:
        """The constraints that a solution means to pass."""
        return [
            constraint for constraint, switch in self._formula.switches if switch.at(values) > 0.5
        ]

    def variable_values(self, values: Floats) -> Floats:
        """A solution by variable, as the solver gave it: maybe off a wide grid."""
        raw = self.row.old.copy()
        for i, choice in self.box.choices.items():
            raw[i] = choice.value(values)
        return raw

    def point(self, values: Floats, raw: Floats) -> Floats:
        """A solution as a row of features: on every grid, with the followers in their places."""
        row, old, point = self.row, self.row.old, raw.copy()
        for i in (i for i in self.box.choices if i not in row.arithmetic):
            is_noise = abs(raw[i] - old[i]) <= 2 * np.spacing(abs(old[i]) + 1e-30)
            cells = row.decision.variables[i].cells.locate(np.array([raw[i], old[i]]))
            stays = is_noise and cells[0] == cells[1]
            point[i] = old[i] if stays else row.domains[i].project(old[i], raw[i])
        for definition in row.decision.auxiliary.definitions:
            if definition.operation == "linear" and definition.equations[0] in row.constraints:
                self._follow(definition.equations[0], values, point)
        return row.space.derive(row.features, point[: len(row.features)])

    def _follow(self, equation: Constraint, values: Floats, point: Floats) -> None:
        """Solve an equation for its first variable, more closely than the solver did."""
        (first, *others), row = equation.terms, self.row
        i, choice = first.variable, self.box.choices.get(first.variable)
        if choice is None or choice.domain.is_discrete:
            return
        assert isinstance(first, Change)
        change = (
            -sum(row.activity(term, point[[term.variable]])[0] for term in others) / first.factor
        )
        p = choice.piece(values)
        start, end = (0, -1) if choice.is_convex else (p, p)
        # The rule's tolerance lets it stay in the cell that the solver chose.
        moved = tidy(np.array(choice.old + change), max(abs(choice.old), abs(change)))
        inside = np.clip(moved, choice.pieces.low[start], choice.pieces.high[end])
        point[i] = choice.old if moved == choice.old else inside

    def _exclude(self, no_good: NoGood) -> None:
        constraint, parts = (
            no_good.constraint,
            [self.box.at(*each) for each in no_good.values.items()],
        )
        if constraint is not None and constraint.forest is not None:
            leaves = self.activities.trees(constraint.forest).leaves
            parts += [leaves.get(leaf) for leaf in no_good.leaves]
        switches = [switch for each, switch in self._formula.switches if each is constraint]
        for switch in [ONE] if constraint is None else switches:
            self._forbid([*parts, switch])

    def _forbid(self, parts: list[Linear | None]) -> None:
        """Not all of these 0/1 expressions are 1. If one cannot be stated, nothing is said."""
        stated = [part for part in parts if part is not None]
        if len(stated) == len(parts):
            self.program.require(total(stated), high=len(parts) - 1)
