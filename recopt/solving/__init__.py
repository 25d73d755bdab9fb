"""Choose a route, run it in batches, pass everything through the gate, and set statuses."""
