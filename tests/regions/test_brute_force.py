"""`certify` equals brute force.

RECOPT_REGIONS and RECOPT_REAL_REGIONS each take a range of seeds, such as 0:2000.
"""

import numpy as np
import pytest

import recopt as ro
from recopt.regions import proof
from recopt.space import values
from tests.support.regions import random_region
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def check(drawn, seed, patch):
    """Small regions would mostly be solved row by row, or settled by a sample. So the proofs are
    made to do the work, and half the time they must treat whole numbers as intervals."""
    if seed % 10:
        for name in ("FEW", "SOME", "SAMPLED"):
            patch(proof, name, 1)
    if seed % 10 > 4:
        patch(values, "MOST_LISTED", 1)
    certificate = ro.certify(drawn.problem, drawn.region, budget=drawn.budget, time_limit=600)
    assert certificate.verdict == drawn.verdict, (drawn.region, drawn.budget, drawn.problem)
    examples = {True: certificate.with_recourse, False: certificate.without_recourse}
    for has_recourse, example in examples.items():
        assert (example is not None) == (has_recourse in drawn.has_recourse)
        if example is not None:
            assert drawn.has_recourse[drawn.place_of(example)] == has_recourse
            (solution,) = ro.solve(drawn.problem, example, budget=drawn.budget, time_limit=600)
            assert np.isfinite(solution.cost) if has_recourse else solution.status == "infeasible"
    return certificate


@pytest.mark.parametrize("seed", seeds("RECOPT_REGIONS", "0:20"))
def test_a_region_equals_brute_force(seed, monkeypatch):
    check(random_region(seed), seed, monkeypatch.setattr)


@pytest.mark.parametrize("seed", seeds("RECOPT_REAL_REGIONS", "1:7"))
def test_a_proof_about_real_numbers_holds_for_a_sample_of_them(seed, monkeypatch):
    monkeypatch.setattr(proof, "SAMPLED", 1)
    drawn = random_region(seed, has_reals=True)
    certificate = ro.certify(drawn.problem, drawn.region, budget=drawn.budget, time_limit=3)
    assert certificate.verdict in (drawn.verdict, "some", "unknown")
