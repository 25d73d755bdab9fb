"""Settings that must be made before the libraries load."""

import os

# OpenMP threads spin while they wait, so workers that share the cores slow each other manyfold.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
