"""The compiled search for trees and linear models: branch and bound over each variable's pieces.

A *point* has one piece for each variable. A *constraint* holds if the point's *activity* reaches
its right-hand side; the activity is a sum of leaves, or a sum of terms. The kernels solve this
piecewise-linear problem exactly, and know nothing of models or rules.

To follow a proof, start at `driver`, which solves the rows, and at `branch`, which visits the
nodes. At each node:

    box          closes the pieces that cost too much
    prune        drops the leaves that are out of reach (with `sides` and `linking`)
    lagrangian   computes a bound; if that is negative, the node has no accepted point
    subgradient  lowers that bound by changing its multipliers (with `weights`)
    branching    closes more pieces by their reduced costs, and splits the box

`verdicts` and `pricing` say whether a point is accepted and what it costs. `local_search` and
`branching_score` are heuristics, on which no proof rests.

If every constraint is a sum of leaves and all must hold, the argument `joint` is None. Numba then
compiles nothing that stands under ``if joint is not None``, provided that this is the whole
condition. Otherwise these are added:

    terms, propagate   constraints that are sums of terms
    logic              alternatives
    derived            variables that are computed from others
    curve_sums         sums of curves of several scores
    leaf_lp, simplex   pieces that hold more than one value
    snapshot           what a node stores of all this
"""
