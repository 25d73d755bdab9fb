"""A notice with three options against one `solve` of its row, and its options as printed.

Run with `python -m benchmarks.notice`. Times are CPU time, and only rows that get three options are
timed. Each option is read back from the notice's text and put to `verify`.
"""

import argparse
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import recopt as ro
from benchmarks import tasks, workloads

MODELS: dict[str, Callable[[], Any]] = {
    "xgb": partial(XGBClassifier, n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1),
    "forest": partial(RandomForestClassifier, 100, max_depth=6, random_state=0),
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
}
# The data, the model, the cost, and the most changes.
CASES = [
    ("heloc_raw", "xgb", ro.MaxPercentileShift(), 3),
    ("ract_credit", "xgb", ro.MaxPercentileShift(), 3),
    ("dear_gmc", "xgb", ro.MaxPercentileShift(), 3),
    ("dear_gmc", "xgb", ro.L1(), None),
    ("ract_fico", "forest", ro.L1(), None),
    ("ract_fico", "logistic", ro.MaxPercentileShift(), None),
    ("dear_gmc", "logistic", ro.L1(), None),
]
REPEATS = 2


def load(data: str, kind: str, cost: Any, most: int | None) -> tuple[ro.Problem, pd.DataFrame]:
    task = tasks.load(data)
    (X, y), test = task.train, task.test[0]
    model = workloads.kept(
        f"{data}-{kind}-accepted", lambda: MODELS[kind]().fit(X, y == task.target)
    )
    rules = task.rules + ([ro.MaxChanges(most)] if most else [])
    problem = ro.Problem(model, X, target=1, rules=rules, cost=cost)
    return problem, test[~problem.accepts(test)]


def as_printed(notice: ro.Notice, row: pd.DataFrame) -> pd.DataFrame:
    """A point for each option. A number is read from the text; a level has no digits to lose."""
    points = notice.options.points.astype(float)
    for k, option in enumerate(re.split(r"\nOption \d+|the following", str(notice))[1:]):
        steps = re.findall(r"- (.+): (?:raise|lower) from \S+ to (\S+)", option)
        assert len(steps) + option.count(": change from") == len(notice.options[k].changes)
        for name, value in steps:
            points.iloc[k, row.columns.get_loc(name)] = float(value.replace(",", ""))
    return points


def _seconds(job: Callable[[], Any]) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


def measure(name: str, problem: ro.Problem, refused: pd.DataFrame) -> None:
    seconds, verdicts, digits = [], [], []
    for row in (refused.iloc[[k]] for k in range(len(refused))):
        notice = ro.notice(problem, row)
        if notice.options:
            verdict = ro.verify(problem, row, as_printed(notice, row))
            verdicts += list(verdict.accepted & verdict.allowed)
            numbers = re.findall(r" to ([\d.,]+)$", str(notice), re.MULTILINE)
            digits += [len(re.sub(r"\D", "", number).strip("0")) for number in numbers]
        if len(notice.options) == 3:
            jobs = partial(ro.solve, problem, row), lambda row=row: str(ro.notice(problem, row))
            seconds.append(np.min([list(map(_seconds, jobs)) for _ in range(REPEATS)], axis=0))
    solve, whole = np.array(seconds).T * 1000
    print(
        f"| {name} | {len(solve)} | {solve.mean():.0f} | {whole.mean():.0f} "
        f"| {whole.sum() / solve.sum():.1f} | {(whole / solve).max():.1f} "
        f"| {sum(verdicts)} of {len(verdicts)} | {np.mean(np.array(digits) <= 3):.0%} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=15)
    parser.add_argument("--model", choices=MODELS)
    asked = parser.parse_args()
    print("| Case | Rows | `solve`, ms | Notice, ms | Ratio | Worst | Verified | Short |")
    print("|---|---|---|---|---|---|---|---|")
    for case in (case for case in CASES if asked.model in (None, case[1])):
        problem, refused = load(*case)
        name = "{}, {}, `{}`".format(*case) + (f", {case[3]} changes" if case[3] else "")
        measure(name, problem, refused[: asked.rows])
