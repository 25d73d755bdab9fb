"""Every tolerance that a status, a bound or a verdict rests on, each with its reason.

Step sizes and other constants that only steer a heuristic stay with the heuristic.
"""

# Optimality: when a bound proves a cost

# A cost is proved cheapest once the lower bound is this share of it away. Solvers and linear
# programs give no more digits than that.
OPTIMALITY_TOLERANCE = 1e-6
# The widest gap that a float32 network's rounding may excuse. No bound on that rounding is as
# fine as the usual gap.
FLOAT32_OPTIMALITY_TOLERANCE = 1e-4
# The linear shortcut bisects until the interval of costs is this share of its upper end wide.
BISECTION_PRECISION = 1e-9
# A smaller upper end counts as this one, so that bisection toward a cost of 0 comes to an end.
BISECTION_LEAST_COST = 1e-3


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
# For a smaller shift of a percentile, the rounding of the percentile's inverse exceeds that share.
LEAST_INVERTED_SHIFT = 1e-9
# A step or a rate counts as a simple fraction if it is within this share of one.
COMMON_UNIT_TOLERANCE = 1e-13
# Two comparisons that are written on different scales share a boundary if their numbers agree to
# this share, which is what multiplying or dividing by a factor may change a number by.
BOUNDARY_SCALING_ERROR = 1e-15
# Bound propagation widens the reach of a free real feature by only this part of RULE_TOLERANCE:
# enough for rounding, and too little for an action to make use of.
REAL_REACH_SHARE = 1e-6
# The share of its size by which a derived column that has passed through float32 may be off.
FLOAT32_FORMULA_NOISE = 1e-6
# A stored value counts as rounded to a decimal if it is within this share of it.
FLOAT32_DECIMAL_NOISE = 1e-7
FLOAT64_DECIMAL_NOISE = 1e-14
# The least variance along any direction of the standardised data, under Mahalanobis. Leaving the
# subspace of collinear features must be expensive, and not free as under a pseudo-inverse.
SMALLEST_VARIANCE = 1e-6
# A column whose spread is below this share of its values is constant.
CONSTANT_COLUMN_SPREAD = 1e-14
# A lower bound on a cost that comes from a pseudo-inverse is lowered by this share, for rounding.
PSEUDO_INVERSE_ERROR = 1e-9


# Reading a model: when a reading agrees with its model

# How far a reading may be off the model's own output, beyond the rounding that it accounts for.
READING_AGREEMENT = 1e-12
# The same for a model that computes in float32.
READING_AGREEMENT_IN_FLOAT32 = 1e-6
# A file's output that is further than this outside [0, 1] is no probability. Long sums in float32,
# or short ones in float16, stray less.
PROBABILITY_RANGE_SLACK = 1e-2
# The relative rounding error of the probit, cloglog and cauchit links. Their lower tails lose
# digits, so that Java and NumPy differ there by far more than a last bit.
TAIL_LINK_ROUNDING = 1e-12
# A structure with a larger rounding error than this computes in float32.
LARGEST_FLOAT64_ERROR = 1e-9
# A probed column is on a line if it is this near to it, relative to its size: some hundred last
# bits of a float64, or some ten of a float32.
ON_A_LINE = 1e-13
ON_A_LINE_IN_FLOAT32 = 1e-6
# A smaller relative change of a probed column is rounding, and no step of a staircase.
SMALLEST_STAIR = 1e-6
# A spline's peak this near a knot, as a share of the distance between knots, is that knot.
PEAK_AT_A_KNOT = 1e-8
# A rounding allowance is at least this share of the score's range, which no cost notices. That
# leaves room for rows beyond `data`. A linear model rounds less than a network.
LEAST_LINEAR_ALLOWANCE = 1e-11
LEAST_NETWORK_ALLOWANCE = 1e-9
# An output on another scale, such as log-odds, is linear in the raw score if it is this near to a
# line, relative to its size.
LINEAR_OUTPUT = 1e-9
# Nearer to 0 or 1, a probability has too few digits to be taken to log-odds.
SATURATED_PROBABILITY = 1e-5
# Log-odds magnify a probability's rounding by its odds. These allow for odds of a million to one
# in float64, and of some thousands to one in float32.
LARGEST_ODDS = 1e6
LARGEST_LOG_ODDS_ERROR = 2e-4
# Outputs are raised to this before their logarithm is taken, so that a mean of them is finite.
SMALLEST_LOGGED_OUTPUT = 1e-300


# Targets: where a model's rounding decides

