"""Each feature's way into a linear model or a network, as a piecewise-affine map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recopt.models.structures.cells import Cells
from recopt.numerics import Bools, Floats


@dataclass(frozen=True)
class InputMap:
    """The estimator's input `columns` as a function of one feature.

    In cell c they are ``base[c] + slope[c] * (value - anchor[c])``, where `base` and `slope` are
    cells by columns. In a `curved` cell they are only known to be monotone, and the fitted steps
    must be called: `ask` takes values by feature, and gives each feature's columns at its values.
    """

    feature: int
    columns: list[int]
    cells: Cells
    anchor: Floats
    base: Floats
    slope: Floats
    curved: Bools
    ask: Callable[[Mapping[int, Floats]], dict[int, Floats]]

    @cached_property
    def is_sloped(self) -> bool:
        return bool(self.slope.any())

    @cached_property
    def is_flat(self) -> bool:
        """Whether the columns are constant within each cell."""
        return not (self.is_sloped or self.curved.any())

    def __call__(self, values: Floats) -> Floats:
        """Values by columns."""
        return mapped([self], [values])[0]

    def straight(self, values: Floats) -> tuple[Floats, Bools]:
        """Values by columns as if no cell were curved, and which values lie in one that is."""
        cell = self.cells.locate(values)
        result = self.base[cell]
        if self.is_sloped:
            result = result + self.slope[cell] * np.nan_to_num(values - self.anchor[cell])[:, None]
        return result, self.curved[cell]


def mapped(maps: Sequence[InputMap], values: Sequence[Floats]) -> list[Floats]:
    """Each map's columns at its own values. One call to the steps serves all curved cells."""
    results, questions, to_fill = [], {}, []
    for input_map, own in zip(maps, values, strict=True):
        result, is_curved = input_map.straight(own)
        results.append(result)
        if is_curved.any():
            questions[input_map.feature] = own[is_curved]
            to_fill.append((input_map.feature, result, is_curved))
    if questions:
        answers = maps[0].ask(questions)
        for i, result, is_curved in to_fill:
            result[is_curved] = answers[i]
    return results


def input_table(maps: Sequence[InputMap], width: int, rows: Floats) -> Floats:
    """All `width` inputs of the estimator, for encoded rows."""
    table = np.zeros((len(rows), width))
    parts = mapped(maps, [rows[:, each.feature] for each in maps])
    for input_map, part in zip(maps, parts, strict=True):
        table[:, input_map.columns] = part
    return table
