"""`Mahalanobis` for the search, which takes only costs that are separable by feature."""
