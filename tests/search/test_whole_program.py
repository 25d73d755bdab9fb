"""Kernels that are compiled as one program act as Numba's do, and leave other code alone."""

import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from recopt.compiling import inner_kernel, kernel, lean_kernel
from recopt.whole_program import EntryCompiler


class Pair(NamedTuple):
    low: np.ndarray
    high: np.ndarray


class State(NamedTuple):
    pair: Pair
    scale: float


@inner_kernel
def clipped(value, unused, most):
    return min(value, most)


@lean_kernel
def total(state, most):
    found = 0.0
    for value in state.pair.low:
        found += clipped(value, state, most)
    return found * state.scale


@kernel
def chosen(state, other, swaps):
    """Has an argument and a field that are assigned again, and returns what it was given."""
    held = state.pair.low
    for _ in range(swaps):
        held, other = other, held
    if swaps > 2:
        return state.pair.high
    return held


@kernel
def checked_total(state):
    if state.scale < 0:
        raise ValueError("negative scale")
    return total(state, 2.0)


@numba.njit(pipeline_class=EntryCompiler)
def entry(state, other, swaps):
    made = State(Pair(other.copy(), state.pair.high), state.scale)
    return (
        checked_total(state) + total(made, 5.0),
        chosen(state, other, swaps),
        chosen(made, other, swaps),
    )


@pytest.mark.parametrize("swaps", range(4))
def test_results_are_right_and_references_are_balanced(swaps):
    arrays = low, high, other = np.array([1.0, 3.0]), np.array([7.0]), np.array([4.0, 6.0])
    state = State(Pair(low, high), 10.0)
    entry(state, other, swaps)  # compiling may hold on to the arguments
    before = [sys.getrefcount(array) for array in arrays]
    found, first, second = entry(state, other, swaps)
    assert found == 120.0
    assert first is [low, other, low, high][swaps]
    assert second.tolist() == [other, other, other, high][swaps].tolist()
    del first, second
    assert [sys.getrefcount(array) for array in arrays] == before


def test_an_error_in_a_callee_reaches_python():
    with pytest.raises(ValueError, match="negative scale"):
        entry(State(Pair(np.ones(1), np.ones(1)), -1.0), np.ones(1), 0)


def test_ordinary_numba_code_can_share_functions_with_an_entry():
    state = State(Pair(np.array([1.0, 3.0]), np.ones(1)), 10.0)
    entry(state, np.ones(1), 0)
    ordinary = numba.njit(lambda state, most: min(checked_total(state), most))
    assert ordinary(state, 100.0) == 30.0
    assert ordinary(state, 7.0) == 7.0
