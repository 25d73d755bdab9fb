"""What holds for every test: one thread to a worker, and the same random numbers each time."""

import os

import pytest

# OpenMP threads spin while they wait, so workers that share the cores slow each other manyfold.
# It is read when a library loads, which is why numpy is not imported above.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def seeded():
    """Estimators without a `random_state` draw from numpy's global generator."""
    import numpy as np

    np.random.seed(0)
