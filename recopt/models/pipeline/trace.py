"""What the walk through a Pipeline knows of each column, and of the way that it has come."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import scipy.sparse

from recopt.models.pipeline.computed import ComputedColumn, ComputedColumns, Route
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Floats
from recopt.space.space import Space
from recopt.spec.rules import Implied

Arithmetic = tuple[tuple[str, float], ...]  # operations with a constant, in their order


@dataclass(frozen=True)
class Trace:
    """How a column depends on its feature. The shape matters only if that is a number.

    Attributes
    ----------
    is_raw, is_curved, is_stepwise
        Still the feature's own value; monotone but not affine; constant between breaks.
    has_turns, may_be_missing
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
    may_be_missing: bool = False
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
        The steps that lead from the model's input to the step's, and what arrives there.
    breaks
        By input column, the values at which the step's fitted attributes say that it changes. A
        column with none is listed if the step may refuse some of what arrives in it.
    turning
        The input columns at whose breaks the step changes its slope or its direction.
    """

    step: Any
    route: Route
    traces: list[Trace]
    breaks: dict[int, Floats]
    turning: frozenset[int] = frozenset()


@dataclass
class PipelineWalk:
    """One pass through a Pipeline's steps, and what it has met so far.

    Attributes
    ----------
    rows
        The encoded rows behind the sample that is passed through the steps.
    known
        The computed columns that an earlier walk has found. New ones go into `columns`.
    gathers_rules
        Whether it looks for the rules of the columns that known steps compute. It then stops at
        the first step whose features `space` lacks, and leaves their rules in `unstated`.
    stages, unread
        The known steps with breaks; and the steps whose code is not read, as stages without any.
    """

    space: Space
    rows: Floats
    known: ComputedColumns = field(default_factory=ComputedColumns)
    gathers_rules: bool = False
    stages: list[Stage] = field(default_factory=list)
    unread: list[Stage] = field(default_factory=list)
    columns: list[ComputedColumn] = field(default_factory=list)
    unstated: list[Implied] = field(default_factory=list)

    @property
    def has_stopped(self) -> bool:
        return bool(self.unstated)


@dataclass(frozen=True)
class Path:
    """Where a `walk` is: the `route` from the model's input to the step at hand."""

    walk: PipelineWalk
    route: Route = ()

    def then(self, step: Any) -> "Path":
        return Path(self.walk, (*self.route, step))


def column_of(table: Any, j: int) -> Any:
    """Column j of an array, a DataFrame or a sparse matrix, as an array."""
    if scipy.sparse.issparse(table):
        return table[:, [j]].toarray().ravel()
    return table.iloc[:, j].to_numpy() if isinstance(table, pd.DataFrame) else table[:, j]


def step_name(step: Any) -> str:
    """How messages name a step: by its class, and its function if it has one."""
    if hasattr(step, "name_in_messages"):  # a step that a reader has made
        return step.name_in_messages
    function = getattr(getattr(step, "func", step), "__name__", None)
    return type(step).__name__ + (f"({function})" if function else "")


def unreadable_step(step: Any, why: str) -> UnreadableError:
    return UnreadableError(f"the step {step_name(step)} {why}")
