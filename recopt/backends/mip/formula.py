"""A decision's formula as constraints.

Each part has a *switch*, a 0/1 expression that makes it hold where it is 1. `Conjunction` hands
its switch to every part, and `Some` splits it among them. A constraint whose activity is at
least `least` becomes

    activity >= need - (need - least) (1 - switch).
"""

from recopt.backends.mip.activities import Activities
from recopt.backends.mip.products import require_product
from recopt.backends.mip.program import Linear, total
from recopt.ir.constraints import Conjunction, Constraint, Formula


class FormulaConstraints:
    """`switches` has each constraint that was required, with its switch."""

    def __init__(self, activities: Activities) -> None:
        self.activities, self.box, self.program = activities, activities.box, activities.program
        self.switches: list[tuple[Constraint, Linear]] = []

    def require(self, formula: Formula, switch: Linear) -> None:
        if isinstance(formula, Constraint):
            self.switches.append((formula, switch))
            self._require_constraint(formula, switch)
        elif isinstance(formula, Conjunction):
            for part in formula.parts:
                self.require(part, switch)
        elif not formula.parts:
            self.program.require(switch, high=0)
        else:
            own = [self.program.variable() for _ in formula.parts[1:]]
            own.append(switch - total(own))
            self.program.require(own[-1], low=0)
            for part, its in zip(formula.parts, own, strict=True):
                self.require(part, its)

    def _require_constraint(self, constraint: Constraint, switch: Linear) -> None:
        if constraint.is_product:
            require_product(self.box, constraint, switch)
        else:
            self.program.require_if(
                switch - self._waivers(constraint), *self.activities.inequality(constraint)
            )

    def _waivers(self, constraint: Constraint) -> Linear:
        """How many variables are in a tail along which the constraint's activity may rise without
        end."""
        box = self.box
        return total(
            box.in_tail(i, direction)
            for (i, direction), last in box.tails.items()
            if (constraint.is_relu and box.row.feeds_relu(i))
            or any(t.variable == i and box.rises_past(t, last, direction) for t in constraint.terms)
        )
