"""Arithmetic on the first n entries of vectors, in place, since the kernels allocate nothing."""

from recopt.backends.search.kernels.common import Array
from recopt.compiling import lean_kernel, vector_kernel


@lean_kernel
def add_multiple(target: Array, factor: float, source: Array, n: int) -> None:
    for j in range(n):
        target[j] += factor * source[j]


@lean_kernel
def set_multiple(target: Array, factor: float, source: Array, n: int) -> None:
    for j in range(n):
        target[j] = factor * source[j]


@lean_kernel
def clear(target: Array, n: int) -> None:
    for j in range(n):
        target[j] = 0.0


@vector_kernel
def dot(left: Array, right: Array, n: int) -> float:
    total = 0.0
    for j in range(n):
        total += left[j] * right[j]
    return total


@lean_kernel
def l1_norm(vector: Array, n: int) -> float:
    total = 0.0
    for j in range(n):
        total += abs(vector[j])
    return total
