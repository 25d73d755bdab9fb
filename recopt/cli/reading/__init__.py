"""Read tables as people save them. The problem's columns and kinds settle most doubts."""

from recopt.cli.reading.sources import Hints
from recopt.cli.reading.table import InputTable, read_table

__all__ = ["Hints", "InputTable", "read_table"]
