"""How often `disparity` finds a gap that is not there, and one that is.

    python -m benchmarks.disparity [RUNS]

Each run draws the refused rows of two groups afresh. A confounder goes with both the group and
recourse, and is given as a control. "covered" is how often the interval holds the true gap.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from recopt.audits.disparity import Population, disparity_table
from recopt.audits.grouping import Groups


def no_confounder(random, group):
    return np.full(len(group), 0.5), []


def idle_control(random, group):
    return np.full(len(group), 0.5), [random.normal(size=len(group))]


def continuous(random, group):
    x = random.normal(group, 1)
    return 0.15 + 0.7 * expit(2 * x - 1), [x]


def curved(random, group):
    x = random.normal(0, 1 + group)
    return 0.15 + 0.7 * expit(x**2 - 2), [x]


def separating(random, group):
    x = random.normal(group, 1)
    return (x > 0.5).astype(float), [x]


def categorical(random, group):
    level = random.binomial(3, 0.3 + 0.4 * group)
    return 0.2 + 0.2 * level, [np.array(list("abcd"))[level]]


def sparse_strata(random, group):
    level = random.integers(200, size=len(group)) + 100 * group
    return 0.15 + 0.7 * level / 300, [level.astype(str)]


def missing_values(random, group):
    x = random.normal(group, 1)
    is_missing = random.random(len(group)) < 0.1 + 0.3 * group
    chance = np.where(is_missing, 0.8, 0.15 + 0.7 * expit(x))
    return chance, [np.where(is_missing, np.nan, x)]


def interacting(random, group):
    x = random.normal(size=len(group))
    agrees = random.random(len(group)) < 0.3 + 0.4 * group
    return 0.25 + 0.5 * agrees, [x, np.where((x > 0) == agrees, "a", "b")]


def interacting_numbers(random, group):
    x, y = random.normal(size=(2, len(group)))
    agrees = random.random(len(group)) < 0.3 + 0.4 * group
    y = np.abs(y) * np.sign(x) * np.where(agrees, 1, -1)
    return 0.15 + 0.7 * expit(3 * x * y), [x, y]


def rare_outcome(random, group):
    x = random.normal(group, 1)
    return 0.9 + 0.09 * expit(x), [x]


# name: the scene, the sizes of the two groups, the true gap, and whether weights are unequal
CASES = {
    "no gap": (no_confounder, (500, 500), 0.0, False),
    "no gap, continuous confounder": (continuous, (500, 500), 0.0, False),
    "no gap, curved confounder": (curved, (500, 500), 0.0, False),
    "no gap, a control decides recourse": (separating, (500, 500), 0.0, False),
    "no gap, categorical confounder": (categorical, (500, 500), 0.0, False),
    "no gap, 300 strata": (sparse_strata, (500, 500), 0.0, False),
    "no gap, missing values": (missing_values, (500, 500), 0.0, False),
    "no gap, two controls interact": (interacting, (500, 500), 0.0, False),
    "no gap, two numbers interact": (interacting_numbers, (500, 500), 0.0, False),
    "no gap, 25 rows and a rare outcome": (rare_outcome, (500, 25), 0.0, False),
    "no gap, unequal weights": (continuous, (500, 500), 0.0, True),
    "10 points": (no_confounder, (500, 500), -0.1, False),
    "10 points, idle control": (idle_control, (500, 500), -0.1, False),
    "10 points, continuous confounder": (continuous, (500, 500), -0.1, False),
}


def simulate(case, runs, seed=0):
    """The shares of runs with a significant gap, a significant burden, and a true interval."""
    scene, sizes, gap, is_weighted = CASES[case]
    random = np.random.default_rng(seed)
    group = np.repeat([0, 1], sizes)
    rows = len(group)
    nobody = np.zeros(rows, dtype=bool)
    lines = []
    for _ in range(runs):
        chance, controls = scene(random, group)
        has_recourse = random.random(rows) < chance + gap * group
        cost = np.where(has_recourse, random.exponential(size=rows), np.inf)
        people = Population(
            groups=Groups.of(pd.Series(group), rows),
            accepted=nobody,
            refused=~nobody,
            has_recourse=has_recourse,
            undecided=nobody,
            costs=(cost, cost),
            weights=random.lognormal(size=rows) if is_weighted else np.ones(rows),
        )
        lines.append(disparity_table(people, 0, list(map(pd.Series, controls)), 0.95).loc[1])
    table = pd.DataFrame(lines)
    return {
        "significant": (table["p_value"] < 0.05).mean(),
        "burden": (table["burden_p_value"] < 0.05).mean(),
        "covered": ((table["low"] <= gap) & (gap <= table["high"])).mean(),
    }


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for case in CASES:
        figures = ", ".join(f"{name} {share:.1%}" for name, share in simulate(case, runs).items())
        print(f"{case}: {figures}", flush=True)
