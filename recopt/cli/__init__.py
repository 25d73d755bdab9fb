"""The `recopt` command."""

from recopt.cli.main import main

__all__ = ["main"]