# The binary places that raw scores may have, to count as lying on a lattice.
LATTICE_BITS = 12
# On a lattice of raw scores, a threshold is this share of a unit below the first that passes.
LATTICE_CLEARANCE = 1 / 1024
# By how much the probabilities of all classes, in float32, may fail to add up to 1.
SUMMED_PROBABILITY_NOISE = 1e-6
# A smaller cut-off on a softmax counts as this one, so that its logarithm is finite.
LEAST_SOFTMAX_CUTOFF = 1e-30
# Far out on a sigmoid, raw scores this many times its noise apart may get one probability...
SATURATED_TIE_FACTOR = 1e8
# ...but those further apart than this share of the response's scale are never taken as tied.
WIDEST_CLASS_TIE = 1e-5


# Screening a model: when it has changed, depends on the batch, or has its columns exchanged

# A score that is this far outside its reading's range, relative to its size, shows another model.
CHANGED_SCORE_SHARE = 1e-3
# How far a score may move with the other rows of a batch of the same size, by the order of sums.
BATCH_SCORE_NOISE = 1e-6
# The same for a row scored alone, for which libraries use other routines.
LONE_SCORE_NOISE = 1e-2
# Beyond these magnitudes, a tree's threshold comes from a library's limits and not from data.
SMALLEST_FITTED_THRESHOLD = 1e-30
LARGEST_FITTED_THRESHOLD = 1e29


# Tidying and printing a verified action

# A tidier action may cost this share more, which is the rounding of the cost.
TIDYING_COST_SHARE = 1e-12
# An action with a change undone is taken as refused if it is this far below the proved bound.
TIDYING_BOUND_NOISE = 1e-6
# The same for a shortened change, as a share of the bound.
TIDYING_BOUND_SHARE = 1e-9
# A real feature's change is shortened to within this share of the feature's scale.
TIDYING_RESOLUTION = 1e-6
# Advice prints a value that may differ from the exact one by this share of its change.
PRINTED_VALUE_SLACK = 1e-3


# The decision form: constraints on rules and models

# Taken off a whole right-hand side, so that rounding never fails an activity that just meets it.
WHOLE_ACTIVITY_SLACK = 1e-8
# A change in a 0/1 column that links leave unexplained is an own action from this size on.
LEAST_COLUMN_ACTION = 1e-6
# The bounds of an auxiliary variable that is a sum are widened by this share, for rounding.
AUXILIARY_BOUND_SHARE = 1e-6
# The share of its terms by which one operation of a formula may miss its equation.
OPERATION_ROUNDING = 4 * ROUNDING


# The tree search

# The kernels count an action as cheaper only if it saves this share of the best cost so far.
TREE_SEARCH_GAP = 1e-9
# The same where constraints have terms, whose sums round. It is taken off the bound too.
JOINT_SEARCH_GAP = 1e-7
# After the verifier refuses an optimum, the constraints are first tightened by this share.
LEAST_SEARCH_TIGHTENING = 1e-12
# A curve lies below its line, so a point on a curved piece may need these larger shares.
CURVE_TIGHTENINGS = (1e-8, 1e-6, 1e-4)
# The shares that are tried in turn to find an action, once refining can go no further.
SEARCH_TIGHTENINGS = (1e-10, 1e-8, 1e-7, 1e-6, 1e-4, 1e-2)
# A piece that is narrower than this share of its value is not cut any finer.
NARROWEST_SEARCH_PIECE = 1e-11


# The kernels of the tree search

# The rounding error of a sum of terms, as a share of the sizes of its parts.
TERM_SUM_NOISE = 1e-13
# The bound grants a sum of leaves this share of 1 + |right-hand side|: it adds in another order.
LEAF_SUM_NOISE = 1e-11
# What the trees pay and the variables are credited may cancel, so the bound gets this share of it.
MULTIPLIER_ROUNDING = 1e-12
# A score's range, which is added up from weighted leaves, is widened by this share of 1 + |end|.
SCORE_RANGE_NOISE = 1e-10
# The rounding error of one step in computing a derived value, as a share of it: the last two bits.
DERIVED_VALUE_ROUNDING = 5e-16
# The cost cutoff is raised by this share where it shortens a piece, to keep a point exactly on it.
CUTOFF_ROUNDING = 1e-15
# A cheaper point must save at least this, so that none is cheaper than a free one.
LEAST_SAVING = 1e-300
# A rejected constraint falls short by at least this, since a shortfall of 0 means that it holds.
LEAST_SHORTFALL = 1e-30
# Up to this tightening, a derived real variable may still take a piece that is a single value.
SINGLE_VALUE_TIGHTENING = 1e-9
# A position that a leaf's linear program puts this near a whole number is that number.
WHOLE_POSITION_TOLERANCE = 1e-6
# A range of positions narrower than this share of its values is not halved; the node is given up.
NARROWEST_INTERVAL = 1e-10
# In a leaf's linear program, the rounding error of a sum, as a share of the sizes of its parts.
LEAF_LP_ROUNDING = 1e-14
# There, a reduced cost that is this small against the sizes of its parts is 0.
LEAF_LP_CANCELLATION = 1e-13


