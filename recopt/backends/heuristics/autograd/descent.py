"""Gradient descent on the Lagrangian of recourse, for many rows at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from recopt.backends.heuristics.autograd.surface import doubles, policy_gain, surface_of, tensor
from recopt.backends.heuristics.coordinates import Coordinates
from recopt.backends.heuristics.state import HeuristicState
from recopt.numerics import Floats
from recopt.space.reach import reachable_levels
from recopt.space.space import Space

# A squared loss toward the boundary never crosses it, so descent aims this many logits beyond.
AIM = 0.5
_STEPS_A_CHECK = 5
_CHECKS_A_BLIND_TRY = 5
_HINGE_WEIGHT = 1.0

# From some rows of a hunt and their variables to a change in min-max coordinates.
Decode = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Lagrangian:
    """``(aim - f(x + change))^2 + weight * |change|_1 + hinges``, for the rows of a hunt.

    The change is first held inside the row's box. The hinges charge for the part of it that goes
    against a monotone feature's direction, which the box alone would hide from the gradient.
    """

    def __init__(self, state: HeuristicState, device: Any) -> None:
        surface, space = surface_of(state.compiled, device), state.space
        self.state, self.device, self.coordinates = state, device, surface.coordinates
        self._gain = policy_gain(state.compiled, state.old, state.task.margin, device)
        self.low, self.high = (tensor(end, device) for end in _own_box(state, self.coordinates))
        self.prices = tensor(_prices(space, self.coordinates), device)
        owner, level = self.coordinates.owner, self.coordinates.level
        self._is_own_level = tensor((level >= 0) & (state.old[:, owner] == level), device)
        self._owner = torch.as_tensor(owner, device=device)
        ways = np.array([(d.action_high > 0) - (d.action_low < 0) * 1.0 for d in space.domains])
        self._ways = tensor(ways[owner] * (level < 0), device)
        self._links = (
            tensor(_link_matrix(space, self.coordinates), device) if space.links.sources else None
        )
        self._first = np.searchsorted(owner, np.arange(len(space.schema))).tolist()
        self._scales = tensor(self.coordinates.scale[self._first], device)
        self._old = tensor(np.nan_to_num(state.old, nan=1.0), device)
        self._follows = {
            i: tensor(~each.stays(state.old) & ~np.isnan(state.old[:, i]), device)
            for i, each in space.derived.items()
        }

    def boxed(self, at: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        return torch.clamp(change, self.low[at], self.high[at])

    def own_action(self, at: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        """The change inside the box. A category's own level gives up what the others gain."""
        change = self.boxed(at, change)
        if not self.coordinates.categories:
            return change
        totals = change.new_zeros(len(change), self.state.old.shape[1])
        gained = totals.index_add(1, self._owner, change)[:, self._owner]
        return change - self._is_own_level[at] * gained

    def terms(self, at: torch.Tensor, change: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """By how many logits the rows are accepted after a change, and its priced length."""
        whole = self.own_action(at, change)
        whole = whole if self._links is None else whole @ self._links
        whole = self._with_derived(at, whole)
        return self._gain(at, whole), whole.abs() @ self.prices

    def _with_derived(self, at: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        """The whole change, in which each derived feature follows its formula."""
        for derivation in self.state.space.derived.values():
            column = self._first[derivation.position]
            value = derivation.evaluated(self._old[at] + change[:, self._first] * self._scales)
            moved = (value - self._old[at, derivation.position]) / self.coordinates.scale[column]
            change = change.clone()
            change[:, column] = (
                moved.nan_to_num(0.0, 0.0, 0.0) * self._follows[derivation.position][at]
            )
        return change

    def __call__(
        self, at: torch.Tensor, change: torch.Tensor, aim: Any, weight: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss and the gain of each row."""
        gain, length = self.terms(at, change)
        hinges = torch.relu(-self._ways * change).sum(dim=1)
        return (aim - gain) ** 2 + weight * length + _HINGE_WEIGHT * hinges, gain


def descend(
    lagrangian: Lagrangian,
    start: torch.Tensor,
    decode: Decode,
    confine: Decode,
    weights: Floats,
    rate: float,
    steps: int,
    *,
    to_the_end: bool = False,
) -> None:
    """Adam on each row's variables, until the model accepts the point that they lead to.

    `confine` puts variables back where they may be. A row whose relaxed point is accepted and whose
    rounded one is not aims further. With `to_the_end`, rows go on after they are accepted.
    """
    state, device = lagrangian.state, lagrangian.device
    at, weight = torch.arange(len(start), device=device), tensor(weights, device)
    values, aim = start.detach(), torch.full_like(weight, AIM)
    mean, square = torch.zeros_like(values), torch.zeros_like(values)
    for step in range(steps + 1):
        change = decode(at, values.requires_grad_())
        loss, gain = lagrangian(at, change, aim, weight)
        slope = torch.autograd.grad(loss.sum(), values)[0].nan_to_num(0.0, 0.0, 0.0)
        mean, square = mean.lerp(slope, 0.1), square.lerp(slope**2, 0.001)
        stride = (
            mean / (1 - 0.9 ** (step + 1)) / ((square / (1 - 0.999 ** (step + 1))).sqrt() + 1e-8)
        )
        values = confine(at, values.detach() - rate * stride)
        if step % _STEPS_A_CHECK and step < steps:
            continue
        is_blind = step == steps or step % (_STEPS_A_CHECK * _CHECKS_A_BLIND_TRY) == 0
        is_new = torch.as_tensor(np.isinf(state.cost), device=device)[at]
        crossed = (gain.detach() > 0) & is_new
        tried = crossed | is_blind
        rows = at[tried].cpu().numpy()
        action = doubles(lagrangian.own_action(at[tried], change.detach()[tried]))
        state.attempt(
            rows, lagrangian.coordinates.moved(state.old[rows], action), cheaper_only=True
        )
        is_refused = torch.as_tensor(np.isinf(state.cost), device=device)[at]
        aim = aim + AIM * (crossed & is_refused)
        is_open = (is_refused | to_the_end) & (square > 0).any(dim=1)
        at, values, aim, weight, mean, square = (
            each[is_open] for each in (at, values, aim, weight, mean, square)
        )
        if len(at) == 0 or state.is_late:
            return


def _own_box(state: HeuristicState, coordinates: Coordinates) -> tuple[Floats, Floats]:
    """Rows by columns: how far down and up an own action may go."""
    space, owner = state.space, coordinates.owner
    least, most = (
        np.array([getattr(d, end) for d in space.domains]) for end in ("action_low", "action_high")
    )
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
    for i, (floor, seen) in enumerate(zip(space.cost.lower_curves, space.seen, strict=True)):
        if seen.low < seen.high:
            ends = np.array([seen.low, seen.high])
            charges[i] = min(floor(ends, ends[::-1]).mean(), 1e30)
    usual = charges[space.movable & (charges > 0)]
    charges = np.minimum(charges / (np.median(usual) if len(usual) else 1.0), 1e6)
    return charges[coordinates.owner] * np.where(coordinates.level < 0, 1.0, 0.5)


def _link_matrix(space: Space, coordinates: Coordinates) -> Floats:
    """``own actions @ matrix`` is the whole change. A group whose column follows is left out."""
    matrix, scale = np.eye(len(coordinates)), coordinates.scale
    column = np.searchsorted(coordinates.owner, np.arange(len(space.schema)))
    for follower in (i for i in space.links.sources if i not in space.links.follower_tables):
        for source, rate, table in space.links.into(follower):
            a, b = column[source], column[follower]
            if table is not None and source in coordinates.categories:
                a += int(np.argmax(table))
            elif table is not None:  # a thermometer's column, spread over its ranks
                rate /= max(len(table) - 1, 1)
            matrix[:, b] += matrix[:, a] * rate * scale[a] / scale[b]
    return matrix
