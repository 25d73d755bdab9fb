"""Find the transfers between trees and variables, by deflected subgradient steps.

A *link* is a cut of one tree, with a multiplier for each of its sides. A leaf that lies wholly on
a side pays that multiplier, and the variable earns it if it chooses that side. The checker's
transfer is the upper side's multiplier less the lower side's. This is the bound of the search
(see `backends.search.kernels.trees.lagrangian`), on the leaves that the checker lists.

Nothing here needs to be right for a proof to be right: the checker tests whatever comes of it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from recopt.compiling import entry_kernel, kernel, lean_kernel

_MOST_STEPS = 600
_FIRST_STEP_SIZE = 0.1
_GROWTH, _SHRINKAGE = 1.05, 0.97  # of the step size, after a new lowest bound and otherwise
_NEWEST_SHARE = 0.1  # of the latest subgradient in the direction
_OVERSHOOT = 0.005  # how far below 0 to aim, as a share of the spread of the leaves
_DEEP_ENOUGH = 0.002  # the same, to stop at: a bound well below 0 survives coarse rounding
_PERIOD, _LEAST_PROGRESS = 40, 0.2  # go on while so many steps lower the bound by this share


class FlatLeaves(NamedTuple):
    """Some leaves of a model. Each has a *limit* for every variable that its region restricts.

    Links are sorted by tree, variable and edge. So the leaf lies wholly above one run of links,
    and wholly below another.
    """

    first_leaf: Any  # by tree, and one more
    value: Any  # by leaf
    first_limit: Any  # by leaf, and one more
    reach: Any  # by limit: the lowest and the highest piece
    runs: Any  # by limit: start and stop of the links that it is above, then of those it is below
    link_piece: Any  # by link: the first piece of its upper side
    link_id: Any  # by link: its position among all links of the row


class SeparableFunctions(NamedTuple):
    """Functions that are a constant plus a gain for the end that each variable chooses."""

    constant: Any  # by function
    gain: Any  # by function and end
    first_end: Any  # by variable, and one more
    end_piece: Any


@entry_kernel
def leaves_within(
    leaves: FlatLeaves, variable: Any, is_open: Any, charges: Any, cost: tuple[Any, Any, Any, float]
) -> FlatLeaves:
    """The leaves that a case can afford, with the limits and links that it leaves undecided.

    `cost` has each variable's least charges, the terms' totals, which are sums, and the limit.
    """
    lowest, highest = np.zeros(len(cost[0]), np.int64), np.zeros(len(cost[0]), np.int64)
    for piece in range(len(is_open)):
        if is_open[piece]:
            highest[variable[piece]] = piece
    for piece in range(len(is_open) - 1, -1, -1):
        if is_open[piece]:
            lowest[variable[piece]] = piece

    first_leaf, value = np.zeros_like(leaves.first_leaf), np.empty_like(leaves.value)
    first_limit = np.zeros_like(leaves.first_limit)
    reach, runs = np.empty_like(leaves.reach), np.empty_like(leaves.runs)
    is_used = np.zeros(len(leaves.link_id), np.bool_)
    totals = np.empty_like(cost[1])
    kept, limits = 0, 0
    for tree in range(len(first_leaf) - 1):
        for leaf in range(leaves.first_leaf[tree], leaves.first_leaf[tree + 1]):
            if not _is_affordable(leaves, leaf, variable, is_open, charges, cost, totals):
                continue
            for limit in range(leaves.first_limit[leaf], leaves.first_limit[leaf + 1]):
                low, high = leaves.reach[limit, 0], leaves.reach[limit, 1]
                has_floor, has_ceiling = low > lowest[variable[low]], high < highest[variable[low]]
                if has_floor:
                    is_used[leaves.runs[limit, 1] - 1] = True
                if has_ceiling:
                    is_used[leaves.runs[limit, 2]] = True
                if has_floor or has_ceiling:
                    reach[limits, 0], reach[limits, 1] = low, high
                    for k in range(4):
                        runs[limits, k] = leaves.runs[limit, k]
                    limits += 1
            value[kept] = leaves.value[leaf]
            kept += 1
            first_limit[kept] = limits
        first_leaf[tree + 1] = kept

    link_piece, link_id = np.empty_like(leaves.link_piece), np.empty_like(leaves.link_id)
    used_before = np.zeros(len(is_used) + 1, np.int64)
    links = 0
    for link in range(len(is_used)):
        if is_used[link]:
            link_piece[links], link_id[links] = leaves.link_piece[link], leaves.link_id[link]
            links += 1
        used_before[link + 1] = links
    for limit in range(limits):
        for k in range(4):
            runs[limit, k] = used_before[runs[limit, k]]
    return FlatLeaves(
        first_leaf,
        value[:kept],
        first_limit[: kept + 1],
        reach[:limits],
        runs[:limits],
        link_piece[:links],
        link_id[:links],
    )


@lean_kernel
def _is_affordable(
    leaves: FlatLeaves, leaf: int, variable: Any, is_open: Any, charges: Any, cost: Any, totals: Any
) -> bool:
    least, case_totals, are_sums, most = cost
    for term in range(len(totals)):
        totals[term] = case_totals[term]
    for limit in range(leaves.first_limit[leaf], leaves.first_limit[leaf + 1]):
        low, high = leaves.reach[limit, 0], leaves.reach[limit, 1]
        while low <= high and not is_open[low]:
            low += 1
        if low > high:
            return False
        for term in range(len(totals)):
            charge = math.inf
            for piece in range(low, high + 1):
                if is_open[piece]:
                    charge = min(charge, charges[piece, term])
            if are_sums[term]:
                totals[term] += charge - least[variable[low], term]
            else:
                totals[term] = max(totals[term], charge)
    total = 0.0
    for term in range(len(totals)):
        total += totals[term]
    return total <= most


@entry_kernel
def trees_bound(
    leaves: FlatLeaves, weight: float, multipliers: Any, variable: Any
) -> tuple[float, Any]:
    """A constant and a gain for each piece, whose sum is at least the trees' weighted sum."""
    earned = np.empty(len(variable))
    paid = np.empty((len(multipliers) + 1, 2))
    best = np.empty(len(leaves.first_leaf) - 1, np.int64)
    return _settle(leaves, weight, multipliers, variable, paid, best, earned), earned


