"""What the walk through a Pipeline knows of each column, and of the way that it has come."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import scipy.sparse

from recopt.models.pipeline.computed import Computed
from recopt.models.pipeline.known.products import Arithmetic
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Floats


@dataclass(frozen=True)
class Trace:
    """How a column depends on its feature. The shape matters only if that is a number.

    Attributes
    ----------
    is_raw, is_curved, is_stepwise
        Still the feature's own value; monotone but not affine; constant between breaks.
    has_turns, has_gaps
        Affine only piece by piece, as under a cap; missing or infinite for some numbers.
    is_single
        A step has rounded it to float32, so that it is straight only up to that rounding.
    opaque
        The names of the steps on the way that are the user's own code, known only by probing.
    points
        Values of the feature that are treated unlike their neighbours.
    only
        If given, the steps raise an error on every other value.
    arithmetic
        What scalers and weights have done to it.
    functions
        NumPy code for all that the steps have done to it, in order; None if some step has none.
    """

    feature: int
    is_numeric: bool
    is_raw: bool = True
    is_curved: bool = False
    is_stepwise: bool = False
    opaque: tuple[str, ...] = ()
    points: tuple[float, ...] = ()
    only: tuple[float, ...] | None = None
    arithmetic: Arithmetic = ()
    has_turns: bool = False
    has_gaps: bool = False
    is_single: bool = False
    functions: tuple[Callable[[Any], Any], ...] | None = ()

    @property
    def is_affine(self) -> bool:
        """Whether it is a number that has met nothing but its `arithmetic`."""
        is_bent = self.is_curved or self.is_stepwise or self.has_turns or self.points
        return self.is_numeric and not (is_bent or self.opaque)

    def scaled(self, arithmetic: Arithmetic) -> "Trace":
        return replace(self, is_raw=False, arithmetic=self.arithmetic + arithmetic, functions=None)


@dataclass(frozen=True)
class Stage:
    """A known step that does not see the features as they are, and where it tells values apart.

    Attributes
    ----------
    route, traces
        The functions that lead from the model's input to the step's, and what arrives there.
    breaks
        By input column, the values at which the step's fitted attributes say that it changes. A
        column with none is listed if the step may refuse some of what arrives in it.
    turning
        The input columns at whose breaks the step changes its slope or its direction.
    """

    step: Any
    route: tuple[Callable[[Any], Any], ...]
    traces: list[Trace]
    breaks: dict[int, Floats]
    turning: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Path:
    """The `route` to a step, and the `stages` that the whole walk has met so far.

    `computed` knows the rows behind the sample, and gathers the outputs that are derived features.
    `unread` gathers the steps whose code is not read, as stages without breaks.
    """

    computed: Computed
    route: tuple[Callable[[Any], Any], ...] = ()
    stages: list[Stage] = field(default_factory=list)
    unread: list[Stage] = field(default_factory=list)

    def then(self, function: Callable[[Any], Any]) -> "Path":
        return replace(self, route=(*self.route, function))


def column_of(table: Any, j: int) -> Any:
    if scipy.sparse.issparse(table):
        return table[:, [j]].toarray().ravel()
    return table.iloc[:, j].to_numpy() if isinstance(table, pd.DataFrame) else table[:, j]


def step_name(step: Any) -> str:
    function = getattr(getattr(step, "func", step), "__name__", None)
    return type(step).__name__ + (f"({function})" if function else "")


def unreadable_step(step: Any, why: str) -> UnreadableError:
    return UnreadableError(f"the step {step_name(step)} {why}")
