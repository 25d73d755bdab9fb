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

        self.weights = torch.nn.ParameterList(drawn(a, a, b) for a, b in pairwise(sizes))
        self.biases = torch.nn.ParameterList(drawn(a, 1, b) for a, b in pairwise(sizes))

    def forward(self, values: torch.Tensor, which: slice | torch.Tensor) -> torch.Tensor:
        """Networks by rows by inputs, for the networks `which`."""
        for k, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.nn.functional.silu(values) if k else values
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
    """Adam with cosine decay. `loss_of` is given the numbers of a batch of rows."""
    device = next(module.parameters()).device
    optimizer = torch.optim.Adam(module.parameters(), rate, fused=device.type in ("cpu", "cuda"))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    first = None
    with torch.enable_grad(), _threads_for(module):
        for step in range(steps):
            loss = loss_of(torch.randint(rows, (_BATCH,), generator=generator).to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            first = loss.item() if first is None else first
            is_last = step == steps - 1
            if is_last or step % _STEPS_A_CHECK == 0:
                _require_sound(loss.item(), 100 * (first + 1) if is_last else float("inf"), rate)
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


def _require_sound(loss: float, most: float, rate: float) -> None:
    if not loss < most:
        raise DataError(
            f"Training the autoencoder diverged: its loss reached {loss:.3g}. Lower learning_rate "
            f"(it is {rate:g}), or clip extreme values in `data`."
        )
