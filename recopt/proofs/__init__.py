"""Proofs of recourse claims that a small program, check.py, can check without recopt."""