@lean_kernel
def _settle(
    leaves: FlatLeaves,
    weight: float,
    multipliers: Any,
    variable: Any,
    paid: Any,
    best: Any,
    earned: Any,
) -> float:
    """Write each tree's `best` leaf and what each piece has `earned`. Returns the constant.

    Every piece earns all lower multipliers, which are in the constant, and the transfers below it.
    """
    for piece in range(len(earned)):
        earned[piece] = 0.0
    paid[0, 0], paid[0, 1] = 0.0, 0.0  # running sums over the links, by side
    for link in range(len(multipliers)):
        lower, upper = multipliers[link, 0], multipliers[link, 1]
        paid[link + 1, 0], paid[link + 1, 1] = paid[link, 0] + lower, paid[link, 1] + upper
        earned[leaves.link_piece[link]] += upper - lower
    for piece in range(1, len(earned)):
        if variable[piece] == variable[piece - 1]:
            earned[piece] += earned[piece - 1]

    runs, first_limit = leaves.runs, leaves.first_limit
    total = paid[len(multipliers), 0]
    for tree in range(len(best)):
        most = -math.inf
        for leaf in range(leaves.first_leaf[tree], leaves.first_leaf[tree + 1]):
            net = weight * leaves.value[leaf]
            for limit in range(first_limit[leaf], first_limit[leaf + 1]):
                net -= paid[runs[limit, 1], 1] - paid[runs[limit, 0], 1]
                net -= paid[runs[limit, 3], 0] - paid[runs[limit, 2], 0]
            if net > most:
                most, best[tree] = net, leaf
        total += most
    return total


@entry_kernel
def lower_bound_by_steps(
    leaves: FlatLeaves,
    sign: float,
    functions: SeparableFunctions,
    variable: Any,
    multipliers: Any,
    prices: Any,
) -> tuple[float, Any, Any]:
    """Bound `sign` times the trees plus the priced `functions`, until that is negative or stalls.

    The first function is the rest of the trees' own condition, and keeps its price of 1. Every
    tree must have a leaf. Leaves `multipliers` and `prices` at the lowest bound. Returns it, and
    in what share of the steps each leaf and each end was chosen.
    """
    links, trees = len(multipliers), len(leaves.first_leaf) - 1
    now, now_prices = multipliers.copy(), prices.copy()
    direction, price_direction = np.zeros((links, 2)), np.zeros(len(prices))
    paid, marks = np.empty((links + 1, 2)), np.zeros((links + 1, 2))
    earned, profit = np.empty(len(variable)), np.empty(len(functions.end_piece))
    best, choice = np.empty(trees, np.int64), np.empty(len(functions.first_end) - 1, np.int64)
    leaf_visits, end_visits = np.zeros(len(leaves.value)), np.zeros(len(profit))
    earlier = np.full(_PERIOD, math.inf)  # the lowest bound as of the last steps, in a ring
    spread = _spread(leaves)
    lowest, step_size, steps = math.inf, _FIRST_STEP_SIZE, 0
    while True:
        bound = _settle(leaves, sign, now, variable, paid, best, earned)
        bound += _choose_ends(functions, now_prices, earned, profit, choice)
        steps += 1
        for leaf in best:
            leaf_visits[leaf] += 1
        for end in choice:
            end_visits[end] += 1
        if bound < lowest:
            lowest, step_size = bound, step_size * _GROWTH
            _copy(now.reshape(-1), multipliers.reshape(-1))
            _copy(now_prices, prices)
        else:
            step_size *= _SHRINKAGE
        is_stalled = earlier[steps % _PERIOD] - lowest < _LEAST_PROGRESS * abs(lowest)
        if lowest < -_DEEP_ENOUGH * spread or is_stalled or steps == _MOST_STEPS:
            break
        earlier[steps % _PERIOD] = lowest

        share = max(1 / steps, _NEWEST_SHARE)
        _mark_sides(leaves, best, marks)
        norm = _turn_links(leaves, functions, variable, choice, marks, now, share, direction)
        norm += _turn_prices(functions, choice, now_prices, share, price_direction)
        if not norm > 0:
            break
        length = step_size * (lowest + _OVERSHOOT * spread) / norm  # Polyak's
        _move(now.reshape(-1), direction.reshape(-1), length)
        _move(now_prices, price_direction, length)
    return lowest, _divided(leaf_visits, steps), _divided(end_visits, steps)


