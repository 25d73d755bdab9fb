"""Time a verb here, or on an earlier release with the same fitted model, rows, rules and cost.

The release runs this file too, so it imports nothing else from the benchmarks.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import recopt as ro

WARM_UP_ROWS = 2


class Run(NamedTuple):
    """The CPU seconds for all rows, and each row's answer. Plain values suit every release."""

    cpu: float
    status: Any
    cost: Any
    slowest: float

    @property
    def proved(self) -> Any:
        return np.isin(self.status, ["optimal", "infeasible"])

    @property
    def undecided(self) -> Any:
        return self.status == "unknown"

    def __str__(self) -> str:
        pairs = zip(*np.unique(self.status, return_counts=True), strict=True)
        counts = ", ".join(f"{count:,} {status}" for status, count in pairs if status != "unknown")
        return (
            f"{self.cpu:.2f} CPU s, slowest row {self.slowest:.2f} s; {counts or 'no answer'}, "
            f"{self.undecided.sum()} undecided"
        )


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", type=_checkout, help="a checkout of 0.1.0, to run beside")


def here(verb: str, problem: ro.Problem, rows: pd.DataFrame, **options: Any) -> Run:
    """`verb` is "solve" or "audit". It runs on one thread, after a warm-up."""
    run = getattr(ro, verb)
    run(problem, rows[~problem.accepts(rows)][:WARM_UP_ROWS], n_jobs=1, **options)
    started = time.process_time()
    result = run(problem, rows, n_jobs=1, **options)
    cpu, found = time.process_time() - started, getattr(result, "solutions", result)
    return Run(cpu, np.array(list(map(str, found.status))), found.cost, found.seconds.max())


def there(folder: Path, verb: str, problem: ro.Problem, rows: pd.DataFrame, **options: Any) -> Run:
    """What `here` gives in a process that imports recopt from `folder`."""
    terms = repr({"target": problem.target, "rules": list(problem.rules), "cost": problem.cost})
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [sys.executable, "-P", __file__],
        input=pickle.dumps((verb, problem.model, problem.data, terms, rows, options)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        check=True,
    )
    return Run(*pickle.loads(done.stdout))


def disputed(one: Run, other: Run) -> int:
    """The rows where one run's proof contradicts the other's action or proof."""

    def refuted(claim: Run, rival: Run) -> Any:
        mine, theirs = (
            np.nan_to_num(run.cost, nan=np.inf, posinf=np.inf) for run in (claim, rival)
        )
        return claim.proved & (theirs < mine) & ~np.isclose(theirs, mine, rtol=1e-5, atol=1e-6)

    return int((refuted(one, other) | refuted(other, one)).sum())


def report(
    name: str,
    folder: Path | None,
    verb: str,
    problem: ro.Problem,
    rows: pd.DataFrame,
    **options: Any,
) -> None:
    """Print this checkout's run, and beside it that of the release in `folder`, if one is given."""
    now = here(verb, problem, rows, **options)
    print(f"{name}, {len(rows):,} rows: {now}", flush=True)
    if folder:
        before = there(folder, verb, problem, rows, **options)
        print(f"  the release: {before}")
        ratio = before.cpu / now.cpu
        print(f"  {ratio:.1f} times faster; {disputed(now, before)} rows disputed", flush=True)


def _checkout(text: str) -> Path:
    """Python would quietly import the installed recopt in place of a missing one."""
    folder = Path(text).resolve()
    if not (folder / "recopt" / "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} is no checkout: it lacks the folder recopt")
    return folder


def _serve() -> None:
    verb, model, data, terms, rows, options = pickle.load(sys.stdin.buffer)
    problem = ro.Problem(model, data, **eval(terms, vars(ro).copy()))
    pickle.dump(tuple(here(verb, problem, rows, **options)), sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
