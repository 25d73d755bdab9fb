"""Constraints and auxiliary variables for the rules that span features."""
