"""A learner's accuracy, or another measure, against its recourse."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

_SAME_SPOT = 0.04  # of the plotted ranges
_TITLES = {
    "accuracy": "Held-out accuracy",
    "auc": "Held-out AUC",
    "accepted": "Held-out rows accepted",
    "risk_after_acting": "Risk after acting",
}


def draw_tradeoff(table: pd.DataFrame, baseline: pd.DataFrame | None, measure: str, ax: Any) -> Any:
    """Plot `measure` against recourse, a point for each weight in `table`; return the Axes."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
    ax.errorbar(
        table["recourse"],
        table[measure],
        xerr=table["recourse_std"],
        yerr=table[f"{measure}_std"],
        marker="o",
        color="#1f5f99",
        ecolor="#c3d3e3",
        label="by recourse_weight (λ)",
    )
    if baseline is not None:
        label = "plain, with lower cut-offs"
        ax.plot(baseline["recourse"], baseline[measure], "s--", color="#8a8a8a", label=label)
        ax.legend(frameon=False, fontsize=9)
    for (recourse, height), weights in _spots(table[["recourse", measure]].dropna(), ax).items():
        text = "λ = " + ", ".join(f"{weight:g}" for weight in weights)
        on_right = recourse > sum(ax.get_xlim()) / 2
        ax.annotate(
            text,
            (recourse, height),
            xytext=(-6, -12) if on_right else (6, 6),
            textcoords="offset points",
            ha="right" if on_right else "left",
            fontsize=9,
        )
    ax.set_xlabel("Held-out rows accepted or with recourse")
    ax.set_ylabel(_TITLES[measure])
    ax.set_title("Mean and standard deviation over folds", fontsize=10, loc="left")
    ax.xaxis.set_major_formatter(_percent)
    if measure != "auc":
        ax.yaxis.set_major_formatter(_percent)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _percent(share: float, _: int) -> str:
    return f"{100 * share:g}%"


def _spots(table: pd.DataFrame, ax: Any) -> dict[tuple[float, float], list[float]]:
    """The weights at each point; points too close for two labels share one."""
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    width = _SAME_SPOT * abs(right - left)
    height = _SAME_SPOT * abs(top - bottom)
    spots: dict[tuple[float, float], list[float]] = {}
    for weight, x, y in table.itertuples():
        near = (
            spot for spot in spots if abs(spot[0] - x) <= 2 * width and abs(spot[1] - y) <= height
        )
        spots.setdefault(next(near, (x, y)), []).append(weight)
    return spots
