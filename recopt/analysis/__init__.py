"""Verbs built on `solve`: audits, comparisons, alternatives and diagnoses."""
