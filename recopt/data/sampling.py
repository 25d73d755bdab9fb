"""Take a bounded number of rows or values, the same ones on every run."""

from typing import Literal

import numpy as np

Method = Literal["spaced", "random", "random_in_order"]


def subsample(items: np.ndarray, most: int, method: Method = "spaced", seed: int = 0) -> np.ndarray:
    """At most `most` entries along the first axis of `items`. Pass `np.arange(n)` for positions.

    "spaced" takes every k-th entry, starting with the first, where k is `len(items) // most + 1`.
    It returns a view, and may return as few as half of `most`.
    "random" draws without replacement and keeps the order of the draw, so it shuffles even
    when every entry is taken.
    "random_in_order" makes the same draw and keeps the order of `items`.

    Stored digests depend on which entries "spaced" and "random" take, so these must not change.
    """
    total = len(items)
    if method == "spaced":
        return items[:: total // most + 1]
    if method == "random_in_order" and total <= most:
        return items
    positions = np.random.default_rng(seed).choice(total, min(total, most), replace=False)
    if method == "random_in_order":
        positions.sort()
    return items[positions]
