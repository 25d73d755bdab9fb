"""Follow an estimator's inputs back through a Pipeline's steps to the user's features.

1. `steps` walks through the steps, and gives each column a `Trace` to its feature. It knows the
   steps in `known/` by their class, and finds out about others by experiment (`opaque_steps`).
2. `probe` wraps the result in a `Probe`, which calls the real steps on chosen values.
3. `stages` gives a probe that also knows the steps' breaks, and the values that they refuse.
4. `read_forest` and `read_network` cut the features into `cells`, and build the structures.
5. `unread` lists what was only sampled, and must be confirmed before a proof rests on it.
"""