# The network search

# An upper bound on the relative error of one float64 operation, from which errors are added up.
ROUNDING_ERROR = 2.3e-16
# By how much the point of a linear program may violate a constraint of unit size.
LP_FEASIBILITY = 1e-11
# The simplex method takes no smaller pivot, since dividing by it would ruin the inverse.
LP_LEAST_PIVOT = 1e-9
# By how much a dual may turn negative, to allow a larger pivot (Harris, 1973).
LP_DUAL_FEASIBILITY = 1e-13
# A smaller entry of the basis's inverse is what is left of a cancellation, and counts as 0.
LP_ZERO_ENTRY = 1e-14
# A smaller rate of change is noise, which must not stop reduced-cost fixing where a dual is 0.
LP_ZERO_RATE = 1e-10
# The least weight of an LP variable in a branching score, so that one with no dual can be chosen.
LP_LEAST_BRANCHING_WEIGHT = 1e-6
# The least cost by which the objective is divided. A step to the neighbour of 0 costs less, and
# dividing by that overflows.
LP_LEAST_COST_UNIT = 1e-100
# The cuts under a parabola are refined to this depth before a node is left unproved.
LEAST_PARABOLA_TOLERANCE = 1e-9
# A curve within this share of its size from a line is taken as that line, with that error.
STRAIGHT_CURVE_SHARE = 1e-12
# A narrower facet of an envelope spans a jump and is almost vertical, so it is left out.
NARROWEST_FACET = 1e-9
# A ball cut divides by the cost cutoff and by a triangle's area, and needs each to be this large.
BALL_CUT_LEAST_DIVISOR = 1e-6
# A value within this share of a step from a grid point is on that point.
SEGMENT_STEP_SHARE = 1e-6
# Pieces are trimmed to the cost cutoff times this, so that rounding removes no value within it.
SEGMENT_CUTOFF_FACTOR = 1 + 1e-14
# The sum of the largest charges is multiplied by this, so that no rounded cost exceeds it.
HIGHEST_COST_FACTOR = 1 + 1e-9
# The violation of a point that only a no-good cut excludes: positive, and less than any other.
NO_GOOD_VIOLATION = 1e-200
# With both sets of kernels, an action is cheaper only if it saves this share. It is above
# JOINT_SEARCH_GAP, so that a box's own bound rules the box out once its optimum is known.
MIXED_SEARCH_GAP = 2e-7
# Each part of a network's over-estimate is raised by this share of its size, for rounding.
ESTIMATE_NOISE = 1e-11


# Programs and solvers

# By how much a solver may violate a constraint of unit size.
SOLVER_FEASIBILITY = 1e-9
# Taken off a solver's bound on the scaled objective, for what its tolerances may hide.
SOLVER_BOUND_ERROR = 1e-6
# Also taken off where a solver of the user's own reports no bound, but only an optimal value.
UNKNOWN_SOLVER_ERROR = 1e-4
# The gap and the infeasibility within which Clarabel may call a solution "inaccurate".
CLARABEL_REDUCED_ACCURACY = 2e-8
# SCIP only approaches a cone by cuts, and stops at this gap. Its bound is a proved one anyway.
SCIP_CONE_GAP = 1e-7
# Solvers silently drop coefficients below about 1e-9, so these widen a constraint's sides instead.
SMALLEST_SOLVER_COEFFICIENT = 2e-9
# A step to the neighbour of 0 gives a smaller coefficient, and scaling that up would overflow.
NEGLIGIBLE_COEFFICIENT = 1e-200
# The shares of a constraint's range by which programs are tightened, in turn, to find an action.
PROGRAM_TIGHTENINGS = (1e-8, 1e-7, 1e-6, 1e-4)
# A solver's change of less than this share of a variable's range is noise, and no change.
SOLVER_CHANGE_NOISE = 1e-9
# A solver's position within this share of a piece's width from an end is that end.
SOLVER_POSITION_NOISE = 1e-12
# A right-hand side is lowered by this share before it is rounded up to a whole number of units.
WHOLE_SIDE_NOISE = 1e-12
# A network whose usual error is less than this computes a lattice of scores without leaving it.
LATTICE_SCORE_ERROR = 1e-9
# Interval bounds on a network's units are widened by this share, for their own rounding.
UNIT_BOUND_NOISE = 1e-12
# The McCormick constraints of a product are loosened by this share of their size, for rounding.
MCCORMICK_NOISE = 1e-13
# A product that a solution has wrong by more than this share gets finer pieces for its factors...
LOOSE_PRODUCT_SHARE = 1e-10
# ...unless a factor's piece is already narrower than this share of its value.
NARROWEST_FACTOR_PIECE = 1e-7
# A curved input gets finer pieces while its enclosure can move a first-layer unit by more.
LOOSE_ENCLOSURE = 1e-10


