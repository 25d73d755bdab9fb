"""The one representation between the readers and the exact backends. The verifier never reads it.

An *variable* is a feature, or a value derived from features. A *constraint* holds when its
*activity*, a sum of terms by variable or a model's trees or network, reaches what the row needs. A
*decision* is a formula of `All` and `Some` over constraints: the policy, the rules across
features, and what ties derived variables.
"""
