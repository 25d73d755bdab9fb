"""The coordinates of an audit page's plot of recourse against budget.

The page draws it as SVG itself, since importing matplotlib takes longer than most audits.
"""

from typing import Any

import numpy as np
import pandas as pd

from recopt.numerics import Floats

# The edges of the plotting area, within a drawing of 760 by 290.
_LEFT = 70
_RIGHT = 735
_TOP = 12
_BOTTOM = 240
_MOST_BUDGET_STEPS = 7


def curve_drawing(curve: pd.DataFrame) -> dict[str, Any]:
    """What the template needs to draw `Audit.curve()`."""
    budgets = curve.index.to_numpy()
    highest = float(budgets[-1]) or 1.0
    low, high = curve["low"].to_numpy(), curve["high"].to_numpy()
    x = _horizontal(budgets / highest)
    line = _points(x, _vertical(low))
    band = ""
    if (high > low).any():
        band = f"{line} {_points(x[::-1], _vertical(high[::-1]))}"
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "top": _TOP,
        "bottom": _BOTTOM,
        "line": line,
        "band": band,
        "budgets": [
            (f"{_horizontal(each / highest):.1f}", f"{each:g}") for each in _ticks(highest)
        ],
        "shares": [(f"{_vertical(each):.1f}", f"{each:.0%}") for each in np.linspace(0, 1, 6)],
    }


def _horizontal(share: Any) -> Any:
    return _LEFT + share * (_RIGHT - _LEFT)


def _vertical(share: Any) -> Any:
    return _BOTTOM - share * (_BOTTOM - _TOP)


def _points(x: Floats, y: Floats) -> str:
    return " ".join(f"{across:.1f},{down:.1f}" for across, down in zip(x, y, strict=True))


def _ticks(highest: float) -> Floats:
    """Round budgets from 0 to `highest`, in steps of 1, 2 or 5 times a power of ten."""
    least_step = highest / _MOST_BUDGET_STEPS
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least_step))
    step = steps[steps >= least_step][0]
    count = int(round(highest / step, 6))  # rounding keeps 0.3 / 0.1 from becoming 2
    return step * np.arange(count + 1)
