"""Box plots of what methods cost, and of how DEAR's costs divide."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from recopt.numerics import Floats

_BLUE, _ORANGE, _GREY = "#6baed6", "#fdae6b", "#bdbdbd"


def plot_costs(costs: Mapping[Hashable, Floats], optimum: Floats, cost_name: str, ax: Any) -> Any:
    """A box for each method, and a line at the median proved optimum."""
    ax = plot_boxes(costs, f"cost: {cost_name}", ax)
    if len(optimum):
        ax.axhline(np.median(optimum), color=_GREY, linestyle="--", label="median proved optimum")
        ax.legend(frameon=False)
    return ax


def plot_cost_split(direct: Floats, indirect: Floats, ax: Any) -> Any:
    """A box for the direct costs and one for the indirect, as in the DEAR paper's figure 5."""
    return plot_boxes({"direct": direct, "indirect": indirect}, "cost", ax, (_BLUE, _ORANGE))


def plot_boxes(
    samples: Mapping[Hashable, Floats], y_label: str, ax: Any, colours: tuple[str, ...] = (_BLUE,)
) -> Any:
    """Draw a box for each of `samples`, with `y_label` beside them, and return the Axes.

    Each box has a white dot at its median, and the median's value above its whisker.
    """
    if ax is None:
        from matplotlib import pyplot

        width = max(4.0, 1.0 + 0.9 * len(samples))
        ax = pyplot.subplots(figsize=(width, 4.0), layout="constrained")[1]
    for place, values in enumerate(samples.values()):
        if len(values) == 0:
            continue
        parts = ax.boxplot(
            values, positions=[place], widths=0.6, patch_artist=True, showfliers=False
        )
        parts["boxes"][0].set_facecolor(colours[place % len(colours)])
        parts["medians"][0].set_color("black")
        median = np.median(values)
        top = parts["caps"][1].get_ydata()[0]
        ax.plot(place, median, "o", color="white", markeredgecolor="black", zorder=3)
        ax.annotate(f"{median:.2g}", (place, top), (0, 3), textcoords="offset points", ha="center")
    # Names are the user's own text: a dollar sign in one is not mathematics.
    labels = [str(label) for label in samples]
    ax.set_xticks(range(len(labels)), labels, rotation=30, ha="right", parse_math=False)
    ax.set_xlim(-0.6, len(labels) - 0.4)
    ax.set_ylabel(y_label, parse_math=False, wrap=True)
    ax.margins(y=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
