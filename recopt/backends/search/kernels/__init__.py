"""The compiled search. A *point* is one cell a feature; its *gain* is the signed raw score.

`driver` runs the rows. `local` finds good actions quickly. Proofs come from `branch`, which at each
node narrows the cells (`domain`), drops what the trees can no longer reach (`prune`), and bounds
the gain by making the trees pay for the cells that they ask for (`dual`, `descent`), and then
splits the cells in two (`divide`).
"""
