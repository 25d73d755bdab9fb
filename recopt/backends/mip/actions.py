"""The program for one row's cheapest action, and the way from its solution back to a point."""

import numpy as np

from recopt.backends.mip.activities import Activities
from recopt.backends.mip.box import ReachableBox
from recopt.backends.mip.formula import FormulaConstraints
from recopt.backends.mip.objective import Objective
from recopt.backends.mip.program import ONE, Linear, Program, total
from recopt.backends.mip.row import DerivedValue, RowDecision
from recopt.backends.no_good import NoGood
from recopt.deadline import Deadline
from recopt.ir.constraints import Constraint
from recopt.ir.terms import Change
from recopt.numerics import Floats, optimality_gap, tidy


class ActionProgram:
    """The actions for one row that cost at most `cost_cutoff`.

    Without a `tightening` it is a relaxation, whose optimum is a lower bound. With one, each
    constraint that rounding can decide must hold by that share of its range. Such a program finds
    actions that survive rounding, and proves nothing. Unless it is to `minimise`, any action is a
    solution.

    In the methods, a `solution` has a value for each column, `values` has one for each variable,
    and a `point` has one for each feature.
    """

    def __init__(
        self,
        row: RowDecision,
        cost_cutoff: float,
        *,
        tightening: float = 0.0,
        minimise: bool = True,
        deadline: Deadline | None = None,
    ) -> None:
        self.row = row
        self.cost_cutoff = cost_cutoff
        self.tightening = tightening
        self.program = Program(deadline=deadline or Deadline(np.inf))
        self.box = ReachableBox(self.program, row, cost_cutoff, tightening)
        self._limit_changes()
        self.objective = Objective(
            self.program, row.space, self.box.features, row.refinements.enclosures
        )
        box_bounds_cost = row.space.cost.is_max or np.isinf(cost_cutoff)
        if minimise or not box_bounds_cost:
            self._add_cost(minimise)
        self.activities = Activities(self.box, self.objective)
        self._formula = FormulaConstraints(self.activities)
        self._formula.require(row.formula, ONE)
        for no_good in row.refinements.no_goods:
            self._add_no_good(no_good)
        for derived in row.refinements.derived_values:
            self._add_derived_value(derived)

    def active_constraints(self, solution: Floats) -> list[Constraint]:
        """The constraints that the solution has switched on, and so means to satisfy."""
        switches = self._formula.switches
        return [constraint for constraint, switch in switches if switch.at(solution) > 0.5]

    def variable_values(self, solution: Floats) -> Floats:
        """Each variable's value as the solver gave it, which may be off a wide grid."""
        values = self.row.old.copy()
        for i, choice in self.box.choices.items():
            values[i] = choice.value(solution)
        return values

    def point(self, solution: Floats, values: Floats) -> Floats:
        """The solution as a row of features: on every grid, and with dependent values computed."""
        row = self.row
        point = values.copy()
        for i in self.box.choices:
            if i not in row.arithmetic:
                point[i] = self._nearest_allowed(i, values[i])
        for definition in row.decision.auxiliary.definitions:
            if definition.operation == "linear" and definition.equations[0] in row.constraints:
                self._solve_equation(definition.equations[0], solution, point)
        return row.space.derive(row.features, point[: len(row.features)])

    def _nearest_allowed(self, i: int, value: float) -> float:
        """A change in the last bits counts as none, unless it crosses into another cell."""
        old = self.row.old[i]
        is_noise = abs(value - old) <= 2 * np.spacing(abs(old) + 1e-30)
        new_cell, old_cell = self.row.decision.variables[i].cells.locate(np.array([value, old]))
        if is_noise and new_cell == old_cell:
            return float(old)
        return float(self.row.domains[i].project(old, value))

    def _solve_equation(self, equation: Constraint, solution: Floats, point: Floats) -> None:
        """Write to `point` the equation's first variable, more exactly than the solver had it."""
        first, *others = equation.terms
        choice = self.box.choices.get(first.variable)
        if choice is None or choice.domain.is_discrete:
            return
        assert isinstance(first, Change)
        rest = sum(self.row.activity(term, point[[term.variable]])[0] for term in others)
        change = -rest / first.factor
        moved = tidy(np.array(choice.old + change), max(abs(choice.old), abs(change)))
        if moved == choice.old:
            point[first.variable] = choice.old
            return
        # The rule's tolerance lets the value stay in the cell that the solver chose.
        if choice.is_convex:
            low, high = choice.pieces.low[0], choice.pieces.high[-1]
        else:
            piece = choice.piece(solution)
            low, high = choice.pieces.low[piece], choice.pieces.high[piece]
        point[first.variable] = np.clip(moved, low, high)

    def _limit_changes(self) -> None:
        for limit in self.row.limits:
            counted = [choice.is_moved for i, choice in self.box.choices.items() if limit.among[i]]
            self.program.require(total(counted), high=limit.most)

    def _add_cost(self, minimise: bool) -> None:
        most = self.cost_cutoff
        if not self.tightening:
            # A solver may call a program infeasible if all its solutions lie on a constraint.
            most = most + optimality_gap(most) / 4
        cost = self.objective.build(most)
        self.program.require(cost, high=most)
        if minimise:
            self.program.objective = cost

    def _add_no_good(self, no_good: NoGood) -> None:
        constraint = no_good.constraint
        indicators = self._indicators(no_good.values)
        if constraint is None:
            self._forbid_all([*indicators, ONE])
            return
        if constraint.forest is not None:
            leaves = self.activities.trees(constraint.forest).leaves
            indicators += [leaves.get(leaf) for leaf in no_good.leaves]
        for switched, switch in self._formula.switches:
            if switched is constraint:
                self._forbid_all([*indicators, switch])

    def _add_derived_value(self, derived: DerivedValue) -> None:
        has_result = self.box.indicator(derived.variable, derived.result)
        if has_result is not None:
            self._forbid_all([*self._indicators(derived.operands), ONE - has_result])

    def _indicators(self, values: dict[int, float]) -> list[Linear | None]:
        return [self.box.indicator(i, value) for i, value in values.items()]

    def _forbid_all(self, indicators: list[Linear | None]) -> None:
        """Require that not all of these 0/1 expressions are 1.

        None stands for one that this program cannot express, and then nothing is required.
        """
        stated = [indicator for indicator in indicators if indicator is not None]
        if len(stated) == len(indicators):
            self.program.require(total(stated), high=len(indicators) - 1)
