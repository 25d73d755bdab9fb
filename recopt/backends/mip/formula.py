"""A decision's and/or formula as linear constraints.

Each part has a *switch*, a 0/1 expression that makes it hold where it is 1. A `Conjunction` hands
its switch to every part, and a `Disjunction` splits it among them. A constraint whose activity is
never below `least` becomes

    activity >= rhs - (rhs - least) (1 - switch).
"""

from recopt.backends.mip.activities import Activities
from recopt.backends.mip.products import require_product
from recopt.backends.mip.program import Linear, total
from recopt.ir.constraints import Conjunction, Constraint, Formula


class FormulaConstraints:
    """`switches` has each constraint that was required, with its switch."""

    def __init__(self, activities: Activities) -> None:
        self.activities = activities
        self.box = activities.box
        self.program = activities.program
        self.switches: list[tuple[Constraint, Linear]] = []

    def require(self, formula: Formula, switch: Linear) -> None:
        """Make the formula hold wherever `switch` is 1."""
        if isinstance(formula, Constraint):
            self._require_constraint(formula, switch)
        elif isinstance(formula, Conjunction):
            for part in formula.parts:
                self.require(part, switch)
        else:
            self._require_any(formula.parts, switch)

    def _require_any(self, disjuncts: tuple[Formula, ...], switch: Linear) -> None:
        if not disjuncts:
            self.program.require(switch, high=0)
            return
        binaries = [self.program.add_column() for _ in range(len(disjuncts) - 1)]
        remainder = switch - total(binaries)  # so the last disjunct needs no column
        self.program.require(remainder, low=0)
        for disjunct, own_switch in zip(disjuncts, [*binaries, remainder], strict=True):
            self.require(disjunct, own_switch)

    def _require_constraint(self, constraint: Constraint, switch: Linear) -> None:
        self.switches.append((constraint, switch))
        if constraint.is_product:
            require_product(self.box, constraint, switch)
            return
        waivers = self._waivers(constraint)
        activity, rhs = self.activities.inequality(constraint)
        self.program.require_if(switch - waivers, activity, rhs)

    def _waivers(self, constraint: Constraint) -> Linear:
        """How many variables are in a tail along which the activity may rise without end.

        The constraint may hold further out in such a tail, so a relaxation must waive it there.
        """
        box = self.box
        waivers = []
        for (i, direction), last in box.tails.items():
            may_rise = (constraint.is_relu and box.row.feeds_relu(i)) or any(
                term.variable == i and box.rises_past(term, last, direction)
                for term in constraint.terms
            )
            if may_rise:
                waivers.append(box.tail_indicator(i, direction))
        return total(waivers)
