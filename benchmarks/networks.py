"""ReLU networks behind Pipelines, solved to optimality; with --release, also by 0.1.0."""

import argparse
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import recopt as ro
from benchmarks import release, tasks, workloads
from benchmarks.timing import refused

COSTS = {
    "L1": ro.L1(),
    "L2": ro.L2(),
    "MaxPercentileShift": ro.MaxPercentileShift(),
    "TotalLogPercentileShift": ro.TotalLogPercentileShift(),
}


class Job(NamedTuple):
    data: str
    layers: tuple[int, ...]
    rows: int = 100

    def fit(self, task: tasks.Task) -> Any:
        """The 18-9-3 networks are trained as in the DEAR paper, the others by the defaults."""
        scaler, options = StandardScaler(), {}
        if self.layers == (18, 9, 3):
            scaler = MinMaxScaler()
            options = {"batch_size": 512, "learning_rate_init": 0.002, "max_iter": 50}
        text = make_column_selector(dtype_exclude="number")
        encode = make_column_transformer((OneHotEncoder(drop="if_binary"), text), remainder=scaler)
        network = MLPClassifier(self.layers, random_state=0, **options)
        return make_pipeline(encode, network).fit(*task.train)


JOBS = {
    "dear_adult-18-9-3": Job("dear_adult", (18, 9, 3), 200),
    "ract_credit-18-9-3": Job("ract_credit", (18, 9, 3), 200),
    "ract_fico-32-16": Job("ract_fico", (32, 16)),
    "ract_credit-32-16": Job("ract_credit", (32, 16)),
    "dear_adult-32-16": Job("dear_adult", (32, 16)),
}


def run(name: str, cost: Any, checkout: Path | None, count: int | None) -> None:
    job = JOBS[name]
    task = tasks.load(job.data)
    model = workloads.kept(name, lambda: job.fit(task))
    problem = ro.Problem(model, task.train[0], target=task.target, rules=task.rules, cost=cost)
    rows = refused(problem, task.test[0], count or job.rows)
    release.report(f"{name}, {cost}", checkout, "solve", problem, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--costs", nargs="+", default=["L1"], choices=list(COSTS))
    parser.add_argument("--rows", type=int, help="how many refused rows, if not the job's own")
    release.add_option(parser)
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in given.jobs:
        for cost in given.costs:
            run(name, COSTS[cost], given.release, given.rows)
