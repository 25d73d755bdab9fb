"""What the readings say of some points, so that the models need not be asked about most."""

from collections.abc import Callable
from functools import cache

import numpy as np

from recopt.backends.base import Task
from recopt.models.read import Reading
from recopt.numerics import Bools, Floats, Ints
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel
from recopt.space.conditions import combined, holds
from recopt.spec.base import Condition
from recopt.spec.conditions import Accepts
from recopt.spec.expressions import Comparison


def foreseen(task: Task, owner: Ints, new: Floats) -> tuple[Bools, Bools]:
    """Which points may meet the policy and every `Ensure`, and which are sure to."""
    compiled, space = task.compiled, task.compiled.space

    @cache
    def verdicts(compiled_model: CompiledModel, margin: float) -> Bools:
        """Which points the model may accept, and which it is sure to. It raises on some."""
        both = compiled_model.criterion(margin).foreseen(new)
        for each in compiled_model.reading.cells:
            for i, cells in enumerate(each):
                if cells.forbidden[:-1].any():
                    both[:, cells.forbidden[cells.locate(new[:, i])]] = False
        return both

    def meets(accepts: Accepts, negated: bool, is_hopeful: bool) -> Bools:
        margin = compiled.margin_of(accepts, task.margin, negated)
        return verdicts(compiled.model_of(accepts), margin)[0 if is_hopeful else 1]

    def is_true(comparison: Comparison) -> Bools:
        return holds(space.schema, comparison, task.rows[owner], new)

    return outlook(compiled, compiled.demanded, len(new), is_true, meets)


def outlook(
    compiled: Compiled,
    condition: Condition,
    count: int,
    is_true: Callable[[Comparison], Bools],
    meets: Callable[[Accepts, bool, bool], Bools],
) -> tuple[Bools, Bools]:
    """For which of `count` points a condition may hold, and for which it is sure to.

    `meets(accepts, negated, is_hopeful)` says the same of one model that was read.
    """

    def answer(is_hopeful: bool) -> Bools:
        def leaf(each: Accepts | Comparison, negated: bool) -> Bools:
            if isinstance(each, Comparison):
                return is_true(each)
            leans_to_yes = is_hopeful != negated
            if not isinstance(compiled.model_of(each).reading, Reading):
                return np.full(count, leans_to_yes)
            return meets(each, negated, leans_to_yes)

        return combined(condition, leaf)

    return answer(True), answer(False)
