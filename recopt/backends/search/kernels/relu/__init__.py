"""The kernels for decisions that have a ReLU network: branch and bound on linear relaxations.

They take the same pieces, terms and formula as the tree kernels, and give the same results.

    layout     the arrays
    scratch    their allocation
    segments   the allowed values of each variable within a cost cutoff
    points     the cost of one point, and how far it is from being accepted
    descent    a first action, and shortening one
    relax      a row's linear relaxation
    grow       adding a LP variable or a line to it
    units      the layers in it, with each unit's bounds
    balls      a lower cost cutoff over a first-layer unit, from the cost
    hulls      convex envelopes of bent costs and terms
    simplex    the dual simplex method, and the bounds that it proves
    cuts       the relaxation's constraints, made when a point breaks them
    narrow     tighter bounds at a node
    divide     what to branch on
    branch     the search under one cost cutoff
    driver     the cost cutoffs, and the rows
"""
