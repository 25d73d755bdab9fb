"""Choose a route, run it in batches, pass everything through the verifier, and set statuses."""
