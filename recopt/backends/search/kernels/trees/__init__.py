"""The compiled search: branch and bound over the pieces of each variable.

A *point* is one piece a variable. A *constraint* holds if the point's *activity* reaches the
constraint's floor; the activity is a sum of leaves, or a sum of term entries. The kernels solve
this piecewise-linear problem exactly, and know nothing of models, rules or tolerances.

`driver` runs the rows, and `local` finds good actions quickly. Proofs come from `branch`, which at
each node closes the pieces that cost too much (`box`), drops the leaves that are out of reach
(`prune`), bounds the constraints together (`dual`, `ties`, `descent`, `weights`) and splits the box
(`dispute`, `divide`).

If every constraint is a sum of leaves and all must hold, `joint` is None and numba compiles no
more. Otherwise it adds terms (`terms`, `propagate`), alternatives (`logic`), variables that follow
others (`derived`), curves of several scores (`pools`), and pieces that hold more than one value
(`leaf`, `simplex`).
"""
