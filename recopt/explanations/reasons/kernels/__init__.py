"""Compiled walks through trees. Numba's cache for this folder is dropped when any file changes."""
