"""Data that ships with recopt."""

from recopt.datasets.german import Dataset, german_credit

__all__ = ["Dataset", "german_credit"]
