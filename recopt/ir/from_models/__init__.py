"""Constraints that say when a model accepts."""
