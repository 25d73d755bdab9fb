"""Moved."""

from recopt.results.journal import Journal as Journal
