"""Every tolerance that a status, a bound or a verdict rests on, each with its reason.

Step sizes and other constants that only steer a heuristic stay with the heuristic.
"""

# Optimality: when a bound proves a cost

# A cost is proved cheapest once the lower bound is this share of it away. Solvers and linear
# programs give no more digits than that.
OPTIMALITY_TOLERANCE = 1e-6


# Rules and costs: when a point keeps a rule or a budget

# The share of a feature's scale by which a sum over real features may miss its limit, so that
# 0.1 + 0.2 keeps a limit of 0.3.
RULE_TOLERANCE = 1e-9
# The relative error of a short sum of doubles: a few last bits of its largest term.
ROUNDING = 4e-15
# Rounding may lift a cost above its budget, but by no more than this amount, and no more than
# this share of the budget. The second keeps a tiny budget meaningful.
BUDGET_EXCESS_MOST = 1e-3
BUDGET_EXCESS_SHARE = 1e-6
# A step or a rate counts as a simple fraction if it is within this share of one.
COMMON_UNIT_TOLERANCE = 1e-13


# Reading a model: when a reading agrees with its model


# Targets: where a model's rounding decides


# The decision form: constraints on rules and models


# The tree search


# The network search


# Programs and solvers


# Regions, audits and learners
