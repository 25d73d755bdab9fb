"""The methods that `solve` can use, as objects to configure."""

from recopt.backends.enumerate import Enumerate
from recopt.backends.programmed.backends import CVXPY, ORTools, PuLP
from recopt.backends.search.backend import Search

__all__ = ["CVXPY", "Enumerate", "ORTools", "PuLP", "Search"]
