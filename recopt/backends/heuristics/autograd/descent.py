"""Gradient descent on the Lagrangian of recourse, for many rows at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from recopt.backends.heuristics.autograd.surface import (
    doubles,
    finite,
    policy_score,
    surface_of,
    tensor,
)
from recopt.backends.heuristics.coordinates import Coordinates
from recopt.backends.heuristics.state import HeuristicState
from recopt.numerics import Floats
from recopt.space.reach import reachable_levels
from recopt.space.space import Space

# A squared loss toward the boundary never crosses it, so descent aims this many logits beyond.
AIM = 0.5
_STEPS_A_CHECK = 5  # how often the model is asked about the rows whose smooth score has crossed
_STEPS_A_FULL_CHECK = 25  # and about all rows, since rounding may get a row accepted earlier
_HINGE_WEIGHT = 1.0

# Takes positions among the state's rows, and a vector for each; gives another vector for each.
TensorMap = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Lagrangian:
    """``(aim - score(x + change))^2 + weight * |change|_1 + hinges``, for the rows of a state.

    Changes are (rows, columns) in min-max coordinates, and `at` has the positions of their rows.
    A change is first held inside its row's box, from `low` to `high`. The hinges charge for the
    part that goes against a monotone feature's direction, which the box hides from the gradient.
    """

    def __init__(self, state: HeuristicState, device: Any) -> None:
        space = state.space
        self.state = state
        self.device = device
        self.coordinates = surface_of(state.compiled, device).coordinates
        self._score = policy_score(state.compiled, state.old, state.task.margin, device)
        low, high = _own_box(state, self.coordinates)
        self.low = tensor(low, device)
        self.high = tensor(high, device)
        self.prices = tensor(_prices(space, self.coordinates), device)

        owner, level = self.coordinates.owner, self.coordinates.level
        self._owner = torch.as_tensor(owner, device=device)
        self._is_own_level = tensor((level >= 0) & (state.old[:, owner] == level), device)
        self._directions = tensor(_directions(space)[owner] * (level < 0), device)
        self._links = None
        if space.followers:
            self._links = tensor(_link_matrix(space, self.coordinates), device)

        # For derived features, whose formulas take values in the user's units.
        self._first = np.searchsorted(owner, np.arange(len(space.schema))).tolist()  # by feature
        self._scales = tensor(self.coordinates.scale[self._first], device)
        self._old = tensor(np.nan_to_num(state.old, nan=1.0), device)
        self._follows = {
            i: tensor(~derivation.stays(state.old) & ~np.isnan(state.old[:, i]), device)
            for i, derivation in space.derived.items()
        }

    def boxed(self, at: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        return torch.clamp(change, self.low[at], self.high[at])

    def own_action(self, at: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        """The change inside the box. A category's own level gives up what the others score."""
        change = self.boxed(at, change)
        if not self.coordinates.categories:
            return change
        totals = change.new_zeros(len(change), self.state.old.shape[1])
        gained = totals.index_add(1, self._owner, change)[:, self._owner]
        return change - self._is_own_level[at] * gained

    def terms(self, at: torch.Tensor, change: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """By row: the score in logits above the cut-off, and the priced length of the change."""
        whole = self.own_action(at, change)
        if self._links is not None:
            whole = whole @ self._links
        whole = self._with_derived(at, whole)
        return self._score(at, whole), whole.abs() @ self.prices

    def _with_derived(self, at: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        """The whole change, in which each derived feature follows its formula."""
        for derivation in self.state.space.derived.values():
            column = self._first[derivation.position]
            value = derivation.evaluated(self._old[at] + change[:, self._first] * self._scales)
            moved = (value - self._old[at, derivation.position]) / self.coordinates.scale[column]
            change = change.clone()
            change[:, column] = finite(moved) * self._follows[derivation.position][at]
        return change

    def __call__(
        self, at: torch.Tensor, change: torch.Tensor, aim: Any, weight: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss and the score of each row."""
        score, length = self.terms(at, change)
        hinges = torch.relu(-self._directions * change).sum(dim=1)
        return (aim - score) ** 2 + weight * length + _HINGE_WEIGHT * hinges, score


class _Adam:
    """Adam's moments, with a line for each row, so that rows can be dropped as they finish."""

    def __init__(self, values: torch.Tensor) -> None:
        self.mean = torch.zeros_like(values)
        self.square = torch.zeros_like(values)
        self.steps = 0

    def direction(self, gradient: torch.Tensor) -> torch.Tensor:
        """Update the moments, and return what to subtract at a learning rate of 1."""
        self.steps += 1
        self.mean = self.mean.lerp(gradient, 0.1)
        self.square = self.square.lerp(gradient**2, 0.001)
        mean = self.mean / (1 - 0.9**self.steps)
        square = self.square / (1 - 0.999**self.steps)
        return mean / (square.sqrt() + 1e-8)

    def keep(self, rows: torch.Tensor) -> None:
        self.mean = self.mean[rows]
        self.square = self.square[rows]


def descend(
    lagrangian: Lagrangian,
    start: torch.Tensor,
    decode: TensorMap,
    confine: TensorMap,
    weights: Floats,
    rate: float,
    steps: int,
    *,
    to_the_end: bool = False,
) -> None:
    """Run Adam on each row's variables, until the model accepts the point that they lead to.

    Accepted points are offered to the Lagrangian's state.

    Parameters
    ----------
    start : (rows, variables)
    decode, confine
        From variables to a change in min-max coordinates; and to the nearest allowed variables.
    weights : (rows,)
        Of the change's length in the loss.
    to_the_end
        Whether rows go on after they are accepted, in search of a cheaper point.
    """
    state, device = lagrangian.state, lagrangian.device

    def has_no_point(at: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(np.isinf(state.cost), device=device)[at]

    at = torch.arange(len(start), device=device)
    weight = tensor(weights, device)
    aim = torch.full_like(weight, AIM)
    values = start.detach()
    adam = _Adam(values)
    for step in range(steps + 1):
        change = decode(at, values.requires_grad_())
        loss, score = lagrangian(at, change, aim, weight)
        gradient = finite(torch.autograd.grad(loss.sum(), values)[0])
        values = confine(at, values.detach() - rate * adam.direction(gradient))
        is_last = step == steps
        if step % _STEPS_A_CHECK != 0 and not is_last:
            continue

        has_crossed = (score.detach() > 0) & has_no_point(at)
        tried = has_crossed | (is_last or step % _STEPS_A_FULL_CHECK == 0)
        rows = at[tried].cpu().numpy()
        action = doubles(lagrangian.own_action(at[tried], change.detach()[tried]))
        proposals = lagrangian.coordinates.moved(state.old[rows], action)
        state.attempt(rows, proposals, cheaper_only=True)

        # A row whose smooth point is accepted, and whose rounded one is not, aims further.
        is_refused = has_no_point(at)
        aim = torch.where(has_crossed & is_refused, aim + AIM, aim)
        has_gradient = (adam.square > 0).any(dim=1)
        goes_on = (is_refused | to_the_end) & has_gradient
        at, values, aim, weight = at[goes_on], values[goes_on], aim[goes_on], weight[goes_on]
        adam.keep(goes_on)
        if len(at) == 0 or state.is_late:
            return


def _directions(space: Space) -> Floats:
    """By feature: 1 if it may only rise, -1 if it may only fall, and else 0."""
    may_rise = np.array([domain.action_high > 0 for domain in space.domains], dtype=float)
    may_fall = np.array([domain.action_low < 0 for domain in space.domains], dtype=float)
    return may_rise - may_fall


def _own_box(state: HeuristicState, coordinates: Coordinates) -> tuple[Floats, Floats]:
    """Rows by columns: how far down and up an own action may go."""
    space = state.space
    owner = coordinates.owner
    least = np.array([domain.action_low for domain in space.domains])
    most = np.array([domain.action_high for domain in space.domains])
    low = np.maximum(np.nan_to_num(state.low - state.old), least)[:, owner] / coordinates.scale
    high = np.minimum(np.nan_to_num(state.high - state.old), most)[:, owner] / coordinates.scale
    for i, columns in coordinates.categories.items():
        levels = coordinates.level[columns]
        reachable = reachable_levels(space, i, state.old, state.task.cost_cutoff)[:, : len(levels)]
        low[:, columns] = high[:, columns] = 0.0
        if reachable.size:
            high[:, columns] = reachable & (state.old[:, i, None] != levels)
    return low, high


def _prices(space: Space, coordinates: Coordinates) -> Floats:
    """What the problem's cost charges for each feature's whole range, relative to the median."""
    charges = np.zeros(len(space.schema))
    for i, (curve, seen) in enumerate(zip(space.cost.lower_curves, space.seen, strict=True)):
        if seen.low < seen.high:
            ends = np.array([seen.low, seen.high])
            charges[i] = min(curve(ends, ends[::-1]).mean(), 1e30)
    usual = charges[space.movable & (charges > 0)]
    charges = np.minimum(charges / (np.median(usual) if len(usual) else 1.0), 1e6)
    # A switch of category changes two columns, so each gets half.
    return charges[coordinates.owner] * np.where(coordinates.level < 0, 1.0, 0.5)


def _link_matrix(space: Space, coordinates: Coordinates) -> Floats:
    """Columns by columns: ``own actions @ matrix`` is the whole change, with what links add.

    A link into one column of a group is left out.
    """
    matrix = np.eye(len(coordinates))
    scale = coordinates.scale
    first_column = np.searchsorted(coordinates.owner, np.arange(len(space.schema)))
    for follower in space.followers:
        if follower in space.follower_columns:
            continue
        pushed = first_column[follower]
        for source, rate, table in space.pushes(follower):
            pushing = first_column[source]
            if table is not None and source in coordinates.categories:
                pushing += int(np.argmax(table))
            elif table is not None:  # a thermometer's column, spread over its ranks
                rate /= max(len(table) - 1, 1)
            matrix[:, pushed] += matrix[:, pushing] * rate * scale[pushing] / scale[pushed]
    return matrix
