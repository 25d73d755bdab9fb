"""`certify` on regions around test rows of ract_fico, beside `solve` on one row.

Run with `python -m benchmarks.regions`. A region takes in, of every feature, the values from
`--points` / 2 percentiles below the row's to as many above. Times are CPU time.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import recopt as ro
from benchmarks import workloads

BUDGET = 0.3


def region_around(row: pd.Series, data: pd.DataFrame, points: float) -> dict[str, Any]:
    """A row's percentile is the middle of those that its value takes up."""
    region = {}
    for name, value in row.items():
        share = ((data[name] < value).mean() + (data[name] <= value).mean()) / 2
        start = np.clip(share - points / 200, 0, 1 - points / 100)
        low, high = data[name].quantile([start, start + points / 100], interpolation="nearest")
        region[name] = min(low, value), max(high, value)
    return region


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return job(), time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", type=int, default=100)
    parser.add_argument("--points", type=float, default=10)
    parser.add_argument(
        "--cost", choices=["MaxPercentileShift", "L1"], default="MaxPercentileShift"
    )
    parser.add_argument("--refused", action="store_true", help="only around refused rows")
    options = parser.parse_args()
    workload = workloads.load("ract_fico", "xgb-100x4", getattr(ro, options.cost)())
    problem, rows = workload.problem, workload.refused if options.refused else workload.test
    solve = partial(ro.solve, problem, budget=BUDGET)
    ones = [timed(partial(solve, workload.refused.iloc[[k]]))[1] for k in range(21)]
    one_row, lines = np.median(ones[1:]), []
    for _, row in rows.head(options.regions).iterrows():
        region = region_around(row, problem.data, options.points)
        found, seconds = timed(partial(ro.certify, problem, region, budget=BUDGET))
        for example, is_helped in ((found.with_recourse, True), (found.without_recourse, False)):
            assert example is None or np.isfinite(solve(example).cost[0]) == is_helped
        size = np.prod([float(high - low + 1) for low, high in region.values()])
        lines.append((found.verdict, size, found.boxes, seconds))
    table = pd.DataFrame(lines, columns=["verdict", "size", "boxes", "seconds"])
    print(f"Decided: {(table.verdict != 'unknown').sum()} of {len(table)}.")
    print(f"One refused row takes `solve` {one_row * 1000:.1f} ms.")
    print("| Verdict | Regions | Applicants, median | Most boxes | Median | In rows | Longest |")
    print("|---|---|---|---|---|---|---|")
    for verdict, part in [*table.groupby("verdict"), ("any", table)]:
        median = part.seconds.median()
        print(
            f"| {verdict} | {len(part)} | {part['size'].median():.0e} | {part.boxes.max()} | "
            f"{median * 1000:.0f} ms | {median / one_row:.1f} | {part.seconds.max():.2f} s |"
        )


if __name__ == "__main__":
    main()
