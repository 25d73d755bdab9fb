"""Wachter, Mittelstadt and Russell (2018): gradient descent on the features themselves."""

from collections.abc import Sequence
from typing import Any

from recopt.backends.heuristics.base import Heuristic
from recopt.backends.heuristics.needs import checked_device, gradient_obstacle
from recopt.backends.heuristics.state import HeuristicState
from recopt.errors import SpecError
from recopt.problem.compiled import Compiled
from recopt.problem.problem import Problem
from recopt.spec.arguments import checked_amount, checked_count, checked_values

SWEEP = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)


class Wachter(Heuristic):
    """For differentiable models. It treats features as independent.

    Parameters
    ----------
    distance_weights
        The values of lambda, the weight of the L1 distance. All are run; the cheapest result wins.
    max_steps
        The most steps of one descent.
    device
        Where torch computes. The user's own module stays where it is.
    """

    name = "wachter"

    def __init__(
        self,
        *,
        distance_weights: Sequence[float] = SWEEP,
        max_steps: int = 200,
        device: Any = "cpu",
    ) -> None:
        self.distance_weights = checked_weights(distance_weights)
        self.max_steps = checked_count(max_steps, "max_steps", least=1)
        self.device = device

    def obstacle(self, compiled: Compiled) -> str | None:
        return gradient_obstacle(compiled)

    def prepare(self, problem: Problem, random_state: int) -> None:
        checked_device(self.device, self.name)

    def search(self, state: HeuristicState) -> None:
        from recopt.backends.heuristics.autograd.searches import descend_on_inputs

        descend_on_inputs(state, self.distance_weights, self.max_steps, self.device)


def checked_weights(weights: Any) -> tuple[float, ...]:
    values = checked_values(weights, "distance_weights")
    if not values:
        raise SpecError("distance_weights is empty. Give at least one, such as [0.1].")
    return tuple(checked_amount(value, "Each of distance_weights") for value in values)