@lean_kernel
def _spread(leaves: FlatLeaves) -> float:
    """How far the trees' best and worst leaves are apart in all: a scale for the bound."""
    total = 0.0
    for tree in range(len(leaves.first_leaf) - 1):
        low, high = math.inf, -math.inf
        for leaf in range(leaves.first_leaf[tree], leaves.first_leaf[tree + 1]):
            low, high = min(low, leaves.value[leaf]), max(high, leaves.value[leaf])
        total += high - low
    return total


@lean_kernel
def _choose_ends(
    functions: SeparableFunctions, prices: Any, earned: Any, profit: Any, choice: Any
) -> float:
    """Write each variable's best end. Returns their profits plus the priced constants."""
    total = 0.0
    for end in range(len(profit)):
        profit[end] = earned[functions.end_piece[end]]
    for k in range(len(prices)):
        if prices[k] > 0:
            total += prices[k] * functions.constant[k]
            for end in range(len(profit)):
                profit[end] += prices[k] * functions.gain[k, end]
    for i in range(len(choice)):
        chosen = functions.first_end[i]
        for end in range(chosen + 1, functions.first_end[i + 1]):
            if profit[end] > profit[chosen]:
                chosen = end
        choice[i] = chosen
        total += profit[chosen]
    return total


@lean_kernel
def _mark_sides(leaves: FlatLeaves, best: Any, marks: Any) -> None:
    """Make the running sum of `marks` 1 on the sides on which a best leaf wholly lies."""
    for leaf in best:
        for limit in range(leaves.first_limit[leaf], leaves.first_limit[leaf + 1]):
            marks[leaves.runs[limit, 0], 1] += 1
            marks[leaves.runs[limit, 1], 1] -= 1
            marks[leaves.runs[limit, 2], 0] += 1
            marks[leaves.runs[limit, 3], 0] -= 1


@lean_kernel
def _turn_links(
    leaves: FlatLeaves,
    functions: SeparableFunctions,
    variable: Any,
    choice: Any,
    marks: Any,
    multipliers: Any,
    share: float,
    direction: Any,
) -> float:
    """Mix the subgradients into `direction`, and clear the marks.

    Returns its squared length, without the multipliers that it would push below 0.
    """
    norm, leaf_below, leaf_above = 0.0, 0.0, 0.0
    for link in range(len(multipliers)):
        piece = leaves.link_piece[link]
        above = 1.0 if functions.end_piece[choice[variable[piece]]] >= piece else 0.0
        leaf_below, leaf_above = leaf_below + marks[link, 0], leaf_above + marks[link, 1]
        marks[link, 0], marks[link, 1] = 0.0, 0.0
        lower = direction[link, 0] + share * (1 - above - leaf_below - direction[link, 0])
        upper = direction[link, 1] + share * (above - leaf_above - direction[link, 1])
        direction[link, 0], direction[link, 1] = lower, upper
        norm += lower * lower if (lower < 0) | (multipliers[link, 0] > 0) else 0.0
        norm += upper * upper if (upper < 0) | (multipliers[link, 1] > 0) else 0.0
    return norm


@lean_kernel
def _turn_prices(
    functions: SeparableFunctions, choice: Any, prices: Any, share: float, direction: Any
) -> float:
    """The same for the prices, whose subgradients are the functions' values."""
    norm = 0.0
    for k in range(1, len(prices)):
        value = functions.constant[k]
        for end in choice:
            value += functions.gain[k, end]
        direction[k] += share * (value - direction[k])
        if direction[k] < 0 or prices[k] > 0:
            norm += direction[k] * direction[k]
    return norm


@lean_kernel
def _move(values: Any, direction: Any, length: float) -> None:
    for k in range(len(values)):
        values[k] = max(values[k] - length * direction[k], 0.0)


@lean_kernel
def _copy(source: Any, target: Any) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@kernel
def _divided(counts: Any, steps: int) -> Any:
    for k in range(len(counts)):
        counts[k] /= steps
    return counts
