"""Algorithm 1 and Proposition 2, for many rows and direct sets at once."""

import numpy as np
import torch

from recopt.backends.dear.mechanism import Mechanism
from recopt.backends.heuristics.autograd.descent import AIM, Lagrangian, descend
from recopt.backends.heuristics.autograd.surface import doubles, tensor
from recopt.backends.heuristics.state import HeuristicState
from recopt.numerics import Floats, Ints

RATE = 0.02


class Relaxation:
    """The smooth form of `Mechanism.realised`, for a hunt in which row r acts on set `which[r]`.

    Actions and changes are in min-max coordinates. Following categories are left out: a shift in
    their probabilities changes nothing until one switches.
    """

    def __init__(self, state: HeuristicState, mechanism: Mechanism, which: Ints) -> None:
        device, space, networks = mechanism.device, state.space, mechanism.networks
        self.lagrangian, self.networks = Lagrangian(state, device), networks
        self.which = torch.as_tensor(which, device=device)
        coordinates = self.lagrangian.coordinates
        self.to_z_scores = tensor(coordinates.scale / mechanism.coordinates.scale, device)
        self.x = mechanism.vectors(space, state.old)[:, None]
        self.code = networks.encode(self.x, self.which)
        self.anchor = networks.decode(self.code, self.x, self.which)
        self.direct = networks.direct[self.which, 0]
        stated = [*space.followers, *(i for bundle in space.bundles for i in bundle.features)]
        follows = (coordinates.level < 0) & ~np.isin(coordinates.owner, stated)
        self.follows = (1 - self.direct) * tensor(follows, device)

    def change(self, at: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        action = self.lagrangian.own_action(at, action * self.direct[at])
        acted = self.x[at] + (action * self.to_z_scores)[:, None]
        decoded = self.networks.decode(self.code[at], acted, self.which[at]) - self.anchor[at]
        return action + decoded[:, 0] / self.to_z_scores * self.follows[at]

    def confined(self, at: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        return self.lagrangian.boxed(at, action * self.direct[at])

    def closed_form(self, weight: float) -> tuple[torch.Tensor, Floats]:
        """Equation 4, ``d = m w / (lambda + |w|^2)``, inside the box; and a guess at its merit.

        The guess is the cost of a logit, divided by the share of the gap that the action closes.
        """
        at = torch.arange(len(self.x), device=self.x.device)
        nothing = torch.zeros_like(self.direct, requires_grad=True)
        gain, length = self.lagrangian.terms(at, self.change(at, nothing))
        w = torch.autograd.grad(gain.sum() + 0 * length.sum(), nothing)[0].nan_to_num(0.0, 0.0, 0.0)
        gap = (AIM - gain.detach()).nan_to_num(AIM, AIM, AIM)[:, None]
        action = self.confined(at, gap * w / (weight + (w**2).sum(dim=1, keepdim=True) + 1e-12))
        progress = (w * action).sum(dim=1).clamp(min=1e-9)
        length = self.lagrangian.terms(at, self.change(at, action))[1] + 1e-9
        return action, doubles(length / progress * (gap[:, 0] / progress).clamp(min=1.0))


def proposition_2(state: HeuristicState, mechanism: Mechanism, k: int, weight: float) -> Floats:
    """The hunt's rows after the closed form's action on the direct set `k`, before rounding."""
    relaxed = Relaxation(state, mechanism, np.full(len(state.old), k))
    action = relaxed.lagrangian.own_action(
        torch.arange(len(state.old), device=mechanism.device), relaxed.closed_form(weight)[0]
    )
    return relaxed.lagrangian.coordinates.moved(state.old, doubles(action))


def algorithm_1(
    state: HeuristicState, mechanism: Mechanism, which: Ints, weight: float, steps: int
) -> None:
    """Descend on equation 7 from the closed form, until the model accepts."""
    relaxed = Relaxation(state, mechanism, which)
    start, weights = relaxed.closed_form(weight)[0], np.full(len(which), weight)
    descend(relaxed.lagrangian, start, relaxed.change, relaxed.confined, weights, RATE, steps)
