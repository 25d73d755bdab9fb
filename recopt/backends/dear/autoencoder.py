"""One conditional autoencoder for each direct set, stacked so that all train at once."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from recopt.backends.heuristics.autograd.training import Stack, train
from recopt.storage.pickling import stored

SetSelection: TypeAlias = slice | torch.Tensor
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
        if latent is None:
            sizes = (width - direct.sum(dim=1)).clamp(1, max(encoder))
        else:
            sizes = torch.full((count,), latent)
        size = int(sizes.max())  # shorter codes are padded with zeros
        self.encoder = Stack(count, (width, *encoder, size), generator)
        self.decoder = Stack(count, (size + width, *decoder, width), generator)
        self.register_buffer("direct", direct[:, None].float())
        self.register_buffer("used", (torch.arange(size) < sizes[:, None, None]).float())
        self.register_buffer("usual", torch.zeros(count, 1, size))

    def encode(self, x: torch.Tensor, which: SetSelection) -> torch.Tensor:
        return self.encoder(x, which) * self.used[which]

    def decode(self, code: torch.Tensor, x: torch.Tensor, which: SetSelection) -> torch.Tensor:
        """Only the direct columns of `x` are read. The residual path carries them to the output."""
        given = x * self.direct[which]
        rest = self.decoder(torch.cat([code, given], dim=2), which)
        return given + rest * (1 - self.direct[which])

    def loss(self, x: torch.Tensor, present: torch.Tensor, *, as_printed: bool) -> torch.Tensor:
        """The paper's equations 5 and 6 and, unless `as_printed`, two terms that keep x_S out of v.

        `x` and `present` are a batch, rows by columns. Below, s is a row's x_S, and a prime marks
        the previous row of the batch. The losses of all sets are added up.
        """
        has_all_direct = ((1 - present) * self.direct).sum(dim=2, keepdim=True) == 0
        counted = present * has_all_direct
        x = x.expand(len(self.direct), -1, -1)
        code = self.encode(x, ALL)
        other_code = code.roll(1, dims=1)
        other_x = x.roll(1, dims=1)

        # One pass of the decoder gives g(v, s), g(v, s'), g(v', s), and g(mean v, s).
        codes = [code, code, other_code]
        givens = [x, other_x, x]
        if not as_printed:
            codes.append(code.mean(dim=1, keepdim=True).expand_as(code))
            givens.append(x)
        decoded = self.decode(torch.cat(codes, dim=1), torch.cat(givens, dim=1), ALL)
        outputs = decoded.chunk(len(codes), dim=1)
        rebuilt, with_other_given, with_other_code = outputs[:3]

        # The Hessian penalty as a mixed difference: g(v,s) - g(v,s') - g(v',s) + g(v',s').
        mixed = rebuilt - with_other_given - with_other_code + rebuilt.roll(1, dims=1)
        squares = (rebuilt - x) ** 2 * counted + mixed**2
        if as_printed:
            return squares.sum() / x.shape[1]

        # The mean code is no row's own, so it needs a Hessian penalty of its own: without one, the
        # decoder predicts well there and has other slopes at real codes.
        expected = outputs[3]
        mixed = rebuilt - with_other_given - expected + expected.roll(1, dims=1)
        squares = squares + (expected - x) ** 2 * counted + mixed**2
        correlation = _normalised(code).transpose(1, 2) @ _normalised(x[:1]) * self.direct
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
    """Train `networks` on `data`, rows by columns, and then set their mean codes."""

    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        return networks.loss(data[batch], present[batch], as_printed=as_printed)

    train(networks, loss_of, len(data), steps, rate, generator)
    for k in range(len(networks.direct)):
        networks.usual[k] = networks.encode(data[None], slice(k, k + 1)).mean(dim=1)


def _normalised(values: torch.Tensor) -> torch.Tensor:
    """Each column centred and of length 1, so that products of columns are correlations."""
    centred = values - values.mean(dim=1, keepdim=True)
    return centred * torch.rsqrt((centred**2).sum(dim=1, keepdim=True) + 1e-6)
