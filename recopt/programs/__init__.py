"""Solver-neutral programs, each written once. Adapters in `recopt.solvers` hand them on."""
