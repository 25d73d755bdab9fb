"""Read a fitted model as a tree ensemble, a linear model or a ReLU network in the user's columns.

`calling/` calls the model as it was fitted. `readers/` has a parser for each library, which works
in the estimator's own input columns. `pipeline/` carries the result back through a Pipeline's
steps to the user's features, as one of the `structures/`. `read` runs these in turn and checks the
outcome against the model. What cannot be read stays a black box.
"""
