"""What the readings say of some points, so that the models need not be asked about most."""

from functools import cache

import numpy as np

from recopt.backends.base import Task
from recopt.models.reading import Reading
from recopt.problem.member import Member
from recopt.space.conditions import combined, holds
from recopt.space.numbers import Bools, Floats, Ints
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import Comparison


def foreseen(task: Task, owner: Ints, new: Floats) -> tuple[Bools, Bools]:
    """Which points may meet the policy and every `Ensure`, and which are sure to."""
    compiled, space = task.compiled, task.compiled.space

    @cache
    def verdicts(member: Member, margin: float) -> Bools:
        """Which points the model may accept, and which it is sure to. It raises on some."""
        both = member.criterion(margin).foreseen(new)
        for each in member.reading.cells:
            for i, cells in enumerate(each):
                if cells.forbidden[:-1].any():
                    both[:, cells.forbidden[cells.locate(new[:, i])]] = False
        return both

    def answer(is_hopeful: bool) -> Bools:
        def leaf(each: Accepts | Comparison, negated: bool) -> Bools:
            if isinstance(each, Comparison):
                return holds(space.schema, each, task.rows[owner], new)
            member, leans_to_yes = compiled.member(each), is_hopeful != negated
            if not isinstance(member.reading, Reading):
                return np.full(len(new), leans_to_yes)
            margin = compiled.margin_of(each, task.margin, negated)
            return verdicts(member, margin)[0 if leans_to_yes else 1]

        return combined(compiled.demanded, leaf)

    return answer(True), answer(False)
