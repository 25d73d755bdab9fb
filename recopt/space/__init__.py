"""Rules and costs fitted to data and compiled to primitives. Needs no model.

Inside recopt a row is a float64 vector with one entry a feature: a number is itself, a level is
its position in `Feature.levels`, and a missing value is NaN.
"""
