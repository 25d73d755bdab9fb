"""Small constants that only steer the heuristics. No proof rests on them."""

# No weight in the bound falls below this share of the others, so that it can still recover.
LEAST_WEIGHT_SHARE = 1e-3

# The local search takes a decrease in violation or in cost of this size for none.
NEGLIGIBLE = 1e-12
