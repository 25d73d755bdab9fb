"""Making and copying arrays. Each NumPy call that a kernel makes is compiled anew, so few are."""

import numpy as np

from recopt.backends.search.kernels.common import Array
from recopt.compiling import kernel, lean_kernel


@lean_kernel
def copy_into(target: Array, source: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def zeros(size: int) -> Array:
    made = np.empty(size, np.float64)
    for i in range(size):
        made[i] = 0.0
    return made


@kernel
def copy_of(source: Array) -> Array:
    made = np.empty(len(source), source.dtype)
    copy_into(made, source)
    return made
