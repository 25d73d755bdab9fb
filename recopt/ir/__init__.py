"""The one representation between the readers and the exact backends. The verifier never reads it.

A *variable* is a feature, or an auxiliary value that is derived from features. A *constraint* holds
when its *activity* reaches its right-hand side; the activity is a sum of terms in one variable
each, or the raw score of a forest or a network. A *decision* is a formula of conjunctions and
disjunctions over constraints. It states the policy, the rules across features, and the definitions
of the auxiliary variables.
"""
