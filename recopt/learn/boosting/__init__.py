"""Gradient boosting with a price on rows without recourse."""
