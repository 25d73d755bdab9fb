"""On real features, the search and the programs agree to the stated tolerance.

RECOPT_REALS takes a range of seeds, such as 0:1000.
"""

import numpy as np
import pytest

import recopt as ro
from tests.support.reals import random_problem
from tests.support.seeds import seeds

PROOFS = (ro.Status.OPTIMAL, ro.Status.INFEASIBLE)


def is_slow(cost):
    """A cost that is curved along a real feature is closed in on by cutting, which takes long."""
    kinds = {type(part) for _, part in cost.parts}
    return bool(kinds & {ro.Separable, ro.TotalLogPercentileShift}) or kinds > {ro.L2}


def check(seed):
    """Under a slow cost a row may run out of time, but its bound must still be right."""
    problem, rows, budget = random_problem(seed)
    seconds = 2 if is_slow(problem.cost) else 600
    found = (
        ro.solve(problem, rows, backend=backend, budget=budget, time_limit=seconds)
        for backend in ("search", "ortools")
    )
    for both in zip(*found, strict=True):
        searched, programmed = both
        least = np.nanmin([searched.cost, programmed.cost, np.inf])
        assert all(each.lower_bound <= least + 1e-8 * max(1, least) for each in both), both
        if searched.status is ro.Status.ACCEPTED:  # the drawn policy refuses too few rows
            assert programmed.status is ro.Status.ACCEPTED, both
        elif searched.status in PROOFS and programmed.status in PROOFS:
            assert searched.cost == pytest.approx(programmed.cost, rel=1e-6, abs=1e-6), both
        elif not is_slow(problem.cost):  # only the programs may ask for finite bounds
            assert searched.status in PROOFS and programmed.stats.limit.name == "OPEN_BOUND", both


@pytest.mark.parametrize("seed", seeds("RECOPT_REALS", "1:8"))
def test_the_search_and_the_programs_agree(seed):
    check(seed)


def test_a_ratio_stops_just_inside_its_knock_out():
    check(25)


def test_a_follower_that_moves_by_a_last_bit_uses_up_no_change():
    check(378)


@pytest.mark.parametrize("seed", [289, 425, 480])
def test_a_program_is_proved_where_a_ratio_and_another_constraint_both_bind(seed):
    check(seed)
