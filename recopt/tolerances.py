"""Every tolerance that a status, a bound or a verdict rests on, each with its reason.

Step sizes and other constants that only steer a heuristic stay with the heuristic.
"""

# Optimality: when a bound proves a cost


# Rules and costs: when a point keeps a rule or a budget


# Reading a model: when a reading agrees with its model


# Targets: where a model's rounding decides


# The decision form: constraints on rules and models


# The tree search


# The network search


# Programs and solvers


# Regions, audits and learners
