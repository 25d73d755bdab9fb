"""Small numbers that only steer the heuristics. No status rests on them."""

# A float32 network's score changes in its last digits with the size of the batch. A heuristic asks
# for this much more than the cut-off, so that the verifier's own batch accepts the point too.
FLOAT32_SCORE_NOISE = 2e-5

# As a share of a feature's size: enough to pass a strict comparison, or a rounded root.
COMPARISON_NUDGE = 1e-9

# Added to the length of each edge in FACE's graph, since a sparse matrix has no edges of length 0.
SHORTEST_EDGE = 1e-12
