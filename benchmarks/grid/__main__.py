"""Run every combination of the values given, and print the cells, worst first.

Without arguments that is the whole grid, which takes days. A typical run is
``python -m benchmarks.grid --tables ract_fico --costs L1 --rules standard --verbs solve``.
"""

import argparse
import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.grid.cells import COSTS, FAMILIES, RULES, TABLES, Cell
from benchmarks.grid.runs import VERBS, Release, Run, Settings, run


def joined(runs: list[Run], field: str) -> Any:
    return np.concatenate([getattr(each, field) for each in runs])


def are_proved(cell: Cell, runs: list[Run]) -> Any:
    """An audit asks only whether there is an action."""
    enough = ["feasible"] if cell.verb in ("audit", "page") else []
    return np.isin(joined(runs, "status"), ["optimal", "infeasible", *enough])


def figures(cell: Cell, runs: list[Run]) -> dict[str, Any]:
    seconds = joined(runs, "seconds")
    return {
        "rows": len(seconds),
        "proved %": 100 * are_proved(cell, runs).mean(),
        "unknown": int((joined(runs, "status") == "unknown").sum()),
        "CPU ms a row": 1000 * sum(each.cpu for each in runs) / len(seconds),
        "median ms": 1000 * np.median(seconds),
        "worst s": seconds.max(),
    }


def refuted(claims: list[Run], rivals: list[Run]) -> Any:
    """The rows where a proof is contradicted by the other's cheaper action."""
    mine, theirs = (
        np.nan_to_num(joined(each, "cost"), nan=np.inf, posinf=np.inf) for each in (claims, rivals)
    )
    is_proof = np.isin(joined(claims, "status"), ["optimal", "infeasible"])
    return is_proof & (theirs < mine) & ~np.isclose(theirs, mine, rtol=1e-5, atol=1e-6)


def measure(cell: Cell, given: argparse.Namespace, release: Release | None) -> dict[str, Any]:
    settings = Settings(given.rows, given.time_limit)
    ours, theirs = [], []
    for seed in given.seeds:
        ours.append(run(cell, seed, settings))
        if release is not None:
            theirs.append(release.run(cell, seed, settings))
    line = cell._asdict() | figures(cell, ours)
    if theirs:
        before = figures(cell, theirs)
        line["release proved %"] = before["proved %"]
        line["times faster"] = before["CPU ms a row"] / line["CPU ms a row"]
        line["disputed"] = int((refuted(ours, theirs) | refuted(theirs, ours)).sum())
    return line


def checkout(text: str) -> Path:
    """Python would quietly import the installed recopt in place of a missing one."""
    folder = Path(text).resolve()
    if not (folder / "recopt" / "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} is no checkout: it lacks the folder recopt")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    axes = {"tables": TABLES, "families": FAMILIES, "costs": COSTS, "rules": RULES, "verbs": VERBS}
    for name, values in axes.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(values), default=list(values))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=100, help="refused rows for each seed")
    parser.add_argument("--time-limit", type=float, default=10.0)
    parser.add_argument("--release", type=checkout, help="a checkout of a release, to run beside")
    given = parser.parse_args()
    release = Release(given.release) if given.release else None
    lines = []
    for values in itertools.product(*(getattr(given, name) for name in axes)):
        lines.append(measure(Cell(*values), given, release))
        print(*values, file=sys.stderr, flush=True)
    table = pd.DataFrame(lines).sort_values(["proved %", "CPU ms a row"], ascending=[True, False])
    print(table.to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
