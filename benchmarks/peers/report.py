"""A tool's answers beside recopt's, as a line of figures and as a plot."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.contests import ROWS

LONGEST = 20  # seconds, on the plot


def of_optima(result: pd.DataFrame, ours: pd.DataFrame) -> dict[str, float]:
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
    } | _times(result, ours)


def of_audit(result: pd.DataFrame, ours: pd.DataFrame) -> dict[str, float]:
    """`disputed` counts rows where one tool has an action and the other proved that none exists."""
    (found, none), (we_found, our_none) = _verdicts(result), _verdicts(ours)
    return {
        "found": found.sum(),
        "no recourse": none.sum(),
        "undecided": (~found & ~none).sum(),
        "fail verify": result.invalid.sum(),
        "disputed": (found & our_none | none & we_found).sum(),
    } | _times(result, ours)


def _verdicts(result: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    found = np.isfinite(result.cost)
    return found, result.proved & ~found & ~result.invalid


def _times(result: pd.DataFrame, ours: pd.DataFrame) -> dict[str, float]:
    return {
        "seconds": round(result.seconds.sum(), 3),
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
            axes.step([1e-3, *times, LONGEST], counts, where="post", label=tool)
        axes.set(xscale="log", xlabel="seconds a row", yticks=range(0, ROWS + 1, 5))
        axes.set_title(title, fontsize=10)
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=2)
    panels[0].set_ylabel("rows proved")
    figure.savefig(path, dpi=90)
