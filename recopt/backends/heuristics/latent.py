"""REVISE and C-CHVAE: searches in the latent space of one variational autoencoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recopt.backends.heuristics.base import Learner
from recopt.backends.heuristics.needs import checked_device, gradient_obstacle, torch_obstacle
from recopt.backends.heuristics.state import HeuristicState
from recopt.backends.heuristics.wachter import SWEEP, checked_weights
from recopt.problem.compiled import Compiled
from recopt.space.space import Space
from recopt.spec.arguments import checked_amount, checked_count

_MOST_LATENT = 16


class _Latent(Learner):
    """A heuristic that learns a variational autoencoder, and searches among its codes."""

    def __init__(self, latent: int | None, steps: int, learning_rate: float, device: Any) -> None:
        self.latent = None if latent is None else checked_count(latent, "latent", least=1)
        self.steps = checked_count(steps, "steps", least=1)
        self.learning_rate = checked_amount(learning_rate, "learning_rate")
        self.device = device

    def learn(self, compiled: Compiled, random_state: int) -> None:
        device = checked_device(self.device, self.name)
        space = compiled.space
        from recopt.backends.heuristics.autograd.vae import trained_vae

        latent = self.latent or int(np.clip(space.movable.sum(), 1, _MOST_LATENT))
        settings = (latent, self.steps, self.learning_rate, device, random_state)
        self._vae = compiled.cached(("vae", *settings), lambda: trained_vae(space, *settings))

    def covers(self, space: Space) -> bool:
        return bool((self._vae.movable == space.movable).all())


class Revise(_Latent):
    """REVISE (Joshi et al., 2019): gradient descent on the code. For differentiable models.

    Parameters
    ----------
    distance_weights, max_steps, device
        As for `Wachter`.
    latent
        The size of the code. By default the number of features that can move, 16 at most.
    steps, learning_rate
        Of the autoencoder's training.
    """

    name = "revise"

    def __init__(
        self,
        *,
        distance_weights: Sequence[float] = SWEEP,
        max_steps: int = 500,
        latent: int | None = None,
        steps: int = 2_000,
        learning_rate: float = 5e-3,
        device: Any = "cpu",
    ) -> None:
        super().__init__(latent, steps, learning_rate, device)
        self.distance_weights = checked_weights(distance_weights)
        self.max_steps = checked_count(max_steps, "max_steps", least=1)

    def obstacle(self, compiled: Compiled) -> str | None:
        return gradient_obstacle(compiled)

    def search(self, state: HeuristicState) -> None:
        from recopt.backends.heuristics.autograd.searches import descend_on_code

        descend_on_code(state, self._vae, self.distance_weights, self.max_steps)


class CCHVAE(_Latent):
    """C-CHVAE (Pawelczyk et al., 2020): random codes ever further from the row's. For any model.

    Parameters
    ----------
    samples
        How many codes a row tries at each radius.
    latent, steps, learning_rate, device
        As for `Revise`, which shares the autoencoder when they are the same.
    """

    name = "cchvae"
    chunk_rows = 64

    def __init__(
        self,
        *,
        samples: int = 200,
        latent: int | None = None,
        steps: int = 2_000,
        learning_rate: float = 5e-3,
        device: Any = "cpu",
    ) -> None:
        super().__init__(latent, steps, learning_rate, device)
        self.samples = checked_count(samples, "samples", least=1)

    def obstacle(self, compiled: Compiled) -> str | None:
        return torch_obstacle(compiled)

    def search(self, state: HeuristicState) -> None:
        from recopt.backends.heuristics.autograd.searches import sample_codes

        sample_codes(state, self._vae, self.samples)
