"""One conditional autoencoder for each direct set, stacked so that all train at once."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from recopt.backends.heuristics.autograd.training import Stack, train
from recopt.storage.pickling import stored

Which: TypeAlias = slice | torch.Tensor
ALL = slice(None)


@stored
class Autoencoders(torch.nn.Module):
    """``v = e(x)`` and ``g(v, x_S)``, on z-scores. Tensors are sets by rows by columns.

    Attributes
    ----------
    direct, used
        For each set, its columns, and the entries of the code that it has.
    usual
        For each set, the mean code of the reference rows.
    """

    def __init__(
        self,
        direct: torch.Tensor,
        latent: int | None,
        encoder: Sequence[int],
        decoder: Sequence[int],
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        count, width = direct.shape
        sizes = (width - direct.sum(dim=1)).clamp(1, max(encoder))
        sizes = sizes if latent is None else torch.full((count,), latent)
        size = int(sizes.max())
        self.encoder = Stack(count, (width, *encoder, size), generator)
        self.decoder = Stack(count, (size + width, *decoder, width), generator)
        self.register_buffer("direct", direct[:, None].float())
        self.register_buffer("used", (torch.arange(size) < sizes[:, None, None]).float())
        self.register_buffer("usual", torch.zeros(count, 1, size))

    def encode(self, x: torch.Tensor, which: Which) -> torch.Tensor:
        return self.encoder(x, which) * self.used[which]

    def decode(self, code: torch.Tensor, x: torch.Tensor, which: Which) -> torch.Tensor:
        """Only the direct columns of `x` are read. The residual path carries them to the output."""
        given = x * self.direct[which]
        rest = self.decoder(torch.cat([code, given], dim=2), which)
        return given + rest * (1 - self.direct[which])

    def loss(self, x: torch.Tensor, present: torch.Tensor, *, as_printed: bool) -> torch.Tensor:
        """Equations 5 and 6 and, unless `as_printed`, the two terms that keep x_S out of v."""
        is_whole = ((1 - present) * self.direct).sum(dim=2, keepdim=True) == 0
        x, counted = x.expand(len(self.direct), -1, -1), present * is_whole
        code = self.encode(x, ALL)
        other_code, other_x = code.roll(1, dims=1), x.roll(1, dims=1)
        pairs = [(code, x), (code, other_x), (other_code, x)]
        if not as_printed:
            pairs.append((code.mean(dim=1, keepdim=True).expand_as(code), x))
        codes, givens = (torch.cat(side, dim=1) for side in zip(*pairs, strict=True))
        rebuilt, new_given, new_code, *predicted = self.decode(codes, givens, ALL).chunk(
            len(pairs), 1
        )
        # The Hessian penalty as a mixed difference: g(v,s) - g(v,s') - g(v',s) + g(v',s').
        mixed = rebuilt - new_given - new_code + rebuilt.roll(1, dims=1)
        squares = (rebuilt - x) ** 2 * counted + mixed**2
        if as_printed:
            return squares.sum() / x.shape[1]
        # The mean code is no row's own, so it needs a Hessian penalty of its own: without one, the
        # decoder predicts well there and has other slopes at real codes.
        (expected,) = predicted
        mixed = rebuilt - new_given - expected + expected.roll(1, dims=1)
        squares = squares + (expected - x) ** 2 * counted + mixed**2
        correlation = _unit(code).transpose(1, 2) @ _unit(x[:1]) * self.direct
        return squares.sum() / x.shape[1] + (correlation**2).sum()


def fit_autoencoders(
    networks: Autoencoders,
    data: torch.Tensor,
    present: torch.Tensor,
    as_printed: bool,
    steps: int,
    rate: float,
    generator: Any,
) -> None:
    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        return networks.loss(data[batch], present[batch], as_printed=as_printed)

    train(networks, loss_of, len(data), steps, rate, generator)
    for k in range(len(networks.direct)):
        networks.usual[k] = networks.encode(data[None], slice(k, k + 1)).mean(dim=1)


def _unit(values: torch.Tensor) -> torch.Tensor:
    """Each column centred and of length 1, so that products of columns are correlations."""
    centred = values - values.mean(dim=1, keepdim=True)
    return centred * torch.rsqrt((centred**2).sum(dim=1, keepdim=True) + 1e-6)