# Figures of audits, and certified cut-offs

# A saved share agrees with its recount within this. Another SciPy may round an interval otherwise.
SAVED_FIGURE_TOLERANCE = 1e-6
# A cumulative share of weight this close to one half is one half, so the median averages two rows.
WEIGHTED_MEDIAN_TOLERANCE = 1e-12
# A combination of controls whose spread is below this share of the largest repeats the others.
COLLINEAR_CONTROLS = 1e-10
# Bisection for a cut-off ends at this relative width. Continuous scores would never end it.
CUTOFF_PRECISION = 1e-9
# The relative amounts by which a cut-off may be loosened, least first, so that an audit at the
# cut-off finds the same actions although the model rounds its scores.
CUTOFF_LOOSENINGS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6)


# Suggested rules: what counts as evidence

# Probabilities are kept this far from 0 and 1, so that their log-odds are finite.
EFFECT_PROBABILITY_CLIP = 1e-4
# A change of score below this share of the scores' spread is no effect: the shape of a batch may
# change a score's last bits.
EFFECT_NOISE = 1e-6
# An order `a <= b` is suggested only if unrelated columns keep it so well with at most this chance.
ORDER_P_VALUE = 1e-5
# A column with less of its variance unexplained would make the Cholesky factor singular.
DEPENDENT_COLUMN_VARIANCE = 1e-11


# Regions, audits and learners

# The least slack that a plan's action is asked to have, as a share of a constraint's span. It
# keeps an exact comparison of real numbers clear of rounding.
LEAST_PLAN_SLACK = 1e-9
# The next slacks that are tried, below a hundredth of the span.
SMALL_PLAN_SLACKS = (1e-7, 1e-5, 1e-4, 1e-3, 3e-3)
# A distance that exceeds a whole number of steps by less than this share of a step is charged as
# that number, so that rounding never raises a lower bound on the cost.
REGION_STEP_NOISE = 0.01


# Proof files: finding a proof. The checker tests each step exactly, and has no use for these.

# A cost in doubles counts as within the limit up to this share above it, so that the prover drops
# no leaf that the checker keeps.
PROOF_COST_NOISE = 1e-13
# The prover's linear program must tell a bound of about -1e-8 from 0. These are the least
# tolerance and the least entry of a matrix that HiGHS takes.
PROOF_PROGRAM_FEASIBILITY = 1e-10
PROOF_PROGRAM_ENTRY = 1e-12
# A share of that program's solution, or a gain by mixing values, that is smaller is rounding error.
PROOF_MIXING_NOISE = 1e-11


# Reasons

# Where a verdict changes along a real feature is found to within this share of the feature's range.
CROSSING_PRECISION = 1e-10
# The same as a share of the value itself: a few last bits, below which an interval cannot be cut.
CROSSING_LAST_BITS = 1e-15
# An accepted window that is narrower than this share of a real feature's range may be missed.
# Without a least width, halving would never end where a score only touches its cut-off.
NARROWEST_WINDOW = 1e-6
# A shortfall below this share of a row's largest Shapley value is rounding error, and no reason.
SHORTFALL_NOISE = 1e-10
# The weight that relabeling may leave without recourse is raised by this share, since a product
# such as 0.29 * 100 falls just short of 29.
RISK_ROUNDING = 1e-12
# A solver's bound on a set cover with whole costs is lowered by this much, and by this share of
# itself, before it is rounded up.
COVER_BOUND_ERROR = 1e-6
COVER_BOUND_ERROR_SHARE = 1e-8
