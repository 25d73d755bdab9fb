"""The kernels for decisions that have a ReLU network: branch and bound on linear relaxations.

They take the same pieces, terms and formula as the tree kernels, and give the same results. A
*variable* is the decision's, and a *column* is the linear program's.

    layout        the arrays
    scratch       their allocation
    driver        the loop over rows, and over each row's cost cutoffs
    branch        the branch and bound under one cost cutoff
    branching     rounding a relaxation's optimum, and choosing what to branch on
    tighten       tighter ranges at a node
    moves         a node's points as moves that share the cost cutoff
    hulls         each unit's range and its concave envelope over those moves
    climb         from a relaxation's optimum toward an accepted point
    local_search  a first action, and shortening an action
    points        the cost of one point, and how far it is from being accepted
    segments      the allowed values of each variable within a cost cutoff
    relax         building a row's linear relaxation
    grow          adding a column or a line to it
    units         adding the layers to it, with bounds on each unit
    balls         an upper bound on a first-layer unit under a bent cost
    envelopes     convex envelopes of bent costs and terms
    cuts          solving the relaxation, whose constraints are made as a point violates them
    simplex       the dual simplex method, and the bounds that it proves
    vectors       arithmetic on vectors, without allocating
"""
