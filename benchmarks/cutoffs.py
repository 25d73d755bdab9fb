"""Whether `cutoff_for` keeps its confidence, and what it costs.

The simulated population is a grid, so that every best reachable score is known by brute force.
Usage: python -m benchmarks.cutoffs [SAMPLES]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter
from scipy.stats import binom
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import workloads

RATIO, CONFIDENCE, ROWS = 0.8, 0.9, 100
SHAPE, BUDGET = (25, 25, 25), 2


def simulate(samples: int) -> None:
    random = np.random.default_rng(0)
    people = pd.DataFrame(np.indices(SHAPE).reshape(3, -1).T, columns=["a", "b", "age"])
    train = people.sample(3_000, random_state=0).reset_index(drop=True)
    merit = (train.a - train.b + train.age - 12) / 6 + random.logistic(size=len(train))
    model = XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1).fit(train, merit > 0)
    rules, cost = [ro.Immutable("age")], ro.LInf(scale=None)
    problem = ro.Problem(model, train, target=1, rules=rules, cost=cost)
    scores, window = problem.score(people).reshape(SHAPE), (2 * BUDGET + 1, 2 * BUDGET + 1, 1)
    best = maximum_filter(scores, window, mode="nearest").ravel()
    k = next(k for k in range(ROWS + 1) if binom.sf(k - 1, ROWS, RATIO) <= 1 - CONFIDENCE)

    kept = kept_by_next = exact = 0
    for _ in range(samples):
        at = random.integers(len(people), size=ROWS)
        found = ro.cutoff_for(
            problem, people.iloc[at], ratio=RATIO, budget=BUDGET, confidence=CONFIDENCE
        )
        ranked = np.sort(best[at])[::-1]
        exact += found.cutoff == ranked[k - 1]
        kept += found.passes(best).mean() >= RATIO
        kept_by_next += (best >= ranked[k - 2]).mean() >= RATIO
    print(f"{samples} samples of {ROWS} rows, ratio {RATIO}, confidence {CONFIDENCE}:")
    print(f"  equal to the best score of rank {k} by brute force: {exact}")
    print(f"  the population keeps the ratio: {kept / samples:.1%}", end=" ")
    print(f"(by the binomial tail, {binom.cdf(k - 1, ROWS, RATIO):.1%})")
    print(f"  one rank stricter: {kept_by_next / samples:.1%}", end=" ")
    print(f"({binom.cdf(k - 2, ROWS, RATIO):.1%})", flush=True)


def on_fico(budget: float = 0.2) -> None:
    load = workloads.load("ract_fico", "xgb-100x4", ro.MaxPercentileShift())
    given, other = load.test[::2], load.test[1::2]
    ro.audit(load.problem, given[:20], budget=budget)  # loads the kernels
    started = time.process_time()
    target = ro.cutoff_for(load.problem, given, ratio=0.9, budget=budget)
    between = time.process_time()
    result = ro.audit(load.problem.replace(target=target), other, budget=budget)
    print(f"ract_fico, {len(given)} rows, ratio 0.9, budget {budget}: {target}")
    print(f"  {between - started:.2f} s; one audit takes {time.process_time() - between:.2f} s")
    print(f"  on {len(other)} other rows, the ratio is {result.ratio.low:.3f}")


if __name__ == "__main__":
    simulate(int(sys.argv[1]) if sys.argv[1:] else 200)
    on_fico()
