"""Bisect on a maximum of many charges, so that the kernels start from a cutoff near the optimum.

A maximum falls only once every variable at it has moved back. So each point that the kernels find
is barely cheaper than the last, and a wide row needs hundreds of them. Without trees, a few nodes
usually tell whether any point is within a given cutoff.
"""

from dataclasses import replace

import numpy as np

from recopt.backends.search.calls import KernelInput, KernelOutput, run_kernels
from recopt.backends.search.pack_trees import DecisionArrays
from recopt.backends.search.relaxation import Relaxation
from recopt.backends.threads import ThreadPool
from recopt.numerics import Bools, Floats, Ints, optimality_gap

_FEW_VARIABLES = 32  # with so few, the kernels get to the optimum as soon by themselves
_HALVINGS = 12
_TIME_SHARE = 0.5  # of a row's time; the rest is for the proof


def is_wide_maximum(arrays: DecisionArrays) -> bool:
    """Whether the cost is a maximum over many variables, and all constraints are sums of terms."""
    if not arrays.decision.space.cost.is_max:
        return False
    if arrays.networks is not None or len(arrays.trees.roots) > 0:
        return False
    return len({term.variable for term in arrays.terms}) > _FEW_VARIABLES


def run_bisecting(
    relaxation: Relaxation, kernel_input: KernelInput, pool: ThreadPool, advance: bool = False
) -> KernelOutput:
    """As `run_kernels`. The bisection only lowers the cutoffs; each bound is from the last call."""
    if kernel_input.pieces is not None:
        return run_kernels(relaxation, kernel_input, pool, advance)
    witness = _cheap_witnesses(relaxation, kernel_input, pool)
    has_witness = np.isfinite(witness.cost)
    cost_cutoffs = np.minimum(
        kernel_input.cost_cutoffs, witness.cost + optimality_gap(witness.cost)
    )
    seconds = kernel_input.seconds - witness.seconds
    output = run_kernels(
        relaxation, replace(kernel_input, cost_cutoffs=cost_cutoffs, seconds=seconds), pool, advance
    )
    each_row = np.arange(len(has_witness))
    _take_over(output, each_row, witness, has_witness & np.isinf(output.cost))
    # Finding nothing under a lowered cutoff does not prove that there is nothing.
    np.minimum(output.bound, witness.cost, out=output.bound)
    return output


def _cheap_witnesses(
    relaxation: Relaxation, kernel_input: KernelInput, pool: ThreadPool
) -> KernelOutput:
    """For each row, the cheapest point that bisection finds, and the effort of all its steps."""
    any_point = replace(
        kernel_input, first_witness=True, seconds=_TIME_SHARE * kernel_input.seconds
    )
    best = run_kernels(relaxation, any_point, pool)
    low = np.zeros(len(best.cost))
    for _ in range(_HALVINGS):
        seconds = any_point.seconds - best.seconds
        at = np.flatnonzero(np.isfinite(best.cost) & (low < best.cost) & (seconds > 0))
        if len(at) == 0 or pool.is_stopped:
            break
        middle = (low[at] + best.cost[at]) / 2
        output = run_kernels(relaxation, _about_rows(any_point, at, middle, seconds[at]), pool)
        is_found = np.isfinite(output.cost)
        _take_over(best, at, output, is_found)
        low[at[~is_found]] = middle[~is_found]
    return best


def _about_rows(whole: KernelInput, at: Ints, cost_cutoffs: Floats, seconds: Floats) -> KernelInput:
    """The input for the rows `at` of another, under new cutoffs and times."""
    return replace(
        whole,
        rows=whole.rows[at],
        cost_cutoffs=cost_cutoffs,
        seconds=seconds,
        no_goods=[whole.no_goods[k] for k in at.tolist()],
        limits=None if whole.limits is None else whole.limits.take(at),
    )


def _take_over(output: KernelOutput, at: Ints, other: KernelOutput, is_better: Bools) -> None:
    """Add the effort of `other` to the rows `at` of `output`, and copy its better points there."""
    output.seconds[at] += other.seconds
    for name in ("nodes", "work"):
        output.summary[name][at] += other.summary[name]
    for name in ("cost", "pieces", "offsets", "values", "leaves", "doubtful"):
        getattr(output, name)[at[is_better]] = getattr(other, name)[is_better]
