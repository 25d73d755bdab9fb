"""What DEAR learns of mechanisms that are known.

python -m benchmarks.dear_mechanisms
"""

import numpy as np
import pandas as pd
from scipy.special import expit

import recopt as ro

ROWS = 5_000


def world(seed, shift=0.0):
    """The same noise for a seed, so a `shift` of x1 gives each row's true counterfactual."""
    x1, *noise = np.random.default_rng(seed).normal(size=(6, ROWS))
    x1 = x1 + shift
    return pd.DataFrame(
        {
            "x1": x1,
            "linear": 0.8 * x1 + 0.6 * noise[0],
            "independent": noise[1],
            "quadratic": 0.5 * x1**2 + 0.3 * noise[2],
            "category": np.where(x1 + 0.5 * noise[3] > 0, "high", "low"),
            "unrelated category": np.where(noise[4] > 0, "yes", "no"),
        }
    )


def problem_on(data):
    rules = [ro.Bounds(name, None, None) for name in data.select_dtypes("number")]
    return ro.Problem(
        lambda rows: expit(rows.x1 + rows.linear), data, target=1, rules=rules, cost=ro.L1()
    )


def measure(dear, problem, seed):
    """Raise x1 by 1 from around 0.5 for the numbers, and by 2 from around -1 for the categories."""
    X = problem.data
    rows = X[X.x1.between(0, 1)]
    after, true = dear.follow(problem, rows, {"x1": rows.x1 + 1}), world(seed, 1.0).loc[rows.index]
    low = X[X.x1.between(-1.5, -0.5)]
    raised, right = dear.follow(problem, low, {"x1": low.x1 + 2}), world(seed, 2.0).loc[low.index]
    return {
        "slope": (after.linear - rows.linear).mean(),
        "independent moves": (after.independent - rows.independent).abs().mean(),
        "quadratic / true": (after.quadratic - rows.quadratic).mean()
        / (true.quadratic - rows.quadratic).mean(),
        "should switch": (right.category != low.category).mean(),
        "switched": (raised.category != low.category).mean(),
        "category right": (raised.category == right.category).mean(),
        "unrelated switched": (raised["unrelated category"] != low["unrelated category"]).mean(),
    }


def category_by_size(dear, problem, seed, shift):
    X = problem.data
    after, true = dear.follow(problem, X, {"x1": X.x1 + shift}), world(seed, shift)
    return {
        "should switch": (true.category != X.category).mean(),
        "switched": (after.category != X.category).mean(),
        "category right": (after.category == true.category).mean(),
    }


if __name__ == "__main__":
    lines, sizes = {}, {}
    for loss in ("decorrelated", "paper"):
        for seed in range(3):
            problem = problem_on(world(seed))
            dear = ro.backends.DEAR("x1", loss=loss).fit(problem, random_state=seed)
            lines[loss, seed] = measure(dear, problem, seed)
            for shift in (0.25, 0.5, 1.0, 2.0):
                sizes[loss, shift, seed] = category_by_size(dear, problem, seed, shift)
    print(pd.DataFrame(lines).T.round(3).to_string())
    print("\nAll rows, by the size of the action, over the seeds")
    print(pd.DataFrame(sizes).T.groupby(level=[0, 1]).mean().round(3).to_string())
