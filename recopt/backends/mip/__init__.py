"""Solver-neutral programs, each written once. Adapters in `recopt.backends.mip.solvers` hand
them on."""
