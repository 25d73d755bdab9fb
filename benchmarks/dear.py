"""The DEAR paper's Table 1 and cost comparison, with the exact optimum beside them.

    python -m benchmarks.dear [--rows 500] [--optimum-rows 100] [--seconds S] [--plot FILE]

Each part is kept under RECOPT_CACHE, so a run that was stopped goes on where it was. Delete that
folder after changing the code.
"""

import argparse
import json
import time
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

import recopt as ro
from benchmarks.dear_models import CACHE, HIDDEN, TRAINING, fitted_dear, setting

BASELINES = ["growing_spheres", "wachter", "revise", "cchvae", "face_knn", "face_epsilon"]
METHODS = ["dear", "dear, support=0.8", *BASELINES, "exact"]
CELLS = list(product(TRAINING, HIDDEN))

# The paper's Table 1, by cell: success, violations, yNN. GMC has no rule to violate.
PAPER = {
    "growing_spheres": "1 0 .55, 1 0 .34, 1 0 .93, 1 0 .99, 1 0 .19, 1 0 .64",
    "wachter": ".73 0 .81, .84 0 .67, .08 0 .91, .92 0 .97, 1 0 .23, .98 0 .65",
    "revise": ".35 0 .37, 1 .12 .72, .63 .11 1, .99 .12 .98, .99 0 1, 1 0 .95",
    "cchvae": ".54 .17 .53, 1 .07 .61, 1 .32 1, 1 .17 .96, 1 0 .24, 1 0 .80",
    "face_knn": ".99 .36 .71, 1 .29 .57, .99 .38 1, .60 .40 1, 1 0 .95, 1 0 .96",
    "face_epsilon": ".74 .38 .70, .99 .30 .58, .99 .41 1, .39 .40 1, 1 0 .94, 1 0 .97",
    "dear": "1 0 .84, 1 0 .70, 1 0 1, 1 .01 1, 1 0 .91, 1 0 .94",
}
MEASURES = ("success", "violations", "ynn")

kept_setting = cache(setting)


def measured(cell, method, rows):
    problem, refused, accuracy = kept_setting(*cell)
    backend = method
    if method.startswith("dear"):
        backend = fitted_dear(cell[0], problem)
        backend.support = 0.8 if "support" in method else None
    comparison = ro.compare(problem, refused[:rows], {method: backend}, optimum=False)
    solutions = comparison.solutions[method]
    return comparison.table.loc[method].to_dict() | {
        "accuracy": accuracy,
        "refused": len(refused),
        "costs": np.where(np.isfinite(solutions.cost), solutions.cost, np.nan).tolist(),
        "proved": comparison.optimum.tolist(),
        "several": sum(len(each.changes) - len(each.indirect) > 1 for each in solutions),
    }


def all_parts(rows, optimum_rows, seconds):
    parts, started = {}, time.perf_counter()
    for cell, method in product(CELLS, METHODS):
        count = optimum_rows if method == "exact" else rows
        stored = CACHE / f"{'_'.join(cell)}_{method}_{count}.json"
        if not stored.exists():
            if time.perf_counter() - started > seconds:
                raise SystemExit(f"Stopped before {stored.stem}. Run it again to go on.")
            stored.write_text(json.dumps(measured(cell, method, count)))
        parts[cell, method] = json.loads(stored.read_text())
    return parts


def gap(parts, cell, method):
    optimum, costs = np.array(parts[cell, "exact"]["proved"]), parts[cell, method]["costs"]
    shared = min(len(optimum), len(costs))
    return np.nanmedian(np.array(costs[:shared]) / optimum[:shared] - 1)


def beside_the_paper(parts, cell, method, measure):
    ours = f"{parts[cell, method][measure]:.2f}"
    if method not in PAPER:
        return ours
    theirs = PAPER[method].split(",")[CELLS.index(cell)].split()[MEASURES.index(measure)]
    return f"{ours} ({float(theirs):.2f})"


def show(title, lines, entry):
    print(f"\n{title}\n\n| | {' | '.join(' '.join(cell) for cell in CELLS)} |")
    print("|---" * (len(CELLS) + 1) + "|")
    for line in lines:
        print(f"| {line} | {' | '.join(str(entry(cell, line)) for cell in CELLS)} |")


def report(parts):
    facts = {
        "test accuracy": lambda c: f"{parts[c, 'dear']['accuracy']:.3f}",
        "refused test rows": lambda c: parts[c, "dear"]["refused"],
        "rows run": lambda c: len(parts[c, "dear"]["costs"]),
        "optima proved": lambda c: "{} of {}".format(
            pd.Series(proved := parts[c, "exact"]["proved"]).count(), len(proved)
        ),
        "DEAR rows with several direct features": lambda c: parts[c, "dear"]["several"],
    }
    show("Settings", facts, lambda cell, name: facts[name](cell))
    for measure in MEASURES:
        title = f"{measure} (the paper's in brackets)"
        show(title, METHODS, lambda c, m, measure=measure: beside_the_paper(parts, c, m, measure))
    title = "Median L1 cost (median gap to the proved optimum)"
    show(title, METHODS, lambda c, m: f"{parts[c, m]['median_cost']:.3f} ({gap(parts, c, m):.0%})")


def plot(parts, path):
    from matplotlib.figure import Figure

    from recopt.report.methods import plot_boxes

    figure = Figure((15, 12), layout="constrained")
    for ax, cell in zip(figure.subplots(3, 2).flat, CELLS, strict=True):
        costs = {m: pd.Series(parts[cell, m]["costs"]).dropna().to_numpy() for m in METHODS}
        plot_boxes(costs, "L1 cost", ax).set_title(", ".join(cell))
    figure.savefig(path, dpi=70)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=500, help="the first refused test rows")
    parser.add_argument("--optimum-rows", type=int, default=100, help="those solved exactly")
    parser.add_argument("--seconds", type=float, default=np.inf, help="start no part after this")
    parser.add_argument("--plot", help="write box plots of the costs to this file")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    results = all_parts(arguments.rows, arguments.optimum_rows, arguments.seconds)
    report(results)
    if arguments.plot:
        plot(results, arguments.plot)
