"""The DEAR paper's Algorithm 1 and Proposition 2, for many rows and direct sets at once."""

import numpy as np
import torch

from recopt.backends.dear.mechanism import Mechanism
from recopt.backends.heuristics.autograd.descent import AIM, Lagrangian, descend
from recopt.backends.heuristics.autograd.surface import doubles, finite, tensor
from recopt.backends.heuristics.state import HeuristicState
from recopt.numerics import Floats, Ints

RATE = 0.02


class SmoothMechanism:
    """The smooth form of `Mechanism.points`, for a state whose row r acts on set `which[r]`.

    Actions and changes are in min-max coordinates. Following categories are left out: a shift in
    their probabilities changes nothing until one switches.
    """

    def __init__(self, state: HeuristicState, mechanism: Mechanism, which: Ints) -> None:
        device = mechanism.device
        space = state.space
        networks = mechanism.networks
        self.lagrangian = Lagrangian(state, device)
        self.networks = networks
        self.which = torch.as_tensor(which, device=device)
        coordinates = self.lagrangian.coordinates
        self.to_z_scores = tensor(coordinates.scale / mechanism.coordinates.scale, device)
        self.x = mechanism.vectors(space, state.old)[:, None]
        self.code = networks.encode(self.x, self.which)
        self.anchor = networks.decode(self.code, self.x, self.which)
        self.direct = networks.direct[self.which, 0]
        # Where a rule says how a feature moves, that replaces what was learned.
        stated = [*space.followers, *np.flatnonzero(space.in_joint_action)]
        follows = (coordinates.level < 0) & ~np.isin(coordinates.owner, stated)
        self.follows = (1 - self.direct) * tensor(follows, device)

    def change(self, at: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        """The direct `action` of the rows `at`, plus what the decoder says follows from it."""
        action = self.lagrangian.own_action(at, action * self.direct[at])
        acted = self.x[at] + (action * self.to_z_scores)[:, None]
        decoded = self.networks.decode(self.code[at], acted, self.which[at]) - self.anchor[at]
        return action + decoded[:, 0] / self.to_z_scores * self.follows[at]

    def confined(self, at: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        """`action` on the direct columns only, and inside the rows' boxes."""
        return self.lagrangian.boxed(at, action * self.direct[at])

    def closed_form(self, weight: float) -> tuple[torch.Tensor, Floats]:
        """Equation 4, ``d = m w / (lambda + |w|^2)``, inside the box; and a guess at its cost.

        Here m is the number of logits that a row lacks, w the gradient of its score, and lambda the
        `weight`. The guess, by row, is the action's cost for each logit that it wins, divided by
        the share of m that it wins.
        """
        at = torch.arange(len(self.x), device=self.x.device)
        nothing = torch.zeros_like(self.direct, requires_grad=True)
        score, length = self.lagrangian.terms(at, self.change(at, nothing))
        # The second term keeps the sum differentiable if the user's module gives no gradient.
        w = finite(torch.autograd.grad(score.sum() + 0 * length.sum(), nothing)[0])
        m = (AIM - score.detach()).nan_to_num(AIM, AIM, AIM)[:, None]
        action = self.confined(at, m * w / (weight + (w**2).sum(dim=1, keepdim=True) + 1e-12))
        won = (w * action).sum(dim=1).clamp(min=1e-9)
        length = self.lagrangian.terms(at, self.change(at, action))[1] + 1e-9
        return action, doubles(length / won * (m[:, 0] / won).clamp(min=1.0))


def proposition_2(state: HeuristicState, mechanism: Mechanism, k: int, weight: float) -> Floats:
    """The state's rows after the closed form's action on the direct set `k`, before rounding."""
    smooth = SmoothMechanism(state, mechanism, np.full(len(state.old), k))
    action, _ = smooth.closed_form(weight)
    every_row = torch.arange(len(state.old), device=mechanism.device)
    action = smooth.lagrangian.own_action(every_row, action)
    return smooth.lagrangian.coordinates.moved(state.old, doubles(action))


def algorithm_1(
    state: HeuristicState, mechanism: Mechanism, which: Ints, weight: float, steps: int
) -> None:
    """Descend on equation 7 from the closed form, until the model accepts."""
    smooth = SmoothMechanism(state, mechanism, which)
    start, _ = smooth.closed_form(weight)
    weights = np.full(len(which), weight)
    descend(smooth.lagrangian, start, smooth.change, smooth.confined, weights, RATE, steps)
