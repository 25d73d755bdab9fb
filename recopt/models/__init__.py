"""Read a fitted model as a tree ensemble, a linear model or a ReLU network in the user's columns.

`readers/` holds one parser a library, each in the estimator's own input columns. `steps` and
`probe` carry that back through a Pipeline. What cannot be read stays a black box.
"""
