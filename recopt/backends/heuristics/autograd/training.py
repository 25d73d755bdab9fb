"""Stacks of small networks, and the loop that trains them. Torch's global seed is left alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch

from recopt.errors import DataError
from recopt.storage.pickling import stored

MOST_TRAINING_ROWS = 100_000
_BATCH = 128
_STEPS_A_CHECK = 50
_FEWEST_PARAMETERS_TO_SHARE = 50_000


@stored
class Stack(torch.nn.Module):
    """`count` perceptrons of the same sizes with SiLU between layers, run as batched products."""

    def __init__(self, count: int, sizes: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()

        def drawn(fan_in: int, *shape: int) -> torch.Tensor:
            return (2 * torch.rand(count, *shape, generator=generator) - 1) / fan_in**0.5

        layers = list(pairwise(sizes))
        self.weights = torch.nn.ParameterList(drawn(ins, ins, outs) for ins, outs in layers)
        self.biases = torch.nn.ParameterList(drawn(ins, 1, outs) for ins, outs in layers)

    def forward(self, values: torch.Tensor, which: slice | torch.Tensor) -> torch.Tensor:
        """The outputs of the networks `which`, for `values` that are (networks, rows, inputs)."""
        for k, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if k > 0:
                values = torch.nn.functional.silu(values)
            values = torch.baddbmm(bias[which], values, weights[which])
        return values


def train(
    module: torch.nn.Module,
    loss_of: Callable[[torch.Tensor], torch.Tensor],
    rows: int,
    steps: int,
    rate: float,
    generator: torch.Generator,
) -> None:
    """Train `module` by Adam with cosine decay, and freeze it. Raises if the loss diverges.

    `loss_of` is given the positions of a batch, drawn from `rows` rows.
    """
    device = next(module.parameters()).device
    optimizer = torch.optim.Adam(module.parameters(), rate, fused=device.type in ("cpu", "cuda"))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    first_loss = None
    with torch.enable_grad(), _threads_for(module):
        for step in range(steps):
            loss = loss_of(torch.randint(rows, (_BATCH,), generator=generator).to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            if first_loss is None:
                first_loss = loss.item()
            if step == steps - 1:
                _require_loss_below(loss.item(), 100 * (first_loss + 1), rate)
            elif step % _STEPS_A_CHECK == 0:  # on the way it only has to be finite
                _require_loss_below(loss.item(), float("inf"), rate)
    module.zero_grad()
    module.requires_grad_(False)


@contextmanager
def _threads_for(module: torch.nn.Module) -> Iterator[None]:
    """A small network trains fastest on one thread, and by far when other work shares the cores."""
    threads = torch.get_num_threads()
    if sum(each.numel() for each in module.parameters()) < _FEWEST_PARAMETERS_TO_SHARE:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _require_loss_below(loss: float, most: float, rate: float) -> None:
    if not loss < most:
        raise DataError(
            f"Training the autoencoder diverged: its loss reached {loss:.3g}. Lower learning_rate "
            f"(it is {rate:g}), or clip extreme values in `data`."
        )
