"""recopt beside treecf, OCEAN and DiCE: the same models, rows, rules and cost, on one thread.

The peers are installed into an environment of their own, which needs Python 3.12 or newer. Their
results are kept row by row in benchmarks/.cache, so an interrupted run goes on; delete that folder
to measure afresh. Everyone's points go through `verify`.
"""

import argparse
import json
import os
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import recopt as ro
from benchmarks import workloads

ROWS, SECONDS = 20, 10
PACKAGES = ["treecf==0.3.2", "oceanpy==2.0.7", "dice-ml==0.12"]
TREE_PEERS = ("treecf-exact", "treecf-genetic", "dice-random")

# OCEAN has neither immutable features nor weights, so it gets the task in its own form.
CONTESTS = {
    "XGBoost 100 x 4": ("xgb-100x4", TREE_PEERS),
    "XGBoost 100 x 6": ("xgb-100x6", TREE_PEERS),
    "Forest 100 x 6": ("forest-100x6", TREE_PEERS[1:]),
    "Forest 100 x 6, all free, unscaled": ("forest-100x6", ("ocean-cp",)),
}


def peers_python(base: str) -> Path:
    python = workloads.CACHE / "peers" / "bin" / "python"
    if not python.exists():
        subprocess.run([base, "-m", "venv", python.parents[1]], check=True)
        same = [f"scikit-learn=={version('scikit-learn')}", "xgboost"]  # to open the fitted models
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES, *same], check=True)
    return python


def run_peer(
    python: Path, peer: str, folder: Path, problem: ro.Problem, rows: pd.DataFrame
) -> pd.DataFrame:
    folder.mkdir(exist_ok=True)
    immutable = [
        name for rule in problem.rules if isinstance(rule, ro.Immutable) for name in rule.names
    ]
    job = {"immutable": immutable, "target": problem.target, "seconds": SECONDS}
    log = folder / f"{peer}.jsonl"
    if not log.exists() or len(log.read_text().splitlines()) < len(rows):
        (folder / "job.json").write_text(json.dumps(job))
        joblib.dump(problem.model, folder / "model.joblib")
        problem.data.to_csv(folder / "data.csv", index=False)
        rows.to_csv(folder / "rows.csv", index=False)
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS"), "1") | {
            "TQDM_DISABLE": "1"
        }
        command = [python, Path(__file__).with_name("peer_runner.py"), peer, folder]
        subprocess.run(command, check=True, env=os.environ | one_thread, stdout=subprocess.DEVNULL)
    lines = pd.read_json(log, lines=True, precise_float=True)
    pairs = zip(lines.point, rows.to_numpy(), strict=True)
    points = [point if isinstance(point, list) else row for point, row in pairs]
    checked = ro.verify(problem, rows, pd.DataFrame(points, columns=rows.columns))
    valid = (checked.accepted & checked.allowed).to_numpy()
    return lines.assign(
        cost=np.where(valid, checked.cost, np.inf), invalid=lines.point.notna() & ~valid
    )


def run_ours(problem: ro.Problem, rows: pd.DataFrame) -> pd.DataFrame:
    ro.solve(problem, rows[:1], budget=1e-3)
    started = time.perf_counter()
    solutions = ro.solve(problem, rows, time_limit=SECONDS)
    seconds = solutions.seconds * (time.perf_counter() - started) / solutions.seconds.sum()
    proved = np.isin(solutions.status, ["optimal", "infeasible"])
    return pd.DataFrame(
        {"cost": solutions.cost, "proved": proved, "seconds": seconds, "invalid": False}
    )


def summary(result: pd.DataFrame, ours: pd.DataFrame) -> dict[str, float]:
    """`disputed` counts rows where a peer beat our optimum, or proved another."""
    found = np.isfinite(result.cost)
    differs = ~np.isclose(result.cost, ours.cost, atol=1e-6, rtol=1e-6)
    return {
        "found": found.sum(),
        "proved": result.proved.sum(),
        "fail verify": result.invalid.sum(),
        "disputed": (differs & (result.proved | (result.cost < ours.cost))).sum(),
        "cost ratio": round((result.cost / ours.cost)[found].median(), 2),
        "seconds": round(result.seconds.sum(), 2),
        "times recopt's": round(result.seconds.sum() / ours.seconds.sum(), 1),
    }


def plot(results: dict[str, dict[str, pd.DataFrame]], path: Path) -> None:
    from matplotlib.figure import Figure

    provers = {"treecf-exact", "ocean-cp"}
    results = {title: tools for title, tools in results.items() if provers & set(tools)}
    figure = Figure(figsize=(3 * len(results), 3.3), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (title, tools) in zip(panels, results.items(), strict=True):
        for tool in (tool for tool in tools if tool in {"recopt", *provers}):
            times = np.sort(tools[tool].seconds[tools[tool].proved])
            counts = [*range(len(times) + 1), len(times)]
            axes.step([1e-3, *times, 2 * SECONDS], counts, where="post", label=tool)
        axes.set(xscale="log", xlabel="seconds a row", yticks=range(0, ROWS + 1, 5))
        axes.set_title(title, fontsize=10)
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=2)
    panels[0].set_ylabel("rows proved")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--python", default="python3.12", help="the Python to install the peers with"
    )
    parser.add_argument("--plot", type=Path, default=Path("docs/peers.png"))
    arguments = parser.parse_args()
    python, results = peers_python(arguments.python), {}
    for k, (title, (model, peers)) in enumerate(CONTESTS.items()):
        work = workloads.load("ract_fico", model, ro.L1())
        problem, rows, folder = work.problem, work.refused[:ROWS], workloads.CACHE / f"contest-{k}"
        if peers == ("ocean-cp",):
            problem = problem.replace(rules=[], cost=ro.L1(scale=None))
        results[title] = {"recopt": run_ours(problem, rows)}
        results[title] |= {peer: run_peer(python, peer, folder, problem, rows) for peer in peers}
    table = {
        (t, tool): summary(r, tools["recopt"])
        for t, tools in results.items()
        for tool, r in tools.items()
    }
    report = pd.DataFrame.from_dict(table, orient="index")
    report.to_csv(workloads.CACHE / "peers.csv")
    print(report.to_string())
    plot(results, arguments.plot)


if __name__ == "__main__":
    main()
