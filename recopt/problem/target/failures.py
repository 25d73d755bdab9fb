"""Find the rows of a batch on which the user's model fails."""

from collections.abc import Callable, Iterator

import numpy as np

from recopt.errors import RecoptError
from recopt.numerics import Bools, Ints


def complaint(error: Exception) -> str:
    """The first line of an error from the user's model. recopt's own errors are raised again."""
    if isinstance(error, RecoptError):
        raise error
    return str(error).strip().split("\n")[0][:200] or type(error).__name__


def isolate_failures(
    attempt: Callable[[Ints], str | None],
    wanted: Bools,
    give_up: Callable[[], bool] | None = None,
) -> Iterator[tuple[Ints, str]]:
    """Call `attempt` on the positions of the `wanted` rows, halving each batch that fails.

    An attempt fails by raising, or by returning a message. This yields the position of each row
    that fails alone, in order, with the message. Between two of them, the caller may clear entries
    of `wanted` to skip those rows. Once `give_up()` is true, a failing batch is yielded whole.
    """
    batches = [np.flatnonzero(wanted)]
    while batches:
        batch = batches.pop()
        batch = batch[wanted[batch]]
        if len(batch) == 0:
            continue
        try:
            message = attempt(batch)
        except Exception as error:
            message = complaint(error)
        if message is None:
            continue
        if len(batch) == 1 or (give_up is not None and give_up()):
            yield batch, message
        else:
            first_half, second_half = np.array_split(batch, 2)
            batches += [second_half, first_half]  # the last one is tried next
