"""Branch and bound over the cells of a tree ensemble, compiled with numba."""
