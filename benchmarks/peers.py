"""recopt beside other tools: the same models, rows, rules and cost, on one thread.

The peers are installed into an environment of their own, which needs Python 3.12 or newer. Their
results are kept row by row in benchmarks/.cache, so an interrupted run goes on; delete that folder
to measure afresh. Everyone's points go through `verify`.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

import recopt as ro
from benchmarks import deployed, tasks, workloads

DATA, ROWS, SECONDS = "ract_fico", 20, 10
PACKAGES = {
    "treecf": ["treecf==0.3.2"],
    "ocean": ["oceanpy==2.0.7"],
    "dice": ["dice-ml==0.12"],
    "gamcoach": ["gamcoach==0.1.4", "pulp==2.9.0"],  # the newest PuLP lacks the solver it calls
}
TREECF = ("treecf-exact", "treecf-genetic")
TREE_PEERS = (*TREECF, "dice-random")


class Contest(NamedTuple):
    """`library` is what the peers need to open the fitted model."""

    title: str
    load: Callable[[], workloads.Workload]
    library: str
    peers: tuple[str, ...]
    rows: int = ROWS


def shared(model: str) -> Callable[[], workloads.Workload]:
    return lambda: workloads.load(DATA, model, ro.L1())


def unscaled_forest() -> workloads.Workload:
    """OCEAN has neither immutable features nor weights, so it gets the task in its own form."""
    work = workloads.load(DATA, "forest-100x6", ro.L1(scale=None))
    return workloads.Workload(work.task, work.problem.replace(rules=[]), work.test)


def fitted(
    fit: Callable[[tasks.Task], Any], band: ro.Score | None = None
) -> Callable[[], workloads.Workload]:
    def load() -> workloads.Workload:
        task = tasks.load(DATA)
        model = workloads.kept(f"{DATA}-{fit.__name__}", lambda: fit(task))
        target = task.target if band is None else band
        problem = ro.Problem(model, task.train[0], target=target, rules=task.rules, cost=ro.L1())
        return workloads.Workload(task, problem, task.test[0])

    return load


def small_catboost(task: tasks.Task) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    return CatBoostClassifier(iterations=100, depth=4, learning_rate=0.1, **quiet).fit(*task.train)


def small_regressor(task: tasks.Task) -> Any:
    from lightgbm import LGBMRegressor

    X, y = task.train
    chance = deployed.chance_of_repaying(X, y.map({task.target: "Good"}))
    return LGBMRegressor(max_depth=4, n_jobs=1, verbose=-1).fit(X, 100 * chance)


def small_ebm(task: tasks.Task) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    X, y = task.train
    names, types = list(X), ["continuous"] * X.shape[1]  # GAM Coach reads both arguments
    model = ExplainableBoostingClassifier(names, types, interactions=3, outer_bags=1, n_jobs=1)
    return model.fit(X, y)


CONTESTS = {
    "xgb-4": Contest("XGBoost 100 x 4", shared("xgb-100x4"), "xgboost", TREE_PEERS),
    "xgb-6": Contest("XGBoost 100 x 6", shared("xgb-100x6"), "xgboost", TREE_PEERS),
    "forest": Contest("Forest 100 x 6", shared("forest-100x6"), "scikit-learn", TREE_PEERS[1:]),
    "forest-free": Contest(
        "Forest 100 x 6, all free, unscaled", unscaled_forest, "scikit-learn", ("ocean-cp",)
    ),
    "catboost": Contest("CatBoost 100 x 4", fitted(small_catboost), "catboost", TREECF, rows=10),
    "band": Contest(
        "LightGBM 100 x 4, band",
        fitted(small_regressor, ro.Score(at_least=55, at_most=65)),
        "lightgbm",
        TREECF,
        rows=10,
    ),
    "ebm": Contest("EBM, 3 pairs", fitted(small_ebm), "interpret-core", ("gamcoach",), rows=10),
}


def peers_python(base: str, contests: list[Contest]) -> Path:
    """The peers' Python, with what these contests need."""
    python = workloads.CACHE / "peers" / "bin" / "python"
    if not python.exists():
        subprocess.run([base, "-m", "venv", python.parents[1]], check=True)
    tools = {peer.split("-")[0] for contest in contests for peer in contest.peers}
    packages = [package for tool in tools for package in PACKAGES[tool]]
    for library in {"scikit-learn", *(contest.library for contest in contests)}:
        # Ours may be installed as xgboost-cpu, and newer versions open its models.
        packages.append(library if library == "xgboost" else f"{library}=={version(library)}")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "pandas", *packages], check=True)
    return python


def run_peer(
    python: Path, peer: str, folder: Path, problem: ro.Problem, rows: pd.DataFrame
) -> pd.DataFrame:
    folder.mkdir(exist_ok=True)
    immutable = [
        name for rule in problem.rules if isinstance(rule, ro.Immutable) for name in rule.names
    ]
    goal = problem.target
    job = {"immutable": immutable, "seconds": SECONDS}
    job |= (
        {"band": [side.cutoff for side in goal.sides]}
        if isinstance(goal, ro.Score)
        else {"target": goal}
    )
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
    started, cpu_started = time.perf_counter(), time.process_time()
    solutions = ro.solve(problem, rows, time_limit=SECONDS)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    share = solutions.seconds / solutions.seconds.sum()
    proved = np.isin(solutions.status, ["optimal", "infeasible"])
    return pd.DataFrame({"cost": solutions.cost, "proved": proved, "invalid": False}).assign(
        seconds=share * seconds, cpu=share * cpu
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
        "at our cost": (found & ~differs).sum(),
        "cost ratio": round((result.cost / ours.cost)[found].median(), 2),
        "seconds": round(result.seconds.sum(), 2),
        "times recopt's": round(result.seconds.sum() / ours.seconds.sum(), 1),
        "CPU seconds": round(result.cpu.sum(), 3),
        "times recopt's CPU": round(result.cpu.sum() / ours.cpu.sum(), 1),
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
        "contests", nargs="*", help=f"run only these, and draw no plot: {', '.join(CONTESTS)}"
    )
    parser.add_argument(
        "--python", default="python3.12", help="the Python to install the peers with"
    )
    parser.add_argument("--plot", type=Path, default=Path("docs/peers.png"))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.contests if name not in CONTESTS]:
        parser.error(f"no contest is named {unknown[0]!r}; choose from {', '.join(CONTESTS)}")
    contests = {name: CONTESTS[name] for name in arguments.contests or CONTESTS}
    python, results = peers_python(arguments.python, list(contests.values())), {}
    for name, contest in contests.items():
        work, folder = contest.load(), workloads.CACHE / f"contest-{name}"
        problem, rows = work.problem, work.refused[: contest.rows]
        results[contest.title] = {"recopt": run_ours(problem, rows)} | {
            peer: run_peer(python, peer, folder, problem, rows) for peer in contest.peers
        }
    table = {
        (t, tool): summary(r, tools["recopt"])
        for t, tools in results.items()
        for tool, r in tools.items()
    }
    report = pd.DataFrame.from_dict(table, orient="index")
    report.to_csv(workloads.CACHE / "peers.csv")
    print(report.to_string())
    if not arguments.contests:  # the panels share an axis, so they need the same number of rows
        plot(
            {c.title: results[c.title] for c in CONTESTS.values() if c.rows == ROWS}, arguments.plot
        )


if __name__ == "__main__":
    main()
