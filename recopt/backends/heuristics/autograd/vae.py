"""The variational autoencoder that REVISE and C-CHVAE share."""

from typing import Any

import torch

from recopt.backends.heuristics.autograd.surface import tensor
from recopt.backends.heuristics.autograd.training import MOST_TRAINING_ROWS, Stack, train
from recopt.backends.heuristics.coordinates import Coordinates
from recopt.data.sampling import subsample
from recopt.numerics import Floats
from recopt.space.space import Space

_HIDDEN = (32, 32)
_ALL = slice(None)
# Low, so that rows are rebuilt well: what the decoder gets wrong is charged as cost.
_PRIOR_WEIGHT = 0.05


class VAE(torch.nn.Module):
    """It rebuilds the features that can move, and its decoder is told those that cannot."""

    def __init__(self, space: Space, latent: int, generator: torch.Generator) -> None:
        super().__init__()
        self.coordinates = Coordinates.standard(space)
        self.movable = space.movable
        self.latent = latent
        width = len(self.coordinates)
        self.encoder = Stack(1, (width, *_HIDDEN, 2 * latent), generator)
        self.decoder = Stack(1, (latent + width, *_HIDDEN, width), generator)
        self.register_buffer("fixed", tensor(~space.movable[self.coordinates.owner], "cpu"))

    def vectors(self, space: Space, rows: Floats) -> torch.Tensor:
        return tensor(self.coordinates.vectors(space, rows), self.fixed.device)

    def encode(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The mean and the log variance of the code."""
        return self.encoder(x[None], _ALL)[0].chunk(2, dim=1)

    def change(self, code: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """What `code` decodes to, less the rows `x`, in z-scores. It is 0 in fixed columns."""
        decoded = self.decoder(torch.cat([code, x * self.fixed], dim=1)[None], _ALL)[0]
        return (decoded - x) * (1 - self.fixed)


def trained_vae(space: Space, latent: int, steps: int, rate: float, device: Any, seed: int) -> VAE:
    """A `VAE` with `latent` code entries, trained on the reference rows."""
    generator = torch.Generator().manual_seed(seed % 2**63)
    vae = VAE(space, latent, generator).to(device)
    rows = subsample(space.data, MOST_TRAINING_ROWS, "random_in_order", seed)
    data = vae.vectors(space, rows)
    present = tensor(vae.coordinates.present(space, rows), device)

    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        mean, log_variance = vae.encode(data[batch])
        noise = torch.randn(mean.shape, generator=generator).to(device)
        error = vae.change(mean + noise * (log_variance / 2).exp(), data[batch]) * present[batch]
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance) / 2
        return ((error**2).sum() + _PRIOR_WEIGHT * divergence.sum()) / len(batch)

    train(vae, loss_of, len(rows), steps, rate, generator)
    return vae
