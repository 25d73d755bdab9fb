"""Moved."""

from recopt.backends.options import Options as Options
