"""Whole Pipelines, their tables and their rules, each drawn from one seed."""
